package venv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/spec"
	"handcar/store/files"
	"handcar/venv/conda"
)

// condaLock is a solved environment.
type condaLock struct {
	Packages []conda.Package `json:"packages"`
	Solved   time.Time       `json:"solved"`
}

// condaLockIn reads the conda lock among what a record needs.
func (c *Cache) condaLockIn(needs files.Tree) (lock condaLock, found bool) {
	i := slices.IndexFunc(needs, func(file files.File) bool { return file.Path == condaLockPath })
	if i < 0 {
		return lock, false
	}
	data, err := c.read(needs[i].Content)
	return lock, err == nil && json.Unmarshal(data, &lock) == nil
}

// condaTopic keeps a solution apart from the pip packages, so that changing those does not change it.
func condaTopic(plan Plan) string {
	return "conda " + files.Digest(plan.Python.Platform, plan.Recipe.Conda.Channels, plan.Recipe.Conda.Packages)
}

// settledConda returns the lock that the plan has already, if any.
func (c *Cache) settledConda(plan Plan) (lock condaLock, found bool) {
	if plan.Replay != nil {
		lock, found = c.condaLockIn(plan.Replay.Needs)
		return lock, found && !plan.Replay.Relock
	}
	if rec, settled := c.earlier(plan); settled {
		needs, _ := c.Needs(rec) // earlier has read them
		return c.condaLockIn(needs)
	}
	return lock, c.store.Recall(condaTopic(plan), &lock) && !lock.Solved.Before(plan.NotBefore)
}

func (e Env) condaPrefix() string { return filepath.Join(e.Dir, condaDir) }

// makeConda creates the conda environment, and makes it the base of the rest of the build.
func (b *build) makeConda(ctx context.Context) error {
	lock, settled := b.settledConda(b.plan)
	tool, err := b.condaTool(ctx, b.environ)
	if err != nil {
		return err
	}
	if settled {
		err = b.installConda(tool, lock)
	} else {
		lock, err = b.solveConda(tool, lock)
	}
	if err != nil {
		return err
	}
	data, _ := json.Marshal(lock) // plain data always encodes
	content, err := b.store.Add(bytes.NewReader(data))
	if err != nil {
		return err
	}
	python, err := b.findPython(pythonQuery{BaseEnv: b.env.condaPrefix()}, "/", b.environ, true)
	if err != nil {
		return errors.New(strings.Replace(err.Error(), "--base-env", "its python", 1))
	}
	python.PipIndex = cmp.Or(python.PipIndex, b.plan.Python.PipIndex)
	b.condaLock, b.plan.Python, b.env.Python = files.File{Path: condaLockPath, Content: content}, python, &python
	return nil
}

func (b *build) condaTool(ctx context.Context, vars variables) (conda.Tool, error) {
	program := vars.condaProgram()
	if program == "" {
		return conda.Tool{}, errors.New("it needs micromamba, mamba or conda, and none is on PATH; install one")
	}
	own := vars.withoutPython()
	own["CONDA_PKGS_DIRS"], own["CONDA_REGISTER_ENVS"], own["NO_COLOR"] = filepath.Join(b.tools, condaDownloadsDir), "false", "1"
	run := func(args ...string) error {
		command := exec.CommandContext(ctx, program, args...)
		command.Dir, command.Env = b.work.dir, spec.Environ(own)
		log := newMaskedLog(b.log, own, findLogins(b.plan.Recipe.Conda.Channels...))
		err := runLogged(ctx, command, log)
		if err == nil || ctx.Err() != nil || len(log.lines) == 0 {
			return err
		}
		first := slices.IndexFunc(log.lines, func(line string) bool {
			return strings.Contains(strings.ToLower(line), "error") || strings.HasPrefix(line, "critical")
		})
		said := []rune(strings.Join(strings.Fields(strings.Join(log.lines[max(first, 0):], " ")), " "))
		return fmt.Errorf("%s failed: %s", filepath.Base(program), string(said[:min(len(said), 500)]))
	}
	return conda.Tool{Run: run, Offline: b.plan.Offline}, errors.Join(os.MkdirAll(b.work.dir, 0o700), os.MkdirAll(own["CONDA_PKGS_DIRS"], 0o700))
}

// solveConda solves the plan's packages. On another platform they keep the versions of the recorded lock.
func (b *build) solveConda(tool conda.Tool, recorded condaLock) (lock condaLock, err error) {
	asked := *b.plan.Recipe.Conda
	for _, was := range recorded.Packages {
		if b.plan.Replay != nil && asked.Names(was.Name) {
			asked = asked.With(was.Name + "==" + was.Version)
		}
	}
	fmt.Fprintln(b.log, "solving and installing the conda packages of", asked.File)
	if err := tool.Solve(b.env.condaPrefix(), asked); err != nil {
		return lock, fmt.Errorf("%w; correct its packages or channels", err)
	}
	if lock.Packages, err = conda.Installed(b.env.condaPrefix()); err != nil {
		return lock, err
	}
	for i, next := range lock.Packages {
		lock.Packages[i].URL = b.work.vars.hide(next.URL)
	}
	if lock.Solved = time.Now(); b.plan.Replay != nil {
		return lock, nil
	}
	return lock, b.store.Remember(condaTopic(b.plan), lock)
}

// installConda installs a lock, from the file store where an export or import has put its archives.
func (b *build) installConda(tool conda.Tool, lock condaLock) error {
	packages := slices.Clone(lock.Packages)
	for i, next := range packages {
		packages[i].URL = append(findLogins(b.plan.Recipe.Conda.Channels...), b.work.logins...).authorize(b.work.vars.expand(next.URL))
		if archive, stored := b.storedArchive(next); stored && !b.condaDownloaded(next) {
			// conda takes a package's platform from the folder that it lies in.
			path := filepath.Join(b.work.dir, "channel", filepath.Base(filepath.Dir(next.URL)), next.Filename())
			if err := b.store.Copy(files.Tree{{Path: filepath.Base(path), Content: archive.Content}}, filepath.Dir(path)); err != nil {
				return err
			}
			packages[i].URL = fileURL(path)
		}
	}
	fmt.Fprintln(b.log, "installing the locked conda packages of", b.plan.Recipe.Conda.File)
	return tool.Install(b.env.condaPrefix(), filepath.Join(b.work.dir, "conda.txt"), packages)
}

// changedConda names the conda environment if a job has installed into it or removed from it.
func (e Env) changedConda() []string {
	if e.Python == nil || slices.Equal(e.Python.Base.Conda, conda.Stems(e.condaPrefix())) && (Plan{Python: *e.Python}).CheckBase() == nil {
		return nil
	}
	return []string{e.condaPrefix()}
}
