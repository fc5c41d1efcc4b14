-- A row of points belongs to one attempt, or has 0 if it was stored before attempts were told apart.
-- starts_over marks a row that does not build on the metric's earlier points, whatever its steps.
ALTER TABLE points ADD COLUMN attempt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE points ADD COLUMN starts_over INTEGER NOT NULL DEFAULT 0;

-- Where the metric's latest points were read, such as output or tensorboard.
ALTER TABLE metrics ADD COLUMN source TEXT NOT NULL DEFAULT '';

-- An image that a job logged. Its bytes stay in the job's own file.
CREATE TABLE images (
    id       INTEGER PRIMARY KEY,
    job_id   INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    attempt  INTEGER NOT NULL,
    name     TEXT NOT NULL,
    run      TEXT NOT NULL,
    step     INTEGER NOT NULL,
    time     INTEGER NOT NULL,
    caption  TEXT NOT NULL,
    file     TEXT NOT NULL, -- relative to the job's folder, unless it lies outside
    start    INTEGER NOT NULL,
    size     INTEGER NOT NULL,
    checksum INTEGER NOT NULL
) STRICT;
CREATE INDEX images_by_name ON images (job_id, name);
