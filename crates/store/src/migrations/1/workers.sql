-- Names this store's task queues, so that several can share a Temporal namespace.
CREATE TABLE identity (id TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(4))));

-- Runs whose workflow has yet to be told that they have something to do.
CREATE TABLE nudges (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL
);

-- Working trees on workers. A name begins with the id of the run that made it.
CREATE TABLE sites (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
) WITHOUT ROWID;

-- What workers' calls were answered, until their launch ends, so that a repeated call has no second effect.
CREATE TABLE worker_calls (
    run INTEGER NOT NULL,
    launch INTEGER NOT NULL,
    id TEXT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (run, launch, id)
) WITHOUT ROWID;
