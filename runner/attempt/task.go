package attempt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"handcar/initializer"
	"handcar/runner/layout"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// TaskCommand is the first argument of a process that builds a virtualenv or fetches files.
const TaskCommand = "_step"

// task reaches that process on standard input, since it holds credentials.
type task struct {
	Home  store.Home           `json:"home"`
	Job   spec.Job             `json:"job"`
	Step  string               `json:"step"`
	Build *venv.Plan           `json:"build,omitempty"`
	Code  string               `json:"code,omitempty"`
	Fetch *initializer.Request `json:"fetch,omitempty"`
}

type taskResult struct {
	Error     string              `json:"error,omitempty"`
	OutOfRoom bool                `json:"outOfRoom,omitempty"`
	Env       *venv.Env           `json:"env,omitempty"`
	Fetched   *initializer.Result `json:"fetched,omitempty"`
}

func resultFile(dir store.JobDir, step string) string   { return dir.Private(step + ".result") }
func progressFile(dir store.JobDir, step string) string { return dir.Private(step + ".progress") }

// RunTask is the whole life of a task's process. It returns the exit code.
func RunTask(request io.Reader, log io.Writer) int {
	var work task
	if err := json.NewDecoder(request).Decode(&work); err != nil {
		fmt.Fprintln(log, "error:", err)
		return 1
	}
	redactor := spec.NewRedactor(work.Job, os.Environ())
	result, err := work.do(log)
	if err != nil {
		result = taskResult{Error: redactor.String(err.Error()), OutOfRoom: store.IsOutOfRoom(err)}
	}
	if err = errors.Join(err, files.SaveJSON(resultFile(work.Home.Job(work.Job.ID), work.Step), result)); err != nil {
		fmt.Fprintln(log, "error:", redactor.String(err.Error()))
		return 1
	}
	return 0
}

func (t task) do(log io.Writer) (taskResult, error) {
	ctx, dir := context.Background(), t.Home.Job(t.Job.ID)
	if t.Build != nil {
		env, err := venv.At(string(t.Home), t.Home.Files()).Build(ctx, *t.Build, t.Code, os.Environ(), log)
		return taskResult{Env: &env}, err
	}
	report := func(progress initializer.Progress) {
		_ = files.SaveJSON(progressFile(dir, t.Step), progress) // only a display depends on it
	}
	fetched, err := initializer.At(string(t.Home), t.Home.Files()).Fetch(ctx, *t.Fetch, dir.Workspace(string(t.Fetch.Kind)), log, report)
	if err != nil {
		return taskResult{}, err
	}
	tree, err := t.Home.Files().Tree(fetched.Record.Tree)
	if err != nil {
		return taskResult{}, err
	}
	return taskResult{Fetched: &fetched}, layout.AdoptTree(dir, partOf(t.Step), tree)
}

// FetchProgress says how far an initializer has come, if it has said so.
func FetchProgress(dir store.JobDir, step string) (progress initializer.Progress, known bool) {
	known = files.LoadJSON(progressFile(dir, step), &progress) == nil
	return progress, known
}
