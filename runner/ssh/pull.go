package ssh

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"handcar/runner/archive"
	"handcar/spec"
	"handcar/store"
)

// Pull implements runner.Place. The job travels as an archive, so it brings no credentials, and is checked as any import is.
func (h *Host) Pull(ctx context.Context, id spec.ID, into *store.Store, name string) (store.Job, archive.Exported, error) {
	from, to := io.Pipe()
	var summary archive.Exported
	sent := make(chan error, 1)
	go func() {
		err := h.once(ctx, "Export", []any{id, to}, &summary)
		sent <- err
		to.CloseWithError(err)
	}()
	pulled, err := archive.Import(into, from, spec.ID{Namespace: id.Namespace, Name: name})
	_ = from.Close() // it cannot fail
	// The import only sees the archive end early.
	if cause := <-sent; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		err = cause
	}
	return pulled, summary, err
}

// Export writes a job's archive, whole.
func (s *server) Export(ctx context.Context, id spec.ID, out io.Writer) (archive.Exported, error) {
	job, err := s.Job(ctx, id)
	if err != nil {
		return archive.Exported{}, err
	}
	buffer := bufio.NewWriterSize(out, 256<<10)
	summary, err := archive.Export(ctx, s.home, job, archive.ExportOptions{Outputs: true, Data: true, Environ: os.Environ(), Log: io.Discard}, buffer)
	if err != nil {
		return summary, err
	}
	return summary, buffer.Flush()
}
