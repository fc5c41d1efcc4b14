package prepare

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"handcar/runner/launch"
	"handcar/runner/layout"
	"handcar/spec"
	"handcar/store"
)

// publish makes the job's public record, which holds no credential.
func (j *Job) publish() (err error) {
	if j.Config.Manifest, err = json.Marshal(j.Manifest); err != nil {
		return err
	}
	// A shell may have read .env and put a value of it into the command.
	j.Config.Code.AddCredentials(j.Redactor.Known, j.Dir.Private(""))
	job := j.Config.Job
	job.Runtime.Manifest = nil // it is kept once, for all the jobs that share it
	public := func(value any) json.RawMessage {
		data, marshalErr := j.Redactor.JSON(value)
		err = errors.Join(err, marshalErr)
		return data
	}
	j.Public = store.Submission{Spec: public(job), Manifest: public(j.Config.Manifest), Runtime: public(j.Config.Job.Runtime)}
	if err != nil {
		return err
	}
	if j.Record.Code, err = j.Redactor.Provenance(j.Config.Code); err != nil {
		return err
	}
	var shown spec.Job
	if err = json.Unmarshal(j.Public.Spec, &shown); err == nil {
		j.describe(shown)
	}
	return err
}

// describe fills in the record from the spec, which has had its credentials withheld.
func (j *Job) describe(job spec.Job) {
	record, code := &j.Record, j.Config.Code
	record.ID, record.Labels, record.Priority = job.ID, job.Labels, job.Priority
	record.Status, record.Reason, record.Message = store.Queued, store.ReasonCreated, "submitted"
	record.After, record.Ready = job.After, len(job.After) == 0
	record.Metrics = map[string]store.Value{}
	record.Retries, record.DeadlineSeconds = job.Retries, job.Deadline.Seconds()
	record.Runtime = store.RuntimeRef{
		Name: job.Runtime.Name, Kind: job.Runtime.Kind, Namespace: job.Runtime.Namespace, Framework: job.Runtime.Framework, Class: job.Runtime.Class,
	}
	env, command := spec.Expand(job.Env, job.Command)
	record.Env, record.Command, record.SubmittedFrom = envMap(env), command, j.Config.Dir
	// The record's path starts from the job's code folder.
	record.WorkDir, _ = filepath.Rel(layout.Code, filepath.Join(code.CopyDir(), code.Rel))
	if code.InPlace {
		record.WorkDir = filepath.Join(code.Root, code.Rel)
	}
	host, _ := os.Hostname() // a host with no name is recorded so
	record.Host = store.Host{Name: host, Platform: runtime.GOOS + "/" + runtime.GOARCH}

	steps := append([]string{spec.StepVenv}, slices.Sorted(maps.Keys(job.Initializers()))...)
	for node := range launch.NodeCount(job) {
		steps = append(steps, spec.NodeStep(node))
	}
	for _, name := range steps {
		record.Steps = append(record.Steps, store.Step{Name: name, Status: store.StepPending})
	}
}
