package localbuild

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// Inputs is all that a build depended on. Paths are relative to the project.
type Inputs struct {
	// Files maps each file to the hashes that it may have. The empty one stands for no file.
	Files   map[string][]string `json:"files"`
	Folders map[string]Listing  `json:"folders"`
	Git     gitInputs           `json:"git"`
	// Named are the paths that the build may have looked for without opening them, and Present those that were there.
	Named   []string `json:"named,omitempty"`
	Present []string `json:"present,omitempty"`
	// Values is a hash of the values of Variables.
	Variables []string `json:"variables"`
	Values    string   `json:"values"`
}

// Hold reports whether a build of the project at root, with these variables, would be the same.
func (in Inputs) Hold(root string, vars map[string]string) bool {
	return in.Values == in.valuesIn(vars) && in.FilesHold(root) && slices.Equal(in.Present, in.presentIn(root)) && in.Git.State == in.Git.stateOf(root)
}

// FilesHold is Hold for the project's files alone.
func (in Inputs) FilesHold(root string) bool {
	for rel, hashes := range in.Files {
		identify := hashOf
		if len(hashes) == 1 && strings.HasPrefix(hashes[0], samplePrefix) {
			identify = sampleOf
		}
		if !filepath.IsLocal(rel) || !slices.Contains(hashes, identify(filepath.Join(root, rel))) {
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

func (in Inputs) presentIn(root string) []string {
	return slices.DeleteFunc(slices.Clone(in.Named), func(rel string) bool {
		_, err := os.Lstat(filepath.Join(root, rel))
		return err != nil || in.Files[rel] != nil || isScratch(filepath.Join(root, rel))
	})
}

func (in Inputs) valuesIn(vars map[string]string) string {
	var text []byte
	for _, name := range in.Variables {
		text = fmt.Appendf(text, "%q", vars[name])
	}
	return files.ContentOf(text).SHA256
}

const samplePrefix = "sample "

// sampleOf identifies a large file by its size, its time and its two ends.
func sampleOf(path string) string {
	const length = 16 << 10
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	size := info.Size()
	ends, _ := files.HashOf(io.MultiReader(io.NewSectionReader(file, 0, length), io.NewSectionReader(file, max(size-length, 0), length)))
	return fmt.Sprint(samplePrefix, size, " ", info.ModTime().UnixNano(), " ", ends.SHA256)
}

// hashOf is empty for a file that cannot be read.
func hashOf(path string) string {
	content, err := files.Hash(path)
	if err != nil {
		return ""
	}
	return content.SHA256
}
