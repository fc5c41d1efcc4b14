package hubtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// route is a request's path, taken apart.
type route struct{ repo, action, revision, path string }

// parseRoute reads /api/KIND/ORG/NAME[/ACTION/REVISION[/PATH]] and /[KIND/]ORG/NAME/resolve/REVISION/PATH.
func parseRoute(escaped string) route {
	rest := strings.TrimPrefix(strings.TrimPrefix(escaped, "/api/models"), "/api")
	var prefix string
	for _, kind := range []string{"datasets/", "spaces/"} {
		if after, found := strings.CutPrefix(rest, "/"+kind); found {
			rest, prefix = after, kind
		}
	}
	parts := append(strings.SplitN(strings.TrimPrefix(rest, "/"), "/", 5), "", "", "", "")
	for i := range parts {
		parts[i], _ = url.PathUnescape(parts[i]) // the server has already refused bad escapes
	}
	return route{prefix + parts[0] + "/" + parts[1], cmp.Or(parts[2], "revision"), cmp.Or(parts[3], "main"), parts[4]}
}

func refuse(out http.ResponseWriter, status int, code string) {
	out.Header().Set("X-Error-Code", code)
	http.Error(out, fmt.Sprintf(`{"error":%q}`, code), status)
}

// find returns the commit that a request may read, or else refuses it.
func (h *Hub) find(out http.ResponseWriter, in *http.Request, r route) (commit string, blobs []blob) {
	h.state.RLock()
	defer h.state.RUnlock()
	repo, given := h.repos[r.repo], in.Header.Get("Authorization")
	denied := repo == nil || repo.token != "" && given != "Bearer "+repo.token
	switch hidden := denied && (repo == nil || !repo.gated); {
	case hidden && given == "":
		refuse(out, http.StatusUnauthorized, "RepoNotFound")
	case hidden:
		refuse(out, http.StatusNotFound, "RepoNotFound")
	case denied && r.action == "resolve" && given == "":
		refuse(out, http.StatusUnauthorized, "GatedRepo")
	case denied && r.action == "resolve":
		refuse(out, http.StatusForbidden, "GatedRepo")
	case repo.refs[r.revision] == "":
		refuse(out, http.StatusNotFound, "RevisionNotFound")
	default:
		commit = repo.refs[r.revision]
		blobs = repo.commits[commit]
	}
	return commit, blobs
}

func (h *Hub) serveHub(out http.ResponseWriter, in *http.Request) {
	r := parseRoute(in.URL.EscapedPath())
	commit, blobs := h.find(out, in, r)
	if commit == "" {
		return
	}
	out.Header().Set("X-Repo-Commit", commit)
	switch r.action {
	case "revision":
		siblings := make([]map[string]string, len(blobs))
		for i, b := range blobs {
			siblings[i] = map[string]string{"rfilename": b.path}
		}
		sendJSON(out, map[string]any{"id": strings.TrimPrefix(r.repo, "datasets/"), "sha": commit, "siblings": siblings})
	case "tree":
		h.serveTree(out, in, r.path, blobs)
	case "resolve":
		h.serveFile(out, in, r.path, blobs)
	default:
		http.NotFound(out, in)
	}
}

func sendJSON(out http.ResponseWriter, value any) {
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(value) // the client may have left
}

type treeEntry struct {
	Type string         `json:"type"`
	OID  string         `json:"oid"`
	Size int64          `json:"size"`
	LFS  map[string]any `json:"lfs,omitempty"`
	Path string         `json:"path"`
}

func (h *Hub) serveTree(out http.ResponseWriter, in *http.Request, dir string, blobs []blob) {
	query, dir := in.URL.Query(), cmp.Or(dir, ".")
	recursive := strings.EqualFold(query.Get("recursive"), "true")
	listed := func(name string) bool {
		return path.Dir(name) == dir || recursive && (dir == "." || strings.HasPrefix(name, dir+"/"))
	}
	entries, folders := []treeEntry{}, map[string]bool{".": true, "/": true}
	for _, b := range blobs {
		for folder := path.Dir(b.path); !folders[folder]; folder = path.Dir(folder) {
			if folders[folder] = true; listed(folder) {
				entries = append(entries, treeEntry{Type: "directory", OID: strings.Repeat("0", 40), Path: folder})
			}
		}
		entry := treeEntry{Type: "file", OID: b.oid, Size: b.size, Path: b.path}
		if b.sha256 != "" {
			entry.LFS = map[string]any{"oid": b.sha256, "size": b.size, "pointerSize": len(b.pointer())}
		}
		if listed(b.path) {
			entries = append(entries, entry)
		}
	}
	if !folders[dir] {
		refuse(out, http.StatusNotFound, "EntryNotFound")
		return
	}
	start, _ := strconv.Atoi(query.Get("cursor")) // none is the first page
	entries = entries[min(max(start, 0), len(entries)):]
	if len(entries) > h.PageSize {
		entries = entries[:h.PageSize]
		query.Set("cursor", strconv.Itoa(start+h.PageSize))
		out.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, h.URL, in.URL.EscapedPath(), query.Encode()))
	}
	sendJSON(out, entries)
}

func (h *Hub) serveFile(out http.ResponseWriter, in *http.Request, name string, blobs []blob) {
	i, found := slices.BinarySearchFunc(blobs, name, func(b blob, name string) int { return strings.Compare(b.path, name) })
	if !found {
		refuse(out, http.StatusNotFound, "EntryNotFound")
		return
	}
	b := blobs[i]
	if b.sha256 == "" {
		b.serve(out, in)
		return
	}
	out.Header().Set("X-Linked-Etag", strconv.Quote(b.sha256))
	out.Header().Set("X-Linked-Size", strconv.FormatInt(b.size, 10))
	out.Header().Set("Location", h.StorageURL+"/"+b.sha256+"/"+url.PathEscape(path.Base(name))+"?Signature=signed")
	out.WriteHeader(http.StatusFound)
}

func (h *Hub) serveStorage(out http.ResponseWriter, in *http.Request) {
	sum, _, _ := strings.Cut(strings.TrimPrefix(in.URL.Path, "/"), "/")
	h.state.RLock()
	b, found := h.large[sum]
	h.state.RUnlock()
	if !found {
		http.NotFound(out, in)
		return
	}
	b.serve(out, in)
}

func (b *blob) serve(out http.ResponseWriter, in *http.Request) {
	out.Header().Set("ETag", strconv.Quote(cmp.Or(b.sha256, b.oid)))
	out.Header().Set("Content-Type", "application/octet-stream")
	err := b.read(func(content io.ReadSeeker) error {
		http.ServeContent(out, in, "", time.Time{}, content)
		return nil
	})
	if err != nil {
		http.Error(out, err.Error(), http.StatusInternalServerError)
	}
}
