package venv_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const declared = "[project]\nname = \"mine\"\nversion = \"0.3\"\ndependencies = [\"alpha\"]\n"

func TestRequirementsComeFromTheFirstSourceThereIs(t *testing.T) {
	w := newWorld(t)
	assert.Empty(t, w.plan(w.request(python{})).Source)
	for _, step := range []struct{ file, text, source string }{
		{"requirements.txt", "alpha\n", "requirements.txt"},
		{"pyproject.toml", "[project]\nname = \"mine\"\n[tool.ruff]\n", "requirements.txt"},
		{"pyproject.toml", declared, "pyproject.toml"},
		{"uv.lock", "version = 1\n", "uv.lock"},
		{"train.py", "print()\n", "uv.lock"},
		{"train.py", "# /// script\r\n# dependencies = [\r\n#   \"beta\",\r\n# ]\r\n# ///\r\n", "the script block of train.py"},
	} {
		w.write(texts{step.file: step.text})
		assert.Equal(t, step.source, w.plan(w.request(python{})).Source)
	}
	req := w.request(python{Requirements: []string{"requirements.txt"}, With: []string{"gamma"}})
	req.RuntimePackages = []string{"beta"}
	j := w.prepare(w.plan(req))
	assert.Equal(t, "requirements.txt and --with and the runtime", j.env.Record.Source)
	assert.Equal(t, "alpha==1.0 beta==1.0 gamma==1.0", j.locked())
}

func TestTheNearestFolderSuppliesTheRequirements(t *testing.T) {
	w := newWorld(t)
	w.write(texts{"pyproject.toml": declared, "examples/tune/requirements.txt": "beta\n", "examples/tune/train.py": ""})
	req := w.request(python{})
	req.Script = filepath.Join(w.project, "examples/tune/train.py")
	assert.Equal(t, "examples/tune/requirements.txt", w.plan(req).Source)
}

func TestRequirementsAreFrozenAtSubmit(t *testing.T) {
	w := newWorld(t)
	w.index.Add(pkg{Name: "alpha", Version: "2.0"})
	wheel := pkg{Name: "local", Version: "1.0", Files: texts{"local.py": "X = 'submitted'"}}
	name := filepath.Base(wheel.SaveIn(t, w.project))
	w.write(texts{"requirements.txt": "-r sub/more.txt\n./" + name, "sub/more.txt": "beta\n-c pins.txt\n", "sub/pins.txt": "alpha<2\n"})
	plan := w.plan(w.request(python{}))

	wheel.Files = texts{"local.py": "X = 'later'"}
	wheel.SaveIn(t, w.project)
	assert.NotEqual(t, plan.Key, w.plan(w.request(python{})).Key)
	w.write(texts{"sub/more.txt": "gamma\n", "sub/pins.txt": ""})
	j := w.prepare(plan)
	assert.Equal(t, "alpha==1.0 beta==1.0 local==1.0", j.locked())
	assert.Equal(t, "submitted", j.python("import local; print(local.X)"))
}

func TestFilesAsUsersSaveThemGiveTheSameKey(t *testing.T) {
	w := newWorld(t)
	key := func(text string) string {
		w.write(texts{"requirements.txt": text})
		return w.plan(w.request(python{})).Key
	}
	clean := key("alpha>=1\nbeta\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("alpha>=1\r\nbeta\r\n")
	require.NoError(t, err)
	for _, text := range []string{"\ufeffalpha>=1\r\nbeta\r\n", wide, "# caf\xe9\n\n  alpha>=1  # why\nbeta", "alpha\\\n>=1\nbeta\t\n"} {
		assert.Equal(t, clean, key(text), "%q", text)
	}
}

func TestTheKeyCoversWhatDecidesContentAndNothingElse(t *testing.T) {
	w := newWorld(t)
	w.write(texts{"pyproject.toml": declared + "[project.optional-dependencies]\nfast = [\"beta\"]\n"})
	key := func(asked python, environ ...string) string {
		req := w.request(asked)
		req.Environ = append(req.Environ[:len(req.Environ):len(req.Environ)], environ...)
		return w.plan(req).Key
	}
	config, wheels := t.TempDir(), t.TempDir()
	writeIn(t, config, texts{"uv/uv.toml": "exclude-newer = \"2030-01-01\"\n", "pip.conf": "[global]\nextra_index_url =\n  http://127.0.0.1:1/a\n", "pins.txt": "alpha<9"})
	pkg{Name: "alpha", Version: "3.0"}.SaveIn(t, wheels)
	plain := key(python{})
	keys := []string{
		plain, key(python{With: []string{"gamma"}}), key(python{Extras: []string{"fast"}}), key(python{IndexURLs: []string{"http://127.0.0.1:1/simple"}}),
		key(python{}, "UV_TORCH_BACKEND=cpu"), key(python{}, "PIP_EXTRA_INDEX_URL=http://127.0.0.1:1/b"), key(python{}, "XDG_CONFIG_HOME="+config),
		key(python{}, "PIP_CONFIG_FILE="+config+"/pip.conf"), key(python{}, "PIP_CONSTRAINT="+config+"/pins.txt"), key(python{}, "PIP_FIND_LINKS="+wheels),
	}
	pkg{Name: "alpha", Version: "3.0", Files: texts{"alpha.py": "rebuilt = True"}}.SaveIn(t, wheels)
	keys = append(keys, key(python{}, "PIP_FIND_LINKS="+wheels))
	for i := range keys {
		assert.NotContains(t, keys[:i], keys[i], "case %d", i)
	}

	assert.Equal(t, plain, key(python{}, "UV_HTTP_TIMEOUT=5", "UV_CACHE_DIR=/elsewhere", "PIP_FIND_LINKS=/missing "+t.TempDir()))
	assert.Equal(t, plain, key(python{}, "UV_DEFAULT_INDEX="+strings.Replace(w.index.URL, "://", "://me:rotated-token@", 1)))
	w.project = t.TempDir()
	w.write(texts{"pyproject.toml": declared + "description = \"new\"\n[project.optional-dependencies]\nfast = [\"beta\"]\n[tool.ruff]\nline-length = 9\n"})
	assert.Equal(t, plain, key(python{}))
}

func TestBadInputIsRefusedByNameAndPlace(t *testing.T) {
	w := newWorld(t)
	for _, bad := range []struct {
		files texts
		asked python
		says  []string
	}{
		{nil, python{Requirements: []string{"absent.txt"}}, []string{"-r", "absent.txt"}},
		{texts{"requirements.txt": "alpha\nbeta=1.0\n"}, python{}, []string{"requirements.txt, line 2", "beta=1.0"}},
		{texts{"requirements.txt": "--fnid-links x\n"}, python{}, []string{"line 1", "--fnid-links"}},
		{texts{"requirements.txt": "-r b.txt\n", "b.txt": "-r requirements.txt\n"}, python{}, []string{"b.txt, line 1", "includes itself"}},
		{texts{"requirements.txt": "-e ./gone\n"}, python{}, []string{"./gone"}},
		{texts{"requirements.txt": strings.Repeat("#", 17<<20)}, python{}, []string{"larger than 16 MiB"}},
		{texts{"pyproject.toml": "[project\n"}, python{}, []string{"pyproject.toml", "line"}},
		{texts{"pyproject.toml": declared}, python{Extras: []string{"gpu"}}, []string{"--extra", "gpu", "pyproject.toml"}},
		{texts{"requirements.txt": "alpha"}, python{Groups: []string{"dev"}}, []string{"dev", "requirements.txt"}},
		{texts{"pyproject.toml": declared + "requires-python = \">=9\"\n"}, python{}, []string{">=9", "pyproject.toml"}},
		{texts{"train.py": "# /// script\n# dependencies = \"alpha\"\n# ///\n"}, python{}, []string{"train.py", "must be a list"}},
		{nil, python{With: []string{"alpha beta"}}, []string{"--with", "alpha beta"}},
		{nil, python{With: []string{"alpha\n--index-url x"}}, []string{"--with", "more than one line"}},
		{nil, python{With: []string{"alpha"}, FindLinks: []string{"nowhere"}}, []string{"--find-links nowhere"}},
		{nil, python{Version: "3.99"}, []string{"3.99", "--python"}},
		{nil, python{BaseEnv: "no-env"}, []string{"--base-env", "no-env"}},
	} {
		w.project = t.TempDir()
		w.write(bad.files)
		w.setenv("PATH="+w.bin, "PYENV_ROOT=")
		_, err := w.cache.Plan(w.request(bad.asked))
		assertInvalid(t, err, bad.says...)
	}
}

// fakePython puts a script where a Python of that version would be.
func fakePython(t *testing.T, path, version string) {
	facts := fmt.Sprintf(`{"path": %q, "version": %q, "platform": "test", "site": "lib"}`, path, version)
	writeIn(t, filepath.Dir(path), texts{filepath.Base(path): "#!/bin/sh\necho '" + facts + "'\n"})
}

func TestTheInterpreterIsAskedAgainOnlyWhenItsAnswerMayDiffer(t *testing.T) {
	// Not parallel: a fork elsewhere could hold these scripts open for writing when they are run.
	w := newWorld(struct{ testing.TB }{t})
	root, calls := t.TempDir(), filepath.Join(t.TempDir(), "calls")
	for _, version := range []string{"3.9.1", "3.10.2", "3.12.3"} {
		fakePython(t, filepath.Join(root, "versions", version, "bin/python"), version)
	}
	writeIn(t, root, texts{"version": "3.9.1", "shims/python3": fmt.Sprintf(
		"#!/bin/sh\necho >>%s\nread global <$PYENV_ROOT/version\nexec $PYENV_ROOT/versions/${PYENV_VERSION:-$global}/bin/python\n", calls)})
	w.setenv("PYENV_ROOT="+root, "PYENV_VERSION=", "PATH="+root+"/shims")
	version := func() string { return w.plan(w.request(python{})).Python.Version }

	assert.Equal(t, "3.9.1", version())
	require.NoError(t, os.Remove(calls))
	assert.Equal(t, "3.9.1", version())
	assert.NoFileExists(t, calls)

	writeIn(t, root, texts{"version": "3.10.2"})
	assert.Equal(t, "3.10.2", version())
	w.write(texts{"pyproject.toml": declared + "requires-python = \"!=3.10.*\"\n"})
	assert.Equal(t, "3.12.3", version())
	w.write(texts{".python-version": "3.9\n"})
	assert.Equal(t, "3.9.1", version())
	w.setenv("PYENV_VERSION=3.12.3")
	assert.Equal(t, "3.12.3", version())
	fakePython(t, filepath.Join(root, "versions/3.12.3/bin/python"), "3.12.10")
	assert.Equal(t, "3.12.10", version())
	assert.Equal(t, "3.9.1", w.plan(w.request(python{Version: "3.9"})).Python.Version)
}

func TestTheIndexConfiguredForUVOrPipIsUsed(t *testing.T) {
	for name, configure := range map[string]func(w *world, dir string){
		"pip variable": func(w *world, _ string) { w.setenv("PIP_INDEX_URL=" + w.index.URL) },
		"pip.conf": func(w *world, dir string) {
			writeIn(w, dir, texts{"pip/pip.conf": "[global]\r\nindex-url = " + w.index.URL + "\r\n"})
			w.setenv("PIP_CONFIG_FILE=", "PIP_INDEX_URL=")
		},
		"user uv.toml": func(w *world, dir string) {
			writeIn(w, dir, texts{"uv/uv.toml": fmt.Sprintf("[[index]]\nurl = %q\ndefault = true\n", w.index.URL)})
		},
		"tool.uv": func(w *world, _ string) {
			w.write(texts{"pyproject.toml": fmt.Sprintf("[[tool.uv.index]]\nurl = %q\ndefault = true\n", w.index.URL)})
		},
		"script block": func(w *world, _ string) {
			w.write(texts{"train.py": fmt.Sprintf("# /// script\n# dependencies = ['alpha']\n# [tool.uv]\n# index-url = %q\n# ///\n", w.index.URL)})
		},
		"requirements.txt": func(w *world, _ string) { w.write(texts{"requirements.txt": "-i " + w.index.URL + "\nalpha\n"}) },
		"wheel folder in uv.toml": func(w *world, _ string) {
			pkg{Name: "alpha", Version: "1.0"}.SaveIn(w, filepath.Join(w.project, "wheels"))
			w.write(texts{"uv.toml": "no-index = true\nfind-links = [\"wheels\"]\n"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, config := newWorld(t), t.TempDir()
			w.setenv("UV_DEFAULT_INDEX=", "PIP_INDEX_URL="+w.index.URL+"/wrong", "XDG_CONFIG_HOME="+config)
			w.write(texts{"requirements.txt": "alpha\n"})
			configure(w, config)
			assert.Equal(t, "alpha==1.0", w.start(python{}).locked())
		})
	}
}
