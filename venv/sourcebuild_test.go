package venv_test

import (
	"path/filepath"
	"strings"
	"testing"

	"handcar/venv/indextest"

	"github.com/stretchr/testify/assert"
)

// kernels imports torch to tell its dependencies, as flash-attn does, and notes which torch built it.
var kernels = pkg{Name: "kernels", Version: "1.0", Sdist: true, Requires: []string{"torch"}, BuildImports: "torch"}

const builtAgainst = "import kernels_build, torch; print(kernels_build.AGAINST, torch.__version__)"

func TestASourcePackageIsBuiltAgainstTheJobsTorch(t *testing.T) {
	const project = "[project]\nname = 'p'\nversion = '1'\ndependencies = ['torch==1.0', 'kernels']\n"
	for name, recipe := range map[string]struct {
		files   texts
		environ string
	}{
		"nothing declared": {files: texts{"requirements.txt": "torch==1.0\nkernels\n"}},
		"plain":            {files: texts{"pyproject.toml": project + "[tool.uv.extra-build-dependencies]\nkernels = ['torch']\n"}},
		"match-runtime":    {files: texts{"pyproject.toml": project + "[tool.uv.extra-build-dependencies]\nkernels = [{requirement = 'torch', match-runtime = true}]\n"}},
		"one unisolated":   {files: texts{"pyproject.toml": project + "[tool.uv]\nno-build-isolation-package = ['kernels']\n"}},
		"all unisolated":   {files: texts{"pyproject.toml": project}, environ: "UV_NO_BUILD_ISOLATION=1"},
	} {
		for _, overBase := range []bool{false, true} {
			t.Run(name+map[bool]string{true: " over a base"}[overBase], func(t *testing.T) {
				w, asked := newWorld(t), python{}
				w.index.Add(kernels, pkg{Name: "torch", Version: "1.0"}, pkg{Name: "torch", Version: "2.0"})
				if overBase {
					asked.BaseEnv = w.baseWith("torch==1.0")
				}
				w.write(recipe.files)
				w.setenv(strings.Fields(recipe.environ)...)
				j := w.start(asked)
				assert.Equal(t, "1.0 1.0", j.python(builtAgainst))
				j.assertUnmodified()
			})
		}
	}
}

func TestAWheelBuiltAgainstOneTorchIsNotGivenToAnother(t *testing.T) {
	w := newWorld(t)
	w.index.Add(kernels, pkg{Name: "torch", Version: "1.0"}, pkg{Name: "torch", Version: "2.0"})
	for _, version := range []string{"1.0", "2.0"} {
		assert.Equal(t, version+" "+version, w.start(python{With: []string{"kernels", "torch==" + version}}).python(builtAgainst))
	}
}

func (w *world) baseWith(packages ...string) string {
	base := filepath.Join(w.TempDir(), "base")
	w.run(w.TempDir(), "uv", "venv", "--python", filepath.Join(w.bin, "python3"), base)
	w.installInto(base, packages...)
	return base
}

func (w *world) installInto(base string, packages ...string) {
	w.run(w.TempDir(), append([]string{"uv", "pip", "install", "--link-mode", "copy", "--python", base}, packages...)...)
}

func TestALockedSourcePackageIsBuiltAgainstTheLockedTorch(t *testing.T) {
	w, pytorch := newWorld(t), indextest.Start(t)
	w.index.Add(kernels, pkg{Name: "torch", Version: "3.0"})
	pytorch.Add(pkg{Name: "torch", Version: "1.0"})
	w.write(texts{"pyproject.toml": "[project]\nname = 'p'\nversion = '1'\ndependencies = ['torch', 'kernels']\n" +
		"[tool.uv.extra-build-dependencies]\nkernels = [{requirement = 'torch', match-runtime = true}]\n" +
		"[[tool.uv.dependency-metadata]]\nname = 'kernels'\nversion = '1.0'\nrequires-dist = ['torch']\n" +
		"[tool.uv.sources]\ntorch = {index = 'pytorch'}\n[[tool.uv.index]]\nname = 'pytorch'\nexplicit = true\nurl = '" + pytorch.URL + "'\n"})
	w.run(w.project, "uv", "lock")
	for _, base := range []string{"", w.baseWith("--default-index", pytorch.URL, "torch")} {
		j := w.start(python{BaseEnv: base})
		assert.Equal(t, "1.0 1.0", j.python(builtAgainst))
		assert.Empty(t, j.env.Notices)
	}
}
