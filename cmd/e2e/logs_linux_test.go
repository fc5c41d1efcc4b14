package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHugeBinaryLogIsKeptExactlyInFlatMemory(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("emit.py", `import hashlib, os, re, sys

def supervisor_peak():
    return re.search(r"VmHWM:\s*(\d+)", open(f"/proc/{os.getppid()}/status").read())[1]

before, digest = supervisor_peak(), hashlib.sha256()
mixed = (bytes(range(256)) + b"\r 50%\r100%\r\n") * 4000
for chunk in [b"x" * 10_000_000, *[mixed] * 55, b"\nlast \xff line"]:
    digest.update(chunk)
    sys.stdout.buffer.write(chunk)
open("report", "w").write(f"{before} {supervisor_peak()} {digest.hexdigest()} {os.getppid()}")`)
	shown := s.ok("run", "--name", "job", "emit.py")

	job := s.get("job")
	var beforeKiB, afterKiB, parent int
	var digest string
	_, err := fmt.Fscan(strings.NewReader(s.read(job.WorkDir, "report")), &beforeKiB, &afterKiB, &digest, &parent)
	require.NoError(t, err)
	require.Equal(t, job.SupervisorPID, parent)
	assert.Less(t, afterKiB-beforeKiB, len(shown)/1024/3)
	for _, log := range []string{shown, s.ok("logs", "job")} {
		assert.Equal(t, digest, fmt.Sprintf("%x", sha256.Sum256([]byte(log))))
	}
	assert.Equal(t, "last \xff line", s.ok("logs", "job", "--tail", "1"))
}
