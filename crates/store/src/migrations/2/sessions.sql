-- The browsers that are signed in to the dashboard.
CREATE TABLE sessions (
    -- Of the secret, which is never stored.
    hash TEXT PRIMARY KEY,
    user TEXT NOT NULL,
    -- Null for the person at the machine.
    token TEXT REFERENCES tokens ON DELETE CASCADE,
    ends_at INTEGER NOT NULL
) WITHOUT ROWID;

-- Requests that are carried out once, however often they are sent.
CREATE TABLE requests (
    key TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    -- Null while it is being carried out, and for good if that was cut off.
    reply TEXT
) WITHOUT ROWID;
