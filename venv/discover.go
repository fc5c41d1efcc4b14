package venv

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
)

// addSource adds the first there is of -r, the script's block and the project's files, and names it.
func (p *planner) addSource() (string, error) {
	if err := p.addOwnPackage(); err != nil {
		return "", err
	}
	source, err := p.addExplicit()
	if err == nil && source == "" {
		source, err = p.addDiscovered()
	}
	if selected := slices.Concat(p.req.Python.Extras, p.req.Python.Groups); err == nil && len(selected) > 0 && !p.selected {
		err = spec.Invalid("the extra or group %q needs a pyproject.toml that declares it, but the requirements come from %s; use --with instead",
			selected[0], cmp.Or(source, "no file"))
	}
	for i, local := range p.local {
		p.local[i].Unasked = local.NeedsBuild && source != "" && !p.added[filepath.Join(p.req.Project, local.Dir)]
	}
	return source, err
}

func (p *planner) addExplicit() (string, error) {
	paths := p.req.Python.Requirements
	if len(paths) == 0 {
		return p.addScript()
	}
	for _, path := range paths {
		if err := p.addNamed(path); err != nil {
			return "", err
		}
	}
	return strings.Join(p.vars.hideAll(paths), ", "), nil
}

// addNamed adds a file of -r. Each tool prescribes the names of its files; any other is a requirements file.
func (p *planner) addNamed(typed string) (err error) {
	from := p.typed("-r")
	path := from.locate(typed)
	dir, name := filepath.Dir(path), filepath.Base(path)
	p.named = append(p.named, path)
	source := name
	switch {
	case !exists(path):
		return p.include(typed, from, from)
	case name == "pyproject.toml" || name == "uv.lock" || name == "poetry.lock":
		if source, err = p.addPoetry(dir, name == "poetry.lock"); source == "" && err == nil {
			source, err = p.addProject(dir)
		}
	case name == "setup.py" || name == "setup.cfg":
		source, err = p.addSetup(dir)
	case name == "Pipfile" || name == "Pipfile.lock":
		_, err = p.addPipfile(dir)
	case strings.HasPrefix(name, "pylock.") && filepath.Ext(name) == ".toml":
		_, err = p.addPylock(path)
	case unsupportedFiles[name] != "":
		err = p.refuse(path, unsupportedFiles[name])
	case filepath.Ext(name) == ".yml" || filepath.Ext(name) == ".yaml":
		_, err = p.addConda(path)
	default:
		err = p.include(typed, from, from)
	}
	if source == "" && err == nil {
		return spec.Invalid("-r: %s declares no dependencies; name a file that does", p.show(path))
	}
	return err
}

func (p *planner) addDiscovered() (string, error) {
	for _, dir := range p.searchDirs() {
		if source, err := p.addFolder(dir); source != "" || err != nil {
			p.notePassedOver(dir, source)
			return source, err
		}
	}
	return "", nil
}

// addFolder adds the first declaration that a folder has. Locks come before what they pin.
func (p *planner) addFolder(dir string) (string, error) {
	in := func(name string) string { return filepath.Join(dir, name) }
	ifThere := func(name string, add func(string) (string, error)) func() (string, error) {
		return func() (string, error) {
			if name == "" || !exists(in(name)) {
				return "", nil
			}
			return add(in(name))
		}
	}
	condaFile, outerCondaFile := p.condaFileIn(dir), ""
	if condaFile != "" && installsProject(in(condaFile)) {
		outerCondaFile = condaFile
	}
	for _, add := range []func() (string, error){
		ifThere("uv.lock", func(string) (string, error) { return p.addProject(dir) }),
		ifThere("poetry.lock", func(string) (string, error) { return p.addPoetry(dir, true) }),
		ifThere("pylock.toml", p.addPylock),
		ifThere(outerCondaFile, p.addConda),
		func() (string, error) { return p.addPoetry(dir, false) },
		func() (string, error) { return "", p.refuseOtherManagers(dir) },
		func() (string, error) { return p.addProject(dir) },
		ifThere("requirements.txt", func(path string) (string, error) {
			return p.show(path), p.addFile(path, origin{place: p.show(path), dirs: []string{dir}, into: &p.recipe.Lines})
		}),
		ifThere("Pipfile", func(string) (string, error) { return p.addPipfile(dir) }),
		func() (string, error) { return "", p.refuseUnsupported(dir) },
		ifThere(condaFile, p.addConda),
		func() (string, error) { return p.addSetup(dir) },
	} {
		if source, err := add(); source != "" || err != nil {
			return source, err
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

const (
	pixiAdvice = "run `pixi install` and give --base-env .pixi/envs/default"
	pdmAdvice  = "run `pdm export -f pylock -o pylock.toml`, or give -r pyproject.toml to resolve without PDM's lock and sources"
)

// unsupportedFiles are the declarations that Handcar cannot honour, each with a way to go on.
var unsupportedFiles = map[string]string{
	"pixi.toml":      pixiAdvice,
	"pixi.lock":      pixiAdvice,
	"pdm.lock":       pdmAdvice,
	"conda-lock.yml": "run `conda-lock install --prefix DIR` and give --base-env DIR, or give -r environment.yml to solve without the lock",
}

func (p *planner) refuse(path, advice string) error {
	return spec.Invalid("Handcar cannot install from %s; %s", p.show(path), advice)
}

// refuseOtherManagers refuses a pyproject.toml that says only a part of what its tool would install.
func (p *planner) refuseOtherManagers(dir string) error {
	project, err := p.pyproject(dir)
	switch {
	case err != nil || p.query.BaseEnv != "":
		return err
	case project.get("tool.pixi") != nil:
		return p.refuse(project.path()+" with [tool.pixi]", pixiAdvice+", or give -r pyproject.toml to leave out pixi's part")
	case !project.declares():
		return nil
	case exists(filepath.Join(dir, "pdm.lock")):
		return p.refuse(filepath.Join(dir, "pdm.lock"), pdmAdvice)
	case project.get("tool.pdm.source") != nil:
		return p.refuse(project.path()+" with [[tool.pdm.source]]", pdmAdvice)
	}
	return nil
}

// refuseUnsupported lets a job with a base environment pass, which is how such a project is run.
func (p *planner) refuseUnsupported(dir string) error {
	for _, name := range []string{"pixi.toml", "conda-lock.yml"} {
		if path := filepath.Join(dir, name); p.query.BaseEnv == "" && exists(path) {
			return p.refuse(path, unsupportedFiles[name])
		}
	}
	return nil
}

// notePassedOver names the folder's declarations for other tools, which the user may have meant.
func (p *planner) notePassedOver(dir, source string) {
	if p.query.BaseEnv != "" {
		return
	}
	names := []string{"poetry.lock", "pylock.toml", "Pipfile", p.condaFileIn(dir), "pixi.toml", "pdm.lock", "conda-lock.yml", "requirements.lock"}
	// Beside a pyproject.toml that has no lock and does not read it, a requirements.txt often holds the pins.
	if _, taken := p.recipe.Texts[p.rel(filepath.Join(dir, "requirements.txt"))]; filepath.Base(source) == "pyproject.toml" && !taken {
		names = append(names, "requirements.txt")
	}
	for _, name := range names {
		if path := filepath.Join(dir, name); name != "" && !strings.HasPrefix(source, p.show(path)) && exists(path) {
			advice := cmp.Or(unsupportedFiles[name], "give -r "+p.show(path))
			p.notices = append(p.notices, fmt.Sprintf("%s is not used, since the requirements come from %s; to use it, %s", p.show(path), source, advice))
		}
	}
}
