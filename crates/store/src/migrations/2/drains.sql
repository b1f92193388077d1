-- One row for each `rondo ship` of several tasks, whose runs share a budget.
CREATE TABLE drains (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL REFERENCES workspaces,
    created_at INTEGER NOT NULL,
    budget TEXT NOT NULL,
    is_stopped INTEGER NOT NULL DEFAULT 0
);

ALTER TABLE runs ADD COLUMN drain TEXT REFERENCES drains;
CREATE INDEX runs_by_drain ON runs (drain) WHERE drain IS NOT NULL;
