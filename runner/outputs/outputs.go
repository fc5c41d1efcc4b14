// Package outputs lists, keeps and copies what a job wrote: whatever it created or changed in its own
// folder or, with --in-place, in the project.
package outputs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/layout"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Where an output lies.
const (
	InOutputDir = "output"
	InWorkDir   = "workdir"
	// InJobDir is anywhere else in the job's folder, as beside the model.
	InJobDir       = "job"
	InEarlierTries = "attempt"
)

// File is one output.
type File struct {
	// Path is the name that `cp` takes: relative to the output folder or to the working directory.
	Path     string      `json:"path"`
	Size     int64       `json:"size"`
	Modified store.Time  `json:"modified"`
	Mode     fs.FileMode `json:"mode"`
	Kind     string      `json:"kind"`
	// Location is where the file lies on this machine.
	Location string `json:"location"`
	// InProject is the path, relative to the project, of an output of the working directory. It may begin with "../".
	InProject string `json:"-"`
	// Doubt says why a file in the user's project may not be what this job wrote. It is then never handed out.
	Doubt string `json:"doubt,omitempty"`
	// AnyTarget is set by a reader who may follow a link out of the job, as the user may and the web page may not.
	AnyTarget bool `json:"-"`
}

func describe(name, kind, location string, info fs.FileInfo) File {
	return File{Path: name, Size: info.Size(), Modified: store.Time(info.ModTime().UnixMicro()), Mode: info.Mode().Perm(), Kind: kind, Location: location}
}

// CodeDir is the root of the project as the job saw it.
func CodeDir(dir store.JobDir, code project.Snapshot) string {
	if code.InPlace {
		return code.Root
	}
	return filepath.Join(string(dir), code.CopyDir())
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
	others, err := inJobFolder(dir, code)
	if err != nil {
		return nil, err
	}
	if code.InPlace {
		written, err := inProject(dir, code.Root)
		if err != nil {
			return nil, err
		}
		others = append(written, others...)
	}
	taken := names{}
	for _, file := range found {
		taken.add(file.Path)
	}
	for _, file := range others {
		if file.Kind == InWorkDir {
			file.Path = nameInWorkDir(code.Rel, file.InProject)
		}
		for tries := 0; taken.collides(file.Path); tries++ {
			file.Path = path.Join(file.Kind+strings.Repeat("_", tries), file.Path)
		}
		taken.add(file.Path)
		found = append(found, file)
	}
	slices.SortFunc(found, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return found, nil
}

// inJobFolder returns what the job wrote in its folder, apart from the output folder. The working directory's files come first.
func inJobFolder(dir store.JobDir, code project.Snapshot) ([]File, error) {
	copyDir := code.CopyDir()
	top, _, _ := strings.Cut(copyDir, "/")
	notOutputs := map[string]bool{copyDir + "/.git": true}
	for _, own := range []string{dir.Private(""), dir.Venv(), dir.Attempts(), dir.Metrics(), dir.Output(), dir.Workspace(".mpi")} {
		notOutputs[strings.TrimPrefix(own, string(dir)+"/")] = true
	}
	written, err := layout.Written(dir, func(file string) bool {
		return notOutputs[file] || path.Base(file) == "__pycache__" || isStepLog(dir, file)
	})
	var inWorkDir, elsewhere []File
	for _, file := range written {
		output := describe(strings.TrimPrefix(file.Path, "workspace/"), InJobDir, file.Source, file.Info)
		if !strings.HasPrefix(file.Path, top+"/") {
			elsewhere = append(elsewhere, output)
			continue
		}
		output.Kind = InWorkDir
		output.InProject, _ = filepath.Rel(copyDir, file.Path) // both are relative
		inWorkDir = append(inWorkDir, output)
	}
	return append(inWorkDir, elsewhere...), err
}

// isStepLog tells Handcar's logs from what a job has put beside them, by a path such as OUTPUT/../../logs.
func isStepLog(dir store.JobDir, file string) bool {
	step := strings.TrimSuffix(path.Base(file), ".log")
	isStep := step == spec.StepVenv || step == spec.StepDataset || step == spec.StepModel || step == spec.SlurmLog || spec.IsNodeStep(step)
	return isStep && dir.Log(step) == filepath.Join(string(dir), file)
}

// nameInWorkDir names a file above the starting folder under project/, and one above the project under parent/.
func nameInWorkDir(start, file string) string {
	if name, inside := files.Within(start, file); inside {
		return name
	}
	if filepath.IsLocal(file) {
		return path.Join("project", file)
	}
	rest := file
	for strings.HasPrefix(rest, "../") {
		rest = rest[len("../"):]
	}
	return strings.Repeat("parent/", (len(file)-len(rest))/len("../")) + rest
}

// names says of each name in use whether it is a file's. The others are folders'.
type names map[string]bool

func (n names) add(name string) {
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		n[folder] = false
	}
	n[name] = true
}

func (n names) collides(name string) bool {
	_, used := n[name]
	for folder := path.Dir(name); !used && folder != "."; folder = path.Dir(folder) {
		used = n[folder]
	}
	return used
}

// walk lists the regular files under root, and links to them, such as a `latest.pt`.
func walk(root, kind string) ([]File, error) {
	found := []File{}
	err := visit(root, func(location string, _ fs.DirEntry) {
		if info, err := os.Stat(location); err == nil && info.Mode().IsRegular() {
			found = append(found, describe(location[len(root)+1:], kind, location, info))
		}
	})
	return found, err
}

// visit visits all but the folders under root.
func visit(root string, each func(location string, entry fs.DirEntry)) error {
	// With the slash, the walk enters a root that the job has replaced with a link.
	return filepath.WalkDir(root+"/", func(location string, entry fs.DirEntry, err error) error {
		// A running job removes files as it goes.
		if errors.Is(err, fs.ErrNotExist) || err == nil && entry.IsDir() {
			return nil
		}
		if err == nil {
			each(location, entry)
		}
		return err
	})
}

// Links returns the symbolic links in the output folder.
func Links(dir store.JobDir) (links []string) {
	_ = visit(dir.Output(), func(location string, entry fs.DirEntry) { // Sync reports what cannot be read
		if entry.Type()&fs.ModeSymlink != 0 {
			links = append(links, location)
		}
	})
	return links
}

// Sync puts the job's outputs and logs on disk, with the folders and records that it takes to find them.
func Sync(dir store.JobDir, code project.Snapshot) error {
	found, err := List(dir, code)
	if err != nil {
		return err
	}
	logs, err := walk(dir.Logs(), "")
	if err != nil {
		return err
	}
	// An empty record is on disk once its folder is.
	own := slices.DeleteFunc(append(layout.Records(dir), dir.Metrics(), closedList(dir)), func(record string) bool {
		info, err := os.Stat(record)
		return err == nil && info.Mode().IsRegular() && info.Size() == 0 || errors.Is(err, fs.ErrNotExist)
	})
	var inUsers []string
	seen := map[string]bool{filepath.Dir(string(dir)): true, filepath.Dir(code.Root): code.InPlace, "/": true}
	for _, file := range append(found, logs...) {
		paths := &own
		if !strings.HasPrefix(file.Location, string(dir)+"/") {
			paths = &inUsers // which may be another file system
		}
		for location := file.Location; !seen[location]; location = filepath.Dir(location) {
			seen[location], *paths = true, append(*paths, location)
		}
	}
	return errors.Join(files.Sync(own...), files.Sync(inUsers...))
}
