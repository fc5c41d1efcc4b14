package venv_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/store/files"
	"handcar/venv"
	"handcar/venv/indextest"
)

const patience = 2 * time.Minute

type (
	pkg    = indextest.Package
	python = spec.Python
	texts  = map[string]string
)

// realPython spares each test the version manager's shim.
var realPython = sync.OnceValues(func() (string, error) {
	output, err := exec.Command("python3", "-c", "import os, sys; print(os.path.realpath(sys.executable))").Output()
	return strings.TrimSpace(string(output)), err
})

// world is a home, a project and an index. Its paths have spaces in them.
type world struct {
	testing.TB
	home, project string
	// bin is first on PATH, and holds python3 and uv.
	bin     string
	store   *files.Store
	cache   *venv.Cache
	index   *indextest.Index
	environ []string
}

func newWorld(t testing.TB) *world {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	w := &world{TB: t, project: filepath.Join(t.TempDir(), "my project"), bin: t.TempDir(), index: indextest.Start(t)}
	interpreter, err := realPython()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(interpreter, filepath.Join(w.bin, "python3")))
	require.NoError(t, os.Symlink(filepath.Join(indextest.UVDir(t), "uv"), filepath.Join(w.bin, "uv")))
	require.NoError(t, os.Mkdir(w.project, 0o755))
	w.environ = append(w.index.Environ(t), "PATH="+w.bin+":/usr/bin:/bin", "HOME="+t.TempDir(), "PYTHONDONTWRITEBYTECODE=1")
	w.index.Add(pkg{Name: "alpha", Version: "1.0"}, pkg{Name: "beta", Version: "1.0", Requires: []string{"alpha"}}, pkg{Name: "gamma", Version: "1.0"})
	w.useHome(filepath.Join(t.TempDir(), "a home"))
	return w
}

func (w *world) useHome(home string) {
	w.home, w.store = home, files.At(filepath.Join(home, "files"))
	w.cache = venv.At(home, w.store)
}

func (w *world) setenv(entries ...string) { w.environ = append(w.environ, entries...) }

func (w *world) write(contents texts) { writeIn(w, w.project, contents) }

func writeIn(t testing.TB, dir string, contents texts) {
	for path, text := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(text), 0o755))
	}
}

func (w *world) request(asked python) venv.Request {
	req := venv.Request{Python: asked, Project: w.project, Dir: w.project, Environ: w.environ}
	if script := filepath.Join(w.project, "train.py"); fileExists(script) {
		req.Script = script
	}
	return req
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// viaJSON passes a value on as the runner does.
func viaJSON[T any](t testing.TB, value T) (copied T) {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &copied))
	return copied
}

func (w *world) plan(req venv.Request) venv.Plan {
	w.Helper()
	plan, err := w.cache.Plan(req)
	require.NoError(w, err)
	return viaJSON(w, plan)
}

// job is a plan that has been prepared to run.
type job struct {
	*world
	plan      venv.Plan
	env       venv.Env
	overlay   venv.Overlay
	code, log string
}

func (w *world) start(asked python) *job {
	w.Helper()
	return w.prepare(w.plan(w.request(asked)))
}

func (w *world) prepare(plan venv.Plan) *job {
	w.Helper()
	j, err := w.try(plan)
	require.NoError(w, err, j.log)
	return j
}

func (w *world) try(plan venv.Plan) (*job, error) {
	dir := filepath.Join(w.TempDir(), "a job")
	j := &job{world: w, plan: plan, code: filepath.Join(dir, "code")}
	require.NoError(w, os.CopyFS(j.code, os.DirFS(w.project)))
	for _, outside := range plan.Editables() {
		require.NoError(w, os.CopyFS(filepath.Join(j.code, must(filepath.Rel(w.project, outside))), os.DirFS(outside)))
	}
	var log bytes.Buffer
	env, err := w.cache.Build(context.Background(), plan, j.code, w.environ, &log)
	if j.env, j.log = viaJSON(w, env), log.String(); err == nil {
		j.overlay, err = w.cache.Overlay(j.env, plan, filepath.Join(dir, "venv"), j.code)
	}
	if err == nil {
		err = j.overlay.Activate(j.env, plan, w.environ, nil)
	}
	return j, err
}

// sh runs a command as the job would, and returns what it printed.
func (j *job) sh(script string, args ...string) string {
	j.Helper()
	command := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir = j.TempDir()
	command.Env = slices.Concat(j.environ, j.overlay.Env, []string{"PATH=" + strings.Join(j.overlay.Path, ":") + ":" + j.bin + ":/usr/bin:/bin"})
	var errors bytes.Buffer
	command.Stderr = &errors
	output, err := command.Output()
	require.NoError(j, err, "%s%s", output, &errors)
	return strings.TrimSpace(string(output))
}

func (j *job) python(source string) string {
	j.Helper()
	return j.sh(`exec python -c "$1"`, source)
}

// locked lists the lock as name==version.
func (j *job) locked() string {
	versions, err := j.cache.Versions(venv.Record{Lock: j.env.Record.Lock})
	require.NoError(j, err)
	var pins []string
	for name, version := range versions {
		pins = append(pins, name+"=="+strings.Fields(version)[0])
	}
	slices.Sort(pins)
	return strings.Join(pins, " ")
}

func (j *job) assertUnmodified() {
	j.Helper()
	changed, err := j.cache.Modified(j.env)
	require.NoError(j, err)
	assert.Empty(j, changed)
}

func (w *world) removeEntries() {
	entries, err := w.cache.Entries()
	require.NoError(w, err)
	for _, entry := range entries {
		require.NoError(w, w.cache.Remove(entry))
	}
}

// snapshot maps each regular file under dir to its text, passing over copies of uv.
func snapshot(t testing.TB, dir string) texts {
	found := texts{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() && info.Size() < 1<<20 {
			var data []byte
			data, err = os.ReadFile(path)
			found[path] = string(data)
		}
		return err
	}))
	return found
}

func assertInvalid(t testing.TB, err error, parts ...string) {
	t.Helper()
	var invalid *spec.InputError
	require.ErrorAs(t, err, &invalid)
	for _, part := range parts {
		assert.Contains(t, err.Error(), part)
	}
}

func await(t testing.TB, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		require.Fail(t, "the event did not come")
	}
}
