package ssh

import (
	"context"
	"fmt"
	"io"
	"slices"

	"handcar/runner/outputs"
	"handcar/store"
	"handcar/store/files"
)

// OpenOutput implements runner.Results. A read goes on at the next byte after a lost connection.
func (h *Host) OpenOutput(ctx context.Context, job store.Job, output outputs.File) (io.ReadSeekCloser, error) {
	size, err := ask[int64](ctx, h, "OutputSize", job, output)
	if err != nil {
		return nil, err
	}
	return &outputReader{size: size, fetch: func(offset int64, to io.Writer) error {
		return h.persist(func() error {
			return h.call(ctx, "ReadOutput", []any{job, output, offset, func(data []byte) error {
				offset += int64(len(data))
				_, err := to.Write(data)
				return err
			}})
		})
	}}, nil
}

// OutputSize also checks that the file can be opened.
func (s *server) OutputSize(ctx context.Context, job store.Job, output outputs.File) (int64, error) {
	file, err := s.OpenOutput(ctx, job, output)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Seek(0, io.SeekEnd)
}

// ReadOutput copies a file from offset on. It refuses to go on with one that has changed since it was listed.
func (s *server) ReadOutput(ctx context.Context, job store.Job, output outputs.File, offset int64, out io.Writer) error {
	if offset > 0 {
		now, err := s.Outputs(ctx, job)
		if err != nil {
			return err
		}
		if !slices.Contains(now, output) {
			return fmt.Errorf("%s changed while it was being read; try again", output.Path)
		}
	}
	file, err := s.OpenOutput(ctx, job, output)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	_, err = files.Feed(out, file)
	return err
}

// outputReader streams a file from wherever the last seek left off.
type outputReader struct {
	fetch        func(offset int64, to io.Writer) error
	size, offset int64
	stream       *io.PipeReader
}

func (r *outputReader) Read(buffer []byte) (int, error) {
	if r.stream == nil {
		from, to := io.Pipe()
		go func(offset int64) { to.CloseWithError(r.fetch(offset, to)) }(r.offset)
		r.stream = from
	}
	n, err := r.stream.Read(buffer)
	r.offset += int64(n)
	return n, err
}

func (r *outputReader) Seek(offset int64, whence int) (int64, error) {
	r.offset = offset + map[int]int64{io.SeekCurrent: r.offset, io.SeekEnd: r.size}[whence]
	return r.offset, r.Close()
}

func (r *outputReader) Close() (err error) {
	if r.stream != nil {
		err, r.stream = r.stream.Close(), nil
	}
	return err
}
