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
	"strings"
	"time"
)

//go:embed py/launcher.py
var launcherSource string

// launcherHeader is both shell and Python. Unlike a shebang it works under any path, however long or odd.
const launcherHeader = "#!/bin/sh\n'''exec' \"${0%/*}/python\" \"$0\" \"$@\"\n' '''\n"

// Overlay is a job's own virtualenv. What the job installs lands here, ahead of the shared packages.
type Overlay struct {
	Dir string `json:"dir"`
	// Path goes in front of PATH.
	Path []string `json:"path"`
	// Env holds K=V entries to set.
	Env []string `json:"env"`
	// Site is its site-packages.
	Site string `json:"site"`
	// Generated are the files that the build of the project's packages has put in the job's copy, by full path.
	Generated []string `json:"generated,omitempty"`
}

// Overlay makes the job's virtualenv at dir, with the project's packages imported from code.
// Called again, it renews the wiring and keeps what the job installed.
func (c *Cache) Overlay(env Env, plan Plan, dir, code string, hooks ...Hook) (Overlay, error) {
	python := env.python(plan)
	overlay := Overlay{Dir: dir, Path: []string{filepath.Join(dir, "bin")}, Site: filepath.Join(dir, python.Site)}
	// `uv run` would otherwise make an environment of its own, with other packages than the record shows.
	overlay.Env = []string{"VIRTUAL_ENV=" + dir, "UV_PROJECT_ENVIRONMENT=" + dir, "UV_NO_SYNC=1"}
	if err := plan.CheckBase(); err != nil {
		return overlay, err
	}
	if base := python.Base; base != nil {
		overlay.Path = append(overlay.Path, filepath.Join(base.Dir, "bin"))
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
		overlay.Generated, err = c.placeBuilds(env, dir, code, code == plan.Root)
	}
	if err == nil {
		err = errors.Join(c.addLayers(env, python, dir, code, hooks), addCommands(env, python, dir))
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
	var errs []error
	folders := []string{filepath.Join(dir, builtScriptsDir)}
	built, _ := commands(folders[0])
	names = append(names, built...)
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

// linkShared links the shared environment's programs and data into the overlay.
// All go through one link, which a later attempt can point at another environment.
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
