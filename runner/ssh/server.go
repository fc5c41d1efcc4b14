package ssh

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"sync"
	"syscall"

	"handcar/initializer"
	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/rpc"
	"handcar/spec"
	"handcar/store"
)

// ServeCommand is the first argument of the process that answers a Host's calls.
const ServeCommand = "_serve"

// server is the far side of a Host. Its exported methods are the calls that there are: those of the
// host's own backend, and the few here that such a call cannot express.
type server struct {
	runner.Backend
	home *store.Store
	// inputs holds, by request, the standard input of each job that this connection submitted.
	inputs sync.Map
}

// protocol stands for all that the two sides must agree on.
func protocol() string { return rpc.Fingerprint(reflect.TypeFor[*server]()) }

// Serve answers the calls of the Host at the other end of in and out, until that has gone.
func Serve(in io.Reader, out io.WriteCloser, home *store.Store, backend runner.Backend, version string) error {
	// A lost connection is then an error from a write, and a submit that is under way goes on to its end.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	if _, err := fmt.Fprintln(out, saysServing, protocol(), version); err != nil {
		return err
	}
	return rpc.Serve(struct {
		io.Reader
		io.WriteCloser
	}{in, out}, &server{Backend: backend, home: home})
}

// Trials finds the sweep anew, since its row's number does not travel.
func (s *server) Trials(ctx context.Context, sweep store.Sweep) ([]store.Trial, error) {
	sweep, err := s.Sweep(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	return s.Backend.Trials(ctx, sweep)
}

// Rerun takes the credentials of the host's own shell.
func (s *server) Rerun(ctx context.Context, again prepare.Rerun) ([]store.Job, error) {
	return s.Backend.Rerun(ctx, again, os.Environ())
}

// FetchProgress returns nil while the step has said nothing.
func (s *server) FetchProgress(ctx context.Context, id spec.ID, step string) (*initializer.Progress, error) {
	if progress, known := s.Backend.FetchProgress(ctx, id, step); known {
		return &progress, nil
	}
	return nil, nil
}

// ForeignJob returns no credentials.
func (s *server) ForeignJob(ctx context.Context, id spec.ID) (job store.Job, submission store.Submission, err error) {
	if job, err = s.Job(ctx, id); err == nil {
		submission, err = s.home.Submission(job)
	}
	return job, submission, err
}
