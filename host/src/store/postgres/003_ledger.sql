-- The same steps as in SQLite's migration of this number, which explains them.
ALTER TABLE agents ADD COLUMN session TEXT COLLATE "C";
CREATE INDEX agents_by_session ON agents (session, id) WHERE session IS NOT NULL;

DELETE FROM limit_records WHERE kind = 'hold';

CREATE TABLE sessions (
    scope BIGINT NOT NULL,
    id BIGINT NOT NULL,
    thread TEXT COLLATE "C" NOT NULL,
    updated BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id)
);
CREATE UNIQUE INDEX sessions_by_thread ON sessions (scope, thread);
CREATE INDEX sessions_by_time ON sessions (scope, updated);
CREATE INDEX waiting_sessions ON sessions (scope, id) WHERE waiting = 1;

CREATE TABLE turns (
    scope BIGINT NOT NULL,
    session BIGINT NOT NULL,
    key BIGINT NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, session, key)
);
