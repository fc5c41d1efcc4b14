package store

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/segmentio/encoding/json" // as for reading, so that a process studies each type once; it writes zero structs too

	"handcar/spec"
)

// Insert records a new job, whose WorkDir is relative to its copy of the project unless it runs in
// place, and returns the record. The caller has made sure that the name is free.
func (tx *Tx) Insert(job Job, submitted Submission) (Job, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256(submitted.Runtime))
	runtime := job.Runtime
	if _, err := tx.exec(`
		INSERT INTO resolved_runtimes (digest, kind, namespace, name, framework, class, body)
		VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		digest, runtime.Kind, runtime.Namespace, runtime.Name, runtime.Framework, runtime.Class, string(submitted.Runtime),
	); err != nil {
		return job, err
	}
	if job.CreatedAt == 0 {
		job.CreatedAt = tx.Now
	}
	changing, err := job.changingColumns()
	if err != nil {
		return job, err
	}
	if err := tx.sql.QueryRow(`
		INSERT INTO jobs (`+changingColumns+`, namespace, name, created_at, work_dir, runtime_id)
		VALUES (`+changingValues+`, ?, ?, ?, ?, (SELECT id FROM resolved_runtimes WHERE digest = ?)) RETURNING id`,
		append(changing, job.Namespace, job.Name, job.CreatedAt, job.WorkDir, digest)...,
	).Scan(&job.Serial); err != nil {
		return job, err
	}
	tx.changed.addJob(job.ID)
	if _, err := tx.exec(`INSERT INTO submissions VALUES (?, ?, ?)`,
		job.Serial, string(submitted.Spec), string(submitted.Manifest)); err != nil {
		return job, err
	}
	if err := tx.insertLabels(job); err != nil {
		return job, err
	}
	return tx.Job(job.ID)
}

const (
	changingColumns = "status, reason, message, started_at, finished_at, priority, lane, steps, detail, control"
	changingValues  = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?"
)

func (j *Job) changingColumns() ([]any, error) {
	var errs []error
	text := func(value any) string {
		data, err := json.Marshal(value)
		errs = append(errs, err)
		return string(data)
	}
	var group, control any
	if j.Status == Queued && j.Ready {
		// A sweep may hold its own trials back, and must not hold others with them.
		var sweep spec.ID
		if name := j.Labels[spec.SweepLabel]; name != "" {
			sweep = spec.ID{Namespace: j.Namespace, Name: name}
		}
		group = j.Runtime.Class + text(j.Demand) + sweep.String()
		// A job that must wait for its downloads holds up none that are ready.
		if j.Unprepared {
			group = fmt.Sprint(group, " unprepared")
		}
		if j.Slurm != nil {
			group = fmt.Sprint(group, " slurm")
		}
	}
	if j.Status.Active() {
		control = text(j.Control)
	}
	values := []any{j.Status, j.Reason, j.Message, j.StartedAt, j.FinishedAt, j.Priority, group, text(j.Steps), text(j.Detail), control}
	return values, errors.Join(errs...)
}

// Save writes back a record that was read in this transaction. A new status goes through Move.
func (tx *Tx) Save(job Job) error {
	tx.changed.addJob(job.ID)
	changing, err := job.changingColumns()
	if err == nil {
		_, err = tx.exec(`UPDATE jobs SET (`+changingColumns+`) = (`+changingValues+`) WHERE id = ?`, append(changing, job.Serial)...)
	}
	return err
}

// Move saves the job with a new status, and records the event.
func (tx *Tx) Move(job *Job, to Status, reason, message string) error {
	if !job.Status.leadsTo(to) {
		return fmt.Errorf("job %s is %s and cannot become %s", job.ID, job.Status, to)
	}
	job.Status, job.Reason, job.Message, job.FinishedAt = to, reason, message, 0
	if !to.Active() {
		job.EndingAs = ""
	}
	if to.Finished() {
		job.FinishedAt = tx.Now
	}
	if slurm := job.Slurm; slurm != nil && slurm.EndedAt != 0 {
		if to.Finished() {
			job.FinishedAt = min(slurm.EndedAt, tx.Now)
		}
		slurm.EndedAt = 0
	}
	if to == Preparing && job.StartedAt == 0 {
		job.StartedAt = tx.Now
	}
	if err := tx.Save(*job); err != nil {
		return err
	}
	return tx.AddEvent(*job, Event{Status: to, Reason: reason, Message: message})
}

// Delete removes the job's record, and all that hangs on it.
func (tx *Tx) Delete(job Job) error {
	_, err := tx.exec(`DELETE FROM jobs WHERE id = ?`, job.Serial)
	return err
}
