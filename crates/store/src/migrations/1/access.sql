CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    -- Of the secret, which is never stored.
    hash TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

-- A user's default harness and model.
CREATE TABLE user_defaults (
    user TEXT PRIMARY KEY,
    body TEXT NOT NULL
) WITHOUT ROWID;
