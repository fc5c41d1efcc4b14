//go:build real

package venv_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/venv"
	"handcar/venv/indextest"
)

// newRealWorld is a world with this machine's own index settings, and so with the public packages.
func newRealWorld(t *testing.T) *world {
	w := newWorld(t)
	w.environ = append(os.Environ(), "PATH="+w.bin+":"+os.Getenv("PATH"), "POETRY_CACHE_DIR="+t.TempDir(), "POETRY_KEYRING_ENABLED=false",
		"PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring", "PIPENV_CACHE_DIR="+t.TempDir(), "WORKON_HOME="+t.TempDir(), "POETRY_VIRTUALENVS_PATH="+t.TempDir())
	return w
}

// tool runs a release of a packaging tool in the project, and returns what it printed.
func (w *world) tool(release string, args ...string) string {
	w.Helper()
	command := exec.Command(filepath.Join(w.bin, "uv"), append([]string{"tool", "run", "--quiet", "--python", filepath.Join(w.bin, "python3"), "--from", release}, args...)...)
	command.Dir, command.Env = w.project, append(w.environ, "PYTHONDONTWRITEBYTECODE=", "UV_CACHE_DIR="+filepath.Join(must(os.UserCacheDir()), "handcar-tests", "uv-cache"))
	var errors strings.Builder
	command.Stderr = &errors
	output, err := command.Output()
	require.NoError(w, err, "%s%s", output, &errors)
	return strings.TrimSpace(string(output))
}

// listPackages prints the versions and origins of the test's packages that a Python has.
const listPackages = `import importlib, importlib.util as u
names = [name for name in ("alpha", "beta", "gamma", "delta", "lib") if u.find_spec(name)]
print(*(name + "==" + importlib.import_module(name).__version__ for name in names))`

// twoIndexes gives the world's index and a private one an alpha each. Only the private one has 1.0+ours.
func (w *world) twoIndexes() *indextest.Index {
	private := indextest.Start(w)
	private.Add(pkg{Name: "alpha", Version: "1.0", Files: texts{"alpha.py": "__version__ = '1.0+ours'"}})
	w.index.Add(pkg{Name: "delta", Version: "0.5"}, pkg{Name: "delta", Version: "1.0"}, pkg{Name: "beta", Version: "1.1", Requires: []string{"alpha", "delta", "absent; sys_platform == 'win32'"}},
		pkg{Name: "absent", Version: "1.0"}, pkg{Name: "beta", Version: "2.0"})
	return private
}

func TestRealPoetrysLockAndSourcesDecideThePackages(t *testing.T) {
	const sources = "[[tool.poetry.source]]\nname = 'main'\nurl = %q\npriority = 'primary'\n[[tool.poetry.source]]\nname = 'ours'\nurl = %q\npriority = 'explicit'\n"
	for release, project := range map[string]string{
		"poetry<2": "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '^3.9'\nbeta = '^1.0'\ndelta = [{version = '0.5', python = '<3.10'}, {version = '>=1', python = '>=3.10'}]\nalpha = {version = '*', source = 'ours'}\n" +
			"gamma = {version = '*', optional = true}\n[tool.poetry.extras]\nmore = ['gamma']\n",
		"poetry>=2": "[project]\nname = 'mine'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['beta>=1.0,<2', 'alpha', 'delta<1; python_version < \"3.10\"', 'delta>=1; python_version >= \"3.10\"']\n[project.optional-dependencies]\nmore = ['gamma']\n" +
			"[tool.poetry.dependencies]\nalpha = {source = 'ours'}\n",
	} {
		t.Run(release, func(t *testing.T) {
			w := newRealWorld(t)
			private := w.twoIndexes()
			private.RequireLogin("me", "very-secret-word")
			w.setenv("POETRY_HTTP_BASIC_OURS_USERNAME=me", "POETRY_HTTP_BASIC_OURS_PASSWORD=very-secret-word")
			project += fmt.Sprintf(sources, w.index.URL, private.URL)
			w.write(texts{"pyproject.toml": project})
			const first = "alpha==1.0+ours beta==1.1 delta==1.0"
			assert.Equal(t, first, w.start(python{}).python(listPackages), "with no lock")

			w.tool(release, "poetry", "install", "--no-root")
			w.index.Add(pkg{Name: "beta", Version: "1.2"}, pkg{Name: "delta", Version: "2.0"})
			j := w.start(python{})
			assert.Equal(t, "poetry.lock", j.env.Record.Source)
			assert.Equal(t, first, j.python(listPackages))
			assert.Equal(t, w.tool(release, "poetry", "run", "python", "-c", listPackages), j.python(listPackages))
			assert.Contains(t, w.start(python{Extras: []string{"more"}}).locked(), "gamma==1.0")

			w.write(texts{"pyproject.toml": strings.Replace(project, "1.0", "1.2", 1)})
			_, err := w.try(w.plan(w.request(python{})))
			require.Error(t, err)
			assert.Regexp(t, "poetry.lock: .*run `poetry lock`", err.Error())

			w.removeEntries()
			assert.Equal(t, first, w.prepare(j.plan).python(listPackages), "built again from the record")
			w.assertNowhere("very-secret-word", j)
		})
	}
}

func TestRealPipenvsLockAndSourcesDecideThePackages(t *testing.T) {
	w := newRealWorld(t)
	private := w.twoIndexes()
	pipfile := fmt.Sprintf("[[source]]\nname = 'main'\nurl = %q\nverify_ssl = false\n[[source]]\nname = 'ours'\nurl = %q\nverify_ssl = false\n", w.index.URL, private.URL) +
		"[packages]\nBeta = {version = '<2', extras = ['more']}\nalpha = {version = '*', index = 'ours'}\n[dev-packages]\ngamma = '*'\n[scripts]\ngo = 'true'\n"
	w.write(texts{"Pipfile": pipfile})
	w.tool("pipenv", "pipenv", "install")
	w.index.Add(pkg{Name: "beta", Version: "1.2"}, pkg{Name: "delta", Version: "2.0"})
	j := w.start(python{})
	assert.Equal(t, "Pipfile.lock", j.env.Record.Source)
	assert.Equal(t, "alpha==1.0+ours beta==1.1 delta==1.0", j.python(listPackages))
	assert.Equal(t, w.tool("pipenv", "pipenv", "run", "python", "-c", listPackages), j.python(listPackages))

	w.write(texts{"Pipfile": strings.Replace(pipfile, "<2", ">=2", 1)})
	_, err := w.cache.Plan(w.request(python{}))
	assertInvalid(t, err, "Pipfile.lock", "run `pipenv lock`")

	w.write(texts{"Pipfile": strings.Replace(pipfile, "'<2', extras = ['more']", "'>=2'", 1)})
	_, err = w.try(w.plan(w.request(python{})))
	require.Error(t, err)
	assert.Regexp(t, "Pipfile.lock: .*run `pipenv lock`", err.Error())
}

func TestRealCondaPackagesAreMicromambasAndRerunOffline(t *testing.T) {
	w := newRealWorld(t)
	const packages = "name: mine\nchannels: [conda-forge, nodefaults]\ndependencies:\n  - python=3.12\n  - six\n"
	w.write(texts{"environment.yml": packages + "  - pip:\n    - --index-url " + w.index.URL + "\n    - beta\n    - six\nvariables: {GREETING: hello}\n", "plain.yml": packages})
	j := w.start(python{})
	const facts = "import os, sys, six, beta; print(sys.version[:4], os.environ['GREETING'], six.__file__.startswith(os.environ['CONDA_PREFIX']))"
	assert.Equal(t, "3.12 hello True", j.python(facts))
	assert.Equal(t, "alpha==1.0 beta==1.0", j.locked())
	j.assertUnmodified()

	command := exec.Command("micromamba", "create", "--dry-run", "--json", "--prefix", filepath.Join(t.TempDir(), "env"), "--file", "plain.yml")
	command.Dir, command.Env = w.project, append(w.environ, "CONDA_PKGS_DIRS="+filepath.Join(w.home, "tools", "conda-pkgs"))
	var solved struct {
		Actions struct {
			Link []struct{ Name, Version, Build string }
		}
	}
	require.NoError(t, json.Unmarshal(must(command.Output()), &solved))
	var theirs []string
	for _, next := range solved.Actions.Link {
		theirs = append(theirs, next.Name+"-"+next.Version+"-"+next.Build)
	}
	assert.Equal(t, slices.Sorted(slices.Values(theirs)), j.env.Record.Conda)

	offline := w.request(python{})
	offline.Offline = true
	require.NoError(t, os.RemoveAll(j.env.Dir))
	assert.Equal(t, "3.12 hello True", w.prepare(w.replan(j.env.Record, offline, false)).python(facts))

	w.moveToEmptyHome(j.env.Record)
	imported := w.prepare(w.replan(j.env.Record, offline, false))
	assert.Equal(t, "3.12 hello True", imported.python(facts))
	assert.Equal(t, j.env.Record.Conda, imported.env.Record.Conda)

	w.write(texts{"environment.yml": packages + "  - python=3.11\n"})
	_, err := w.try(w.plan(w.request(python{})))
	require.Error(t, err)
	assert.Regexp(t, "environment.yml: .*python.*correct", err.Error())
}

const extension = `#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "WORD", -1};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
`

func TestRealSetuptoolsCompilesOnceAndTakesTheVersionFromTags(t *testing.T) {
	w := newRealWorld(t)
	w.write(texts{
		"pyproject.toml": "[build-system]\nrequires = ['setuptools', 'setuptools-scm']\n[tool.setuptools_scm]\nversion_file = 'mine/_version.py'\n",
		"setup.py":       "from setuptools import *\nsetup(name='mine', packages=['mine'], install_requires=['six'], ext_modules=[Extension('mine.fast', ['csrc/fast.c'])])\n",
		"csrc/fast.c":    strings.Replace(extension, "WORD", "first", 1), "mine/__init__.py": "", "mine/model.py": "",
	})
	w.git("git init -q; commit; git tag v1.2")
	const facts = "import six, mine.fast, mine._version; print(mine.fast.__doc__, mine._version.version)"
	assert.Equal(t, "first 1.2", w.start(python{}).python(facts))

	w.write(texts{"csrc/fast.c": strings.Replace(extension, "WORD", "second", 1)})
	second := w.start(python{})
	assert.Regexp(t, `^second 1\.3\.dev0`, second.python(facts))
	w.write(texts{"mine/model.py": "edited = True"})
	assert.Equal(t, second.env.Record.Local, w.start(python{}).env.Record.Local)
}

func TestRealSetupCfgAloneDeclaresPackages(t *testing.T) {
	w := newRealWorld(t)
	w.write(texts{"setup.cfg": "[metadata]\nname = mine\nversion = 1\n[options]\npy_modules = mine\ninstall_requires =\n  six\n[options.entry_points]\nconsole_scripts =\n  mine = mine:main\n",
		"mine.py": "import six\ndef main(): print('ran')"})
	assert.Equal(t, "ran", w.start(python{}).sh("mine"))
}

func TestRealOldestUVLocksACompiledPackageForTheJobsPython(t *testing.T) {
	w := newRealWorld(t)
	oldest := w.tool("uv=="+venv.OldestUV, "python", "-c", "import uv; print(uv.find_uv_bin())")
	require.NoError(t, os.Remove(filepath.Join(w.bin, "uv")))
	require.NoError(t, os.Symlink(oldest, filepath.Join(w.bin, "uv")))
	require.Equal(t, venv.OldestUV, must(w.cache.Tools(w.project, w.environ)).UVVersion)
	w.start(python{With: []string{"markupsafe"}}).python("import markupsafe._speedups")
}
