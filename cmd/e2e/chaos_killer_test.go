package e2e

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// kill sends SIGKILL to one process of this kind, which it brings about if there is none.
func (c *chaos) kill(victim string) {
	switch victim {
	case "client":
		spare := c.inBackground(c.command("list", "--watch")) // so that there is one
		c.killAny("client", func() {})
		_ = spare.Process.Kill()
		_ = spare.Wait()
	case "supervisor":
		c.killAny("_serve-job", func() { c.submitBait("nothing") })
	case "watcher":
		c.killAny("_serve-queue", func() { c.submitBait("nothing", "--after", c.submitBait("nothing")) })
	case "controller":
		c.killController()
	case "trial":
		c.killTrial()
	case "fetch":
		c.killAny("_step", func() { c.submitBait("model") })
	case "build":
		for !c.killBuild() {
		}
	case "standby", "interpreter":
		for !c.killWaiting(victim == "standby") {
		}
	case "export":
		for !c.killExport() {
		}
	case "import":
		for !c.killImport() {
		}
	case "delete":
		for !c.killDelete() {
		}
	case "gc":
		for !c.killDuring("gc", "--max-size", pick(c.random, "0", "1TB")) {
		}
	}
	c.kills[victim]++
}

// submitBait submits a job that goes ahead of the clients'.
func (c *chaos) submitBait(given string, flags ...string) string {
	return c.submit(c.random, fmt.Sprintf("bait-%x", c.random.Uint64()), given, "0", append(flags, "--priority", "2")...)
}

// killAny looks for a process of the kind, and calls provoke now and then until it has killed one.
func (c *chaos) killAny(kind string, provoke func()) {
	for tries, began := 0, time.Now(); ; tries++ {
		require.Less(c.t, time.Since(began), c.limit, "there is no %s to kill", kind)
		pids := c.allPIDs()
		c.random.Shuffle(len(pids), func(i, j int) { pids[i], pids[j] = pids[j], pids[i] })
		for _, pid := range pids {
			if c.kindOf(pid) == kind && c.killIf(pid, kind) {
				return
			}
		}
		if tries%50 == 10 {
			provoke()
		} else {
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// killIf takes a handle first, which stays with one process even if its ID is reused.
func (c *chaos) killIf(pid int, kind string) bool {
	victim, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = victim.Release() }()
	if c.kindOf(pid) != kind || victim.Kill() != nil {
		return false
	}
	c.killed[pid] = true
	return true
}

// killBuild goes for the step that installs a job's packages, and reports false if that ended first.
func (c *chaos) killBuild() bool {
	name := c.submitBait("package", "--refresh")
	var step *store.Step
	c.eventually("the build has begun", func() bool {
		job := c.get(name)
		step = job.Step("venv")
		return step.Status != store.StepPending
	})
	time.Sleep(time.Duration(c.random.Int64N(int64(150 * time.Millisecond))))
	return step.PID != 0 && c.killIf(step.PID, "_step")
}

// killDuring runs a command and kills it at a random instant of its usual time. It reports false if
// the command ended first, as the first of each kind does.
func (c *chaos) killDuring(args ...string) bool {
	var output bytes.Buffer
	cmd := c.command(args...)
	cmd.Stderr = &output
	require.NoError(c.t, cmd.Start())
	began := time.Now()
	if usual := c.took[args[0]]; usual > 0 {
		timer := time.AfterFunc(time.Duration(c.random.Int64N(int64(usual))), func() { _ = cmd.Process.Kill() })
		defer timer.Stop()
	}
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() == -1 && time.Since(began) < c.limit {
		// The time grows with the home, so the kills must reach later too.
		c.took[args[0]] += c.took[args[0]] / 8
		return true
	}
	require.NoError(c.t, err, "handcar %q: %s", args, &output)
	c.took[args[0]] = time.Since(began)
	return false
}

// The job that is exported and imported has a namespace of its own, apart from those that are accounted for.
const (
	archived     = "archives/original"
	imported     = "archives/copy"
	archivedSize = 2_000_000
)

func (c *chaos) makeArchive() {
	c.ok("run", "-n", "archives", "--name", "original", "--gpus", "0", "--",
		"sh", "-c", fmt.Sprintf(`echo trained; head -c %d /dev/zero >"$HANDCAR_OUTPUT/weights"`, archivedSize))
	c.ok("export", archived, "--outputs", "--to", c.outside("original.tar"))
}

func importCopy(archive string) []string {
	return []string{"import", archive, "-n", "archives", "--name", "copy"}
}

// killExport requires that the archive is absent or whole.
func (c *chaos) killExport() bool {
	path := c.outside("exported.tar")
	killed := c.killDuring("export", archived, "--outputs", "--to", path)
	if _, err := os.Stat(path); err == nil || !killed {
		c.ok(importCopy(path)...)
		assert.True(c.t, c.takeCopy())
		require.NoError(c.t, os.Remove(path))
	}
	return killed
}

func (c *chaos) killImport() bool {
	killed := c.killDuring(importCopy(c.outside("original.tar"))...)
	assert.True(c.t, c.takeCopy() || killed, "an acknowledged import was lost")
	return killed
}

func (c *chaos) killDelete() bool {
	c.ok(importCopy(c.outside("original.tar"))...)
	killed := c.killDuring("delete", imported)
	assert.True(c.t, !c.takeCopy() || killed, "a deleted job is still there")
	return killed
}

// takeCopy reports whether the imported job is there. If so it must be whole, and is deleted.
func (c *chaos) takeCopy() bool {
	if !slices.ContainsFunc(c.list("-n", "archives"), func(job store.Job) bool { return job.String() == imported }) {
		return false
	}
	assert.Equal(c.t, "trained\n", c.ok("logs", imported))
	assert.Equal(c.t, archivedSize, strings.Count(c.ok("cp", imported+":weights", "/dev/stdout"), "\x00"))
	c.ok("delete", imported)
	return true
}
