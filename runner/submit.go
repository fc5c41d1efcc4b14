package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"handcar/runner/attempt"
	"handcar/runner/proc"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

// Submission is jobs, and the objects that came in the same file. All are accepted, or none.
type Submission struct {
	Bundle spec.Bundle
	// Dir is the folder that the jobs are submitted from.
	Dir     string
	Environ []string
	Console Console
}

// Console is the submitter's terminal and input, for a single job that it stays attached to.
type Console struct {
	Window terminal.Size
	// Keyboard says that the submitter will pass keys on; Input is set instead when its input is piped.
	Keyboard bool
	Input    io.Reader
}

// Submit records the jobs, and starts those that can start. When it returns they are on disk.
func (r *Runner) Submit(s Submission) ([]store.Job, error) {
	return r.submit(s, func(d *draft) error { return d.resolve(s.Bundle.Over(r)) })
}

// Preview validates the jobs and returns their manifests with credentials withheld. It stores nothing.
func (r *Runner) Preview(s Submission) (manifests []*spec.Manifest, err error) {
	for _, manifest := range s.Bundle.Jobs {
		job, err := spec.Resolve(manifest, s.Bundle.Over(r))
		if err != nil {
			return nil, err
		}
		if _, _, err := fetchRequests(job, s.Dir); err != nil {
			return nil, err
		}
		d := &draft{batch: &batch{Submission: s}, order: attempt.Order{Job: job, Dir: s.Dir}, redactor: spec.NewRedactor(job, s.Environ)}
		if err := d.locateProject(); err != nil {
			return nil, d.redact(err)
		}
		public, err := d.redactor.JSON(manifest)
		if err != nil {
			return nil, err
		}
		shown := &spec.Manifest{}
		if err := json.Unmarshal(public, shown); err != nil {
			return nil, err
		}
		manifests = append(manifests, shown)
	}
	return manifests, nil
}

// submit takes each job's draft from resolve, which must leave it ready to be written.
func (r *Runner) submit(s Submission, resolve func(*draft) error) (jobs []store.Job, err error) {
	defer r.dismissStandby()
	if r.Home.DiskFull() {
		return nil, fmt.Errorf("the disk that holds %s is full; free some room, for example with `handcar gc`", r.Home)
	}
	if err := r.Home.KeepReserve(); err != nil {
		return nil, err
	}
	release, err := r.Home.HoldFiles()
	if err != nil {
		return nil, err
	}
	defer release()
	shared := &batch{Runner: r, Submission: s}
	if shared.config, err = r.Config(); err != nil {
		return nil, err
	}
	var drafts []*draft
	defer func() {
		for _, d := range drafts {
			err = errors.Join(err, d.finish(err == nil))
		}
	}()
	for _, manifest := range s.Bundle.Jobs {
		d, err := shared.newDraft(manifest)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, d)
		if err := resolve(d); err != nil {
			return nil, d.redact(err)
		}
		if err := d.write(); err != nil {
			return nil, err
		}
	}
	err = r.change(func(c *change) error {
		if err := cmp.Or(c.checkSweepNames(s.Bundle.Sweeps), c.checkNames(drafts)); err != nil {
			return err
		}
		if err := c.apply(s.Bundle); err != nil {
			return err
		}
		for _, d := range drafts {
			if err := c.enter(d); err != nil {
				return err
			}
		}
		return c.enterSweeps(s.Bundle.Sweeps, drafts)
	})
	if err != nil {
		return nil, err
	}
	// They are read back for what admission made of them, unless someone has deleted one already.
	for _, d := range drafts {
		if job, err := r.Job(d.record.ID); err == nil {
			d.record = job
		}
		jobs = append(jobs, d.record)
	}
	return jobs, nil
}

// checkNames names the jobs that have no name, and refuses a taken name or an unknown dependency.
// A job may come after an earlier one only, so dependencies never form a circle.
func (c *change) checkNames(drafts []*draft) error {
	seen := map[spec.ID]bool{}
	exists := func(id spec.ID) (bool, error) {
		_, err := c.Job(id)
		if errors.Is(err, store.ErrNotFound) {
			return seen[id], nil
		}
		return err == nil, err
	}
	for _, d := range drafts {
		for _, awaited := range d.record.After {
			if known, err := exists(awaited); err != nil || !known {
				return errors.Join(err, spec.Invalid("there is no job %q in namespace %s to wait for; submit that one first", awaited.Name, awaited.Namespace))
			}
		}
		id := &d.record.ID
		for tries, given := 0, id.Name != ""; ; tries++ {
			if !given {
				id.Name = d.manifest.GenerateName(tries)
			}
			taken, err := exists(*id)
			if err != nil {
				return err
			}
			if !taken {
				break
			}
			if given {
				return spec.Invalid("the name %q is taken in namespace %s; choose another with --name, or `handcar delete %[1]s` first", id.Name, id.Namespace)
			}
		}
		seen[*id] = true
	}
	return nil
}

// enter gives the job its folder and its record.
func (c *change) enter(d *draft) error {
	if input := d.Console.Input; input != nil {
		if err := attempt.PipeInput(d.dir, input); err != nil {
			return err
		}
	}
	kept, err := c.adoptFolder(&d.dir, d.record.ID)
	if err != nil {
		return err
	}
	if kept != "" {
		d.notice("the results of an earlier job of this name, whose record is lost, are now in " + kept)
	}
	d.record.Confinement = proc.Confinement()
	job, err := c.Insert(d.record, d.public)
	if err != nil {
		return err
	}
	d.record = job
	events := []store.Event{{Status: job.Status, Reason: job.Reason, Message: job.Message}}
	for _, notice := range job.Notices {
		events = append(events, store.Event{Reason: attempt.EventNotice, Message: notice})
	}
	if source := d.order.Venv.Source; source != "" {
		events = append(events, store.Event{Reason: EventRequirements, Message: d.redactor.String("requirements from " + source)})
	}
	for _, event := range events {
		if err := c.AddEvent(job, event); err != nil {
			return err
		}
	}
	if d.order.Job.Suspend {
		if err := c.Move(&job, store.Suspended, ReasonSuspended, "submitted as suspended; `handcar resume` starts it"); err != nil {
			return err
		}
	}
	if len(job.After) == 0 {
		return nil
	}
	for _, awaited := range job.After {
		if err := c.AddDependency(job, awaited); err != nil {
			return err
		}
	}
	return c.reviewDependencies(&job)
}

// adoptFolder makes a prepared folder the job's. It returns where it moved any results that were in the way.
func (c *change) adoptFolder(prepared *store.JobDir, id spec.ID) (kept string, err error) {
	dir := c.Home.Job(id)
	if kept, err = vacateFolder(c.Home, id); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(string(dir)), 0o700); err != nil {
		return "", err
	}
	if err := os.Rename(string(*prepared), string(dir)); err != nil {
		return "", err
	}
	*prepared = dir
	return kept, nil
}

// finish waits for an accepted job's order to reach the disk, or removes a refused one's folder. A
// folder that already bears the job's name is left to gc, since another job may have it by now.
func (d *draft) finish(accepted bool) error {
	if accepted {
		return d.flushed()
	}
	if strings.HasPrefix(string(d.dir), d.Home.Temp()) {
		return removeTree(string(d.dir))
	}
	return nil
}
