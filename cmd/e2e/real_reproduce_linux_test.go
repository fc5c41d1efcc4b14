//go:build real

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

// withOnlyLoopback runs its arguments once loopback is up, and is seen to be the only way anywhere.
const withOnlyLoopback = `
import fcntl, os, shutil, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
assert len(open("/proc/net/route").readlines()) <= 1 and not shutil.which("uv")
os.execv(sys.argv[1], sys.argv[1:])
`

// unshared runs a Python script as root of new namespaces.
func (s *sandbox) unshared(flags, script string, args ...string) result {
	s.t.Helper()
	unshare, err := exec.LookPath("unshare")
	require.NoError(s.t, err)
	return s.finish(s.program(unshare, append([]string{flags, filepath.Join(pythonDir, "python3"), "-c", script}, args...)...))
}

func TestRealImportedJobGivesByteIdenticalWeightsWithOnlyLoopback(t *testing.T) {
	t.Parallel()
	s, hub := newRealSandbox(t, "testdata/reproduce"), hubtest.Start()
	defer hub.Close()
	s.setenv("HF_ENDPOINT", hub.URL)
	hub.Commit("org/projection", "main", map[string]string{"config.json": "{}", "projection.bin": "1,0.5,-1\n0.25,-1,2\n"})
	var rows strings.Builder
	for random := rand.New(rand.NewPCG(1, 2)); rows.Len() < 10_000; {
		x, y, label := random.NormFloat64(), random.NormFloat64(), 0
		if x*y > 0 {
			label = 1
		}
		fmt.Fprintf(&rows, "%f,%f,%d\n", x, y, label)
	}
	data := s.write(s.outside("data/rows.csv"), rows.String())
	s.ok("run", "--name", "first", "-e", "SEED=7", "--metric", "accuracy", "--dataset", filepath.Dir(data), "--model", "hf://org/projection", "train.py")
	require.Greater(t, float64(s.get("first").Metrics["accuracy"]), 0.9)
	path, want := s.exported("first"), s.weightsOf("first")
	s.ok("delete", "first")
	for _, gone := range []string{data, filepath.Join(s.dir, "train.py"), filepath.Join(s.home, "envs"), filepath.Join(s.home, "files"), filepath.Join(s.home, "tools")} {
		require.NoError(t, os.RemoveAll(gone))
	}

	there := newBareMachine(t)
	there.limit = s.limit
	imported := there.unshared("-rn", withOnlyLoopback, binary, "import", path)
	require.Equal(t, result{stdout: "first\n"}, imported)
	again := there.unshared("-rn", withOnlyLoopback, binary, "rerun", "first", "--name", "again")
	require.Zero(t, again.code, again.stdout+again.stderr)
	assert.True(t, want == there.weightsOf("again"), "the weights differ")

	there.ok("rerun", "first", "--name", "reseeded", "--offline", "-e", "SEED=8")
	assert.False(t, want == there.weightsOf("reseeded"), "the weights do not depend on the seed")
}

// onSmallDisk runs its arguments with a home of 20 MB, and lists the files that they leave there.
const onSmallDisk = `
import ctypes, os, pathlib, subprocess, sys
home = os.environ["HANDCAR_HOME"]
assert ctypes.CDLL(None).mount(b"none", home.encode(), b"tmpfs", 0, b"size=20m,mode=700") == 0
code = subprocess.call(sys.argv[1:])
print(*[path for folder in ("files", "jobs", "tmp") for path in pathlib.Path(home, folder).rglob("*") if path.is_file()], end="")
sys.exit(code)
`

func TestRealImportRefusesAnArchiveThatTheDiskCannotHold(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("run", "--name", "big", "--dataset", s.write(s.outside("rows"), strings.Repeat("r", 24<<20)), "--", "true")

	refused := s.unshared("-rm", onSmallDisk, binary, "import", s.exported("big"))
	assert.Equal(t, 2, refused.code, refused.stderr)
	assert.Contains(t, refused.stderr, "free")
	assert.Empty(t, refused.stdout)
}
