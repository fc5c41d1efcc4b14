package outputs

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"handcar/spec"
	"handcar/store"
)

// Selection is the outputs that a name or a glob stands for.
type Selection struct {
	// Matches are the names of the files and folders that it stands for. All of the outputs have the empty name.
	Matches []string
	// Files have paths relative to the one matching folder, or to the folder that several matches share.
	Files []File
	// Single means that the one match is a file.
	Single bool
}

// Find selects by name or, if no output has that name, by a glob, in which ** stands for any folders.
func Find(all []File, pattern string) (Selection, error) {
	pattern = strings.TrimPrefix(path.Clean("/"+pattern), "/")
	selected, single, err := Select(all, pattern)
	if err == nil {
		return Selection{[]string{pattern}, selected, single}, nil
	}
	for _, fullName := range fullNames() {
		if found := glob(all, pattern, fullName); len(found.Matches) > 0 {
			return found, nil
		}
	}
	return Selection{}, err
}

func glob(all []File, pattern string, fullName func(File) string) (found Selection) {
	base, _ := doublestar.SplitPattern(pattern)
	matches := map[string]bool{}
	for _, file := range all {
		// The outermost folder that matches brings all that it holds.
		match := ""
		for name := fullName(file); name != "." && name != base; name = path.Dir(name) {
			if matched, _ := doublestar.Match(pattern, name); matched { // a malformed pattern matches nothing
				match = name
			}
		}
		if match != "" {
			file.Path, matches[match] = fullName(file), true
			found.Files = append(found.Files, file)
		}
	}
	if found.Matches = slices.Sorted(maps.Keys(matches)); len(matches) == 1 {
		if base = found.Matches[0]; found.Files[0].Path == base {
			found.Single, base = true, path.Dir(base)
		}
	}
	for i := range found.Files {
		found.Files[i].Path = strings.TrimPrefix(found.Files[i].Path, base+"/")
	}
	return found
}

// NeedOne refuses several matches, and lists them.
func (s Selection) NeedOne(advice string) error {
	const mostListed = 50
	if len(s.Matches) == 1 {
		return nil
	}
	listed := strings.Join(s.Matches[:min(len(s.Matches), mostListed)], "\n  ")
	if len(s.Matches) > mostListed {
		listed += "\n  ..."
	}
	return spec.Invalid("%d outputs match where one is needed; %s:\n  %s", len(s.Matches), advice, listed)
}

// CheckOwn refuses a file that may not be what the job wrote.
func (f File) CheckOwn() error {
	if f.Doubt == "" {
		return nil
	}
	return fmt.Errorf("%s may not be what this job wrote, since %s; the job ran with --in-place, so no other copy was kept", f.Location, f.Doubt)
}

// fullNames are the ways to name an output. Besides its path, it may be named as in output/FILE or /workspace/model/FILE.
func fullNames() []func(File) string {
	return []func(File) string{
		func(f File) string { return f.Path },
		func(f File) string { return f.Kind + "/" + f.Path },
		func(f File) string {
			if f.Kind == InJobDir {
				return "workspace/" + f.Path
			}
			return "workspace/" + f.Kind + "/" + f.Path
		},
	}
}

// Select returns the output with this name, or those in the folder of this name with paths relative
// to it. The empty name is the folder of all.
func Select(all []File, name string) (selected []File, single bool, err error) {
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	for _, fullName := range fullNames() {
		for _, file := range all {
			if fullName(file) == name {
				file.Path = path.Base(name)
				return []File{file}, true, nil
			}
			if inside, found := strings.CutPrefix(fullName(file), strings.TrimPrefix(name+"/", "/")); found {
				file.Path = inside
				selected = append(selected, file)
			}
		}
		if len(selected) > 0 {
			return selected, false, nil
		}
	}
	if name == "" {
		return nil, false, fmt.Errorf("outputs %w", store.ErrNotFound)
	}
	if selected, single = behindLink(all, name); len(selected) > 0 {
		return selected, single, nil
	}
	return nil, false, fmt.Errorf("output %q %w", name, store.ErrNotFound)
}

// behindLink returns the output, or the folder of outputs, that a link such as checkpoints/last leads to.
func behindLink(all []File, name string) (selected []File, single bool) {
	tried := map[string]bool{}
	for _, near := range all {
		root, plain := strings.CutSuffix(near.Location, "/"+near.Path)
		if !plain || tried[root] || len(selected) > 0 {
			continue
		}
		tried[root] = true
		folder, err := filepath.EvalSymlinks(filepath.Join(root, name))
		for _, file := range all {
			if file.Location == folder && err == nil {
				file.Path = path.Base(name)
				return []File{file}, true
			}
			if inside, found := strings.CutPrefix(file.Location, folder+"/"); found && err == nil {
				file.Path = inside
				selected = append(selected, file)
			}
		}
	}
	return selected, false
}
