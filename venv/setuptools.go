package venv

import (
	"path/filepath"
	"strings"

	"handcar/spec"
)

// setuptoolsProject lets installers take a folder that has only a setup.cfg.
const setuptoolsProject = "[build-system]\nrequires = [\"setuptools\"]\nbuild-backend = \"setuptools.build_meta\"\n"

// setupFile returns the setup.py or setup.cfg that describes a package, if any. A setup.cfg may hold only the
// settings of linters, and a setup.py may be any script, which must not be run.
func (f *pyproject) setupFile() string {
	script, _ := readText(filepath.Join(f.dir, "setup.py")) // most projects have none
	for _, module := range []string{"setuptools", "distutils", "skbuild"} {
		if strings.Contains(script, module) {
			return filepath.Join(f.dir, "setup.py")
		}
	}
	path := filepath.Join(f.dir, "setup.cfg")
	if sections := readINI(path); sections["metadata"]["name"] != "" || sections["options"]["install_requires"] != "" {
		return path
	}
	return ""
}

// setupPythonRange returns the python_requires of setup.cfg or, where it is written out, of setup.py.
func (f *pyproject) setupPythonRange() string {
	script, _ := readText(filepath.Join(f.dir, "setup.py")) // most projects have none
	text := readINI(filepath.Join(f.dir, "setup.cfg"))["options"]["python_requires"]
	if _, rest, found := strings.Cut(script, "python_requires"); found {
		text = strings.TrimLeft(rest, " =")
		text, _, _ = strings.Cut(strings.ReplaceAll(text[min(1, len(text)):], "'", `"`), `"`)
	}
	if _, err := parseSpecifier(text); err != nil {
		return "" // it is computed, and the installer checks it
	}
	return text
}

// setupCfgFiles returns the files that setup.cfg takes requirements from.
func (f *pyproject) setupCfgFiles() []string {
	list, named := strings.CutPrefix(readINI(filepath.Join(f.dir, "setup.cfg"))["options"]["install_requires"], "file:")
	if !named {
		return nil
	}
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}

// addSetup adds the dependencies that a folder's setup.py or setup.cfg declares, which only setuptools can tell.
func (p *planner) addSetup(dir string) (source string, err error) {
	project, err := p.pyproject(dir)
	if err != nil || project.isStatic() || project.setupFile() == "" {
		return "", err
	}
	source = p.show(project.setupFile())
	if groups := p.req.Python.Groups; len(groups) > 0 {
		return "", spec.Invalid("--group %s: %s has no groups; give --extra for one of its extras", groups[0], source)
	}
	p.query.Requires, p.query.RequiredBy = project.setupPythonRange(), source
	var requirement pathRequirement
	if extras := p.req.Python.Extras; len(extras) > 0 {
		requirement.Extras, p.selected = "["+strings.Join(extras, ",")+"]", true
	}
	return source, p.addPath(dir, requirement, true, source)
}
