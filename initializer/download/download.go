// Package download brings one remote file to a local path, verified.
//
// A large file comes in ranges over several connections, while each hash follows behind, reading the
// file from its start. So what is verified is what lies on disk, whichever process wrote it. A download
// that fails or is killed leaves what the next one needs to resume; bytes that fail their hash are removed.
package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"handcar/initializer/source"
	"handcar/store/files"
)

const (
	bufferSize = 256 << 10
	// bulkConnections is how many connections carry large files. More would only share the same link.
	bulkConnections = 16
	bulkSize        = 1 << 20
)

var errNoRanges = errors.New("the server does not serve ranges")

// Downloader fetches any number of files at once.
type Downloader struct {
	Client *source.Client
	// present counts the bytes on disk, and received those that came over the network.
	present, received *atomic.Int64
	bulk              *semaphore.Weighted
	buffers           sync.Pool
}

// New returns a downloader that adds to the two counters as it goes.
func New(client *source.Client, present, received *atomic.Int64) *Downloader {
	d := &Downloader{Client: client, present: present, received: received, bulk: semaphore.NewWeighted(bulkConnections)}
	d.buffers.New = func() any { return new([bufferSize]byte) }
	return d
}

// transfer is the work on one file.
type transfer struct {
	*Downloader
	file   source.File
	remote source.Remote
	path   string
}

// Get leaves the file at path. No other process may be working on that path.
func (d *Downloader) Get(ctx context.Context, file source.File, remote source.Remote, path string) (files.Content, error) {
	t := transfer{d, file, remote, path}
	content, err := files.Content{}, errNoRanges
	if !remote.Unversioned {
		if content, err = t.attempt(ctx, true); errors.Is(err, errNoRanges) || errors.Is(err, source.ErrCorrupt) {
			d.Client.Log.Printf("%q: %v; starting over", file.Path, err)
		}
	}
	if errors.Is(err, errNoRanges) || errors.Is(err, source.ErrCorrupt) {
		err = d.Client.Retry(ctx, fmt.Sprintf("%q", file.Path), func() (_ bool, err error) {
			content, err = t.attempt(ctx, false)
			return false, err
		})
	}
	if errors.Is(err, source.ErrCorrupt) {
		err = fmt.Errorf("%w; the file or its stated hash is wrong at the source", err)
	}
	return content, err
}

// Copy leaves at path a clone or copy of a local file, if that passes for the remote one.
func (d *Downloader) Copy(ctx context.Context, file source.File, remote source.Remote, from, path string) (content files.Content, err error) {
	t := transfer{d, file, remote, path}
	if err := discard(path); err != nil {
		return content, err
	}
	if err := files.CopyFile(from, path, 0o600); err != nil {
		return content, err
	}
	data, err := os.Open(path)
	if err != nil {
		return content, err
	}
	defer data.Close()
	if content, err = t.verify(ctx, data); err != nil {
		_ = discard(path) // the download replaces what stays
		return content, err
	}
	d.present.Add(content.Size)
	return content, nil
}

// attempt fetches and verifies the file: in ranges, which are resumed, or else by one plain request.
func (t transfer) attempt(ctx context.Context, ranged bool) (content files.Content, err error) {
	p, err := openPartial(t.path, t.file.Size, ranged)
	if err != nil {
		return content, err
	}
	if resumed := p.written(); resumed > 0 {
		t.Client.Log.Printf("%q: resuming with %d bytes from an earlier attempt", t.file.Path, resumed)
		t.present.Add(resumed)
	}
	var followers errgroup.Group
	followers.Go(func() (err error) {
		content, err = t.verify(ctx, p)
		return err
	})
	followers.Go(p.flushAsItGrows)
	err = t.fill(ctx, p, ranged)
	p.finish(err)
	followErr, closeErr := followers.Wait(), p.close()
	if err = cmp.Or(err, followErr, closeErr); err == nil {
		return content, p.forgetProgress()
	}
	t.present.Add(-p.written())
	if p.progress == nil || p.written() == 0 || errors.Is(err, errNoRanges) || errors.Is(err, source.ErrCorrupt) || errors.Is(err, source.ErrChanged) {
		_ = discard(t.path) // the first error is the one to report
	}
	return content, err
}

// fill takes the parts in order, so that the hashes are never far behind.
func (t transfer) fill(ctx context.Context, p *partial, ranged bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(bulkConnections)
	for i := range p.parts {
		group.Go(func() error {
			if t.file.Size >= bulkSize {
				if err := t.bulk.Acquire(ctx, 1); err != nil {
					return err
				}
				defer t.bulk.Release(1)
			}
			if !ranged {
				return t.fillPart(ctx, p, i)
			}
			return t.Client.Retry(ctx, fmt.Sprintf("%q", t.file.Path), func() (bool, error) {
				before := p.parts[i].done
				err := t.fillPart(ctx, p, i)
				return p.parts[i].done > before, err
			})
		})
	}
	return group.Wait()
}

// fillPart makes one request for what a part lacks.
func (t transfer) fillPart(ctx context.Context, p *partial, i int) error {
	part := &p.parts[i]
	if part.done == part.size {
		return nil
	}
	offset, byteRange := part.start+part.done, ""
	if i < len(p.parts)-1 {
		byteRange = fmt.Sprintf("bytes=%d-%d", offset, part.start+part.size-1)
	} else if offset > 0 {
		byteRange = fmt.Sprintf("bytes=%d-", offset)
	}
	response, err := t.remote.Get(ctx, byteRange)
	if byteRange != "" && source.StatusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return errNoRanges
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if byteRange != "" && !startsAt(response, offset) {
		return errNoRanges
	}
	buffer := t.buffers.Get().(*[bufferSize]byte)
	defer t.buffers.Put(buffer)
	for {
		n, err := response.Body.Read(buffer[:])
		t.received.Add(int64(n))
		if part.size >= 0 && part.done+int64(n) > part.size {
			if i == len(p.parts)-1 {
				return fmt.Errorf("%w: it is longer than the %d bytes listed", source.ErrCorrupt, t.file.Size)
			}
			n, err = int(part.size-part.done), io.EOF // some servers heed only a range's start
		}
		if err := p.write(i, buffer[:n]); err != nil {
			return err
		}
		t.present.Add(int64(n))
		switch {
		case err == io.EOF && part.done < part.size:
			return &source.Unavailable{Err: fmt.Errorf("%s ended the file early", response.Request.URL.Host)}
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
}

func startsAt(response *http.Response, offset int64) bool {
	var first int64
	_, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-", &first)
	return response.StatusCode == http.StatusPartialContent && err == nil && first == offset
}

// verify works out SHA-256, and beside it the source's own checksum if it has another.
func (t transfer) verify(ctx context.Context, data io.ReaderAt) (files.Content, error) {
	var own errgroup.Group
	if t.remote.Verify != nil {
		own.Go(func() error { return t.remote.Verify(ctx, io.NewSectionReader(data, 0, math.MaxInt64)) })
	}
	content, err := files.HashOf(io.NewSectionReader(data, 0, math.MaxInt64))
	if err == nil && t.file.SHA256 != "" && content.SHA256 != t.file.SHA256 {
		err = fmt.Errorf("%w: its sha256 is %s, not %s", source.ErrCorrupt, content.SHA256, t.file.SHA256)
	}
	ownErr := own.Wait()
	return content, cmp.Or(err, ownErr)
}
