-- Every value that a job reported. A row is a run of one metric's points, each three little-endian
-- words of 8 bytes: step, value, time. A row for each point would take a second to read a million.
CREATE TABLE points (
    id     INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    name   TEXT NOT NULL,
    packed BLOB NOT NULL
) STRICT;
CREATE INDEX points_by_metric ON points (job_id, name);

-- What sorts and ranks jobs without reading their points. SQLite holds NaN as NULL.
CREATE TABLE metrics (
    job_id  INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    name    TEXT NOT NULL,
    last    REAL,
    lowest  REAL,
    highest REAL,
    PRIMARY KEY (job_id, name)
) STRICT, WITHOUT ROWID;
