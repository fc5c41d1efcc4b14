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

func TestFromRefusesToUndoAnEditAndOffersEitherVersion(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("config.yaml", "lr: 1\n")
	s.shell("a", `echo "vocab: 65" >> config.yaml; echo w > ckpt`)
	assert.Equal(t, "lr: 1\nvocab: 65\n", s.shell("unedited", "cat config.yaml", "--from", "a").stdout)

	s.write("config.yaml", "lr: 2\n")
	assert.Regexp(t, "config.yaml.*--from a:PATH.*--exclude config.yaml", s.exits(2, "run", "--from", "a", "--", "true").stderr)
	assert.Contains(t, s.exits(2, "run", "--dry-run", "--from", "a", "--", "true").stderr, "config.yaml")
	assert.Equal(t, "lr: 2\nw\n", s.shell("mine", "cat config.yaml ckpt", "--from", "a:ckpt").stdout)
	assert.Equal(t, "lr: 1\nvocab: 65\n", s.shell("theirs", "cat config.yaml", "--from", "a", "--exclude", "config.yaml").stdout)

	// A job that waits for its producer finds the conflict when it starts.
	s.ok("run", "-d", "--suspend", "--name", "later", "--", "sh", "-c", "echo more >> config.yaml")
	s.write("config.yaml", "lr: 3\n")
	s.ok("run", "-d", "--name", "waiting", "--from", "later", "--", "true")
	s.ok("resume", "later")
	assert.Contains(t, s.exits(1, "wait", "waiting").stderr, "config.yaml")
}

func TestLinksToTheLatestCheckpointAreOutputsAndComeWithFrom(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("config.yaml", "lr: 1\n")
	require.NoError(t, os.Symlink("config.yaml", filepath.Join(s.dir, "default.yaml")))
	s.shell("train", `mkdir -p run/5; echo w > run/5/model.pt; ln -s 5/model.pt run/last.ckpt; ln -s "$PWD/run/5" run/latest`)
	assert.Equal(t, []string{"run/5/model.pt", "run/last.ckpt"}, s.outputNames("train"))
	assert.Equal(t, "w\nw\n", s.shell("eval", "cat run/last.ckpt run/latest/model.pt", "--from", "train").stdout)
	assert.Empty(t, s.outputNames("eval"))

	s.ok("export", "eval", "--to", s.outside("eval.tar"))
	s.ok("import", s.outside("eval.tar"), "--name", "copy")
	assert.Equal(t, "w\nw\n", s.ok("rerun", "copy"))
}

func TestAFolderThatFromBringsHoldsThatJobsFiles(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("data/raw.csv", "")
	const save = `mkdir -p out/checkpoint-$N; echo $N > out/checkpoint-$N/w; echo $N > out/state; touch data/cache`
	s.shell("old", save, "-e", "N=900")
	s.shell("before-cp", save, "-e", "N=100")
	s.ok("cp", "old:out", ".")
	s.shell("after-cp", save, "-e", "N=100")
	for _, producer := range []string{"before-cp", "after-cp"} {
		got := s.shell("of-"+producer, "echo out/* data/*; cat out/state", "--from", producer)
		assert.Equal(t, "out/checkpoint-100 out/state data/cache data/raw.csv\n100\n", got.stdout, producer)
		assert.Contains(t, got.stderr, "out/checkpoint-900/w", producer)
	}
	s.shell("rotate", "mv out/checkpoint-100 out/checkpoint-200", "--from", "after-cp")
	assert.Equal(t, "out/checkpoint-200 out/state\n", s.shell("chained", "echo out/*", "--from", "rotate").stdout)
}

func TestJobsThatOnlyReadACheckpointKeepNoCopyOfIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.shell("train", "head -c 2000000 /dev/urandom > model.pt")
	s.exits(1, "run", "--name", "eval", "--from", "train", "--model", "job://train/model.pt", "--", "sh", "-ec",
		`cmp model.pt "$HANDCAR_MODEL/model.pt"; test $HANDCAR_ATTEMPT = 2`)
	for _, text := range contentsUnder(t, filepath.Join(s.home, "jobs/default/eval")) {
		assert.Less(t, len(text), 1000000)
	}
	s.ok("resume", "eval")
	s.ok("wait", "eval")
	assert.Empty(t, s.outputNames("eval"))
}

func TestOutputsOfJobsThatEndedAnyWayAreTakenAtSubmit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.exits(1, "run", "--name", "failed", "--", "sh", "-c", "echo failed | tee failed.pt > log; exit 1")
	for name, command := range map[string]string{"stopped": "stop", "suspended": "suspend"} {
		s.ok("run", "-d", "--name", name, "--", "sh", "-c", `echo $0 | tee $0.pt log; exec sleep 600`, name)
		s.awaitLogged(name, "node-0", name)
		s.ok(command, name)
	}
	said := s.exits(0, "run", "-d", "--suspend", "--name", "next", "--from", "failed", "--from", "stopped", "--from", "suspended:*.pt",
		"--model", "job://stopped/*.pt", "--", "sh", "-c", `cat *.pt log "$HANDCAR_MODEL"/*`).stderr
	for _, notice := range []string{"failed is Failed", "stopped is Stopped", "suspended is Suspended", "named last: log"} {
		assert.Contains(t, said, notice)
	}
	s.ok("delete", "failed", "stopped", "suspended")
	s.collect()
	s.ok("resume", "next")
	s.await("next", store.Complete)
	assert.Equal(t, "failed stopped suspended stopped stopped", strings.Join(strings.Fields(s.ok("logs", "next")), " "))
}

func TestGlobsListTheirMatchesWhereOneIsNeeded(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.shell("job", "mkdir out; echo 1 > out/epoch-1.pt; echo 2 > out/epoch-2.pt; touch out/log")
	const matches = "out/epoch-1.pt\n  out/epoch-2.pt"
	assert.Contains(t, s.exits(2, "cp", "job:out/*.pt", s.outside("best.pt")).stderr, matches)
	assert.Contains(t, s.exits(2, "run", "--model", "job://job/out/*.pt", "--", "true").stderr, matches)
	assert.Contains(t, s.exits(2, "run", "--dry-run", "--from", "job:*.pt", "--", "true").stderr, "handcar outputs job")
	assert.Equal(t, "epoch-1.pt\nepoch-2.pt\n", s.shell("both", `ls -1 "$HANDCAR_DATASET"`, "--dataset", "job://job/out/*.pt").stdout)
	s.ok("cp", "job:out/*.pt", s.outside("all")+"/")
	assert.Equal(t, map[string]string{"epoch-1.pt": "1\n", "epoch-2.pt": "2\n"}, contentsUnder(t, s.outside("all")))
}

func TestCopyingToStandardOutputKeepsItsPlaceInARedirectedScript(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.shell("job", "echo row > table.csv")
	require.Zero(t, s.finish(s.program("/bin/sh", "-ec", `{ echo header; handcar cp job:table.csv /dev/stdout; echo footer; } > "$0"`, s.outside("all"))).code)
	assert.Equal(t, "header\nrow\nfooter\n", s.read(s.outside("all")))
}

func TestAJobInPlaceNeverPassesOffAnothersFile(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.shell("first", "echo 1 > model.pt", "--in-place")
	assert.Equal(t, "1\n", s.ok("cp", "first:model.pt", "/dev/stdout"))
	release := s.startHeld("beside", "--in-place")
	s.await("beside", store.Running)
	s.shell("second", "echo 22 > model.pt", "--in-place")
	release()
	s.ok("wait", "beside")
	assert.Contains(t, s.exits(1, "cp", "first:model.pt", s.outside("taken")).stderr, "changed after the job ended")
	assert.Contains(t, s.exits(1, "cp", "beside:model.pt", s.outside("taken")).stderr, "job second was running")
	assert.Contains(t, s.exits(2, "run", "--model", "job://first/model.pt", "--", "true").stderr, "changed after")
	_, err := os.Stat(s.outside("taken"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}
