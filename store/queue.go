package store

import "handcar/spec"

// FirstOfEachGroup returns the queued jobs to consider, in the order that they are to be admitted. Jobs
// that ask for the same form a group, which the schema calls a lane. The rest of a group cannot fit
// where its first does not, so the cost goes with the number of groups, however many jobs wait.
func (r Reader) FirstOfEachGroup() ([]Job, error) {
	serials, err := collect(r, whole[int64], `
		WITH RECURSIVE groups_in_use (lane) AS (
			SELECT min(lane) FROM jobs WHERE lane IS NOT NULL
			UNION ALL
			SELECT (SELECT min(lane) FROM jobs WHERE lane > groups_in_use.lane) FROM groups_in_use WHERE lane IS NOT NULL
		)
		SELECT id FROM groups_in_use CROSS JOIN jobs
		ON id = (SELECT id FROM jobs WHERE lane = groups_in_use.lane ORDER BY priority DESC, id LIMIT 1)
		ORDER BY priority DESC, id`)
	if err != nil {
		return nil, err
	}
	return r.bySerial(serials)
}

// UnpreparedDependants returns the first few queued jobs that wait for other jobs and are Unprepared.
func (r Reader) UnpreparedDependants() ([]Job, error) {
	serials, err := collect(r, whole[int64], `
		SELECT id FROM (SELECT DISTINCT job_id FROM dependencies) CROSS JOIN jobs ON id = job_id
		WHERE status = ? AND detail ->> 'unprepared' ORDER BY priority DESC, id LIMIT 16`, Queued)
	if err != nil {
		return nil, err
	}
	return r.bySerial(serials)
}

func (r Reader) bySerial(serials []int64) ([]Job, error) {
	var jobs []Job
	for _, serial := range serials {
		found, err := r.Jobs(Filter{serial: serial})
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, found...)
	}
	return jobs, nil
}

// AnyQueued reports whether any job is queued, in any namespace.
func (r Reader) AnyQueued() (queued bool, err error) {
	err = r.sql.QueryRow(`SELECT EXISTS (SELECT * FROM jobs WHERE status = ?)`, Queued).Scan(&queued)
	return queued, err
}

// NeedsWatcher reports whether anything waits to be started: a queued job, or a sweep's next step.
func (r Reader) NeedsWatcher() (needs bool, err error) {
	err = r.sql.QueryRow(`SELECT EXISTS (SELECT * FROM jobs WHERE status = ?) OR EXISTS (SELECT * FROM sweeps WHERE changes > 0)`, Queued).Scan(&needs)
	return needs, err
}

// ExplainWait sets the reason and message shown for every job in this job's group.
func (tx *Tx) ExplainWait(job Job, reason, message string) error {
	if job.Reason == reason && job.Message == message {
		return nil
	}
	_, err := tx.exec(`INSERT OR REPLACE INTO lanes SELECT lane, ?, ? FROM jobs WHERE id = ?`, reason, message, job.Serial)
	return err
}

func idFields(id *spec.ID) []any { return []any{&id.Namespace, &id.Name} }

// AddDependency makes the job wait for another.
func (tx *Tx) AddDependency(job Job, awaited spec.ID) error {
	_, err := tx.exec(`INSERT OR IGNORE INTO dependencies VALUES (?, ?, ?)`, job.Serial, awaited.Namespace, awaited.Name)
	return err
}

// DropDependency records that the awaited job has completed.
func (tx *Tx) DropDependency(job Job, awaited spec.ID) error {
	_, err := tx.exec(`DELETE FROM dependencies WHERE job_id = ? AND namespace = ? AND name = ?`, job.Serial, awaited.Namespace, awaited.Name)
	return err
}

// Awaited lists the jobs that this one still waits for.
func (r Reader) Awaited(job Job) ([]spec.ID, error) {
	return collect(r, idFields, `SELECT namespace, name FROM dependencies WHERE job_id = ?`, job.Serial)
}

// Dependants lists the jobs that still wait for this one.
func (r Reader) Dependants(awaited spec.ID) ([]spec.ID, error) {
	return collect(r, idFields, `
		SELECT jobs.namespace, jobs.name FROM dependencies JOIN jobs ON id = job_id
		WHERE dependencies.namespace = ? AND dependencies.name = ? ORDER BY id`, awaited.Namespace, awaited.Name)
}
