package outputs

import (
	"handcar/runner/provenance"
	"handcar/store"
)

// Of lists what the job has written so far.
func Of(home store.Home, job store.Job) ([]File, error) {
	pinned, err := provenance.Of(job)
	if err != nil {
		return nil, err
	}
	return List(home.Job(job.ID), pinned.Code)
}
