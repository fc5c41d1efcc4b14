package attempt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/initializer"
	"handcar/runner/launch"
	"handcar/runner/outputs"
	"handcar/runner/proc"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// prepare starts all that comes before training. Fetches need nothing and start at once; the
// virtualenv needs the code; an initializer's own command needs the virtualenv.
func (a *Attempt) prepare() {
	release, err := a.store.Home.HoldFiles()
	if a.releaseFiles = release; !a.check(err) {
		return
	}
	for step, request := range a.order.Fetches {
		if a.outcome == nil {
			a.fetch(step, request)
		}
	}
	job := a.job
	a.background(func() (err error) {
		if err = a.placeCode(job.Attempt); err == nil {
			job.Seeded, err = a.seed(job)
		}
		return err
	}, func() {
		a.job.Seeded = job.Seeded
		a.findEnvironment()
	})
}

func (a *Attempt) placeCode(attempt int) error {
	code, private := a.order.Code, a.dir.Private("")
	err := os.MkdirAll(a.dir.Output(), 0o755)
	// A fetch makes its own folder.
	for _, step := range []string{spec.StepDataset, spec.StepModel} {
		if _, fetched := a.order.Fetches[step]; !fetched {
			err = errors.Join(err, os.MkdirAll(a.dir.Workspace(string(KindOf(step))), 0o755))
		}
	}
	if err != nil {
		return err
	}
	if code.InPlace {
		err = project.Mark(code.Root, private, []string{a.store.Home.Root()})
	} else {
		err = project.Place(a.store.Files, code, private, a.dir.Code())
	}
	if err != nil {
		return fmt.Errorf("copy the project: %w", err)
	}
	if earlier := attempt - 1; earlier > 0 {
		if err := outputs.Keep(a.dir, code, earlier); err != nil {
			return fmt.Errorf("keep the outputs of attempt %d: %w", earlier, err)
		}
		return outputs.Reopen(a.dir)
	}
	return nil
}

func touch(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (a *Attempt) environments() *venv.Cache { return venv.At(string(a.store.Home), a.store.Files) }

func (a *Attempt) findEnvironment() {
	a.codePlaced = true
	plan, err := a.environmentPlan()
	if err != nil {
		a.failStep(spec.StepVenv, err)
		return
	}
	if env, ready := a.environments().Lookup(plan); ready {
		a.finishStep(spec.StepVenv, store.StepSucceeded, new(0), "cached")
		a.useEnvironment(env, plan)
		return
	}
	a.runTask(spec.StepVenv, task{Build: &plan, Code: a.codeDir()}, func(result taskResult) string {
		a.useEnvironment(*result.Env, plan)
		return "built"
	})
}

// environmentPlan holds a later attempt to the packages that the first one had.
func (a *Attempt) environmentPlan() (venv.Plan, error) {
	if a.job.Environment == nil {
		return a.order.Venv, nil
	}
	var record venv.Record
	if err := json.Unmarshal(a.job.Environment, &record); err != nil {
		return venv.Plan{}, err
	}
	if env, ready := a.environments().Lookup(a.order.Venv); ready && env.Record.Lock == record.Lock {
		return a.order.Venv, nil
	}
	request := a.order.VenvRequest()
	request.Refresh = false
	plan, _, err := a.environments().PlanFromRecord(record, request, false)
	return plan, err
}

func (a *Attempt) useEnvironment(env venv.Env, plan venv.Plan) {
	a.env = &env
	a.pin(&a.job.Environment, env.Record)
	if len(a.job.GPUs) > 0 {
		if err := venv.CheckGPU(env); err != nil {
			a.failStep(spec.StepVenv, err)
		}
	}
	if a.outcome != nil {
		return
	}
	overlay, err := a.environments().Overlay(env, plan, a.dir.Venv(), a.codeDir())
	if err != nil {
		a.failStep(spec.StepVenv, err)
		return
	}
	a.overlay = &overlay
	for step, init := range Initializers(a.order.Job) {
		if len(init.Command) > 0 && a.job.Step(step).Status != store.StepSucceeded && a.outcome == nil {
			a.runOwnInitializer(step, init)
		}
	}
}

// pin puts a step's record into the job's.
func (a *Attempt) pin(field *json.RawMessage, record any) {
	data, err := a.redactor.JSON(record)
	*field, a.dirty = data, true
	a.check(err)
}

// fetch leaves an earlier attempt's folder as it is, with whatever the job has added to it.
func (a *Attempt) fetch(step string, request initializer.Request) {
	field := &a.job.Dataset
	if step == spec.StepModel {
		field = &a.job.Model
	}
	var earlier taskResult
	if files.LoadJSON(resultFile(a.dir, step), &earlier) == nil && earlier.Fetched != nil {
		if a.job.Step(step).Status == store.StepSucceeded && a.intact(earlier.Fetched) {
			a.fetched[step] = earlier.Fetched
			return
		}
	}
	if *field != nil {
		request.Pinned = nil
		if !a.check(json.Unmarshal(*field, &request.Pinned)) {
			return
		}
	}
	asked := request.URI
	input, fromJob := inputAs(a.job, string(request.Kind))
	if fromJob && request.Pinned == nil {
		var err error
		if request.URI, err = a.viewOf(input); err != nil {
			a.failStep(step, err)
			return
		}
	}
	a.runTask(step, task{Fetch: &request}, func(result taskResult) string {
		record := result.Fetched.Record
		if fromJob {
			record.URI = asked
		}
		a.fetched[step] = result.Fetched
		a.pin(field, record)
		for _, notice := range result.Fetched.Notices {
			a.notice(notice)
		}
		downloaded := "nothing"
		if record.Downloaded > 0 {
			downloaded = humanize.Bytes(uint64(record.Downloaded))
		}
		return fmt.Sprintf("%s, %s, %s downloaded", english.Plural(record.Files, "file", ""), humanize.Bytes(uint64(record.Bytes)), downloaded)
	})
}

func (a *Attempt) intact(fetched *initializer.Result) bool {
	changed, err := a.sources().ChangedInPlace(fetched.Record)
	return err == nil && len(changed) == 0 && len(a.store.Files.Modified(fetched.Shared)) == 0
}

func (a *Attempt) sources() *initializer.Cache {
	return initializer.At(string(a.store.Home), a.store.Files)
}

// runTask runs one of Handcar's own steps in a child process. succeeded takes the result, and sums it up.
func (a *Attempt) runTask(step string, work task, succeeded func(taskResult) string) {
	work.Home, work.Job, work.Step = a.store.Home, a.order.Job, step
	request, err := json.Marshal(work)
	if !a.check(errors.Join(err, os.RemoveAll(resultFile(a.dir, step)))) {
		return
	}
	cmd := &exec.Cmd{
		Path: proc.Self(), Args: []string{"handcar", TaskCommand, step}, Dir: "/",
		Env: append(slices.Clone(a.order.Environ), a.marker()), Stdin: bytes.NewReader(request),
	}
	a.runPreparation(step, cmd, func(ended exit) (string, error) {
		var result taskResult
		err := files.LoadJSON(resultFile(a.dir, step), &result)
		switch {
		case result.Error != "":
			return "", errors.New("failed: " + result.Error)
		case ended.code != 0:
			return "", errors.New(ended.String())
		case err != nil:
			return "", fmt.Errorf("left no result: %w", err)
		}
		return succeeded(result), nil
	})
}

func (a *Attempt) runOwnInitializer(step string, init spec.Initializer) {
	process, err := launch.Initializer(a.order.Job, init, a.site())
	if err != nil {
		a.failStep(step, err)
		return
	}
	a.runPreparation(step, command(process), func(ended exit) (string, error) {
		if ended.code != 0 {
			return "", errors.New(ended.String())
		}
		return "", nil
	})
}

// runPreparation runs a step that writes straight to its log; judge says how it went.
func (a *Attempt) runPreparation(step string, cmd *exec.Cmd, judge func(exit) (summary string, err error)) {
	log, err := a.openLog(step)
	if !a.check(err) {
		return
	}
	defer log.Close()
	// With no terminal, a tool that wants a password fails instead of waiting for one.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	a.event(EventStepStarted, "%s started", step)
	a.start(step, cmd, func(ended exit) {
		summary, err := judge(ended)
		switch record := a.job.Step(step); {
		case record.Status != store.StepRunning:
		case err == nil:
			a.finishStep(step, store.StepSucceeded, &ended.code, summary)
			took := record.FinishedAt.Time().Sub(record.StartedAt.Time()).Round(time.Millisecond)
			a.event(EventStepSucceeded, "%s took %s: %s", step, took, cmp.Or(summary, "done"))
		case a.outcome != nil:
			a.finishStep(step, store.StepSkipped, &ended.code, "cancelled")
		default:
			a.finishStep(step, store.StepFailed, &ended.code, err.Error())
			a.fail(step, ReasonStepFailed, fmt.Sprintf("%s %v", step, err))
		}
	})
}
