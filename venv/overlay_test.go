package venv_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var tool = pkg{Name: "tool", Version: "1.0", Scripts: texts{"tool": "tool:main"}, Files: texts{
	"tool.py": "import multiprocessing, sys\n" +
		"def main():\n" +
		"    if sys.argv[1] == 'spawn':\n" +
		"        child = multiprocessing.get_context('spawn').Process(target=print, args=['spawned'])\n" +
		"        child.start(); child.join()\n" +
		"    else: print(sys.prefix, sys.argv[1])\n",
	"tool.pth":                          "import sys; sys.tool_hook = 'ran'\n",
	"tool-1.0.data/scripts/native":      "#!/bin/sh\necho native\n",
	"tool-1.0.data/data/share/tool/map": "data",
}}

func TestCommandsOfSharedPackagesRunInTheJobsVirtualenv(t *testing.T) {
	w := newWorld(t)
	w.index.Add(tool)
	j := w.start(python{With: []string{"tool"}})
	assert.Equal(t, j.overlay.Dir+" a b", j.sh("tool 'a b'"))
	assert.Equal(t, j.overlay.Dir+" x", j.sh(`python "$(command -v tool)" x`))
	assert.Equal(t, "spawned", j.sh("tool spawn"))
	assert.Equal(t, "native", j.sh("native"))
	assert.Equal(t, "ran data", j.python("import sys; print(sys.tool_hook, open(sys.prefix + '/share/tool/map').read())"))
	j.assertUnmodified()
}

func TestLargeDataFoldersAreUnderTheJobsPrefix(t *testing.T) {
	w := newWorld(t)
	members := texts{"lab-1.0.data/data/share/jupyter/kernels/spec": "small"}
	for i := range 100 {
		members[fmt.Sprint("lab-1.0.data/data/share/jupyter/templates/", i)] = "large"
	}
	w.index.Add(pkg{Name: "lab", Version: "1.0", Files: members}, pkg{Name: "kernel", Version: "1.0", Files: texts{"kernel-1.0.data/data/share/jupyter/kernels/own": "own"}})
	j := w.start(python{With: []string{"lab"}})
	assert.Equal(t, "smalllargeown", j.sh(`pip install -q kernel; cd "$VIRTUAL_ENV/share/jupyter"; cat kernels/spec templates/99 kernels/own`))
	j.assertUnmodified()
}

func TestWhatAJobInstallsIsItsOwnAndSurvivesARetry(t *testing.T) {
	w := newWorld(t)
	w.useHome(t.TempDir())
	w.index.Add(tool)
	j := w.start(python{With: []string{"tool", "alpha"}})
	newer := tool
	newer.Version, newer.Files = "2.0", texts{"tool.py": "def main(): print('newer')", "tool-2.0.data/scripts/native": "#!/bin/sh\necho newer\n"}
	w.index.Add(newer, pkg{Name: "alpha", Version: "2.0"})
	j.sh("pip install -q tool==2.0; uv pip install -q beta")
	j.assertUnmodified()

	w.removeEntries()
	env := w.prepare(j.plan).env
	_, err := w.cache.Overlay(env, j.plan, j.overlay.Dir, j.code)
	require.NoError(t, err)
	assert.Equal(t, "newer\nnewer", j.sh("tool; native"))
	assert.Equal(t, "1.0", j.python("import beta, alpha; print(alpha.__version__)"))
	assert.Equal(t, "native\nNone", w.prepare(j.plan).sh(`native; python -c 'import importlib.util as u; print(u.find_spec("beta"))'`))
}

func TestSharedPackagesAreCompiledOnceEvenWhenBytecodeIsOff(t *testing.T) {
	w := newWorld(t)
	w.write(texts{"pyproject.toml": declared, "mine.py": ""})
	first := w.start(python{})
	first.python("import alpha, mine")
	assert.NoDirExists(t, filepath.Join(first.code, "__pycache__"))
	assert.Regexp(t, `alpha/__pycache__/\S+ matches`, w.start(python{}).sh("python -v -c 'import alpha' 2>&1"))
	first.assertUnmodified()
}

func TestTheProjectsPackageIsTheJobsCopy(t *testing.T) {
	w := newWorld(t)
	w.index.Add(pkg{Name: "mine", Version: "9.0"}, pkg{Name: "plugin", Version: "1.0", Requires: []string{"mine"}})
	project := "[project]\nname = \"mine\"\ndynamic = [\"version\"]\ndependencies = [\"alpha\"]\n[project.scripts]\nmine = \"mine:main\"\n"
	source := func(word string) string { return "__version__ = '0.3'\ndef main(): print('" + word + "')\n" }
	w.write(texts{"pyproject.toml": project, "src/mine/__init__.py": source("first"), "editable.txt": "-e .\nplugin\n"})
	first := w.start(python{})
	w.write(texts{"src/mine/__init__.py": source("second")})
	second := w.start(python{})
	assert.Equal(t, first.env.Dir, second.env.Dir)
	assert.Equal(t, "first", first.sh("mine"))
	assert.Equal(t, "second", second.sh("mine"))
	assert.Equal(t, "0.3", second.python("import importlib.metadata as m; print(m.version('mine'))"))
	assert.Equal(t, "second", w.start(python{With: []string{"plugin"}}).sh("mine"), "not the released copy")

	editable := w.start(python{Requirements: []string{"editable.txt"}})
	assert.Equal(t, "alpha==1.0 plugin==1.0", editable.locked())
	assert.Equal(t, filepath.Join(editable.code, "src/mine/__init__.py"), editable.python("import mine; print(mine.__file__)"))
}

func TestAFolderOutsideTheProjectIsBuiltAsItWasAtSubmit(t *testing.T) {
	w := newWorld(t)
	outside := filepath.Join(w.project, "../lib")
	lib := func(word string) texts {
		return pkg{Name: "lib", Version: "1.0", Files: texts{"lib.py": "X = '" + word + "'"}}.Source()
	}
	writeIn(t, outside, lib("submitted"))
	w.write(texts{"pyproject.toml": strings.Replace(declared, "alpha", "lib", 1) + "[tool.uv.sources]\nlib = { path = \"../lib\" }\n"})
	plan := w.plan(w.request(python{}))
	writeIn(t, outside, lib("later"))
	assert.Equal(t, "submitted", w.prepare(plan).python("import lib; print(lib.X)"))
	assert.Equal(t, "later", w.start(python{}).python("import lib; print(lib.X)"))
}

func (w *world) run(dir string, args ...string) {
	command := exec.Command(filepath.Join(w.bin, args[0]), args[1:]...)
	command.Dir, command.Env = dir, w.environ
	output, err := command.CombinedOutput()
	require.NoError(w, err, "%s", output)
}

func TestAUVLockPinsVersionsAndWorkspaceMembersAreTheJobsCopy(t *testing.T) {
	w := newWorld(t)
	w.write(texts{
		"pyproject.toml": strings.Replace(declared, "alpha", "core", 1) + "[dependency-groups]\ndev = [\"gamma\"]\n" +
			"[tool.uv.workspace]\nmembers = [\"libs/*\"]\n[tool.uv.sources]\ncore = { workspace = true }\n",
		"libs/core/pyproject.toml":       "[project]\nname = \"core\"\nversion = \"1\"\ndependencies = [\"beta\"]\n",
		"libs/core/src/core/__init__.py": "",
		"libs/unused/pyproject.toml":     "[project]\nname = \"unused\"\nversion = \"1\"\n",
	})
	w.run(w.project, "uv", "lock")
	w.index.Add(pkg{Name: "alpha", Version: "2.0"}, pkg{Name: "gamma", Version: "2.0"})
	before := snapshot(t, w.project)

	j := w.start(python{})
	assert.Equal(t, "uv.lock", j.env.Record.Source)
	assert.Equal(t, "alpha==1.0 beta==1.0", j.locked())
	assert.Len(t, j.env.Record.Local, 2)
	assert.Equal(t, filepath.Join(j.code, "libs/core/src/core/__init__.py"), j.python("import core; print(core.__file__)"))
	assert.Equal(t, "alpha==2.0 beta==1.0 gamma==1.0", w.start(python{Groups: []string{"dev"}, With: []string{"alpha>=2"}}).locked())
	member := w.request(python{})
	member.Dir = filepath.Join(w.project, "libs/core")
	assert.Equal(t, "alpha==1.0 beta==1.0", w.prepare(w.plan(member)).locked())
	assert.Equal(t, before, snapshot(t, w.project))
	assert.Empty(t, j.env.Notices)

	w.write(texts{"libs/core/pyproject.toml": "[project]\nname = \"core\"\nversion = \"1\"\ndependencies = [\"alpha>=2\"]\n"})
	stale := w.start(python{})
	assert.Equal(t, "alpha==2.0", stale.locked())
	assert.Regexp(t, "uv.lock is stale.*`uv lock`", strings.Join(stale.env.Notices, "\n"))
}

func TestAGitDependencyStaysAtTheLockedCommit(t *testing.T) {
	w, repo := newWorld(t), t.TempDir()
	commit := func(word string) {
		writeIn(t, repo, pkg{Name: "lib", Version: "1.0", Files: texts{"lib.py": "X = '" + word + "'"}}.Source())
		command := exec.Command("sh", "-ec", "git init -q; git add .; git -c user.name=a -c user.email=a@localhost commit -qm next")
		command.Dir, command.Env = repo, w.environ
		require.NoError(t, command.Run())
	}
	commit("locked")
	w.write(texts{"pyproject.toml": strings.Replace(declared, "alpha", "lib @ git+file://"+repo, 1)})
	w.run(w.project, "uv", "lock")
	commit("later")
	assert.Equal(t, "locked", w.start(python{}).python("import lib; print(lib.X)"))
}

func TestABaseEnvironmentSuppliesWhatItHasAndStaysUnchanged(t *testing.T) {
	w, base := newWorld(t), filepath.Join(t.TempDir(), "base")
	torch := pkg{Name: "torch", Version: "2.0+cpu", Requires: []string{`gamma; extra == "more"`}}
	w.index.Add(tool, torch)
	w.run(w.project, "uv", "venv", "--python", filepath.Join(w.bin, "python3"), base)
	w.run(w.project, "uv", "pip", "install", "--python", base, "alpha", "tool", "torch")
	w.index.Add(pkg{Name: "alpha", Version: "2.0"}, pkg{Name: "torch", Version: "3.0"})
	before := snapshot(t, base)
	w.setenv("PYTHONDONTWRITEBYTECODE=")

	bare := w.start(python{BaseEnv: base})
	assert.Empty(t, bare.env.Dir)
	assert.Equal(t, bare.overlay.Dir+" x\nnative", bare.sh("tool x; native"))
	assert.Regexp(t, `tool\.\S+pyc matches`, bare.sh("python -v -c 'import tool' 2>&1"))

	layered := w.start(python{BaseEnv: base, With: []string{"beta", "torch[more]"}})
	assert.Equal(t, "beta==1.0 gamma==1.0", layered.locked())
	assert.Equal(t, "1.0 2.0+cpu", layered.python("import alpha, beta, torch; print(alpha.__version__, torch.__version__)"))
	assert.Equal(t, "cpu", layered.env.Record.Torch)
	assert.Equal(t, "2.0", w.start(python{BaseEnv: base, With: []string{"alpha>=2"}}).python("import alpha; print(alpha.__version__)"))
	assert.Empty(t, w.start(python{BaseEnv: base, With: []string{"torch>=0"}}).locked())
	assert.Empty(t, w.start(python{BaseEnv: base, With: []string{"torch"}}).env.Dir, "what the base has needs no build")
	assert.Equal(t, before, snapshot(t, base))

	for _, info := range must(filepath.Glob(base + "/lib/*/site-packages/alpha*")) {
		require.NoError(t, os.RemoveAll(info))
	}
	assert.Equal(t, "alpha==2.0 beta==1.0 gamma==1.0", w.start(python{BaseEnv: base, With: []string{"beta", "torch[more]"}}).locked())
	_, notices, err := w.cache.PlanFromRecord(layered.env.Record, w.request(python{}), false)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(notices, "\n"), "has other packages")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
