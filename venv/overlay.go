package venv

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	//go:embed py/layers.py
	layersSource string
	//go:embed py/launcher.py
	launcherSource string
)

// launcherHeader is both shell and Python. Unlike a shebang it works under any path, however long or odd.
const launcherHeader = "#!/bin/sh\n'''exec' \"${0%/*}/python\" \"$0\" \"$@\"\n' '''\n"

// Overlay is a job's own virtualenv. What the job installs lands here, ahead of the shared packages.
type Overlay struct {
	Dir string `json:"dir"`
	// Path goes in front of PATH.
	Path []string `json:"path"`
	// Env holds K=V entries to set.
	Env []string `json:"env"`
}

// Overlay makes the job's virtualenv at dir, with the project's packages imported from code.
// Called again, it renews the wiring and keeps what the job installed.
func (c *Cache) Overlay(env Env, plan Plan, dir, code string) (Overlay, error) {
	python := plan.Python
	overlay := Overlay{dir, []string{filepath.Join(dir, "bin")}, []string{"VIRTUAL_ENV=" + dir}}
	if base := python.Base; base != nil {
		overlay.Path = append(overlay.Path, filepath.Join(base.Dir, "bin"))
		if exists(filepath.Join(base.Dir, "conda-meta")) {
			overlay.Env = append(overlay.Env, "CONDA_PREFIX="+base.Dir)
		}
	}
	if env.Dir != "" {
		// The folder's time is its last use.
		if err := os.Chtimes(env.Dir, time.Time{}, time.Now()); err != nil {
			return overlay, fmt.Errorf("the job's environment is gone: %w", err)
		}
		// uv sees only the overlay, and would put other versions over the shared ones. It splits this list at spaces.
		if pins := filepath.Join(env.Dir, pinsFile); !strings.Contains(pins, " ") {
			overlay.Env = append(overlay.Env, "UV_CONSTRAINT="+pins)
		}
	}
	err := makeVirtualenv(dir, python)
	if err == nil {
		err = errors.Join(c.addLayers(env, python, dir, code), addCommands(env, python, dir))
	}
	if err != nil {
		return overlay, fmt.Errorf("making the job's virtualenv: %w", err)
	}
	return overlay, nil
}

// makeVirtualenv does what `python -m venv --without-pip` does, without starting Python.
func makeVirtualenv(dir string, python Interpreter) error {
	bin := filepath.Join(dir, "bin")
	config := fmt.Sprintf("home = %s\ninclude-system-site-packages = false\nversion = %s\n", filepath.Dir(python.Path), python.Version)
	err := errors.Join(
		os.MkdirAll(filepath.Join(dir, python.Site), 0o755),
		os.MkdirAll(bin, 0o755),
		os.WriteFile(filepath.Join(dir, "pyvenv.cfg"), []byte(config), 0o644),
		replaceLink(python.Path, filepath.Join(bin, "python")),
		unlessThere(os.Symlink("python", filepath.Join(bin, "python3"))),
		unlessThere(os.Symlink("python", filepath.Join(bin, "python"+minorOf(python.Version)))),
	)
	if err == nil && python.Lib64 {
		err = unlessThere(os.Symlink("lib", filepath.Join(dir, "lib64")))
	}
	return err
}

func unlessThere(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func replaceLink(target, path string) error {
	err := os.Symlink(target, path)
	if errors.Is(err, fs.ErrExist) {
		err = errors.Join(os.Remove(path), os.Symlink(target, path))
	}
	return err
}

// addLayers sets the import order: the overlay, the shared packages, the project's, the base's, pip.
func (c *Cache) addLayers(env Env, python Interpreter, dir, code string) error {
	site := filepath.Join(dir, python.Site)
	pathFile := filepath.Join(site, "_handcar.pth")
	if env.Dir == "" && python.Base == nil && len(env.Record.Local) == 0 {
		return os.WriteFile(pathFile, []byte(python.Pip+"\n"), 0o644)
	}
	layer := func(path string, isSite string) string { return fmt.Sprintf("(%+q, %s)", path, isSite) }
	var layers, shared, base []string
	sharedSite := filepath.Join(env.prefix(), python.Site)
	if env.Dir != "" {
		layers, shared = []string{layer(sharedSite, "True")}, []string{sharedSite + "/"}
	}
	for _, local := range env.Record.Local {
		for _, root := range local.Roots {
			path := filepath.Join(code, local.Dir, root)
			// A released copy of the project may have come in as a dependency.
			if env.Dir != "" && hasModule(sharedSite, local.module()) && hasModule(path, local.module()) {
				layers = slices.Insert(layers, 0, layer(path, "False"))
			} else {
				layers = append(layers, layer(path, "False"))
			}
		}
		if err := local.describeIn(site); err != nil {
			return err
		}
	}
	if python.Base != nil {
		base = []string{python.Base.Dir + "/"}
		for _, path := range python.Base.Sites {
			layers, base = append(layers, layer(path, "True")), append(base, path+"/")
		}
	}
	if python.Pip != "" {
		layers, base = append(layers, layer(python.Pip, "False")), append(base, python.Pip+"/")
	}
	// All jobs import one copy, since compiling it anew would add a fifth to Python's start.
	module := filepath.Join(c.tools, "layers", digest(layersSource))
	if err := makeOnce(module, func(temp string) error {
		return os.WriteFile(filepath.Join(temp, "_handcar.py"), []byte(layersSource), 0o444)
	}); err != nil {
		return err
	}
	line := fmt.Sprintf("import sys; sys.path.insert(0, %+q); import _handcar; del sys.path[0]; _handcar.start([%s], (%s), (%s), %+q)\n",
		module, strings.Join(layers, ", "), pythonItems(shared), pythonItems(base), filepath.Join(c.tools, bytecodeDir))
	return os.WriteFile(pathFile, []byte(line), 0o644)
}

func pythonItems(texts []string) (items string) {
	for _, text := range texts {
		items += strconv.QuoteToASCII(text) + ","
	}
	return items
}

func hasModule(dir, module string) bool {
	return module != "" && (isDir(filepath.Join(dir, module)) || exists(filepath.Join(dir, module+".py")))
}

// addCommands fills bin. Each script is a hard link to one launcher, which costs no new file.
func addCommands(env Env, python Interpreter, dir string) error {
	entryPoints := map[string]string{}
	for _, name := range []string{"pip", "pip3", "pip" + minorOf(python.Version)} {
		entryPoints[name] = "pip._internal.cli.main:main"
	}
	for _, local := range env.Record.Local {
		maps.Copy(entryPoints, local.EntryPoints["console_scripts"])
	}
	var table string
	names := slices.Sorted(maps.Keys(entryPoints))
	for _, name := range names {
		table += fmt.Sprintf("%q: %q, ", name, entryPoints[name])
	}
	var folders []string
	var errs []error
	if env.Dir != "" {
		folders, names = append(folders, filepath.Join(env.prefix(), "bin")), append(names, env.Scripts...)
		errs = append(errs, linkShared(env, dir))
	}
	if base := python.Base; base != nil {
		folders, names = append(folders, filepath.Join(base.Dir, "bin")), append(names, base.Scripts...)
	}
	launcher := filepath.Join(dir, "launcher")
	source := fmt.Sprintf("%s%s\n\nlaunch({%s}, [%s])\n", launcherHeader, launcherSource, table, pythonItems(folders))
	errs = append(errs, os.WriteFile(launcher, []byte(source), 0o755))
	for _, name := range names {
		if name == filepath.Base(name) {
			errs = append(errs, unlessThere(os.Link(launcher, filepath.Join(dir, "bin", name))))
		}
	}
	return errors.Join(errs...)
}

// linkShared links files, never folders, so that an installer replaces the link and writes nothing
// shared. All go through one link, which a later attempt can point at another environment.
func linkShared(env Env, dir string) error {
	if len(env.Linked) == 0 {
		return nil
	}
	shared := filepath.Join(dir, "shared")
	errs := []error{replaceLink(env.prefix(), shared)}
	for _, path := range env.Linked {
		link := filepath.Join(dir, path)
		errs = append(errs, os.MkdirAll(filepath.Dir(link), 0o755), unlessThere(os.Symlink(filepath.Join(shared, path), link)))
	}
	return errors.Join(errs...)
}

// prefix is the shared virtualenv itself.
func (e Env) prefix() string { return filepath.Join(e.Dir, "venv") }
