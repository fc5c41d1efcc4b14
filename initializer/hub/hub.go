// Package hub is the source for hf://: a model, dataset or Space on the Hugging Face Hub. Every
// file is fetched from one commit and checked against the hash that the commit's tree gives it.
package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"handcar/initializer/source"
	"handcar/store/files"
)

type repository struct {
	address
	origin   source.Origin
	endpoint *url.URL
	env      source.Env
	// keepsSub says that files keep their path in the repository, as a dataset's do.
	keepsSub bool
	login    *login
	// cache is the repository's folder in the user's Hugging Face cache, if there is one.
	cache func() string
}

// Scheme is hf://.
var Scheme = source.Scheme{
	Names: []string{"hf"}, Form: "hf://ORG/NAME", New: newRepository,
	OnCluster: true, ClusterSettings: []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_ENDPOINT"},
}

func newRepository(target source.Target) (source.Source, error) {
	text, dataset, env := target.Rest, target.Dataset, target.Env
	a, err := parse(text, dataset)
	if err != nil {
		return nil, err
	}
	endpoint, err := source.ParseEndpoint("HF_ENDPOINT", cmp.Or(env.Get("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil {
		return nil, err
	}
	if source.IsHex(target.Revision, 40) {
		a.revision = target.Revision
	}
	r := &repository{address: a, endpoint: endpoint, env: env, keepsSub: dataset}
	r.cache = sync.OnceValue(r.findCache)
	r.login = &login{env: env, endpoint: endpoint, tokenFile: r.folder(filepath.Join(r.home(), "token"), "HF_TOKEN_PATH")}
	r.origin = source.Origin{
		URI: "hf://" + text, Host: endpoint.Host,
		// Mirrors serve the same commits, so the endpoint is no part of the key.
		Key: fmt.Sprintf("hf %s %s %q %t", a.kind, a.repo, a.sub, dataset),
		Ref: a.revision, Fixed: source.IsHex(a.revision, 40),
		Connections: 32, RepeatsWeights: true,
	}
	for _, name := range []string{"TRANSFORMERS_OFFLINE", "HF_HUB_OFFLINE"} {
		if isTrue(env.Get(name)) {
			r.origin.OfflineBy = name
		}
	}
	return r, nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

func (r *repository) Origin() source.Origin { return r.origin }

func (r *repository) List(ctx context.Context, client *source.Client, known source.Listing) (source.Listing, error) {
	var info struct{ SHA string }
	if _, err := r.read(ctx, client, r.api("revision", url.PathEscape(r.revision)), &info); err != nil {
		return source.Listing{}, err
	}
	if !source.IsHex(info.SHA, 40) {
		return source.Listing{}, fmt.Errorf("%s named no commit; check HF_ENDPOINT", r.endpoint.Host)
	}
	if info.SHA == known.Revision {
		return known, nil
	}
	entries, err := r.tree(ctx, client, info.SHA, r.sub, true)
	if r.sub != "" && (source.StatusOf(err) == http.StatusNotFound || err == nil && len(entries) == 0) {
		// Only a folder has a tree. A file is listed by the folder that holds it.
		parent, _ := path.Split(r.sub)
		entries, err = r.tree(ctx, client, info.SHA, strings.TrimSuffix(parent, "/"), false)
	}
	listing := r.listing(info.SHA, entries)
	if r.sub != "" && (source.StatusOf(err) == http.StatusNotFound || err == nil && len(listing.Files) == 0) {
		err = fmt.Errorf("%s has no file or folder %q at revision %s; check the path", r.repo, r.sub, r.revision)
	}
	return listing, err
}

// entry is a member of a commit's tree.
type entry struct {
	Type, Path, OID string
	Size            int64
	LFS             *lfs
}

type lfs struct{ OID string }

func (r *repository) tree(ctx context.Context, client *source.Client, commit, dir string, recursive bool) (all []entry, err error) {
	next := r.api("tree", commit, escape(dir))
	next.RawQuery = fmt.Sprintf("recursive=%t&expand=false", recursive)
	for seen := map[string]bool{}; next != nil; {
		if seen[next.String()] {
			return nil, fmt.Errorf("%s sent a listing that never ends", r.endpoint.Host)
		}
		seen[next.String()] = true
		var page []entry
		header, err := r.read(ctx, client, next, &page)
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		if next, err = nextPage(next, header); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func nextPage(current *url.URL, header http.Header) (*url.URL, error) {
	for link := range strings.SplitSeq(strings.Join(header.Values("Link"), ","), "<") {
		if target, parameters, _ := strings.Cut(link, ">"); strings.Contains(strings.ReplaceAll(parameters, `"`, ""), "rel=next") {
			return current.Parse(target)
		}
	}
	return nil, nil
}

// listing gives the files under the URI's path their places in the job's folder.
func (r *repository) listing(commit string, entries []entry) source.Listing {
	listing := source.Listing{Revision: commit}
	for _, e := range entries {
		inside, under := strings.CutPrefix(e.Path, r.sub+"/")
		if e.Type != "file" || r.sub != "" && !under && e.Path != r.sub {
			continue
		}
		file := source.File{Path: e.Path, Key: e.Path, Size: e.Size, Version: e.OID}
		if r.sub != "" && !r.keepsSub {
			if file.Path = inside; !under {
				file.Path = path.Base(e.Path)
			}
		}
		if e.LFS != nil {
			// The entry's own hash is the pointer's. A gated repository may mask the content's.
			if file.Version = "pointer " + e.OID; source.IsHex(e.LFS.OID, 64) {
				file.Version, file.SHA256 = "", e.LFS.OID
			}
		}
		listing.Files = append(listing.Files, file)
	}
	return listing
}

func (r *repository) Open(_ context.Context, client *source.Client, commit string, file source.File) (source.Remote, error) {
	prefix := r.kind
	if prefix == "models" {
		prefix = ""
	}
	// A caching mirror may be slow to begin, which is what the Hub's own client has this setting for.
	slow := *client
	if wait, err := time.ParseDuration(r.env.Get("HF_HUB_DOWNLOAD_TIMEOUT") + "s"); err == nil && wait > 0 {
		slow.Policy.ResponseTimeout = wait
	}
	address := &fileAddress{repository: r, client: &slow, resolve: r.endpoint.JoinPath(prefix, r.repo, "resolve", commit, escape(file.Key))}
	remote := source.Remote{Get: address.getRange}
	if source.IsHex(file.Version, 40) {
		remote.Verify = func(_ context.Context, data *io.SectionReader) error {
			blob := sha1.New()
			fmt.Fprintf(blob, "blob %d\x00", file.Size)
			if _, err := files.Feed(blob, data); err != nil {
				return err
			}
			if found := hex.EncodeToString(blob.Sum(nil)); found != file.Version {
				return fmt.Errorf("%w: its git hash is %s, not %s", source.ErrCorrupt, found, file.Version)
			}
			return nil
		}
	}
	return remote, nil
}

// api returns an address of the repository's API. The parts are already escaped.
func (r *repository) api(parts ...string) *url.URL {
	return r.endpoint.JoinPath("api", r.kind, r.repo).JoinPath(parts...)
}

func escape(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }

func (r *repository) read(ctx context.Context, client *source.Client, address *url.URL, into any) (http.Header, error) {
	header, body, err := client.Read(ctx, func() (*http.Response, error) { return r.get(ctx, client, address, "") })
	if err == nil && json.Unmarshal(body, into) != nil {
		// A Wi-Fi portal or a proxy's error page is as good as no network.
		err = &source.Unavailable{Err: fmt.Errorf("%s did not answer as the Hub does", address.Host)}
	}
	return header, err
}
