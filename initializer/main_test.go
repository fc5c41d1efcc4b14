package initializer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"handcar/store/files"
)

const (
	childVariable = "INITIALIZER_TEST_FETCH"
	generous      = 2 * time.Minute
)

// shell holds the Hub and AWS variables that the tests were started with.
var shell = map[string]string{}

func TestMain(m *testing.M) {
	if task := os.Getenv(childVariable); task != "" {
		os.Exit(fetchAsChild(task))
	}
	os.Exit(isolated(m))
}

// isolated hides the user's settings, and points every default address at a server that refuses all.
func isolated(m *testing.M) int {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "AWS_", "XDG_"} {
			if strings.HasPrefix(name, prefix) {
				shell[name] = value
				os.Unsetenv(name)
			}
		}
	}
	home, err := os.MkdirTemp("", "initializer-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	nowhere := httptest.NewServer(http.NotFoundHandler())
	defer nowhere.Close()
	for name, value := range map[string]string{
		"HOME": home, "HF_ENDPOINT": nowhere.URL, "AWS_ENDPOINT_URL": nowhere.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT": nowhere.URL,
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	return m.Run()
}

type childTask struct {
	Home, Dest string
	Request    Request
}

// fetchAsChild prints its progress, a line at a time.
func fetchAsChild(text string) int {
	var task childTask
	err := json.Unmarshal([]byte(text), &task)
	if err == nil {
		_, err = cacheAt(task.Home).Fetch(context.Background(), task.Request, task.Dest, os.Stderr, func(p Progress) {
			fmt.Printf("files=%d bytes=%d\n", p.Files, p.Bytes)
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// cacheAt hardly pauses between attempts, and never times out unless a test asks it to.
func cacheAt(dir string) *Cache {
	c := At(dir, files.At(filepath.Join(dir, "files")))
	c.retry.Backoff, c.retry.ResponseTimeout, c.retry.StallTimeout, c.retry.Budget = time.Millisecond, generous, generous, generous
	c.quickRetry.Backoff, c.quickRetry.ResponseTimeout, c.quickRetry.StallTimeout = time.Millisecond, generous, generous
	return c
}

// home is a Handcar home to fetch into.
type home struct {
	*Cache
	t *testing.T
}

func newHome(t *testing.T) home { return home{cacheAt(t.TempDir()), t} }

type fetched struct {
	Result
	dir, log string
}

func (h home) try(req Request) (fetched, error) {
	var log bytes.Buffer
	dir := filepath.Join(h.t.TempDir(), string(req.Kind))
	result, err := h.Fetch(h.t.Context(), req, dir, &log, nil)
	return fetched{result, dir, log.String()}, err
}

func (h home) fetch(req Request) fetched {
	h.t.Helper()
	got, err := h.try(req)
	require.NoError(h.t, err, got.log)
	require.Empty(h.t, h.partials(), "a fetch that succeeds leaves nothing over")
	return got
}

// gives fetches, and checks that the folder holds exactly these files.
func (h home) gives(req Request, want map[string]string) fetched {
	h.t.Helper()
	got := h.fetch(req)
	require.Equal(h.t, brief(want), brief(read(h.t, got.dir)), got.log)
	return got
}

// fails returns the error of a fetch that must fail, in one line, without making the folder.
func (h home) fails(req Request) string {
	h.t.Helper()
	got, err := h.try(req)
	require.Error(h.t, err, got.log)
	require.NotContains(h.t, err.Error(), "\n")
	require.NoDirExists(h.t, got.dir)
	return err.Error()
}

func (h home) partials() []Partial {
	partials, err := h.Partials()
	require.NoError(h.t, err)
	return partials
}

// forget removes a file from the store, as gc would.
func (h home) forget(text string) {
	require.NoError(h.t, os.Remove(h.store.Path(sha256Of(text))))
}

// startChild fetches in another process until its progress holds the text. It returns the way to kill it.
func (h home) startChild(req Request, until string) (kill func()) {
	task, err := json.Marshal(childTask{h.home, filepath.Join(h.t.TempDir(), "child"), req})
	require.NoError(h.t, err)
	self, err := os.Executable()
	require.NoError(h.t, err)
	var output syncBuffer
	child := exec.Command(self)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), childVariable+"="+string(task)), &output, &output
	require.NoError(h.t, child.Start())
	kill = sync.OnceFunc(func() {
		require.NoError(h.t, child.Process.Kill())
		require.Error(h.t, child.Wait())
	})
	h.t.Cleanup(kill)
	output.await(h.t, until)
	return kill
}

type syncBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(data)
}

func (b *syncBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func (b *syncBuffer) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(b.String(), text) }, generous, 5*time.Millisecond, "no %q in %s", text, b)
}

func read(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		found[strings.TrimPrefix(path, dir+"/")] = string(data)
		return err
	}))
	return found
}

func write(t *testing.T, dir string, contents map[string]string) string {
	for name, text := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// brief stands a hash in for each long content, to keep failures readable.
func brief(contents map[string]string) map[string]string {
	short := map[string]string{}
	for name, text := range contents {
		if short[name] = text; len(text) > 100 {
			short[name] = sha256Of(text)
		}
	}
	return short
}

func sha256Of(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return string(data)
}

// named gives each file its own name as content.
func named(names ...string) map[string]string {
	contents := map[string]string{}
	for _, name := range names {
		contents[name] = name
	}
	return contents
}
