package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// pueue is a daemon that runs two tasks at a time, and listens on a socket in the scratch folder.
type pueue struct {
	*bench
	daemon *exec.Cmd
}

func (b *bench) startPueue() *pueue {
	settings := fmt.Sprintf("shared: {pueue_directory: %q, runtime_directory: %[1]q, use_unix_socket: true, unix_socket_path: %q}",
		b.mkdir("pueue"), b.path("pueue/socket"))
	b.setenv("PUEUE_CONFIG_PATH=" + b.write("pueue/pueue.yml", settings))
	p := &pueue{bench: b}
	b.onClose(p.stop)
	p.start()
	run(p.client("parallel", "2"))
	return p
}

func (p *pueue) start() {
	daemon := p.command(p.peer("pueued"))
	check(daemon.Start())
	p.daemon = daemon
	p.await("pueued answers", 20*time.Millisecond, func() bool { return p.client("group").Run() == nil })
}

func (p *pueue) stop() {
	if p.daemon != nil {
		_ = p.daemon.Process.Signal(syscall.SIGTERM) // an interrupt has ended it already
		_ = p.daemon.Wait()                          // it reports the signal
		p.daemon = nil
	}
}

func (p *pueue) client(args ...string) *exec.Cmd { return p.command(p.peer("pueue"), args...) }

// drain waits until all tasks have succeeded, and returns the last one's end by pueue's own record,
// since `pueue wait` looks only now and then.
func (p *pueue) drain() (last time.Time) {
	p.await("pueue's tasks have ended", 200*time.Millisecond, func() bool {
		var state struct {
			Tasks map[string]struct {
				Status struct {
					Done *struct {
						End    time.Time
						Result any
					}
				}
			}
		}
		check(json.Unmarshal(output(p.client("status", "--json")), &state))
		for id, task := range state.Tasks {
			done := task.Status.Done
			if done == nil {
				return false
			}
			expect(done.Result == "Success", "pueue's task %s ended with %v", id, done.Result)
			if done.End.After(last) {
				last = done.End
			}
		}
		return true
	})
	return last
}

// multiply restarts the daemon with so many copies of its first task. Adding them would take minutes.
func (p *pueue) multiply(total int) {
	p.stop()
	var state map[string]any
	check(json.Unmarshal(must(os.ReadFile(p.path("pueue/state.json"))), &state))
	first, tasks := state["tasks"].(map[string]any)["0"].(map[string]any), map[string]json.RawMessage{}
	for id := range total {
		first["id"] = id
		tasks[strconv.Itoa(id)] = must(json.Marshal(first))
	}
	state["tasks"] = tasks
	p.write("pueue/state.json", string(must(json.Marshal(state))))
	p.start()
}
