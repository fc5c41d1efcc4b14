package localbuild

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"handcar/store/files"
)

// Inputs is all that a build depended on. Paths are relative to the project.
type Inputs struct {
	// Files maps each file to the hashes that it may have. The empty one stands for no file.
	Files   map[string][]string `json:"files"`
	Folders map[string]Listing  `json:"folders"`
	Git     gitInputs           `json:"git"`
	// Values is a hash of the values of Variables.
	Variables []string `json:"variables"`
	Values    string   `json:"values"`
}

// Listing is what else a folder held, apart from Python files.
type Listing struct {
	// Extensions, if any, are the only ones that count.
	Extensions []string `json:"extensions,omitempty"`
	Names      []string `json:"names,omitempty"`
}

// Hold reports whether a build of the project at root, with these variables, would be the same.
func (in Inputs) Hold(root string, vars map[string]string) bool {
	return in.Values == in.valuesIn(vars) && in.FilesHold(root) && in.Git.State == in.Git.stateOf(root)
}

// FilesHold is Hold for the project's files alone.
func (in Inputs) FilesHold(root string) bool {
	for rel, hashes := range in.Files {
		if !filepath.IsLocal(rel) || !slices.Contains(hashes, hashOf(filepath.Join(root, rel))) {
			return false
		}
	}
	for dir, listing := range in.Folders {
		if !slices.Equal(listing.Names, in.namesIn(root, dir)) {
			return false
		}
	}
	return true
}

func (in Inputs) namesIn(root, dir string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(root, dir)) // the files of a missing folder are missing too
	only := in.Folders[dir].Extensions
	for _, entry := range entries {
		rel, extension := filepath.Join(dir, entry.Name()), filepath.Ext(entry.Name())
		counts := extension != ".py" && (only == nil || !entry.IsDir() && slices.Contains(only, extension))
		if counts && in.Files[rel] == nil && entry.Name() != ".git" && (!entry.IsDir() || !isScratch(filepath.Join(root, rel))) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (in Inputs) valuesIn(vars map[string]string) string {
	var text []byte
	for _, name := range in.Variables {
		text = fmt.Appendf(text, "%q", vars[name])
	}
	return files.ContentOf(text).SHA256
}

// hashOf is empty for a file that cannot be read.
func hashOf(path string) string {
	content, err := files.Hash(path)
	if err != nil {
		return ""
	}
	return content.SHA256
}
