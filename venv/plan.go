package venv

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/spec"
	"handcar/store/files"
)

// keyFormat changes when the same request would be built differently.
const keyFormat = 1

// Request is what a job asks of its environment.
type Request struct {
	Python          spec.Python
	RuntimePackages []string
	// Project is the project's root, and Dir the folder that typed paths are relative to.
	Project, Dir string
	// Script is an absolute path, or empty.
	Script string
	// Environ is the submitter's.
	Environ          []string
	Offline, Refresh bool
}

// Plan is a request frozen at submit. It may hold index credentials.
type Plan struct {
	Key string `json:"key"`
	// Source says where the requirements came from, such as "requirements.txt and --with".
	Source string `json:"source,omitempty"`
	// Notices are for the user to read at submit.
	Notices []string    `json:"notices,omitempty"`
	Python  Interpreter `json:"python"`
	Offline bool        `json:"offline,omitempty"`
	// NotBefore rules out environments and locks from before a refresh.
	NotBefore time.Time `json:"notBefore,omitzero"`

	Recipe   recipe    `json:"recipe"`
	Settings settings  `json:"settings"`
	With     []string  `json:"with,omitempty"`
	Local    []Package `json:"local,omitempty"`
	Replay   *replay   `json:"replay,omitempty"`
}

// recipe is all that resolving reads. Paths are relative to the project's root, and may lead out of it.
type recipe struct {
	// Dir is where uv runs, and so where it looks for its configuration.
	Dir         string            `json:"dir,omitempty"`
	Lines       []string          `json:"lines,omitempty"`
	Constraints []string          `json:"constraints,omitempty"`
	Overrides   []string          `json:"overrides,omitempty"`
	Options     []string          `json:"options,omitempty"`
	Paths       []pathRequirement `json:"paths,omitempty"`
	Index       indexes           `json:"index,omitzero"`

	// Declared is set when the pyproject.toml in Dir declares dependencies, and Locked when a uv.lock pins them.
	Declared bool     `json:"declared,omitempty"`
	Locked   bool     `json:"locked,omitempty"`
	Extras   []string `json:"extras,omitempty"`
	Groups   []string `json:"groups,omitempty"`

	// Texts are small files, and Frozen the others, in the file store.
	Texts  map[string]string `json:"texts,omitempty"`
	Frozen files.Tree        `json:"frozen,omitempty"`
	// Copied are packages whose dependencies only their build backend can tell, given their code.
	Copied []string `json:"copied,omitempty"`
}

// pathRequirement asks for a folder or an archive.
type pathRequirement struct {
	Path     string `json:"path"`
	Extras   string `json:"extras,omitempty"`
	Marker   string `json:"marker,omitempty"`
	Editable bool   `json:"editable,omitempty"`
}

func (r recipe) asks() bool { return len(r.Lines)+len(r.Paths) > 0 || r.Declared }

func (p Plan) installs() bool {
	return p.Recipe.asks() || p.Replay != nil && p.Replay.Record.Lock != files.Content{}
}

// public returns the recipe without credentials.
func (r recipe) public(vars variables) recipe {
	r.Lines, r.Constraints, r.Overrides = vars.hideAll(r.Lines), vars.hideAll(r.Constraints), vars.hideAll(r.Overrides)
	r.Index.Default, r.Index.Extra, r.Index.FindLinks = vars.hide(r.Index.Default), vars.hideAll(r.Index.Extra), vars.hideAll(r.Index.FindLinks)
	r.Texts = maps.Clone(r.Texts)
	for path, text := range r.Texts {
		r.Texts[path] = vars.hide(text)
	}
	return r
}

// Needs lists the file-store entries that the plan's job needs before it has a Record.
func (p Plan) Needs() files.Tree {
	if p.Replay == nil {
		return p.Recipe.Frozen
	}
	return slices.Concat(p.Recipe.Frozen, p.Replay.Needs)
}

// planner gathers a Plan.
type planner struct {
	store  *files.Store
	req    Request
	vars   variables
	recipe recipe
	query  pythonQuery
	local  []Package
	// projects holds each folder's pyproject.toml once read, and added the folders already in the recipe.
	projects  map[string]*pyproject
	added     map[string]bool
	notices   []string
	filesRead int
}

func (c *Cache) newPlanner(req Request) *planner {
	req.Dir = cmp.Or(req.Dir, req.Project)
	p := &planner{store: c.store, req: req, vars: spec.ParseEnviron(req.Environ), projects: map[string]*pyproject{}, added: map[string]bool{}}
	p.recipe.Texts = map[string]string{}
	p.query = pythonQuery{Asked: req.Python.Version, AskedBy: "--python"}
	if req.Python.BaseEnv != "" {
		p.query.BaseEnv = absolute(req.Dir, req.Python.BaseEnv)
	}
	return p
}

// Plan reads and freezes the requirements. Once it has met the interpreter it starts no process.
func (c *Cache) Plan(req Request) (Plan, error) {
	p := c.newPlanner(req)
	source, err := p.addSource()
	if err != nil {
		return Plan{}, err
	}
	if err := p.addPackages(req.RuntimePackages, "the runtime's packages"); err != nil {
		return Plan{}, err
	}
	if err := p.addPackages(req.Python.With, "--with"); err != nil {
		return Plan{}, err
	}
	plan := Plan{Offline: req.Offline, With: p.vars.hideAll(slices.Concat(req.RuntimePackages, req.Python.With))}
	if plan.Python, err = c.findPython(p.query, p.req.Dir, p.vars, req.Refresh); err != nil {
		return Plan{}, err
	}
	p.req.Python.IndexURLs = chosenIndexes(req.Python, plan.Python)
	if p.recipe.asks() {
		plan.Source = describe(source, req)
		if err := p.addConfig(); err != nil {
			return Plan{}, err
		}
		if err := p.addAmbientPins(); err != nil {
			return Plan{}, err
		}
		if plan.Settings, err = p.settings(); err != nil {
			return Plan{}, err
		}
		plan.Recipe = p.recipe
	}
	if plan.Python.Base.satisfies(plan.Recipe) {
		plan.Recipe, plan.Settings = recipe{}, settings{}
	}
	if req.Refresh {
		plan.NotBefore = time.Now()
	}
	plan.Local, plan.Notices = p.local, p.notices
	plan.Key = digest(keyFormat, plan.Python.identity(), plan.Recipe.public(p.vars), plan.Settings.Digest)
	return plan, nil
}

// chosenIndexes passes over pip's own default, which nobody chose, in favour of the user's mirror.
func chosenIndexes(asked spec.Python, python Interpreter) []string {
	if slices.Equal(asked.SDKIndexURLs, []string{python.PipIndex}) {
		return asked.IndexURLs
	}
	return slices.Concat(asked.IndexURLs, asked.SDKIndexURLs)
}

func describe(source string, req Request) string {
	var parts []string
	if source != "" {
		parts = append(parts, source)
	}
	if len(req.Python.With) > 0 {
		parts = append(parts, "--with")
	}
	if len(req.RuntimePackages) > 0 {
		parts = append(parts, "the runtime")
	}
	return strings.Join(parts, " and ")
}

func (p *planner) typed(place string) origin {
	return origin{place: place, dirs: []string{p.req.Dir}, into: &p.recipe.Lines}
}

func (p *planner) addPackages(packages []string, place string) error {
	for _, line := range packages {
		if err := p.addLine(line, p.typed(place)); err != nil {
			return err
		}
	}
	return nil
}

// addSource adds the first there is of -r, the script's block and the project's files, and names it.
func (p *planner) addSource() (string, error) {
	if err := p.addOwnPackage(); err != nil {
		return "", err
	}
	source, err := p.addExplicit()
	if err == nil && source == "" {
		source, err = p.addDiscovered()
	}
	if selected := slices.Concat(p.req.Python.Extras, p.req.Python.Groups); err == nil && len(selected) > 0 && len(p.recipe.Extras)+len(p.recipe.Groups) == 0 {
		err = spec.Invalid("the extra or group %q needs a pyproject.toml that declares it, but the requirements come from %s; use --with instead",
			selected[0], cmp.Or(source, "no file"))
	}
	return source, err
}

func (p *planner) addExplicit() (string, error) {
	paths := p.req.Python.Requirements
	if len(paths) == 0 {
		return p.addScript()
	}
	for _, path := range paths {
		var err error
		if from := p.typed("-r"); filepath.Base(path) == "pyproject.toml" {
			err = p.addNamedProject(from.locate(path))
		} else {
			err = p.include(path, from, from)
		}
		if err != nil {
			return "", err
		}
	}
	return strings.Join(p.vars.hideAll(paths), ", "), nil
}

func (p *planner) addDiscovered() (string, error) {
	for _, dir := range p.searchDirs() {
		if source, err := p.addProject(dir); source != "" || err != nil {
			return source, err
		}
		if path := filepath.Join(dir, "requirements.txt"); exists(path) {
			return p.show(path), p.addFile(path, origin{place: p.show(path), dirs: []string{dir}, into: &p.recipe.Lines})
		}
	}
	return "", nil
}

// searchDirs leads from the script's folder, then from the current one, up to the project's root.
func (p *planner) searchDirs() (dirs []string) {
	for _, start := range []string{filepath.Dir(p.req.Script), p.req.Dir} {
		for dir := range upward(start) {
			if dir != p.req.Project && within(p.req.Project, dir) && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return append(dirs, p.req.Project)
}

// addAmbientPins freezes the constraint and override files that the user's shell names.
func (p *planner) addAmbientPins() error {
	for _, name := range []string{"PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_OVERRIDE"} {
		from := origin{place: name, dirs: []string{p.req.Dir}, into: &p.recipe.Constraints}
		if name == "UV_OVERRIDE" {
			from.into = &p.recipe.Overrides
		}
		for path := range strings.FieldsSeq(p.vars[name]) {
			// A job that submits another does not hand down its own pins.
			if filepath.Base(path) == pinsFile {
				continue
			}
			if err := p.include(path, from, from); err != nil {
				return err
			}
		}
	}
	return nil
}

// rel is a path as the recipe holds it.
func (p *planner) rel(path string) string {
	rel, _ := filepath.Rel(p.req.Project, path) // both are absolute
	return rel
}

// show is a path as messages give it.
func (p *planner) show(path string) string {
	if within(p.req.Project, path) {
		return p.rel(path)
	}
	return path
}
