package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/gofrs/flock"

	"handcar/spec"
	"handcar/store"
)

// home is a Handcar home that offers two CPUs and no GPU.
type home struct {
	*bench
	dir store.Home
}

// newHome returns an empty home, whose jobs are stopped when the row ends.
func (b *bench) newHome() home {
	h := home{b, store.Home(must(os.MkdirTemp(b.root, "home-")))}
	run(h.handcar("config", "set", "cpus", "2"))
	run(h.handcar("config", "set", "gpus", "none"))
	b.onClose(h.discard)
	return h
}

// otherNamespace is for a job that `--all` must spare.
const otherNamespace = "other"

// discard ends the home's processes, and removes it unless that has been done.
func (h home) discard() {
	if _, err := os.Stat(string(h.dir)); err != nil {
		return
	}
	for _, namespace := range []string{spec.DefaultNamespace, otherNamespace} {
		run(h.handcar("stop", "-n", namespace, "--all", "--grace", "0"))
	}
	watcher := flock.New(h.dir.Lock("watcher"))
	check(watcher.RLock())
	check(watcher.Close())
	run(h.handcar("config", "set", "import-ahead", "off"))
	removeTree(string(h.dir))
}

func (h home) handcar(args ...string) *exec.Cmd {
	cmd := h.command(h.binary, args...)
	cmd.Env = append(cmd.Env, "HANDCAR_HOME="+string(h.dir))
	return cmd
}

func jobID(name string) spec.ID { return spec.ID{Namespace: "default", Name: name} }

func (h home) job(name string) store.JobDir { return h.dir.Job(jobID(name)) }

func (h home) get(name string) (job store.Job) {
	check(json.Unmarshal(output(h.handcar("get", name, "-o", "json")), &job))
	return job
}

func (h home) update(change func(*store.Tx)) {
	records := must(store.Open(h.dir))
	defer records.Close()
	check(records.Update(store.Synced, func(tx *store.Tx) error {
		change(tx)
		return nil
	}))
}

// multiply records copies of a real job and its events, named NAME-1 and on. They have no folders.
func (h home) multiply(name string, copies int) {
	h.update(func(tx *store.Tx) {
		job := must(tx.Job(jobID(name)))
		submission, events := must(tx.Submission(job)), must(tx.Events(job))
		for i := range copies {
			job.Name = fmt.Sprintf("%s-%d", name, i+1)
			copied := must(tx.Insert(job, submission))
			for _, event := range events {
				check(tx.AddEvent(copied, event))
			}
		}
	})
}
