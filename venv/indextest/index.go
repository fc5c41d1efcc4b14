// Package indextest serves a Python package index on loopback, for tests that run the real uv.
//
//	index := indextest.Start(t)
//	index.Add(indextest.Package{Name: "alpha", Version: "1.0"})
//	environ := index.Environ(t) // uv on PATH, and this index as the only one
package indextest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"handcar/store/files"
	"handcar/venv"
)

// Index is a running index.
type Index struct {
	// URL is what --index-url takes.
	URL    string
	server *httptest.Server

	mutex    sync.Mutex
	files    map[string]map[string][]byte // by package, then by file name
	requests int
	failing  bool
	login    string
	stalled  func()
	resume   chan struct{}
}

// Start serves an empty index until the test ends.
func Start(t testing.TB) *Index {
	index := &Index{files: map[string]map[string][]byte{}}
	index.server = httptest.NewServer(http.HandlerFunc(index.serve))
	index.URL = index.server.URL + "/simple"
	t.Cleanup(index.Stop)
	return index
}

// Stop closes the server, so that connections are refused.
func (i *Index) Stop() {
	i.server.CloseClientConnections()
	i.server.Close()
}

// Add publishes packages. A file of the same name is replaced.
func (i *Index) Add(packages ...Package) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for _, next := range packages {
		if i.files[next.Name] == nil {
			i.files[next.Name] = map[string][]byte{}
		}
		name, data := next.Archive()
		i.files[next.Name][name] = data
	}
}

// Requests counts the requests so far.
func (i *Index) Requests() int {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.requests
}

// Fail makes every request fail, with a status that clients do not retry, until it is called with false.
func (i *Index) Fail(failing bool) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.failing = failing
}

// RequireLogin refuses requests without these credentials, and returns the index's URL with them.
func (i *Index) RequireLogin(user, password string) string {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.login = user + ":" + password
	return strings.Replace(i.URL, "://", "://"+i.login+"@", 1)
}

// Stall holds back downloads, though not listings or metadata, until resume is called. The channel
// closes when the first download is held.
func (i *Index) Stall() (reached <-chan struct{}, resume func()) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	held, released := make(chan struct{}), make(chan struct{})
	i.stalled, i.resume = sync.OnceFunc(func() { close(held) }), released
	return held, sync.OnceFunc(func() { close(released) })
}

func (i *Index) serve(w http.ResponseWriter, r *http.Request) {
	kind, rest, _ := strings.Cut(strings.Trim(r.URL.Path, "/"), "/")
	project, name, _ := strings.Cut(rest, "/")
	name, wantsMetadata := strings.CutSuffix(name, ".metadata")
	i.mutex.Lock()
	i.requests++
	published, failing, login, stalled, resume := maps.Clone(i.files[project]), i.failing, i.login, i.stalled, i.resume
	i.mutex.Unlock()

	user, password, _ := r.BasicAuth()
	switch {
	case failing:
		http.Error(w, "failing as asked", http.StatusBadRequest)
	case login != "" && user+":"+password != login:
		http.Error(w, "login required", http.StatusUnauthorized)
	case kind == "simple" && published != nil:
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Cache-Control", "no-cache")
		fmt.Fprintln(w, "<!DOCTYPE html>")
		for _, name := range slices.Sorted(maps.Keys(published)) {
			fmt.Fprintf(w, "<a href=\"/files/%s/%s#sha256=%x\" data-core-metadata=\"%t\">%[2]s</a>\n",
				project, name, sha256.Sum256(published[name]), strings.HasSuffix(name, ".whl"))
		}
	case kind != "files" || published[name] == nil:
		http.NotFound(w, r)
	case wantsMetadata:
		_, _ = w.Write(wheelMetadata(published[name]))
	default:
		if stalled != nil {
			stalled()
			select {
			case <-resume:
			case <-r.Context().Done():
				return
			}
		}
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(published[name]))
	}
}

// Environ returns this process's environment with uv on PATH, and with this index in place of all
// that the user has configured for uv and pip.
func (i *Index) Environ(t testing.TB) []string {
	environ := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "UV_") || strings.HasPrefix(entry, "PIP_") || strings.HasPrefix(entry, "PATH=")
	})
	return append(environ, "PATH="+UVDir(t)+string(filepath.ListSeparator)+os.Getenv("PATH"),
		"UV_DEFAULT_INDEX="+i.URL, "PIP_INDEX_URL="+i.URL, "PIP_CONFIG_FILE="+os.DevNull, "PIP_DISABLE_PIP_VERSION_CHECK=1",
		"XDG_CONFIG_HOME="+t.TempDir())
}

// UVDir returns a folder for PATH that holds uv. Handcar's own installer fetches it, once for all
// test runs, into the user's cache folder.
func UVDir(t testing.TB) string {
	dir, err := sharedUV()
	require.NoError(t, err)
	return dir
}

var sharedUV = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := filepath.Join(cache, "handcar-tests")
	path, err := venv.At(home, files.At(filepath.Join(home, "files"))).InstallUV(context.Background(), os.Environ(), os.Stderr)
	return filepath.Dir(path), err
})
