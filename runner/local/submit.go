package local

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"handcar/runner"
	"handcar/runner/attempt"
	"handcar/runner/jobdir"
	"handcar/runner/prepare"
	"handcar/runner/proc"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Submit records the jobs, and starts those that can start. When it returns they are on disk. It sees
// its one transaction through, whatever becomes of the context.
func (r *Runner) Submit(ctx context.Context, batch *prepare.Batch, console runner.Console) (jobs []store.Job, err error) {
	defer r.dismissPrestarted()
	if err := r.fetchSampler(ctx, batch, console.Log); err != nil {
		return nil, err
	}
	for _, j := range batch.Jobs {
		j.Config.Window, j.Config.Attached = console.Window, console.Attached
		if j.Record.Slurm == nil {
			j.Record.Threads, j.Record.Unprepared = statedThreads(j), r.isUnprepared(j.Config)
		}
		if err := j.Config.Write(j.Dir); err != nil {
			return nil, err
		}
		if console.Keyboard {
			if err := attempt.ShowWindow(j.Dir, console.Window); err != nil {
				return nil, err
			}
		}
	}
	var flushing errgroup.Group
	err = r.updateQueue(func(c *queueTx) error {
		c.takeReservedName(batch)
		if err := checkBatch(c.Reader, batch); err != nil {
			return err
		}
		if err := c.apply(batch.Bundle); err != nil {
			return err
		}
		for _, j := range batch.Jobs {
			if err := c.insertJob(j, console); err != nil {
				return err
			}
		}
		// The folders have their names now, and go to disk beside the commit.
		paths := neededOnDisk(batch)
		flushing.Go(func() error { return files.Sync(paths...) })
		return c.insertSweeps(batch)
	})
	if err = errors.Join(err, flushing.Wait()); err != nil {
		return nil, err
	}
	// They are read back for what admission made of them, unless someone has deleted one already.
	for _, j := range batch.Jobs {
		if job, err := r.Store.Job(j.Record.ID); err == nil {
			j.Record = job
		}
		jobs = append(jobs, j.Record)
	}
	return jobs, nil
}

// neededOnDisk lists what the jobs need besides their records and their stored files.
func neededOnDisk(batch *prepare.Batch) (paths []string) {
	for _, j := range batch.Jobs {
		paths = append(paths, prepare.ConfigFile(j.Dir), project.ManifestFile(j.Dir.Private("")), j.Dir.Private(""), string(j.Dir), filepath.Dir(string(j.Dir)))
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Preview refuses what Submit would, and returns the jobs' manifests with credentials withheld.
func (r *Runner) Preview(_ context.Context, batch *prepare.Batch, _ io.Writer) (preview runner.Preview, err error) {
	if err := checkBatch(r.Store.Reader, batch); err != nil {
		return preview, err
	}
	for _, j := range batch.Jobs {
		manifest := &spec.Manifest{}
		if err := json.Unmarshal(j.Public.Manifest, manifest); err != nil {
			return preview, err
		}
		preview.Manifests, preview.Notices = append(preview.Manifests, manifest), append(preview.Notices, j.Record.Notices...)
	}
	return preview, nil
}

// Rerun implements runner.Backend.
func (r *Runner) Rerun(ctx context.Context, again prepare.Rerun, environ []string) ([]store.Job, error) {
	return runner.Submit(ctx, r.Store, r, prepare.Request{Rerun: &again, Environ: environ}, runner.Console{})
}

func checkBatch(r store.Reader, batch *prepare.Batch) error {
	if err := checkSweepNames(r, batch.Bundle.Sweeps); err != nil {
		return err
	}
	if err := checkRetry(r, batch.Rerun); err != nil {
		return err
	}
	return checkNames(r, batch.Jobs)
}

// checkNames names the jobs that have no name, and refuses a taken name or an unknown dependency.
// A job may come after an earlier one only, so dependencies never form a circle.
func checkNames(r store.Reader, jobs []*prepare.Job) error {
	seen := map[spec.ID]bool{}
	exists := func(id spec.ID) (bool, error) {
		_, err := r.Job(id)
		if errors.Is(err, store.ErrNotFound) {
			return seen[id], nil
		}
		return err == nil, err
	}
	for _, j := range jobs {
		for _, awaited := range j.Record.After {
			if known, err := exists(awaited); err != nil || !known {
				return errors.Join(err, spec.Invalid("there is no job %q in namespace %s to wait for; submit that one first", awaited.Name, awaited.Namespace))
			}
		}
		id := &j.Record.ID
		for tries, given := 0, id.Name != ""; ; tries++ {
			if !given {
				id.Name = j.Manifest.GenerateName(tries)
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

// insertJob gives the job its folder and its record.
func (c *queueTx) insertJob(j *prepare.Job, console runner.Console) error {
	if input := console.Input; input != nil {
		if err := attempt.PipeInput(j.Dir, input); err != nil {
			return err
		}
	}
	kept, err := jobdir.Adopt(c.Home, &j.Dir, j.Record.ID)
	if err != nil {
		return err
	}
	if kept != "" {
		j.Notice("the results of an earlier job of this name, whose record is lost, are now in " + kept)
	}
	j.Record.Confinement = proc.Confinement()
	job, err := c.Insert(j.Record, j.Public)
	if err != nil {
		return err
	}
	j.Record = job
	events := []store.Event{{Status: job.Status, Reason: job.Reason, Message: job.Message}}
	for _, notice := range job.Notices {
		events = append(events, store.Event{Reason: store.EventNotice, Message: notice})
	}
	if source := j.Config.Venv.Source; source != "" {
		events = append(events, store.Event{Reason: store.EventRequirements, Message: j.Redactor.String("requirements from " + source)})
	}
	for _, event := range events {
		if err := c.AddEvent(job, event); err != nil {
			return err
		}
	}
	if j.Config.Job.Suspend {
		if err := c.Move(&job, store.Suspended, store.ReasonSuspended, "submitted as suspended; `handcar resume` starts it"); err != nil {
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
