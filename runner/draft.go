package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/attempt"
	"handcar/runner/launch"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// batch is what the jobs of one submission share.
type batch struct {
	*Runner
	Submission
	config Config
	// previous spares the next job from reading the same project and requirements again.
	previous *draft
}

// draft is a job on its way in. Until its transaction, all of it lies in a folder under the home's
// temporary one, so that a refusal leaves nothing behind.
type draft struct {
	*batch
	manifest *spec.Manifest
	dir      store.JobDir
	order    attempt.Order
	redactor *spec.Redactor
	record   store.Job
	public   store.Submission
	flushed  func() error
}

func (b *batch) newDraft(manifest *spec.Manifest) (*draft, error) {
	dir, err := os.MkdirTemp(b.Home.Temp(), "job-")
	if err != nil {
		return nil, err
	}
	d := &draft{
		batch: b, manifest: manifest, dir: store.JobDir(dir), redactor: spec.NewRedactor(spec.Job{}, b.Environ),
		order: attempt.Order{Environ: b.Environ, Dir: b.Dir, Window: b.Console.Window},
	}
	return d, errors.Join(os.Mkdir(d.dir.Private(""), 0o700), os.Mkdir(d.dir.Logs(), 0o700))
}

func (d *draft) notice(messages ...string) {
	for _, message := range messages {
		d.record.Notices = append(d.record.Notices, d.redactor.String(message))
	}
}

// redact keeps the error's kind, which decides the exit code.
func (d *draft) redact(err error) error {
	if text := d.redactor.String(err.Error()); text != err.Error() {
		return redactedError{text, err}
	}
	return err
}

type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// resolve checks all that can be checked at submit, cheapest first, and freezes the rest.
func (d *draft) resolve(catalog spec.Catalog) error {
	job, err := spec.Resolve(d.manifest, catalog)
	if err != nil {
		return err
	}
	if err := d.accept(job); err != nil {
		return err
	}
	if d.order.Fetches, d.record.Inputs, err = fetchRequests(job, d.order.Dir); err != nil {
		return err
	}
	d.awaitInputs(d.record.Inputs...)
	if err := d.locateProject(); err != nil {
		return err
	}
	request := d.order.VenvRequest()
	if before := d.previous; before != nil && reflect.DeepEqual(before.order.VenvRequest(), request) {
		d.order.Venv = before.order.Venv
	} else if d.order.Venv, err = d.environments().Plan(request); err != nil {
		return err
	}
	if err := d.checkOffline(); err != nil {
		return err
	}
	if err := d.freeze(request.Script); err != nil {
		return err
	}
	d.previous = d
	return nil
}

// accept takes the job's spec, and checks what does not depend on its project.
func (d *draft) accept(job spec.Job) error {
	d.order.Job, d.redactor = job, spec.NewRedactor(job, d.Environ)
	if len(job.ClusterOnly) > 0 {
		d.notice("these have a meaning only on a cluster, and no effect here: " + strings.Join(job.ClusterOnly, ", "))
	}
	if job.From != nil && job.InPlace {
		return spec.Invalid("--from with --in-place would overwrite files in the project; drop one of the two")
	}
	if job.PrepareOnly {
		d.record.Demand = store.Demand{Nodes: job.Nodes, MilliCPU: 1000}
		return nil
	}
	return d.fitToHost()
}

func envMap(env []spec.EnvVar) map[string]string {
	values := map[string]string{}
	for _, variable := range env {
		values[variable.Name] = variable.Value
	}
	return values
}

// locateProject finds the folder to freeze. It always holds the script, which would otherwise run
// as it is when the job starts, not as it was submitted.
func (d *draft) locateProject() (err error) {
	job, code := &d.order.Job, &d.order.Code
	if code.Root, code.Rel, err = project.Locate(d.Dir, job.Project); err != nil || job.Script == "" {
		return err
	}
	script := d.order.VenvRequest().Script
	if _, err := os.Stat(script); err != nil && job.Project != "" && !filepath.IsAbs(job.Script) {
		script = filepath.Join(code.Root, code.Rel, job.Script)
	}
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return spec.Invalid("there is no script %q in %s; check the path, or run a command with `handcar run -- COMMAND`", job.Script, d.Dir)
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
		d.notice(fmt.Sprintf("the script lies outside this folder's project, so the job runs in a copy of the script's own folder, %s", folder))
	}
	d.record.Script = filepath.Join(folder, filepath.Base(script))
	d.pointAtScript()
	return nil
}

// pointAtScript makes the command name the script by its full path where the typed one would not
// find it from the job's working directory.
func (d *draft) pointAtScript() {
	job, code := &d.order.Job, d.order.Code
	typed := spec.Literal(job.Script)
	if i := slices.Index(job.Command, typed); i >= 0 && filepath.Join(code.Root, code.Rel, job.Script) != d.record.Script {
		job.Script, job.Command[i] = d.record.Script, spec.Literal(d.record.Script)
	}
}

func (d *draft) freeze(script string) (err error) {
	code, inPlace := d.order.Code, d.order.Job.InPlace
	if before := d.previous; before != nil && !inPlace && !before.order.Job.InPlace &&
		before.order.Code.Root == code.Root && before.order.Code.Rel == code.Rel && before.record.Script == d.record.Script {
		d.order.Code, _, err = project.Reuse(before.order.Code, before.dir.Private(""), d.dir.Private(""))
		return err
	}
	options := project.Options{
		Root: code.Root, Rel: code.Rel, Exclude: []string{d.Home.Root()}, Private: d.dir.Private(""),
		InPlace: inPlace, Isolated: len(d.Bundle.Jobs) > 1,
		Optional: d.order.Job.Function != "" && d.order.Job.Project == "", Credentials: spec.SubmittersCredentials(d.order.Job),
	}
	if script != "" {
		options.Include = []string{d.record.Script}
	}
	d.order.Code, err = project.Freeze(d.Files, options)
	return err
}

func (r *Runner) environments() *venv.Cache   { return venv.At(string(r.Home), r.Files) }
func (r *Runner) sources() *initializer.Cache { return initializer.At(string(r.Home), r.Files) }

func (d *draft) checkOffline() error {
	if !d.order.Job.Offline {
		return nil
	}
	missing := d.environments().Missing(d.order.Venv)
	for _, step := range slices.Sorted(maps.Keys(d.order.Fetches)) {
		if request := d.order.Fetches[step]; request.Pinned != nil || !strings.HasPrefix(request.URI, jobScheme) {
			missing = append(missing, d.sources().Missing(request)...)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the job cannot run offline, because these are not on this machine:\n  %s\n"+
		"while connected, fetch them by the same command with --prepare-only in place of --offline", strings.Join(missing, "\n  "))
}

// write puts the order on disk, and makes the public record of it.
func (d *draft) write() (err error) {
	d.notice(slices.Concat(d.order.Venv.Notices, d.order.Code.Notices())...)
	if d.order.Manifest, err = json.Marshal(d.manifest); err != nil {
		return err
	}
	if d.flushed, err = d.order.Write(d.dir); err != nil {
		return err
	}
	if d.Console.Keyboard {
		if err := attempt.ShowWindow(d.dir, d.Console.Window); err != nil {
			return err
		}
	}
	job := d.order.Job
	job.Runtime.Manifest = nil // it is kept once, for all the jobs that share it
	public := func(value any) json.RawMessage {
		data, marshalErr := d.redactor.JSON(value)
		err = errors.Join(err, marshalErr)
		return data
	}
	d.public = store.Submission{Spec: public(job), Manifest: public(d.order.Manifest), Runtime: public(d.order.Job.Runtime)}
	d.record.Code = public(d.order.Code)
	var shown spec.Job
	if err = errors.Join(err, json.Unmarshal(d.public.Spec, &shown)); err == nil {
		d.describe(shown)
	}
	return err
}

// describe fills in the record from the spec, which has had its credentials withheld.
func (d *draft) describe(job spec.Job) {
	record, code := &d.record, d.order.Code
	record.ID, record.Labels, record.Priority = job.ID, job.Labels, job.Priority
	record.Status, record.Reason, record.Message = store.Queued, ReasonCreated, "submitted"
	record.After, record.Ready = job.After, len(job.After) == 0
	record.Metrics = map[string]store.Value{}
	record.Retries, record.DeadlineSeconds = job.Retries, job.Deadline.Seconds()
	record.Runtime = store.RuntimeRef{
		Name: job.Runtime.Name, Kind: job.Runtime.Kind, Namespace: job.Runtime.Namespace, Framework: job.Runtime.Framework, Class: job.Runtime.Class,
	}
	env, command := spec.Expand(job.Env, job.Command)
	record.Env, record.Command, record.SubmittedFrom = envMap(env), command, d.order.Dir
	if record.WorkDir = cmp.Or(code.Rel, "."); code.InPlace {
		record.WorkDir = filepath.Join(code.Root, code.Rel)
	}
	host, _ := os.Hostname() // a host with no name is recorded so
	record.Host = store.Host{Name: host, Platform: runtime.GOOS + "/" + runtime.GOARCH}

	steps := append([]string{spec.StepVenv}, slices.Sorted(maps.Keys(attempt.Initializers(job)))...)
	for node := range launch.NodeCount(job) {
		steps = append(steps, attempt.NodeStep(node))
	}
	for _, name := range steps {
		record.Steps = append(record.Steps, store.Step{Name: name, Status: store.StepPending})
	}
}
