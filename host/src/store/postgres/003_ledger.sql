-- The same steps as in SQLite's migration of this number, which explains them.
ALTER TABLE agents ADD COLUMN session TEXT COLLATE "C";
CREATE INDEX agents_by_session ON agents (session, id) WHERE session IS NOT NULL;

DELETE FROM limit_records WHERE kind = 'hold';
