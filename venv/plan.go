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
	"handcar/venv/conda"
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
	// Checkout, if set, is the folder under which another machine's files lie at their absolute paths.
	Checkout string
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
	// Root is the project's own folder, and BaseEditables the folders of the base environment's editable installs.
	Root          string     `json:"root,omitempty"`
	BaseEditables []editable `json:"baseEditables,omitempty"`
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
	// Script is the script whose own lock pins them, in place of a uv.lock.
	Script string `json:"script,omitempty"`
	// Foreign is another tool's declaration, and Conda the environment that all else lies over.
	Foreign foreign     `json:"foreign,omitzero"`
	Conda   *conda.Spec `json:"conda,omitempty"`
	// Alone are installed without their dependencies, and Upgraded even where a base environment has them.
	Alone    []string `json:"alone,omitempty"`
	Upgraded []string `json:"upgraded,omitempty"`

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

// asks reports whether the recipe has anything for uv to install.
func (r recipe) asks() bool {
	return len(r.Lines)+len(r.Paths)+len(r.Alone) > 0 || r.Declared || r.Foreign.File != ""
}

func (p Plan) installs() bool {
	return p.Recipe.asks() || p.Recipe.Conda != nil || p.Replay != nil && p.Replay.Record.Lock != files.Content{}
}

// public returns the recipe without credentials.
func (r recipe) public(vars variables) recipe {
	r.Lines, r.Constraints, r.Overrides = vars.hideAll(r.Lines), vars.hideAll(r.Constraints), vars.hideAll(r.Overrides)
	r.Index.Default, r.Index.Extra, r.Index.FindLinks = vars.hide(r.Index.Default), vars.hideAll(r.Index.Extra), vars.hideAll(r.Index.FindLinks)
	r.Alone = vars.hideAll(r.Alone)
	if r.Conda != nil {
		r.Conda = new(*r.Conda)
		r.Conda.Channels, r.Conda.Packages = vars.hideAll(r.Conda.Channels), vars.hideAll(r.Conda.Packages)
	}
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
	// named are the requirements files and packages that it has met.
	named []string
	// selected is set once a declaration has taken --extra and --group.
	selected bool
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
	plan := Plan{Root: req.Project, Offline: req.Offline, With: p.vars.hideAll(slices.Concat(req.RuntimePackages, req.Python.With))}
	if plan.Python, err = c.plannedPython(p); err != nil {
		return Plan{}, err
	}
	p.req.Python.IndexURLs = chosenIndexes(req.Python, plan.Python)
	builds := slices.ContainsFunc(p.local, func(local Package) bool { return local.NeedsBuild })
	if p.recipe.asks() || p.recipe.Conda != nil || builds {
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
		plan.Recipe.Lines = nil
	}
	if !plan.installs() && !builds {
		plan.Recipe, plan.Settings = recipe{}, settings{}
	}
	if req.Refresh {
		plan.NotBefore = time.Now()
	}
	plan.Local, plan.Notices, plan.BaseEditables = p.local, p.notices, p.baseEditables(plan.Python.Base)
	plan.Key = files.Digest(keyFormat, plan.Python.identity(), plan.Recipe.public(p.vars), plan.Settings.Digest)
	return plan, c.checkCondaTool(plan, p.vars)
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

// addAmbientPins freezes the constraint and override files that the user's shell and pip.conf name.
func (p *planner) addAmbientPins() error {
	const ofPip = "pip's constraint setting"
	lists := variables{ofPip: pipSettings(p.vars)["constraint"], "UV_CONSTRAINT": p.vars["UV_CONSTRAINT"], "UV_OVERRIDE": p.vars["UV_OVERRIDE"]}
	for _, name := range []string{ofPip, "UV_CONSTRAINT", "UV_OVERRIDE"} {
		from := origin{place: name, dirs: []string{p.req.Dir}, into: &p.recipe.Constraints}
		if name == "UV_OVERRIDE" {
			from.into = &p.recipe.Overrides
		}
		for path := range strings.FieldsSeq(lists[name]) {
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
