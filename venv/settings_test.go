package venv_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/venv/indextest"
)

func TestSettingsThatOnlyUVPipReadsChangeNothing(t *testing.T) {
	const settings = "universal = true\nno-deps = true\nresolution = 'lowest'\n"
	project := strings.Replace(declared, `"alpha"`, `"beta", "gamma; sys_platform == 'win32'"`, 1)
	for name, configure := range map[string]func(w *world, dir string){
		"pyproject.toml": func(w *world, _ string) { w.write(texts{"pyproject.toml": project + "[tool.uv.pip]\n" + settings}) },
		"uv.toml":        func(w *world, _ string) { w.write(texts{"uv.toml": "[pip]\n" + settings}) },
		"user":           func(w *world, dir string) { w.setenv("XDG_CONFIG_HOME=" + dir) },
		"system":         func(w *world, dir string) { w.setenv("XDG_CONFIG_DIRS=" + dir) },
		"named":          func(w *world, dir string) { w.setenv("UV_CONFIG_FILE=" + dir + "/uv/uv.toml") },
	} {
		t.Run(name, func(t *testing.T) {
			w, dir := newWorld(t), t.TempDir()
			w.index.Add(pkg{Name: "alpha", Version: "2.0"})
			writeIn(t, dir, texts{"uv/uv.toml": "[pip]\n" + settings})
			w.write(texts{"pyproject.toml": project})
			configure(w, dir)
			assert.Equal(t, "alpha==2.0 beta==1.0", w.start(python{}).locked())
		})
	}
}

func TestAConstraintInPipConfHolds(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	w.index.Add(pkg{Name: "alpha", Version: "2.0"})
	writeIn(t, dir, texts{"pins.txt": "alpha<2\n", "pip.conf": "[install]\nconstraint =\n  " + dir + "/pins.txt\n"})
	w.setenv("PIP_CONFIG_FILE=" + dir + "/pip.conf")
	assert.Equal(t, "alpha==1.0", w.start(python{With: []string{"alpha"}}).locked())
}

func TestPipsOwnOptionsMayStandAmongThePackages(t *testing.T) {
	w, other := newWorld(t), indextest.Start(t)
	base := w.baseWith("gamma")
	w.index.Add(pkg{Name: "gamma", Version: "2.0"})
	other.Add(pkg{Name: "alpha", Version: "7.0"})
	req := w.request(python{With: []string{"--no-deps", "beta"}})
	req.RuntimePackages = []string{"gamma"}
	assert.Equal(t, "beta==1.0 gamma==2.0", w.prepare(w.plan(req)).locked())
	assert.Equal(t, "gamma==2.0", w.start(python{BaseEnv: base, With: []string{"gamma", "--upgrade"}}).locked())
	assert.Equal(t, "alpha==7.0", w.start(python{With: []string{"alpha --no-build-isolation", "--index-url", other.URL}}).locked())
}

func TestAnInstallersAdviceWorksAsGiven(t *testing.T) {
	w, extra := newWorld(t), indextest.Start(t)
	extra.Add(pkg{Name: "alpha", Version: "0.1"})
	w.write(texts{"requirements.txt": "--extra-index-url " + extra.URL + "\nalpha>=1\n"})
	_, err := w.try(w.plan(w.request(python{})))
	require.ErrorContains(t, err, "add --index-strategy unsafe-best-match")
	assert.ErrorContains(t, err, "requirements.txt")
	assert.Equal(t, "alpha==1.0", w.start(python{IndexStrategy: "unsafe-best-match"}).locked())

	w.index.Add(pkg{Name: "early", Version: "1.0rc1"})
	w.write(texts{"requirements.txt": "early\n"})
	w.index.Add(pkg{Name: "early", Version: "0.9"})
	assert.Equal(t, "early==1.0rc1", w.start(python{With: []string{"--pre"}}).locked())
}

func TestARunNamesTheCommitOfABranchAndARefreshMovesIt(t *testing.T) {
	w := newWorld(t)
	commit := func(word string) {
		w.write(pkg{Name: "lib", Version: "1.0", Files: texts{"lib.py": "X = '" + word + "'"}}.Source())
		w.git("git init -qb main; commit")
	}
	commit("first")
	req := w.request(python{With: []string{"lib @ git+file://" + strings.ReplaceAll(w.project, " ", "%20") + "@main"}})
	req.Project, req.Dir = t.TempDir(), ""
	w.prepare(w.plan(req))
	commit("second")
	again := w.prepare(w.plan(req))
	assert.Equal(t, "first", again.python("import lib; print(lib.X)"))
	commitID := strings.Fields(must(w.cache.Versions(again.env.Record))["lib"])[1]
	assert.Regexp(t, "lib is commit "+commitID[:10]+" of main, looked up .*--refresh", strings.Join(again.env.Notices, "\n"))
	req.Refresh = true
	assert.Equal(t, "second", w.prepare(w.plan(req)).python("import lib; print(lib.X)"))
}
