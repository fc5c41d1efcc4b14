package ssh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/rpc"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// submission is one batch on its way to the host.
type submission struct {
	prepare.Transfer
	// Again says that this submission may have reached the host before, over a connection that was lost.
	Again  bool
	DryRun bool
	Guess  guess

	// Term is the shell's $TERM, which ssh too would pass on to a terminal.
	Term                      string
	Window                    terminal.Size
	Attached, Keyboard, Piped bool
}

// receipt is the host's answer: the files that it still needs, or else the outcome.
type receipt struct {
	Missing []missingFile
	Jobs    []store.Job
	// Manifests, as JSON, and Notices are those of a dry run.
	Manifests []json.RawMessage
	Notices   []string
}

// Admit implements prepare.Target. What depends on the host is checked there.
func (h *Host) Admit(ctx context.Context, job *prepare.Job) error {
	if job.Config.Job.InPlace {
		return spec.Invalid("--in-place cannot go with --on, since the project is on this machine; drop it, and the job gets a copy")
	}
	job.Remote = func(id spec.ID) (bool, error) {
		_, err := h.Job(ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
		return err == nil, err
	}
	return nil
}

// Secret implements prepare.Target. A job takes its Secrets and runtimes from the machine that submits it.
func (h *Host) Secret(context.Context, *prepare.Job, spec.ID) (spec.Secret, bool, error) {
	return spec.Secret{}, false, nil
}

// Submit implements runner.Control.
func (h *Host) Submit(ctx context.Context, batch *prepare.Batch, console runner.Console) ([]store.Job, error) {
	s := &submission{Term: os.Getenv("TERM"), Window: console.Window, Attached: console.Attached, Keyboard: console.Keyboard, Piped: console.Input != nil}
	answer, err := h.deliver(ctx, batch, s)
	if err == nil && s.Piped {
		go h.pipeInput(s.ID, console.Input)
	}
	return answer.Jobs, err
}

// Preview implements runner.Control. The host plans the environment from the project's files, so they travel.
func (h *Host) Preview(ctx context.Context, batch *prepare.Batch, _ io.Writer) (runner.Preview, error) {
	answer, err := h.deliver(ctx, batch, &submission{DryRun: true})
	if err != nil {
		return runner.Preview{}, err
	}
	return answer.preview()
}

// PreviewRerun is a dry run of Rerun.
func (h *Host) PreviewRerun(ctx context.Context, again prepare.Rerun) (runner.Preview, error) {
	answer, err := ask[receipt](ctx, h, "PreviewRerun", again)
	if err != nil {
		return runner.Preview{}, err
	}
	return answer.preview()
}

// PreviewRerun is a dry run of Rerun.
func (s *server) PreviewRerun(ctx context.Context, again prepare.Rerun) (receipt, error) {
	return s.preview(ctx, prepare.Request{Rerun: &again, Environ: os.Environ(), DryRun: true})
}

func (r receipt) preview() (preview runner.Preview, err error) {
	preview.Notices = r.Notices
	for _, text := range r.Manifests {
		manifest := &spec.Manifest{}
		preview.Manifests, err = append(preview.Manifests, manifest), errors.Join(err, json.Unmarshal(text, manifest))
	}
	return preview, err
}

// deliver offers the batch until the host has all its files, and then takes or refuses it.
func (h *Host) deliver(ctx context.Context, batch *prepare.Batch, s *submission) (answer receipt, err error) {
	if s.Transfer, err = batch.Pack(); err != nil {
		return answer, err
	}
	home, topic := batch.Store.Files, h.sentTopic(batch.Jobs[0].Config.Code.Root)
	var sent prepare.Needs
	if home.Recall(topic, &sent) {
		s.Guess = guessChanges(home, sent, s.Needs)
	}
	err = h.persist(func() error {
		// Once for the lists, once for their members, and a few more times in case gc ran there meanwhile.
		for range 6 {
			// An offer is seen through, or nobody could say whether the job exists.
			answer = receipt{}
			err := h.call(h.unlessConnecting(ctx), "Offer", []any{s}, &answer)
			if s.Again = s.Again || errors.Is(err, rpc.ErrLost); err != nil || len(answer.Missing) == 0 {
				return err
			}
			s.Guess = guess{}
			if err := h.send(ctx, home, answer.Missing); err != nil {
				return err
			}
		}
		return fmt.Errorf("the job's files keep going missing on %s; run `handcar doctor` there", h.Destination)
	})
	if err != nil && s.Again {
		return answer, fmt.Errorf("%w; the job may have been submitted: see `handcar list %s`", err, h.Info().Flags)
	}
	if err == nil {
		_ = home.Remember(topic, s.Needs) // the next submit is only slower without
	}
	return answer, err
}

// unlessConnecting returns a context that ends with ctx only while there is no connection.
func (h *Host) unlessConnecting(ctx context.Context) context.Context {
	select {
	case <-h.currentLink().ready:
		if ctx.Err() == nil {
			return context.WithoutCancel(ctx)
		}
	case <-ctx.Done():
	}
	return ctx
}

// Offer takes the batch if the host has all its files. Offers from one project take turns.
func (s *server) Offer(ctx context.Context, offered submission) (answer receipt, err error) {
	release, err := s.home.Home.HoldFiles()
	if err != nil {
		return answer, err
	}
	defer release()
	lock := flock.New(s.home.Home.Lock("offer-" + files.ContentOf([]byte(offered.Root)).SHA256[:16]))
	if err := lock.Lock(); err != nil {
		return answer, err
	}
	defer lock.Close()
	if answer.Jobs, err = s.takenBefore(ctx, offered); err != nil || len(answer.Jobs) > 0 {
		return answer, err
	}
	if s.home.Home.DiskFull() {
		return answer, fmt.Errorf("the disk that holds %s on the host is full; free some room there, for example with `handcar gc`", s.home.Home)
	}
	if err := s.apply(ctx, offered.Guess); err != nil {
		return answer, err
	}
	if answer.Missing, err = s.missing(offered.Needs); err != nil || len(answer.Missing) > 0 {
		return answer, err
	}
	ctx = context.WithoutCancel(ctx)
	request := prepare.Request{Transfer: &offered.Transfer, Environ: loginEnviron(), DryRun: offered.DryRun}
	if offered.Term != "" && os.Getenv("TERM") == "" {
		request.Environ = append(request.Environ, "TERM="+offered.Term)
	}
	if offered.DryRun {
		return s.preview(ctx, request)
	}
	console := runner.Console{Window: offered.Window, Attached: offered.Attached, Keyboard: offered.Keyboard, Log: io.Discard}
	if offered.Piped {
		from, to := io.Pipe()
		console.Input = from
		s.inputs.Store(offered.ID, to)
	}
	answer.Jobs, err = runner.Submit(ctx, s.home, s.Backend, request, console)
	return answer, err
}

// loginEnviron leaves out what describes this one connection. A job outlasts that, and a Python that was
// started ahead suits only a job with the same variables.
func loginEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "SSH_CLIENT" || name == "SSH_CONNECTION" || name == "XDG_SESSION_ID"
	})
}

// takenBefore returns the jobs that an earlier offer of this submission made. A repeated offer leaves a mark,
// since the first may yet come out of a dead connection's buffers.
func (s *server) takenBefore(ctx context.Context, offered submission) (jobs []store.Job, err error) {
	mark := filepath.Join(s.home.Home.Temp(), "offered-"+filepath.Base(offered.ID))
	if offered.Again {
		if err := os.WriteFile(mark, nil, 0o600); err != nil {
			return nil, err
		}
	} else if _, err := os.Stat(mark); err != nil {
		return nil, files.UnlessMissing(err)
	}
	err = s.EachJob(ctx, store.Filter{}, func(job store.Job) error {
		if job.TransferID == offered.ID {
			jobs = append(jobs, job)
		}
		return nil
	})
	slices.Reverse(jobs)
	return jobs, err
}

func (s *server) preview(ctx context.Context, request prepare.Request) (answer receipt, err error) {
	batch, err := prepare.Jobs(ctx, s.home, request, s.Backend)
	if err != nil {
		return answer, err
	}
	preview, err := s.Preview(ctx, batch, io.Discard)
	for _, manifest := range preview.Manifests {
		text, marshalErr := json.Marshal(manifest)
		answer.Manifests, err = append(answer.Manifests, text), errors.Join(err, marshalErr)
	}
	answer.Notices = preview.Notices
	return answer, errors.Join(err, batch.Close())
}

// pipeInput passes standard input on for as long as the connection lasts.
func (h *Host) pipeInput(id string, input io.Reader) {
	buffer := make([]byte, 1<<20)
	for {
		n, readErr := input.Read(buffer)
		if err := h.call(h.ctx, "Input", []any{id, buffer[:n], readErr != nil}); err != nil || readErr != nil {
			if err != nil && h.ctx.Err() == nil {
				h.remark("the job's standard input ended early: %v", err)
			}
			return
		}
	}
}

// Input adds to the standard input of a job that this connection submitted.
func (s *server) Input(ctx context.Context, id string, data []byte, last bool) error {
	found, open := s.inputs.Load(id)
	if !open {
		return errors.New("it went with the connection that submitted the job")
	}
	pipe := found.(*io.PipeWriter)
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })() // a job need not read its input
	if _, err := pipe.Write(data); err != nil || !last {
		return err
	}
	return pipe.Close()
}
