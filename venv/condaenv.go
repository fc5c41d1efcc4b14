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

// condaFileIn returns the name of the folder's environment.yml. A base environment takes its place.
func (p *planner) condaFileIn(dir string) string {
	for _, name := range []string{"environment.yml", "environment.yaml"} {
		if p.query.BaseEnv == "" && exists(filepath.Join(dir, name)) {
			return name
		}
	}
	return ""
}

// installsProject reports whether an environment.yml takes in the folder's other declaration, and so is the outer one.
func installsProject(path string) bool {
	text, _ := readText(path) // a fault is reported when the file is used
	_, lines, _ := conda.Parse(text)
	return slices.ContainsFunc(lines, func(line string) bool {
		target, _, _ := strings.Cut(line[strings.LastIndexAny(line, " :=")+1:], "[")
		return filepath.Clean(target) == "requirements.txt" || target != "" && filepath.Clean(target) == "."
	})
}

func (p *planner) addConda(path string) (source string, err error) {
	source = p.show(path)
	if p.query.BaseEnv != "" || p.recipe.Conda != nil {
		return "", spec.Invalid("-r %s: the job has a base environment already; give only one of them", source)
	}
	text, err := readText(path)
	if err != nil {
		return "", spec.Invalid("%s: %w", source, err)
	}
	asked, lines, err := conda.Parse(text)
	if err != nil {
		return "", spec.Invalid("%s: %s; correct the file", source, p.vars.hide(err.Error()))
	}
	// Projects give that name to their own settings too.
	if len(asked.Packages)+len(lines) == 0 {
		return "", nil
	}
	for i, channel := range asked.Channels {
		asked.Channels[i] = p.vars.expandAsShell(channel)
	}
	if version := p.query.Asked; version != "" {
		if strings.Trim(version, "0123456789.") != "" {
			return "", spec.Invalid("--python %s: %s brings its own interpreter; give a version such as 3.12, or --base-env", version, source)
		}
		asked = asked.With("python=" + version)
	} else if !asked.Names("python") {
		asked = asked.With("python")
	}
	asked.File, p.recipe.Conda = source, &asked
	for _, line := range lines {
		if err := p.addLine(p.vars.expand(withoutComment(line)), origin{place: source, dirs: []string{filepath.Dir(path)}, into: &p.recipe.Lines}); err != nil {
			return "", err
		}
	}
	return source, nil
}

func (c *Cache) plannedPython(p *planner) (Interpreter, error) {
	if p.recipe.Conda != nil {
		return c.standInPython(p.vars), nil
	}
	return c.findPython(p.query, p.req.Dir, p.vars, p.req.Refresh)
}

// standInPython is what a plan knows of a Python that conda has yet to install.
func (c *Cache) standInPython(vars variables) Interpreter {
	python, _ := c.findPython(pythonQuery{}, "/", vars, false) // a machine with conda need have no other
	return Interpreter{Platform: hostPlatform(), PipIndex: python.PipIndex}
}

// condaProgram also follows the variables that conda's shell functions set, since its program may not be on PATH.
func (v variables) condaProgram() string {
	program := v.lookPath(conda.Programs...)
	for _, name := range []string{"MAMBA_EXE", "CONDA_EXE"} {
		if program == "" && exists(v[name]) {
			program = v[name]
		}
	}
	return program
}

func (c *Cache) checkCondaTool(plan Plan, vars variables) error {
	if plan.Recipe.Conda == nil || vars.condaProgram() != "" {
		return nil
	}
	if _, ready := c.Lookup(plan); ready {
		return nil
	}
	return spec.Invalid("%s needs micromamba, mamba or conda, and none is on PATH; install one, give an environment that you have made "+
		"with --base-env DIR, or give pip's requirements with -r FILE", plan.Recipe.Conda.File)
}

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
	return "conda " + digest(plan.Python.Platform, plan.Recipe.Conda.Channels, plan.Recipe.Conda.Packages)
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

func (c *Cache) storedArchive(next conda.Package) (files.File, bool) {
	content := files.Content{SHA256: next.SHA256, Size: stampOf(c.store.Path(next.SHA256)).Size}
	return files.File{Path: filepath.Join(condaDir, next.Filename()), Content: content}, c.has(content)
}

func (c *Cache) condaDownloaded(next conda.Package) bool {
	// Newer releases of mamba keep a folder for each host, channel and platform.
	return len(matching(filepath.Join(c.tools, condaDownloadsDir), []string{next.Stem(), "*/*/*/*/" + next.Stem()})) > 0
}

// condaArchives puts the archives of the conda lock among needs into the file store.
func (c *Cache) condaArchives(needs files.Tree, download func(address, sum string) (files.Content, error)) (tree files.Tree, err error) {
	lock, _ := c.condaLockIn(needs) // most records have none
	for _, next := range lock.Packages {
		archive, stored := c.storedArchive(next)
		if !stored {
			if archive.Content, err = download(next.URL, next.SHA256); err != nil {
				return nil, fmt.Errorf("fetching the conda package %s: %s", next.Stem(), variables{}.hide(err.Error()))
			}
		}
		tree = append(tree, archive)
	}
	return tree, nil
}

func (c *Cache) missingConda(plan Plan) (missing []string) {
	if plan.Recipe.Conda == nil {
		return nil
	}
	lock, settled := c.settledConda(plan)
	if !settled {
		return []string{"the conda packages of " + plan.Recipe.Conda.File}
	}
	for _, next := range lock.Packages {
		if _, stored := c.storedArchive(next); !stored && !c.condaDownloaded(next) {
			missing = append(missing, "conda package "+next.Stem())
		}
	}
	return missing
}

// changedConda names the conda environment if a job has installed into it or removed from it.
func (e Env) changedConda() []string {
	if e.Python == nil || slices.Equal(e.Python.Base.Conda, conda.Stems(e.condaPrefix())) && (Plan{Python: *e.Python}).CheckBase() == nil {
		return nil
	}
	return []string{e.condaPrefix()}
}
