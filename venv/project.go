package venv

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
)

// addOwnPackage makes the nearest package importable, wherever the requirements come from.
func (p *planner) addOwnPackage() error {
	for _, dir := range p.searchDirs() {
		project, err := p.pyproject(dir)
		if err != nil {
			return err
		}
		if project.isPackage() {
			p.query.Requires, p.query.RequiredBy = project.requiresPython(), p.show(project.path())
			p.wire(project, false)
			break
		}
	}
	return nil
}

// wire has the package imported from the job's copy.
func (p *planner) wire(project *pyproject, ifRequired bool) Package {
	if i := p.localIndex(project.dir); i >= 0 {
		return p.local[i]
	}
	local := readPackage(project)
	local.Dir, local.IfRequired = p.rel(project.dir), ifRequired
	p.local = append(p.local, local)
	return local
}

func (p *planner) localIndex(dir string) int {
	return slices.IndexFunc(p.local, func(local Package) bool { return local.Dir == p.rel(dir) })
}

// addProject adds what the folder's pyproject.toml declares, pinned by its uv.lock. The source is empty if that is nothing.
func (p *planner) addProject(dir string) (source string, err error) {
	project, err := p.pyproject(dir)
	if err != nil || project.table == nil {
		return "", err
	}
	root, members, err := p.workspace(project)
	if err != nil {
		return "", err
	}
	extras, groups := p.req.Python.Extras, slices.Concat(p.req.Python.Groups, project.texts("tool.uv.default-groups"))
	if project.text("tool.uv.default-groups") == "all" {
		groups = slices.Sorted(maps.Keys(project.table.table("dependency-groups")))
	}
	selects := len(extras)+len(groups) > 0 && (project.isPackage() || project.get("dependency-groups") != nil)
	virtual := project == root && project.get("project") == nil && len(members) > 0
	if !project.declares() && !selects && !virtual {
		return "", nil
	}
	if project.isStatic() {
		if err := p.checkDeclared(project, "--extra", extras, "project.optional-dependencies"); err != nil {
			return "", err
		}
	}
	if err := p.checkDeclared(project, "--group", p.req.Python.Groups, "dependency-groups"); err != nil {
		return "", err
	}
	p.recipe.Dir, p.recipe.Declared, p.recipe.Extras, p.recipe.Groups = p.rel(dir), true, extras, groups
	p.selected = len(extras)+len(groups) > 0
	if required := project.text("project.requires-python"); required != "" {
		p.query.Requires, p.query.RequiredBy = required, p.show(project.path())
	}
	if err := p.addSkeleton(project); err != nil {
		return "", err
	}
	if virtual {
		for _, member := range members {
			p.recipe.Paths = append(p.recipe.Paths, pathRequirement{Path: p.rel(member.dir), Editable: true})
		}
	}
	lock := filepath.Join(root.dir, "uv.lock")
	if p.recipe.Locked = exists(lock); p.recipe.Locked {
		return p.show(lock), p.freeze(lock)
	}
	return p.show(project.path()), nil
}

func (p *planner) checkDeclared(project *pyproject, flag string, names []string, section string) error {
	declared := slices.Sorted(maps.Keys(project.table.table(section)))
	for _, name := range names {
		if !slices.ContainsFunc(declared, func(other string) bool { return normalize(other) == normalize(name) }) {
			return spec.Invalid("%s %q is not in [%s] of %s, which has: %s", flag, name, section, p.show(project.path()), cmp.Or(strings.Join(declared, ", "), "none"))
		}
	}
	return nil
}

// workspace returns the root of the uv workspace that the project belongs to, or else the project itself.
func (p *planner) workspace(project *pyproject) (root *pyproject, members []*pyproject, err error) {
	for dir := range upward(project.dir) {
		if root, err = p.pyproject(dir); err != nil {
			return nil, nil, err
		}
		if root.get("tool.uv.workspace") == nil {
			continue
		}
		excluded := matching(dir, root.texts("tool.uv.workspace.exclude"))
		for _, match := range matching(dir, root.texts("tool.uv.workspace.members")) {
			if match != dir && !slices.Contains(excluded, match) && exists(filepath.Join(match, "pyproject.toml")) {
				member, err := p.pyproject(match)
				if err != nil {
					return nil, nil, err
				}
				members = append(members, member)
			}
		}
		if root == project || slices.Contains(members, project) {
			return root, members, nil
		}
		break
	}
	return project, nil, nil
}

// addPath adds a requirement that names a folder or an archive.
func (p *planner) addPath(path string, requirement pathRequirement, editable bool, place string) (err error) {
	requirement.Path = p.rel(path)
	requirement.Editable, err = p.addTarget(path, editable, place)
	p.recipe.Paths = append(p.recipe.Paths, requirement)
	return err
}

// addTarget takes in a local package. The project's own and editable ones are wired to
// the job's copy. Any other is frozen, to be installed like a download.
func (p *planner) addTarget(path string, editable bool, place string) (wired bool, err error) {
	if !exists(path) {
		return false, spec.Invalid("%s: %s does not exist; correct the path", place, p.show(path))
	}
	p.named = append(p.named, path)
	if !isDir(path) {
		return false, p.freeze(path)
	}
	project, err := p.pyproject(path)
	if err != nil {
		return false, err
	}
	if project.table == nil && !project.isPackage() {
		return false, spec.Invalid("%s: %s has no pyproject.toml or setup.py; name a package's folder", place, path)
	}
	if editable || p.localIndex(path) >= 0 {
		if project.isPackage() && !p.added[path] {
			p.wire(project, true)
		}
		return true, p.addSkeleton(project)
	}
	return false, p.addWhole(project)
}

// addWhole freezes a package that is to be built, and takes in what its sources name.
func (p *planner) addWhole(project *pyproject) error {
	if p.added[project.dir] {
		return nil
	}
	p.added[project.dir] = true
	if err := p.freeze(project.dir); err != nil {
		return err
	}
	return p.addSources(project, project.dir)
}

// addSkeleton gives the resolver what it reads of a wired package and of its workspace, and not their code.
func (p *planner) addSkeleton(project *pyproject) error {
	if p.added[project.dir] {
		return nil
	}
	var err error
	// A member of a workspace that reaches beyond the project is built, unless it was asked for as editable.
	if !within(p.req.Project, project.dir) && p.localIndex(project.dir) < 0 && project.isPackage() {
		err = p.addWhole(project)
	} else {
		p.added[project.dir] = true
		var local Package
		if project.isPackage() {
			local = p.wire(project, true)
		}
		if project.isPackage() && !project.isStatic() {
			err = p.addDynamic(project)
		} else {
			err = p.addMetadata(project, project.dir, local.Version)
		}
	}
	if err != nil {
		return err
	}
	root, members, err := p.workspace(project)
	for _, other := range append(members, root) {
		if err == nil {
			err = p.addSkeleton(other)
		}
	}
	return err
}

func (p *planner) addMetadata(project *pyproject, base, version string) error {
	if err := p.addSources(project, base); err != nil {
		return err
	}
	text, err := project.reduced(version)
	p.recipe.Texts[p.rel(project.path())] = text
	return err
}

// addDynamic keys a package on the files from which build backends read dependencies.
func (p *planner) addDynamic(project *pyproject) error {
	p.recipe.Copied = append(p.recipe.Copied, p.rel(project.dir))
	patterns := []string{"pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "*requirements*.in", "requirements/*.txt", "requirements/*.in"}
	patterns = append(patterns, project.texts("tool.setuptools.dynamic.dependencies.file")...)
	for _, extra := range project.table.table("tool.setuptools.dynamic.optional-dependencies") {
		extra, _ := extra.(map[string]any)
		patterns = append(patterns, table(extra).texts("file")...)
	}
	patterns = append(patterns, project.setupCfgFiles()...)
	if project.table == nil && !exists(filepath.Join(project.dir, "setup.py")) {
		p.recipe.Texts[p.rel(project.path())] = setuptoolsProject
	}
	for _, path := range matching(project.dir, patterns) {
		text, err := readText(path)
		if err != nil {
			return spec.Invalid("%s: %w", p.show(path), err)
		}
		p.recipe.Texts[p.rel(path)] = text
	}
	return p.addSources(project, project.dir)
}

// addSources takes in the local packages that a project names, with paths relative to base. It
// makes those paths lead to the frozen copies.
func (p *planner) addSources(project *pyproject, base string) error {
	sources := project.table.table("tool.uv.sources")
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		for _, source := range itemsOf[map[string]any](sources[name]) {
			if path, ok := source["path"].(string); ok {
				path = absolute(base, path)
				source["path"], _ = filepath.Rel(project.dir, path)
				if _, err := p.addTarget(path, source["editable"] == true, "the source of "+name+" in "+p.show(project.path())); err != nil {
					return err
				}
			}
		}
	}
	var paths []string
	for _, list := range project.requirementLists() {
		for i, item := range list {
			line, _ := item.(string)
			name, rest, _ := strings.Cut(line, "@")
			target, marker, _ := strings.Cut(strings.TrimSpace(rest), " ")
			if path, local := localPath(target); local && strings.HasPrefix(target, "file:") && filepath.IsAbs(path) {
				paths = append(paths, filepath.Clean(path))
				list[i] = strings.TrimSpace(name + "@ " + rootURL + "/" + strings.TrimPrefix(fileURL("/"+p.rel(path)), "file:///") + " " + marker)
			}
		}
	}
	slices.Sort(paths)
	for _, path := range paths {
		if _, err := p.addTarget(path, false, p.show(project.path())); err != nil {
			return err
		}
	}
	return nil
}
