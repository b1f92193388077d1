-- Those made through the API, and the last that was seen of those in files. The empty workspace stands for all.
CREATE TABLE definitions (
    key INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    status TEXT NOT NULL,
    origin TEXT NOT NULL,
    -- Whether the catalog takes it from here.
    loaded INTEGER NOT NULL,
    stamps TEXT NOT NULL,
    spec TEXT NOT NULL,
    UNIQUE (workspace, id)
);

CREATE TABLE definition_changes (
    key INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    definition TEXT NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX changes_by_definition ON definition_changes (definition);
