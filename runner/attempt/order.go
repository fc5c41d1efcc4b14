package attempt

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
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

// Order is all that a supervisor needs to run a job, fixed at submit. It holds credentials and the
// submitter's environment, so it lies only in a 0600 file in the job's folder.
type Order struct {
	Job      spec.Job        `json:"job"`
	Manifest json.RawMessage `json:"manifest"`
	Environ  []string        `json:"environ"`
	// Dir is the folder that the job's relative paths were typed in.
	Dir  string           `json:"dir"`
	Code project.Snapshot `json:"code"`
	Venv venv.Plan        `json:"venv"`
	// Fetches holds, by step, the request of each initializer that has no command of its own.
	Fetches map[string]initializer.Request `json:"fetches,omitempty"`
	// HostHasGPUs makes a job that was given none see none.
	HostHasGPUs bool          `json:"hostHasGpus,omitempty"`
	Window      terminal.Size `json:"window"`
	// Umask is the submitter's. A supervisor starts with that of whichever process admitted the job.
	Umask int `json:"umask"`
}

// VenvRequest is what the order asks of its environment.
func (o *Order) VenvRequest() venv.Request {
	request := venv.Request{
		Python: o.Job.Python, RuntimePackages: o.Job.Runtime.Packages, Project: o.Code.Root, Dir: o.Dir,
		Environ: o.Environ, Offline: o.Job.Offline, Refresh: o.Job.Refresh,
	}
	if request.Script = o.Job.Script; request.Script != "" && !filepath.IsAbs(request.Script) {
		request.Script = filepath.Join(o.Dir, request.Script)
	}
	return request
}

const orderFile = "order.json"

// Write stores the order in a new job's folder, and starts to flush it to disk. The job may be
// acknowledged once flushed has returned.
func (o *Order) Write(dir store.JobDir) (flushed func() error, err error) {
	file, err := os.OpenFile(dir.Private(orderFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	o.Umask = ownUmask()
	if err := json.NewEncoder(file).Encode(o); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	done := make(chan error, 1)
	go func() { done <- errors.Join(file.Sync(), file.Close()) }()
	return func() error { return <-done }, nil
}

// ownUmask can be read only by setting it.
var ownUmask = sync.OnceValue(func() int {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	return umask
})

// ReadOrder returns a job's order. An imported job has none.
func ReadOrder(dir store.JobDir) (order Order, err error) {
	err = files.LoadJSON(dir.Private(orderFile), &order)
	return order, err
}

// Initializers returns the job's initializers by step.
func Initializers(job spec.Job) map[string]spec.Initializer {
	found := map[string]spec.Initializer{}
	for step, init := range map[string]*spec.Initializer{spec.StepDataset: job.Dataset, spec.StepModel: job.Model} {
		if init != nil {
			found[step] = *init
		}
	}
	return found
}

// KindOf says what an initializer's step fetches, which is also the name of its folder.
func KindOf(step string) initializer.Kind {
	if step == spec.StepModel {
		return initializer.Model
	}
	return initializer.Dataset
}

// NodeStep names the step of a node.
func NodeStep(node int) string { return fmt.Sprintf("node-%d", node) }
