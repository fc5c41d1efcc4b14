package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"handcar/runner/proc"
	"handcar/store"
)

// notification is the user's command, and for each job that ended, the variables to run it with.
// Facts travel as variables, so that no name or message is ever read as shell code.
type notification struct {
	Command string     `json:"command"`
	Jobs    [][]string `json:"jobs"`
}

// notify hands the jobs to a service of their own, which outlives a job that called Handcar, and
// runs one command at a time however many jobs ended together.
func (r *Runner) notify(command string, ended []store.Job) error {
	n := notification{Command: command}
	for _, job := range ended {
		n.Jobs = append(n.Jobs, []string{
			"HANDCAR_JOB=" + job.Name, "HANDCAR_NAMESPACE=" + job.Namespace,
			"HANDCAR_STATUS=" + string(job.Status), "HANDCAR_REASON=" + job.Reason, "HANDCAR_MESSAGE=" + job.Message,
		})
	}
	cmd := service(proc.Self(), r.Store.Home, notifyCommand, nil)
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if _, err := startDetached(cmd, r.Store.Home.Log("notify")); err != nil {
		return err
	}
	return json.NewEncoder(input).Encode(n)
}

// deliver is the life of that service.
func deliver(input io.Reader) (failures error) {
	var n notification
	if err := json.NewDecoder(input).Decode(&n); err != nil {
		return err
	}
	for _, facts := range n.Jobs {
		cmd := exec.Command("/bin/sh", "-c", n.Command)
		cmd.Dir, _ = os.UserHomeDir() // with none, it runs where this process does
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), facts...), os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("the notify command, with %s: %w", facts[0], err))
		}
	}
	return failures
}
