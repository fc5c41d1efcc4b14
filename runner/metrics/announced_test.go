package metrics

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

func (j *testJob) announcedCollector(folders ...Folder) *Collector {
	config := j.config()
	config.Announcements, config.Folders = announcedIn, append(config.Folders, folders...)
	c, err := New(j.Reader, config)
	require.NoError(j.t, err)
	return c
}

func (j *testJob) announce(path, run string) {
	earlier, _ := os.ReadFile(j.path("announced"))
	j.write("announced", append(earlier, path+"\x00"+run+"\n"...))
}

// sharedDatabase has the runs a and b, which began during the job. log adds a point to one.
func sharedDatabase(t *testing.T, name string) (path string, log func(run string, step int)) {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	path = filepath.Join(folder, name)
	db, err := sql.Open("sqlite3", path+"?_sync=0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	_, err = db.Exec(`CREATE TABLE runs (run_uuid, name, start_time); INSERT INTO runs VALUES ('a', 'a', 1001000), ('b', 'b', 1001000);
		CREATE TABLE params (key, value, run_uuid); INSERT INTO params VALUES ('run', 'a', 'a'), ('run', 'b', 'b');
		CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan)`)
	require.NoError(t, err)
	return path, func(run string, step int) {
		_, err := db.Exec(`INSERT INTO metrics VALUES (?1, 0.5, 1002000, ?1, ?2, 0)`, run, step)
		require.NoError(t, err)
	}
}

func TestOnlyTheJobsOwnRunsInASharedDatabaseCount(t *testing.T) {
	for name, inPlace := range map[string]bool{"tracking.db": false, "mlflow.db": true} {
		j := newJob(t)
		path, log := sharedDatabase(t, name)
		var project []Folder
		if inPlace {
			project = []Folder{{Path: filepath.Dir(path), Rival: func(time.Time) string { return "other" }}}
		}
		c := j.announcedCollector(project...)
		log("a", 1)
		log("b", 1)
		assert.Empty(t, j.saved(c))
		j.announce(path, "a")
		assert.Equal(t, map[string]string{"a": "1:0.5"}, j.saved(c))
		log("b", 2)
		log("a", 2)
		curves, notices := j.finish(c)
		assert.Equal(t, map[string]string{"a": "1:0.5 2:0.5"}, curves)
		assert.Equal(t, map[string]string{"run": "a"}, j.record().Hyperparameters)
		assert.Empty(t, notices)
	}
}

func TestARunThatWasReadBeforeItWasAnnouncedIsReadOnce(t *testing.T) {
	j := newJob(t)
	path, log := sharedDatabase(t, "mlflow.db")
	c := j.announcedCollector(Folder{Path: filepath.Dir(path)})
	log("a", 1)
	j.saved(c)
	j.announce(path, "a")
	log("a", 2)
	curves, _ := j.finish(c)
	assert.Equal(t, map[string]string{"a": "1:0.5 2:0.5"}, curves)
}

func TestOnlyARunThatTwoJobsLoggedToAtOnceIsInDoubt(t *testing.T) {
	j := newJob(t)
	path, log := sharedDatabase(t, "mlflow.db")
	log("a", 1)
	log("b", 1)
	j.announce(path, "a")
	require.NoError(t, j.update(func(tx *store.Tx, job *store.Job) error {
		job.StartedAt, job.FinishedAt = j.start.Time, j.start.Time
		return tx.Save(*job)
	}))
	j.replace()
	j.announce(path, "a")
	j.announce(path, "b")
	j.finish(j.announcedCollector())
	assert.Contains(t, j.record().Doubts["a"], "job job-0 also logged to")
	assert.NotContains(t, j.record().Doubts, "b")
}
