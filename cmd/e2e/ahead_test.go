package e2e

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/gpu/gputest"
	"handcar/runner/standby"
	"handcar/store"
	"handcar/venv/indextest"
)

// awaitStandby returns the supervisor whose interpreters are ready, or nothing if they were declined.
func (s *sandbox) awaitStandby() (ready standby.Entry, declined string) {
	s.t.Helper()
	s.eventually("the imports have ended", func() bool {
		for _, entry := range standby.List(store.Home(s.home)) {
			if entry.Ready {
				ready = entry
			}
		}
		declined = standby.LastDeclined(store.Home(s.home)).Why
		return ready.Ready || declined != ""
	})
	return ready, declined
}

// observed is all that a run showed, less what differs between any two jobs.
type observed struct {
	job                  store.Job
	log, state, unseeded string
}

func (s *sandbox) observe(name string) observed {
	o := observed{job: s.get(name)}
	read := func(pattern string) (text string) {
		paths, _ := filepath.Glob(filepath.Join(o.job.OutputDir, pattern))
		for _, path := range paths {
			text += s.read(path)
		}
		return text
	}
	own := regexp.MustCompile(name + `|(ATTEMPT_ID\W+)\w+|(127\.0\.0\.1:|_PORT\W+)\d+|/tmp\w{8}\b|0x[0-9a-f]+|\[Gloo\] Rank .*\n`)
	o.log, o.state = own.ReplaceAllString(s.ok("logs", name), "$1$2"), own.ReplaceAllString(read("state-*"), "$1$2")
	o.unseeded = read("unseeded")
	return o
}

// runAttached returns what the run showed, however it ended.
func (s *sandbox) runAttached(args ...string) observed {
	s.finish(s.command(append([]string{"run"}, args...)...))
	return s.observe(s.list()[0].Name)
}

func (s *sandbox) assertSameRun(cold, ahead observed) {
	s.t.Helper()
	assert.Equal(s.t, store.ColdStart, cold.job.Start.Kind)
	assert.Equal(s.t, []any{cold.job.Status, cold.job.Message}, []any{ahead.job.Status, ahead.job.Message})
	assert.Equal(s.t, cold.log, ahead.log)
	assert.Equal(s.t, cold.state, ahead.state)
	for i, number := range strings.Fields(cold.unseeded) {
		assert.NotEqual(s.t, number, strings.Fields(ahead.unseeded)[i], "unseeded number %d", i)
	}
}

// sandboxWithLibrary has an installed package, lib, with this source.
func sandboxWithLibrary(s *sandbox, source string) *sandbox {
	s.serveIndex().Add(indextest.Package{Name: "lib", Version: "1.0", Files: map[string]string{"lib/__init__.py": "import os\n" + source + "\n"}})
	s.write("requirements.txt", "lib\n")
	s.write("observe.py", s.read(repository, "testdata", "ahead", "observe.py"))
	return s
}

const observing = "\nfrom observe import observe\nobserve(__import__('random').random(), hash('text'))\n"

func TestAwkwardScriptsRunTheSameWhetherImportedAheadOrCold(t *testing.T) {
	t.Parallel()
	type edits = map[string]string
	for name, c := range map[string]struct {
		library, script string
		// edits come between the runs. why is part of the reason for a cold start, if there must be one.
		edits edits
		why   string
	}{
		"an edit": {library: "import random; HERE = os.getcwd(), os.environ['HANDCAR_JOB'], os.get_terminal_size()",
			edits: edits{"train.py": "# new\n\nimport lib\nimport json\nprint(lib.HERE)" + observing, "new.py": ""}},
		"output and warnings": {library: "import warnings; print('hello'); warnings.warn('old', DeprecationWarning, 2)"},
		"a warning's line moves": {library: "import warnings; warnings.warn('old', DeprecationWarning, 2)",
			edits: edits{"train.py": "\nimport lib" + observing}, why: "first lines"},
		"a traceback":        {edits: edits{"train.py": "import lib\ndef f(): 1 / 0\nf()"}},
		"exit handlers":      {library: "import atexit; atexit.register(print, 'bye')", script: "'''Doc.'''\nfrom lib import *\nraise SystemExit(3)"},
		"spawned workers":    {library: "import multiprocessing as mp", script: "import lib\nif __name__ == '__main__':\n p = lib.mp.get_context('spawn').Process(target=print, args=[1]); p.start(); p.join()"},
		"the project's code": {script: "import lib\nimport model\nimport csv" + observing, edits: edits{"model.py": "print('edited')"}},
		"a syntax error":     {library: "print('hello')", edits: edits{"train.py": "import lib\nif"}, why: "SyntaxError"},
		"a variable set first": {library: "print(os.environ.get('MODE'))",
			edits: edits{"train.py": "import os\nos.environ['MODE'] = 'x'\nimport lib"}, why: "leading imports"},
		"a shadowed module":  {library: "import colorsys", edits: edits{"colorsys.py": "print('mine')"}, why: "colorsys.py"},
		"a shadowed package": {edits: edits{"lib/__init__.py": "print('mine')"}, why: "/lib,"},
		"an optional module": {library: "import importlib.util; print(bool(importlib.util.find_spec('extra')))", edits: edits{"extra.py": ""}, why: "extra.py"},
		"a settings file":    {library: "print(open('settings').read())", edits: edits{"settings": "new"}, why: "settings"},
		"a file in the home": {library: "print(os.path.exists(os.path.expanduser('~/rc')))", edits: edits{"../user/rc": ""}, why: "/rc,"},
		"a listing":          {library: "print(sorted(os.listdir()))", edits: edits{"more": ""}, why: "has changed"},
		"a plug-in":          {library: "import model", why: "run model.py"},
		"an output":          {library: "open('made', 'w').close()", why: "write to made"},
		"a thread":           {library: "import threading, time; threading.Thread(target=time.sleep, args=[600], daemon=True).start()", why: "thread"},
		"a program":          {library: "import subprocess; subprocess.run(['ls'])", why: "program ls"},
		"a lazy name":        {library: "def __getattr__(name):\n if name != 'old': raise AttributeError\n print('old')", script: "from lib import old", why: "each time"},
		"a failing import":   {library: "raise OSError('no')", why: "OSError"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sandboxWithLibrary(newSandbox(t), c.library)
			s.write("train.py", cmp.Or(c.script, "import lib"+observing))
			s.write("model.py", "print('first')")
			s.write("settings", "old")
			s.runAttached("train.py")
			_, declined := s.awaitStandby()
			for path, text := range c.edits {
				s.write(path, text)
			}
			ahead := s.runAttached("train.py")
			s.ok("config", "set", "import-ahead", "off")
			s.assertSameRun(s.runAttached("train.py"), ahead)
			if why := declined + ahead.job.Start.Why; c.why == "" {
				assert.Equal(t, store.ImportedAhead, ahead.job.Start.Kind, why)
			} else {
				assert.Equal(t, store.ColdStart, ahead.job.Start.Kind)
				assert.Contains(t, why, c.why)
			}
		})
	}
}

func TestARunThatDiffersFromTheLastStartsCold(t *testing.T) {
	t.Parallel()
	s := sandboxWithLibrary(newSandbox(t), "MODE = os.environ.get('MODE')")
	s.write("train.py", "import lib, sys\nprint(lib.MODE, sys.argv[1:], sys.stdin.read())")
	startOf := func(want string, r result) string {
		assert.Equal(t, want, r.stdout, r.stderr)
		kind := s.list()[0].Start.Kind
		s.eventually("the next run is stood by for", func() bool {
			entries := standby.List(store.Home(s.home))
			return len(entries) == 1 && entries[0].Ready && entries[0].After == s.list()[0].ID
		})
		return kind
	}
	assert.Equal(t, store.ColdStart, startOf("None [] \n", s.exits(0, "run", "train.py")))
	assert.Equal(t, store.ImportedAhead, startOf("None [] \n", s.exits(0, "run", "train.py")))
	assert.Equal(t, store.ColdStart, startOf("None [] a\n", s.piped("a", "run", "train.py")))
	assert.Equal(t, store.ImportedAhead, startOf("None [] b\n", s.piped("b", "run", "train.py")))
	assert.Equal(t, store.ColdStart, startOf("e [] b\n", s.piped("b", "run", "-e", "MODE=e", "train.py")))
	assert.Equal(t, store.ColdStart, startOf("e ['1'] b\n", s.piped("b", "run", "-e", "MODE=e", "train.py", "1")))
	s.setenv("OTHER", "set")
	assert.Equal(t, store.ColdStart, startOf("e ['1'] b\n", s.piped("b", "run", "-e", "MODE=e", "train.py", "1")))

	assert.Regexp(t, `(?m)^import-ahead +ok +waiting for the next run of .*train.py`, s.ok("doctor"))
	s.ok("delete", s.list()[0].Name)
	s.eventually("no process is left", func() bool { return !slices.ContainsFunc(s.allPIDs(), s.showsOwnHome) })
	folders, err := store.Home(s.home).JobFolders()
	require.NoError(t, err)
	assert.Len(t, folders, len(s.list()))
}

func TestTheNextJobInTheQueueImportsAheadWithoutItsGPU(t *testing.T) {
	t.Parallel()
	s := sandboxWithLibrary(sandboxOn(t, gputest.New(t, 2)), `import ctypes
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
native = lambda: getenv(b"CUDA_VISIBLE_DEVICES").decode()
AT_IMPORT = native()`)
	s.write("train.py", "import lib, time\nprint([lib.AT_IMPORT, lib.native()], flush=True)\ntime.sleep(600)")
	s.startHeld("other", "--gpus", "1", "--cpus", "1")
	s.devicesOf("other")
	s.ok("run", "-d", "--name", "first", "--gpus", "1", "train.py")
	// While first prepares it holds no GPU, and a job that was ready sooner would take it.
	s.awaitLogged("first", "node-0", "['1', '1']")
	s.ok("run", "-d", "--name", "next", "--gpus", "1", "train.py")
	s.eventually("next is stood by for", func() bool { entry, _ := s.awaitStandby(); return entry.Job.Name == "next" })
	assert.Equal(t, store.Queued, s.get("next").Status)
	s.ok("stop", "other")
	s.awaitLogged("next", "node-0", "['', '0']")
	job := s.await("next", store.Running)
	assert.Equal(t, store.ImportedAhead, job.Start.Kind)

	// It is recovered as any other job is.
	s.killSupervisor("next")
	assert.Equal(t, store.ReasonSupervisorLost, s.get("next").Reason)
	assert.False(t, isRunning(job.Step("node-0").PID))
}

func TestAJobRunsInItsOwnFolderThoughItsStandbyWasKilledWhileImporting(t *testing.T) {
	t.Parallel()
	s := sandboxWithLibrary(newSandbox(t), `import time
if not os.path.exists(os.environ["MARK"]):
    open(os.environ["MARK"], "w").write(str(os.getppid()))
    time.sleep(600)`)
	s.write("train.py", "import lib\nprint(open('data.bin').read())")
	s.write(".gitignore", "data.bin")
	s.write("data.bin", "whole")
	release := s.startHeld("first", "--cpus", "4")
	s.ok("run", "-d", "--name", "next", "-e", "MARK="+s.outside("mark"), "train.py")
	supervisor, err := strconv.Atoi(s.awaitFile(s.outside("mark")))
	require.NoError(t, err)
	s.killProcess(supervisor)
	release()
	s.ok("wait", "next")
	assert.Equal(t, "whole\n", s.ok("logs", "next"))
	s.eventually("no process is left", func() bool { return !slices.ContainsFunc(s.allPIDs(), s.showsOwnHome) })
}

func TestAPythonThatSkipsItsSiteNeverRunsTheScriptAhead(t *testing.T) {
	t.Parallel()
	s := sandboxWithLibrary(newSandbox(t), "")
	s.write("train.py", "import sys\nopen(sys.argv[1], 'a').write('ran ')")
	s.ok("run", "--", "python", "-S", "train.py", s.outside("account"))
	s.eventually("no process is left", func() bool { return !slices.ContainsFunc(s.allPIDs(), s.showsOwnHome) })
	assert.Equal(t, "ran ", s.read(s.outside("account")))
}

func TestImportsThatLoadTheDriverRunAgainWithTheirGPUVisible(t *testing.T) {
	t.Parallel()
	s := sandboxWithLibrary(sandboxOn(t, gputest.New(t, 1)), `import ctypes, mmap
driver = open(os.path.expanduser("~/libcuda.so.1"), "rb")
loaded = mmap.mmap(driver.fileno(), 0, prot=mmap.PROT_READ)
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
print(getenv(b"CUDA_VISIBLE_DEVICES"))`)
	s.write("../user/libcuda.so.1", "driver")
	s.write("train.py", "import lib")
	cold := s.runAttached("train.py")
	s.awaitStandby()
	ahead := s.runAttached("train.py")
	assert.Equal(t, store.Start{Kind: store.ImportedAhead}, ahead.job.Start)
	s.assertSameRun(cold, ahead)
	assert.Equal(t, "b'0'\n", ahead.log)
}
