package store

// Reasons that the queue gives for a status.
const (
	ReasonCreated          = "Created"
	ReasonAdmitted         = "Admitted"
	ReasonPreparingFirst   = "PreparingFirst"
	ReasonRetrying         = "Retrying"
	ReasonRestarting       = "Restarting"
	ReasonResumed          = "Resumed"
	ReasonSuspended        = "Suspended"
	ReasonStopped          = "Stopped"
	ReasonSupervisorLost   = "SupervisorLost"
	ReasonDependencyFailed = "DependencyFailed"
	ReasonWaitingForJob    = "WaitingForJob"
	ReasonWaitingForRoom   = "WaitingForResources"
	ReasonWaitingInSweep   = "WaitingInSweep"
	ReasonClassMissing     = "RuntimeClassMissing"
	ReasonTooFewGPUs       = "TooFewGPUs"
)

// Reasons for which a sweep stops its own trials.
const (
	ReasonStoppedEarly = "StoppedEarly"
	ReasonSweepEnded   = "SweepEnded"
)

// ReasonBreakpoint is that of a running job whose debugger is at its prompt.
const ReasonBreakpoint = "AtBreakpoint"

// Reasons for the end of an attempt.
const (
	ReasonCompleted     = "AllStepsSucceeded"
	ReasonPrepared      = "Prepared"
	ReasonStepFailed    = "StepFailed"
	ReasonDeadline      = "DeadlineExceeded"
	ReasonOOM           = "OOMKilled"
	ReasonDiskFull      = "DiskFull"
	ReasonInputModified = "InputModified"
	ReasonSetupFailed   = "SetupFailed"
	ReasonInterrupted   = "SupervisorInterrupted"
)

// Reasons of the other events in a job's history.
const (
	EventNotice        = "Notice"
	EventRequirements  = "Requirements"
	EventStepStarted   = "StepStarted"
	EventStepSucceeded = "StepSucceeded"
	EventTraining      = "TrainingStarted"
	EventPruned        = "Pruned"
	EventKilled        = "Killed"
	EventClassChanged  = "RuntimeClassChanged"
	// EventWarning is one that a cluster raised about the job.
	EventWarning = "Warning"
	// EventNotExported says what an archive lacks, or holds altered. A rerun repeats it as a notice.
	EventNotExported = "NotExported"
	// EventImported follows the history that a job brought with it.
	EventImported = "Imported"
)
