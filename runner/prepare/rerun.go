package prepare

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Rerun says how a job's next run differs from the recorded one.
type Rerun struct {
	Parent store.Job
	// Flags override the parent's settings. Their paths are absolute, and only with Current may one concern the project.
	Flags spec.Flags
	// Args, unless nil, replace the arguments that follow the script or command.
	Args []string
	// Edits change single arguments, and Drop names settings to take away.
	Edits spec.ArgumentEdits
	Drop  []string
	// Current takes the project as it is now, in place of the recorded code and packages.
	Current bool
	// Foreign is set, with Current, for a parent that is on another machine. It is what that was submitted as.
	Foreign *store.Submission
	// Relock keeps the packages' versions, but takes their files for this platform.
	Relock bool
	// Retry is set when the rerun is wanted only in place of the parent, a sweep's trial.
	Retry *Retry
	// Next asks for a new trial of the parent's sweep in place of a rerun.
	Next *NextTrial
}

// Retry makes a backend refuse a rerun, in the transaction that would take it, with runner.ErrTrialTaken or
// runner.ErrSweepStopped. So retries and stops from several processes need no lock between them.
type Retry struct {
	// Stops is how often the sweep had been stopped when the retry was asked for.
	Stops int
}

// parentJob is the origin of a rerun: all that is known of the job to run again. It reads the record, and
// the project only when asked to. Of an imported job, it lacks the credentials and the shell's variables.
type parentJob struct {
	*Rerun
	pinned   provenance.Pins
	config   RunConfig
	manifest *spec.Manifest
	ranHere  bool
	// newArguments are those that Edits had to add.
	newArguments []string
}

func recall(s *store.Store, again *Rerun) (p *parentJob, err error) {
	p = &parentJob{Rerun: again, manifest: &spec.Manifest{}}
	if p.pinned, err = provenance.Of(again.Parent); err != nil {
		return nil, err
	}
	if err := p.readConfig(s); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(p.config.Manifest, p.manifest); err != nil {
		return nil, err
	}
	if again.Next != nil {
		return p, p.takeTemplate(s)
	}
	return p, p.applyChanges()
}

// readConfig makes do with the public record of a job that did not run here.
func (p *parentJob) readConfig(s *store.Store) (err error) {
	public := p.Foreign
	if public == nil {
		p.config, err = ReadRunConfig(s.Home.Job(p.Parent.ID))
		if p.ranHere = err == nil; !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		imported, err := s.Submission(p.Parent)
		if public, p.config.Imported = &imported, true; err != nil {
			return err
		}
	}
	p.config.Manifest = public.Manifest
	return errors.Join(json.Unmarshal(public.Spec, &p.config.Job), json.Unmarshal(public.Runtime, &p.config.Job.Runtime))
}

func (p *parentJob) environ(current []string) []string {
	if !p.ranHere {
		return current
	}
	if p.Next != nil {
		return p.config.Environ
	}
	return RefreshEnviron(p.config.Environ, current)
}

// resolve prefers a Secret as it is stored today to the one that the parent read.
func (p *parentJob) resolve(j *Job, catalog spec.Catalog) (job spec.Job, err error) {
	catalog = withSecrets{catalog, func(id spec.ID) (spec.Secret, bool, error) {
		for _, kept := range p.config.Job.Secrets {
			if kept.Name == id.Name {
				return spec.Secret{ID: id, Data: kept.Data}, true, nil
			}
		}
		return spec.Secret{}, false, nil
	}}
	if p.Flags.Runtime != "" {
		job, err = spec.Resolve(j.Manifest, catalog)
	} else {
		job, err = spec.ResolveWith(j.Manifest, p.config.Job.Runtime, catalog)
	}
	if err != nil {
		return job, err
	}
	// The rerun of an imported job still has the withheld values in its manifest, and so has every rerun of that.
	if err := j.restoreCredentials(&job); err != nil || p.ranHere {
		return job, err
	}
	if err := checkCommandIsWhole(job); err != nil || p.Foreign != nil {
		return job, err
	}
	j.Notice("the job was imported, so it gets this shell's variables; only declared ones travel")
	events, err := j.Batch.Store.Events(p.Parent)
	for _, event := range events {
		if event.Reason == store.EventNotExported {
			j.Notice(event.Message)
		}
	}
	return job, err
}

func (p *parentJob) fill(j *Job) error {
	j.Record.Parent, j.Record.Script, j.Config.Imported = p.Parent.Name, p.Parent.Script, p.config.Imported
	if j.Config.SweepTemplate = p.config.SweepTemplate; p.Next != nil {
		j.Record.Parent, j.Config.Umask = "", p.config.Umask
	} else if j.noteChanges(p); p.Current {
		return j.takeCurrentProject(p)
	}
	for _, part := range []func(*parentJob) error{j.repeatCode, j.repeatEnvironment, j.repeatFetches} {
		if err := part(p); err != nil {
			return err
		}
	}
	if err := j.checkOffline(); err != nil {
		return err
	}
	if err := j.checkRecorded(); err != nil {
		return err
	}
	return j.freezeInputs(nil)
}

// RefreshEnviron is the parent's environment, with today's credentials and today's view of the machine.
func RefreshEnviron(recorded, current []string) []string {
	ofToday := func(name string) bool {
		name = strings.ToUpper(name)
		return strings.HasSuffix(name, "_PROXY") || slices.Contains([]string{
			"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "SSH_AUTH_SOCK", "DISPLAY", "TERM", "TMPDIR", "XDG_RUNTIME_DIR", "HANDCAR_HOME",
		}, name)
	}
	values := spec.ParseEnviron(recorded)
	maps.DeleteFunc(values, func(name, _ string) bool { return ofToday(name) })
	for name, value := range spec.ParseEnviron(current) {
		if ofToday(name) || renewsCredential(name, values[name], value) {
			values[name] = value
		}
	}
	return spec.Environ(values)
}

func (j *Job) repeatCode(p *parentJob) (err error) {
	var notices []string
	j.Config.Code, notices, err = project.Reuse(j.Batch.Store.Files, p.pinned.Code, j.Batch.Store.Home.Job(p.Parent.ID).Private(""), j.Dir.Private(""), j.Batch.Host.InputBudget)
	if err != nil {
		return err
	}
	if j.Notice(notices...); j.Config.Job.Script != "" {
		j.pointAtScript()
	}
	if !j.Config.Code.InPlace && !j.allStored(j.Config.Code.Tree) {
		return fmt.Errorf("the code of job %s is no longer all stored, so it cannot run again; import its export, if there is one", p.Parent.Name)
	}
	if data := j.Config.Code.Data; data != (files.Content{}) && !j.CodeOnly && !j.allStored(data) {
		return fmt.Errorf("the ignored or large files of job %s are no longer all stored (%s); use `handcar run` to take them as they are now", p.Parent.Name, j.Config.Code.Ignored)
	}
	return nil
}

func (j *Job) allStored(list files.Content) bool { return j.Batch.Store.Files.HasTree(list) }

func (j *Job) repeatEnvironment(p *parentJob) (err error) {
	request := j.Config.VenvRequest()
	switch record := p.pinned.Environment; {
	case j.Remote != nil:
		if len(p.Flags.Requirements) == 0 && !slices.ContainsFunc(p.Drop, spec.ShapesPackages) {
			j.repeats = record
		}
	case len(p.Flags.Requirements) > 0:
		request.Script = ""
		j.Config.Venv, err = j.Environments().Plan(request)
	case slices.ContainsFunc(p.Drop, spec.ShapesPackages):
		err = j.planWithout(p)
	case record != nil:
		if p.Flags.Runtime != "" {
			request.Python.With = slices.Concat(request.RuntimePackages, request.Python.With)
		}
		j.Config.Venv, _, err = j.Environments().PlanFromRecord(*record, request, p.Relock)
	case p.ranHere && p.Flags.Python+p.Flags.BaseEnv+p.Flags.Runtime == "" && len(slices.Concat(p.Flags.With, p.Flags.IndexURLs, p.Flags.FindLinks)) == 0:
		j.Notice("the recorded job never had its environment, so its requirements are resolved now")
		j.Config.Venv, err = j.Environments().OverCurrentBase(p.config.Venv, request.Environ)
		j.Config.Venv.Offline = request.Offline
	default:
		err = spec.Invalid("job %s never had its environment, so there is no lock to repeat or add to; give -r FILE, or use `handcar run`", p.Parent.Name)
	}
	return err
}

func (j *Job) repeatFetches(p *parentJob) (err error) {
	if j.Config.Fetches, j.Record.Inputs, err = fetchRequests(j.Config.Job, j.Config.Dir); err != nil {
		return err
	}
	// With today's project, outputs are taken anew, which checks that they undo no edit.
	if from := j.Config.Job.From; len(from) > 0 && len(p.Flags.From) == 0 && !p.Current && !p.drops("from") && (p.Parent.Seeded != files.Content{} || !p.ranHere) {
		if j.Record.Seeded = p.Parent.Seeded; !j.allStored(p.Parent.Seeded) {
			return spec.Invalid("the files that job %s took from job %s are not stored here; name a job to take them from with --from", p.Parent.Name, from)
		}
	}
	for _, step := range slices.Sorted(maps.Keys(j.Config.Fetches)) {
		request, record, replaced := j.Config.Fetches[step], p.pinned.Dataset, p.Flags.Dataset != ""
		if request.Kind == initializer.Model {
			record, replaced = p.pinned.Model, p.Flags.Model != ""
		}
		if !replaced && len(p.Flags.Ignore) == 0 && !p.drops("ignore") {
			request.Pinned = cmp.Or(record, p.config.Fetches[step].Pinned)
		}
		// An archive must not choose which of this machine's files are read, and a job's name may be another's by now.
		onlyStored := !p.ranHere && !initializer.IsRemote(request.URI) || request.Pinned != nil && strings.HasPrefix(request.URI, initializer.JobScheme)
		switch {
		case !replaced && onlyStored && (request.Pinned == nil || request.Pinned.Fingerprint+request.Pinned.Path != "" || !j.allStored(request.Pinned.Tree)):
			return spec.Invalid("the %s of job %s, %s, is not stored here as it is needed; name it anew with --%[1]s", request.Kind, p.Parent.Name, request.URI)
		case request.Pinned == nil && !replaced:
			j.Notice(fmt.Sprintf("the %s is fetched as it is now, not as recorded: %s", request.Kind, request.URI))
		}
		if err := j.checkRequest(request); err != nil {
			return err
		}
		j.Config.Fetches[step] = request
	}
	for step, init := range j.Config.Job.Initializers() {
		if len(init.Command) > 0 {
			j.Notice(fmt.Sprintf("%s runs its own command again, and what that yields is not pinned", step))
		}
	}
	return nil
}
