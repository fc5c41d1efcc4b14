package attempt

import (
	"time"

	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
)

// copyForNextRun makes a spare working copy while an attached job trains, since its user is likely to edit
// a line and run it again. That is part of this attempt, so nothing goes on after the job.
func (a *Attempt) copyForNextRun() {
	const afterStart, longestWait = time.Second, time.Second
	if !a.config.Attached || a.config.Code.InPlace || a.config.Code.Files < files.LeastSpareFiles || a.folder.HasMounts() {
		return
	}
	ended, done, endedByItself := make(chan struct{}), make(chan struct{}), false
	go func() {
		defer close(done)
		select {
		case <-time.After(afterStart):
		case <-ended:
			// A script that fails at once is the likeliest to be run again. Whoever stops a job should not wait.
			if !endedByItself {
				return
			}
		}
		part, err := project.Checkout(a.store.Files, a.config.Code, a.dir.Private(""), func(*project.Contents) error { return nil })
		if part.Held != nil {
			part.Held.Release()
		}
		if err == nil && a.store.Home.Free() > store.LeastFree {
			_ = a.store.Files.MakeSpare(part.Tree) // without one, the next job copies its own
		}
	}()
	a.closers = append(a.closers, func() {
		endedByItself = a.outcome.Status == store.Complete || a.outcome.Status == store.Failed
		close(ended)
		select {
		case <-done:
		case <-time.After(longestWait):
		}
	})
}
