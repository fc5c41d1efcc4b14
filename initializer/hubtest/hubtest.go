// Package hubtest is a Hugging Face Hub on loopback, for tests and benchmarks. It serves enough of the
// API for Handcar and for `hf download`, and like the real one redirects large files to a second host.
//
//	hub := hubtest.Start()
//	defer hub.Close()
//	hub.Commit("org/model", "main", map[string]string{"config.json": "{}", "model.safetensors": "…"})
//	// run with HF_ENDPOINT=hub.URL, then look at hub.Requests()
//
// A repository is named ORG/NAME if a model, and otherwise datasets/ORG/NAME or spaces/ORG/NAME.
package hubtest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Hub is a running server. Its Wire covers both hosts.
type Hub struct {
	Wire
	// URL is the value for HF_ENDPOINT, and StorageURL the host that large files come from.
	URL, StorageURL string
	// PageSize is the number of entries on a page of a tree. Change it only while no request is made.
	PageSize int

	servers []*httptest.Server
	state   sync.RWMutex
	repos   map[string]*repository
	large   map[string]blob
}

type repository struct {
	refs    map[string]string
	commits map[string][]blob // sorted by path
	token   string
	gated   bool
}

type blob struct {
	path, oid string
	// sha256 is set for a large file.
	sha256 string
	size   int64
	// The content is in the file, if one is named, and otherwise in text.
	text, file string
}

// Start returns an empty Hub.
func Start() *Hub {
	h := &Hub{PageSize: 1000, repos: map[string]*repository{}, large: map[string]blob{}}
	h.servers = []*httptest.Server{
		httptest.NewServer(h.Wrap(http.HandlerFunc(h.serveHub))),
		httptest.NewServer(h.Wrap(http.HandlerFunc(h.serveStorage))),
	}
	h.URL, h.StorageURL = h.servers[0].URL, h.servers[1].URL
	return h
}

// Close stops both hosts, which then refuse connections.
func (h *Hub) Close() {
	for _, server := range h.servers {
		server.CloseClientConnections()
		server.Close()
	}
}

// Commit points a branch or tag at exactly these files, given by path, and returns the commit.
func (h *Hub) Commit(repo, branch string, files map[string]string) string {
	var blobs []blob
	for name, text := range files {
		b := blob{path: name, size: int64(len(text)), text: text}
		_ = b.hash() // reading a string cannot fail
		blobs = append(blobs, b)
	}
	return h.commit(repo, branch, blobs)
}

// CommitDir is Commit for the files of a folder, which are served from there.
func (h *Hub) CommitDir(repo, branch, dir string) (string, error) {
	var blobs []blob
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		b := blob{path: name, file: filepath.Join(dir, name)}
		info, err := os.Stat(b.file)
		if err != nil {
			return err
		}
		b.size = info.Size()
		err = b.hash()
		blobs = append(blobs, b)
		return err
	})
	if err != nil {
		return "", err
	}
	return h.commit(repo, branch, blobs), nil
}

// MakePrivate hides a repository from those without the token.
func (h *Hub) MakePrivate(repo, token string) { h.restrict(repo, token, false) }

// MakeGated lets anyone list a repository, but only the token's holder read its files.
func (h *Hub) MakeGated(repo, token string) { h.restrict(repo, token, true) }

func (h *Hub) restrict(repo, token string, gated bool) {
	h.state.Lock()
	defer h.state.Unlock()
	h.repos[repo].token, h.repos[repo].gated = token, gated
}

func (h *Hub) commit(repo, branch string, blobs []blob) string {
	slices.SortFunc(blobs, func(a, b blob) int { return strings.Compare(a.path, b.path) })
	h.state.Lock()
	defer h.state.Unlock()
	hash := sha1.New()
	for _, b := range blobs {
		fmt.Fprintf(hash, "%q %s\n", b.path, b.oid)
		if b.sha256 != "" {
			h.large[b.sha256] = b
		}
	}
	commit := hex.EncodeToString(hash.Sum(nil))
	if h.repos[repo] == nil {
		h.repos[repo] = &repository{refs: map[string]string{}, commits: map[string][]blob{}}
	}
	r := h.repos[repo]
	r.refs[branch], r.refs[commit], r.commits[commit] = commit, commit, blobs
	return commit
}

// isLarge follows the Hub's defaults: weights and archives, and anything from 10 MB.
func (b *blob) isLarge() bool {
	return b.size >= 10e6 || slices.Contains(strings.Fields(".safetensors .bin .pt .pth .h5 .msgpack .onnx .gguf .parquet .gz .zip"), path.Ext(b.path))
}

func (b *blob) hash() error {
	return b.read(func(content io.ReadSeeker) error {
		var inGit io.Reader = content
		size := b.size
		if b.isLarge() {
			hash := sha256.New()
			if _, err := io.Copy(hash, content); err != nil {
				return err
			}
			b.sha256 = hex.EncodeToString(hash.Sum(nil))
			inGit, size = strings.NewReader(b.pointer()), int64(len(b.pointer()))
		}
		hash := sha1.New()
		fmt.Fprintf(hash, "blob %d\x00", size)
		_, err := io.Copy(hash, inGit)
		b.oid = hex.EncodeToString(hash.Sum(nil))
		return err
	})
}

// pointer is what git holds in place of a large file.
func (b *blob) pointer() string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", b.sha256, b.size)
}

func (b *blob) read(use func(io.ReadSeeker) error) error {
	if b.file == "" {
		return use(strings.NewReader(b.text))
	}
	file, err := os.Open(b.file)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}
