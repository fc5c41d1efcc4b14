package e2e

import (
	"bufio"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFollowingGivesEachLineOnceWhileTheJobRuns(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", `import os, sys, time
print("unflushed")
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)
print("to stderr", file=sys.stderr)`)
	s.ok("run", "-d", "--name", "job", "--dataset", "train.py", "train.py", s.outside("seen"))
	follower := s.command("logs", "job", "-f")
	pipe, err := follower.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, follower.Start())
	lines := bufio.NewReader(pipe)
	line, err := lines.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "unflushed\n", line)
	s.ok("logs", "-f", "--step", "dataset-initializer", "job")

	s.write(s.outside("seen"), "")
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	assert.Equal(t, "to stderr\n", string(rest))
	require.NoError(t, follower.Wait())

	assert.Equal(t, "to stderr\n", s.ok("logs", "--tail=1", "job"))
	assert.Equal(t, []string{"unflushed\n", "to stderr\n"}, decode[[]string](s, "logs", "job"))
	assert.Empty(t, decode[[]string](s, "logs", "job", "--tail", "0"))
	assert.Contains(t, s.exits(3, "logs", "job", "--step", "node-1").stderr, "venv, dataset-initializer, node-0")
}

func TestFollowingAJobThatFailsEarlyGivesTheFailedStepsLog(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveHub()
	s.ok("run", "-d", "--name", "job", "--model", "hf://org/missing", "--", "true")
	assert.Contains(t, s.ok("logs", "-f", "job"), "hf://org/missing")
}
