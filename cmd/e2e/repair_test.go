package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// databaseDamage is what can befall the database's file, by the words that doctor has for it.
var databaseDamage = map[string]func(path string) error{
	"was missing":   os.Remove,
	"was empty":     func(path string) error { return os.Truncate(path, 0) },
	"was cut short": func(path string) error { return os.Truncate(path, 10_000) },
}

func (s *sandbox) doctorSays() string { return s.finish(s.command("doctor")).stdout }

func TestDoctorBringsBackTheRecordsOfADamagedDatabase(t *testing.T) {
	t.Parallel()
	for damage, inflict := range databaseDamage {
		t.Run(damage, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.write("train.sh", `cat "$HANDCAR_DATASET/rows"; echo '{"loss": 0.5}' >>"$HANDCAR_METRICS"; echo weights >model.pt`)
			job := []string{"--dataset", s.write(s.outside("rows"), "rows\n"), "--", "sh", "train.sh"}
			s.ok(append([]string{"run", "--name", "trained"}, job...)...)
			s.ok(append([]string{"run", "-d", "--suspend", "--name", "held"}, job...)...)
			s.ok("sweep", "--name", "tune", "--param", "x=2,1", "--minimize", "loss", "--", "sh", "-c", `echo '{"loss": {x}}' >>"$HANDCAR_METRICS"`)
			s.close()
			everything := func() []string {
				return []string{s.ok("list", "-o", "json"), s.ok("events", "trained"), s.ok("metrics", "trained", "-o", "csv"), s.winnerOf("tune"), s.ok("config", "list")}
			}
			before := everything()
			require.NoError(t, inflict(store.Home(s.home).Database()))

			for _, command := range [][]string{{"list"}, {"gc"}, {"run", "--", "true"}} {
				assert.Contains(t, s.exits(1, command...).stderr, "`handcar doctor`")
			}
			assert.Regexp(t, damage+".* restored the records of 4 jobs", s.doctorSays())
			assert.Equal(t, before, everything())
			require.NoError(t, os.Remove(s.outside("rows")))
			s.collect()
			s.ok("resume", "held")
			s.ok("wait", "held")
			assert.Equal(t, "rows\n", s.ok("rerun", "trained"))
			assert.Regexp(t, `(?m)^database +ok`, s.doctorSays())
		})
	}
}

func TestJobsGoOnThroughTheRepairOfTheirDatabase(t *testing.T) {
	t.Parallel()
	for damage, inflict := range databaseDamage {
		t.Run(damage, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.close()
			release := s.startHeld("running")
			s.submitShell("ending", `echo $$ >$OUTSIDE/pid; until [ -e $OUTSIDE/go ]; do sleep 0.05; done`)
			s.submitShell("queued", "true", "--after", "ending")
			s.await("running", store.Running)
			s.await("ending", store.Running)
			require.NoError(t, inflict(store.Home(s.home).Database()))
			s.write(s.outside("go"), "go")
			trainer := s.awaitPID("pid")
			s.eventually("one job has ended", func() bool { return !isRunning(trainer) })

			assert.Contains(t, s.doctorSays(), "restored the records of 3 jobs")
			s.await("running", store.Running)
			release()
			s.ok("wait", "running", "ending", "queued")
			// A watcher that was just starting has complained of the damage.
			require.NoError(t, os.Truncate(store.Home(s.home).Log("handcar"), 0))
		})
	}
}

func TestDoctorMendsADatabaseWhoseLogWasRemovedUnderARunningJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("running")
	s.shell("done", "true")
	require.NoError(t, os.Remove(store.Home(s.home).Database()+"-wal"))
	assert.Contains(t, s.exits(1, "list").stderr, "`handcar doctor`")
	assert.Contains(t, s.doctorSays(), "restored the records of 2 jobs")
	release()
	s.ok("wait", "running", "done")
}

func TestResultsOutliveTheLossOfTheirRecordsAndBackups(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	for _, name := range []string{"lost", "reused", "half-deleted"} {
		s.ok("run", "--name", name, "--", "sh", "-c", `printf "$HANDCAR_JOB" > "$HANDCAR_OUTPUT/weights"`)
	}
	s.close()
	jobs := filepath.Join(s.home, "jobs/default")
	backups, _ := filepath.Glob(filepath.Join(jobs, "*/private/record.jsonl"))
	for _, path := range append(backups, store.Home(s.home).Database()) {
		require.NoError(t, os.Remove(path))
	}
	store.JobDir(filepath.Join(jobs, "half-deleted")).MarkDisposable()
	s.doctorSays()

	said := s.exits(0, "run", "--name", "reused", "--", "true").stderr
	assert.Contains(t, strings.Join(s.collect("--max-size", "0").Notices, " "), "kept 2 job folders")
	assert.NoDirExists(t, filepath.Join(jobs, "half-deleted"))
	s.ok("delete", "reused")
	moved, _ := filepath.Glob(filepath.Join(jobs, "reused*"))
	require.Len(t, moved, 1)
	assert.Contains(t, said, moved[0])
	report := s.doctorSays()
	for name, folder := range map[string]string{"lost": filepath.Join(jobs, "lost"), "reused": moved[0]} {
		assert.Equal(t, name, s.read(folder, "workspace/output/weights"))
		assert.Contains(t, report, folder)
	}
}

func (s *sandbox) winnerOf(sweep string) string {
	return decode[struct{ Winner struct{ Name string } }](s, "sweep", "rank", sweep).Winner.Name
}

func TestAJobEndsAsAskedThoughItsSupervisorIsKilledInTheGracePeriod(t *testing.T) {
	t.Parallel()
	for command, status := range map[string]store.Status{"suspend": store.Suspended, "stop": store.Stopped} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.submitShell("job", `[ $HANDCAR_ATTEMPT = 2 ] && exit; trap "echo saving >$OUTSIDE/asked" TERM; trap "" HUP; echo $$ >$OUTSIDE/pid; while :; do sleep 0.05; done`)
			trainer := s.awaitPID("pid")
			asking := s.inBackground(s.command(command, "job", "--grace", "10m"))
			s.awaitFile(s.outside("asked"))
			s.killProcess(s.get("job").SupervisorPID)

			require.NoError(t, asking.Wait())
			s.assertState("job", status, string(status))
			assert.False(t, isRunning(trainer))
			s.ok("resume", "job")
			s.ok("wait", "job")
		})
	}
}

func TestWordsInALogDoNotMakeAFullDisk(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.exits(1, s.shellJob("job", `echo "unable to write to file </torch_1>: No space left on device (28)"; exit 1`, "--retries", "2")...)
	assert.Equal(t, 3, s.assertState("job", store.Failed, store.ReasonStepFailed).Attempt)
}
