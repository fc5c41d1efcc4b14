package venv_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/venv"
	"handcar/venv/indextest"
)

func (w *world) replan(rec venv.Record, req venv.Request, relock bool) venv.Plan {
	w.Helper()
	plan, _, err := w.cache.PlanFromRecord(rec, req, relock)
	require.NoError(w, err)
	return viaJSON(w, plan)
}

// moveToEmptyHome does what an export and an import do.
func (w *world) moveToEmptyHome(rec venv.Record) {
	tree, err := w.cache.Wheels(w.Context(), rec, w.environ, io.Discard)
	require.NoError(w, err)

	exported := w.store
	w.useHome(w.TempDir())
	for _, file := range tree {
		require.Equal(w, file.Content, must(w.store.AddFile(exported.Path(file.SHA256))))
	}
}

func TestAReplayKeepsTheLockAfterNewReleasesAndARefresh(t *testing.T) {
	w := newWorld(t)
	asked := python{With: []string{"beta"}}
	first := w.start(asked)
	env, ready := w.cache.Lookup(w.replan(first.env.Record, w.request(asked), false))
	require.True(t, ready)
	assert.Equal(t, first.env, env)

	w.index.Add(pkg{Name: "alpha", Version: "2.0"}, pkg{Name: "delta", Version: "1.0", Requires: []string{"alpha", "gamma"}})
	req := w.request(asked)
	req.Refresh = true
	w.prepare(w.plan(req))
	again := w.prepare(w.replan(first.env.Record, w.request(asked), false))
	assert.Equal(t, first.env.Record.Lock, again.env.Record.Lock)
	assert.Equal(t, "1.0", again.python("import alpha; print(alpha.__version__)"))

	more := w.prepare(w.replan(first.env.Record, w.request(python{With: []string{"beta", "delta"}}), false))
	assert.Equal(t, "alpha==1.0 beta==1.0 delta==1.0 gamma==1.0", more.locked())
	assert.Equal(t, "1.0", more.python("import alpha, beta, delta; print(alpha.__version__)"))
	newer := w.prepare(w.replan(more.env.Record, w.request(python{With: []string{"alpha>=2"}}), false))
	assert.Equal(t, "alpha==2.0 beta==1.0 delta==1.0 gamma==1.0", newer.locked())
	assert.Contains(t, newer.log, "alpha==2.0 replaces the recorded alpha==1.0")
}

func TestAJobWithoutRequirementsReplaysAndCanGainSome(t *testing.T) {
	w := newWorld(t)
	rec := w.start(python{}).env.Record
	assert.Empty(t, w.prepare(w.replan(rec, w.request(python{}), true)).env.Dir)
	assert.Equal(t, "alpha==1.0", w.prepare(w.replan(rec, w.request(python{With: []string{"alpha"}}), false)).locked())
}

func TestOfflineListsAllThatIsMissingWithoutConnecting(t *testing.T) {
	w := newWorld(t)
	w.index.Add(pkg{Name: "source", Version: "1.0", Sdist: true})
	first := w.start(python{With: []string{"beta", "source"}})
	requests := w.index.Requests()
	offline := w.request(python{})
	offline.Offline = true
	plan := w.replan(first.env.Record, offline, false)

	require.NoError(t, w.cache.Remove(venv.Entry{Dir: first.env.Dir, State: venv.Ready}))
	assert.Empty(t, w.cache.Missing(plan), "uv's cache has the wheels")
	assert.Equal(t, first.locked(), w.prepare(plan).locked())

	w.removeEntries()
	assert.Equal(t, []string{"package alpha==1.0", "package beta==1.0"}, w.cache.Missing(plan))
	_, err := w.try(plan)
	assert.EqualError(t, err, "not available offline: package alpha==1.0, package beta==1.0")
	offline.Python.With = []string{"gamma>=1", "absent"}
	assert.Equal(t, []string{"package gamma>=1", "package absent"}, w.cache.Missing(w.plan(offline)))
	assert.Equal(t, requests, w.index.Requests())
}

func TestExportedWheelsRebuildInAnEmptyHomeWithNoNetworkAndNoUV(t *testing.T) {
	w := newWorld(t)
	w.index.Add(pkg{Name: "source", Version: "1.0", Sdist: true, Requires: []string{"beta"}})
	pkg{Name: "local", Version: "1.0"}.SaveIn(t, filepath.Join(w.project, "wheels"))
	w.write(texts{"pyproject.toml": strings.Replace(declared, `"alpha"`, `"source", "local"`, 1), "src/mine.py": ""})
	asked := python{FindLinks: []string{"wheels"}}
	first := w.start(asked)
	const identity = "import importlib.metadata as m, source_build, local, mine, alpha; print(source_build.ID, m.version('mine'))"
	expected := first.python(identity)
	w.removeEntries()
	require.NoError(t, os.RemoveAll(filepath.Join(w.project, "wheels")))
	w.moveToEmptyHome(first.env.Record)
	require.NoError(t, os.Remove(filepath.Join(w.bin, "uv")))
	w.setenv("PATH=" + w.bin)
	requests := w.index.Requests()
	plan := w.replan(first.env.Record, w.request(asked), false)
	assert.Empty(t, w.cache.Missing(plan))
	again := w.prepare(plan)
	assert.Equal(t, expected, again.python(identity))
	assert.Equal(t, first.env.Record.Lock, again.env.Record.Lock)
	assert.Equal(t, requests, w.index.Requests())

	assert.Empty(t, must(w.cache.Tools(w.project, w.environ)).UV, "the archive's uv serves no other job")
	_, ready := w.cache.Lookup(first.plan)
	assert.False(t, ready, "nor do its packages")
}

func TestAWheelThatChangedOnTheIndexIsRefused(t *testing.T) {
	w := newWorld(t)
	rec := w.start(python{With: []string{"alpha"}}).env.Record
	w.index.Add(pkg{Name: "alpha", Version: "1.0", Files: texts{"alpha.py": "swapped = True"}})
	_, err := w.cache.Wheels(t.Context(), rec, w.environ, io.Discard)
	assert.ErrorContains(t, err, "but the lock has")
	w.removeEntries()
	_, err = w.try(w.replan(rec, w.request(python{}), false))
	assert.ErrorContains(t, err, "mismatch")
}

func TestAnotherPlatformNeedsARelockWhichKeepsTheVersions(t *testing.T) {
	w := newWorld(t)
	w.index.Add(pkg{Name: "torch", Version: "2.0+cu128", Requires: []string{"gamma", "alpha"}})
	w.write(texts{"requirements.txt": "torch\n"})
	rec := w.start(python{}).env.Record
	rec.Platform = "plan9-mips"
	_, _, err := w.cache.PlanFromRecord(rec, w.request(python{}), false)
	assertInvalid(t, err, "plan9-mips", "--relock")

	w.write(texts{"requirements.txt": "edited since\n"})
	here := indextest.Start(t)
	here.Add(pkg{Name: "torch", Version: "2.0", Requires: []string{"alpha"}}, pkg{Name: "torch", Version: "3.0"},
		pkg{Name: "alpha", Version: "1.0"}, pkg{Name: "alpha", Version: "2.0"})
	plan, notices, err := w.cache.PlanFromRecord(rec, w.request(python{IndexURLs: []string{here.URL}}), true)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(notices, "\n"), "plan9-mips")
	assert.Equal(t, "alpha==1.0 torch==2.0", w.prepare(plan).locked())
}
