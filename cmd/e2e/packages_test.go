package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
	"handcar/venv/indextest"
)

const printAlpha = "import alpha; print(alpha.__version__)"

func TestTheRunSaysWhereItsRequirementsCameFrom(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	index := s.serveIndex()
	for version := 2; version <= 4; version++ {
		index.Add(indextest.Package{Name: "alpha", Version: fmt.Sprint(version, ".0")})
	}
	expect := func(source, version string, flags ...string) {
		t.Helper()
		r := s.exits(0, append(append([]string{"run"}, flags...), "train.py")...)
		assert.Equal(t, version+"\n", r.stdout)
		assert.Regexp(t, "requirements from .*"+source, r.stderr)
	}
	s.write("train.py", printAlpha)
	s.write("requirements.txt", "\ufeff# pinned\r\nalpha==1.0\r\n")
	expect("requirements.txt", "1.0")
	s.write("pyproject.toml", "[project]\nname = 'mine'\nversion = '1'\ndependencies = ['alpha==2.0']\n")
	expect("pyproject.toml", "2.0")
	s.write("train.py", "# /// script\n# dependencies = ['alpha==3.0']\n# ///\n"+printAlpha)
	expect("train.py", "3.0")
	expect("other.txt", "4.0", "-r", s.write("other.txt", "alpha==4.0"))
}

func TestAnEnvironmentIsBuiltOnceAndItsLockHoldsUntilARefresh(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	index := s.serveIndex()
	// Each build of this source gives a module with another ID.
	index.Add(indextest.Package{Name: "built", Version: "1.0", Sdist: true})
	s.write("requirements.txt", "alpha\nbuilt\n")
	s.write("train.py", "import built_build; print(built_build.ID); "+printAlpha)
	downloading, resume := index.Stall()
	s.ok("run", "-d", "--name", "builder", "train.py")
	s.eventually("a download is held", isClosed(downloading))
	for _, name := range []string{"second", "third"} {
		s.ok("run", "-d", "--name", name, "train.py")
		s.awaitLogged(name, "venv", "waiting for another job")
	}
	resume()
	s.ok("wait", "builder", "second", "third")
	first := s.ok("logs", "builder")
	assert.Equal(t, first+first, s.ok("logs", "second")+s.ok("logs", "third"))

	index.Add(indextest.Package{Name: "alpha", Version: "2.0"})
	withUV := s.getenv("PATH")
	s.setenv("PATH", strings.TrimPrefix(withUV, indextest.UVDir(t)+":"))
	requests := index.Requests()
	assert.Equal(t, first, s.ok("run", "--name", "cached", "train.py"))
	assert.Equal(t, requests, index.Requests())
	assert.Zero(t, new(s.get("cached")).Step("venv").PID)

	s.setenv("PATH", withUV)
	assert.Regexp(t, `\n2\.0\n$`, s.ok("run", "--refresh", "train.py"))
}

func isClosed(channel <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-channel:
			return true
		default:
			return false
		}
	}
}

func TestAKilledOrFailedBuildIsFollowedByACleanOne(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	index := s.serveIndex()
	s.write("requirements.txt", "alpha")
	s.write("train.py", printAlpha)
	index.Fail(true)
	assert.Contains(t, s.exits(1, "run", "train.py").stderr, "venv failed")
	index.Fail(false)

	downloading, resume := index.Stall()
	s.ok("run", "-d", "--name", "killed", "train.py")
	s.eventually("a download is held", isClosed(downloading))
	require.NoError(t, syscall.Kill(new(s.awaitStepRunning("killed", "venv")).Step("venv").PID, syscall.SIGKILL))
	assert.Equal(t, "venv", s.await("killed", store.Failed).FailedStep)
	resume()
	assert.Equal(t, "1.0\n", s.ok("run", "train.py"))
}

func TestASrcLayoutRunsThePackageAsItWasSubmitted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	s.write("pyproject.toml", "[project]\nname = 'mine'\nversion = '1'\ndependencies = ['alpha']\n[project.scripts]\nmine = 'mine:main'\n")
	source := func(word string) { s.write("src/mine/__init__.py", "import alpha\ndef main(): print('"+word+"')") }
	source("first")
	assert.Equal(t, "first\n", s.ok("run", "--", "python", "-c", "import mine; mine.main()"))
	source("second")
	s.ok("run", "-d", "--name", "job", "--suspend", "--", "mine")
	source("third")
	s.ok("resume", "job")
	assert.Equal(t, "second\n", s.ok("logs", "-f", "job"))
	assert.JSONEq(t, "[]", s.ok("outputs", "job", "-o", "json"))
}

func TestWhatAJobInstallsWithPipIsItsOwn(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	index := s.serveIndex()
	s.write("requirements.txt", "alpha")
	s.write("show.py", printAlpha+"; import importlib.util as u; print(bool(u.find_spec('beta')))")
	assert.Equal(t, "1.0\nFalse\n", s.ok("run", "show.py"))
	index.Add(indextest.Package{Name: "alpha", Version: "2.0"})
	assert.Equal(t, "2.0\nTrue\n", s.ok("run", "--", "sh", "-c", "pip install alpha==2.0 beta >pip.log 2>&1 && python show.py"))
	assert.Equal(t, "1.0\nFalse\n", s.ok("run", "show.py"))
}

func TestABaseEnvironmentIsLayeredOverAndLeftUnchanged(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	base, site := s.newBase()
	require.NoError(t, os.WriteFile(filepath.Join(site, "from_base.py"), nil, 0o644))
	before := contentsUnder(t, base)

	assert.Equal(t, "1.0\n", s.ok("run", "--base-env", base, "--with", "alpha", "--", "python", "-c", "import from_base; "+printAlpha))
	assert.Equal(t, before, contentsUnder(t, base))
}

func (s *sandbox) newBase() (base, site string) {
	base = s.outside("base")
	require.Zero(s.t, s.finish(s.program(filepath.Join(pythonDir, "python3"), "-m", "venv", "--without-pip", base)).code)
	sites, _ := filepath.Glob(filepath.Join(base, "lib", "python*", "site-packages"))
	require.Len(s.t, sites, 1)
	return base, sites[0]
}

func TestDiffSeesTheBasesPackagesAndThoseThatAJobInstalled(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	index := s.serveIndex()
	base, site := s.newBase()
	require.NoError(t, os.Mkdir(filepath.Join(site, "torch-2.1.dist-info"), 0o755))
	s.ok("run", "--name", "before", "--base-env", base, "--", "pip", "install", "alpha")
	s.ok("run", "-d", "--suspend", "--name", "waiting", "--base-env", base, "--", "touch", "trained")

	require.NoError(t, os.Rename(filepath.Join(site, "torch-2.1.dist-info"), filepath.Join(site, "torch-2.2.dist-info")))
	index.Add(indextest.Package{Name: "alpha", Version: "2.0"})
	assert.Contains(t, s.exits(0, "rerun", "before", "--name", "after").stderr, "torch was 2.1 and is 2.2")
	s.ok("export", "before", "--to", s.outside("before.tar"))
	s.ok("delete", "before")
	s.ok("import", s.outside("before.tar"))
	assert.Regexp(t, `(?s)alpha.*1\.0.*2\.0.*torch.*2\.1.*2\.2`, s.finish(s.command("diff", "before", "after")).stdout)

	s.ok("resume", "waiting")
	assert.Contains(t, s.await("waiting", store.Failed).Message, "torch was 2.1 and is 2.2")
	s.ok("rerun", "waiting")
}

func TestUVRunAndPoetryRunUseTheJobsEnvironment(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex().Add(indextest.Package{Name: "alpha", Version: "2.0"})
	s.write("pyproject.toml", "[project]\nname = 'mine'\nversion = '1'\ndependencies = ['alpha']\n")
	s.write("train.py", printAlpha)
	s.write("own.py", "# /// script\n# dependencies = ['alpha==1.0']\n# ///\n"+printAlpha)
	for _, arguments := range [][]string{
		{"--with", "alpha==1.0", "--", "uv", "run", "--frozen", "train.py"},
		{"--with", "alpha==1.0", "--", "poetry", "run", "python", "train.py"},
		{"--with", "alpha==1.0", "--", "sh", "-c", "uv run -q train.py"},
		{"--", "uv", "run", "--with", "alpha==1.0", "-m", "train"},
		{"--", "uv", "run", "own.py"},
	} {
		assert.Equal(t, "1.0\n", s.ok(append([]string{"run"}, arguments...)...), arguments)
	}
	assert.Contains(t, s.exits(2, "run", "--", "uv", "run", "--all-extras", "train.py").stderr, "--all-extras")
}

func TestEditableCodeOutsideTheProjectIsAsItWasAtSubmit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	base, site := s.newBase()
	write := func(word string) {
		for _, name := range []string{"required", "based"} {
			require.NoError(t, os.MkdirAll(s.outside(name), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(s.outside(name), name+".py"), []byte("print('"+word+"')"), 0o644))
		}
	}
	write("submitted")
	require.NoError(t, os.WriteFile(filepath.Join(s.outside("required"), "pyproject.toml"), []byte("[project]\nname = 'required'\nversion = '1'\n"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(site, "based.pth"), []byte(s.outside("based")), 0o644))
	s.write("requirements.txt", "-e "+s.outside("required"))
	s.write("train.py", "import required, based")
	s.ok("run", "-d", "--suspend", "--name", "job", "--base-env", base, "train.py")
	write("edited")
	s.ok("resume", "job")
	assert.Equal(t, "submitted\nsubmitted\n", s.ok("logs", "-f", "job"))
	assert.Equal(t, "submitted\nsubmitted\n", s.ok("rerun", "job"))
	assert.Equal(t, "edited\nedited\n", s.ok("run", "--name", "later", "--base-env", base, "train.py"))
	assert.Contains(t, s.finish(s.command("diff", "job", "later")).stdout, "based.py")

	s.ok("export", "job", "--to", s.outside("job.tar"))
	require.NoError(t, os.RemoveAll(s.outside("required")))
	other := newSandbox(t)
	other.ok("import", s.outside("job.tar"))
	assert.Equal(t, "submitted\nsubmitted\n", other.ok("rerun", "job", "--offline"))
}

func TestWhatAPackagesBuildGivesIsNoOutputAndTravelsInAnExport(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	for path, text := range (indextest.Package{Name: "mine", Version: "1.0"}).Source() {
		s.write(path, text)
	}
	s.write("backend.py", s.read(s.dir, "backend.py")+"\ndef build_editable(out, *_, **__):\n    open('generated.py', 'w').write('ID = %r' % uuid.uuid4().hex)\n    return build_wheel(out)\n")
	s.write("setup.py", "")
	s.write("train.py", "import generated; print(generated.ID)")
	first := s.ok("run", "--name", "first", "train.py")
	assert.JSONEq(t, "[]", s.ok("outputs", "first", "-o", "json"))
	s.write("train.py", "import generated; print(generated.ID) # edited")
	assert.Equal(t, first, s.ok("run", "--name", "second", "train.py"))
	assert.Equal(t, "cached", new(s.get("second")).Step("venv").Message)

	s.ok("export", "first", "--to", s.outside("first.tar"))
	other := newSandbox(t)
	other.ok("import", s.outside("first.tar"))
	assert.Equal(t, first, other.ok("rerun", "first", "--offline"))
}
