package local

import (
	"handcar/runner/attempt"
	"handcar/store"
)

// Repair is store.Repair. A backup is as old as its job's start, so each supervisor is then asked to say how far its job has come.
func Repair(home store.Home) (store.Repairs, error) {
	repairs, err := store.Repair(home)
	for _, id := range repairs.Restored {
		attempt.Wake(home.Job(id))
	}
	return repairs, err
}
