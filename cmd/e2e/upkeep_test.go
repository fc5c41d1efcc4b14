package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"handcar/runner/doctor"
	"handcar/runner/gc"
	"handcar/spec"
	"handcar/store"
	"handcar/venv/indextest"
)

// entryOf is where the file store keeps this content.
func (s *sandbox) entryOf(content string) string {
	return store.Home(s.home).Files().Path(fmt.Sprintf("%x", sha256.Sum256([]byte(content))))
}

// rot changes a stored file as a failing disk would, leaving its size, time and mode.
func (s *sandbox) rot(content string) {
	s.t.Helper()
	path := s.entryOf(content)
	info, err := os.Stat(path)
	require.NoError(s.t, err)
	require.NoError(s.t, os.Chmod(path, 0o600))
	s.write(path, strings.Repeat("?", len(content)))
	require.NoError(s.t, os.Chmod(path, info.Mode()))
	require.NoError(s.t, os.Chtimes(path, time.Time{}, info.ModTime()))
}

// collect runs gc, and again if it had to give way to a job that was still preparing.
func (s *sandbox) collect(flags ...string) (report gc.Report) {
	s.t.Helper()
	s.eventually("gc has its turn", func() bool {
		report = decode[gc.Report](s, append([]string{"gc"}, flags...)...)
		return !report.Skipped
	})
	return report
}

func useOf(report gc.Report, kind string) gc.Use {
	for _, use := range report.Kinds {
		if use.Kind == kind {
			return use
		}
	}
	return gc.Use{}
}

func defaultIDs(names ...string) (ids []spec.ID) {
	for _, name := range names {
		ids = append(ids, spec.ID{Namespace: spec.DefaultNamespace, Name: name})
	}
	return ids
}

func TestGCRemovesOnlyWhatNoRecordedJobNeeds(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	kept, dropped := strings.Repeat("k", 3000), strings.Repeat("d", 5000)
	s.ok("run", "--name", "kept", "--dataset", s.write(s.outside("kept.csv"), kept), "--", "sh", "-c", `echo logged; printf 1234 > "$HANDCAR_OUTPUT/w"`)
	s.ok("run", "--name", "dropped", "--dataset", s.write(s.outside("dropped.csv"), dropped), "--", "true")
	s.write("queued.py", "print('as queued')")
	s.ok("run", "-d", "--name", "waiting", "--suspend", "queued.py")
	s.ok("delete", "dropped")
	leftovers := []string{"jobs/default/unrecorded/private/order.json", "tmp/job-1/private/order.json", "files/tmp/add-1", "locks/attempt-dead"}
	for _, path := range leftovers {
		s.write(filepath.Join(s.home, path), "left")
	}

	before := s.holdings()
	planned := s.collect("--dry-run")
	assert.Equal(t, before, s.holdings())
	assert.Regexp(t, `(?m)^files of no job +5\.\d kB +5\.\d kB$`, s.ok("gc", "--dry-run"))
	done := s.collect()
	assert.Equal(t, planned.Freed, done.Freed)
	assert.Equal(t, gc.Use{Kind: "outputs", Bytes: 4}, useOf(done, "outputs"))
	assert.Equal(t, gc.Use{Kind: "logs", Bytes: useOf(done, "logs").Bytes}, useOf(done, "logs"))
	assert.InDelta(t, 3100, useOf(done, "datasets").Bytes, 100)
	assert.EqualValues(t, 12, useOf(done, "leftovers").Freed)
	for _, path := range leftovers {
		assert.NoFileExists(t, filepath.Join(s.home, path))
	}
	assert.NoFileExists(t, s.entryOf(dropped))
	assert.Zero(t, s.collect().Freed)

	require.NoError(t, os.Remove(s.outside("kept.csv")))
	assert.Equal(t, "logged\n", s.ok("rerun", "kept"))
	s.ok("resume", "waiting")
	s.await("waiting", store.Complete)
	assert.Equal(t, "as queued\n", s.ok("logs", "waiting"))
	s.exits(2, "gc", "--max-size", "lots")
	s.exits(2, "gc", "--older-than", "yesterday")
	assert.Contains(t, s.exits(2, "gc", "--older-than", "30").stderr, "such as 30d")
	assert.Contains(t, s.exits(2, "gc", "--max-size", "50").stderr, "such as 50GB")
}

func TestGCByAgeOrSizeSparesOutputsAndSaysWhatJobsLose(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	weights, rows := strings.Repeat("w", 1<<20), strings.Repeat("r", 1<<20)
	w.publishModel(weights)
	w.ok("run", "--name", "local", "--dataset", w.write(w.outside("rows.csv"), rows), "--", "sh", "-c", `ln -s "$HANDCAR_DATASET/rows.csv" "$HANDCAR_OUTPUT/linked"`)
	w.exits(1, "run", "--name", "remote", "--model", "hf://org/tiny", "--", "sh", "-c",
		`wc -c < "$HANDCAR_MODEL/model.safetensors"; echo mine > "$HANDCAR_MODEL/added"; echo result > result; test "$HANDCAR_ATTEMPT" = 2`)

	all := w.collect("--older-than", "1h")
	assert.Zero(t, all.Freed)
	bySize := w.collect("--max-size", fmt.Sprint(all.Bytes-1<<19))
	assert.Equal(t, defaultIDs("remote"), bySize.NeedNetwork, "what can be fetched again goes first, though it is newer")
	assert.Empty(t, bySize.NeedSource)
	assert.NoFileExists(t, w.entryOf(weights))
	model := filepath.Join(filepath.Dir(w.get("remote").OutputDir), "model")
	assert.NoFileExists(t, filepath.Join(model, "model.safetensors"), "or else nothing is freed")
	assert.FileExists(t, filepath.Join(model, "added"))
	assert.Contains(t, w.exits(1, "export", "remote", "--to", w.outside("remote.tar")).stderr, "--prepare-only")

	byAge := w.collect("--older-than", "0")
	assert.Equal(t, defaultIDs("local"), byAge.NeedSource)
	assert.NoFileExists(t, w.entryOf(rows))
	assert.Equal(t, rows, w.read(w.get("local").OutputDir, "linked"))
	assert.Equal(t, "result\n", w.read(w.get("remote").WorkDir, "result"))
	assert.Contains(t, w.exits(0, "gc", "--max-size", "0").stderr, "handcar delete")

	w.ok("resume", "remote")
	w.await("remote", store.Complete)
	assert.Equal(t, []string{"1048576", "1048576"}, strings.Fields(w.ok("logs", "remote")))
	w.write(w.outside("rows.csv"), "other rows")
	assert.Contains(t, w.exits(1, "rerun", "local").stderr, "has changed")
}

func TestGCSparesWhatRunningAndQueuedJobsUse(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"})
	w.publishModel("cached weights")
	w.write("train.py", `
import os, sys, time
while not os.path.exists(sys.argv[1]): time.sleep(0.02)
import plain
print(plain.__version__, open(os.environ["HANDCAR_MODEL"] + "/model.safetensors").read())`)
	gate := w.outside("gate")
	w.ok("run", "-d", "--name", "running", "--with", "plain", "--model", w.write(w.outside("model.safetensors"), "own weights"), "train.py", gate)
	w.await("running", store.Running)
	// A refresh retires the environment under the running job.
	w.index.Add(indextest.Package{Name: "plain", Version: "2.0"})
	w.ok("run", "--name", "prepared", "--prepare-only", "--refresh", "--with", "plain", "--model", "hf://org/tiny", "train.py")
	w.ok("run", "-d", "--name", "queued", "--after", "running", "--offline", "--with", "plain", "--model", "hf://org/tiny", "train.py", gate)
	w.ok("delete", "prepared")

	w.collect("--max-size", "0", "--older-than", "0")
	w.write(gate, "open")
	w.ok("wait", "running", "queued")
	assert.Equal(t, "1.0 own weights\n2.0 cached weights\n", w.ok("logs", "running")+w.ok("logs", "queued"))

	environments := func() []string {
		found, _ := filepath.Glob(filepath.Join(w.home, "envs", "*", "venv"))
		return found
	}
	require.Len(t, environments(), 2)
	assert.Empty(t, w.collect("--dry-run").NeedSource)
	w.collect()
	assert.Len(t, environments(), 1)
	assert.Equal(t, defaultIDs("queued", "running"), w.collect("--older-than", "0").NeedNetwork)
	assert.Empty(t, environments())
	assert.Equal(t, "1.0 own weights\n", w.ok("rerun", "running"))
}

func TestGCGivesWayToAnImportAndClearsUpAfterAKilledOne(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	rows := strings.Repeat("row\n", 1<<19)
	s.ok("run", "--name", "big", "--dataset", s.write(s.outside("rows.csv"), rows), "--", "sh", "-c", `wc -c < "$HANDCAR_DATASET/rows.csv"`)
	whole := s.read(s.exported("big"))
	// A pipe holds far less than half of it, so the import is under way once that much is written.
	startImport := func() (finish func() error, kill func()) {
		cmd := there.command("import", "-")
		input, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		_, err = io.WriteString(input, whole[:len(whole)/2])
		require.NoError(t, err)
		return func() error {
				_, _ = io.WriteString(input, whole[len(whole)/2:]) // the exit code tells
				_ = input.Close()
				return cmd.Wait()
			}, func() {
				require.NoError(t, cmd.Process.Kill())
				require.Error(t, cmd.Wait())
			}
	}
	before := there.holdings()
	_, kill := startImport()
	kill()
	assert.Empty(t, there.list())
	require.NotEqual(t, before, there.holdings())
	there.collect()
	assert.Equal(t, before, there.holdings())

	finish, _ := startImport()
	assert.Contains(t, there.exits(0, "gc", "--max-size", "0").stderr, "nothing was removed")
	require.NoError(t, finish())
	assert.Equal(t, fmt.Sprint(len(rows)), strings.TrimSpace(there.ok("rerun", "big")))
}

func TestGCInALoopHarmsNoSubmitAndNoImport(t *testing.T) {
	t.Parallel()
	s, source := newSandbox(t), newSandbox(t)
	source.write("train.py", "print('travelled')")
	source.ok("run", "--name", "travelled", "train.py")
	path := source.exported("travelled")
	done := make(chan struct{})
	var collector errgroup.Group
	collector.Go(func() error {
		for {
			if output, err := s.command("gc", "--max-size", "0").CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			select {
			case <-done:
				return nil
			default:
			}
		}
	})
	defer func() {
		close(done)
		assert.NoError(t, collector.Wait())
	}()
	for i := range 5 {
		text := fmt.Sprintln("round", i)
		s.write("code.txt", text)
		assert.Equal(t, text+text, s.ok("run", "--dataset", s.write(s.outside("rows"), text), "--", "sh", "-c", `cat code.txt "$HANDCAR_DATASET/rows"`))
		s.ok("import", path)
		again := strings.TrimSpace(s.ok("rerun", "travelled", "-d"))
		s.await(again, store.Complete)
		s.ok("delete", "travelled", again)
	}
}

// standIn puts a program that prints this and exits with code ahead of any real one.
func (s *sandbox) standIn(name, output string, code int) {
	path := s.write(s.outside("stand-ins/"+name), fmt.Sprintf("#!/bin/sh\necho '%s'\nexit %d\n", output, code))
	require.NoError(s.t, os.Chmod(path, 0o755))
	s.prependPath(filepath.Dir(path))
}

func TestDoctorNamesEachFaultAndHowToMendIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.prependPath(indextest.UVDir(t))
	s.standIn("systemd-analyze", "[Login]\n#KillUserProcesses=no", 0)
	s.ok("run", "--name", "trained", "--dataset", s.write(s.outside("rows.csv"), "some rows"), "--", "true")
	verdicts := func() map[string]doctor.Verdict {
		found := map[string]doctor.Verdict{}
		for _, finding := range decode[[]doctor.Finding](s, "doctor") {
			found[finding.Check] = finding.Verdict
		}
		return found
	}
	healthy := verdicts()
	for _, check := range []string{"python", "uv", "gpus", "home", "logout", "database", "store"} {
		assert.Equal(t, doctor.OK, healthy[check], check)
	}
	assert.Contains(t, healthy, "disk")

	s.rot("some rows")
	report := s.exits(1, "doctor").stdout
	assert.Contains(t, report, "default/trained")
	_, fix, found := strings.Cut(report, "to mend: rm")
	require.True(t, found, report)
	fix, _, _ = strings.Cut(fix, " (")
	require.Zero(t, s.finish(s.program("sh", "-c", "rm"+fix)).code)
	assert.Equal(t, doctor.Warning, verdicts()["store"])
	s.ok("rerun", "trained")
	assert.Equal(t, doctor.OK, verdicts()["store"])

	me, err := user.Current()
	require.NoError(t, err)
	s.standIn("systemd-analyze", "[Login]\nKillUserProcesses=yes\nKillExcludeUsers=not-"+me.Username, 0)
	assert.Equal(t, doctor.Warning, verdicts()["logout"])

	s.standIn("nvidia-smi", "Failed to initialize NVML: Driver/library version mismatch", 18)
	s.ok("config", "unset", "gpus")
	require.NoError(t, os.Chmod(s.home, 0o755))
	s.setenv("PATH", s.outside("stand-ins"))
	report = s.exits(1, "doctor").stdout
	for _, line := range []string{`python +fault`, `uv +fault`, `gpus +fault .*version mismatch`, `home +fault`, ` +to mend: chmod 700`} {
		assert.Regexp(t, "(?m)^"+line, report)
	}
}
