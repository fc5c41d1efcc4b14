package venv

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	// wheels are those in the file store, by package. They are installed in place of what the lock names.
	wheels map[string]files.File
	// installer is the uv to record.
	installer files.File
}

// Build makes the plan's environment, unless another process does so first. code is the job's copy
// of the project. uv's output goes to log without credentials.
func (c *Cache) Build(ctx context.Context, plan Plan, code string, environ []string, log io.Writer) (Env, error) {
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
	downloads := flock.New(c.downloadsLock())
	if err := os.MkdirAll(c.tools, 0o700); err != nil {
		return Env{}, err
	}
	if _, err := downloads.TryRLockContext(ctx, 20*time.Millisecond); err != nil {
		return Env{}, err
	}
	defer downloads.Close()
	for _, dir := range matching(c.envs, []string{plan.Key + "-*"}) {
		if !finished(dir) {
			_ = os.RemoveAll(dir) // gc takes what a killed build's orphans still write
		}
	}
	dir, err := os.MkdirTemp(c.envs, plan.Key+"-")
	if err != nil {
		return Env{}, err
	}
	b := &build{Cache: c, plan: plan, env: Env{Dir: dir, Record: Record{Key: plan.Key}}, log: log, wheels: map[string]files.File{}}
	b.work = c.newBuildDir(filepath.Join(dir, "build"), plan, spec.ParseEnviron(environ), log)
	err = b.run(ctx, code, spec.ParseEnviron(environ))
	if err = errors.Join(err, b.work.close()); err == nil {
		err = b.publish()
	}
	if err != nil {
		_ = os.RemoveAll(dir) // the first error is the one to report
		return Env{}, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return b.env.forPlan(plan), nil
}

func (c *Cache) keyLock(key string) string { return filepath.Join(c.envs, key+".lock") }
func (c *Cache) downloadsLock() string     { return filepath.Join(c.tools, downloadsDir+".lock") }

func finished(dir string) bool {
	return exists(filepath.Join(dir, readyFile)) || exists(filepath.Join(dir, retiredFile))
}

func (b *build) python() string { return filepath.Join(b.env.prefix(), "bin", "python") }
func (b *build) site() string   { return filepath.Join(b.env.prefix(), b.plan.Python.Site) }

func (b *build) run(ctx context.Context, code string, vars variables) error {
	earlier, settled := b.earlier(b.plan)
	layout := b.plan.Recipe
	if settled || b.plan.Replay != nil && !b.plan.Replay.Relock {
		layout.Copied = nil
	}
	if err := b.setUp(ctx, layout, code, vars); err != nil {
		return err
	}
	var packages lock
	var err error
	switch {
	case settled:
		packages, err = b.adopt(earlier)
	case b.plan.Replay != nil:
		packages, err = b.revise(ctx)
	default:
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
	return b.describe(installed)
}

// setUp makes the empty virtualenv, writes the recipe's files and finds uv.
func (b *build) setUp(ctx context.Context, r recipe, code string, vars variables) error {
	if err := makeVirtualenv(b.env.prefix(), b.plan.Python); err != nil {
		return err
	}
	if err := b.work.layOut(b.store, r, b.plan.Settings.Folders, code); err != nil {
		return err
	}
	return b.chooseUV(ctx, vars)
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

// install fills the virtualenv and seals it.
func (b *build) install(ctx context.Context, packages lock) error {
	path, fetches, err := b.installable(packages)
	if err != nil {
		return err
	}
	args := append([]string{"pip", "install", "--python", b.python(), "--no-compile-bytecode", "--requirements", path}, b.work.flags...)
	if !fetches {
		args = append(args, "--offline")
	}
	if _, err := b.work.run(ctx, b.log, append(args, "--link-mode", linkMode)...); err != nil {
		return err
	}
	spoiled, err := spoiledPackages(b.site())
	if err != nil {
		return err
	}
	if len(spoiled) > 0 {
		fmt.Fprintf(b.log, "the cached files of %s differ from their wheels; fetching them again\n", strings.Join(spoiled, ", "))
		if _, err := b.work.run(ctx, b.log, append([]string{"cache", "clean"}, spoiled...)...); err != nil {
			return err
		}
		// Copies need no second check, which a wheel with a wrong RECORD would never pass.
		args = append(args, "--link-mode", "copy")
		for _, name := range spoiled {
			args = append(args, "--reinstall-package", name)
		}
		if _, err := b.work.run(ctx, b.log, args...); err != nil {
			return err
		}
	}
	return seal(b.env)
}

// installable writes the lock as uv is to get it: with credentials, and with the wheels that the file store has.
func (b *build) installable(packages lock) (path string, fetches bool, err error) {
	packages, err = parseLock(packages.text()) // a deep copy
	if err != nil {
		return "", false, err
	}
	packages.LockVersion, packages.CreatedBy, packages.RequiresPython = "1.0", "handcar", ""
	var stored files.Tree
	for i, entry := range packages.Packages {
		if wheel, ok := b.storedWheel(entry, b.wheels); ok {
			stored = append(stored, wheel)
			file := &artifact{Path: filepath.Join(b.work.dir, wheel.Path), Hashes: map[string]string{"sha256": wheel.SHA256}}
			packages.Packages[i] = locked{Name: entry.Name, Version: wheelVersion(wheel.Path), Wheels: []*artifact{file}}
			continue
		}
		fetches = true
		for _, file := range entry.artifacts() {
			file.URL = b.work.logins.authorize(b.work.vars.expand(file.URL))
		}
		if entry.VCS["url"] != "" {
			entry.VCS["url"] = b.work.logins.authorize(b.work.vars.expand(entry.VCS["url"]))
		}
	}
	path = filepath.Join(b.work.dir, "pylock.install.toml")
	errs := []error{b.work.write(path, packages.text()), os.MkdirAll(filepath.Join(b.work.dir, wheelsDir), 0o700)}
	for _, wheel := range stored {
		errs = append(errs, os.Symlink(b.store.Path(wheel.SHA256), filepath.Join(b.work.dir, wheel.Path)))
	}
	return path, fetches, errors.Join(errs...)
}

// describe lists what an overlay needs, so that making one reads nothing of the environment.
func (b *build) describe(installed map[string]distribution) error {
	const mostLinked = 64
	var programs []string
	b.env.Scripts, programs = commands(filepath.Join(b.env.prefix(), "bin"))
	for _, name := range programs {
		b.env.Linked = append(b.env.Linked, filepath.Join("bin", name))
	}
	// Some packages look for small data under sys.prefix.
	for _, dir := range matching(b.env.prefix(), []string{"share/*", "etc/*"}) {
		var paths []string
		err := walkFiles(dir, func(path string, _ os.FileInfo) error {
			rel, _ := filepath.Rel(b.env.prefix(), path)
			paths = append(paths, rel)
			return nil
		})
		if err != nil {
			return err
		}
		if len(paths) <= mostLinked && filepath.Base(dir) != "man" && filepath.Base(dir) != "doc" {
			b.env.Linked = append(b.env.Linked, paths...)
		}
	}
	var pins []string
	for name, found := range installed {
		pins = append(pins, name+"=="+found.version+"\n")
	}
	slices.Sort(pins)
	return os.WriteFile(filepath.Join(b.env.Dir, pinsFile), []byte(strings.Join(pins, "")), 0o444)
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
