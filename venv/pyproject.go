package venv

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"handcar/spec"
	"handcar/venv/declaration"
)

// table is decoded TOML. Its getters take a dotted path, and give a zero value for what is not there.
type table map[string]any

func (t table) get(path string) any {
	var value any = map[string]any(t)
	for key := range strings.SplitSeq(path, ".") {
		inner, _ := value.(map[string]any)
		value = inner[key]
	}
	return value
}

func (t table) table(path string) table {
	inner, _ := t.get(path).(map[string]any)
	return inner
}

func (t table) text(path string) string {
	text, _ := t.get(path).(string)
	return text
}

func (t table) texts(path string) []string { return itemsOf[string](t.get(path)) }

// only returns a table with those of the keys that this one has.
func (t table) only(keys ...string) table {
	kept := table{}
	for _, key := range keys {
		if value, ok := t[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

// itemsOf returns the items of type T in a list, or the value itself if it is one.
func itemsOf[T any](value any) (items []T) {
	switch value := value.(type) {
	case T:
		return []T{value}
	case []T:
		return value
	case []any:
		for _, item := range value {
			if item, ok := item.(T); ok {
				items = append(items, item)
			}
		}
	}
	return items
}

// pyproject is a folder's pyproject.toml. The table is nil when it has none.
type pyproject struct {
	table
	dir string
}

func (p *planner) pyproject(dir string) (*pyproject, error) {
	if known, ok := p.projects[dir]; ok {
		return known, nil
	}
	project := &pyproject{dir: dir}
	text, err := readText(project.path())
	if err == nil {
		_, err = toml.Decode(text, &project.table)
	}
	// A broken file above the project is not the project's.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && (dir == p.req.Project || !within(dir, p.req.Project)) {
		return nil, spec.Invalid("%s: %s; correct the file", p.show(project.path()), p.vars.hide(err.Error()))
	}
	p.projects[dir] = project
	return project, nil
}

func (f *pyproject) path() string { return filepath.Join(f.dir, "pyproject.toml") }

func (f *pyproject) isPackage() bool {
	return f.get("project") != nil || f.get("tool.poetry") != nil || exists(filepath.Join(f.dir, "setup.py")) ||
		f.get("build-system") != nil && exists(filepath.Join(f.dir, "setup.cfg")) || f.setupFile() != ""
}

func (f *pyproject) requiresPython() string {
	return cmp.Or(f.text("project.requires-python"), declaration.PoetryPythonRange(f.text("tool.poetry.dependencies.python")))
}

// isStatic reports whether the file itself lists the dependencies.
func (f *pyproject) isStatic() bool {
	dynamic := f.texts("project.dynamic")
	onlyPoetry := f.get("project.dependencies") == nil && f.get("tool.poetry.dependencies") != nil
	return f.get("project") != nil && !onlyPoetry && !slices.Contains(dynamic, "dependencies") && !slices.Contains(dynamic, "optional-dependencies")
}

func (f *pyproject) declares() bool {
	return len(f.texts("project.dependencies")) > 0 || slices.Contains(f.texts("project.dynamic"), "dependencies") ||
		f.get("tool.poetry.dependencies") != nil
}

// requirementLists returns every list of requirements in the file. They are the table's own, so items can be replaced.
func (f *pyproject) requirementLists() (lists [][]any) {
	values := slices.Collect(maps.Values(f.table.table("project.optional-dependencies")))
	values = append(slices.AppendSeq(values, maps.Values(f.table.table("dependency-groups"))), f.get("project.dependencies"))
	for _, value := range values {
		if list, ok := value.([]any); ok {
			lists = append(lists, list)
		}
	}
	return lists
}

// reduced is the file with only what decides a resolution, so that other edits keep the lock and
// resolving runs no build backend.
func (f *pyproject) reduced(version string) (string, error) {
	kept := f.only("build-system", "dependency-groups")
	if uv := f.get("tool.uv"); uv != nil {
		kept["tool"] = table{"uv": uv}
	}
	if f.isStatic() {
		project := f.table.table("project").only("name", "requires-python", "dependencies", "optional-dependencies")
		project["version"] = version
		kept["project"] = project
	}
	text, err := toml.Marshal(kept)
	return string(text), err
}
