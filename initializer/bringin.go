package initializer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"handcar/initializer/download"
	"handcar/initializer/source"
	"handcar/store/files"
)

// loggedOneByOne is the most files that each get a line in the log.
const loggedOneByOne = 100

// bringIn puts the plan's lacking files into the store, and completes its tree.
func (r *remote) bringIn(ctx context.Context, p *plan) error {
	if len(p.lacking) == 0 {
		r.log.Printf("reused %s", amount(len(p.tree), p.tree.Size()))
		return nil
	}
	r.measure(p)
	lock, err := r.cache.lock(ctx, func() { r.log.Printf("waiting for another job that is fetching %s", r.origin.URI) })
	if err != nil {
		return err
	}
	defer lock.Close()
	r.lookUp(p) // the last holder may have fetched them
	progress := r.measure(p)
	if progress.Files > 0 {
		r.log.Printf("reused %s", amount(progress.Files, progress.Bytes))
	}
	if len(p.lacking) == 0 {
		return nil
	}
	r.log.Printf("fetching %s", amount(len(p.lacking), progress.TotalBytes-progress.Bytes))
	if err := os.MkdirAll(r.cache.path("partial"), 0o700); err != nil {
		return err
	}
	if err := r.bringInAll(ctx, p); err != nil {
		_ = os.Remove(r.cache.path("partial")) // it stays if it holds something to resume
		return err
	}
	return os.RemoveAll(r.cache.path("partial"))
}

func (r *remote) measure(p *plan) Progress {
	stored := p.tree.Size()
	progress := Progress{len(p.tree) - len(p.lacking), len(p.tree), stored, stored}
	for _, i := range p.lacking {
		progress.TotalBytes += max(p.wanted[i].Size, 0)
	}
	r.meter.set(progress)
	return progress
}

func (r *remote) bringInAll(ctx context.Context, p *plan) error {
	hashes, err := r.cache.openHashes()
	if err != nil {
		return err
	}
	defer hashes.Close()
	client, err := source.NewClient(r.origin, r.retry, r.log)
	if err != nil {
		return err
	}
	defer client.Close()
	downloader := download.New(client, &r.meter.bytes, &r.meter.downloaded)
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(r.origin.Connections, len(p.lacking)) {
		group.Go(func() error {
			for n := taken.Add(1); n <= int64(len(p.lacking)); n = taken.Add(1) {
				i := p.lacking[n-1]
				file := p.wanted[i]
				temp := filepath.Join(r.cache.path("partial"), identify(file))
				content, err := r.obtain(ctx, downloader, p, file, temp)
				if err == nil && file.SHA256 == "" {
					err = noteHash(hashes, file, content)
				}
				if err == nil {
					err = r.store.Adopt(temp, content)
				}
				if err != nil {
					return fmt.Errorf("%s: %q: %w", r.origin.URI, file.Path, err)
				}
				p.tree[i].Content = content
				r.meter.files.Add(1)
			}
			return nil
		})
	}
	return group.Wait()
}

// obtain leaves the verified file at temp.
func (r *remote) obtain(ctx context.Context, downloader *download.Downloader, p *plan, file source.File, temp string) (files.Content, error) {
	from, err := r.source.Open(ctx, downloader.Client, p.listing.Revision, file)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return files.Content{}, err
	}
	if path := r.localCopy(p, file); path != "" {
		content, err := downloader.Copy(ctx, file, from, path, temp)
		if err == nil && len(p.lacking) <= loggedOneByOne {
			r.log.Printf("copied %q (%s) from the Hugging Face cache", file.Path, size(content.Size))
		}
		if err == nil {
			return content, nil
		}
		if r.offline() {
			return content, fmt.Errorf("its copy at %s is of no use (%w); run once online", path, err)
		}
		r.log.Printf("not using %s: %v", path, err)
	}
	if r.offline() {
		return files.Content{}, r.offlineError(p) // the copy went away meanwhile
	}
	content, err := downloader.Get(ctx, file, from, temp)
	if err == nil && len(p.lacking) <= loggedOneByOne {
		r.log.Printf("fetched %q (%s)", file.Path, size(content.Size))
	}
	return content, err
}
