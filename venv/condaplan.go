package venv

import (
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/venv/conda"
)

// condaFileIn returns the name of the folder's environment.yml. A base environment takes its place.
func (p *planner) condaFileIn(dir string) string {
	for _, name := range []string{"environment.yml", "environment.yaml"} {
		if p.query.BaseEnv == "" && exists(filepath.Join(dir, name)) {
			return name
		}
	}
	return ""
}

// installsProject reports whether an environment.yml takes in the folder's other declaration, and so is the outer one.
func installsProject(path string) bool {
	text, _ := readText(path) // a fault is reported when the file is used
	_, lines, _ := conda.Parse(text)
	return slices.ContainsFunc(lines, func(line string) bool {
		target, _, _ := strings.Cut(line[strings.LastIndexAny(line, " :=")+1:], "[")
		return filepath.Clean(target) == "requirements.txt" || target != "" && filepath.Clean(target) == "."
	})
}

func (p *planner) addConda(path string) (source string, err error) {
	source = p.show(path)
	if p.query.BaseEnv != "" || p.recipe.Conda != nil {
		return "", spec.Invalid("-r %s: the job has a base environment already; give only one of them", source)
	}
	text, err := readText(path)
	if err != nil {
		return "", spec.Invalid("%s: %w", source, err)
	}
	asked, lines, err := conda.Parse(text)
	if err != nil {
		return "", spec.Invalid("%s: %s; correct the file, with plain spaces and no tabs", source, p.vars.hide(err.Error()))
	}
	// Projects give that name to their own settings too.
	if len(asked.Packages)+len(lines) == 0 {
		return "", nil
	}
	for i, channel := range asked.Channels {
		asked.Channels[i] = p.vars.expandAsShell(channel)
	}
	if version := p.query.Asked; version != "" {
		if strings.Trim(version, "0123456789.") != "" {
			return "", spec.Invalid("--python %s: %s brings its own interpreter; give a version such as 3.12, or --base-env", version, source)
		}
		asked = asked.With("python=" + version)
	} else if !asked.Names("python") {
		asked = asked.With("python")
	}
	asked.File, p.recipe.Conda = source, &asked
	for _, line := range lines {
		if err := p.addLine(p.vars.expand(withoutComment(line)), origin{place: source, dirs: []string{filepath.Dir(path)}, into: &p.recipe.Lines}); err != nil {
			return "", err
		}
	}
	return source, nil
}

func (c *Cache) plannedPython(p *planner) (Interpreter, error) {
	if p.recipe.Conda != nil {
		return c.standInPython(p.vars), nil
	}
	return c.findPython(p.query, p.req.Dir, p.vars, p.req.Refresh)
}

// standInPython is what a plan knows of a Python that conda has yet to install.
func (c *Cache) standInPython(vars variables) Interpreter {
	python, _ := c.findPython(pythonQuery{}, "/", vars, false) // a machine with conda need have no other
	return Interpreter{Platform: hostPlatform(), PipIndex: python.PipIndex}
}

// condaProgram also follows the variables that conda's shell functions set, since its program may not be on PATH.
func (v variables) condaProgram() string {
	program := v.lookPath(conda.Programs...)
	for _, name := range []string{"MAMBA_EXE", "CONDA_EXE"} {
		if program == "" && exists(v[name]) {
			program = v[name]
		}
	}
	return program
}

func (c *Cache) checkCondaTool(plan Plan, vars variables) error {
	if plan.Recipe.Conda == nil || vars.condaProgram() != "" {
		return nil
	}
	if _, ready := c.Lookup(plan); ready {
		return nil
	}
	return spec.Invalid("%s needs micromamba, mamba or conda, and none is on PATH; install one, give an environment that you have made "+
		"with --base-env DIR, or give pip's requirements with -r FILE", plan.Recipe.Conda.File)
}
