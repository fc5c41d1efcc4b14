package prepare

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"handcar/runner/project"
	"handcar/spec"
	"handcar/store/files"
)

// workingTree is the origin of a job that takes the user's files as they are now.
type workingTree struct {
	// previous spares the next job of a batch from reading the same project and requirements again.
	previous *Job
}

func (*workingTree) resolve(j *Job, catalog spec.Catalog) (spec.Job, error) {
	return spec.Resolve(j.Manifest, catalog)
}

func (w *workingTree) fill(j *Job) (err error) {
	if j.Config.Fetches, j.Record.Inputs, err = fetchRequests(j.Config.Job, j.Config.Dir); err != nil {
		return err
	}
	j.awaitInputs(j.Record.Inputs...)
	if err := j.locateProject(); err != nil {
		return err
	}
	request := j.Config.VenvRequest()
	if before := w.previous; before != nil && reflect.DeepEqual(before.Config.VenvRequest(), request) {
		j.Config.Venv = before.Config.Venv
	} else if j.Config.Venv, err = j.Environments().Plan(request); err != nil {
		return err
	}
	if err := j.checkOffline(); err != nil {
		return err
	}
	if err := j.freeze(request.Script, w.previous); err != nil {
		return err
	}
	w.previous = j
	return nil
}

// locateProject finds the folder to freeze. It always holds the script, which would otherwise run
// as it is when the job starts, not as it was submitted.
func (j *Job) locateProject() (err error) {
	job, code := &j.Config.Job, &j.Config.Code
	if code.Root, code.Rel, err = project.Locate(j.Config.Dir, job.Project); err != nil || job.Script == "" {
		return err
	}
	script := j.Config.VenvRequest().Script
	if _, err := os.Stat(script); err != nil && job.Project != "" && !filepath.IsAbs(job.Script) {
		script = filepath.Join(code.Root, code.Rel, job.Script)
	}
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return spec.Invalid("there is no script %q in %s; check the path, or run a command with `handcar run -- COMMAND`", job.Script, j.Config.Dir)
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(script))
	if err != nil {
		return err
	}
	if _, inside := files.Within(code.Root, folder); !inside {
		if job.Project != "" {
			return spec.Invalid("the script %s lies outside the project %s; give --project a folder that holds it", script, code.Root)
		}
		if code.Root, code.Rel, err = project.Locate(folder, ""); err != nil {
			return err
		}
		j.Notice(fmt.Sprintf("the script lies outside this folder's project, so the job runs in a copy of the script's own folder, %s", folder))
	}
	j.Record.Script = filepath.Join(folder, filepath.Base(script))
	j.pointAtScript()
	return nil
}

// pointAtScript makes the command name the script by its full path where the typed one would not
// find it from the job's working directory.
func (j *Job) pointAtScript() {
	job, code := &j.Config.Job, j.Config.Code
	typed := spec.Literal(job.Script)
	if i := slices.Index(job.Command, typed); i >= 0 && filepath.Join(code.Root, code.Rel, job.Script) != j.Record.Script {
		job.Script, job.Command[i] = j.Record.Script, spec.Literal(j.Record.Script)
	}
}

func (j *Job) freeze(script string, before *Job) (err error) {
	code, inPlace := j.Config.Code, j.Config.Job.InPlace
	if before != nil && !inPlace && !before.Config.Job.InPlace &&
		before.Config.Code.Root == code.Root && before.Config.Code.Rel == code.Rel && before.Record.Script == j.Record.Script {
		j.Config.Code, _, err = project.Reuse(before.Config.Code, before.Dir.Private(""), j.Dir.Private(""))
		return err
	}
	options := project.Options{
		Root: code.Root, Rel: code.Rel, Exclude: []string{j.Batch.Store.Home.Root()}, Private: j.Dir.Private(""),
		InPlace: inPlace, Isolated: len(j.Batch.Bundle.Jobs) > 1,
		Optional: j.Config.Job.Function != "" && j.Config.Job.Project == "", Credentials: spec.SubmittersCredentials(j.Config.Job),
	}
	if script != "" {
		options.Include = []string{j.Record.Script}
	}
	j.Config.Code, err = project.Freeze(j.Batch.Store.Files, options)
	return err
}
