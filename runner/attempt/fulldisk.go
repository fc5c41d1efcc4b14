package attempt

import (
	"fmt"
	"strings"
	"time"

	"handcar/runner/outputs"
	"handcar/store"
)

// fullDiskGrace is how long a job has to free some room, or to fail by itself.
const fullDiskGrace = 5 * time.Second

// watchFullDisk ends a job that goes on writing to a disk that stays full, since those writes are lost. A
// refused write still moves the file's time. A job that writes nothing meanwhile is left to run.
func (a *Attempt) watchFullDisk() {
	m := &a.monitor
	if a.outcome != nil || !a.store.Home.DiskFull() {
		m.graceEnds = time.Time{}
		return
	}
	if m.graceEnds.IsZero() {
		m.graceEnds = time.Now().Add(fullDiskGrace)
	}
	if time.Now().Before(m.graceEnds) {
		return
	}
	written, _ := outputs.Current(a.dir, a.config.Code) // what cannot be listed is no evidence
	for _, file := range written {
		if strings.HasPrefix(file.Location, string(a.dir)+"/") && file.Modified.Time().After(m.graceEnds) {
			a.fail("", store.ReasonDiskFull, fmt.Sprintf("the disk is full, and the job went on writing to %s", file.Path))
			return
		}
	}
}

// blameFullDisk looks past the exit code of a program that failed for want of room.
func (a *Attempt) blameFullDisk() {
	if a.outcome.Reason != store.ReasonStepFailed && a.outcome.Reason != store.ReasonSetupFailed {
		return
	}
	if a.outOfRoom || a.store.Home.RefusesWrites() {
		a.outcome.Reason, a.outcome.Message = store.ReasonDiskFull, "the disk is full: "+a.outcome.Message
	}
}
