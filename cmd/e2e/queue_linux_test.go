package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneCommandsAffinityShrinksNeitherTheHostNorOtherJobs(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	pinned := func(args ...string) string {
		const pin = `import os, sys; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}); os.execvp("handcar", ["handcar"] + sys.argv[1:])`
		r := s.finish(s.program("env", append([]string{"python3", "-c", pin}, args...)...))
		require.Zero(t, r.code, r.stderr)
		return r.stdout
	}
	release := s.startHeld("first", "--cpus", "4")
	pinned("run", "-d", "--name", "pinned", "--cpus", "4", "--", "env", "-u", "OMP_NUM_THREADS", "nproc") // nproc would print that count
	s.ok("run", "-d", "--name", "free", "--", "nproc")
	release()
	assert.Equal(t, "1\n", s.ok("logs", "-f", "pinned"))
	assert.Equal(t, s.finish(s.program("nproc")).stdout, s.ok("logs", "-f", "free"))

	s.ok("config", "unset", "cpus")
	assert.Equal(t, s.ok("config", "get", "cpus"), pinned("config", "get", "cpus"))
}
