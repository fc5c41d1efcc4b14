-- What a sweep has yet to do, and why it has ended.
ALTER TABLE sweeps ADD COLUMN progress TEXT NOT NULL DEFAULT '{}';
-- A sweep that is under way runs to its end, as it would have.
UPDATE sweeps SET progress = '{"insisted": true}';
-- Counts the changes that the sweep's controller has yet to finish with. While it is above 0, one must be running.
ALTER TABLE sweeps ADD COLUMN changes INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sweeps_with_changes ON sweeps (changes) WHERE changes > 0;

-- Where in the search space the trial lies.
ALTER TABLE trials ADD COLUMN point TEXT NOT NULL DEFAULT 'null';

CREATE TRIGGER trials_change_their_sweep AFTER UPDATE OF status ON jobs WHEN old.status != new.status BEGIN
    UPDATE sweeps SET changes = changes + 1 WHERE id = (SELECT sweep_id FROM trials WHERE job_id = new.id);
END;
