-- What each task's subtree amounts to, kept up to date as tasks change so that no allocation walks the tree.
-- Task 0 is the mission itself.
CREATE TABLE subtrees (
    scope INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    task INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, mission, task)
) STRICT, WITHOUT ROWID;

-- What limits need that belongs to no one project, by key: a halted thread, a thread's meter, the use of a session or
-- a day, the quota, a release. A thread's row names its session.
CREATE TABLE limit_records (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    session TEXT,
    updated INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (kind, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX limit_records_by_session ON limit_records (session) WHERE session IS NOT NULL;

-- What the snapshots of a mission's worktree have shown. `workplace` is the digest of its machine and its path.
CREATE TABLE worktrees (
    scope INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    workplace TEXT NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, mission, workplace)
) STRICT;

-- Each task's changes. They are kept apart from the task, which every hook reads and rewrites.
CREATE TABLE task_changes (
    scope INTEGER NOT NULL,
    task INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, task)
) STRICT;

-- A blocked task's reason is its open question, unless hcx itself blocked it.
UPDATE tasks
SET doc = json_set(doc, '$.progress.questions', json_array(json_object('question', doc ->> '$.progress.reason')))
WHERE state = 'blocked' AND doc ->> '$.progress.reason' != 'It stopped for a budget or a pause.';

-- Queries read no field of a document, since PostgreSQL refuses to parse JSON that holds a NUL.
ALTER TABLE missions ADD COLUMN ended_at INTEGER;
UPDATE missions SET ended_at = doc ->> '$.account.ended_at';
ALTER TABLE tasks ADD COLUMN started_at INTEGER;
UPDATE tasks SET started_at = doc ->> '$.account.started_at';
ALTER TABLE messages ADD COLUMN sent_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN answer INTEGER;
UPDATE messages SET sent_at = doc ->> 'sent_at', answer = CAST(substr(doc ->> 'answer', 2) AS INTEGER);

-- The keys of the news that the `notify` command has been given, so that it is given each only once.
CREATE TABLE notified (key TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The requests that policies have left to a person.
CREATE TABLE approvals (
    scope INTEGER NOT NULL,
    id INTEGER NOT NULL,
    holder TEXT NOT NULL,
    state TEXT NOT NULL,
    updated INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, id)
) STRICT;
CREATE INDEX approvals_by_state ON approvals (scope, state, holder);

-- The meaning of each active memory, by the embedding model that `model` names. These rows can always be made again.
CREATE TABLE memory_vectors (
    scope INTEGER NOT NULL,
    id INTEGER NOT NULL,
    model TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (scope, id)
) STRICT, WITHOUT ROWID;

-- The meaning of each task's objective, so that the hook which briefs its agent needs no model.
CREATE TABLE task_vectors (
    scope INTEGER NOT NULL,
    task INTEGER NOT NULL,
    model TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (scope, task)
) STRICT, WITHOUT ROWID;

-- A forgotten handoff keeps its row, so that its id and its revision are never used again.
ALTER TABLE handoffs ADD COLUMN forgotten INTEGER NOT NULL DEFAULT 0;
