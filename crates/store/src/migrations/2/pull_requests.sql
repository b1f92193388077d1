-- The pull requests that runs have opened or followed.
CREATE TABLE pull_requests (
    workspace TEXT NOT NULL REFERENCES workspaces,
    url TEXT NOT NULL,
    -- Whether the tick still has to look at it.
    is_watched INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, url)
);

CREATE INDEX watched_pull_requests ON pull_requests (workspace) WHERE is_watched;

-- The ids of the runs and tasks that each belongs to.
CREATE TABLE pull_request_owners (
    workspace TEXT NOT NULL,
    owner TEXT NOT NULL,
    url TEXT NOT NULL,
    PRIMARY KEY (workspace, owner, url),
    FOREIGN KEY (workspace, url) REFERENCES pull_requests
);

-- What polling keeps between ticks: the forge's last answers, and how much of its allowance is left.
CREATE TABLE forge_notes (
    key TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
