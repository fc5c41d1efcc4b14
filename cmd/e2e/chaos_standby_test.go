package e2e

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"handcar/runner/proc"
	"handcar/runner/standby"
	"handcar/store"
)

// killWaiting has an attached run leave an interpreter for the next, and kills that or its supervisor,
// before or after its imports. The next run must not suffer. It reports false if there was none to kill.
func (c *chaos) killWaiting(supervisor bool) bool {
	run := func() {
		c.write("repeat.py", fmt.Sprintf("import alpha\nprint(%d)", c.random.Int()))
		output := c.ok("run", "-n", "repeats", "--priority", "2", "--gpus", "0", "--with", "alpha", "repeat.py")
		assert.Contains(c.t, c.read(c.dir, "repeat.py"), "("+strings.TrimSpace(output)+")")
	}
	run()
	time.Sleep(time.Duration(c.random.Int64N(int64(700 * time.Millisecond))))
	killed := false
	for _, entry := range standby.List(store.Home(c.home)) {
		for _, pid := range c.allPIDs() {
			if !entry.IsForNextRun() {
				break
			}
			if supervisor && pid == entry.PID {
				killed = c.killIf(pid, "_serve-standby") || killed
			} else if !supervisor && proc.Marker(pid) == entry.AttemptID {
				killed = c.killIf(pid, "") || killed
			}
		}
	}
	run()
	// Those that wait for a deleted job's repeat end by themselves.
	c.ok("delete", "-n", "repeats", "--all", "--yes")
	return killed
}
