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
	if err := j.checkRequests(); err != nil {
		return err
	}
	return w.takeProject(j)
}

// takeProject reads the project's requirements, and freezes it with the local sources that are not pinned.
func (w *workingTree) takeProject(j *Job) (err error) {
	if err := j.locateProject(); err != nil {
		return err
	}
	request := j.Config.VenvRequest()
	if before := w.previous; before != nil && reflect.DeepEqual(before.Config.VenvRequest(), request) {
		j.Config.Venv, j.requirementSources = before.Config.Venv, before.requirementSources
	} else if j.Remote != nil {
		j.requirementSources = j.Environments().Sources(request)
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
	job, code, home := j.Config.Job, j.Config.Code, j.Batch.Store.Home
	if before != nil && j.hasProjectOf(before) {
		if j.onlyChecks() {
			j.Config.Code = before.Config.Code
			if reflect.DeepEqual(j.Config.Fetches, before.Config.Fetches) {
				return nil
			}
			return j.freezeInputs(nil)
		}
		j.Config.Code, _, err = project.Reuse(home.Files(), before.Config.Code, before.Dir.Private(""), j.Dir.Private(""), 0)
		if err != nil {
			return err
		}
		for step, request := range j.Config.Fetches {
			if earlier := before.Config.Fetches[step]; isLocalPath(request) && earlier.URI == request.URI && slices.Equal(earlier.Ignore, request.Ignore) {
				request.Pinned, request.Skipped = earlier.Pinned, earlier.Skipped
				j.Config.Fetches[step] = request
			}
		}
		return j.freezeInputs(nil)
	}
	options := project.Options{
		Root: code.Root, Rel: code.Rel, Home: home.Root(), Private: j.Dir.Private(""), Beside: j.foldersBeside(),
		InPlace: job.InPlace, CodeOnly: j.CodeOnly,
		Optional: job.Function != "" && job.Project == "", Credentials: spec.SubmittersCredentials(job),
	}
	if script != "" {
		options.Include = []string{j.Record.Script}
	}
	return j.freezeInputs(&options)
}

// hasProjectOf reports whether an earlier job of the batch has frozen the very project that this one needs.
func (j *Job) hasProjectOf(before *Job) bool {
	a, b := j.Config, before.Config
	return !a.Job.InPlace && !b.Job.InPlace && a.Code.Root == b.Code.Root && a.Code.Rel == b.Code.Rel && j.Record.Script == before.Record.Script &&
		slices.Equal(a.Job.Exclude, b.Job.Exclude) && slices.Equal(a.Job.Share, b.Job.Share) && slices.Equal(j.foldersBeside(), before.foldersBeside())
}

// foldersBeside lists the folders outside the project from which the job imports code, and what a host needs of its requirements.
func (j *Job) foldersBeside() []string {
	folders, code := j.Config.Venv.Editables(), j.Config.Code
	for _, source := range j.requirementSources {
		if _, inside := files.Within(code.Root, source); !inside {
			folders = append(folders, source)
		}
	}
	env, _ := spec.Expand(j.Config.Job.Env, nil)
	for _, entry := range filepath.SplitList(envMap(env)["PYTHONPATH"]) {
		if !filepath.IsAbs(entry) {
			entry = filepath.Join(code.Root, code.Rel, entry)
		}
		// A folder above the project may be a whole home. The job finds its own copy of the project there first.
		_, above := files.Within(entry, code.Root)
		if info, err := os.Stat(entry); err == nil && info.IsDir() && !above && !j.CodeOnly {
			folders = append(folders, filepath.Clean(entry))
		}
	}
	return folders
}
