package venv

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// variables is a process environment: the submitter's, which need not be this process's.
type variables map[string]string

func (v variables) configHome() string {
	return cmp.Or(v["XDG_CONFIG_HOME"], filepath.Join(v["HOME"], ".config"))
}

// pathDirs leaves out relative entries, which would let a project supply the program.
func (v variables) pathDirs() []string {
	return slices.DeleteFunc(filepath.SplitList(v["PATH"]), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// lookPath returns the first of the programs that is on PATH, or nothing.
func (v variables) lookPath(names ...string) string {
	for _, name := range names {
		for _, dir := range v.pathDirs() {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return path
			}
		}
	}
	return ""
}

// withoutPython drops what would make an interpreter see other packages than its own.
func (v variables) withoutPython() variables {
	clean := maps.Clone(v)
	for _, name := range []string{"PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV"} {
		delete(clean, name)
	}
	return clean
}

// expandAsShell replaces $NAME and ${NAME}, and leaves one that is not set.
func (v variables) expandAsShell(text string) string {
	return os.Expand(text, func(name string) string { return cmp.Or(v[name], "$"+name) })
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}

// stampOf is zero for a missing file.
func stampOf(path string) files.Stamp {
	info, err := os.Stat(path)
	if err != nil {
		return files.Stamp{}
	}
	return files.StampOf(info)
}
