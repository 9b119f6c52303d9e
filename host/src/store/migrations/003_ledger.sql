-- A thread's meter is in its agent's row, and a session's limits are judged from all of its threads.
ALTER TABLE agents ADD COLUMN session TEXT;
CREATE INDEX agents_by_session ON agents (session, id) WHERE session IS NOT NULL;

-- A hold names a waiting hook of the older program, which cannot open this format.
DELETE FROM limit_records WHERE kind = 'hold';

-- `updated` is when a session's latest turn began. `waiting` is set while the inbox lists it.
CREATE TABLE sessions (
    scope INTEGER NOT NULL,
    id INTEGER NOT NULL,
    thread TEXT NOT NULL,
    updated INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id)
) STRICT;
CREATE UNIQUE INDEX sessions_by_thread ON sessions (scope, thread);
CREATE INDEX sessions_by_time ON sessions (scope, updated);
CREATE INDEX waiting_sessions ON sessions (scope, id) WHERE waiting = 1;

CREATE TABLE turns (
    scope INTEGER NOT NULL,
    session INTEGER NOT NULL,
    key INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, session, key)
) STRICT;
