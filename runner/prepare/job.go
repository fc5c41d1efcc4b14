package prepare

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/spec"
	"handcar/store"
	"handcar/venv"
)

// Job is a job that is ready for a backend.
type Job struct {
	Batch    *Batch
	Manifest *spec.Manifest
	// Config is all that it takes to run the job, credentials included.
	Config RunConfig
	// Record and Public are what may be stored and shown. A job with no name gets one from its backend.
	Record store.Job
	Public store.Submission
	// Dir becomes the job's folder.
	Dir store.JobDir
	// Redactor withholds this job's credentials.
	Redactor *spec.Redactor
	// CodeOnly is set by a backend that takes nothing of the project but its code.
	CodeOnly bool
	// Remote is set by a backend whose host prepares the second half: see Transfer. It reports whether that host has a job.
	Remote func(spec.ID) (bool, error)

	// repeats is the environment that a Remote rerun asks for.
	repeats *venv.Record
	// requirementSources are the files and folders from which the host plans a Remote job's environment.
	requirementSources []string
}

// origin is where a job's spec, code, packages and inputs come from: the user's files as they are now, or
// an earlier job.
type origin interface {
	resolve(j *Job, catalog spec.Catalog) (spec.Job, error)
	// fill checks what it can, cheapest first, and freezes the rest.
	fill(j *Job) error
}

func (j *Job) prepare(ctx context.Context, from origin, target Target) error {
	resolved, err := from.resolve(j, withSecrets{j.Batch.Bundle.Over(j.Batch.Store), func(id spec.ID) (spec.Secret, bool, error) {
		return target.Secret(ctx, j, id)
	}})
	if err != nil {
		return err
	}
	j.Config.Job, j.Redactor = resolved, spec.NewRedactor(resolved, j.Config.Environ)
	if resolved.From != nil && resolved.InPlace {
		return spec.Invalid("--from with --in-place would overwrite files in the project; drop one of the two")
	}
	if err := target.Admit(ctx, j); err != nil {
		return err
	}
	if j.Remote != nil {
		j.passSourceSettings()
	}
	if err := from.fill(j); err != nil {
		return err
	}
	if j.Remote != nil {
		return j.finishFirstHalf()
	}
	if err := j.takeOutputs(); err != nil {
		return err
	}
	if err := j.pinInputs(); err != nil {
		return err
	}
	j.Notice(slices.Concat(j.Config.Venv.Notices, j.Config.Code.Notices())...)
	return j.publish()
}

// withSecrets asks elsewhere for a Secret that the catalog lacks.
type withSecrets struct {
	spec.Catalog
	elsewhere func(spec.ID) (spec.Secret, bool, error)
}

func (w withSecrets) Secret(id spec.ID) (spec.Secret, bool, error) {
	if secret, found, err := w.Catalog.Secret(id); found || err != nil {
		return secret, found, err
	}
	return w.elsewhere(id)
}

// Notice tells the user, now and in the record, how the job differs from what was asked.
func (j *Job) Notice(messages ...string) {
	for _, message := range messages {
		j.Record.Notices = append(j.Record.Notices, j.Redactor.String(message))
	}
}

// Redact withholds the job's credentials from an error. It keeps the error's kind, which decides the exit code.
func (j *Job) Redact(err error) error {
	if text := j.Redactor.String(err.Error()); text != err.Error() {
		return rewordedError{text, err}
	}
	return err
}

type rewordedError struct {
	text  string
	cause error
}

func (e rewordedError) Error() string { return e.text }

func (e rewordedError) Unwrap() error { return e.cause }

func envMap(env []spec.EnvVar) map[string]string {
	values := map[string]string{}
	for _, variable := range env {
		values[variable.Name] = variable.Value
	}
	return values
}

// Environments is this home's cache of virtualenvs.
func (j *Job) Environments() *venv.Cache {
	return venv.At(string(j.Batch.Store.Home), j.Batch.Store.Files)
}

func (j *Job) sources() *initializer.Cache {
	return initializer.At(string(j.Batch.Store.Home), j.Batch.Store.Files)
}

func (j *Job) checkOffline() error {
	if !j.Config.Job.Offline || j.Remote != nil {
		return nil
	}
	missing := j.Environments().Missing(j.Config.Venv)
	for _, step := range slices.Sorted(maps.Keys(j.Config.Fetches)) {
		if request := j.Config.Fetches[step]; request.Pinned != nil || !strings.HasPrefix(request.URI, initializer.JobScheme) {
			missing = append(missing, j.sources().Missing(request)...)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the job cannot run offline, because these are not on this machine:\n  %s\n"+
		"while connected, fetch them by the same command with --prepare-only in place of --offline", strings.Join(missing, "\n  "))
}
