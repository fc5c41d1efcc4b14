// Package prepare turns a manifest, or an earlier job, into one typed and frozen job: its spec, code,
// environment plan and inputs. run, rerun, sweep and a dry run all come this way, whatever the backend, so
// each refuses what the others do.
//
// Preparing records nothing. Until a backend takes a job, all of it lies in the file store and in a
// folder under the home's temporary one, which Batch.Close removes.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"handcar/runner/host"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Request is what the user asked for. All of its jobs are accepted, or none.
type Request struct {
	// Bundle holds the jobs, and the objects that came in the same file.
	Bundle spec.Bundle
	// Dir is the folder that the jobs are submitted from.
	Dir string
	// Rerun or Transfer, if set, stands in for Bundle and Dir.
	Rerun    *Rerun
	Transfer *Transfer
	// Environ is the submitter's environment.
	Environ []string
	// DryRun says that the jobs will only be shown.
	DryRun bool
	// Progress, if set, is told how a long freeze goes.
	Progress io.Writer
}

// Target is what preparation asks of the backend that is to run the jobs.
type Target interface {
	// Admit refuses a job that cannot run there, and may fit it to what there is. It is asked once the
	// spec is known, and before any costly work.
	Admit(ctx context.Context, job *Job) error
	// Secret finds one that neither the request nor this home has.
	Secret(ctx context.Context, job *Job, id spec.ID) (secret spec.Secret, found bool, err error)
}

// Batch is the prepared jobs of one request.
type Batch struct {
	Request
	Jobs []*Job
	// Store is this machine's home, which holds the frozen files, and Host its settings.
	Store *store.Store
	Host  host.Config

	releaseFiles func()
	// seeds spares the trials of a sweep from working out what --from brings, each for itself.
	seeds map[string]seeds
}

// Jobs prepares all that the request asks for. The caller closes the batch once a backend has taken it.
func Jobs(ctx context.Context, s *store.Store, request Request, target Target) (*Batch, error) {
	if s.Home.DiskFull() {
		return nil, fmt.Errorf("the disk that holds %s is full; free some room, for example with `handcar gc`", s.Home)
	}
	if err := s.Home.KeepReserve(); err != nil {
		return nil, err
	}
	release, err := s.Home.HoldFiles()
	if err != nil {
		return nil, err
	}
	b := &Batch{Request: request, Store: s, releaseFiles: release}
	if err := b.prepare(ctx, target); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Batch) prepare(ctx context.Context, target Target) (err error) {
	if b.Host, err = host.Read(b.Store.Reader); err != nil {
		return err
	}
	manifests, from := b.Bundle.Jobs, origin(&workingTree{})
	if b.Rerun != nil {
		parent, err := recall(b.Store, b.Rerun)
		if err != nil {
			return err
		}
		manifests, from = []*spec.Manifest{parent.manifest}, parent
		b.Dir, b.Environ = parent.Parent.SubmittedFrom, parent.environ(b.Environ)
	}
	if b.Transfer != nil {
		if from, err = b.receive(); err != nil {
			return err
		}
		manifests = b.Bundle.Jobs
	}
	for _, manifest := range manifests {
		job, err := b.add(manifest)
		if err != nil {
			return err
		}
		if err := job.prepare(ctx, from, target); err != nil {
			return job.Redact(err)
		}
	}
	return nil
}

func (b *Batch) add(manifest *spec.Manifest) (*Job, error) {
	dir, err := os.MkdirTemp(b.Store.Home.Temp(), "job-")
	if err != nil {
		return nil, err
	}
	job := &Job{
		Batch: b, Manifest: manifest, Dir: store.JobDir(dir), Redactor: spec.NewRedactor(spec.Job{}, b.Environ),
		Config: RunConfig{Environ: b.Environ, Dir: b.Dir, NoMounts: b.Host.NoMounts, Umask: ownUmask(), SweepTemplate: manifest.SweepTemplate()},
	}
	b.Jobs = append(b.Jobs, job)
	return job, errors.Join(os.Mkdir(job.Dir.Private(""), 0o700), os.Mkdir(job.Dir.Logs(), 0o700))
}

// Close removes the folders that no backend took, and lets gc run again. A folder that already bears
// its job's name is left to gc, since another job may have that name by now.
func (b *Batch) Close() (err error) {
	defer b.releaseFiles()
	for _, job := range b.Jobs {
		if strings.HasPrefix(string(job.Dir), b.Store.Home.Temp()) {
			err = errors.Join(err, files.RemoveTree(string(job.Dir)))
		}
	}
	return err
}
