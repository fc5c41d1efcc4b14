// Package outputs lists, keeps and copies what a job wrote: its output folder, and the files that it
// created or changed in its copy of the project.
package outputs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/project"
	"handcar/store"
)

// Where an output lies.
const (
	InOutputDir    = "output"
	InWorkDir      = "workdir"
	InEarlierTries = "attempt"
)

// File is one output.
type File struct {
	// Path is the name that `cp` takes: relative to the output folder or to the working directory.
	Path     string     `json:"path"`
	Size     int64      `json:"size"`
	Modified store.Time `json:"modified"`
	Kind     string     `json:"kind"`
	// Location is where the file lies on this machine.
	Location string `json:"location"`
}

func describe(name, kind, location string, info fs.FileInfo) File {
	return File{filepath.ToSlash(name), info.Size(), store.Time(info.ModTime().UnixMicro()), kind, location}
}

// CodeDir is the root of the project as the job saw it.
func CodeDir(dir store.JobDir, code project.Snapshot) string {
	if code.InPlace {
		return code.Root
	}
	return dir.Code()
}

// List returns the job's outputs, with those that later attempts overwrote under attempt-N/.
func List(dir store.JobDir, code project.Snapshot) ([]File, error) {
	current, err := Current(dir, code)
	if err != nil {
		return nil, err
	}
	earlier, err := walk(dir.Attempts(), InEarlierTries)
	return append(current, earlier...), err
}

// Current returns the outputs as the latest attempt left them, sorted by path.
func Current(dir store.JobDir, code project.Snapshot) ([]File, error) {
	found, err := walk(dir.Output(), InOutputDir)
	if err != nil {
		return nil, err
	}
	root := CodeDir(dir, code)
	changed, err := written(dir, root)
	if err != nil {
		return nil, err
	}
	// Whether each name in use is a file's; the others are folders'.
	taken := map[string]bool{}
	for _, file := range found {
		for folder := path.Dir(file.Path); folder != "."; folder = path.Dir(folder) {
			taken[folder] = false
		}
		taken[file.Path] = true
	}
	for _, file := range changed {
		name, err := filepath.Rel(code.Rel, file.Path)
		if err != nil || !filepath.IsLocal(name) {
			name = path.Join("project", file.Path)
		}
		if collides(name, taken) {
			name = path.Join(InWorkDir, name)
		}
		found = append(found, describe(name, InWorkDir, filepath.Join(root, file.Path), file.Info))
	}
	slices.SortFunc(found, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return found, nil
}

func collides(name string, taken map[string]bool) bool {
	_, used := taken[name]
	for folder := path.Dir(name); !used && folder != "."; folder = path.Dir(folder) {
		used = taken[folder]
	}
	return used
}

// walk lists the regular files under root, and links to them, such as a `latest.pt`.
func walk(root, kind string) ([]File, error) {
	found := []File{}
	// With the slash, the walk enters a root that the job has replaced with a link.
	root += "/"
	err := filepath.WalkDir(root, func(location string, entry fs.DirEntry, err error) error {
		// A running job removes files as it goes.
		if errors.Is(err, fs.ErrNotExist) || err == nil && entry.IsDir() {
			return nil
		}
		if err != nil {
			return err
		}
		if info, err := os.Stat(location); err == nil && info.Mode().IsRegular() {
			found = append(found, describe(location[len(root):], kind, location, info))
		}
		return nil
	})
	return found, err
}

// Select returns the output with this name, or those in the folder of this name with paths relative
// to it. The empty name is the folder of all. A name may begin with output/ or /workspace/output/.
func Select(all []File, name string) (selected []File, single bool, err error) {
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	for _, fullName := range []func(File) string{
		func(f File) string { return f.Path },
		func(f File) string { return f.Kind + "/" + f.Path },
		func(f File) string { return "workspace/" + f.Kind + "/" + f.Path },
	} {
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
	if selected = behindLink(all, name); len(selected) > 0 {
		return selected, false, nil
	}
	return nil, false, fmt.Errorf("output %q %w", name, store.ErrNotFound)
}

// behindLink returns the outputs in the folder that a link such as checkpoints/last leads to.
func behindLink(all []File, name string) (selected []File) {
	tried := map[string]bool{}
	for _, near := range all {
		root, plain := strings.CutSuffix(near.Location, "/"+near.Path)
		if !plain || tried[root] || len(selected) > 0 {
			continue
		}
		tried[root] = true
		folder, err := filepath.EvalSymlinks(filepath.Join(root, name))
		for _, file := range all {
			if inside, found := strings.CutPrefix(file.Location, folder+"/"); found && err == nil {
				file.Path = inside
				selected = append(selected, file)
			}
		}
	}
	return selected
}
