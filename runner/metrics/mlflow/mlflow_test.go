package mlflow

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/metrics/source"
	st "handcar/runner/metrics/source/sourcetest"
)

const (
	runFolder = "mlruns/0/0123456789abcdef0123456789abcdef"
	points    = "999000 9 0\n1001500 0.5 1\n1002000 nan 2 digits 5d3a\n"
)

func TestAFolderGivesWhatTheJobAddedToARun(t *testing.T) {
	for start, want := range map[string]string{"990000": "1:0.5 2:NaN", "1001000": "0:9 1:0.5 2:NaN"} {
		run := filepath.Join(t.TempDir(), runFolder)
		st.Write(t, run+"/meta.yaml", []byte("run_name: calm-fox\nend_time: null\nstart_time: "+start))
		found := st.Read(t, Folder, run+"/metrics/val/metrics/loss", []byte(points+"oops\n1003000 0.2"))
		assert.Equal(t, map[string]string{"val/metrics/loss": want}, found.Scalars)
		assert.Equal(t, "calm-fox", found.Runs[0].Path)
		assert.Equal(t, []error{source.ErrDamaged, source.ErrCut}, found.Errors)
		assert.Equal(t, map[string]string{"lr": "0.01"}, st.Read(t, Folder, run+"/params/lr", []byte("0."), []byte("0.01")).Hyperparameters)
	}
	assert.False(t, Folder.Matches("/project/src/metrics/loss.py"))
}

// newDatabase has an old run, and the columns of MLflow's that are read.
func newDatabase(t testing.TB) (path string, exec func(string)) {
	path = filepath.Join(t.TempDir(), "mlflow.db")
	db, err := sql.Open("sqlite3", path+"?_sync=0")
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	exec = func(statements string) {
		_, err := db.Exec(statements)
		require.NoError(t, err)
	}
	exec(`PRAGMA page_size = 512;
		CREATE TABLE runs (run_uuid VARCHAR PRIMARY KEY, name VARCHAR, start_time BIGINT);
		CREATE TABLE metrics (key VARCHAR, value FLOAT, timestamp BIGINT, run_uuid VARCHAR, step BIGINT, is_nan BOOLEAN);
		CREATE TABLE params (key VARCHAR, value VARCHAR, run_uuid VARCHAR);
		INSERT INTO runs VALUES ('old', 'old-name', 900000), ('new', NULL, 1001000);
		INSERT INTO metrics VALUES ('loss', 9, 901000, 'old', 0, 0), ('loss', 0.5, 1001500, 'new', 1, 0);
		INSERT INTO params VALUES ('depth', '2', 'old'), ('lr', '0.1', 'new')`)
	return path, exec
}

func TestADatabaseGivesOnlyTheJobsRunsAsTheyAreCommitted(t *testing.T) {
	path, exec := newDatabase(t)
	require.True(t, Database.Matches(path))
	reader, found := Database.Open(path, source.Seconds(st.Since)), st.NewFound()
	found.Drain(reader, false)
	assert.Equal(t, map[string]string{"loss": "1:0.5"}, found.Scalars)
	assert.Equal(t, map[string]string{"lr": "0.1"}, found.Hyperparameters)

	exec(`BEGIN EXCLUSIVE; INSERT INTO metrics VALUES ('loss', 0, 1002000, 'new', 2, 1), ('loss', -1.7976931348623157e308, 1002000, 'new', 3, 0)`)
	found.Drain(reader, false)
	exec(`COMMIT; INSERT INTO metrics VALUES ('resumed', 1, 1003000, 'old', 5, 0);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4500) INSERT INTO metrics SELECT 'many', 1, 1004000, 'new', i, 0 FROM n`)
	found.Drain(reader, true)
	assert.Equal(t, []any{"1:0.5 2:NaN 3:-Infinity", "5:1", 4500}, []any{found.Scalars["loss"], found.Scalars["resumed"], strings.Count(found.Scalars["many"], ":")})
	assert.Equal(t, map[string]string{"lr": "0.1", "depth": "2"}, found.Hyperparameters)
	assert.Empty(t, found.Errors)
}

func TestADatabaseThatIsNoneIsReportedOnlyAtTheEnd(t *testing.T) {
	found := st.Read(t, Database, filepath.Join(t.TempDir(), "mlflow.db"), []byte(strings.Repeat("no database ", 99)))
	require.Len(t, found.Errors, 1)
	assert.ErrorContains(t, found.Errors[0], "not a database")
}

func FuzzFolder(f *testing.F) { st.Fuzz(f, Folder, runFolder+"/metrics/loss", []byte(points)) }

func FuzzDatabase(f *testing.F) {
	path, _ := newDatabase(f)
	seed, err := os.ReadFile(path)
	require.NoError(f, err)
	f.Add(seed)
	path = filepath.Join(f.TempDir(), "mlflow.db")
	f.Fuzz(func(t *testing.T, content []byte) {
		st.Read(t, Database, path, content)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, string(content), string(after), "reading changed the file")
	})
}
