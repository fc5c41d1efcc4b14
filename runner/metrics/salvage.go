package metrics

import (
	"strings"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Rewind drops the points of the job's attempt that a new collector would read a second time: those of the loggers'
// files if config has Folders, and the printed ones if it has Picks. Files of lines are read on from their cursors.
func Rewind(tx *store.Tx, job store.Job, config Config) error {
	stored, err := tx.AllMetrics(job)
	if err != nil {
		return err
	}
	readAgain := len(config.Folders) > 0
	for _, m := range stored {
		isLogged := m.Source != "" && precedenceOf(m.Source, source.Run{}) == loggedValues
		pickedAgain := m.Source == fromOutput && len(config.Picks) > 0
		if !strings.HasPrefix(m.Name, store.PendingPrefix) && (!isLogged || !readAgain) && !pickedAgain {
			continue
		}
		if err := tx.DropPoints(job, m.Name, job.Attempt); err != nil {
			return err
		}
	}
	if !readAgain {
		return nil
	}
	return tx.DropImages(job, job.Attempt)
}

// Salvage takes what a dead supervisor left unread, and saves the job.
func Salvage(tx *store.Tx, job *store.Job, config Config) error {
	if err := Rewind(tx, *job, config); err != nil {
		return err
	}
	config.Job, config.Update = *job, func(change func(*store.Tx, *store.Job) error) error { return change(tx, job) }
	c, err := New(tx.Reader, config)
	if err != nil {
		return err
	}
	c.fresh = true
	return c.Finish()
}
