CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL
);

-- Shared by every run of the same definitions.
CREATE TABLE frozen_jobs (
    key INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    workspace TEXT NOT NULL REFERENCES workspaces,
    job TEXT NOT NULL,
    -- Unlike the name, it outlasts a renaming of a stored pipeline.
    job_id TEXT NOT NULL,
    parent TEXT,
    -- Set by callers that must create a run only once, such as a routine's slot.
    once TEXT,
    -- Replay begins with the first; readers are shown the latest.
    first_frozen INTEGER NOT NULL REFERENCES frozen_jobs,
    frozen INTEGER NOT NULL REFERENCES frozen_jobs,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    queued_at INTEGER,
    started_at INTEGER,
    finished_at INTEGER,
    -- When a waiting run next has something to do without a person.
    wake_at INTEGER,
    setup TEXT NOT NULL,
    usage TEXT,
    -- For child runs to stay within.
    budget TEXT,
    out_of_time_at INTEGER,
    result TEXT
);
CREATE INDEX runs_by_workspace ON runs (workspace, key);
CREATE INDEX runs_by_job ON runs (workspace, job, key);
CREATE INDEX runs_open ON runs (workspace, job) WHERE finished_at IS NULL;
CREATE INDEX runs_by_wake ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX runs_once ON runs (once) WHERE once IS NOT NULL;

-- The journal and the steps are laid out for appending, since every page that they touch is synced with every step:
-- no second index, and a key of `run << 32 | number`, so that a full page is followed by a new one and never split.
CREATE TABLE events (
    key INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    format INTEGER NOT NULL,
    body TEXT NOT NULL,
    run INTEGER AS (key >> 32),
    seq INTEGER AS (key & 0xffffffff)
);

CREATE TABLE steps (
    key INTEGER PRIMARY KEY,
    -- The last event of the commit that wrote the row.
    seq INTEGER NOT NULL,
    status TEXT NOT NULL,
    body TEXT NOT NULL,
    run INTEGER AS (key >> 32),
    serial INTEGER AS (key & 0xffffffff)
);

-- Events from other processes, for the run's engine to take. Of two decisions on one question, one gets in.
CREATE TABLE signals (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    question INTEGER,
    at INTEGER NOT NULL,
    taken INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL,
    UNIQUE (run, question)
);

CREATE TABLE audit (
    key INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    workspace TEXT NOT NULL,
    run TEXT,
    step TEXT,
    event TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_run ON audit (run, key);

-- One row for each launch that used a model.
CREATE TABLE spend (
    run INTEGER NOT NULL REFERENCES runs,
    launch INTEGER NOT NULL,
    at INTEGER NOT NULL,
    crew TEXT,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    known_cost_usd REAL NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (run, launch)
) WITHOUT ROWID;

CREATE TABLE quota_pauses (
    account TEXT PRIMARY KEY,
    until INTEGER NOT NULL
);
