package localbuild

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// compiledKinds are the extensions of what compilers and linkers read.
var compiledKinds = []string{
	".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".hip", ".h", ".hh", ".hpp", ".m", ".mm", ".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".proto", ".a",
}

// Listing is the entries of a folder that a build may have found by a pattern.
type Listing struct {
	// Extensions, if any, are the only ones that count. A subfolder then counts if it is not Known and holds such a file.
	Extensions []string `json:"extensions,omitempty"`
	Known      []string `json:"known,omitempty"`
	// Python is set if Python files count.
	Python bool     `json:"python,omitempty"`
	Names  []string `json:"names,omitempty"`
}

// addListings notes what else lies in the folders that the build listed or read from.
//
// Packaging tools list every folder, so a listing alone says little. It counts in full only if the build
// generated files, which may hold the names that it found. A build that only compiles cares only for sources.
func (in *Inputs) addListings(root, pkg string, read, listed map[string]bool, generates bool) {
	kindsIn, sources := map[string][]string{}, slices.Clone(compiledKinds)
	isTop := func(dir string) bool { return dir == pkg || dir == "." }
	readsModules := map[string]bool{}
	for rel := range read {
		dir, extension := filepath.Dir(rel), filepath.Ext(rel)
		if extension == ".py" {
			readsModules[dir] = readsModules[dir] || filepath.Base(rel) != "__init__.py"
			continue
		}
		if kindsIn[dir] = append(kindsIn[dir], extension); !isTop(dir) {
			sources = append(sources, extension)
		}
		listed[dir] = true
	}
	for dir := range listed {
		listing := Listing{Python: !isTop(dir) && (generates || readsModules[dir])}
		// The top folder also gathers results, notes and data.
		if isTop(dir) || !listing.Python && kindsIn[dir] == nil {
			listing.Extensions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(sources, kindsIn[dir]))))
			entries, _ := os.ReadDir(filepath.Join(root, dir)) // a folder that the build made is not in the project
			for _, entry := range entries {
				if entry.IsDir() {
					listing.Known = append(listing.Known, entry.Name())
				}
			}
		}
		in.Folders[dir] = listing
		listing.Names = in.namesIn(root, dir)
		in.Folders[dir] = listing
	}
}

func (in Inputs) namesIn(root, dir string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(root, dir)) // the files of a missing folder are missing too
	listing := in.Folders[dir]
	for _, entry := range entries {
		rel := filepath.Join(dir, entry.Name())
		var counts bool
		switch {
		case entry.Name() == ".git" || entry.IsDir() && isScratch(filepath.Join(root, rel)):
		case !entry.IsDir():
			counts = in.counts(listing, rel)
		case !slices.Contains(listing.Known, entry.Name()):
			counts = in.holdsOneThatCounts(listing, root, rel)
		}
		if counts {
			names = append(names, entry.Name())
		}
	}
	return names
}

// counts leaves out the files that are compared by content, which include those that the build wrote.
func (in Inputs) counts(listing Listing, rel string) bool {
	extension := filepath.Ext(rel)
	if extension == ".py" {
		return listing.Python && in.Files[rel] == nil
	}
	return (listing.Extensions == nil || slices.Contains(listing.Extensions, extension)) && in.Files[rel] == nil
}

func (in Inputs) holdsOneThatCounts(listing Listing, root, dir string) (found bool) {
	if len(listing.Extensions) > 0 {
		// What the top folder's own files are, such as README.md, says nothing of a new folder's.
		listing.Extensions = slices.DeleteFunc(slices.Clone(listing.Extensions), func(kind string) bool { return slices.Contains(describingKinds, kind) })
	}
	_ = walk(filepath.Join(root, dir), func(rel string, info fs.FileInfo) error { // a folder that cannot be read gives a build nothing
		if info.IsDir() && isCrowded(filepath.Join(root, dir, rel)) {
			return filepath.SkipDir
		}
		if found = !info.IsDir() && in.counts(listing, filepath.Join(dir, rel)); found {
			return filepath.SkipAll
		}
		return nil
	})
	return found
}

// describingKinds are the extensions of the files that describe a package.
var describingKinds = []string{"", ".md", ".rst", ".txt", ".toml", ".cfg"}
