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
	"handcar/venv/declaration"
)

// The kinds of foreign declaration.
const (
	kindPoetry  = "poetry"
	kindPipfile = "pipfile"
	kindPylock  = "pylock"
)

// foreign is a declaration that uv cannot resolve from. It is frozen at submit, and exported when the environment is built.
type foreign struct {
	Kind string `json:"kind"`
	// File is the lock, or else the file that declares.
	File   string   `json:"file"`
	Extras []string `json:"extras,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Declared is what the pyproject.toml beside a pylock.toml asks for.
	Declared []string `json:"declared,omitempty"`
	// Paths maps the absolute paths that it names to those of the recipe.
	Paths map[string]string `json:"paths,omitempty"`
}

func (f foreign) relockAdvice() string {
	return map[string]string{kindPoetry: "run `poetry lock`", kindPipfile: "run `pipenv lock`", kindPylock: "export it again"}[f.Kind]
}

// addForeign makes a file the recipe's foreign declaration, and takes in the local packages that it names.
func (p *planner) addForeign(kind, file string, requirements []declaration.Requirement) error {
	if earlier := p.recipe.Foreign.File; earlier != "" || p.recipe.Declared {
		return spec.Invalid("-r: %s cannot be combined with another project's declaration; give one of them, and the rest in a requirements file", p.show(file))
	}
	p.recipe.Dir, p.selected = p.rel(filepath.Dir(file)), true
	p.recipe.Foreign = foreign{Kind: kind, File: p.rel(file), Extras: p.req.Python.Extras, Groups: p.req.Python.Groups, Paths: map[string]string{}}
	for _, requirement := range requirements {
		paths := []string{requirement.Path}
		for _, file := range requirement.Files {
			paths = append(paths, file.Path)
		}
		for _, typed := range paths {
			if typed == "" {
				continue
			}
			path := absolute(filepath.Dir(file), typed)
			if filepath.IsAbs(typed) {
				p.recipe.Foreign.Paths[path] = p.rel(path)
			}
			if _, err := p.addTarget(path, requirement.Editable, p.show(file)); err != nil {
				return err
			}
		}
	}
	return nil
}

// addPoetry adds a Poetry project: one with a poetry.lock or, unless uv has locked it, with Poetry's own tables.
func (p *planner) addPoetry(dir string, onlyLocked bool) (source string, err error) {
	project, err := p.pyproject(dir)
	lock := filepath.Join(dir, "poetry.lock")
	if err != nil || project.table == nil || !onlyLocked && exists(filepath.Join(dir, "uv.lock")) {
		return "", err
	}
	poetry, file := project.table.table("tool.poetry"), project.path()
	if exists(lock) {
		file = lock
	} else if len(poetry.only("dependencies", "dev-dependencies", "group", "source")) == 0 {
		return "", nil
	}
	kept := project.only("dependency-groups")
	if project.get("project") != nil {
		kept["project"] = project.table.table("project").only("name", "version", "dynamic", "requires-python", "dependencies", "optional-dependencies")
	}
	tools := project.table.table("tool").only("uv")
	tools["poetry"] = poetry.only("name", "version", "package-mode", "dependencies", "dev-dependencies", "group", "extras", "source")
	kept["tool"] = tools
	text, err := toml.Marshal(kept)
	if err != nil {
		return "", err
	}
	p.recipe.Texts[p.rel(project.path())], p.added[dir] = string(text), true
	p.query.Requires, p.query.RequiredBy = project.requiresPython(), p.show(project.path())
	paths := poetryPaths(project)
	if file == lock {
		locked, err := poetryLockPaths(lock)
		if err != nil {
			return "", spec.Invalid("%s: %s; run `poetry lock`", p.show(lock), p.vars.hide(err.Error()))
		}
		if err := p.freeze(lock); err != nil {
			return "", err
		}
		paths = append(paths, locked...)
	}
	return p.show(file), p.addForeign(kindPoetry, file, paths)
}

// poetryPaths returns the local packages that a Poetry project names.
func poetryPaths(project *pyproject) (found []declaration.Requirement) {
	sections := []table{project.table.table("tool.poetry.dependencies"), project.table.table("tool.poetry.dev-dependencies")}
	for _, group := range project.table.table("tool.poetry.group") {
		group, _ := group.(map[string]any)
		sections = append(sections, table(group).table("dependencies"))
	}
	for _, section := range sections {
		for value := range maps.Values(section) {
			for _, entry := range itemsOf[map[string]any](value) {
				found = append(found, declaration.Requirement{Path: table(entry).text("path") + table(entry).text("file"), Editable: entry["develop"] == true})
			}
		}
	}
	for _, list := range project.requirementLists() {
		for _, line := range itemsOf[string](list) {
			_, target, _ := strings.Cut(line, "@")
			target, _, _ = strings.Cut(strings.TrimSpace(target), " ")
			if path, local := localPath(target); local {
				found = append(found, declaration.Requirement{Path: path})
			}
		}
	}
	// A group that the job does not select may name a folder that this machine lacks.
	found = slices.DeleteFunc(found, func(r declaration.Requirement) bool { return r.Path == "" || !exists(absolute(project.dir, r.Path)) })
	slices.SortFunc(found, func(a, b declaration.Requirement) int { return strings.Compare(a.Path, b.Path) })
	return found
}

// poetryLockPaths returns the local packages of a poetry.lock, which has those of dependencies too.
func poetryLockPaths(path string) (found []declaration.Requirement, err error) {
	text, err := readText(path)
	// Decoding a large lock would take longer than a whole warm job.
	if err != nil || !strings.Contains(text, `type = "directory"`) && !strings.Contains(text, `type = "file"`) {
		return nil, err
	}
	var lock table
	_, err = toml.Decode(text, &lock)
	for _, entry := range itemsOf[map[string]any](lock["package"]) {
		kind, place := table(entry).text("source.type"), table(entry).text("source.url")
		if (kind == "directory" || kind == "file") && exists(absolute(filepath.Dir(path), place)) {
			found = append(found, declaration.Requirement{Path: place, Editable: entry["develop"] == true})
		}
	}
	return found, err
}

func (p *planner) addPipfile(dir string) (source string, err error) {
	file, lock := filepath.Join(dir, "Pipfile"), filepath.Join(dir, "Pipfile.lock")
	if extras := p.req.Python.Extras; len(extras) > 0 {
		return "", spec.Invalid("--extra %s: %s has no extras; give --group for one of its categories", extras[0], p.show(file))
	}
	written, err := readText(file)
	if err != nil {
		return "", spec.Invalid("%s: %w", p.show(file), err)
	}
	text := p.vars.expandAsShell(written)
	pipfile, err := readPipfile(text, dir, p.req.Python.Groups, p.vars)
	if err != nil {
		return "", spec.Invalid("%s: %s", p.show(file), p.vars.hide(err.Error()))
	}
	if pipfile.Unverified {
		if pins, _ := readText(lock); declaration.PipfileChanged(written, pins) { // it has just been read
			return "", spec.Invalid("%s is older than a change to %s; run `pipenv lock`", p.show(lock), p.show(file))
		}
	}
	p.recipe.Texts[p.rel(file)] = text
	if len(release(pipfile.Python)) >= 2 && p.query.Asked == "" && p.query.BaseEnv == "" {
		p.query.Requires, p.query.RequiredBy = minorOf(pipfile.Python), p.show(file)
	}
	p.recipe.Index.Prereleases = p.recipe.Index.Prereleases || pipfile.Prereleases
	if pipfile.Locked {
		if err := p.freeze(lock); err != nil {
			return "", err
		}
		file = lock
	}
	return p.show(file), p.addForeign(kindPipfile, file, pipfile.Requirements)
}

// readPipfile reads a Pipfile's text with the lock in dir, if that has one.
func readPipfile(text, dir string, categories []string, vars variables) (declaration.Pipfile, error) {
	lock, err := readText(filepath.Join(dir, "Pipfile.lock"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return declaration.Pipfile{}, err
	}
	return declaration.ReadPipfile(text, lock, categories, vars.expandAsShell)
}

func (p *planner) addPylock(path string) (source string, err error) {
	text, err := readText(path)
	if err != nil {
		return "", spec.Invalid("%s: %w", p.show(path), err)
	}
	// Decoding a large lock would take longer than a whole warm job, so its packages are read only for local ones.
	head, _, _ := strings.Cut(text, "\n[[packages]]")
	if !strings.Contains(text, "path") {
		text = head
	}
	set, err := declaration.ReadPylock(text, p.req.Python.Extras, p.req.Python.Groups)
	if err != nil {
		return "", spec.Invalid("%s: %s", p.show(path), p.vars.hide(err.Error()))
	}
	var settings table
	if _, err := toml.Decode(head, &settings); err == nil && settings.text("requires-python") != "" {
		p.query.Requires, p.query.RequiredBy = settings.text("requires-python"), p.show(path)
	}
	project, err := p.pyproject(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	if err := p.freeze(path); err != nil {
		return "", err
	}
	err = p.addForeign(kindPylock, path, set.Requirements)
	// A lock with a name of its own, such as pylock.docs.toml, may be for anything.
	if filepath.Base(path) == "pylock.toml" {
		p.recipe.Foreign.Declared = slices.DeleteFunc(project.texts("project.dependencies"), func(line string) bool { return strings.Contains(line, "@") })
	}
	return p.show(path), err
}
