package venv

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
	"handcar/venv/conda"
)

// surveyFormat changes when a survey learns more, so that remembered ones are made again.
const surveyFormat = 2

// Base is an existing conda or venv environment that a job's packages lie over.
type Base struct {
	Dir   string   `json:"dir"`
	Sites []string `json:"sites"`
	// Packages maps normalized names to versions.
	Packages map[string]string `json:"packages,omitempty"`
	// Conda lists its conda packages, as name-version-build.
	Conda   []string `json:"conda,omitempty"`
	Scripts []string `json:"scripts,omitempty"`
	Torch   string   `json:"torch,omitempty"`
	// Editables are the folders outside it that it imports from.
	Editables []string `json:"editables,omitempty"`
}

func (b *Base) survey(dir string) {
	b.Dir, b.Conda = dir, conda.Stems(dir)
	installed := b.distributions()
	b.Packages, b.Torch, b.Editables = versionsOf(installed), torchVariant(installed), b.findEditables(installed)
	b.Scripts, _ = commands(filepath.Join(dir, "bin"))
}

// distributions includes conda's Open MPI, which is no Python package. PyPI's would put its own mpirun
// in front of a base whose mpi4py is linked to the other.
func (b *Base) distributions() map[string]distribution {
	installed := distributions(b.Sites...)
	for _, stem := range conda.Stems(b.Dir) {
		if name, version, _ := conda.SplitStem(stem); name == "openmpi" && release(version) != nil {
			installed[name] = distribution{version: version}
		}
	}
	return installed
}

// satisfies reports whether the recipe only names packages that the base has, so that no installer is needed.
func (b *Base) satisfies(r recipe) bool {
	return b != nil && !r.Declared && r.Foreign.File == "" && len(r.Paths)+len(r.Constraints)+len(r.Overrides)+len(r.Alone)+len(r.Upgraded) == 0 &&
		!slices.ContainsFunc(r.Lines, func(line string) bool { return b.Packages[normalize(line)] == "" })
}

// CheckBase fails if a package of the base environment has changed or gone since the plan was made.
func (p Plan) CheckBase() error {
	base := p.Python.Base
	if base == nil {
		return nil
	}
	was, now := withConda(base.Packages, base.Conda), withConda(versionsOf(base.distributions()), conda.Stems(base.Dir))
	// An added package replaces nothing that the job was given.
	maps.DeleteFunc(now, func(name, _ string) bool { return was[name] == "" })
	if changed := describeChanges(was, now); changed != "" {
		return fmt.Errorf("the base environment %s has changed since the job was submitted: %s; put that back, or use `handcar rerun` to take it as it is now", base.Dir, changed)
	}
	return nil
}

// OverCurrentBase returns the plan of a job that never had its environment, over its base environment as that is now.
func (c *Cache) OverCurrentBase(plan Plan, environ []string) (Plan, error) {
	if plan.CheckBase() == nil {
		return plan, nil
	}
	was := plan.Python.Base
	python, err := c.findPython(pythonQuery{BaseEnv: was.Dir}, "/", spec.ParseEnviron(environ), false)
	if err != nil {
		return plan, err
	}
	plan.Python, plan.Key = python, files.Digest(plan.Key, python.identity())
	plan.Notices = append(slices.Clip(plan.Notices), fmt.Sprintf("the base environment %s has changed: %s", was.Dir,
		describeChanges(withConda(was.Packages, was.Conda), withConda(python.Base.Packages, python.Base.Conda))))
	return plan, nil
}

// changesSince says how the base differs from a record's, as the end of a sentence. Early records have no list.
func (b *Base) changesSince(rec Record) string {
	if len(rec.Base) == 0 {
		return ""
	}
	return ": " + describeChanges(unpin(rec.Base), b.Packages)
}

func describeChanges(was, now map[string]string) string {
	const mostNamed = 8
	var changes []string
	names := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(now)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch {
		case was[name] == now[name]:
		case was[name] == "":
			changes = append(changes, fmt.Sprintf("%s %s is new", name, now[name]))
		case now[name] == "":
			changes = append(changes, fmt.Sprintf("%s %s is gone", name, was[name]))
		default:
			changes = append(changes, fmt.Sprintf("%s was %s and is %s", name, was[name], now[name]))
		}
	}
	if len(changes) > mostNamed {
		changes = append(changes[:mostNamed], fmt.Sprint(len(changes)-mostNamed, " more"))
	}
	return strings.Join(changes, ", ")
}

// editable is a folder that a base environment imports from.
type editable struct {
	// Installed is its path as the base environment has it. Dir is relative to the project's root, and may lead out of it.
	Installed string `json:"installed"`
	Dir       string `json:"dir"`
}

func (p *planner) baseEditables(base *Base) (found []editable) {
	if base == nil {
		return nil
	}
	for _, dir := range base.Editables {
		if real, err := filepath.EvalSymlinks(dir); err == nil {
			found = append(found, editable{dir, p.rel(real)})
		}
	}
	return found
}

// Editables returns the folders outside the project that the job imports through an editable install.
// Each must be frozen with the project, at the same place relative to the job's copy.
func (p Plan) Editables() (dirs []string) {
	for _, install := range p.BaseEditables {
		dirs = append(dirs, install.Dir)
	}
	for _, local := range p.Local {
		dirs = append(dirs, local.Dir)
	}
	dirs = slices.DeleteFunc(dirs, filepath.IsLocal)
	for i, dir := range dirs {
		dirs[i] = filepath.Join(p.Root, dir)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// findEditables reads where installers say that they have linked: direct_url.json (PEP 610), the
// .egg-link of `setup.py develop`, and the lines of .pth files.
func (b *Base) findEditables(installed map[string]distribution) (dirs []string) {
	var candidates []string
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		var origin struct {
			URL string
			Dir struct{ Editable bool } `json:"dir_info"`
		}
		data, _ := os.ReadFile(filepath.Join(installed[name].info, "direct_url.json")) // packages from an index have none
		if installed[name].info != "" && json.Unmarshal(data, &origin) == nil && origin.Dir.Editable {
			path, _ := localPath(origin.URL)
			candidates = append(candidates, path)
		}
	}
	for _, site := range b.Sites {
		for _, path := range matching(site, []string{"*.egg-link", "*.pth"}) {
			text, _ := readText(path) // Python passes over one that it cannot read
			lines := strings.Split(text, "\n")
			if filepath.Ext(path) == ".egg-link" && len(lines) > 1 {
				lines = []string{filepath.Join(lines[0], lines[1])} // the import root, and the way from it to setup.py
			}
			for _, line := range lines {
				candidates = append(candidates, absolute(site, strings.TrimSpace(line)))
			}
		}
	}
	for _, dir := range candidates {
		// A .pth file may also chain another environment, whose packages are no project's code.
		isEnvironment := strings.HasSuffix(dir, "-packages") || within(b.Dir, dir) && !within(filepath.Join(b.Dir, "src"), dir)
		if isDir(dir) && !isEnvironment && !slices.ContainsFunc(dirs, func(known string) bool { return within(known, dir) }) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
