package ssh

import (
	"context"
	"io"
	"slices"

	"handcar/runner"
	"handcar/spec"
)

// Watch implements runner.Records.
func (h *Host) Watch(ctx context.Context, look func() (done bool, err error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed, failed := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		failed <- h.tell(ctx, "Changes", func(bool) error {
			select {
			case changed <- struct{}{}:
			default:
			}
			return nil
		})
	}()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case err := <-failed:
			return err
		}
	}
}

// Changes calls changed now, and again whenever a job may have changed.
func (s *server) Changes(ctx context.Context, changed func(bool) error) error {
	return s.Watch(ctx, func() (bool, error) { return false, changed(true) })
}

// logPiece is bytes of a log, and where in it they end.
type logPiece struct {
	Data []byte
	Step string
	End  int64
}

// Logs implements runner.Records. After a lost connection it goes on at the next byte.
func (h *Host) Logs(ctx context.Context, id spec.ID, options runner.LogOptions, out io.Writer) error {
	return h.persist(func() error {
		return h.call(ctx, "LogPieces", []any{id, options, func(piece logPiece) error {
			options = runner.LogOptions{Step: piece.Step, Tail: runner.AllLines, Offset: piece.End, Follow: options.Follow}
			_, err := out.Write(piece.Data)
			return err
		}})
	})
}

// LogPieces is Logs, for a reader that may have to go on later.
func (s *server) LogPieces(ctx context.Context, id spec.ID, options runner.LogOptions, visit func(logPiece) error) error {
	return s.Logs(ctx, id, options, &pieceWriter{visit: visit})
}

// pieceWriter is a runner.LogPositioner.
type pieceWriter struct {
	logPiece
	visit func(logPiece) error
}

func (w *pieceWriter) StartsAt(step string, offset int64) { w.Step, w.End = step, offset }

func (w *pieceWriter) Write(data []byte) (int, error) {
	w.Data, w.End = data, w.End+int64(len(data))
	return len(data), w.visit(w.logPiece)
}

// each makes a call that yields items. It is repeated only while it has yielded none, since what it lists may have changed.
func each[T any](ctx context.Context, h *Host, method string, visit func(T) error, args ...any) error {
	return h.persist(func() error {
		visited := false
		err := h.call(ctx, method, append(slices.Clip(args), func(item T) error {
			visited = true
			return visit(item)
		}))
		if visited {
			return h.unlessLost(err)
		}
		return err
	})
}
