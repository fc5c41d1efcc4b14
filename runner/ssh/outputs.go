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
	head, err := ask[outputHead](ctx, h, "OutputHead", job, output)
	if err != nil {
		return nil, err
	}
	return &outputReader{size: head.Size, fetch: func(offset int64, to io.Writer) error {
		if head.Size <= smallOutput {
			_, err := to.Write(head.Data[min(offset, head.Size):])
			return err
		}
		return h.persist(func() error {
			return h.call(ctx, "ReadOutput", []any{job, output, offset, func(data []byte) error {
				offset += int64(len(data))
				_, err := to.Write(data)
				return err
			}})
		})
	}}, nil
}

// outputHead is a file's size, and all of a file of at most smallOutput bytes, which spares that a second round trip.
type outputHead struct {
	Size int64
	Data []byte
}

const smallOutput = 256 << 10

// OutputHead also checks that the file can be opened.
func (s *server) OutputHead(ctx context.Context, job store.Job, output outputs.File) (head outputHead, err error) {
	file, err := s.OpenOutput(ctx, job, output)
	if err != nil {
		return head, err
	}
	defer file.Close()
	if head.Size, err = file.Seek(0, io.SeekEnd); err != nil || head.Size > smallOutput {
		return head, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return head, err
	}
	head.Data, err = io.ReadAll(io.LimitReader(file, head.Size))
	head.Size = int64(len(head.Data)) // it may have shrunk
	return head, err
}

// ReadOutput copies a file from offset on. It refuses to go on with one that has changed since it was listed.
func (s *server) ReadOutput(ctx context.Context, job store.Job, output outputs.File, offset int64, out io.Writer) error {
	if offset > 0 {
		now, err := s.Outputs(ctx, job)
		if err != nil {
			return err
		}
		// Its path may be one within the folder that is being copied.
		unchanged := func(file outputs.File) bool {
			return file.Location == output.Location && file.Size == output.Size && file.Modified == output.Modified
		}
		if !slices.ContainsFunc(now, unchanged) {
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
