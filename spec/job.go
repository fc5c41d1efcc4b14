// Package spec says what to run. Flags and Kubeflow manifests both become a Manifest, and Resolve
// joins that with its runtime into one validated Job, which is all that the runner needs.
package spec

import "time"

// DefaultNamespace holds what names no namespace.
const DefaultNamespace = "default"

// Names of the steps that come before training.
const (
	StepVenv    = "venv"
	StepDataset = "dataset-initializer"
	StepModel   = "model-initializer"
)

// ID is the identity of a job, or of a stored object. Cluster-wide objects have no namespace.
type ID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (id ID) String() string {
	if id.Namespace == "" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// Job is a validated request to train. It may hold credentials: store or show it only through a
// Redactor. Commands and variable values are in Kubernetes' form, where $(VAR) and $$ are still to
// be expanded.
type Job struct {
	ID
	Labels  map[string]string `json:"labels,omitempty"`
	Runtime Runtime           `json:"runtime"`

	// Script is the Python file of `run SCRIPT.py`, as typed. Command is then python, it, and its arguments.
	Script string `json:"script,omitempty"`
	// Function is the source of an SDK function and its call, taken literally. Command is then python
	// and a name for its file, which is no part of the project.
	Function string   `json:"function,omitempty"`
	Command  []string `json:"command"`
	// ResumeArgs follow Command from the second attempt on.
	ResumeArgs []string `json:"resumeArgs,omitempty"`
	Env        []EnvVar `json:"env,omitempty"`

	Python  Python       `json:"python"`
	Dataset *Initializer `json:"dataset,omitempty"`
	Model   *Initializer `json:"model,omitempty"`

	Nodes int `json:"nodes"`
	// Procs is the number of processes on each node; 0 leaves it to the framework's rule.
	Procs     int       `json:"procs,omitempty"`
	Resources Resources `json:"resources"`

	Deadline time.Duration `json:"deadline,omitempty"`
	// Grace is the time between SIGTERM and SIGKILL.
	Grace    time.Duration `json:"grace"`
	Retries  int           `json:"retries,omitempty"`
	Priority int           `json:"priority,omitempty"`
	After    []ID          `json:"after,omitempty"`
	Suspend  bool          `json:"suspend,omitempty"`

	// Metrics says what to pick out of the output: each is NAME, or NAME=REGEX with one group.
	Metrics []string `json:"metrics,omitempty"`

	// From names the outputs that this job starts with, in its working directory.
	From From `json:"from,omitempty"`
	// PrepareOnly ends the job once its environment and files are ready.
	PrepareOnly bool `json:"prepareOnly,omitempty"`
	// Secrets are those that the job read, kept for a rerun.
	Secrets []Secret `json:"secrets,omitempty"`

	// Project is the folder named by --project, if any.
	Project string `json:"project,omitempty"`
	// Exclude and Share are the paths of --exclude and --share, as typed.
	Exclude []string `json:"exclude,omitempty"`
	Share   []string `json:"share,omitempty"`
	InPlace bool     `json:"inPlace,omitempty"`
	Offline bool     `json:"offline,omitempty"`
	Refresh bool     `json:"refresh,omitempty"`

	// Slurm holds options for sbatch, each NAME or NAME=VALUE.
	Slurm []string `json:"slurm,omitempty"`

	// ClusterOnly names the fields that were given but mean nothing on one machine.
	ClusterOnly []string `json:"clusterOnly,omitempty"`
}

// EnvVar is a declared variable. Order matters, since a value may refer to earlier ones.
type EnvVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Secret marks a value that came from a Secret: a credential whatever its name, and never expanded.
	Secret bool `json:"secret,omitempty"`
}

// Python is what the user asked of the virtualenv. Paths are as typed.
type Python struct {
	// Version is a version request such as 3.12, or an interpreter's path.
	Version      string   `json:"version,omitempty"`
	With         []string `json:"with,omitempty"`
	Requirements []string `json:"requirements,omitempty"`
	// IndexURLs holds the main index first, then the extra ones.
	IndexURLs []string `json:"indexUrls,omitempty"`
	// SDKIndexURLs follow those. The Kubeflow SDK writes pip's default here when nobody has chosen one.
	SDKIndexURLs []string `json:"sdkIndexUrls,omitempty"`
	FindLinks    []string `json:"findLinks,omitempty"`
	Extras       []string `json:"extras,omitempty"`
	Groups       []string `json:"groups,omitempty"`
	BaseEnv      string   `json:"baseEnv,omitempty"`
	// IndexStrategy is uv's rule for a package that several indexes have.
	IndexStrategy string `json:"indexStrategy,omitempty"`
}

// Initializer fills a job's dataset or model folder.
type Initializer struct {
	// URI may be empty when there is a Command.
	URI string `json:"uri,omitempty"`
	// Ignore holds fnmatch patterns over a file's whole path, from --ignore and IGNORE_PATTERNS.
	Ignore []string `json:"ignore,omitempty"`
	// Env holds Kubeflow's settings, such as ACCESS_TOKEN or ENDPOINT, with those of its Secret first.
	Env []EnvVar `json:"env,omitempty"`
	// Command is the runtime's own program for this step. It runs in the virtualenv, in place of a fetch.
	Command []string `json:"command,omitempty"`
}

// Resources is what one node asks for. Zero means that nothing was asked.
type Resources struct {
	MilliCPU int64 `json:"milliCpu,omitempty"`
	// Memory is counted at admission, in bytes; a node that passes MemoryLimit is killed.
	Memory      int64 `json:"memory,omitempty"`
	MemoryLimit int64 `json:"memoryLimit,omitempty"`
	// MilliGPU is whole devices, or below 1000 a share of one.
	MilliGPU int64 `json:"milliGpu,omitempty"`
	// GPUIfAny is set for a script or command that states no resources: it takes a GPU where the host has any.
	GPUIfAny bool `json:"gpuIfAny,omitempty"`
}
