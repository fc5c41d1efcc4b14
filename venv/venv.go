// Package venv turns requirements into a ready, locked virtualenv.
//
// Plan freezes a request at submit and names it by a key. Lookup finds the shared environment for
// that key, Build makes it and builds the project's own packages, and Overlay
// gives one job a thin virtualenv of its own over it.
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
	// Python is set when the environment has its own, from conda, which the plan could not know.
	Python *Interpreter `json:"python,omitempty"`
	// Branches are the packages that follow a reference of a repository, which may move.
	Branches []branch `json:"branches,omitempty"`
	// Warnings hold for every job that has the environment. Notices adds those for one job, to be read before it trains.
	Warnings []string `json:"warnings,omitempty"`
	Notices  []string `json:"notices,omitempty"`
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
	// Base lists the Python packages of BaseEnv or of the conda environment, as name==version, and Conda
	// its conda packages, as name-version-build.
	Base  []string `json:"base,omitempty"`
	Conda []string `json:"conda,omitempty"`
	// BaseEditables are BaseEnv's editable installs.
	BaseEditables []editable `json:"baseEditables,omitempty"`
	// Installed lists what the job installed itself, as name==version.
	Installed []string `json:"installed,omitempty"`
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
func (r Record) Trees() []files.Content {
	trees := []files.Content{r.Kept}
	for _, local := range r.Local {
		trees = append(trees, local.Built)
	}
	return slices.DeleteFunc(trees, func(tree files.Content) bool { return tree == files.Content{} })
}

// Lookup returns the plan's shared environment if it is ready. It starts no process.
func (c *Cache) Lookup(plan Plan) (Env, bool) {
	if !plan.installs() {
		return Env{Record: Record{Key: plan.Key}}.forPlan(plan), true
	}
	if plan.Replay != nil && plan.Replay.unchanged() {
		was := plan.Replay.Record
		env, ok := c.ready(was.Key)
		if ok && env.Record.Lock == was.Lock && env.Record.Kept == was.Kept && (env.Python != nil || env.Record.Interpreter == plan.Python.Path) {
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
	python := e.python(plan)
	record.PythonVersion, record.Interpreter, record.Platform = python.Version, python.Path, python.Platform
	e.Notices = nil
	if plan.Replay == nil {
		e.Notices = slices.Concat(e.Warnings, e.branchNotices())
	}
	if base := python.Base; base != nil {
		record.Base, record.Conda, record.BaseEditables = pins(base.Packages), base.Conda, plan.BaseEditables
		if e.Python == nil {
			// It may have gained packages while the job waited.
			now := versionsOf(base.distributions())
			record.BaseEnv, record.BasePackages, record.Base = base.Dir, files.Digest(now), pins(now)
		}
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

func (e Env) python(plan Plan) Interpreter {
	if e.Python != nil {
		return *e.Python
	}
	return plan.Python
}
