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
		text.WriteString(describe(file))
	}
	return text.Bytes()
}

func describe(file files.Found) string {
	return fmt.Sprintf("%q\t%d %d\n", file.Path, file.Info.Size(), file.Info.ModTime().UnixNano())
}

func describedName(line string) string {
	quoted, _, _ := strings.Cut(line, "\t")
	name, _ := strconv.Unquote(quoted) // describe quoted it
	return name
}

// Differences names the files that were added, removed or changed between two descriptions.
func Differences(before, after []byte) []string {
	seen := map[string]int{}
	for line := range strings.Lines(string(before) + string(after)) {
		seen[line]++
	}
	names := map[string]bool{}
	for line, count := range seen {
		if count == 1 {
			names[describedName(line)] = true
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

// Changed names the described files of the source at root that are no longer as they were. A file
// added since does not count, since no link leads to it.
func Changed(root string, description []byte) (names []string) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		root = filepath.Dir(root)
	}
	for line := range strings.Lines(string(description)) {
		name := describedName(line)
		if info, err := os.Stat(filepath.Join(root, name)); err != nil || describe(files.Found{Path: name, Info: info}) != line {
			names = append(names, name)
		}
	}
	return names
}
