package venv

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

// activationProgram prints its environment before and after it runs the scripts, with an empty entry between.
const activationProgram = `print() { for name in $(compgen -e); do printf '%s=%s\0' "$name" "${!name}"; done; }
print; printf '\0'
for script; do . "$script" >&2; done
print`

// Activate adds what `conda activate` would set in the submitter's environ, except the variables that the job declares.
func (o *Overlay) Activate(env Env, plan Plan, environ []string, declared []spec.EnvVar) error {
	base := env.python(plan).Base
	if base == nil {
		return nil
	}
	vars, set := variables(spec.ParseEnviron(environ)).withoutPython(), variables{}
	if plan.Recipe.Conda != nil {
		maps.Copy(set, plan.Recipe.Conda.Variables)
	}
	maps.Copy(vars, set)
	changed, err := base.activation(vars)
	if err != nil {
		return err
	}
	maps.Copy(set, changed)
	// The job has its own value of these two, so they are added to.
	for _, dir := range filepath.SplitList(set["PATH"]) {
		if !slices.Contains(o.Path, dir) && !slices.Contains(filepath.SplitList(spec.ParseEnviron(environ)["PATH"]), dir) {
			o.Path = append(o.Path, dir)
		}
	}
	if imports := changed["PYTHONPATH"]; imports != "" {
		err = os.WriteFile(filepath.Join(o.Site, "_handcar_conda.pth"), []byte(strings.ReplaceAll(imports, ":", "\n")), 0o644)
		delete(set, "PYTHONPATH")
	}
	delete(set, "PATH")
	for _, variable := range declared {
		delete(set, variable.Name)
	}
	o.Env = append(spec.Environ(set), o.Env...)
	return err
}

// activation returns the variables that `conda activate` would change in vars: those of the packages' scripts, such
// as a compiler's CC, and those of `conda env config vars`. A virtualenv has none.
func (b *Base) activation(vars variables) (variables, error) {
	changed := variables{}
	if b == nil || !exists(filepath.Join(b.Dir, "conda-meta")) {
		return changed, nil
	}
	for _, path := range matching(b.Dir, []string{"etc/conda/env_vars.d/*.json"}) {
		if err := files.LoadJSON(path, &changed); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	var state struct {
		Variables variables `json:"env_vars"`
	}
	_ = files.LoadJSON(filepath.Join(b.Dir, "conda-meta", "state"), &state) // most environments have none
	maps.Copy(changed, state.Variables)
	maps.DeleteFunc(changed, func(_, value string) bool { return value == "***unset***" })
	changed["CONDA_PREFIX"] = b.Dir
	scripts := matching(b.Dir, []string{"etc/conda/activate.d/*.sh"})
	if len(scripts) == 0 {
		return changed, nil
	}
	shell := maps.Clone(vars)
	maps.Copy(shell, changed)
	shell["PATH"] = filepath.Join(b.Dir, "bin") + ":" + vars["PATH"]
	var complaints bytes.Buffer
	command := exec.Command("bash", append([]string{"--norc", "-c", activationProgram, "activate"}, scripts...)...)
	command.Dir, command.Env, command.Stderr = b.Dir, spec.Environ(shell), &complaints
	output, err := command.Output()
	before, after, _ := strings.Cut(string(output), "\x00\x00")
	if after == "" {
		return nil, fmt.Errorf("the activation scripts of %s failed: %w: %s; see that `conda activate` works for it", b.Dir, cmp.Or(err, io.ErrUnexpectedEOF), vars.hide(complaints.String()))
	}
	was := spec.ParseEnviron(strings.Split(before, "\x00"))
	for name, value := range spec.ParseEnviron(strings.Split(strings.TrimSuffix(after, "\x00"), "\x00")) {
		if old, had := was[name]; (!had || old != value) && name != "PWD" && name != "OLDPWD" {
			changed[name] = value
		}
	}
	return changed, nil
}
