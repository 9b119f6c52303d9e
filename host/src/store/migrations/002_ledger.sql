-- What each task's subtree amounts to, kept up to date as tasks change so that no allocation walks the tree.
-- Task 0 is the mission itself.
CREATE TABLE subtrees (
    scope INTEGER NOT NULL,
    mission INTEGER NOT NULL,
    task INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (scope, mission, task)
) STRICT, WITHOUT ROWID;
