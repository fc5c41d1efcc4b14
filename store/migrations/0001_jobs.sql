-- The runtime that a job resolved at submit. Jobs that resolved the same one share a row.
CREATE TABLE resolved_runtimes (
    id        INTEGER PRIMARY KEY,
    digest    TEXT NOT NULL UNIQUE,
    kind      TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    framework TEXT NOT NULL,
    class     TEXT NOT NULL,
    body      TEXT NOT NULL
) STRICT;

-- Times are microseconds since 1970, and 0 when they have not come. Ids give the order of submission.
CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace   TEXT NOT NULL,
    name        TEXT NOT NULL,
    status      TEXT NOT NULL,
    reason      TEXT NOT NULL,
    message     TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    started_at  INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    runtime_id  INTEGER NOT NULL REFERENCES resolved_runtimes,
    work_dir    TEXT NOT NULL, -- relative to the job's copy of the project, unless it runs in place
    priority    INTEGER NOT NULL,
    lane        TEXT,          -- set while only resources hold the job back
    steps       TEXT NOT NULL,
    detail      TEXT NOT NULL,
    control     TEXT,          -- set while a supervisor has the job
    UNIQUE (namespace, name)
) STRICT;
CREATE INDEX jobs_by_namespace ON jobs (namespace);
CREATE INDEX jobs_by_status ON jobs (status, namespace);
CREATE INDEX jobs_by_lane ON jobs (lane, priority DESC, id) WHERE lane IS NOT NULL;

-- What was submitted, less credentials.
CREATE TABLE submissions (
    job_id   INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    spec     TEXT NOT NULL,
    manifest TEXT NOT NULL
) STRICT;

CREATE TABLE labels (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    key    TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (job_id, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (key, value);

CREATE TABLE events (
    job_id   INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    time     INTEGER NOT NULL,
    status   TEXT NOT NULL, -- the status entered, or empty
    reason   TEXT NOT NULL,
    message  TEXT NOT NULL,
    PRIMARY KEY (job_id, position)
) STRICT, WITHOUT ROWID;

-- A row lasts until the awaited job completes. It names that job, which may be deleted and replaced.
CREATE TABLE dependencies (
    job_id    INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    PRIMARY KEY (job_id, namespace, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX dependencies_by_awaited ON dependencies (namespace, name);

-- Queued jobs with equal demands form a lane, and wait for the same thing: one row says it for all.
CREATE TABLE lanes (
    lane    TEXT PRIMARY KEY,
    reason  TEXT NOT NULL,
    message TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Applied runtimes and runtime classes.
CREATE TABLE objects (
    kind      TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    body      TEXT NOT NULL,
    PRIMARY KEY (kind, namespace, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE settings (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
