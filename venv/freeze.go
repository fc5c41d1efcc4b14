package venv

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store/files"
)

// mostSourceFiles bounds a folder that is frozen to be built into a wheel.
const mostSourceFiles = 50_000

// freeze stores a file, or a folder without what builds and version control leave in it.
func (p *planner) freeze(root string) error {
	var found []files.Found
	real, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	err = walkSource(real, func(path string, info fs.FileInfo) error {
		if found = append(found, files.Found{Path: path, Info: info}); len(found) > mostSourceFiles {
			return spec.Invalid("%s has more than %d files; build a wheel and require that", root, mostSourceFiles)
		}
		return nil
	})
	if err != nil {
		return err
	}
	tree, err := p.store.Freeze(real, found)
	for _, file := range tree {
		file.Path = filepath.Join(p.rel(root), file.Path)
		p.recipe.Frozen = append(p.recipe.Frozen, file)
	}
	return err
}

// walkSource visits the files of a package's source, by their paths relative to root.
func walkSource(root string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		rel, _ := filepath.Rel(root, path)
		name := entry.Name()
		// A file that is not hidden may be the package's data, whatever its name. An export leaves out what it must.
		skipped := rel != "." && (name == ".git" || name[0] == '.' && secret.IsFile(name))
		if entry.IsDir() {
			if skipped || rel != "." && (name[0] == '.' || name == "__pycache__" || rel == "build" || rel == "dist" ||
				strings.HasSuffix(name, ".egg-info") || exists(filepath.Join(path, "pyvenv.cfg"))) {
				return filepath.SkipDir
			}
			return nil
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !skipped {
			return visit(rel, info)
		}
		return nil
	})
}
