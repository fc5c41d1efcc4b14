package venv_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/venv/indextest"
)

const condaFile = "channels: [conda-forge]\ndependencies:\n  - python\n"

func TestADeclarationThatCannotBeHonouredIsRefusedWithAWayOn(t *testing.T) {
	w := newWorld(t)
	w.setenv("PATH="+w.bin, "CONDA_EXE=", "MAMBA_EXE=")
	const lock = `{"default": {"alpha": {"version": "==1.0"}}}`
	for _, bad := range []struct {
		files texts
		says  []string
	}{
		{texts{"pixi.toml": ""}, []string{"pixi.toml", "--base-env"}},
		{texts{"pyproject.toml": declared + "[tool.pixi.dependencies]\ncuda = '*'\n"}, []string{"[tool.pixi]", "--base-env"}},
		{texts{"pyproject.toml": declared, "pdm.lock": ""}, []string{"pdm.lock", "pdm export"}},
		{texts{"environment.yml": condaFile, "conda-lock.yml": ""}, []string{"conda-lock.yml", "-r environment.yml"}},
		{texts{"environment.yml": condaFile}, []string{"environment.yml", "micromamba", "--base-env"}},
		{texts{"environment.yml": condaFile + "  - numpy: 2\n"}, []string{"environment.yml", "line 4"}},
		{texts{"Pipfile": "[packages]\nalpha = '*'\nbeta = '*'\n", "Pipfile.lock": lock}, []string{"Pipfile.lock", "beta", "pipenv lock"}},
		{texts{
			"Pipfile":      "[[source]]\nname = 'main'\n[packages]\nalpha = {git = 'file:///alpha', ref = 'v2'}\n",
			"Pipfile.lock": `{"_meta": {"hash": {"sha256": "0123"}}, "default": {"alpha": {"git": "file:///alpha", "ref": "4567"}}}`,
		}, []string{"Pipfile.lock", "pipenv lock"}},
		{texts{"Pipfile": "[packages]\nalpha = {index = 'ours'}\n"}, []string{"Pipfile", "ours", "[[source]]"}},
		{texts{"pylock.toml": "lock-version = '2.0'\n"}, []string{"pylock.toml", "2.0"}},
		{texts{"train.py": "# /// script\n# dependencies = ['alpha']\nimport alpha\n"}, []string{"train.py", "no end"}},
	} {
		w.project = t.TempDir()
		w.write(bad.files)
		_, err := w.cache.Plan(w.request(python{}))
		assertInvalid(t, err, bad.says...)
	}
}

func TestADeclarationThatIsPassedOverIsNamed(t *testing.T) {
	w := newWorld(t)
	w.write(texts{"requirements.txt": "alpha\n", "environment.yml": condaFile, "pixi.toml": ""})
	plan := w.plan(w.request(python{}))
	assert.Equal(t, "requirements.txt", plan.Source)
	assert.Regexp(t, "(?s)environment.yml is not used.*-r environment.yml.*pixi.toml is not used", strings.Join(plan.Notices, "\n"))

	w.write(texts{"environment.yml": condaFile + "  - pip:\n    - -r requirements.txt\n"})
	w.setenv("CONDA_EXE=/bin/sh")
	assert.Equal(t, "environment.yml", w.plan(w.request(python{})).Source, "it includes the other")

	w.project = t.TempDir()
	w.write(texts{"requirements.txt": "alpha==1.0\n", "pyproject.toml": declared})
	assert.Contains(t, strings.Join(w.plan(w.request(python{})).Notices, "\n"), "give -r requirements.txt")
}

func TestAScriptsBlockAndLockDecideItsPackages(t *testing.T) {
	for name, settings := range map[string]string{"plain": "", "with settings": "# [tool.uv]\n# prerelease = 'allow'\n"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			block := "\n# dependencies = ['beta']\n" + settings + "# ///\n"
			w.write(texts{"train.py": "# /// script" + block, "requirements.txt": "gamma\n"})
			w.run(w.project, "uv", "lock", "--script", "train.py")
			w.index.Add(pkg{Name: "alpha", Version: "2.0"})
			w.write(texts{"train.py": "# /// script " + block + "print()\n"})
			j := w.start(python{})
			assert.Equal(t, "train.py.lock", j.env.Record.Source)
			assert.Equal(t, "alpha==1.0 beta==1.0", j.locked())
		})
	}
}

func TestAPylockGivesItsOwnFiles(t *testing.T) {
	w, private := newWorld(t), indextest.Start(t)
	private.Add(pkg{Name: "alpha", Version: "1.0", Files: texts{"alpha.py": "X = 'private'"}}, pkg{Name: "beta", Version: "1.0", Requires: []string{"alpha"}})
	project := strings.Replace(declared, "alpha", "beta", 1)
	w.write(texts{"pyproject.toml": project})
	w.run(w.project, "uv", "pip", "compile", "--default-index", private.URL, "pyproject.toml", "--output-file", "pylock.toml")
	private.Add(pkg{Name: "alpha", Version: "2.0"})
	w.index.Add(pkg{Name: "alpha", Version: "2.0"}, pkg{Name: "delta", Version: "1.0", Requires: []string{"alpha"}})

	j := w.start(python{With: []string{"delta"}})
	assert.Equal(t, "alpha==1.0 beta==1.0 delta==1.0", j.locked())
	assert.Equal(t, "private", j.python("import alpha; print(alpha.X)"))
	assert.Equal(t, "alpha==2.0 beta==1.0", w.start(python{Requirements: []string{"pylock.toml"}, With: []string{"alpha>=2"}}).locked())
	assert.Equal(t, "beta==1.0", w.start(python{BaseEnv: w.baseWith("alpha==1.0")}).locked())
	assert.Equal(t, j.locked(), w.prepare(w.replan(j.env.Record, w.request(python{}), true)).locked())

	for _, line := range []string{"gamma", "beta>=2"} {
		w.write(texts{"pyproject.toml": strings.Replace(declared, "alpha", line, 1)})
		_, err := w.try(w.plan(w.request(python{})))
		require.Error(t, err)
		assert.Regexp(t, "pylock.toml.*stale.*export it again", err.Error())
	}
}

func TestAPylocksExtrasAndLocalFilesAreSelected(t *testing.T) {
	w := newWorld(t)
	text := "lock-version = '1.0'\ncreated-by = 'pdm'\nextras = ['fast']\n"
	for name, marker := range map[string]string{"one": "'fast' in extras", "other": "'fast' not in extras"} {
		wheel := filepath.Base(pkg{Name: name, Version: "1.0"}.SaveIn(t, filepath.Join(w.project, "wheels")))
		text += fmt.Sprintf("[[packages]]\nname = %q\nversion = '1.0'\nmarker = %q\nwheels = [{path = 'wheels/%s', hashes = {}}]\n", name, marker, wheel)
	}
	w.write(texts{"pylock.toml": text})
	assert.Equal(t, "other==1.0", w.start(python{}).locked())
	assert.Equal(t, "one==1.0", w.start(python{Extras: []string{"fast"}}).locked())
}

func TestAPipfileTakesEachPackageFromItsSource(t *testing.T) {
	w, private := newWorld(t), indextest.Start(t)
	private.Add(pkg{Name: "alpha", Version: "0.5"}, pkg{Name: "beta", Version: "9.0"})
	w.setenv("INDEX_PASSWORD=very-secret-word")
	address := strings.Replace(private.RequireLogin("me", "very-secret-word"), "very-secret-word", "$INDEX_PASSWORD", 1)
	w.write(texts{"Pipfile": fmt.Sprintf("[[source]]\nname = 'main'\nurl = %q\n[[source]]\nname = 'ours'\nurl = %q\n", w.index.URL, address) +
		"[packages]\nBeta = '*'\nalpha = {version = '<2', index = 'ours'}\nabsent = {version = '*', sys_platform = \"== 'win32'\"}\n[dev-packages]\ngamma = '*'\n"})
	j := w.start(python{})
	assert.Equal(t, "alpha==0.5 beta==1.0", j.locked())
	w.assertNowhere("very-secret-word", j)
	assert.Equal(t, "alpha==0.5 beta==1.0 gamma==1.0", w.start(python{Groups: []string{"dev"}}).locked())
}

func TestWorkspaceMembersAreFoundAtAnyDepth(t *testing.T) {
	w := newWorld(t)
	w.write(texts{
		"pyproject.toml":               strings.Replace(declared, "alpha", "core", 1) + "[tool.uv.workspace]\nmembers = ['libs/**/core']\n[tool.uv.sources]\ncore = {workspace = true}\n",
		"libs/a/b/core/pyproject.toml": "[project]\nname = 'core'\nversion = '1'\ndependencies = ['gamma']\n", "libs/a/b/core/core.py": "",
	})
	j := w.start(python{})
	assert.Equal(t, "gamma==1.0", j.locked())
	j.python("import core")
}
