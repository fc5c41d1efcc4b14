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

// Pull records one of the host's finished jobs in this machine's home, under id, with its outputs and all
// that a rerun needs. It travels as an archive, so it brings no credentials, and is checked as any import is.
func (h *Host) Pull(ctx context.Context, job store.Job, into *store.Store, id spec.ID) (store.Job, archive.Exported, error) {
	from, to := io.Pipe()
	var summary archive.Exported
	sent := make(chan error, 1)
	go func() {
		err := h.once(ctx, "Export", []any{job, to}, &summary)
		sent <- err
		to.CloseWithError(err)
	}()
	pulled, err := archive.Import(into, from, id)
	_ = from.Close() // it cannot fail
	// The import only sees the archive end early.
	if cause := <-sent; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		err = cause
	}
	return pulled, summary, err
}

// Export writes a job's archive, whole.
func (s *server) Export(ctx context.Context, job store.Job, out io.Writer) (archive.Exported, error) {
	buffer := bufio.NewWriterSize(out, 256<<10)
	summary, err := archive.Export(ctx, s.home, job, archive.ExportOptions{Outputs: true, Data: true, Environ: os.Environ(), Log: io.Discard}, buffer)
	if err != nil {
		return summary, err
	}
	return summary, buffer.Flush()
}
