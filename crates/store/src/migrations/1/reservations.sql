-- One row for each task of a reservation.
CREATE TABLE reservations (
    id TEXT NOT NULL,
    workspace TEXT NOT NULL REFERENCES workspaces,
    task TEXT NOT NULL,
    run TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (workspace, id, task)
);
