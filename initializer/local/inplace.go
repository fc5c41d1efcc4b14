package local

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/store/files"
)

// Describe gives each file's name, size and time, one a line. It changes when the files do, and
// survives a copy that keeps times.
func (l Listing) Describe() []byte {
	var text bytes.Buffer
	for _, file := range l.Files {
		fmt.Fprintf(&text, "%q\t%d %d\n", file.Path, file.Info.Size(), file.Info.ModTime().UnixNano())
	}
	return text.Bytes()
}

// Differences names the files that were added, removed or changed between two descriptions.
func Differences(before, after []byte) []string {
	seen := map[string]int{}
	for line := range strings.Lines(string(before) + string(after)) {
		seen[line]++
	}
	names := map[string]bool{}
	for line, count := range seen {
		quoted, _, _ := strings.Cut(line, "\t")
		if name, err := strconv.Unquote(quoted); err == nil && count == 1 {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Link fills dest with folders of its own and a symbolic link for each file, so that what a job adds,
// renames or removes there stays private.
func (l Listing) Link(dest string) error {
	made := ""
	for _, file := range l.Files {
		if dir := filepath.Dir(file.Path); dir != made {
			if err := os.MkdirAll(filepath.Join(dest, dir), 0o755); err != nil {
				return err
			}
			made = dir
		}
	}
	return files.InParallel(len(l.Files), func(i int) error {
		return os.Symlink(filepath.Join(l.Dir, l.Files[i].Path), filepath.Join(dest, l.Files[i].Path))
	})
}
