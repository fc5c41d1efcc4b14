package runner

import (
	"context"
	"errors"
	"io"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Parcel is a job made ready to run on other machines. It may hold credentials.
type Parcel struct {
	Job      spec.Job
	Manifest *spec.Manifest
	Code     project.Snapshot
	// Files holds the code, and the lists of what a rerun's parent fetched.
	Files    *files.Store
	Packages venv.Portable
	// Fetches holds, by step, the request of each initializer that has no command of its own.
	Fetches map[string]initializer.Request
	Environ []string
	// Record has what is known before the job is sent.
	Record store.Job
}

// Destination is where parcels go.
type Destination interface {
	// Secret finds one that neither the submission nor the home has.
	Secret(spec.ID) (secret spec.Secret, found bool, err error)
	// Admit refuses a job that cannot run there. It is asked before any costly work.
	Admit(spec.Job) error
	Take(Parcel) error
}

// Pack freezes and locks the jobs as Submit would, but hands them to another place and records nothing.
// The resolver's output goes to log.
func (r *Runner) Pack(ctx context.Context, s Submission, to Destination, log io.Writer) error {
	return r.pack(ctx, s, to, log, func(d *draft) error {
		job, err := spec.Resolve(d.manifest, secretsAlsoFrom{s.Bundle.Over(r), to})
		if err != nil {
			return err
		}
		if err := d.acceptFor(to, job); err != nil {
			return err
		}
		if d.order.Fetches, _, err = fetchRequests(job, d.order.Dir); err != nil {
			return err
		}
		if err := d.locateProject(); err != nil {
			return err
		}
		request := d.order.VenvRequest()
		if d.order.Venv, err = d.environments().Plan(request); err != nil {
			return err
		}
		d.notice(d.order.Venv.Notices...)
		return d.freeze(request.Script)
	})
}

// PackRerun is Pack for a recorded job's code, packages and files.
func (r *Runner) PackRerun(ctx context.Context, again Rerun, s Submission, to Destination, log io.Writer) error {
	again.Relock = true // the platform of this machine does not matter
	p, manifest, err := r.recall(again)
	if err != nil {
		return err
	}
	s.Bundle, s.Dir = spec.Bundle{Jobs: []*spec.Manifest{manifest}}, again.Parent.SubmittedFrom
	return r.pack(ctx, s, to, log, func(d *draft) (err error) {
		catalog := secretsAlsoFrom{keptSecrets{r, p.order.Job.Secrets}, to}
		var job spec.Job
		if p.Flags.Runtime != "" {
			job, err = spec.Resolve(manifest, catalog)
		} else {
			job, err = spec.ResolveWith(manifest, p.order.Job.Runtime, catalog)
		}
		if err != nil {
			return err
		}
		if !p.ranHere {
			d.restoreCredentials(&job)
		}
		if err := d.acceptFor(to, job); err != nil {
			return err
		}
		d.record.Parent, d.record.Script = p.Parent.Name, p.Parent.Script
		for _, part := range []func(past) error{d.repeatCode, d.repeatEnvironment, d.repeatFetches} {
			if err := part(p); err != nil {
				return err
			}
		}
		if recorded := p.pinned.Environment; recorded != nil && p.Flags.Python == "" {
			d.order.Venv.Python.Version = recorded.PythonVersion
		}
		return nil
	})
}

func (d *draft) acceptFor(to Destination, job spec.Job) error {
	d.order.Job, d.redactor = job, spec.NewRedactor(job, d.Environ)
	return to.Admit(job)
}

func (r *Runner) pack(ctx context.Context, s Submission, to Destination, log io.Writer, resolve func(*draft) error) error {
	release, err := r.Home.HoldFiles()
	if err != nil {
		return err
	}
	defer release()
	shared := &batch{Runner: r, Submission: s}
	for _, manifest := range s.Bundle.Jobs {
		d, err := shared.newDraft(manifest)
		if err != nil {
			return err
		}
		if err = resolve(d); err == nil {
			err = d.handTo(ctx, to, log)
		}
		if err = errors.Join(err, d.finish(false)); err != nil {
			return d.redact(err)
		}
	}
	return nil
}

func (d *draft) handTo(ctx context.Context, to Destination, log io.Writer) error {
	packages, err := d.environments().Portable(ctx, d.order.Venv, d.order.VenvRequest(), log)
	if err != nil {
		return err
	}
	d.notice(packages.Notices...)
	d.describe(d.order.Job)
	return to.Take(Parcel{
		Job: d.order.Job, Manifest: d.manifest, Code: d.order.Code, Files: d.Files, Packages: packages,
		Fetches: d.order.Fetches, Environ: d.Environ, Record: d.record,
	})
}

type secretsAlsoFrom struct {
	spec.Catalog
	other Destination
}

func (s secretsAlsoFrom) Secret(id spec.ID) (spec.Secret, bool, error) {
	if secret, found, err := s.Catalog.Secret(id); found || err != nil {
		return secret, found, err
	}
	return s.other.Secret(id)
}
