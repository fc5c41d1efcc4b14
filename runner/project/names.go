package project

import "path"

// isToolState reports whether the name is that of a repository or of a cache that its tool rebuilds.
func isToolState(name string) bool {
	switch name {
	case ".git", ".hg", ".svn", ".jj", "__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache",
		".ipynb_checkpoints", ".tox", ".nox", ".DS_Store":
		return true
	}
	return false
}

// isEnvironment reports whether a folder is a virtualenv or a conda environment.
func isEnvironment(dir string) bool { return exists(dir+"/pyvenv.cfg") || exists(dir+"/conda-meta") }

// IsCode reports whether the file is a program's source, by its name.
func IsCode(name string) bool {
	switch path.Ext(name) {
	case ".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".h", ".rs", ".go":
		return true
	}
	return false
}
