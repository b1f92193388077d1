-- The hosts that a workspace's confined commands may reach, and those that a person has refused.
CREATE TABLE hosts (
    workspace TEXT NOT NULL REFERENCES workspaces,
    host TEXT NOT NULL,
    standing TEXT NOT NULL,
    listed_by TEXT NOT NULL,
    listed_at INTEGER NOT NULL,
    PRIMARY KEY (workspace, host)
);

CREATE INDEX audit_of_refused_hosts ON audit (run) WHERE event = 'host.refused';
