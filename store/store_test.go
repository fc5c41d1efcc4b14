package store_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/store"
)

func open(t *testing.T, home store.Home) *store.Store {
	t.Helper()
	s, err := store.Open(home)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func queued(name string) store.Job {
	return store.Job{ID: spec.ID{Namespace: "default", Name: name}, Status: store.Queued}
}

func submit(t *testing.T, s *store.Store, name string) (job store.Job) {
	t.Helper()
	assert.NoError(t, s.Update(store.Unsynced, func(tx *store.Tx) (err error) {
		job, err = insert(tx, queued(name))
		return err
	}))
	return job
}

func TestManyMayOpenANewHomeAtOnce(t *testing.T) {
	for range 5 {
		home := store.Home(filepath.Join(t.TempDir(), "new"))
		var clients sync.WaitGroup
		for i := range 12 {
			clients.Go(func() {
				if s, err := store.Open(home); assert.NoError(t, err) {
					submit(t, s, fmt.Sprint("job-", i))
					assert.NoError(t, s.Close())
				}
			})
		}
		clients.Wait()
		jobs, err := open(t, home).Jobs(store.Filter{})
		require.NoError(t, err)
		assert.Len(t, jobs, 12)
	}
}

func rawDatabase(t *testing.T, home store.Home) *sql.DB {
	db, err := sql.Open("sqlite3", home.Database())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func TestADatabaseOfTheFirstFormatIsUpgradedWithItsContent(t *testing.T) {
	home := store.Home(t.TempDir())
	first, err := os.ReadFile("migrations/0001_jobs.sql")
	require.NoError(t, err)
	db := rawDatabase(t, home)
	_, err = db.Exec(string(first) + "INSERT INTO settings VALUES ('cpus', '3'); PRAGMA user_version = 1")
	require.NoError(t, err)

	s := open(t, home)
	settings, err := s.Settings()
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"cpus": "3"}, settings)
	submit(t, s, "job")
	faults, err := s.Check()
	require.NoError(t, err)
	assert.Empty(t, faults)

	var version int
	require.NoError(t, db.QueryRow("PRAGMA user_version").Scan(&version))
	migrations, err := os.ReadDir("migrations")
	require.NoError(t, err)
	require.Len(t, migrations, version)
	for i, migration := range migrations {
		assert.Regexp(t, fmt.Sprintf("^%04d_", i+1), migration.Name(), "a migration's place is its number")
	}
}

func TestADatabaseFromANewerHandcarIsRefused(t *testing.T) {
	home := store.Home(t.TempDir())
	running := open(t, home)
	assert.False(t, running.Outdated())
	db := rawDatabase(t, home)
	_, err := db.Exec("PRAGMA user_version = 999")
	require.NoError(t, err)

	_, err = store.Open(home)
	assert.ErrorContains(t, err, home.Database()+": it has format 999")
	assert.ErrorContains(t, err, "upgrade Handcar")
	assert.True(t, running.Outdated())
}

func TestTheHomeIsPrivateAndMendsALostFolder(t *testing.T) {
	home := store.Home(t.TempDir())
	require.NoError(t, os.Chmod(string(home), 0o755))
	open(t, home)
	info, err := os.Stat(string(home))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), info.Mode().Perm())

	require.NoError(t, os.Remove(home.Temp()))
	require.NoError(t, os.RemoveAll(filepath.Dir(home.Lock("any"))))
	submit(t, open(t, home), "job")
	assert.DirExists(t, home.Temp())
}

func TestAFolderInOtherUseIsRefusedAsTheHome(t *testing.T) {
	for why, prepare := range map[string]func(dir string) error{
		"shared by all users": func(dir string) error { return os.Chmod(dir, 0o777|fs.ModeSticky) },
		"already holds .git":  func(dir string) error { return os.Mkdir(filepath.Join(dir, ".git"), 0o755) },
		"already holds jobs":  func(dir string) error { return os.Mkdir(filepath.Join(dir, "jobs"), 0o755) },
	} {
		dir := t.TempDir()
		require.NoError(t, prepare(dir))
		_, err := store.Open(store.Home(dir))
		assert.ErrorAs(t, err, new(*spec.InputError))
		assert.ErrorContains(t, err, why)
		assert.NoFileExists(t, filepath.Join(dir, ".gitignore"))
	}
}

func TestTheHomeFollowsTheVariables(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Chdir(root)
	t.Setenv("HANDCAR_HOME", "")
	t.Setenv("XDG_DATA_HOME", "relative, and so ignored")
	for _, next := range [][3]string{
		{"HOME", root, ".local/share/handcar"}, {"XDG_DATA_HOME", root + "/xdg", "xdg/handcar"}, {"HANDCAR_HOME", "own", "own"},
	} {
		t.Setenv(next[0], next[1])
		home, err := store.FindHome()
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(root, next[2]), home.Root())
	}
}

func TestAFailedChangeLeavesNothing(t *testing.T) {
	s := open(t, store.Home(t.TempDir()))
	refused := errors.New("refused")
	require.ErrorIs(t, s.Update(store.Synced, func(tx *store.Tx) error {
		_, err := insert(tx, queued("job"))
		require.NoError(t, err)
		return refused
	}), refused)
	_, err := s.Job(queued("job").ID)
	assert.ErrorIs(t, err, store.ErrNotFound)
}

func TestEachMoveIsAnEventAndANewJobOfTheNameHasNone(t *testing.T) {
	s := open(t, store.Home(t.TempDir()))
	job := submit(t, s, "job")
	move := func(to store.Status) error {
		return s.Update(store.Unsynced, func(tx *store.Tx) error { return tx.Move(&job, to, "Why", "because") })
	}
	assert.ErrorContains(t, move(store.Complete), "is Queued and cannot become Complete")
	require.NoError(t, errors.Join(move(store.Preparing), move(store.Failed)))
	events, err := s.Events(job)
	require.NoError(t, err)
	assert.Equal(t, []store.Event{
		{Time: job.StartedAt, Status: store.Preparing, Reason: "Why", Message: "because"},
		{Time: job.FinishedAt, Status: store.Failed, Reason: "Why", Message: "because"},
	}, events)

	require.NoError(t, s.Update(store.Unsynced, func(tx *store.Tx) error { return tx.Delete(job) }))
	events, err = s.Events(submit(t, s, "job"))
	require.NoError(t, err)
	assert.Empty(t, events)
}

func TestTimesAreFixedWidthOrNullInJSON(t *testing.T) {
	times := []store.Time{0, 1_700_000_000_000_000, 1_700_000_000_000_010}
	data, err := json.Marshal(times)
	require.NoError(t, err)
	assert.JSONEq(t, `[null, "2023-11-14T22:13:20.000000Z", "2023-11-14T22:13:20.000010Z"]`, string(data))
	var decoded []store.Time
	require.NoError(t, json.Unmarshal(data, &decoded))
	assert.Equal(t, times, decoded)
}
