package runner

import (
	"encoding/json"

	"handcar/initializer"
	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/store"
	"handcar/venv"
)

// Provenance is store.Provenance, decoded. A part is nil until its step has succeeded.
type Provenance struct {
	Code        project.Snapshot    `json:"code"`
	Environment *venv.Record        `json:"environment"`
	Dataset     *initializer.Record `json:"dataset"`
	Model       *initializer.Record `json:"model"`
}

// ProvenanceOf decodes what the record pins.
func ProvenanceOf(job store.Job) (decoded Provenance, err error) {
	data, err := json.Marshal(job.Provenance)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	return decoded, err
}

// Outputs lists what the job has written so far.
func (r *Runner) Outputs(job store.Job) ([]outputs.File, error) {
	pinned, err := ProvenanceOf(job)
	if err != nil {
		return nil, err
	}
	return outputs.List(r.Home.Job(job.ID), pinned.Code)
}
