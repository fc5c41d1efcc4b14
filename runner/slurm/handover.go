package slurm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/runner/launch"
	"handcar/runner/prepare"
	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Handover is the folder through which the login node and the nodes of one Slurm job speak. Each file has one
// writer at a time, exists before anyone reads it, and is opened anew for each use. That is what NFS needs
// in order to show one host's writes to another at once.
type Handover string

const (
	planFile    = "plan.json"
	idFile      = "id"
	journalFile = "journal"
	// stopFile is empty until the job is asked to stop.
	stopFile = "stop"
)

// HandoverOf returns the folder that the attempt with this ID makes.
func HandoverOf(dir store.JobDir, attemptID string) Handover {
	return Handover(dir.Private("slurm-" + attemptID))
}

// Path is that of a file in the folder.
func (h Handover) Path(name string) string { return filepath.Join(string(h), name) }

// Plan is what the nodes need besides the job's prepare.RunConfig. It holds no credential.
type Plan struct {
	ID      spec.ID
	Home    store.Home
	Cluster store.SlurmCluster
	// Site is that of the first run, less the submitter's variables and what only a node can know.
	Site launch.Site
	// Trained says that an earlier attempt came as far as training. Retries is how many are left.
	Trained bool
	Retries int
	// Reports are the files that a run appends to. The journal says where in them each run begins.
	Reports []string
}

// Open reads what a process on a compute node needs.
func (h Handover) Open() (plan Plan, config prepare.RunConfig, err error) {
	if err := files.LoadJSON(h.Path(planFile), &plan); err != nil {
		return plan, config, err
	}
	config, err = prepare.ReadRunConfig(plan.Home.Job(plan.ID))
	config.Job.ID = plan.ID
	return plan, config, err
}

// jobName shows in squeue.
func jobName(id spec.ID) string {
	if id.Namespace == spec.DefaultNamespace {
		return id.Name
	}
	return id.String()
}

// Log holds what Slurm itself, and Handcar on the nodes, have to say.
func Log(dir store.JobDir) string { return dir.Log(spec.SlurmLog) }

// Submit gives the job to Slurm, to start once the Slurm jobs in after have succeeded. It returns the options.
func (h Handover) Submit(plan Plan, config prepare.RunConfig, after []string) (options []string, err error) {
	if options, err = sbatchOptions(config.Job); err != nil {
		return nil, err
	}
	options = withDependencies(options, after)
	program, err := sharedProgram(plan.Home)
	if err != nil {
		return nil, fmt.Errorf("copy Handcar for the compute nodes: %w", err)
	}
	script := h.Path("batch.sh")
	err = errors.Join(files.SaveJSON(h.Path(planFile), plan), os.WriteFile(script, []byte("#!/bin/sh\nexec \"$@\"\n"), 0o600))
	for _, name := range []string{journalFile, stopFile, inputFile, inputEndFile, inputWrittenFile, inputReadFile} {
		err = errors.Join(err, os.WriteFile(h.Path(name), nil, 0o600))
	}
	if err := errors.Join(err, files.SyncTree(string(h))); err != nil {
		return nil, err
	}
	// sbatch writes the number itself, so that it is not lost with this process.
	id, err := os.Create(h.Path(idFile))
	if err != nil {
		return nil, err
	}
	defer id.Close()
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	log := strings.ReplaceAll(Log(plan.Home.Job(plan.ID)), "%", "%%")
	cmd := sbatch(ctx, plan.Cluster, config.Environ, slices.Concat(options, []string{
		"--job-name=" + jobName(plan.ID), "--parsable", "--export=ALL", "--chdir=/", "--open-mode=append", "--output=" + log, "--error=" + log,
		script, program, BatchCommand, string(h),
	})...)
	cmd.Stdout = id
	if err := run(cmd); err != nil {
		return nil, err
	}
	if h.ID() == "" {
		return nil, errors.New("sbatch printed no job number")
	}
	return options, nil
}

// ID is Slurm's number for the job, or empty if sbatch has not taken it.
func (h Handover) ID() string {
	answer, _ := os.ReadFile(h.Path(idFile)) // with no file, sbatch never ran
	return submittedID(string(answer))
}

// sharedProgram returns a copy of this program that the compute nodes can reach, and that no upgrade replaces.
func sharedProgram(home store.Home) (string, error) {
	self, err := os.Stat(proc.Self())
	if err != nil {
		return "", err
	}
	program := filepath.Join(home.Slurm(), fmt.Sprintf("handcar-%d-%d", self.Size(), self.ModTime().Unix()))
	if _, err := os.Stat(program); !errors.Is(err, fs.ErrNotExist) {
		return program, err
	}
	data, err := os.ReadFile(proc.Self())
	if err != nil {
		return "", err
	}
	partial := filepath.Join(home.Temp(), fmt.Sprint("handcar-", os.Getpid()))
	defer os.Remove(partial)
	if err := errors.Join(os.WriteFile(partial, data, 0o700), files.Sync(partial), os.MkdirAll(home.Slurm(), 0o700)); err != nil {
		return "", err
	}
	// Unlike a rename, a link never replaces a copy that a node is running already.
	if err := os.Link(partial, program); !errors.Is(err, fs.ErrExist) {
		return program, err
	}
	return program, nil
}

// StopRequest asks a job to end. A nil grace means the job's own.
type StopRequest struct {
	At    store.Time
	Grace *time.Duration
}

// Stop keeps any further run from training, and ends the one that is under way. It needs no controller.
func (h Handover) Stop(grace *time.Duration) error {
	if earlier, asked := h.StopAsked(); asked && grace == nil {
		grace = earlier.Grace
	}
	return files.UnlessMissing(appendRecord(h.Path(stopFile), StopRequest{store.Now(), grace}))
}

// StopAsked takes a folder that has gone for a request too: nobody would ever look at what the job does.
func (h Handover) StopAsked() (request StopRequest, asked bool) {
	requests, err := readRecords[StopRequest](h.Path(stopFile))
	if len(requests) > 0 {
		return requests[len(requests)-1], true
	}
	return request, errors.Is(err, fs.ErrNotExist)
}

// appendRecord begins with a newline, which ends any line that a failed node left unfinished.
func appendRecord(path string, record any) error {
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte{'\n'}, line...))
	return errors.Join(err, file.Sync(), file.Close())
}

func readRecords[T any](path string) (records []T, err error) {
	data, err := os.ReadFile(path)
	for line := range bytes.Lines(data) {
		if record := new(T); json.Unmarshal(line, record) == nil {
			records = append(records, *record)
		}
	}
	return records, err
}
