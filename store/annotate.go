package store

import (
	"maps"
	"strings"
)

// Annotation is a change to what the user has written on a job.
type Annotation struct {
	Labels   map[string]string
	Unlabels []string
	// Note replaces the job's note, unless it is nil.
	Note *string
	// Seen is set if the change is meant only for that job.
	Seen *Seen
}

// Annotate applies the change to a record that was read in this transaction.
func (tx *Tx) Annotate(job Job, change Annotation) error {
	if err := change.Seen.Check(job); err != nil {
		return err
	}
	labels := map[string]string{}
	maps.Copy(labels, job.Labels)
	maps.Copy(labels, change.Labels)
	for _, key := range change.Unlabels {
		delete(labels, key)
	}
	if job.Labels = labels; change.Note != nil {
		job.Note = *change.Note
	}
	if _, err := tx.exec(`DELETE FROM labels WHERE job_id = ?`, job.Serial); err != nil {
		return err
	}
	if err := tx.insertLabels(job); err != nil {
		return err
	}
	// SQLite lowers the text, as it does what is searched for.
	lines := []string{job.Name, strings.Join(job.Command, " "), job.Note}
	for key, value := range labels {
		lines = append(lines, key+"="+value)
	}
	if _, err := tx.exec(`UPDATE searchable SET text = lower(?) WHERE job_id = ?`, strings.Join(lines, "\n"), job.Serial); err != nil {
		return err
	}
	return tx.Save(job)
}

func (tx *Tx) insertLabels(job Job) error {
	for key, value := range job.Labels {
		if _, err := tx.exec(`INSERT INTO labels VALUES (?, ?, ?)`, job.Serial, key, value); err != nil {
			return err
		}
	}
	return nil
}
