package venv

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/spec"
	"handcar/store/files"
	"handcar/venv/localbuild"
)

// plainBackends make nothing by themselves, so a package that needs only these can be imported as it is.
var plainBackends = []string{"setuptools", "wheel", "hatchling", "flit-core", "poetry-core", "poetry", "pdm-backend", "uv-build"}

// needsBuild reports whether `pip install -e` may give more than the package's files do.
func (f *pyproject) needsBuild(version string) bool {
	if f.get("tool.uv.package") == false || f.get("tool.poetry.package-mode") == false {
		return false
	}
	for _, setting := range []string{
		"build-system.backend-path", "tool.setuptools.ext-modules", "tool.setuptools.cmdclass", "tool.poetry.build", "tool.pdm.build.custom-hook",
		"tool.hatch.build.hooks", "tool.hatch.build.targets.wheel.hooks", "tool.hatch.build.targets.wheel.force-include", "tool.hatch.version.source",
	} {
		if f.get(setting) != nil {
			return true
		}
	}
	renames := f.table.table("tool.setuptools.package-dir")
	return f.setupFile() != "" || exists(filepath.Join(f.dir, "pdm_build.py")) || len(renames) > len(renames.only("")) ||
		f.get("build-system") != nil && (version == unknownVersion && slices.Contains(f.texts("project.dynamic"), "version") || f.text("tool.pdm.version.source") == "scm") ||
		slices.ContainsFunc(f.texts("build-system.requires"), func(line string) bool { return !slices.Contains(plainBackends, requirementName(line)) })
}

// sourceRoot is the folder that a package's build may read: the project, or the package's own if it lies outside.
func sourceRoot(dir string) string {
	if filepath.IsLocal(dir) {
		return "."
	}
	return dir
}

// buildKey names all that a build depends on outside the project.
func buildKey(plan Plan, env Env, local Package) string {
	return files.Digest(keyFormat, "build", env.python(plan).identity(), env.Record.Lock, plan.Settings.Digest, local.Dir, local.Name)
}

// findBuild returns the package with a build whose inputs are those of the job's copy, if there is one.
func (c *Cache) findBuild(plan Plan, env Env, local Package, code string, vars variables) (Package, bool) {
	root := filepath.Join(code, sourceRoot(local.Dir))
	// A repeated job keeps its build, whatever the shell and the repository have become.
	if again := plan.Replay; again != nil && again.unchanged() && again.Record.BasePackages == env.Record.BasePackages &&
		again.Record.Platform == env.Record.Platform && minorOf(again.Record.PythonVersion) == minorOf(env.Record.PythonVersion) {
		if manifest, _, err := c.storedBuild(local.Built); err == nil && manifest.Inputs.FilesHold(root) {
			return local.builtAs(local.Built, manifest), true
		}
	}
	for _, list := range c.recentBuilds(buildKey(plan, env, local)) {
		if manifest, _, err := c.storedBuild(list); err == nil && !manifest.Time.Before(plan.NotBefore) && manifest.Inputs.Hold(root, vars) {
			return local.builtAs(list, manifest), true
		}
	}
	local.Built = files.Content{}
	return local, false
}

func (c *Cache) recentBuilds(key string) (lists []files.Content) {
	c.store.Recall("builds "+key, &lists)
	return lists
}

// Ready returns the plan's environment if Build would have nothing to do. code is the job's copy of the project.
func (c *Cache) Ready(plan Plan, code string, environ []string) (Env, bool) {
	env, ready := c.Lookup(plan)
	for i, local := range env.Record.Local {
		if ready && local.NeedsBuild {
			env.Record.Local[i], ready = c.findBuild(plan, env, local, code, spec.ParseEnviron(environ))
		}
	}
	if !ready {
		return env, false
	}
	outdated, err := c.outdated(plan, env, false)
	return env, err == nil && !outdated
}

// buildOwn gives each of the project's packages that needs one a build.
func (c *Cache) buildOwn(ctx context.Context, plan Plan, env Env, code string, vars variables, log io.Writer) (Env, error) {
	for i, local := range env.Record.Local {
		if !local.NeedsBuild {
			continue
		}
		built, err := c.buildOnce(ctx, plan, env, local, code, vars, log)
		if env.Record.Local[i] = built; err == nil {
			continue
		}
		place := filepath.Join(plan.Root, local.Dir)
		// A package that has been built here is one that jobs use, and its failure is the user's latest edit.
		if !local.Unasked || len(c.recentBuilds(buildKey(plan, env, local))) > 0 || ctx.Err() != nil {
			return env, fmt.Errorf("building the package in %s: %w; see that `pip install -e` works there", place, err)
		}
		env.Notices = append(env.Notices, fmt.Sprintf("the package in %s, which no requirement names, failed to build, so the job has only its files as they are: %v", place, err))
	}
	return env, nil
}

func (c *Cache) buildOnce(ctx context.Context, plan Plan, env Env, local Package, code string, vars variables, log io.Writer) (Package, error) {
	const mostRemembered = 8
	key := buildKey(plan, env, local)
	unlock, err := acquire(ctx, c.keyLock(key), log, "waiting for another job that is building the project's package")
	if err != nil {
		return local, err
	}
	defer unlock()
	local, found := c.findBuild(plan, env, local, code, vars)
	if found {
		return local, nil
	}
	dir, release, err := c.newEntry(ctx, key)
	if err != nil {
		return local, err
	}
	defer release()
	if !localbuild.KeepsAccessTimes(dir) && localbuild.KeepsAccessTimes(os.TempDir()) {
		_ = os.Remove(dir) // gc takes an empty folder
		if dir, err = os.MkdirTemp("", "handcar-build-"); err != nil {
			return local, err
		}
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return local, err
	}
	plan.Python = env.python(plan)
	b := c.newBuild(plan, dir, vars, log)
	defer b.work.close()
	manifest, list, err := b.buildPackage(ctx, env, local, code)
	if err != nil {
		return local, err
	}
	recent := append([]files.Content{list}, c.recentBuilds(key)...)
	return local.builtAs(list, manifest), c.store.Remember("builds "+key, recent[:min(len(recent), mostRemembered)])
}

// buildPackage does `pip install -e` in a copy of the project, and stores what that adds to the copy and to a virtualenv.
func (b *build) buildPackage(ctx context.Context, env Env, local Package, code string) (manifest buildManifest, list files.Content, err error) {
	settingsOnly := recipe{Dir: b.plan.Recipe.Dir, Texts: b.plan.Recipe.Texts}
	if err := b.setUp(ctx, settingsOnly, code); err != nil {
		return manifest, list, err
	}
	shared := ""
	if env.Dir != "" {
		shared = env.prefix()
	}
	if len(b.matched(shared)) > 0 || b.plan.Settings.Unisolated {
		if err := b.expose(shared); err != nil {
			return manifest, list, err
		}
	}
	source := filepath.Join(code, sourceRoot(local.Dir))
	inSource, _ := filepath.Rel(sourceRoot(local.Dir), local.Dir)
	manifest.Root, manifest.Time = filepath.Join(b.env.Dir, "source", filepath.Base(filepath.Join(b.plan.Root, sourceRoot(local.Dir)))), time.Now()
	dir := filepath.Join(manifest.Root, inSource)
	project := filepath.Join(dir, "pyproject.toml")
	original, _ := readText(filepath.Join(source, inSource, "pyproject.toml")) // it need not have one
	if original == "" && !exists(filepath.Join(source, inSource, "setup.py")) {
		if err := b.work.write(project, setuptoolsProject); err != nil {
			return manifest, list, err
		}
	}
	trace, err := localbuild.Start(source, manifest.Root)
	if err != nil {
		return manifest, list, err
	}
	args := append([]string{"pip", "install", "--python", b.python(), "--no-deps", "--no-sources", "--no-compile-bytecode", "--link-mode", "copy"}, b.work.flags...)
	// meson-python's editable install builds again at each import, in a folder that is gone by then.
	editable := !strings.Contains(original, `"mesonpy"`) && !strings.Contains(original, `'mesonpy'`)
	if editable {
		args = append(args, "--editable")
	}
	if _, err := b.work.run(ctx, b.log, append(args, fileURL(dir))...); err != nil {
		return manifest, list, err
	}
	if !editable {
		if err := completeSource(dir, b.site()); err != nil {
			return manifest, list, err
		}
	}
	var written []string
	if manifest.Inputs, written, err = trace.Finish(inSource, b.environ); err != nil {
		return manifest, list, err
	}
	list, err = b.storeBuild(&manifest, written)
	return manifest, list, err
}

// completeSource adds installed files to the packages at the top of a source folder, which a script there imports first.
func completeSource(dir, site string) error {
	return walkFiles(site, func(path string, info os.FileInfo) error {
		rel, _ := files.Within(site, path)
		top, _, inPackage := strings.Cut(rel, "/")
		if !inPackage || !isDir(filepath.Join(dir, top)) || exists(filepath.Join(dir, rel)) {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, rel)), 0o700); err != nil {
			return err
		}
		return files.CopyFile(path, filepath.Join(dir, rel), info.Mode())
	})
}
