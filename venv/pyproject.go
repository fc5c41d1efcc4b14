package venv

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"handcar/spec"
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
		f.get("build-system") != nil && exists(filepath.Join(f.dir, "setup.cfg"))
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
	kept := table{}
	keep := func(into table, from table, keys ...string) {
		for _, key := range keys {
			if value, ok := from[key]; ok {
				into[key] = value
			}
		}
	}
	keep(kept, f.table, "build-system", "dependency-groups")
	if uv := f.get("tool.uv"); uv != nil {
		kept["tool"] = table{"uv": uv}
	}
	if f.isStatic() {
		project := table{"version": version}
		keep(project, f.table.table("project"), "name", "requires-python", "dependencies", "optional-dependencies")
		kept["project"] = project
	}
	text, err := toml.Marshal(kept)
	return string(text), err
}

// scriptBlock returns the TOML of a script's PEP 723 block.
func scriptBlock(source string) (block string, found bool) {
	_, rest, opened := strings.Cut("\n"+source, "\n# /// script\n")
	if !opened {
		return "", false
	}
	var text strings.Builder
	for line := range strings.Lines(rest) {
		content, ok := strings.CutPrefix(line, "#")
		if !ok {
			break
		}
		if strings.TrimSpace(content) == "///" {
			return text.String(), true
		}
		text.WriteString(strings.TrimPrefix(content, " "))
	}
	return "", false
}
