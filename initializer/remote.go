package initializer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"handcar/initializer/source"
	"handcar/spec"
	"handcar/store/files"
)

// remote is a fetch from one remote source.
type remote struct {
	*run
	source source.Source
	origin source.Origin
	cache  sourceCache
	// only, unless empty, holds the paths to fetch in place of the usual choice.
	only map[string]bool
}

func (f *run) remoteFor(from source.Source, only []string) *remote {
	r := &remote{f, from, from.Origin(), f.sourceCacheOf(from.Origin()), map[string]bool{}}
	for _, path := range only {
		r.only[path] = true
	}
	return r
}

// plan says which files of a listing the job gets, and where each is to come from.
type plan struct {
	listing source.Listing
	// tree has an entry for each of wanted. Those of lacking, which the store does not hold, have no content yet.
	wanted  []source.File
	tree    files.Tree
	lacking []int
	// ignored and repeated hold the paths left out by the user, and as further copies of the weights.
	ignored, repeated []string
	// recalled is set if the listing is not from the source cache or the network.
	recalled bool
}

func (r *remote) fetch(ctx context.Context) (files.Tree, error) {
	tree, err := r.fetchOnce(ctx)
	if errors.Is(err, source.ErrChanged) {
		r.log.Print("the source changed during the download; listing it again")
		tree, err = r.fetchOnce(ctx)
	}
	if err == nil && len(r.only) == 0 && tree.Size() == 0 {
		err = fmt.Errorf("%s is empty; check the path", r.origin.URI)
	}
	if _, ok := errors.AsType[*source.Unavailable](err); ok {
		err = fmt.Errorf("%w; check the address and the network, then run again to resume", err)
	}
	return tree, err
}

func (r *remote) fetchOnce(ctx context.Context) (files.Tree, error) {
	cached, err := r.recall()
	ready := err == nil && len(r.absent(cached)) == 0
	chosen := cached
	switch {
	case r.offline() && err != nil:
		return nil, err
	case r.offline() && !ready:
		return nil, r.offlineError(cached)
	case r.offline():
		if !r.origin.Fixed {
			r.notice("offline: using cached revision %s of %s", cached.listing.Revision, r.origin.URI)
		}
	case !ready || !r.origin.Fixed || r.Refresh || cached.listing.Unsure:
		if chosen, err = r.ask(ctx, cached, ready); err != nil {
			return nil, err
		}
	}
	r.describe(chosen)
	// A revision that is whole stays the one to fall back on until its successor is whole too.
	if !ready {
		err = r.remember(chosen, cached)
	}
	if err == nil {
		err = r.bringIn(ctx, chosen)
	}
	if err == nil && ready {
		err = r.remember(chosen, cached)
	}
	r.result.Record.URI, r.result.Record.Revision = r.origin.URI, chosen.listing.Revision
	return chosen.tree, err
}

func (r *remote) offline() bool { return r.Offline || r.origin.OfflineBy != "" }

// recall plans without the network. The plan is empty if nothing is known of the source.
func (r *remote) recall() (*plan, error) {
	listing, recalled := r.cache.listing(r.origin.Ref), false
	if copies, ok := r.source.(source.LocalCopies); ok && len(listing.Files) == 0 {
		listing, recalled = copies.Recall(), true
	}
	if len(listing.Files) == 0 {
		return &plan{}, nil
	}
	p, err := r.plan(listing)
	p.recalled = recalled
	// Nothing shows whether a dataset is whole, so such a list counts only when the user rules out a better one.
	if listing.Unsure && (r.Kind == Model && !wholeModel(p.wanted) || r.Kind == Dataset && !r.offline()) {
		return &plan{}, nil
	}
	return p, err
}

// ask plans from the source's own answer. If cached is ready, it stands in for a source that gives none.
func (r *remote) ask(ctx context.Context, cached *plan, ready bool) (*plan, error) {
	policy, mayFallBack := r.retry, ready && !r.Refresh
	if mayFallBack {
		policy = r.quickRetry
	}
	known := cached.listing
	if cached.recalled || r.Refresh {
		known = source.Listing{}
	}
	client, err := source.NewClient(r.origin, policy, r.log)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	listing, err := r.source.List(ctx, client, known)
	if _, unavailable := errors.AsType[*source.Unavailable](err); unavailable && mayFallBack {
		r.log.Print(err)
		r.notice("%s is unreachable; using cached revision %s of %s", r.origin.Host, cached.listing.Revision, r.origin.URI)
		return cached, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.origin.URI, err)
	}
	if ready && slices.Equal(listing.Files, known.Files) && listing.Revision == known.Revision {
		return cached, nil
	}
	return r.plan(listing)
}

func (r *remote) plan(listing source.Listing) (p *plan, err error) {
	p = &plan{listing: listing}
	if len(r.only) > 0 {
		p.wanted = slices.DeleteFunc(slices.Clone(listing.Files), func(file source.File) bool { return !r.only[file.Path] })
	} else if p.wanted, p.ignored, err = r.filter(r.origin.URI, listing.Files); err != nil {
		return p, err
	} else if r.Kind == Model && r.origin.RepeatsWeights {
		p.wanted, p.repeated = oneCopy(p.wanted)
		if rivals := quantisations(p.wanted); len(rivals) > 1 {
			return p, fmt.Errorf("%s holds %d quantisations of one model (%s); add the path of one to the URI, or leave the others out with --ignore",
				r.origin.URI, len(rivals), spec.SomeQuoted(rivals))
		}
	}
	p.tree = make(files.Tree, len(p.wanted))
	for i, file := range p.wanted {
		p.tree[i].Path = file.Path
		p.lacking = append(p.lacking, i)
	}
	r.lookUp(p)
	return p, nil
}

// lookUp finds in the store what it can of the lacking files.
func (r *remote) lookUp(p *plan) {
	hashes := r.cache.hashes()
	_ = files.InParallel(len(p.lacking), func(n int) error { // nothing in it fails
		file := p.wanted[p.lacking[n]]
		content := files.Content{SHA256: file.SHA256, Size: file.Size}
		if content.SHA256 == "" {
			content.SHA256 = hashes[identify(file)]
		}
		if content.SHA256 == "" {
			return nil
		}
		if content.Size < 0 {
			if info, err := os.Stat(r.store.Path(content.SHA256)); err == nil {
				content.Size = info.Size()
			}
		}
		if r.store.Has(content) {
			p.tree[p.lacking[n]].Content = content
		}
		return nil
	})
	p.lacking = slices.DeleteFunc(p.lacking, func(i int) bool { return p.tree[i].SHA256 != "" })
}

// absent returns the wanted paths that are nowhere on this machine, or the URI if they are not even known.
func (r *remote) absent(p *plan) (paths []string) {
	if len(p.listing.Files) == 0 {
		return []string{r.origin.URI}
	}
	for _, i := range p.lacking {
		if r.localCopy(p, p.wanted[i]) == "" {
			paths = append(paths, p.wanted[i].Path)
		}
	}
	return paths
}

func (r *remote) localCopy(p *plan, file source.File) string {
	if copies, ok := r.source.(source.LocalCopies); ok {
		return copies.Copy(p.listing.Revision, file)
	}
	return ""
}

func (r *remote) missing() (lines []string) {
	cached, err := r.recall()
	if err != nil {
		return nil // the request is at fault and not the cache, as the fetch will say
	}
	if len(cached.listing.Files) == 0 {
		return []string{fmt.Sprintf("%s %s (never fetched)", r.Kind, r.origin.URI)}
	}
	for _, path := range r.absent(cached) {
		lines = append(lines, fmt.Sprintf("%s %s: %q", r.Kind, r.origin.URI, path))
	}
	return lines
}

func (r *remote) offlineError(p *plan) error {
	what, setting := "is not cached", r.origin.OfflineBy
	if len(p.listing.Files) > 0 {
		what = "is cached without " + spec.SomeQuoted(r.absent(p))
	}
	if r.Offline {
		setting = "--offline"
	}
	return fmt.Errorf("%s %s, and %s forbids fetching it; run once without that", r.origin.URI, what, setting)
}

func (r *remote) describe(p *plan) {
	r.log.Printf("%s is at revision %s", r.origin.URI, p.listing.Revision)
	r.logSkipped("ignored", p.ignored)
	r.logSkipped("other copies of the weights", p.repeated)
	if p.listing.Unsure {
		r.notice("%s is taken from the Hugging Face cache, which does not say whether the repository has more files", r.origin.URI)
	}
	if r.Kind == Model && r.origin.RepeatsWeights && len(r.only) == 0 && !slices.ContainsFunc(p.wanted, holdsWeights) {
		r.notice("%s holds no weight file of a known format", r.origin.URI)
	}
}

// remember keeps a new listing under the name asked for and, where a URI can name it, its revision.
func (r *remote) remember(p, cached *plan) error {
	// A pinned fetch takes only some files, of what may be a later state of the source.
	if p == cached && !p.recalled || p.listing.Unsure || r.Pinned != nil && !r.origin.Fixed {
		return nil
	}
	if r.origin.Ref != "" && r.origin.Ref != p.listing.Revision {
		if err := r.cache.saveListing(p.listing.Revision, p.listing); err != nil {
			return err
		}
	}
	return r.cache.saveListing(r.origin.Ref, p.listing)
}
