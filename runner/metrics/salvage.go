package metrics

import (
	"strings"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Salvage takes what a dead supervisor left unread, and saves the job. Files of lines are read on from
// their cursors. If config has Folders, the loggers' files there are read again from their start.
func Salvage(tx *store.Tx, job *store.Job, config Config) error {
	stored, err := tx.AllMetrics(*job)
	if err != nil {
		return err
	}
	readAgain := len(config.Folders) > 0
	for _, m := range stored {
		isLogged := m.Source != "" && precedenceOf(m.Source, source.Run{}) == loggedValues
		if !strings.HasPrefix(m.Name, store.PendingPrefix) && (!isLogged || !readAgain) {
			continue
		}
		if err := tx.DropPoints(*job, m.Name, job.Attempt); err != nil {
			return err
		}
	}
	if readAgain {
		if err := tx.DropImages(*job, job.Attempt); err != nil {
			return err
		}
	}
	config.Job, config.Update = *job, func(change func(*store.Tx, *store.Job) error) error { return change(tx, job) }
	c, err := New(tx.Reader, config)
	if err != nil {
		return err
	}
	c.fresh = true
	return c.Finish()
}
