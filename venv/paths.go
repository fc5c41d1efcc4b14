package venv

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"handcar/store/files"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// absolute resolves a typed path against dir.
func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func within(dir, path string) bool {
	_, inside := files.Within(dir, path)
	return inside
}

// upward yields dir and each folder above it.
func upward(dir string) func(func(string) bool) {
	return func(yield func(string) bool) {
		for yield(dir) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
	}
}

// matching returns the paths under dir that match a pattern, in which ** stands for any depth of folders.
// Only the patterns are read as such, not dir.
func matching(dir string, patterns []string) (paths []string) {
	for _, pattern := range patterns {
		above, below, anyDepth := strings.Cut(filepath.Clean(pattern), "**")
		matches, _ := fs.Glob(os.DirFS(dir), filepath.Clean(above)) // uv reports a malformed pattern
		for _, match := range matches {
			if match = filepath.Join(dir, match); anyDepth {
				paths = append(paths, matchingBelow(match, "."+below)...)
			} else {
				paths = append(paths, match)
			}
		}
	}
	return paths
}

// matchingBelow tries a pattern in dir and in each folder below it, except hidden ones and environments.
func matchingBelow(dir, pattern string) []string {
	paths := matching(dir, []string{pattern})
	entries, _ := os.ReadDir(dir) // a file has none
	for _, entry := range entries {
		if inner := filepath.Join(dir, entry.Name()); entry.IsDir() && entry.Name()[0] != '.' && !exists(filepath.Join(inner, "pyvenv.cfg")) {
			paths = append(paths, matchingBelow(inner, pattern)...)
		}
	}
	return paths
}
