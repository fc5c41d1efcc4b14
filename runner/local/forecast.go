package local

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/gpu"
	"handcar/runner/host"
	"handcar/runner/locks"
	"handcar/runner/prepare"
	"handcar/runner/proc"
	"handcar/runner/provenance"
	"handcar/runner/queue"
	"handcar/runner/standby"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Interpreters are started ahead for two kinds of job: the one that is next in the queue, and a repeat of
// the attached run that has just ended. This file chooses them, and gives them their jobs.

// mostNextRuns is how many scripts are stood by for at once.
const mostNextRuns = 2

// submissionKey sums up what a next run must repeat to be given the reserved name.
func submissionKey(config prepare.RunConfig) string {
	var manifest spec.Manifest
	_ = json.Unmarshal(config.Manifest, &manifest) // Handcar wrote it
	job := config.Job
	return files.Digest(job.Namespace, manifest.ObjectMeta.GenerateName, job.Command, config.Dir, config.Umask,
		spec.ParseEnviron(config.Environ), config.Venv.Key, standby.Heritage())
}

// importInputs sums up what decides whether a job's imports can be run ahead.
func importInputs(config prepare.RunConfig) string {
	return files.Digest(config.Code.Tree, config.Job.Script, config.Venv.Key, config.Venv.Python.Path)
}

func scriptPath(config prepare.RunConfig) string { return config.VenvRequest().Script }

// startStandby starts a supervisor for the entry, and dismisses those that it replaces.
func (r *Runner) startStandby(entry standby.Entry, config prepare.RunConfig) error {
	home := r.Store.Home
	if !attempt.MayImportAhead(config) || standby.LastDeclined(home).Inputs == importInputs(config) || standby.MemoryIsScarce() || home.DiskFull() {
		return nil
	}
	return r.Store.Update(store.Unsynced, func(tx *store.Tx) error {
		if settings, err := host.Read(tx.Reader); err != nil || settings.NoImportAhead || tx.Outdated() {
			return err
		}
		entry.AttemptID, entry.Script = rand.Text(), scriptPath(config)
		others := standby.List(home)
		if slices.ContainsFunc(others, func(other standby.Entry) bool { return other.Job == entry.Job }) {
			return nil
		}
		others = slices.DeleteFunc(others, func(other standby.Entry) bool { return other.IsForNextRun() != entry.IsForNextRun() })
		for i, other := range others {
			if !entry.IsForNextRun() || other.Script == entry.Script || len(others)-i >= mostNextRuns {
				other.Dismiss()
			}
		}
		inherited, err := standby.Announce(home, entry)
		if err != nil {
			return err
		}
		_, err = startDetached(service(proc.Self(), home, standbyCommand, inherited, entry.AttemptID), home.Log("handcar"))
		return errors.Join(err, inherited[0].Close(), inherited[1].Close())
	})
}

// standByForNextRun reserves a name for a repeat of the job. One that its user named cannot be foreseen.
func (r *Runner) standByForNextRun(id spec.ID) error {
	config, err := prepare.ReadRunConfig(r.Store.Home.Job(id))
	var manifest spec.Manifest
	if err != nil || config.Job.Name != "" || json.Unmarshal(config.Manifest, &manifest) != nil {
		return err
	}
	next := spec.ID{Namespace: id.Namespace, Name: manifest.GenerateName(0)}
	return r.startStandby(standby.Entry{Job: next, After: id, Key: submissionKey(config)}, config)
}

// standByForQueue is called by the queue's watcher. It tries once for each job; last is the one before.
func (r *Runner) standByForQueue(last *int64) error {
	next, err := r.Store.FirstOfEachGroup()
	if err != nil || len(next) == 0 {
		return err
	}
	job := next[0]
	if job.Serial == *last || job.Unprepared || job.Attempt > 0 || job.Slurm != nil || job.Confinement != proc.Confinement() {
		return nil
	}
	*last = job.Serial
	config, err := prepare.ReadRunConfig(r.Store.Home.Job(job.ID))
	if err != nil {
		return err
	}
	return r.startStandby(standby.Entry{Job: job.ID}, config)
}

// forecast guesses what admission will give the entry's job. A wrong guess makes it start cold.
func (r *Runner) forecast(entry standby.Entry) (f attempt.Forecast, err error) {
	model := entry.Job
	if entry.IsForNextRun() {
		model = entry.After
	}
	f.Console = r.Store.Home.Job(model)
	if f.Config, err = prepare.ReadRunConfig(f.Console); err != nil {
		return f, err
	}
	if f.Job, err = r.Store.Job(model); err != nil {
		return f, err
	}
	if entry.IsForNextRun() {
		f.Job.ID, f.Job.Serial = entry.Job, 0
		return f, nil
	}
	settings, err := host.Read(r.Store.Reader)
	if err != nil {
		return f, err
	}
	var devices []gpu.Device
	if f.Job.Demand.MilliGPU > 0 {
		if devices, err = gpu.Inventory(string(r.Store.Home), settings.GPUs); err != nil {
			return f, err
		}
		if f.Job.GPUs, err = r.likelyGPUs(f.Job, devices); err != nil {
			return f, err
		}
	}
	sweep, err := r.Store.SweepOf(f.Job)
	if sweep != nil {
		provenance.FillMissing(&f.Job.Provenance, sweep.Shared.Provenance)
		f.Job.Threads = cmp.Or(f.Job.Threads, trialThreads(*sweep, f.Job.Demand, settings, len(devices)))
	}
	return f, err
}

// likelyGPUs are those of the oldest running job that asked for the same, or else those of an idle host.
func (r *Runner) likelyGPUs(job store.Job, devices []gpu.Device) (likely []store.GPU, err error) {
	active, err := r.Store.Jobs(activeFilter())
	for _, other := range slices.Backward(active) {
		if len(other.GPUs) > 0 && other.Demand.MilliGPU == job.Demand.MilliGPU && other.Demand.Nodes == job.Demand.Nodes {
			return other.GPUs, nil
		}
	}
	var idle queue.Round
	for _, device := range devices {
		idle.Host.GPUs = append(idle.Host.GPUs, device.Index)
	}
	wanted := inQueue(job)
	if wanted.VisibleGPUs == nil {
		wanted.VisibleGPUs = idle.Host.GPUs
	}
	placed, _ := idle.Offer(wanted)
	for node, indexes := range placed.Given {
		for _, index := range indexes {
			likely = append(likely, store.GPU{Node: node, Index: index})
		}
	}
	return likely, err
}

// takeReservedName gives an unnamed job the name that interpreters are ready for, if it repeats their run.
// Any others for its script would only compete with its own imports.
func (c *queueTx) takeReservedName(batch *prepare.Batch) {
	if len(batch.Jobs) != 1 {
		return
	}
	j := batch.Jobs[0]
	for _, entry := range standby.List(c.Home) {
		if _, err := c.Job(entry.Job); !entry.IsForNextRun() || entry.Script != scriptPath(j.Config) || !errors.Is(err, store.ErrNotFound) {
			continue
		}
		if entry.Ready && j.Record.Name == "" && entry.Key == submissionKey(j.Config) {
			j.Record.Name = entry.Job.Name
		} else if !entry.Ready || j.Config.Attached {
			entry.Dismiss()
		}
	}
}

// standbyFor gives the job to the supervisor that holds its interpreters, or returns nil.
func (c *queueTx) standbyFor(id spec.ID, claims []*os.File) *idleSupervisor {
	const patience = 2 * time.Second
	entries := standby.List(c.Home)
	i := slices.IndexFunc(entries, func(entry standby.Entry) bool { return entry.Job == id })
	if i < 0 {
		return nil
	}
	entry := entries[i]
	if entry.PID == 0 || entry.Heritage != standby.Heritage() {
		entry.Dismiss()
		return nil
	}
	connection, err := entry.Connect()
	if err != nil {
		return nil
	}
	defer connection.Close()
	supervisor := &idleSupervisor{attemptID: entry.AttemptID, process: &detached{Process: &os.Process{Pid: entry.PID}}}
	if supervisor.socket, err = connection.File(); err != nil || supervisor.assign(c.Home, id, claims) != nil {
		return nil
	}
	// It may have been ending. One that answers late finds that the admission is another's.
	timer := time.AfterFunc(patience, func() { _ = connection.CloseRead() })
	defer timer.Stop()
	if _, err := connection.Read(make([]byte, 1)); err != nil {
		_ = os.Remove(locks.Attempt(c.Home, entry.AttemptID)) // gc removes what stays
		return nil
	}
	return supervisor
}

// dismissStandbys returns when their interpreters are gone.
func (r *Runner) dismissStandbys() (err error) {
	for _, entry := range standby.List(r.Store.Home) {
		entry.Dismiss()
		err = errors.Join(err, entry.AwaitEnd())
	}
	return err
}
