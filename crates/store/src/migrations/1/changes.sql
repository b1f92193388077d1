-- Nothing here is written for a step: only when a run's status changes, or by the server.
CREATE INDEX runs_by_status ON runs (status, workspace);
CREATE INDEX runs_by_job_id ON runs (workspace, job_id);

CREATE TABLE run_changes (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    status TEXT NOT NULL,
    at INTEGER NOT NULL
);

-- Counting 100,000 runs would take longer than all the rest of a listing.
CREATE TABLE run_counts (
    workspace TEXT NOT NULL,
    job_id TEXT NOT NULL,
    status TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (workspace, job_id, status)
) WITHOUT ROWID;

CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
    INSERT INTO run_changes VALUES (NULL, new.key, new.status, new.created_at);
    INSERT INTO run_counts VALUES (new.workspace, new.job_id, new.status, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER run_moved AFTER UPDATE OF status ON runs WHEN new.status != old.status BEGIN
    INSERT INTO run_changes VALUES (NULL, new.key, new.status, CAST(unixepoch('subsec') * 1000 AS INTEGER));
    UPDATE run_counts SET count = count - 1 WHERE (workspace, job_id, status) = (old.workspace, old.job_id, old.status);
    INSERT INTO run_counts VALUES (new.workspace, new.job_id, new.status, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

-- The last of `run_changes` that each reader has dealt with.
CREATE TABLE bookmarks (
    reader TEXT PRIMARY KEY,
    change INTEGER NOT NULL
) WITHOUT ROWID;

-- The steps in which each activity ran, numbered from 1, so that a page and the total cost the same at any size.
CREATE TABLE activity_runs (
    workspace TEXT NOT NULL,
    activity TEXT NOT NULL,
    number INTEGER NOT NULL,
    run INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    PRIMARY KEY (workspace, activity, number),
    UNIQUE (run, serial, activity)
) WITHOUT ROWID;

-- The idempotency key that a question was decided with. The reply is missing if the server died before giving it.
CREATE TABLE receipts (
    run INTEGER NOT NULL,
    question INTEGER NOT NULL,
    idempotency_key TEXT NOT NULL,
    reply TEXT,
    PRIMARY KEY (run, question)
);
