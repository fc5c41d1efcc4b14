package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/runner/gc"
	"handcar/store"
)

const writeModel = `printf weights >"$HANDCAR_OUTPUT/model.pt"`

func TestDeleteAsksOnATerminalBeforeSeveralResultsOrARunningJobGo(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.ok(s.shellJob(name, writeModel)...)
	}
	s.startHeld("running")
	answer := func(keys string, code int, args ...string) string {
		w := s.inWindow(append([]string{"delete"}, args...)...)
		w.awaitText("[y/N]")
		w.press(keys)
		w.assertExit(code)
		return w.text()
	}

	assert.Equal(t, "a would be deleted (Complete, 1 output of 7 B)\n", s.ok("delete", "a", "--dry-run"))
	s.exits(3, "delete", "a", "nosuch", "--dry-run")
	assert.Contains(t, answer("\n", 1, "--all"), "Delete 5 jobs")
	answer("\x04", 1, "a", "b")
	answer("no\n", 1, "running")
	assert.True(t, s.get("running").Status.Active())
	assert.Len(t, s.list(), 5)

	answer("Y\n", 0, "a", "running")
	s.inWindow("delete", "b").assertExit(0)
	s.inWindow("delete", "--all", "--yes").assertExit(0)
	assert.Empty(t, s.list())
}

func TestDeleteSparesAJobThatTookTheNameWhileItAsked(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellJob("job", writeModel)...)
	w := s.inWindow("delete", "--all")
	w.awaitText("[y/N]")
	s.ok("delete", "job")
	s.ok(s.shellJob("job", writeModel)...)
	w.press("y\n")
	w.assertExit(1)
	assert.Len(t, s.list(), 1)
}

func TestPruneFreesCheckpointsAndKeepsTheRecordLogsMetricsAndRank(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.sh", `echo "attempt $HANDCAR_ATTEMPT" | tee last.pt; echo done >scores.json; `+writeModel+`
		echo "{\"loss\": $1}" >>"$HANDCAR_METRICS"; [ $HANDCAR_ATTEMPT = 2 ]`)
	s.ok("sweep", "--name", "tune", "--param", "x=2,1", "--minimize", "loss", "--retries", "1", "--", "sh", "train.sh", "{x}")
	s.submitShell("held", "true", "--suspend")
	kept := func() []string {
		return []string{s.winnerOf("tune"), s.ok("logs", "tune-2"), s.ok("metrics", "tune-2", "-o", "csv")}
	}
	before := kept()

	assert.Contains(t, s.ok("prune", "tune-2", "--dry-run"), "  attempt-1/last.pt\n")
	assert.Contains(t, s.exits(2, "prune", "tune-2", "held").stderr, "it is Suspended")
	w := s.inWindow("prune", "-l", "sweep=tune")
	w.awaitText("Remove the outputs of 2 jobs?")
	w.press("n\n")
	w.assertExit(1)
	assert.Equal(t, "weights", s.ok("cp", "tune-2:model.pt", "/dev/stdout"))

	assert.Len(t, decode[[]gc.Pruned](s, "prune", "--all", "--keep", "*.json"), 3)
	assert.Equal(t, []struct{ Path string }{{"scores.json"}}, decode[[]struct{ Path string }](s, "outputs", "tune-2"))
	assert.Equal(t, before, kept())
	assert.Contains(t, s.reasonsOf("tune-2"), store.EventPruned)
	s.ok("rerun", "tune-2")
}

func TestPruneLeavesTheUsersOwnFiles(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellJob("job", `echo mine >result; `+writeModel, "--in-place")...)
	assert.Equal(t, "job: removed 1 output of 7 B, and kept 1\n", s.ok("prune", "job"))
	assert.FileExists(t, filepath.Join(s.dir, "result"))
}

func TestGCDoesNotBreakARerunWhileTheJobThatMadeItsInputIsIntact(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellJob("train", writeModel)...)
	s.ok(s.shellJob("from", `cat model.pt`, "--from", "train")...)
	s.ok(s.shellJob("model", `cat "$HANDCAR_MODEL/model.pt"`, "--model", "job://train")...)
	s.collect("--max-size", "0")
	assert.Equal(t, "weights", s.ok("rerun", "from"))
	assert.Equal(t, "weights", s.ok("rerun", "model"))
}
