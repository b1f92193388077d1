-- What tells a workspace's repository from any other. Null for a plain folder, and until its next use.
ALTER TABLE workspaces ADD COLUMN repository TEXT;
-- The folders that it has been moved from, as JSON.
ALTER TABLE workspaces ADD COLUMN former_roots TEXT NOT NULL DEFAULT '[]';
