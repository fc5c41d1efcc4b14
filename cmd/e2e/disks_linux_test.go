//go:build disks

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests need root, for loop devices, and mkfs.xfs.

func (s *sandbox) system(args ...string) {
	s.t.Helper()
	output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	require.NoError(s.t, err, "%q: %s", args, output)
}

// onDisk moves the home to a new file system, and returns that one's image and mount point.
func (s *sandbox) onDisk(kind, options string) (image, dir string) {
	image, dir = s.write(s.outside("disk.img"), ""), s.outside("disk")
	require.NoError(s.t, os.Truncate(image, 1<<30))
	require.NoError(s.t, os.Mkdir(dir, 0o755))
	s.system("mkfs."+kind, "-q", image)
	s.system("mount", "-o", options, image, dir)
	s.t.Cleanup(func() {
		s.setenv("HANDCAR_HOME", s.home)
		s.system("umount", "--lazy", dir)
	})
	s.setenv("HANDCAR_HOME", filepath.Join(dir, "home"))
	s.ok("config", "set", "gpus", "none")
	return image, dir
}

func TestDiskAfterAPowerCutHasCompleteOutputsAndAllThatQueuedJobsNeed(t *testing.T) {
	s := newSandbox(t)
	image, dir := s.onDisk("ext4", "loop,commit=600")
	s.system("sync", "-f", dir)
	s.write(s.outside("data/rows"), "rows ")
	s.write(".env", "key ")
	s.write("train.sh", `set -e; cat "$HANDCAR_DATASET/rows" .env; mkdir -p out; echo w | tee out/w ../w > "$HANDCAR_OUTPUT/w"; test $HANDCAR_ATTEMPT -gt $1`)
	run := func(code int, name, failures string, flags ...string) {
		s.exits(code, append(append([]string{"run", "--name", name, "--dataset", s.outside("data")}, flags...), "--", "sh", "train.sh", failures)...)
	}
	run(0, "done", "0")
	run(1, "failed", "1")
	s.write("train.sh", s.read(s.dir, "train.sh")+" # edited")
	run(0, "held", "0", "-d", "--suspend")

	// The image has only what the file system has written out.
	s.system("cp", "--sparse=always", image, image+".cut")
	s.system("umount", "--lazy", dir)
	s.system("mount", "-o", "loop", image+".cut", dir)

	s.ok("cp", "done", s.outside("saved"))
	assert.Equal(t, map[string]string{"out/w": "w\n", "parent/w": "w\n", "w": "w\n"}, contentsUnder(t, s.outside("saved")))
	s.ok("resume", "held", "failed")
	s.ok("wait", "held", "failed")
	assert.Equal(t, []string{"rows key ", "rows key "}, []string{s.ok("logs", "done"), s.ok("logs", "held")})
	assert.Contains(t, s.ok("logs", "failed"), "rows key ")
	assert.Equal(t, 2, s.get("failed").Attempt)
}

func TestDiskWithClonesGivesAViewOfWhatIsOverTheBudget(t *testing.T) {
	s := newSandbox(t)
	_, dir := s.onDisk("xfs", "loop")
	s.dir = filepath.Join(dir, "project")
	big := s.write("best.pt", "original")
	s.ok("config", "set", "input-budget", "0")
	s.ok("config", "set", "mounts", "off")
	assert.Equal(t, "original", s.shell("reader", "test ! -L best.pt; cat best.pt").stdout)
	s.shell("writer", "echo new > best.pt")
	assert.Equal(t, [][]string{nil, {"best.pt"}}, [][]string{s.outputNames("reader"), s.outputNames("writer")})
	assert.Equal(t, "original", s.read(big))
	s.write(big, "modified")
	assert.Contains(t, s.exits(1, "rerun", "reader").stderr, big)
	s.dir = s.root
}
