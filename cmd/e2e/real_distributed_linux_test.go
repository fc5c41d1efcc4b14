//go:build real

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// onNamelessHost runs its arguments once loopback is up and the host's name is seen not to resolve.
const onNamelessHost = `
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
socket.sethostname("nameless.invalid")
try:
    sys.exit(f"the host's name resolves to {socket.gethostbyname(socket.gethostname())}")
except socket.gaierror:
    os.execv(sys.argv[1], sys.argv[1:])
`

func TestRealDDPNeedsOnlyLoopbackAndNoHostName(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "testdata/distributed")
	run := s.program(filepath.Join(pythonDir, "python3"), "-c", onNamelessHost,
		binary, "run", "--name", "sum", "--runtime", "torch-distributed", "--base-env", frameworksEnv(t), "--nodes", "2", "torch_ddp.py", "7")
	run.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	result := s.finish(run)
	require.Zero(t, result.code, result.stdout+result.stderr)
	s.assertRanksSummed("sum", 7)
}
