package venv_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const inTreeBackend = "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n"

// generator is a build backend. It joins csrc/*.c into src/mine/table.txt, and gives each build an ID.
const generator = `import glob, os, subprocess, uuid, zipfile
def metadata():
    tag = subprocess.check_output(["git", "describe", "--tags"], text=True).strip() if os.path.exists("use-git") else "4.5"
    return "mine-%s.dist-info" % tag, "Metadata-Version: 2.1\nName: mine\nVersion: %s\nRequires-Dist: %s\n" % (tag, open("needs.list").read())
def prepare_metadata_for_build_editable(out, config_settings=None):
    info, text = metadata()
    os.makedirs(out + "/" + info)
    open(out + "/" + info + "/METADATA", "w").write(text)
    return info
def build_editable(out, config_settings=None, metadata_directory=None):
    table = "".join(open(path).read() for path in sorted(glob.glob("csrc/*.c"))) + os.environ.get("MINE_FLAVOUR", "")
    assert "broken" not in table, "this does not compile"
    open("src/mine/table.txt", "w").write(table + " " + uuid.uuid4().hex)
    info, text = metadata()
    name = info[:-len(".dist-info")] + "-py3-none-any.whl"
    with zipfile.ZipFile(out + "/" + name, "w") as wheel:
        wheel.writestr("mine.pth", os.path.abspath("src") + "\n" + os.path.abspath("elsewhere"))
        wheel.writestr(info + "/METADATA", text)
        wheel.writestr(info + "/entry_points.txt", "[console_scripts]\nmine = mine:main\n")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "/RECORD", "")
    return name
`

func mineSaying(word string) string {
	return "import pathlib\ndef main(): print('" + word + "', (pathlib.Path(__file__).parent / 'table.txt').read_text())\n"
}

func (w *world) writeGenerated() {
	w.write(texts{
		"requirements.txt": "-e .\n", "setup.py": "", "pyproject.toml": inTreeBackend, "backend.py": generator,
		"csrc/a.c": "A", "src/mine/__init__.py": mineSaying("first"), "elsewhere/other.py": "", "config.yaml": "", "needs.list": "gamma",
	})
}

// built returns the table that the job's package has, and the ID of its build.
func (j *job) built() (table, id string) {
	words := strings.Fields(j.sh("mine"))
	return words[1], words[2]
}

func (w *world) git(script string) {
	command := exec.Command("sh", "-ec", "commit() { git add -A; git -c user.name=a -c user.email=a@localhost commit -qm next; }; "+script)
	command.Dir, command.Env = w.project, w.environ
	output, err := command.CombinedOutput()
	require.NoError(w, err, "%s", output)
}

func TestAJobHasWhatAnEditableInstallWouldGive(t *testing.T) {
	w := newWorld(t)
	w.writeGenerated()
	before := snapshot(t, w.project)
	j := w.start(python{})
	assert.Equal(t, "gamma==1.0", j.locked())
	assert.Regexp(t, "^first A ", j.sh("mine"))
	assert.Equal(t, "4.5 "+filepath.Join(j.code, "elsewhere/other.py"), j.python("import importlib.metadata as m, other; print(m.version('mine'), other.__file__)"))
	assert.Equal(t, []string{filepath.Join(j.code, "src/mine/table.txt")}, j.overlay.Generated)
	assert.Empty(t, j.overlay.Installed(j.env.Record))
	assert.Equal(t, before, snapshot(t, w.project))
}

func TestABuildIsRepeatedOnlyWhenWhatItReadChanges(t *testing.T) {
	w := newWorld(t)
	w.writeGenerated()
	_, first := w.start(python{}).built()

	w.write(texts{"src/mine/__init__.py": mineSaying("second"), "src/mine/new.py": "", "config.yaml": "lr: 1", "notes.txt": ""})
	plan := w.plan(w.request(python{}))
	_, ready := w.cache.Ready(plan, w.project, w.environ)
	assert.True(t, ready)
	assert.Equal(t, "second A "+first, w.prepare(plan).sh("mine"))

	for _, step := range []struct {
		change func()
		table  string
	}{
		{func() { w.write(texts{"csrc/a.c": "a"}) }, "a"},
		{func() { w.write(texts{"csrc/b.c": "B"}) }, "aB"},
		{func() { w.setenv("MINE_FLAVOUR=!") }, "aB!"},
		{func() { require.NoError(t, os.Remove(filepath.Join(w.project, "csrc/a.c"))) }, "B!"},
	} {
		step.change()
		table, _ := w.start(python{}).built()
		assert.Equal(t, step.table, table)
	}
}

func TestAPackagesVersionFollowsTheTags(t *testing.T) {
	w := newWorld(t)
	w.writeGenerated()
	w.git("touch use-git; git init -q; commit; git tag 1.0")
	const version = "import importlib.metadata as m; print(m.version('mine'))"
	first := w.start(python{})
	assert.Equal(t, "1.0", first.python(version))
	w.write(texts{"src/mine/__init__.py": mineSaying("edited")})
	assert.Equal(t, first.env.Record.Local, w.start(python{}).env.Record.Local, "the build did not ask about uncommitted changes")
	w.git("commit; git tag 2.0")
	assert.Equal(t, "2.0", w.start(python{}).python(version))
}

func TestABuildThatFailsStopsAJobThatUsesThePackage(t *testing.T) {
	w := newWorld(t)
	w.writeGenerated()
	w.write(texts{"csrc/a.c": "broken"})
	_, err := w.try(w.plan(w.request(python{})))
	require.ErrorContains(t, err, "building the package in "+w.project)
	assert.ErrorContains(t, err, "this does not compile")

	w.write(texts{"requirements.txt": "alpha\n"})
	j := w.start(python{})
	assert.Contains(t, strings.Join(j.env.Notices, "\n"), "this does not compile")
	j.python("import mine, alpha")

	w.write(texts{"csrc/a.c": "mended"})
	w.start(python{})
	w.write(texts{"csrc/a.c": "broken"})
	_, err = w.try(w.plan(w.request(python{})))
	assert.ErrorContains(t, err, "this does not compile", "it has been built before")
}

func TestAJobHasTheDependenciesThatItsPackageNowComputes(t *testing.T) {
	w := newWorld(t)
	w.writeGenerated()
	for _, name := range []string{"gamma", "alpha", "gamma", "alpha"} {
		w.write(texts{"needs.list": name})
		plan := w.plan(w.request(python{}))
		_, ready := w.cache.Ready(plan, w.project, w.environ)
		assert.False(t, ready)
		assert.Equal(t, name+"==1.0", w.prepare(plan).locked())
		_, ready = w.cache.Ready(plan, w.project, w.environ)
		assert.True(t, ready)
	}
}

func TestAnExportedJobKeepsTheBuildOfItsPackage(t *testing.T) {
	w := newWorld(t)
	w.writeGenerated()
	first := w.start(python{})
	w.moveToEmptyHome(first.env.Record)
	w.setenv("MINE_FLAVOUR=!")
	assert.Equal(t, first.sh("mine"), w.prepare(w.replan(first.env.Record, w.request(python{}), false)).sh("mine"))
}

func TestAScriptThatIsOnlyNamedSetupIsNotRun(t *testing.T) {
	w := newWorld(t)
	w.write(texts{"setup.py": "raise SystemExit('downloads the data')", "setup.cfg": "[flake8]\nmax-line-length = 100\n"})
	_, ready := w.cache.Ready(w.plan(w.request(python{})), w.project, w.environ)
	assert.True(t, ready)
}
