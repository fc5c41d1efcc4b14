package store

import (
	"encoding/json"
	"slices"
	"time"

	"handcar/spec"
	"handcar/store/files"
)

// Job is the job record: what `get` and `list` print. It never holds a credential.
type Job struct {
	spec.ID
	Status     Status     `json:"status"`
	Reason     string     `json:"reason"`
	Message    string     `json:"message"`
	CreatedAt  Time       `json:"createdAt"`
	StartedAt  Time       `json:"startedAt"`
	FinishedAt Time       `json:"finishedAt"`
	Runtime    RuntimeRef `json:"runtime"`
	Steps      []Step     `json:"steps"`
	WorkDir    string     `json:"workDir"`
	OutputDir  string     `json:"outputDir"`
	Priority   int        `json:"priority"`
	// EndingAs is Stopped or Suspended while a job that was asked to end uses its grace period.
	EndingAs Status `json:"endingAs,omitempty"`
	Detail

	// Serial counts submissions. It tells a job from an earlier one of the same name.
	Serial int64 `json:"-"`
	// Ready is set on a queued job that only resources hold back.
	Ready bool `json:"-"`
	// Control is set while the job is active.
	Control *Control `json:"-"`
}

// RuntimeRef names the runtime that a job resolved at submit.
type RuntimeRef struct {
	Name      string `json:"name"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Framework string `json:"framework"`
	Class     string `json:"runtimeClass,omitempty"`
}

// Detail is the part of the record that no query filters on.
type Detail struct {
	Labels  map[string]string `json:"labels,omitempty"`
	Note    string            `json:"note,omitempty"`
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// SubmittedFrom is the folder that the job's relative paths were typed in.
	SubmittedFrom string `json:"submittedFrom"`
	// Script is where the script lay then.
	Script string    `json:"script,omitempty"`
	Demand Demand    `json:"resources"`
	After  []spec.ID `json:"after,omitempty"`
	// Confinement stands for the niceness, CPU affinity and resource limits of the command that queued the job.
	Confinement string `json:"confinement,omitempty"`
	// Threads is how many threads each node's numerical libraries are told to use; 0 leaves that to them.
	Threads int `json:"threads,omitempty"`
	// Unprepared is set while the job's environment or downloads are still to be made ready before its turn.
	Unprepared bool `json:"unprepared,omitempty"`
	// Start says how the latest attempt's trainer started.
	Start Start `json:"start,omitzero"`
	// Attempt counts admissions.
	Attempt int `json:"attempt"`
	// Retries is the number allowed; Retried, the number used since the job was submitted or resumed.
	Retries int `json:"retries,omitempty"`
	Retried int `json:"retried,omitempty"`
	// DeadlineAt is set at the first admission and again after a resume.
	DeadlineSeconds float64 `json:"deadlineSeconds,omitempty"`
	DeadlineAt      Time    `json:"deadlineAt,omitempty"`
	SupervisorPID   int     `json:"supervisorPid"`
	// FailedStep is the step whose failure ended the job, as opposed to those ended because of it.
	FailedStep string `json:"failedStep,omitempty"`
	GPUs       []GPU  `json:"gpus,omitempty"`
	Peak       Usage  `json:"peak,omitzero"`
	// Notices is what the user was told about how this job differs from what was asked.
	Notices []string `json:"notices,omitempty"`
	Host    Host     `json:"host"`
	// TransferID names the submit that brought the job from another machine, so that a repeat of it is known.
	TransferID string `json:"transferId,omitempty"`
	// Parent names the job that this one is a rerun of, and Inputs the jobs whose outputs it takes.
	Parent string  `json:"parent,omitempty"`
	Inputs []Input `json:"inputs,omitempty"`
	// Seeded lists, by their paths in the project, the files that --from put in the working copy.
	Seeded files.Content `json:"seeded,omitzero"`
	// ResumedWith is what each resume has added to Command and Env.
	ResumedWith []spec.Additions `json:"resumedWith,omitempty"`
	// PrunedAt is when prune last removed some of its outputs.
	PrunedAt Time `json:"prunedAt,omitempty"`
	// Slurm is set for a job that trains on a Slurm cluster.
	Slurm *Slurm `json:"slurm,omitempty"`
	Reported
	Provenance
}

// Start is the kind of start that a trainer had: ColdStart or ImportedAhead.
type Start struct {
	Kind string `json:"kind,omitempty"`
	// Why says what kept an interpreter that was waiting for the job from being used.
	Why string `json:"why,omitempty"`
}

// The kinds of start.
const (
	ColdStart     = "Cold"
	ImportedAhead = "ImportedAhead"
)

// Preparation says why a supervisor only prepares its job, and then returns it to the queue.
type Preparation string

// The reasons for that.
const (
	AheadOfTurn Preparation = "AheadOfTurn"
	BeforeGPUs  Preparation = "BeforeGPUs"
)

// Input is another job's outputs, or the part of them under Path.
type Input struct {
	// As is dataset, model or from.
	As   string  `json:"as"`
	Job  spec.ID `json:"job"`
	Path string  `json:"path,omitempty"`
}

// Provenance pins what decided a job's result. Each part is written and read by the package that
// made it, which lies above this one.
type Provenance struct {
	Code        json.RawMessage `json:"code,omitempty"`
	Environment json.RawMessage `json:"environment,omitempty"`
	Dataset     json.RawMessage `json:"dataset,omitempty"`
	Model       json.RawMessage `json:"model,omitempty"`
}

// Host is the machine that ran the job.
type Host struct {
	Name     string `json:"name"`
	Platform string `json:"platform"`
}

// Demand is what admission must find for a job.
type Demand struct {
	Nodes int `json:"nodes"`
	// MilliCPU and Memory are for all nodes together, without the runtime class's overhead.
	MilliCPU int64 `json:"milliCpu"`
	Memory   int64 `json:"memory,omitempty"`
	// MilliGPU is for each node, chosen among the devices that the submitter's shell named, or else among all.
	MilliGPU    int64 `json:"milliGpuPerNode,omitempty"`
	VisibleGPUs []int `json:"visibleGpus,omitempty"`
}

// GPU is a device given to one node.
type GPU struct {
	Node   int    `json:"node"`
	Index  int    `json:"index"`
	UUID   string `json:"uuid,omitempty"`
	Name   string `json:"name,omitempty"`
	Driver string `json:"driver,omitempty"`
}

// Usage is what a job's processes use together.
type Usage struct {
	CPUs       float64 `json:"cpus"`
	Memory     int64   `json:"memory"`
	GPUMemory  int64   `json:"gpuMemory,omitempty"`
	GPUPercent int     `json:"gpuPercent,omitempty"`
}

// Step is one part of the latest attempt: the virtualenv, an initializer or a node.
type Step struct {
	Name   string     `json:"name"`
	Status StepStatus `json:"status"`
	// ExitCode is 128+N after signal N, and null until an exit has been seen.
	ExitCode   *int   `json:"exitCode"`
	PID        int    `json:"pid"`
	StartedAt  Time   `json:"startedAt"`
	FinishedAt Time   `json:"finishedAt"`
	Message    string `json:"message,omitempty"`
}

// Step returns the step with this name, or nil.
func (j *Job) Step(name string) *Step {
	for i := range j.Steps {
		if j.Steps[i].Name == name {
			return &j.Steps[i]
		}
	}
	return nil
}

// IsPrepared reports whether the job has had its environment, dataset and model.
func (j *Job) IsPrepared() bool {
	return !slices.ContainsFunc(j.Steps, func(step Step) bool { return step.Status != StepSucceeded && !spec.IsNodeStep(step.Name) })
}

// Control is what other processes need in order to direct or clear up an attempt.
type Control struct {
	// AttemptID names the attempt's lock, and marks its processes through their environment.
	AttemptID string `json:"attemptId"`
	// MilliCPU and Memory are what admission set aside.
	MilliCPU int64 `json:"milliCpu"`
	Memory   int64 `json:"memory"`
	// Preparation is set when nothing was set aside, since the job will not train yet.
	Preparation Preparation `json:"preparation,omitempty"`
	// Processes are those that the supervisor started.
	Processes []Process `json:"processes,omitempty"`
	// EndAs is Stopped or Suspended once the user has asked for that. Grace, if set, replaces the job's own.
	EndAs Status         `json:"endAs,omitempty"`
	Grace *time.Duration `json:"grace,omitempty"`
	// EndReason and EndMessage are set when it is not the user who asks.
	EndReason  string `json:"endReason,omitempty"`
	EndMessage string `json:"endMessage,omitempty"`
}

// Process identifies a process for good: its ID alone may be given to another.
type Process struct {
	PID     int    `json:"pid"`
	Boot    string `json:"boot"`
	Started uint64 `json:"started"`
}
