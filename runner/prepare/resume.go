package prepare

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// additionsFile lists what each resume has added to a job, credentials included. It is written before
// the record, so a resume that was killed may have left one entry more than the record has. The next
// resume removes that entry, and no attempt starts without one.
const additionsFile = "resumed.json"

// Resume is a checked request to continue a job, which has changed nothing yet.
type Resume struct {
	// Record has the new command and variables.
	Record store.Job

	dir       store.JobDir
	additions []spec.Additions
	changed   bool
}

// PlanResume refuses a job that has no workspace here, or that cannot take the arguments and variables.
func PlanResume(dir store.JobDir, record store.Job, with spec.ResumeFlags) (*Resume, error) {
	var config RunConfig
	if err := files.LoadJSON(ConfigFile(dir), &config); errors.Is(err, fs.ErrNotExist) {
		return nil, spec.Invalid("job %s did not run here, so it has no workspace to resume in; use `handcar rerun %[1]s`", record.Name)
	} else if err != nil {
		return nil, err
	}
	written, err := readAdditions(dir)
	if err != nil {
		return nil, err
	}
	r := &Resume{Record: record, dir: dir, additions: written[:min(len(written), len(record.ResumedWith))]}
	if r.changed = len(r.additions) < len(written) || !with.IsZero(); with.IsZero() {
		return r, nil
	}
	config.Job.Add(r.additions...)
	added, err := with.For(config.Job)
	if err != nil {
		return nil, err
	}
	config.Job.Add(added)
	r.additions = append(r.additions, added)
	return r, r.describe(config, added)
}

// describe puts the additions in the record, with their credentials withheld.
func (r *Resume) describe(config RunConfig, added spec.Additions) error {
	redactor := spec.NewRedactor(config.Job, config.Environ)
	config.Code.AddCredentials(redactor.Known, r.dir.Private(""))
	public, err := redactor.JSON([]spec.Additions{{Args: config.Job.Command, Env: config.Job.Env}, added})
	if err != nil {
		return err
	}
	var shown []spec.Additions
	if err := json.Unmarshal(public, &shown); err != nil {
		return err
	}
	env, command := spec.Expand(shown[0].Env, shown[0].Args)
	r.Record.Env, r.Record.Command = envMap(env), command
	env, args := spec.Expand(shown[1].Env, shown[1].Args)
	r.Record.ResumedWith = append(slices.Clip(r.Record.ResumedWith), spec.Additions{Args: args, Env: env})
	return nil
}

// Save puts the additions on disk. The caller then commits Record.
func (r *Resume) Save() error {
	if !r.changed {
		return nil
	}
	file, err := files.Replace(r.dir.Private(additionsFile), 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := json.NewEncoder(file).Encode(r.additions); err != nil {
		return err
	}
	return file.Commit()
}

func readAdditions(dir store.JobDir) (additions []spec.Additions, err error) {
	if err = files.LoadJSON(dir.Private(additionsFile), &additions); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return additions, err
}
