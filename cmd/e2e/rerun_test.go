package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/sweep"
)

func TestRerunCurrentTakesTodaysCodeAndRequirementsButTheRecordedDataset(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	s.write(s.outside("data/rows"), "recorded")
	s.write("train.py", "import alpha")
	s.exits(1, "run", "--name", "job", "--dataset", s.outside("data"), "train.py")
	s.write("requirements.txt", "alpha\n")
	s.write("train.py", "import alpha, os\nprint(open(os.environ['HANDCAR_DATASET'] + '/rows').read(), os.path.exists('notes'))")
	s.write("notes", "")
	s.write(s.outside("data/rows"), "edited")
	project := s.dir
	s.dir = s.root

	r := s.exits(0, "rerun", "job", "--current")
	assert.Equal(t, "recorded True\n", r.stdout)
	assert.Contains(t, r.stderr, "the dataset is the recorded one")
	assert.Equal(t, "edited False\n", s.ok("rerun", "job", "--current", "--dataset", "data", "--exclude", "project/notes"))
	assert.Contains(t, s.exits(2, "rerun", "job", "--exclude", "project/notes").stderr, "add --current")

	require.NoError(t, os.RemoveAll(project))
	assert.Contains(t, s.exits(2, "rerun", "job", "--current").stderr, "which is gone")
}

func TestARerunWithTodaysCodeTakesNoTrialsPlace(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "raise SystemExit(1)")
	s.exits(1, "sweep", "--name", "tune", "-p", "lr=1,2", "--minimize", "loss", "train.py")
	s.write("train.py", "print('loss=1')")
	s.ok("rerun", "tune-1", "--current")
	assert.Nil(t, decode[sweep.Ranking](s, "sweep", "rank", "tune").Winner)
}

func TestARerunCanDropItsBaseEnvironment(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	base := s.outside("base")
	require.Zero(t, s.finish(s.program(filepath.Join(pythonDir, "python3"), "-m", "venv", "--without-pip", base)).code)
	sites, err := filepath.Glob(base + "/lib/*/site-packages")
	require.NoError(t, err)
	s.write(filepath.Join(sites[0], "from_base.py"), "\n")
	s.write("requirements.txt", "alpha\n")
	s.write("train.py", "import alpha, importlib.util\nprint(bool(importlib.util.find_spec('from_base')))")
	require.Equal(t, "True\n", s.ok("run", "--name", "job", "--base-env", base, "train.py"))
	s.ok("export", "job", "--to", s.outside("job.tar"))
	require.NoError(t, os.RemoveAll(base))

	assert.Equal(t, "False\n", s.ok("rerun", "job", "--name", "plain", "--drop", "base-env"))
	assert.Equal(t, "False\n", s.ok("rerun", "plain"))

	s.write("requirements.txt", "not-to-be-read\n")
	s.ok("import", s.outside("job.tar"), "--name", "imported")
	assert.Equal(t, "False\n", s.ok("rerun", "imported", "--name", "again", "--drop", "base-env"))
	assert.Contains(t, s.exits(2, "rerun", "again", "--current").stderr, "was imported")
}
