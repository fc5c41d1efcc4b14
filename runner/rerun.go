package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/attempt"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Rerun says how a job's next run differs from the recorded one.
type Rerun struct {
	Parent store.Job
	// Flags override the parent's settings. Their paths are absolute, and none concerns the project.
	Flags spec.Flags
	// Args, unless nil, replace the arguments that follow the script or command.
	Args []string
	// Relock keeps the packages' versions, but takes their files for this platform.
	Relock bool
}

// past is all that is known of the job to run again. Of an imported job, that lacks the credentials
// and the shell's variables.
type past struct {
	Rerun
	pinned  Provenance
	order   attempt.Order
	ranHere bool
}

// Rerun submits a job with the parent's very code, packages and files. Its notices say what cannot
// be the same. Of the submission it takes the console, and the shell's credentials.
func (r *Runner) Rerun(again Rerun, s Submission) ([]store.Job, error) {
	p, manifest, err := r.recall(again)
	if err != nil {
		return nil, err
	}
	s.Bundle, s.Dir = spec.Bundle{Jobs: []*spec.Manifest{manifest}}, again.Parent.SubmittedFrom
	if p.ranHere {
		s.Environ = refreshed(p.order.Environ, s.Environ)
	}
	return r.submit(s, func(d *draft) error { return d.repeat(p) })
}

func (r *Runner) recall(again Rerun) (p past, manifest *spec.Manifest, err error) {
	p = past{Rerun: again}
	if p.pinned, err = ProvenanceOf(again.Parent); err != nil {
		return p, nil, err
	}
	p.order, err = attempt.ReadOrder(r.Home.Job(again.Parent.ID))
	if p.ranHere = err == nil; errors.Is(err, fs.ErrNotExist) {
		var public store.Submission
		if public, err = r.Submission(again.Parent); err == nil {
			p.order.Manifest = public.Manifest
			err = errors.Join(json.Unmarshal(public.Spec, &p.order.Job), json.Unmarshal(public.Runtime, &p.order.Job.Runtime))
		}
	}
	manifest = &spec.Manifest{}
	if err = cmp.Or(err, json.Unmarshal(p.order.Manifest, manifest)); err != nil {
		return p, nil, err
	}
	manifest.ForRerun(again.Parent.Name)
	if p.pinned.Code.Tree != (files.Content{}) {
		manifest.RunInCopy()
	}
	if again.Args != nil {
		manifest.ReplaceArgs(again.Args)
	}
	again.Flags.Namespace = again.Parent.Namespace
	return p, manifest, again.Flags.Apply(manifest)
}

// refreshed is the parent's environment, with today's credentials and today's view of the machine.
func refreshed(recorded, current []string) []string {
	ofToday := func(name string) bool {
		name = strings.ToUpper(name)
		return strings.HasSuffix(name, "_PROXY") || slices.Contains([]string{
			"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "SSH_AUTH_SOCK", "DISPLAY", "TERM", "TMPDIR", "XDG_RUNTIME_DIR", "HANDCAR_HOME",
		}, name)
	}
	values := spec.ParseEnviron(recorded)
	maps.DeleteFunc(values, func(name, _ string) bool { return ofToday(name) })
	for name, value := range spec.ParseEnviron(current) {
		if ofToday(name) || spec.IsCredential(name) {
			values[name] = value
		}
	}
	return spec.Environ(values)
}

// keptSecrets prefers a Secret as it is stored today to the one that the parent read.
type keptSecrets struct {
	spec.Catalog
	kept []spec.Secret
}

func (k keptSecrets) Secret(id spec.ID) (spec.Secret, bool, error) {
	secret, found, err := k.Catalog.Secret(id)
	if i := slices.IndexFunc(k.kept, func(kept spec.Secret) bool { return kept.Name == id.Name }); !found && i >= 0 {
		return spec.Secret{ID: id, Data: k.kept[i].Data}, true, err
	}
	return secret, found, err
}

// repeat is resolve for a rerun: it reads the record, never the project.
func (d *draft) repeat(p past) (err error) {
	catalog := keptSecrets{d.Runner, p.order.Job.Secrets}
	var job spec.Job
	if p.Flags.Runtime != "" {
		job, err = spec.Resolve(d.manifest, catalog)
	} else {
		job, err = spec.ResolveWith(d.manifest, p.order.Job.Runtime, catalog)
	}
	if err != nil {
		return err
	}
	if !p.ranHere {
		d.notice("the job was imported, so it gets this shell's variables; only declared ones travel")
		d.restoreCredentials(&job)
		events, err := d.Events(p.Parent)
		if err != nil {
			return err
		}
		for _, event := range events {
			if event.Reason == EventNotExported {
				d.notice(event.Message)
			}
		}
	}
	if err := d.accept(job); err != nil {
		return err
	}
	d.record.Parent, d.record.Script = p.Parent.Name, p.Parent.Script
	for _, part := range []func(past) error{d.repeatCode, d.repeatEnvironment, d.repeatFetches} {
		if err := part(p); err != nil {
			return err
		}
	}
	if here := runtime.GOOS + "/" + runtime.GOARCH; here != p.Parent.Host.Platform {
		d.notice(fmt.Sprintf("this machine is %s; the recorded job ran on %s", here, p.Parent.Host.Platform))
	}
	if len(p.Parent.GPUs) > 0 && d.record.Demand.MilliGPU == 0 && !job.PrepareOnly {
		d.notice("this job gets no GPU; the recorded one ran on " + DescribeGPUs(p.Parent.GPUs))
	}
	return d.checkOffline()
}

// restoreCredentials takes the values that an export withheld from this shell, and drops the rest.
func (d *draft) restoreCredentials(job *spec.Job) {
	var lacking []string
	restore := func(env []spec.EnvVar) []spec.EnvVar {
		var kept []spec.EnvVar
		for _, variable := range env {
			if !strings.Contains(variable.Value, spec.Withheld) {
				kept = append(kept, variable)
			} else if i := slices.IndexFunc(d.Environ, func(entry string) bool { return strings.HasPrefix(entry, variable.Name+"=") }); i >= 0 {
				kept = append(kept, spec.EnvVar{Name: variable.Name, Value: d.Environ[i][len(variable.Name)+1:], Secret: true})
			} else {
				lacking = append(lacking, variable.Name)
			}
		}
		return kept
	}
	job.Env = restore(job.Env)
	for _, init := range []*spec.Initializer{job.Dataset, job.Model} {
		if init != nil {
			init.Env = restore(init.Env)
		}
	}
	if len(lacking) > 0 {
		d.notice("these credentials did not travel, and are not set in this shell: " + strings.Join(lacking, ", "))
	}
	if strings.Contains(strings.Join(job.Command, " "), spec.Withheld) {
		d.notice("a credential in the command did not travel, and stands as " + spec.Withheld + "; give the arguments anew after --")
	}
}

func (d *draft) repeatCode(p past) (err error) {
	var notices []string
	d.order.Code, notices, err = project.Reuse(p.pinned.Code, d.Home.Job(p.Parent.ID).Private(""), d.dir.Private(""))
	if err != nil {
		return err
	}
	if d.notice(notices...); d.order.Job.Script != "" {
		d.pointAtScript()
	}
	if !d.order.Code.InPlace && !d.allStored(d.order.Code.Tree) {
		return fmt.Errorf("the code of job %s is no longer all stored, so it cannot run again; import its export, if there is one", p.Parent.Name)
	}
	return nil
}

func (r *Runner) allStored(list files.Content) bool {
	tree, err := r.Files.Tree(list)
	return err == nil && !slices.ContainsFunc(tree, func(file files.File) bool { return file.Symlink == "" && !r.Files.Has(file.Content) })
}

func (d *draft) repeatEnvironment(p past) (err error) {
	request := d.order.VenvRequest()
	switch record := p.pinned.Environment; {
	case len(p.Flags.Requirements) > 0:
		request.Script = ""
		d.order.Venv, err = d.environments().Plan(request)
	case record != nil:
		if p.Flags.Runtime != "" {
			request.Python.With = slices.Concat(request.RuntimePackages, request.Python.With)
		}
		d.order.Venv, _, err = d.environments().PlanFromRecord(*record, request, p.Relock)
	case p.ranHere && p.Flags.Python+p.Flags.BaseEnv+p.Flags.Runtime == "" && len(slices.Concat(p.Flags.With, p.Flags.IndexURLs, p.Flags.FindLinks)) == 0:
		d.notice("the recorded job never had its environment, so its requirements are resolved now")
		d.order.Venv = p.order.Venv
		d.order.Venv.Offline = request.Offline
	default:
		err = spec.Invalid("job %s never had its environment, so there is no lock to repeat or add to; give -r FILE, or use `handcar run`", p.Parent.Name)
	}
	return err
}

func (d *draft) repeatFetches(p past) (err error) {
	if d.order.Fetches, d.record.Inputs, err = uncheckedRequests(d.order.Job, d.order.Dir); err != nil {
		return err
	}
	pinned := map[string]bool{attempt.AsWorkDir: p.Flags.From == "" && p.Parent.Seeded != files.Content{}}
	if pinned[attempt.AsWorkDir] {
		d.record.Seeded = p.Parent.Seeded
	}
	if from := d.order.Job.From; from != nil && p.Flags.From == "" && (pinned[attempt.AsWorkDir] || !p.ranHere) && !d.allStored(p.Parent.Seeded) {
		return spec.Invalid("the files that job %s took from job %s are not stored here; name a job to take them from with --from", p.Parent.Name, from.Name)
	}
	for _, step := range slices.Sorted(maps.Keys(d.order.Fetches)) {
		request, record, replaced := d.order.Fetches[step], p.pinned.Dataset, p.Flags.Dataset != ""
		if request.Kind == initializer.Model {
			record, replaced = p.pinned.Model, p.Flags.Model != ""
		}
		if !replaced && len(p.Flags.Ignore) == 0 {
			request.Pinned = cmp.Or(record, p.order.Fetches[step].Pinned)
		}
		// An archive must not choose which of this machine's files are read, and a job's name may be another's by now.
		onlyStored := !p.ranHere && !isRemote(request.URI) || request.Pinned != nil && strings.HasPrefix(request.URI, jobScheme)
		switch {
		case !replaced && onlyStored && (request.Pinned == nil || !d.allStored(request.Pinned.Tree)):
			return spec.Invalid("the %s of job %s, %s, is not stored here as it is needed; name it anew with --%[1]s", request.Kind, p.Parent.Name, request.URI)
		case request.Pinned == nil && !replaced:
			d.notice(fmt.Sprintf("the %s is fetched as it is now, not as recorded: %s", request.Kind, request.URI))
		case request.Pinned != nil && request.Pinned.Path != "":
			d.notice(fmt.Sprintf("the %s is used in place at %s; the job fails if it has changed", request.Kind, request.Pinned.Path))
		}
		if err := checkRequest(request); err != nil {
			return err
		}
		d.order.Fetches[step], pinned[string(request.Kind)] = request, request.Pinned != nil
	}
	for step, init := range attempt.Initializers(d.order.Job) {
		if len(init.Command) > 0 {
			d.notice(fmt.Sprintf("%s runs its own command again, and what that yields is not pinned", step))
		}
	}
	d.awaitInputs(slices.DeleteFunc(slices.Clone(d.record.Inputs), func(input store.Input) bool { return pinned[input.As] })...)
	return nil
}
