package store

import (
	"slices"
	"strings"

	"handcar/spec"
)

// Status is where a job stands.
type Status string

// A job's statuses.
const (
	Queued    Status = "Queued"
	Preparing Status = "Preparing"
	Running   Status = "Running"
	Suspended Status = "Suspended"
	Complete  Status = "Complete"
	Failed    Status = "Failed"
	Stopped   Status = "Stopped"
)

// Statuses lists every status, in the order of a job's life.
func Statuses() []Status {
	return []Status{Queued, Preparing, Running, Suspended, Complete, Failed, Stopped}
}

// ParseStatus reads a status as a user typed it, in any case. It also takes those in extra.
func ParseStatus(text string, extra ...Status) (Status, error) {
	var names []string
	for _, status := range slices.Concat(extra, Statuses()) {
		if strings.EqualFold(text, string(status)) {
			return status, nil
		}
		names = append(names, string(status))
	}
	return "", spec.Invalid("%q is not a status; use one of %s", text, strings.Join(names, ", "))
}

// Active reports whether a supervisor has the job.
func (s Status) Active() bool { return s == Preparing || s == Running }

// Finished reports whether the job has ended. Only `resume` takes it further.
func (s Status) Finished() bool { return s == Complete || s == Failed || s == Stopped }

// Settled reports whether nothing more will happen to the job unless the user acts.
func (s Status) Settled() bool { return s.Finished() || s == Suspended }

func (s Status) leadsTo(next Status) bool {
	var successors []Status
	switch s {
	case Queued:
		successors = []Status{Queued, Preparing, Suspended, Failed, Stopped}
	case Preparing:
		successors = []Status{Running, Complete, Queued, Suspended, Failed, Stopped}
	case Running:
		successors = []Status{Complete, Queued, Suspended, Failed, Stopped}
	case Suspended:
		successors = []Status{Queued, Failed, Stopped}
	case Failed, Stopped:
		successors = []Status{Queued}
	}
	return slices.Contains(successors, next)
}

// StepStatus is where a step stands.
type StepStatus string

// A step's statuses.
const (
	StepPending   StepStatus = "Pending"
	StepRunning   StepStatus = "Running"
	StepSucceeded StepStatus = "Succeeded"
	StepFailed    StepStatus = "Failed"
	StepSkipped   StepStatus = "Skipped"
)
