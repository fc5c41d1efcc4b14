package e2e

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// hostKind is who submits, and whether the kernel lets them mount.
type hostKind struct{ root, mounts bool }

func (k hostKind) String() string {
	return map[bool]string{true: "root", false: "user"}[k.root] + map[bool]string{true: "-with-mounts", false: "-without-mounts"}[k.mounts]
}

// onEachHost runs a test in a user namespace for each kind of host, so whoever runs the tests can be either user.
func onEachHost(t *testing.T, test func(s *sandbox, kind hostKind)) {
	t.Parallel()
	for _, kind := range []hostKind{{true, true}, {true, false}, {false, true}, {false, false}} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.moveTo(kind)
			test(s, kind)
		})
	}
}

func (s *sandbox) moveTo(kind hostKind) {
	if kind.root && kind.mounts && os.Geteuid() == 0 {
		return
	}
	id, script := map[bool]string{true: "0", false: "1000"}[kind.root], "echo ready && exec sleep 600"
	if !kind.mounts {
		script = "echo 0 | tee /proc/sys/user/max_user_namespaces >/proc/sys/user/max_mnt_namespaces && " + script
	}
	holder := s.program("unshare", "--map-user", id, "--map-group", id, "--keep-caps", "sh", "-c", script)
	said, err := holder.StdoutPipe()
	require.NoError(s.t, err)
	holder.Stderr = holder.Stdout
	pid := s.inBackground(holder).Process.Pid
	line, _ := bufio.NewReader(said).ReadString('\n')
	require.Equal(s.t, "ready\n", line, "this test needs user namespaces")
	s.through = []string{"nsenter", "--preserve-credentials", "-U", "-t", strconv.Itoa(pid)}
	s.t.Cleanup(func() { s.through = nil })
}

// writeMany makes enough files that copying them for each job would be slow.
func (s *sandbox) writeMany(dir string) {
	first := s.write(filepath.Join(dir, "0"), "original")
	for i := 1; i < 2100; i++ {
		require.NoError(s.t, os.Link(first, filepath.Join(filepath.Dir(first), strconv.Itoa(i))))
	}
}

func TestManyFilesAreMountedWhereAllowedAndBehaveAsTheJobsOwn(t *testing.T) {
	onEachHost(t, func(s *sandbox, kind hostKind) {
		s.writeMany("data")
		s.write("job.sh", `set -e
			if [ "$HANDCAR_ATTEMPT" = 2 ]; then cat data/1 data/3; test ! -e data/2; exit; fi
			grep -c "overlay.*$HANDCAR_JOB\|$HANDCAR_JOB.*overlay" /proc/self/mountinfo || true
			id -u
			printf resized > data/1; rm data/2
			python -c "import os; open('new', 'w'); os.rename('new', os.environ['HANDCAR_OUTPUT'] + '/new')"
			ln -s "$PWD/data/4" "$HANDCAR_OUTPUT/link"
			handcar outputs "$HANDCAR_JOB" -o json | grep -c '"path"'
			exit 1`)
		mounts, user := map[bool]int{true: 1}[kind.mounts], map[bool]int{false: 1000}[kind.root]
		assert.Equal(s.t, fmt.Sprintf("%d\n%d\n3\n", mounts, user), s.exits(1, "run", "--name", "many", "--", "sh", "job.sh").stdout)
		assert.Equal(s.t, []string{"data/1", "link", "new"}, s.outputNames("many"))
		assert.Equal(s.t, "original original", s.read(s.dir, "data/1")+" "+s.read(s.dir, "data/2"))
		assert.NoFileExists(s.t, filepath.Join(s.get("many").WorkDir, "data/3"), "a job that has ended keeps no copy of its bulk")

		s.collect()
		s.write("data/3", "edited since")
		s.ok("resume", "many")
		s.ok("wait", "many")
		assert.Contains(s.t, s.ok("logs", "many"), "resizedoriginal")
	})
}

func TestARenamedFolderOfInputsIsAnOutput(t *testing.T) {
	onEachHost(t, func(s *sandbox, _ hostKind) {
		s.writeMany("data")
		require.NoError(s.t, os.Truncate(s.write("run/last/weights", "weights"), 2<<20))
		s.write("job.py", `import errno, os, pathlib
try:
    os.rename("run", "data")
except OSError as error:
    assert error.errno == errno.ENOTEMPTY, error
pathlib.Path("run").rename(os.environ["HANDCAR_OUTPUT"] + "/old")
print(sorted(os.listdir()), len(os.listdir("data")))`)
		assert.Equal(s.t, "['data', 'job.py'] 2100\n", s.ok("run", "--name", "job", "job.py"))
		assert.Equal(s.t, []string{"old/last/weights"}, s.outputNames("job"))
		assert.FileExists(s.t, filepath.Join(s.dir, "run/last/weights"))
	})
}

func TestAJobWithMountsReachesItsSupervisor(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.moveTo(hostKind{mounts: true})
	s.writeMany("data")
	s.ok("run", "-d", "--name", "job", "--", "sh", "-c", `handcar stop "$HANDCAR_JOB" & exec sleep 600`)
	s.await("job", store.Stopped)
}

func TestAllRanksOfAJobShareOneViewOfItsFiles(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.moveTo(hostKind{mounts: true})
	s.writeMany(s.outside("data"))
	s.ok("run", "--nodes", "2", "--dataset", s.outside("data"), "--", "sh", "-c", `cd "$HANDCAR_DATASET"
		mine=$JOB_COMPLETION_INDEX other=$((1 - JOB_COMPLETION_INDEX))
		cat $other; echo written > $mine
		until grep -q written $other; do sleep 0.01; done`)
}

func TestWhatIsOverTheBudgetGetsASafeViewOrIsRefused(t *testing.T) {
	onEachHost(t, func(s *sandbox, kind hostKind) {
		const weights = "more than the budget allows"
		s.ok("config", "set", "input-budget", "0")
		big, model := s.write("out/best.pt", weights), s.write(s.outside("model/weights"), weights)
		job := []string{"--model", filepath.Dir(model), "--", "sh", "-c", `cat out/best.pt; echo new > out/best.pt; echo tuned >> "$HANDCAR_MODEL/weights"`}
		run := func(flags ...string) []string { return append(append([]string{"run"}, flags...), job...) }

		if kind.mounts {
			assert.Equal(s.t, weights, s.ok(run("--name", "first")...))
			assert.Equal(s.t, []string{"model/weights", "out/best.pt"}, s.outputNames("first"))
			assert.Equal(s.t, weights+"tuned\n", s.ok("cp", "first:model/weights", "/dev/stdout"))
			assert.Equal(s.t, weights, s.ok("rerun", "first"))
			assert.Equal(s.t, weights+weights, s.read(big)+s.read(model))

			s.shell("mover", `mv out/best.pt "$HANDCAR_OUTPUT"`)
			assert.Equal(s.t, weights, s.ok("cp", "mover:best.pt", "/dev/stdout"))

			s.exits(1, "run", "--name", "during", "--", "sh", "-c", `echo edit >> "$0"`, big)
			assert.Equal(s.t, store.ReasonInputModified, s.get("during").Reason)
			s.ok(run("--name", "waiting", "--suspend")...)
			s.write(big, "edited")
			s.ok("resume", "waiting")
			assert.Contains(s.t, s.exits(1, "wait", "waiting").stderr, big)
			assert.Equal(s.t, store.ReasonInputModified, s.get("waiting").Reason)
			assert.Contains(s.t, s.exits(1, "rerun", "first").stderr, big)
			return
		}
		for _, command := range [][]string{run(), run("--dry-run"), append([]string{"sweep", "--no-args", "--param", "a=1,2", "--minimize", "loss"}, job...)} {
			assert.Regexp(s.t, `2 files \(54 B\).*best.pt \(27 B\).*--exclude PATH.*--share PATH`, s.exits(2, command...).stderr)
		}
		if !kind.root {
			require.NoError(s.t, os.Chmod(big, 0o444))
			assert.Contains(s.t, s.exits(2, "run", "--", "true").stderr, "best.pt", "its owner could make it writable")
			require.NoError(s.t, os.Chmod(big, 0o644))
		}
		s.ok("run", "--exclude", "out", "--", "test", "!", "-e", "out")
		s.ok("config", "set", "input-budget", "70")
		s.write("pyproject.toml", "[tool.handcar]\nshare = ['out']")
		s.ok(run()...)
		assert.Equal(s.t, "new\n"+weights, s.read(big)+s.read(model))
	})
}

func TestCodeOverTheBudgetRunsAsItWasAtSubmit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.moveTo(hostKind{mounts: true})
	s.ok("config", "set", "input-budget", "20")
	s.write("rows", "1")
	helper := s.write("helper.py", "rate = 1")
	script := s.write("train.py", "import helper; print(helper.rate, open('rows').read())")
	require.NoError(t, os.Chmod(s.write("start.bash", "#!/bin/sh\necho started from a program"), 0o755))
	assert.Equal(t, "started from a program\n", s.ok("run", "--", "./start.bash"))
	assert.Regexp(t, "over the input budget.*train", s.exits(0, "run", "-d", "--suspend", "--name", "job", "train.py").stderr)

	s.write(helper, "rate = 2")
	assert.Equal(t, "1 1\n", s.ok("rerun", "job"))
	s.write(script, "print('edited')")
	s.ok("resume", "job")
	assert.Contains(t, s.exits(1, "wait", "job").stderr, script)
}

func TestALinkToWhatIsOverTheBudgetLeadsToNoLiveFileAndNoLostOutput(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.moveTo(hostKind{mounts: true})
	s.ok("config", "set", "input-budget", "20")
	const weights = "more than the budget allows"
	s.write(s.outside("a/b/model/shards/weights"), weights)
	settings := []string{s.write(s.outside("a/b/model/shards/index"), "old "), s.write(s.outside("a/b/model/config/main"), "old")}
	s.submitShell("job", `set -e; cp -r "$HANDCAR_MODEL/shards" merged
		ln -s "$(realpath merged/weights)" meant-as-a-link; ln -s ../model/shards/weights "$HANDCAR_OUTPUT/base"; cd "$(dirname "$(realpath merged/weights)")"
		cat index ../config/main; echo w > ../../../../result`, "--suspend", "--model", s.outside("a/b/model"))
	for _, file := range settings {
		s.write(file, "edited")
	}
	s.ok("resume", "job")
	s.ok("wait", "job")
	assert.Equal(t, "old old", s.ok("logs", "job"))
	assert.Regexp(t, `^\[base merged/index merged/weights originals/\S+/result]$`, fmt.Sprint(s.outputNames("job")))
	assert.Equal(t, weights, s.ok("cp", "job:merged/weights", "/dev/stdout"))
}

func TestAnInputThatTheDiskHasNoRoomToKeepAsAnOutputFailsTheJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.moveTo(hostKind{mounts: true})
	s.ok("config", "set", "input-budget", "0")
	// A sparse file takes no room itself.
	big, size := s.write("out/best.pt", ""), 2*store.Home(s.dir).Free()
	require.NoError(t, os.Truncate(big, size))

	failed := s.exits(1, "run", "--name", "job", "--", "sh", "-c", `mv out/best.pt "$HANDCAR_OUTPUT"; echo kept > result`)

	assert.Contains(t, failed.stderr, big+": no space left")
	assert.Equal(t, store.ReasonDiskFull, s.get("job").Reason)
	assert.Equal(t, "kept\n", s.ok("cp", "job:result", "/dev/stdout"))
	info, err := os.Stat(big)
	require.NoError(t, err)
	assert.Equal(t, size, info.Size())
}

func TestWhatIsOverTheBudgetOnAReadOnlyDiskIsLinked(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	rows := s.write(s.outside("data/rows"), "rows")
	s.ok("config", "set", "input-budget", "0")
	s.ok("config", "set", "mounts", "off")
	s.through = []string{"unshare", "-rm", "sh", "-c", `mount --bind -o ro "$0" "$0" && exec "$@"`, filepath.Dir(rows)}
	assert.Equal(t, "rows", s.shell("job", `cd "$HANDCAR_DATASET"; cat rows; chmod u+w rows || true; echo new > rows || true`, "--dataset", filepath.Dir(rows)).stdout[:4])
	s.through = nil
	assert.Equal(t, "rows", s.read(rows))
}

func TestAProjectThatWouldFillTheDiskIsRefusedBeforeItIsStored(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	require.NoError(t, os.Truncate(d.write("data.bin", "rows"), 20<<20))
	assert.Regexp(t, "takes 20 MiB.*--exclude PATH", d.handcar(1, "run", "--", "true").stderr)
	d.handcar(0, "run", "--exclude", "data.bin", "--", "true")
}
