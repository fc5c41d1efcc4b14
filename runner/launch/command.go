package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// locate says where the job finds a path that the submitter named, and whether that is in the project.
func (s Site) locate(path string) (located string, inside bool) {
	if !filepath.IsAbs(path) {
		start, _ := filepath.Rel(s.Code, s.Dir)
		path = filepath.Join(s.Project, start, path)
	}
	if rel, ok := files.Within(s.Project, path); ok {
		return filepath.Join(s.Code, rel), true
	}
	// A shell's $PWD may reach the project through a symlink.
	root, rootErr := filepath.EvalSymlinks(s.Project)
	target, targetErr := filepath.EvalSymlinks(path)
	if rel, ok := files.Within(root, target); ok && rootErr == nil && targetErr == nil {
		return filepath.Join(s.Code, rel), true
	}
	return path, false
}

// useCopyOfCode points the program and its script at the job's copy of the project. Other arguments
// arrive as typed, since an absolute path may be where the user wants results.
func (p *planner) useCopyOfCode(args []string) {
	move := func(i int) {
		located, _ := p.site.locate(args[i])
		if located == filepath.Join(p.site.Dir, args[i]) {
			return
		}
		// What the copy leaves out, such as a virtualenv, runs from where it is.
		if _, err := os.Stat(located); err == nil {
			args[i] = located
		}
	}
	if strings.Contains(args[0], "/") {
		move(0)
	}
	if i := scriptIndex(args); i > 0 {
		move(i)
	}
}

// scriptIndex finds the script that an interpreter or launcher is given, or returns -1.
func scriptIndex(args []string) int {
	switch kind, i := pythonTarget(args); {
	case kind == pythonFile:
		return i
	case !runsScripts(args[0]) && !namesTorchLauncher(args[i]):
		return -1
	}
	return slices.IndexFunc(args, func(word string) bool {
		return !strings.HasPrefix(word, "-") && (strings.HasSuffix(word, ".py") || strings.HasSuffix(word, ".sh"))
	})
}

func runsScripts(program string) bool {
	switch filepath.Base(program) {
	case "sh", "bash", "zsh", "env", "torchrun", "accelerate", "deepspeed", "fabric", "mpirun", "mpiexec":
		return true
	}
	return false
}

type pythonKind int

const (
	notPython pythonKind = iota
	pythonFile
	pythonModule
	pythonText
)

// pythonTarget says what a command that is plainly Python runs, and which word names it.
func pythonTarget(args []string) (pythonKind, int) {
	if len(args) == 0 {
		return notPython, 0
	}
	if strings.HasSuffix(args[0], ".py") {
		return pythonFile, 0
	}
	if strings.TrimRight(filepath.Base(args[0]), "0123456789.") != "python" {
		return notPython, 0
	}
	for i := 1; i < len(args); i++ {
		switch word, last := args[i], i == len(args)-1; {
		case word == "-m" && !last:
			return pythonModule, i + 1
		case word == "-c" && !last:
			return pythonText, i + 1
		case word == "-W" || word == "-X":
			i++
		case !strings.HasPrefix(word, "-"):
			return pythonFile, i
		}
	}
	return notPython, 0
}

// findProgram is exec.LookPath for the job's PATH and working directory.
func findProgram(name, path, dir string) (string, error) {
	fromDir := func(file string) string {
		if filepath.IsAbs(file) {
			return file
		}
		return filepath.Join(dir, file)
	}
	if strings.Contains(name, "/") {
		found, err := exec.LookPath(fromDir(name))
		if err != nil {
			return "", fmt.Errorf("cannot run the program %q: %w", name, err)
		}
		return found, nil
	}
	for _, folder := range filepath.SplitList(path) {
		if found, err := exec.LookPath(fromDir(filepath.Join(folder, name))); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("the program %q is not on the job's PATH: install it, or add the package that provides it with --with", name)
}

// PythonScript returns the script of a command that is plainly Python on a file, as the command names it.
func PythonScript(args []string) (script string, is bool) {
	kind, i := pythonTarget(args)
	if kind != pythonFile || i == 0 {
		return "", false
	}
	return args[i], true
}
