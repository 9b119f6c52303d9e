-- A thread's meter is in its agent's row, and a session's limits are judged from all of its threads.
ALTER TABLE agents ADD COLUMN session TEXT;
CREATE INDEX agents_by_session ON agents (session, id) WHERE session IS NOT NULL;

-- A hold names a waiting hook of the older program, which cannot open this format.
DELETE FROM limit_records WHERE kind = 'hold';
