package local

import (
	"context"

	"handcar/initializer"
	"handcar/runner/attempt"
	"handcar/runner/terminal"
	"handcar/spec"
)

// ShowWindow implements runner.Terminals.
func (r *Runner) ShowWindow(_ context.Context, id spec.ID, size terminal.Size) error {
	return attempt.ShowWindow(r.Store.Home.Job(id), size)
}

// SendKeys implements runner.Terminals.
func (r *Runner) SendKeys(_ context.Context, id spec.ID, keys []byte) error {
	attempt.SendKeys(r.Store.Home.Job(id), keys)
	return nil
}

// InterruptDebugger implements runner.Terminals.
func (r *Runner) InterruptDebugger(_ context.Context, id spec.ID) (bool, error) {
	return attempt.InterruptDebugger(r.Store.Home.Job(id)), nil
}

// FetchProgress implements runner.Terminals.
func (r *Runner) FetchProgress(_ context.Context, id spec.ID, step string) (initializer.Progress, bool) {
	return attempt.FetchProgress(r.Store.Home.Job(id), step)
}
