-- Whether routines may fire. The empty name stands for every routine of the workspace that has no row of its own.
CREATE TABLE routine_switches (
    workspace TEXT NOT NULL REFERENCES workspaces,
    name TEXT NOT NULL,
    enabled INTEGER NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE routine_states (
    workspace TEXT NOT NULL REFERENCES workspaces,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);
