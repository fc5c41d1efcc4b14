// Package venv turns requirements into a ready, locked virtualenv.
//
// Plan freezes a request at submit and names it by a key. Lookup finds the shared environment for
// that key, Build makes it, and Overlay gives one job a thin virtualenv of its own over it.
//
// What always holds:
//   - An environment is built in a folder of its own and counts only once the key's pointer, written
//     last and by rename, names that folder. Killing a build leaves nothing that looks whole.
//   - Installed files are read-only and carry a fixed time, so Modified sees a write with one stat.
//     A changed environment is retired, not removed: running jobs keep their files.
//   - A key keeps its lock until a refresh, even when its environment has to be built again.
//   - Credentials stay in the Plan and in uv's environment. Nothing under the Cache holds any.
package venv

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"handcar/store/files"
)

// Markers in an environment's folder. A folder with neither was never finished.
const (
	readyFile   = "ready"
	retiredFile = "retired"
)

// Cache holds the shared environments and the tools that build them. Any number of processes may use it at once.
type Cache struct {
	envs, tools string
	store       *files.Store
}

// At returns the cache in a Handcar home. Folders are created when first needed.
func At(dir string, store *files.Store) *Cache {
	return &Cache{filepath.Join(dir, "envs"), filepath.Join(dir, "tools"), store}
}

// Env is a ready shared environment.
type Env struct {
	// Dir is empty when the job has no requirements.
	Dir    string    `json:"dir,omitempty"`
	Record Record    `json:"record"`
	Built  time.Time `json:"built,omitzero"`
	// Scripts are the Python programs in its bin folder.
	Scripts []string `json:"scripts,omitempty"`
	// Linked are the other programs and the data files that an overlay links to.
	Linked []string `json:"linked,omitempty"`
}

// Record is what a job's record says of its environment. It holds no credentials.
type Record struct {
	Key           string `json:"key"`
	Source        string `json:"source,omitempty"`
	PythonVersion string `json:"pythonVersion"`
	Interpreter   string `json:"interpreter"`
	Platform      string `json:"platform"`
	BaseEnv       string `json:"baseEnv,omitempty"`
	// BasePackages fingerprints the names and versions in BaseEnv.
	BasePackages string `json:"basePackages,omitempty"`
	// Torch is the build of PyTorch that the job sees, such as cpu, cu128, rocm6.4 or mps.
	Torch string `json:"torch,omitempty"`
	// Packages counts those in the lock.
	Packages int `json:"packages"`
	// Lock is the pylock.toml in the file store; zero when there are no requirements.
	Lock files.Content `json:"lock,omitzero"`
	// Kept is a stored tree of what no index could supply again: see Needs.
	Kept files.Content `json:"kept,omitzero"`
	// With holds the packages that the runtime and --with asked for.
	With []string `json:"with,omitempty"`
	// Local holds the packages that are imported from the job's copy of the project.
	Local []Package `json:"local,omitempty"`
}

// Trees lists the stored trees that the record refers to. They must stay in the file store while the job does.
func (r Record) Trees() []files.Content { return []files.Content{r.Kept} }

// Lookup returns the plan's environment if it is ready. It starts no process.
func (c *Cache) Lookup(plan Plan) (Env, bool) {
	if !plan.installs() {
		return Env{Record: Record{Key: plan.Key}}.forPlan(plan), true
	}
	if plan.Replay != nil && plan.Replay.unchanged() {
		was := plan.Replay.Record
		env, ok := c.ready(was.Key)
		if ok && env.Record.Lock == was.Lock && env.Record.Kept == was.Kept && env.Record.Interpreter == plan.Python.Path {
			return env.forPlan(plan), true
		}
	}
	env, ok := c.ready(plan.Key)
	if !ok || env.Built.Before(plan.NotBefore) {
		return Env{}, false
	}
	return env.forPlan(plan), true
}

func (c *Cache) pointer(key string) string { return filepath.Join(c.envs, key+".json") }

// latest returns the environment last built for the key, whatever has become of it.
func (c *Cache) latest(key string) (env Env, ok bool) {
	ok = files.LoadJSON(c.pointer(key), &env) == nil
	env.Dir = filepath.Join(c.envs, filepath.Base(env.Dir))
	return env, ok
}

func (c *Cache) ready(key string) (Env, bool) {
	env, ok := c.latest(key)
	return env, ok && exists(filepath.Join(env.Dir, readyFile)) && c.store.Has(env.Record.Lock) && c.store.Has(env.Record.Kept)
}

// forPlan adds the facts that differ between the jobs that share an environment.
func (e Env) forPlan(plan Plan) Env {
	record := &e.Record
	record.Source, record.With = plan.Source, plan.With
	record.PythonVersion, record.Interpreter, record.Platform = plan.Python.Version, plan.Python.Path, plan.Python.Platform
	if base := plan.Python.Base; base != nil {
		record.BaseEnv, record.BasePackages = base.Dir, digest(base.Packages)
		if record.Torch == "" {
			record.Torch = base.Torch
		}
	}
	resolved := record.Local
	record.Local = nil
	for _, local := range plan.Local {
		i := slices.IndexFunc(resolved, func(p Package) bool { return p.Dir == local.Dir })
		if i >= 0 {
			local = local.completedBy(resolved[i])
		}
		if i >= 0 || !local.IfRequired {
			local.IfRequired = false
			record.Local = append(record.Local, local)
		}
	}
	return e
}

// digest names a list of plain values.
func digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // plain data always encodes
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// absolute resolves a typed path against dir.
func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func within(dir, path string) bool {
	_, inside := files.Within(dir, path)
	return inside
}

// upward yields dir and each folder above it.
func upward(dir string) func(func(string) bool) {
	return func(yield func(string) bool) {
		for yield(dir) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
	}
}
