package venv

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/store/files"
)

//go:embed py/layers.py
var layersSource string

// Hook is a Python module that is loaded only if the job imports one of some others. It has a function
// find_and_amend(name, path, watcher, *Args), which returns that module's spec, or None to leave it as it is.
type Hook struct {
	Name, Source  string
	Watches, Args []string
}

// layers is what py/layers.py adds to a Python's import system.
type layers struct {
	// paths are in import order. Each is a Python pair of a folder and whether it is a site-packages.
	paths []string
	// shared and base are the folders whose bytecode Handcar looks after.
	shared, base []string
	// moved are Python pairs of an editable install's own folder and its copy.
	moved []string
	hooks []Hook
}

func layer(path string, isSite bool) string {
	return fmt.Sprintf("(%+q, %s)", path, map[bool]string{true: "True", false: "False"}[isSite])
}

func (l *layers) addShared(site string) {
	l.paths, l.shared = append(l.paths, layer(site, true)), append(l.shared, site+"/")
}

func (l *layers) addBase(base *Base) {
	if base == nil {
		return
	}
	l.base = append(l.base, base.Dir+"/")
	for _, path := range base.Sites {
		l.paths, l.base = append(l.paths, layer(path, true)), append(l.base, path+"/")
	}
}

// startLine returns a line of Python that adds the layers.
func (c *Cache) startLine(l layers) ([]byte, error) {
	sources, all, hooks := map[string]string{"_handcar.py": layersSource}, []byte(layersSource), ""
	for _, hook := range l.hooks {
		sources[hook.Name+".py"], all = hook.Source, append(all, hook.Name+hook.Source...)
		hooks += fmt.Sprintf("(%+q, %+q, (%s)),", hook.Name, strings.Join(hook.Watches, " "), pythonItems(hook.Args))
	}
	// All jobs import one copy, since compiling it anew would add a fifth to Python's start. By the
	// folder's name, the modules count as installed ones.
	folder := filepath.Join(c.tools, "layers", files.ContentOf(all).SHA256[:24], "site-packages")
	err := makeOnce(folder, func(temp string) (err error) {
		for name, source := range sources {
			err = errors.Join(err, os.WriteFile(filepath.Join(temp, name), []byte(source), 0o444))
		}
		return err
	})
	return fmt.Appendf(nil, "import sys; sys.path.insert(0, %+q); import _handcar; del sys.path[0]; _handcar.start([%s], (%s), (%s), %+q, [%s], [%s])\n",
		folder, strings.Join(l.paths, ", "), pythonItems(l.shared), pythonItems(l.base), filepath.Join(c.tools, bytecodeDir), strings.Join(l.moved, ", "), hooks), err
}

// addLayers sets the import order: the overlay, the shared packages, the project's, the base's, pip.
func (c *Cache) addLayers(env Env, python Interpreter, dir, code string, hooks []Hook) error {
	site := filepath.Join(dir, python.Site)
	l := layers{hooks: hooks}
	sharedSite := filepath.Join(env.prefix(), python.Site)
	if env.Dir != "" {
		l.addShared(sharedSite)
	}
	for _, local := range env.Record.Local {
		for _, root := range local.Roots {
			path := filepath.Join(code, local.Dir, root)
			// A released copy of the project may have come in as a dependency.
			if env.Dir != "" && hasModule(sharedSite, local.module()) && hasModule(path, local.module()) {
				l.paths = slices.Insert(l.paths, 0, layer(path, false))
			} else {
				l.paths = append(l.paths, layer(path, false))
			}
		}
		if local.Built == (files.Content{}) {
			if err := local.describeIn(site); err != nil {
				return err
			}
		}
	}
	l.addBase(python.Base)
	for _, install := range env.Record.BaseEditables {
		if frozen := filepath.Join(code, install.Dir); exists(frozen) {
			l.moved = append(l.moved, fmt.Sprintf("(%+q, %+q)", install.Installed, frozen))
		}
	}
	if python.Pip != "" {
		l.paths, l.base = append(l.paths, layer(python.Pip, false)), append(l.base, python.Pip+"/")
	}
	line, err := c.startLine(l)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(site, "_handcar.pth"), line, 0o644)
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
