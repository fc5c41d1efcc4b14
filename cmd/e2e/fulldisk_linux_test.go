package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// smallDisk is a sandbox whose home lies on a file system of 12 MB. That exists only in a mount
// namespace, which any user can make.
type smallDisk struct {
	*sandbox
	holder, mount string
}

func newSmallDisk(t *testing.T) *smallDisk {
	s := newSandbox(t)
	d := &smallDisk{sandbox: s, mount: s.outside("disk")}
	require.NoError(t, os.Mkdir(d.mount, 0o755))
	cmd := s.program("unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=12m tmpfs "$0" && echo mounted && exec sleep 600`, d.mount)
	said, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	d.holder = strconv.Itoa(s.inBackground(cmd).Process.Pid)
	line, _ := bufio.NewReader(said).ReadString('\n')
	require.Equal(t, "mounted\n", line, "this test needs user namespaces")
	d.handcar(0, "config", "set", "cpus", "1")
	d.handcar(0, "config", "set", "gpus", "none")
	t.Cleanup(func() {
		d.empty()
		d.handcar(0, "stop", "--all", "--grace", "0")
	})
	return d
}

func (d *smallDisk) inside(args ...string) result {
	cmd := d.program("nsenter", append([]string{"--preserve-credentials", "-U", "-m", "-t", d.holder, "env", "-C", d.dir}, args...)...)
	cmd.Env = append(cmd.Env, "HANDCAR_HOME="+filepath.Join(d.mount, "home"))
	return d.finish(cmd)
}

func (d *smallDisk) handcar(code int, args ...string) result {
	d.t.Helper()
	r := d.inside(append([]string{binary}, args...)...)
	require.Equal(d.t, code, r.code, "handcar %q: %s", args, r.stderr)
	return r
}

func (d *smallDisk) job(name string) (job store.Job) {
	d.t.Helper()
	require.NoError(d.t, json.Unmarshal([]byte(d.handcar(0, "get", name, "-o", "json").stdout), &job))
	return job
}

func (d *smallDisk) fill() {
	require.Contains(d.t, d.inside("sh", "-c", `cat /dev/zero >>"$0/filler"`, d.mount).stderr, "No space left")
}

func (d *smallDisk) empty() { require.Zero(d.t, d.inside("rm", "-f", d.mount+"/filler").code) }

func (d *smallDisk) assertWhole() {
	const check = `import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute("PRAGMA integrity_check").fetchone())`
	assert.Equal(d.t, result{stdout: "ok\n"}, d.inside("python3", "-c", check, store.Home(d.mount+"/home").Database()))
}

func TestFullDiskFailsTheJobAndHoldsTheQueueUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for filledBy, script := range map[string]string{
		"its log":                             `cat /dev/zero`,
		"its checkpoint":                      `cat /dev/zero >checkpoint`,
		"writes that go on while others read": `(trap "" TERM; while :; do echo 0123456789; done >>checkpoint 2>/dev/null) & cat /dev/zero >>checkpoint; for i in 1 2 3 4 5 6 7 8 9 10; do handcar list; handcar config get cpus; done >/dev/null; kill -9 $!; exit 1`,
		"a write that says nothing":           `cat /dev/zero 2>/dev/null >checkpoint; handcar list >/dev/null; exit 1`,
	} {
		t.Run(filledBy, func(t *testing.T) {
			t.Parallel()
			d := newSmallDisk(t)
			d.handcar(0, d.shellJob("greedy", `until [ -e $OUTSIDE/go ]; do sleep 0.05; done; `+script, "-d", "--retries", "1")...)
			d.handcar(0, d.shellJob("next", "true", "-d")...)
			d.write(d.outside("go"), "go")
			d.handcar(0, "wait", "greedy", "--for", "Failed")

			assert.Equal(t, "DiskFull", d.job("greedy").Reason)
			assert.Contains(t, d.job("next").Message, "waiting for room on the disk")
			assert.Contains(t, d.handcar(1, d.shellJob("refused", "true")...).stderr, "is full")
			d.handcar(0, "delete", "greedy")
			d.handcar(0, "wait", "next")
			d.assertWhole()
		})
	}
}

func TestJobsEndIsRecordedOnceTheDatabaseHasRoomAgain(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	// The last second leaves samples of its usage that cannot be saved.
	d.handcar(0, d.shellJob("job", `echo $$ >$OUTSIDE/pid; until [ -e $OUTSIDE/go ]; do sleep 0.05; done; sleep 1`, "-d")...)
	trainer := d.awaitPID("pid")
	d.handcar(0, "wait", "job", "--for", "Running")
	require.Zero(t, d.inside("rm", d.mount+"/home/reserve").code)
	d.fill()
	// Large changes use up the room that the database has of its own, and small ones the rest.
	var refusal result
	for _, size := range []int{100_000, 1} {
		for i := 0; i == 0 || refusal.code == 0; i++ {
			refusal = d.inside(binary, "config", "set", "notify", ": "+strings.Repeat(fmt.Sprint(i%10), size))
		}
	}
	assert.Contains(t, refusal.stderr, "full")
	d.write(d.outside("go"), "go")
	d.eventually("the trainer has ended", func() bool { return !isRunning(trainer) })
	assert.Equal(t, store.Running, d.job("job").Status)

	d.empty()
	d.handcar(0, "wait", "job")
	d.assertWhole()
}

func TestAJobThatGoesOnWritingToAFullDiskFailsAndOthersRunOn(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	d.handcar(0, "config", "set", "cpus", "2")
	d.handcar(0, d.shellJob("quiet", `echo w >checkpoint; until [ -e $OUTSIDE/go ]; do sleep 0.05; done`, "-d")...)
	d.handcar(0, "wait", "quiet", "--for", "Running")
	d.handcar(0, d.shellJob("greedy", `while :; do cat /dev/zero >>checkpoint; sleep 0.1; done 2>/dev/null`, "-d")...)
	d.handcar(0, "wait", "greedy", "--for", "Failed")
	assert.Equal(t, "DiskFull", d.job("greedy").Reason)
	d.handcar(0, "delete", "greedy")
	d.write(d.outside("go"), "go")
	d.handcar(0, "wait", "quiet")
}

func TestAJobThatHasFilledTheDiskCanBeStopped(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	d.handcar(0, d.shellJob("greedy", `cat /dev/zero 2>/dev/null >>checkpoint; echo full >$OUTSIDE/full; exec sleep 600`, "-d")...)
	d.awaitFile(d.outside("full"))
	for range 12 {
		d.handcar(0, "list")
	}
	d.handcar(0, "stop", "greedy")
	assert.Equal(t, store.Stopped, d.job("greedy").Status)
	d.handcar(0, "gc")
	d.handcar(0, "prune", "greedy")
	d.handcar(0, d.shellJob("next", "true")...)
	d.assertWhole()
}

func TestAnIdleHomeCanBeClearedOnADiskThatOthersFilled(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	d.handcar(0, d.shellJob("old", `head -c 6000000 /dev/zero >checkpoint`)...)
	d.eventually("the database is closed", func() bool { return d.inside("test", "-e", d.mount+"/home/handcar.db-wal").code != 0 })
	d.fill()
	d.handcar(0, "list")
	d.fill()
	d.handcar(0, "delete", "old")
	d.handcar(0, d.shellJob("next", "true")...)
}
