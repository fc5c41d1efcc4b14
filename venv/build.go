package venv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"handcar/spec"
	"handcar/store/files"
)

// Files in an environment's folder.
const (
	pinsFile = "handcar-pins.txt"
	envFile  = "env.json"
)

// build is one attempt at an environment, in a folder that no other attempt uses.
type build struct {
	*Cache
	plan Plan
	env  Env
	work *buildDir
	log  io.Writer
	// environ is the submitter's.
	environ variables
	// wheels are those in the file store, by package. They are installed in place of what the lock names.
	wheels map[string]files.File
	// installer is the uv to record.
	installer files.File
	// condaLock lists the conda packages, if there are any.
	condaLock files.File
}

// Build makes the plan's environment and builds the project's own packages, unless another process does so
// first. code is the job's copy of the project. uv's output goes to log without credentials.
func (c *Cache) Build(ctx context.Context, plan Plan, code string, environ []string, log io.Writer) (Env, error) {
	if err := plan.CheckBase(); err != nil {
		return Env{}, err
	}
	env, outdated, err := c.buildBoth(ctx, plan, plan.NotBefore, code, environ, log)
	if outdated {
		fmt.Fprintln(log, "the dependencies of the project's package have changed, so its requirements are resolved again")
		env, _, err = c.buildBoth(ctx, plan, time.Now(), code, environ, log)
	}
	if err != nil {
		return Env{}, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return env, nil
}

// buildBoth takes no shared environment from before notBefore.
func (c *Cache) buildBoth(ctx context.Context, plan Plan, notBefore time.Time, code string, environ []string, log io.Writer) (env Env, outdated bool, err error) {
	shared := plan
	shared.NotBefore = notBefore
	if env, err = c.buildShared(ctx, shared, code, environ, log); err != nil {
		return env, false, err
	}
	if env, err = c.buildOwn(ctx, plan, env, code, spec.ParseEnviron(environ), log); err != nil {
		return env, false, err
	}
	outdated, err = c.outdated(plan, env, !notBefore.IsZero())
	return env, outdated, err
}

func (c *Cache) buildShared(ctx context.Context, plan Plan, code string, environ []string, log io.Writer) (Env, error) {
	if env, ok := c.Lookup(plan); ok {
		return env, nil
	}
	unlock, err := acquire(ctx, c.keyLock(plan.Key), log, "waiting for another job that is building the same environment")
	if err != nil {
		return Env{}, err
	}
	defer unlock()
	if env, ok := c.Lookup(plan); ok {
		return env, nil
	}
	if plan.Offline {
		if missing := c.Missing(plan); len(missing) > 0 {
			return Env{}, fmt.Errorf("not available offline: %s", strings.Join(missing, ", "))
		}
	}
	dir, release, err := c.newEntry(ctx, plan.Key)
	if err != nil {
		return Env{}, err
	}
	defer release()
	b := c.newBuild(plan, dir, spec.ParseEnviron(environ), log)
	err = b.run(ctx, code)
	if err = errors.Join(err, b.work.close()); err == nil {
		err = b.publish()
	}
	if err != nil {
		_ = os.RemoveAll(dir) // the first error is the one to report
		return Env{}, err
	}
	return b.env.forPlan(plan), nil
}

func (c *Cache) newBuild(plan Plan, dir string, environ variables, log io.Writer) *build {
	return &build{
		Cache: c, plan: plan, env: Env{Dir: dir, Record: Record{Key: plan.Key}}, log: log, environ: environ,
		work: c.newBuildDir(filepath.Join(dir, "build"), plan, environ, log), wheels: map[string]files.File{},
	}
}

// newEntry makes a folder for a build that holds the key's lock, and keeps gc from the downloads until release.
func (c *Cache) newEntry(ctx context.Context, key string) (dir string, release func(), err error) {
	downloads := flock.New(c.downloadsLock())
	if err := os.MkdirAll(c.tools, 0o700); err != nil {
		return "", nil, err
	}
	if _, err := downloads.TryRLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", nil, err
	}
	for _, dir := range matching(c.envs, []string{key + "-*"}) {
		if !finished(dir) {
			_ = os.RemoveAll(dir) // gc takes what a killed build's orphans still write
		}
	}
	if dir, err = os.MkdirTemp(c.envs, key+"-"); err != nil {
		return "", nil, errors.Join(err, downloads.Close())
	}
	return dir, func() { _ = downloads.Close() }, nil
}

func (c *Cache) keyLock(key string) string { return filepath.Join(c.envs, key+".lock") }
func (c *Cache) downloadsLock() string     { return filepath.Join(c.tools, downloadsDir+".lock") }

func finished(dir string) bool {
	return exists(filepath.Join(dir, readyFile)) || exists(filepath.Join(dir, retiredFile))
}

func (b *build) python() string { return filepath.Join(b.env.prefix(), "bin", "python") }
func (b *build) site() string   { return filepath.Join(b.env.prefix(), b.plan.Python.Site) }

func (b *build) run(ctx context.Context, code string) error {
	earlier, settled := b.earlier(b.plan)
	layout := b.plan.Recipe
	if settled || b.plan.Replay != nil && !b.plan.Replay.Relock {
		layout.Copied = nil
	}
	if layout.Conda != nil {
		if err := b.makeConda(ctx); err != nil {
			return fmt.Errorf("%s: %w", layout.Conda.File, err)
		}
	}
	if err := b.setUp(ctx, layout, code); err != nil {
		return err
	}
	var packages lock
	var err error
	switch {
	case settled:
		packages, err = b.adopt(earlier)
	case b.plan.Replay != nil:
		packages, err = b.revise(ctx)
	case b.work.uv != "":
		packages, err = b.resolve(ctx, b.resolutionOf(b.plan.Recipe))
	}
	if err != nil {
		return err
	}
	packages = b.withoutWired(packages)
	if err := b.keepLocalWheels(packages); err != nil {
		return err
	}
	if err := b.install(ctx, packages); err != nil {
		return err
	}
	installed := distributions(b.site())
	if err := b.keepBuiltWheels(packages, installed); err != nil {
		return err
	}
	record := &b.env.Record
	record.Torch, record.Packages = torchVariant(installed), len(packages.Packages)
	if settled {
		record.Lock, record.Kept = earlier.Lock, earlier.Kept
	} else if err := b.record(ctx, packages); err != nil {
		return err
	}
	b.noteBranches(packages, settled)
	return b.describe(installed)
}

// setUp makes the empty virtualenv, writes the recipe's files and finds uv.
func (b *build) setUp(ctx context.Context, r recipe, code string) error {
	if err := makeVirtualenv(b.env.prefix(), b.plan.Python); err != nil {
		return err
	}
	// A conda environment's compilers are known by the variables that its activation sets.
	activated, err := b.plan.Python.Base.activation(b.work.vars)
	if err != nil {
		return err
	}
	maps.Copy(b.work.vars, activated)
	if err := b.work.layOut(b.store, r, b.plan.Settings.Folders, code); err != nil {
		return err
	}
	if r.Conda != nil && (!r.asks() || b.plan.Python.Base.satisfies(r)) {
		return nil
	}
	return b.chooseUV(ctx, b.environ)
}

// earlier returns a record that settles the plan's lock, so that nothing is left to resolve.
func (c *Cache) earlier(plan Plan) (Record, bool) {
	if plan.Replay != nil && plan.Replay.unchanged() {
		return plan.Replay.Record, true
	}
	env, ok := c.latest(plan.Key)
	if !ok || env.Built.Before(plan.NotBefore) {
		return Record{}, false
	}
	needs, err := c.Needs(env.Record)
	return env.Record, err == nil && !slices.ContainsFunc(needs, func(file files.File) bool { return !c.has(file.Content) })
}

func (b *build) resolutionOf(r recipe) resolution {
	question := resolution{recipe: r}
	for _, line := range b.plan.With {
		// A bare name asks for no other version than the project's lock has.
		if name := requirementName(line); strings.ContainsAny(line, "<>=@") {
			question.Free = append(question.Free, name)
		}
	}
	if base := b.plan.Python.Base; base != nil {
		question.Provided = base.distributions()
		for _, name := range r.Upgraded {
			delete(question.Provided, name)
		}
	}
	return question
}

// chooseUV takes this machine's uv or, for a recorded job alone, the one that came with its record.
func (b *build) chooseUV(ctx context.Context, vars variables) (err error) {
	b.work.uv, _ = b.findUV(vars)
	if carried, ok := b.carriedUV(b.plan); ok && b.work.uv == "" {
		// It gets a cache of its own, so that nothing it does reaches other jobs.
		b.work.uv, b.work.vars["UV_CACHE_DIR"] = filepath.Join(b.work.dir, "uv"), filepath.Join(b.work.dir, "cache")
		b.installer = carried
		return files.CopyFile(b.store.Path(carried.SHA256), b.work.uv, 0o700)
	}
	if b.work.uv == "" && b.plan.Offline {
		return errors.New("not available offline: uv")
	}
	if b.work.uv == "" {
		b.work.uv, err = b.fetchUV(ctx, b.plan, vars, b.log)
	}
	return err
}

// withoutWired moves the packages that are imported from the job's copy out of the lock, into the record.
func (b *build) withoutWired(packages lock) lock {
	packages.Packages = slices.DeleteFunc(packages.Packages, func(entry locked) bool {
		if entry.Directory == nil {
			return false
		}
		dir, _ := filepath.Rel(b.work.root, entry.Directory.Path)
		entry.Directory.Editable = false
		if !slices.ContainsFunc(b.plan.Local, func(local Package) bool { return local.Dir == dir }) {
			return false
		}
		local := Package{Name: entry.Name, Dir: dir}
		local.readEggInfo(entry.Directory.Path)
		b.env.Record.Local = append(b.env.Record.Local, local)
		return true
	})
	return packages
}

func (b *build) publish() error {
	b.env.Built = time.Now()
	b.env.Record.Interpreter = b.plan.Python.Path
	if err := files.SaveJSON(filepath.Join(b.env.Dir, envFile), b.env); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.env.Dir, readyFile), nil, 0o600); err != nil {
		return err
	}
	return files.SaveJSON(b.pointer(b.plan.Key), b.env)
}
