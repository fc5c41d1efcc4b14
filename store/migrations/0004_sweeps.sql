CREATE TABLE sweeps (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    definition TEXT NOT NULL,
    shared     TEXT NOT NULL, -- the environment and files that all its trials get
    UNIQUE (namespace, name)
) STRICT;

-- A row, not a label, makes a job a trial. Of the jobs with one number, the newest stands for it.
CREATE TABLE trials (
    job_id     INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    sweep_id   INTEGER NOT NULL REFERENCES sweeps,
    number     INTEGER NOT NULL,
    parameters TEXT NOT NULL
) STRICT;
CREATE INDEX trials_by_sweep ON trials (sweep_id, number);

CREATE TRIGGER sweeps_end_with_their_trials AFTER DELETE ON trials BEGIN
    DELETE FROM sweeps WHERE id = old.sweep_id AND NOT EXISTS (SELECT * FROM trials WHERE sweep_id = old.sweep_id);
END;
