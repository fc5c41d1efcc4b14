package venv_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/venv"
)

func TestTheRecordHasEveryPackageThatTheJobCouldImport(t *testing.T) {
	w := newWorld(t)
	j := w.start(python{BaseEnv: w.baseWith("alpha"), With: []string{"beta"}})
	j.sh("pip install -q gamma")
	record := j.env.Record
	record.Installed = j.overlay.Installed(record)
	assert.Equal(t, texts{"alpha": "1.0", "beta": "1.0", "gamma": "1.0"}, must(w.cache.Versions(record)))
}

func TestAJobWhoseBaseChangedWhileItWaitedDoesNotTrain(t *testing.T) {
	w := newWorld(t)
	base := w.baseWith("alpha")
	plan := w.plan(w.request(python{BaseEnv: base}))
	w.installInto(base, "gamma")
	first := w.prepare(plan)
	assert.Equal(t, []string{"alpha==1.0", "gamma==1.0"}, first.env.Record.Base)

	w.index.Add(pkg{Name: "alpha", Version: "2.0"})
	w.installInto(base, "alpha==2.0")
	_, err := w.try(plan)
	require.ErrorContains(t, err, "alpha was 1.0 and is 2.0")
	_, notices, err := w.cache.PlanFromRecord(first.env.Record, w.request(python{}), false)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(notices, "\n"), "alpha was 1.0 and is 2.0")
}

// finder is how setuptools installs a package that lies at the top of its project.
const finder = `import importlib.util, sys
MAPPING = {"found": "SOURCE/found.py"}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name]) if name in MAPPING else None
sys.meta_path.append(Finder)
`

func TestABasesEditableInstallsLeadToTheJobsCopies(t *testing.T) {
	w := newWorld(t)
	base, outside := w.baseWith("alpha"), filepath.Join(filepath.Dir(w.project), "lib")
	w.write(texts{"src/inside.py": ""})
	writeIn(t, outside, texts{"found.py": ""})
	writeIn(t, must(filepath.Glob(base + "/lib/*/site-packages"))[0], texts{
		"inside.pth": filepath.Join(w.project, "src") + "\n", "found.pth": "import found_finder\n", "found_finder.py": strings.Replace(finder, "SOURCE", outside, 1),
		"found-1.0.dist-info/direct_url.json": `{"url": "file://` + outside + `", "dir_info": {"editable": true}}`,
	})
	plan := w.plan(w.request(python{BaseEnv: base}))
	assert.Equal(t, []string{outside}, plan.Editables())
	j := w.prepare(plan)
	require.NoError(t, os.RemoveAll(w.project))
	assert.Equal(t, filepath.Join(j.code, "src/inside.py")+"\n"+filepath.Join(j.code, "../lib/found.py"), j.python("import inside, found; print(inside.__file__); print(found.__file__)"))
}

func TestACondaEnvironmentIsActivatedForTheJobAndItsBuilds(t *testing.T) {
	w := newWorld(t)
	base := w.baseWith("gamma")
	writeIn(t, base, texts{
		"conda-meta/state":            `{"env_vars": {"CHOSEN": "mine"}}`,
		"etc/conda/env_vars.d/a.json": `{"CHOSEN": "theirs", "GIVEN": "yes"}`,
		"etc/conda/activate.d/a.sh":   `echo activating; export MINE_FLAVOUR="$GIVEN" SEARCH="$CONDA_PREFIX/lib:$SEARCH" PATH="$PATH:/added" PYTHONPATH="$CONDA_PREFIX/more"; false`,
		"more/extra.py":               "",
	})
	w.writeGenerated()
	w.setenv("SEARCH=own")
	j := w.start(python{BaseEnv: base})
	assert.Equal(t, "mine "+base+"/lib:own", j.sh(`echo "$CHOSEN $SEARCH"`))
	table, _ := j.built()
	assert.Equal(t, "Ayes", table)

	assert.Contains(t, j.overlay.Path, "/added")
	j.python("import extra")

	own := venv.Overlay{Site: t.TempDir()}
	require.NoError(t, own.Activate(j.env, j.plan, w.environ, []spec.EnvVar{{Name: "CHOSEN"}}))
	assert.NotContains(t, own.Env, "CHOSEN=mine")

	writeIn(t, base, texts{"etc/conda/activate.d/b.sh": "echo no compiler; exit 1"})
	assert.ErrorContains(t, own.Activate(j.env, j.plan, w.environ, nil), "no compiler")
}

func TestAClusterIsRefusedWhatItsNodesCannotInstall(t *testing.T) {
	w := newWorld(t)
	refusal := func(asked python) error {
		_, err := w.cache.Portable(t.Context(), w.plan(w.request(asked)), w.request(asked), io.Discard)
		return err
	}
	writeIn(t, w.bin, texts{"micromamba": "#!/bin/sh\nexit 1\n"})
	w.write(texts{"conda.yml": "dependencies: [python]\n", "../lib/pyproject.toml": "[project]\nname = 'lib'\nversion = '1'\n"})
	assertInvalid(t, refusal(python{Requirements: []string{"conda.yml"}}), "conda.yml", "use an image")
	assertInvalid(t, refusal(python{With: []string{"-e ../lib"}}), "lib", "outside the project")
}
