package venv

import (
	"archive/zip"
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"handcar/spec"
	"handcar/store/files"
)

//go:embed py/probe.py
var probeSource string

// oldestPython is the oldest that uv and the overlay's own code run on.
const oldestPython = "3.8"

// Interpreter is a real Python, never a shim or a virtualenv's link.
type Interpreter struct {
	Path     string `json:"path"`
	Version  string `json:"version"`
	Platform string `json:"platform"`
	// Site is where a virtualenv of it keeps packages, relative to that virtualenv.
	Site  string `json:"site"`
	Lib64 bool   `json:"lib64,omitempty"`
	// Pip is a folder from which pip, and nothing else, can be imported. It is empty if this Python has none.
	Pip string `json:"pip,omitempty"`
	// PipIndex is the index that its pip uses when none is configured.
	PipIndex string `json:"pipIndex,omitempty"`
	Base     *Base  `json:"base,omitempty"`
}

// identity is what of an interpreter decides an environment's content.
func (p Interpreter) identity() []any {
	identity := []any{p.Path, p.Version, p.Platform}
	if p.Base != nil {
		identity = append(identity, p.Base.Dir, p.Base.Packages)
	}
	return identity
}

// hostPlatform is the Platform that a Python of this machine has.
func hostPlatform() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only for a bad address
	return runtime.GOOS + "-" + unix.ByteSliceToString(system.Machine[:])
}

// pythonQuery says which interpreter is wanted.
type pythonQuery struct {
	// Asked is a version or a path, and AskedBy the place that asked.
	Asked, AskedBy string
	// Requires is a requires-python, and RequiredBy its file.
	Requires, RequiredBy string
	BaseEnv              string
}

// remembered is an earlier answer, which holds while the files it was read from stay the same.
type remembered struct {
	Python Interpreter
	Stamps map[string]files.Stamp
}

func (r remembered) holds() bool {
	for path, stamp := range r.Stamps {
		if stampOf(path) != stamp {
			return false
		}
	}
	return r.Python.Pip == "" || exists(r.Python.Pip)
}

// findPython answers from memory where it can, since a version manager's shim takes longer than a whole warm job.
func (c *Cache) findPython(query pythonQuery, dir string, vars variables, refresh bool) (Interpreter, error) {
	if query.Asked == "" && query.BaseEnv == "" {
		query.Asked, query.AskedBy = vars["UV_PYTHON"], "UV_PYTHON"
	}
	if strings.Contains(query.Asked, "/") {
		query.Asked = absolute(dir, query.Asked)
	}
	pins := versionFiles(dir, vars)
	first := vars.lookPath("python3", "python")
	key := files.Digest(probeSource, surveyFormat, query, pins, first, vars["PATH"], vars["PYENV_VERSION"], vars["ASDF_PYTHON_VERSION"], vars["MISE_PYTHON_VERSION"])
	memory := filepath.Join(c.tools, "pythons", key+".json")
	var known remembered
	if !refresh && files.LoadJSON(memory, &known) == nil && known.holds() {
		return known.Python, nil
	}

	search := pythonSearch{dir: dir, vars: vars, seen: map[string]probed{}}
	python, err := search.choose(query, pins)
	if err != nil {
		return python, err
	}
	watched := []string{first, python.Path, python.Pip, query.Asked}
	if query.BaseEnv == "" {
		python.Base = nil
	} else {
		watched = append(append(watched, filepath.Join(query.BaseEnv, "bin"), filepath.Join(query.BaseEnv, "conda-meta")), python.Base.Sites...)
	}
	known.Stamps = map[string]files.Stamp{}
	for _, path := range watched {
		if filepath.IsAbs(path) {
			known.Stamps[path] = stampOf(path)
		}
	}
	if python.Base != nil {
		python.Base.survey(query.BaseEnv)
	}
	if python.Pip, err = c.isolatePip(python.Pip); err != nil {
		return python, err
	}
	known.Python = python
	return python, files.SaveJSON(memory, known)
}

// versionFiles returns the text of the files by which version managers choose a Python in dir.
func versionFiles(dir string, vars variables) map[string]string {
	found := map[string]string{}
	read := func(name, path string) {
		if _, ok := found[name]; !ok {
			if text, err := readText(path); err == nil {
				found[name] = text
			}
		}
	}
	for folder := range upward(dir) {
		for _, name := range []string{".python-version", ".tool-versions", "mise.toml", ".mise.toml"} {
			read(name, filepath.Join(folder, name))
		}
	}
	read("pyenv", filepath.Join(vars.pyenvRoot(), "version"))
	read("asdf", filepath.Join(vars["HOME"], ".tool-versions"))
	read("mise", filepath.Join(vars.configHome(), "mise", "config.toml"))
	return found
}

func (v variables) pyenvRoot() string {
	return cmp.Or(v["PYENV_ROOT"], filepath.Join(v["HOME"], ".pyenv"))
}

type probed struct {
	python Interpreter
	err    error
}

type pythonSearch struct {
	dir  string
	vars variables
	seen map[string]probed
}

func (s pythonSearch) choose(query pythonQuery, pins map[string]string) (Interpreter, error) {
	required, err := parseSpecifier(query.Requires)
	if err != nil {
		return Interpreter{}, spec.Invalid("requires-python in %s: %w", query.RequiredBy, err)
	}
	required = append(required, clause{operator: ">=", numbers: release(oldestPython)})
	need := "Python " + oldestPython + " or newer"
	if query.Requires != "" {
		need = fmt.Sprintf("Python %s (from %s)", query.Requires, query.RequiredBy)
	}
	program, asked := s.interpret(query.Asked)
	if query.BaseEnv != "" {
		if program != "" {
			return Interpreter{}, spec.Invalid("--python %s: a base environment brings its own interpreter; give only one of them", query.Asked)
		}
		program = query.BaseEnv
	}
	if query.Asked != "" {
		need = fmt.Sprintf("Python %s (from %s) that is also %s", query.Asked, query.AskedBy, strings.TrimPrefix(need, "Python "))
	}
	if program != "" {
		place := query.AskedBy
		if query.BaseEnv != "" {
			place = "--base-env"
		}
		if isDir(program) {
			program = filepath.Join(program, "bin", "python")
		}
		python, err := s.probe(program)
		if err != nil {
			return python, spec.Invalid("%s: %w; name a Python version, an interpreter or an environment's folder that exists", place, err)
		}
		if !append(asked, required...).allows(python.Version) {
			return python, spec.Invalid("%s: %s is Python %s, but the job needs %s; choose another", place, program, python.Version, need)
		}
		return python, nil
	}

	tries := []specifier{asked}
	if pin := pinnedVersion(pins[".python-version"]); query.Asked == "" && s.vars["PYENV_VERSION"] == "" && pin != "" {
		exact, _ := parseSpecifier(pin)
		minor, _ := parseSpecifier(minorOf(pin))
		// A script may ask for another Python than its project.
		if required.allows(pin) || required.allows(minorOf(pin)+".99") {
			tries, need = []specifier{exact, minor}, "Python "+pin+" (from .python-version)"
		}
	}
	for _, try := range tries {
		if python, ok := s.first(append(try, required...)); ok {
			return python, nil
		}
	}
	return Interpreter{}, spec.Invalid("found no %s; install one, as with `uv python install`, or give its path with --python", need)
}

// interpret reads a request as a program or as a range of versions.
func (s pythonSearch) interpret(asked string) (program string, versions specifier) {
	version := strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(asked, "cpython"), "python"), "@-")
	if versions, err := parseSpecifier(version); err == nil && !strings.HasSuffix(version, "t") {
		return "", versions
	}
	if filepath.IsAbs(asked) {
		return asked, nil
	}
	return cmp.Or(s.vars.lookPath(asked, "python"+version), absolute(s.dir, asked)), nil
}

// pinnedVersion returns the version in a .python-version, or nothing for a name that only pyenv understands.
func pinnedVersion(text string) string {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			if strings.Trim(line, "0123456789.") == "" && len(release(line)) >= 2 {
				return line
			}
			break
		}
	}
	return ""
}

// first prefers the Python that the user's shell would run, then the newest that fits.
func (s pythonSearch) first(wanted specifier) (Interpreter, bool) {
	type candidate struct{ path, version string }
	var named []candidate
	collect := func(dir, prefix, program string) {
		entries, _ := os.ReadDir(dir) // most of these folders exist on few machines
		for _, entry := range entries {
			version, ok := strings.CutPrefix(entry.Name(), prefix)
			if ok && len(release(version)) >= 2 && (program != "" || version == minorOf(version)) {
				named = append(named, candidate{filepath.Join(dir, entry.Name(), program), version})
			}
		}
	}
	var plain []string
	for _, dir := range s.vars.pathDirs() {
		plain = append(plain, filepath.Join(dir, "python3"), filepath.Join(dir, "python"))
		if dir != filepath.Join(s.vars.pyenvRoot(), "shims") {
			collect(dir, "python", "")
		}
	}
	data := cmp.Or(s.vars["XDG_DATA_HOME"], filepath.Join(s.vars["HOME"], ".local", "share"))
	collect(filepath.Join(s.vars.pyenvRoot(), "versions"), "", "bin/python")
	collect(cmp.Or(s.vars["UV_PYTHON_INSTALL_DIR"], filepath.Join(data, "uv", "python")), "cpython-", "bin/python3")
	slices.SortStableFunc(named, func(a, b candidate) int { return slices.Compare(release(b.version), release(a.version)) })

	paths := []string{s.vars.lookPath("python3", "python")}
	for _, next := range named {
		if len(release(next.version)) == 2 || wanted.allows(next.version) {
			paths = append(paths, next.path)
		}
	}
	for _, path := range append(paths, plain...) {
		if python, err := s.probe(path); err == nil && wanted.allows(python.Version) {
			return python, true
		}
	}
	return Interpreter{}, false
}

func (s pythonSearch) probe(program string) (Interpreter, error) {
	if known, ok := s.seen[program]; ok {
		return known.python, known.err
	}
	command := exec.Command(program, "-I", "-B", "-c", probeSource)
	command.Dir, command.Env = s.dir, spec.Environ(s.vars.withoutPython())
	var python Interpreter
	output, err := command.Output()
	if err == nil {
		// A sitecustomize may print first.
		err = json.Unmarshal(output[bytes.LastIndexByte(bytes.TrimSpace(output), '\n')+1:], &python)
	}
	if err != nil {
		err = fmt.Errorf("%s is not a working Python (%w)", program, err)
	}
	s.seen[program] = probed{python, err}
	return python, err
}

// isolatePip returns a folder that holds only pip, given its package folder or its wheel.
func (c *Cache) isolatePip(source string) (string, error) {
	if source == "" {
		return "", nil
	}
	dir := filepath.Join(c.tools, "pip", files.Digest(source))
	return dir, makeOnce(dir, func(temp string) error {
		if !strings.HasSuffix(source, ".whl") {
			return os.Symlink(source, filepath.Join(temp, "pip"))
		}
		wheel, err := zip.OpenReader(source)
		if err != nil {
			return err
		}
		defer wheel.Close()
		return os.CopyFS(temp, wheel)
	})
}

// makeOnce fills a folder unless it exists. It appears whole, and of two racing processes either may win.
func makeOnce(dir string, fill func(temp string) error) error {
	if exists(dir) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(filepath.Dir(dir), ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := fill(temp); err != nil {
		return err
	}
	// The folder is trusted from now on, also after a power cut.
	if err := files.SyncTree(temp); err != nil {
		return err
	}
	if err := os.Rename(temp, dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}
