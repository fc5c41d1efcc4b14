package prepare

import (
	"encoding/json"
	"path/filepath"
	"sync"
	"syscall"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// RunConfig is all that a supervisor needs to run a job, fixed at submit. It holds credentials and the
// submitter's environment, so it lies only in a 0600 file in the job's folder.
type RunConfig struct {
	Job      spec.Job        `json:"job"`
	Manifest json.RawMessage `json:"manifest"`
	Environ  []string        `json:"environ"`
	// Dir is the folder that the job's relative paths were typed in.
	Dir  string           `json:"dir"`
	Code project.Snapshot `json:"code"`
	Venv venv.Plan        `json:"venv"`
	// Fetches holds, by step, the request of each initializer that has no command of its own.
	Fetches map[string]initializer.Request `json:"fetches,omitempty"`
	// SweepTemplate lets any of a sweep's trials stand as the parent of later ones.
	SweepTemplate json.RawMessage `json:"sweepTemplate,omitempty"`
	// NoMounts is the host's setting at submit.
	NoMounts bool `json:"noMounts,omitempty"`
	// Imported says that Dir and the project's path came from an archive, which must not choose what is read here.
	Imported bool `json:"imported,omitempty"`
	// HostHasGPUs makes a job that was given none see none.
	HostHasGPUs bool          `json:"hostHasGpus,omitempty"`
	Window      terminal.Size `json:"window"`
	// Attached says that the submitter stayed to watch.
	Attached bool `json:"attached,omitempty"`
	// Umask is the submitter's. A supervisor starts with that of whichever process admitted the job.
	Umask int `json:"umask"`
}

// VenvRequest is what the job asks of its environment.
func (c *RunConfig) VenvRequest() venv.Request {
	request := venv.Request{
		Python: c.Job.Python, RuntimePackages: c.Job.Runtime.Packages, Project: c.Code.Root, Dir: c.Dir,
		Environ: c.Environ, Offline: c.Job.Offline, Refresh: c.Job.Refresh,
	}
	if request.Script = c.Job.Script; request.Script != "" && !filepath.IsAbs(request.Script) {
		request.Script = filepath.Join(c.Dir, request.Script)
	}
	return request
}

// ConfigFile is where a job's RunConfig lies.
func ConfigFile(dir store.JobDir) string { return dir.Private("order.json") }

// Write stores the configuration in a new job's folder. The caller flushes it to disk.
func (c *RunConfig) Write(dir store.JobDir) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return files.WriteNew(ConfigFile(dir), data, 0o600)
}

// ownUmask can be read only by setting it.
var ownUmask = sync.OnceValue(func() int {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	return umask
})

// ReadRunConfig returns a job's configuration, with what `resume` has added. An imported job has none.
func ReadRunConfig(dir store.JobDir) (config RunConfig, err error) {
	if err := files.LoadJSON(ConfigFile(dir), &config); err != nil {
		return config, err
	}
	additions, err := readAdditions(dir)
	config.Job.Add(additions...)
	return config, err
}
