package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/store"
)

// record adds a job with a folder, a label, an event and a metric.
func record(t *testing.T, s *store.Store, name string, more ...func(*store.Tx, store.Job) error) (job store.Job) {
	t.Helper()
	job = queued(name)
	job.Labels, job.Runtime.Name = map[string]string{"team": "vision"}, "runtime of "+name
	require.NoError(t, os.MkdirAll(s.Home.Job(job.ID).Private(""), 0o700))
	require.NoError(t, s.Update(store.Synced, func(tx *store.Tx) (err error) {
		job, err = insert(tx, job)
		points := []store.Point{{Step: 1, Value: 0.1, Time: 5}, {Step: 2, Value: store.Value(math.Inf(1)), Time: 6}}
		err = errors.Join(err, tx.Move(&job, store.Suspended, "Why", "because"), tx.AddPoints(job, []store.History{{Name: "loss", Points: points}}))
		for _, add := range more {
			err = errors.Join(err, add(tx, job))
		}
		return err
	}))
	return job
}

// fullHome is a closed home with something in every table.
func fullHome(t *testing.T) store.Home {
	s, err := store.Open(store.Home(t.TempDir()))
	require.NoError(t, err)
	first := record(t, s, "first", func(tx *store.Tx, _ store.Job) error {
		return errors.Join(tx.SetSetting("cpus", "3"), tx.PutClass(spec.RuntimeClass{Name: "fast"}))
	})
	record(t, s, "second", func(tx *store.Tx, job store.Job) error { return tx.AddDependency(job, first.ID) })
	var sweep store.Sweep
	record(t, s, "trial-1", func(tx *store.Tx, job store.Job) (err error) {
		sweep, err = tx.AddSweep(spec.Sweep{ID: queued("tune").ID, Objective: spec.Objective{Metric: "loss"}})
		return errors.Join(err, tx.AddTrial(sweep, job, 1, spec.Point{0.25}))
	})
	record(t, s, "trial-2", func(tx *store.Tx, job store.Job) error {
		sweep.Shared.Settled = true
		return errors.Join(tx.SaveShared(sweep), tx.AddTrial(sweep, job, 2, nil))
	})
	require.NoError(t, s.Close())
	return s.Home
}

// everything is all that can be read from a home.
func everything(t *testing.T, home store.Home) (all []any) {
	t.Helper()
	s, err := store.Open(home)
	require.NoError(t, err)
	defer s.Close()
	add := func(value any, err error) {
		require.NoError(t, err)
		all = append(all, value)
	}
	jobs, err := s.Jobs(store.Filter{})
	add(jobs, err)
	for _, job := range jobs {
		add(s.Events(job))
		add(s.Submission(job))
		add(s.Awaited(job))
		add(nil, s.EachRun(job, func(run store.History) error {
			add(fmt.Sprint(run), nil)
			return nil
		}))
	}
	sweep, err := s.Sweep(queued("tune").ID)
	add([]any{sweep.Sweep, sweep.CreatedAt, sweep.Shared}, err)
	add(s.Trials(sweep))
	add(s.Count(store.Filter{Labels: map[string]string{"team": "vision"}, Search: "trial"}))
	add(s.Settings())
	add(s.Class("fast"))
	add(s.Check())
	return all
}

func restoredNames(t *testing.T, home store.Home) (names []string) {
	t.Helper()
	repairs, err := store.Repair(home)
	require.NoError(t, err)
	for _, id := range repairs.Restored {
		names = append(names, id.Name)
	}
	return names
}

func backupOf(home store.Home, name string) string {
	return home.Job(queued(name).ID).Private("record.jsonl")
}

func TestRepairBringsBackEveryRecordAndSaysWhatHappened(t *testing.T) {
	for damage, spoil := range map[string]func([]byte) []byte{
		"was missing":                          nil,
		"was empty":                            func([]byte) []byte { return nil },
		"was cut short":                        func(data []byte) []byte { return data[:len(data)/2] },
		"was damaged (file is not a database)": func(data []byte) []byte { return bytes.Repeat([]byte("?"), len(data)) },
		"was damaged (the record of":           func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"command":`), []byte(`"command"?`)) },
		"was damaged": func(data []byte) []byte {
			clear(data[3*4096 : 6*4096])
			return data
		},
	} {
		t.Run(damage, func(t *testing.T) {
			home := fullHome(t)
			before := everything(t, home)
			data, err := os.ReadFile(home.Database())
			require.NoError(t, err)
			if require.NoError(t, os.Remove(home.Database())); spoil != nil {
				data = spoil(data)
				require.NoError(t, os.WriteFile(home.Database(), data, 0o600))
			}

			repairs, err := store.Repair(home)
			require.NoError(t, err)
			assert.Contains(t, repairs.Damage, damage)
			assert.Len(t, repairs.Restored, 4)
			assert.Equal(t, before, everything(t, home))
			if spoil != nil {
				kept, err := os.ReadFile(repairs.SetAside)
				require.NoError(t, err)
				assert.True(t, bytes.Equal(data, kept))
			}
			repairs, err = store.Repair(home)
			require.NoError(t, err)
			assert.Zero(t, repairs)
		})
	}
}

func TestALostDatabaseIsNotReplacedByAnEmptyOne(t *testing.T) {
	home := fullHome(t)
	require.NoError(t, os.Remove(home.Database()))
	_, err := store.Open(home)
	assert.True(t, store.IsDamage(err), "%v", err)
	assert.NoFileExists(t, home.Database())
}

func TestRepairAddsWhatAnOlderDatabaseLacks(t *testing.T) {
	home := fullHome(t)
	older, err := os.ReadFile(home.Database())
	require.NoError(t, err)
	recordAndClose := func(name string) {
		s, err := store.Open(home)
		require.NoError(t, err)
		record(t, s, name)
		require.NoError(t, s.Close())
	}
	recordAndClose("forgotten")
	require.NoError(t, os.WriteFile(home.Database(), older, 0o600))
	recordAndClose("same-serial")

	assert.Equal(t, []string{"forgotten"}, restoredNames(t, home))
	s := open(t, home)
	for _, name := range []string{"forgotten", "same-serial"} {
		job, err := s.Job(queued(name).ID)
		require.NoError(t, err)
		assert.Equal(t, "runtime of "+name, job.Runtime.Name)
		events, err := s.Events(job)
		require.NoError(t, err)
		assert.Len(t, events, 1)
	}
}

func TestRepairBringsAnOlderDatabaseUpToDate(t *testing.T) {
	home := fullHome(t)
	older, err := os.ReadFile(home.Database())
	require.NoError(t, err)
	s, err := store.Open(home)
	require.NoError(t, err)
	require.NoError(t, s.Update(store.Synced, func(tx *store.Tx) error {
		stopped, err := tx.Job(queued("trial-1").ID)
		replaced, otherErr := tx.Job(queued("second").ID)
		return errors.Join(err, otherErr, tx.Move(&stopped, store.Stopped, "Why", "because"), tx.Delete(replaced))
	}))
	record(t, s, "second")
	require.NoError(t, s.Close())
	before := everything(t, home)
	require.NoError(t, os.WriteFile(home.Database(), older, 0o600))

	assert.Equal(t, []string{"trial-1", "second"}, restoredNames(t, home))
	assert.Equal(t, before, everything(t, home))
}

func TestRepairPassesOverDeletedJobsAndKeepsFoldersThatItCannotRead(t *testing.T) {
	home := fullHome(t)
	home.Job(queued("first").ID).MarkDisposable()
	whole, err := os.ReadFile(backupOf(home, "second"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(backupOf(home, "second"), bytes.TrimSuffix(whole, []byte("{}\n")), 0o600))
	require.NoError(t, errors.Join(os.Remove(backupOf(home, "trial-1")), os.Remove(home.Database())))

	assert.Equal(t, []string{"trial-2"}, restoredNames(t, home))
	unrecorded, err := open(t, home).Unrecorded()
	require.NoError(t, err)
	assert.Equal(t, []spec.ID{queued("second").ID, queued("trial-1").ID}, unrecorded)
}

func removeBackups(t *testing.T, home store.Home) {
	backups, err := filepath.Glob(backupOf(home, "*"))
	require.NoError(t, err)
	for _, path := range append(backups, filepath.Join(string(home), "settings.jsonl")) {
		require.NoError(t, os.Remove(path))
	}
}

func TestAHomeWithoutBackupsGetsThemWhenItIsOpened(t *testing.T) {
	home := fullHome(t)
	removeBackups(t, home)
	before := everything(t, home)
	require.NoError(t, os.Remove(home.Database()))
	assert.Len(t, restoredNames(t, home), 4)
	assert.Equal(t, before, everything(t, home))
}

func TestRecordsWithoutBackupsAreReadFromATruncatedDatabaseOfAnOlderFormat(t *testing.T) {
	home := store.Home(t.TempDir())
	first, err := os.ReadFile("migrations/0001_jobs.sql")
	require.NoError(t, err)
	db := rawDatabase(t, home)
	_, err = db.Exec(string(first) + `
		INSERT INTO settings VALUES ('cpus', '3');
		INSERT INTO resolved_runtimes VALUES (1, 'digest', 'kind', '', 'python', '', '', '{}');
		INSERT INTO jobs VALUES (7, 'default', 'old', 'Complete', '', '', 1, 2, 3, 1, '.', 0, NULL, '[]', '{"command": ["train"]}', NULL);
		CREATE TABLE last AS SELECT zeroblob(20000);
		PRAGMA user_version = 1`)
	require.NoError(t, errors.Join(err, db.Close(), os.MkdirAll(home.Job(queued("old").ID).Private(""), 0o700)))
	info, err := os.Stat(home.Database())
	require.NoError(t, err)
	require.NoError(t, os.Truncate(home.Database(), info.Size()-8192))

	assert.Equal(t, []string{"old"}, restoredNames(t, home))
	s := open(t, home)
	found, err := s.Jobs(store.Filter{Name: "old"})
	require.NoError(t, err)
	require.Len(t, found, 1)
	assert.Equal(t, []string{"train"}, found[0].Command)
	settings, err := s.Settings()
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"cpus": "3"}, settings)
}

func TestAnOpenStoreGoesOnInTheRepairedDatabase(t *testing.T) {
	home := fullHome(t)
	running := open(t, home)
	record(t, running, "before")
	require.NoError(t, os.Remove(home.Database()))
	assert.Contains(t, restoredNames(t, home), "before")

	job := record(t, running, "after")
	_, err := open(t, home).Job(job.ID)
	assert.NoError(t, err)
}

func TestRepairLeavesADatabaseOfANewerFormatAlone(t *testing.T) {
	home := fullHome(t)
	_, err := rawDatabase(t, home).Exec("PRAGMA user_version = 999")
	require.NoError(t, err)
	_, err = store.Repair(home)
	assert.ErrorContains(t, err, "upgrade Handcar")
	_, err = store.Open(home)
	assert.ErrorContains(t, err, "format 999")
}
