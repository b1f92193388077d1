-- A number is never given twice, even after its task is deleted.
CREATE TABLE task_numbers (
    workspace TEXT PRIMARY KEY REFERENCES workspaces,
    last INTEGER NOT NULL
);

CREATE TABLE tasks (
    workspace TEXT NOT NULL REFERENCES workspaces,
    number INTEGER NOT NULL,
    -- Set by a step that must add its task only once.
    once TEXT UNIQUE,
    status TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, number)
);

CREATE TABLE disabled_tools (
    name TEXT PRIMARY KEY
);
