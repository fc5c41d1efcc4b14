-- What a search looks through: a job's name, labels and command, a line each and in lower case.
-- None of them changes, and picking them out of each record would take a second for 100,000 jobs.
CREATE TABLE searchable (
    job_id INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    text   TEXT NOT NULL
) STRICT;

CREATE TRIGGER jobs_are_searchable AFTER INSERT ON jobs BEGIN
    INSERT INTO searchable VALUES (new.id, lower(concat_ws(char(10), new.name,
        (SELECT group_concat(key || '=' || value, char(10)) FROM json_each(new.detail, '$.labels')),
        (SELECT group_concat(value, ' ') FROM json_each(new.detail, '$.command')))));
END;

-- Gives one status of all namespaces newest first, which jobs_by_status cannot.
CREATE INDEX jobs_by_status_alone ON jobs (status);
