ALTER TABLE spend ADD COLUMN cached_input_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN uncounted_calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN overpriced_calls INTEGER NOT NULL DEFAULT 0;

-- The provider's own words.
ALTER TABLE quota_pauses ADD COLUMN said TEXT;

-- What is set aside for each launch that is under way under a budget.
CREATE TABLE shares (
    run INTEGER NOT NULL REFERENCES runs,
    launch INTEGER NOT NULL,
    crew TEXT NOT NULL,
    cost_usd REAL NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (run, launch)
);
