-- Missions, tasks and agents are JSON documents, with what SQL needs of them copied to columns.
-- Ids are stored as numbers: task t17 is 17.

CREATE TABLE scopes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The end of the scope's event chain, without which removing the newest events would go unseen.
    head_seq INTEGER NOT NULL DEFAULT 0,
    head_hash TEXT NOT NULL DEFAULT '',
    -- The last source that was searched for statements.
    flushed INTEGER NOT NULL DEFAULT 0,
    -- The boot in which its leases were set, and the wall clock's lead over that boot's steady one.
    boot TEXT NOT NULL DEFAULT '',
    clock_lead INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE missions (
    scope INTEGER NOT NULL REFERENCES scopes,
    id INTEGER NOT NULL,
    doc TEXT NOT NULL,
    state TEXT NOT NULL,
    session TEXT,
    PRIMARY KEY (scope, id)
) STRICT;
CREATE INDEX missions_by_state ON missions (scope, state, id);
CREATE INDEX missions_by_session ON missions (session);

CREATE TABLE tasks (
    scope INTEGER NOT NULL,
    id INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    parent INTEGER,
    doc TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    live INTEGER NOT NULL,
    lease_until INTEGER,
    PRIMARY KEY (scope, id),
    FOREIGN KEY (scope, mission) REFERENCES missions,
    FOREIGN KEY (scope, parent) REFERENCES tasks
) STRICT;
CREATE INDEX tasks_by_mission ON tasks (scope, mission, id);
CREATE INDEX tasks_by_state ON tasks (scope, mission, state, id);
CREATE INDEX tasks_by_parent ON tasks (scope, mission, parent, live, id);
CREATE INDEX tasks_by_name ON tasks (scope, mission, parent, name, id);
CREATE INDEX tasks_by_lease ON tasks (scope, lease_until) WHERE lease_until IS NOT NULL;

CREATE TABLE task_counts (
    scope INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    state TEXT NOT NULL,
    tasks INTEGER NOT NULL,
    PRIMARY KEY (scope, mission, state)
) STRICT, WITHOUT ROWID;

-- Each task's `depends_on`, to find the tasks that wait for another.
CREATE TABLE dependencies (
    scope INTEGER NOT NULL,
    task INTEGER NOT NULL,
    needs INTEGER NOT NULL,
    PRIMARY KEY (scope, needs, task),
    FOREIGN KEY (scope, task) REFERENCES tasks,
    FOREIGN KEY (scope, needs) REFERENCES tasks
) STRICT, WITHOUT ROWID;

CREATE TABLE agents (
    scope INTEGER NOT NULL REFERENCES scopes,
    id TEXT NOT NULL,
    task INTEGER,
    -- Its mission, while it is in the middle of a turn.
    running_in INTEGER,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id)
) STRICT;
CREATE INDEX agents_by_task ON agents (scope, task) WHERE task IS NOT NULL;
CREATE INDEX agents_running ON agents (scope, running_in) WHERE running_in IS NOT NULL;

-- Each agent's own running total on each model. Task 0 is the mission itself.
CREATE TABLE spending (
    scope INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    task INTEGER NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, mission, task, agent, model)
) STRICT, WITHOUT ROWID;

-- What was charged in each stretch of time, by the stretch's start.
CREATE TABLE spending_history (
    scope INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    at INTEGER NOT NULL,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost_micro_usd INTEGER NOT NULL,
    PRIMARY KEY (scope, mission, at, role, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE artifacts (
    scope INTEGER NOT NULL REFERENCES scopes,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    media_type TEXT,
    PRIMARY KEY (scope, sha256)
) STRICT, WITHOUT ROWID;

CREATE TABLE receipts (
    scope INTEGER NOT NULL REFERENCES scopes,
    caller TEXT NOT NULL,
    request_id TEXT NOT NULL,
    request TEXT NOT NULL,
    reply TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (scope, caller, request_id)
) STRICT;

CREATE TABLE events (
    scope INTEGER NOT NULL REFERENCES scopes,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    mission INTEGER,
    task INTEGER,
    actor TEXT,
    kind TEXT NOT NULL,
    data TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (scope, seq)
) STRICT;
CREATE INDEX events_by_mission ON events (scope, mission, seq);

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    scope INTEGER NOT NULL REFERENCES scopes,
    at INTEGER NOT NULL,
    mission INTEGER,
    task INTEGER,
    caller TEXT NOT NULL,
    gate TEXT NOT NULL,
    policy TEXT NOT NULL,
    component TEXT NOT NULL,
    enforced INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    rule TEXT,
    message TEXT,
    request TEXT NOT NULL,
    facts TEXT NOT NULL,
    settings TEXT NOT NULL
) STRICT;
CREATE INDEX decisions_by_scope ON decisions (scope, id);

-- Plain allows of ordinary tool calls, which are too many to keep.
CREATE TABLE decision_counts (
    scope INTEGER NOT NULL REFERENCES scopes,
    gate TEXT NOT NULL,
    policy TEXT NOT NULL,
    component TEXT NOT NULL,
    allowed INTEGER NOT NULL,
    PRIMARY KEY (scope, gate, policy, component)
) STRICT, WITHOUT ROWID;

-- The bus spans scopes.
CREATE TABLE members (
  name TEXT PRIMARY KEY,
  holder TEXT,
  -- It is a worker that is not known to have ended.
  at_work INTEGER NOT NULL,
  doc TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX members_by_holder ON members (holder);
CREATE INDEX members_at_work ON members (name) WHERE at_work;

CREATE TABLE messages (
  id INTEGER PRIMARY KEY,
  sender TEXT NOT NULL,
  recipient TEXT NOT NULL,
  kind TEXT NOT NULL,
  state TEXT NOT NULL,
  doc TEXT NOT NULL
) STRICT;
CREATE INDEX messages_unread ON messages (recipient, id, kind) WHERE state = 'unread';
CREATE INDEX messages_in_hand ON messages (recipient) WHERE state = 'claimed' AND kind = 'task';

CREATE TABLE memories (
    -- Its row in the index.
    entry INTEGER PRIMARY KEY,
    scope INTEGER NOT NULL REFERENCES scopes,
    id INTEGER NOT NULL,
    state TEXT NOT NULL,
    digest TEXT NOT NULL,
    -- What the index holds of it, and what its words weigh together. Only an active memory has any terms.
    terms TEXT NOT NULL,
    weight REAL NOT NULL,
    doc TEXT NOT NULL,
    UNIQUE (scope, id)
) STRICT;
CREATE INDEX memories_by_digest ON memories (scope, digest);
CREATE INDEX memories_by_state ON memories (scope, state, id);

CREATE TABLE memory_revisions (
    scope INTEGER NOT NULL,
    id INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id, revision)
) STRICT, WITHOUT ROWID;

-- hcx splits the words itself, and writes each as <scope>_<term>.
CREATE VIRTUAL TABLE memory_index USING fts5 (terms, content = '', contentless_delete = 1, tokenize = "ascii tokenchars '_'");

-- How many memories hold each term, which FTS5 can only tell by reading them all. The empty term counts the memories.
CREATE TABLE memory_terms (
    scope INTEGER NOT NULL,
    term TEXT NOT NULL,
    memories INTEGER NOT NULL,
    PRIMARY KEY (scope, term)
) STRICT, WITHOUT ROWID;

-- Ids are never reused, since each scope's flush cursor points into them.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope INTEGER NOT NULL REFERENCES scopes,
    at INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    thread TEXT NOT NULL,
    turn TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX sources_by_turn ON sources (thread, turn);
CREATE INDEX sources_by_expiry ON sources (expires);

CREATE TABLE handoffs (
    scope INTEGER NOT NULL REFERENCES scopes,
    id INTEGER NOT NULL,
    source_id TEXT NOT NULL,
    revision INTEGER,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id),
    UNIQUE (scope, source_id),
    UNIQUE (scope, revision)
) STRICT;

CREATE TABLE contracts (
    scope INTEGER NOT NULL REFERENCES scopes,
    id INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id)
) STRICT;

CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    doc TEXT NOT NULL
) STRICT, WITHOUT ROWID;
