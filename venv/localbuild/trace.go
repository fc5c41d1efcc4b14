package localbuild

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"handcar/store/files"
)

// Trace watches one build.
type Trace struct {
	source, dir string
	// before holds each file's stamp, through any link, from before the build.
	before  map[string]files.Stamp
	folders []string
	// blindToFiles and blindToFolders are set where the file system keeps no access times for them.
	blindToFiles, blindToFolders bool
}

// Start copies source into dir, for a build to run there.
func Start(source, dir string) (*Trace, error) {
	if err := Copy(source, dir); err != nil {
		return nil, err
	}
	if err := ageIgnored(dir); err != nil {
		return nil, err
	}
	refreshIndex(dir)
	t := &Trace{source: source, dir: dir, before: map[string]files.Stamp{}, blindToFiles: !KeepsAccessTimes(dir)}
	err := walk(dir, func(rel string, info fs.FileInfo) error {
		path := filepath.Join(dir, rel)
		if info.IsDir() && !inRepository(rel) {
			t.folders = append(t.folders, rel)
		} else if target, err := os.Stat(path); err == nil && target.Mode().IsRegular() {
			t.before[rel] = writeStamp(target)
			return forgetRead(path, info.ModTime())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.blindToFolders = !leavesTrace(dir, os.ReadDir)
	for _, rel := range t.folders {
		if err := forgetRead(filepath.Join(dir, rel), time.Now()); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// writeStamp leaves out the change time, which setting an access time moves.
func writeStamp(info fs.FileInfo) files.Stamp {
	stamp := files.StampOf(info)
	stamp.Changed = 0
	return stamp
}

// KeepsAccessTimes reports whether reading a file in dir leaves a trace.
func KeepsAccessTimes(dir string) bool {
	file, err := os.CreateTemp(dir, "probe-")
	if err != nil {
		return false
	}
	defer os.Remove(file.Name())
	defer file.Close()
	_, err = file.WriteString("x")
	return err == nil && leavesTrace(file.Name(), os.ReadFile)
}

func leavesTrace[T any](path string, read func(string) (T, error)) bool {
	if forgetRead(path, time.Now()) != nil {
		return false
	}
	_, err := read(path)
	return err == nil && wasRead(path)
}

func forgetRead(path string, modified time.Time) error {
	times := []unix.Timespec{unix.NsecToTimespec(neverRead.UnixNano()), unix.NsecToTimespec(modified.UnixNano())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, unix.AT_SYMLINK_NOFOLLOW)
}

func wasRead(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) != nil || stat.Atim.Sec != neverRead.Unix()
}

// touched returns the files that were read and the folders that were listed. It comes before any other look at the copy.
func (t *Trace) touched() (read, listed map[string]bool) {
	read, listed = map[string]bool{}, map[string]bool{}
	for rel := range t.before {
		if t.blindToFiles || wasRead(filepath.Join(t.dir, rel)) {
			read[rel] = true
		}
	}
	for _, rel := range t.folders {
		if t.blindToFolders || wasRead(filepath.Join(t.dir, rel)) {
			listed[rel] = true
		}
	}
	return read, listed
}

// addUnopened adds the files that a build can use without opening them: the sources under a Makefile, which make
// judges by their times, and the original of a file that it made by a hard link or a clone.
func (t *Trace) addUnopened(read map[string]bool, written []string) {
	made, copies := map[string]bool{}, map[int64][]string{}
	for rel := range read {
		if name := strings.ToLower(filepath.Base(rel)); name == "makefile" || name == "gnumakefile" {
			made[filepath.Join(t.dir, filepath.Dir(rel))] = true
		}
	}
	for _, rel := range written {
		if info, err := os.Stat(filepath.Join(t.dir, rel)); err == nil && info.Size() > 0 {
			copies[info.Size()] = append(copies[info.Size()], hashOf(filepath.Join(t.dir, rel)))
		}
	}
	for rel, stamp := range t.before {
		path := filepath.Join(t.dir, rel)
		if slices.Contains(compiledKinds, filepath.Ext(rel)) && files.Covers(made, path) || copies[stamp.Size] != nil && slices.Contains(copies[stamp.Size], hashOf(path)) {
			read[rel] = true
		}
	}
}

// Finish returns what the build depended on, and the files that it wrote. pkg is the package's folder in
// the project, and vars the build's environment.
func (t *Trace) Finish(pkg string, vars map[string]string) (inputs Inputs, written []string, err error) {
	read, listed := t.touched()
	inputs = Inputs{Files: map[string][]string{}, Folders: map[string]Listing{}}
	// In a linked work tree .git is a file, and what it leads to is not watched.
	inputs.Git = gitInputs{Head: read[".git/HEAD"] || read[".git"], Changes: read[gitIndex] || read[".git"]}
	inputs.Git.State = inputs.Git.stateOf(t.source)
	err = walk(t.dir, func(rel string, _ fs.FileInfo) error {
		if info, err := os.Stat(filepath.Join(t.dir, rel)); err == nil && info.Mode().IsRegular() && !inRepository(rel) && writeStamp(info) != t.before[rel] {
			written = append(written, rel)
			// A project that has this file already, as the build left it, needs no other build.
			inputs.Files[rel] = []string{hashOf(filepath.Join(t.source, rel)), hashOf(filepath.Join(t.dir, rel))}
		}
		return nil
	})
	t.addUnopened(read, written)
	maps.DeleteFunc(read, func(rel string, _ bool) bool { return inRepository(rel) })
	for _, name := range []string{"pyproject.toml", "setup.py", "setup.cfg"} {
		read[filepath.Join(pkg, name)] = true // one that appears later changes the build
	}
	for rel := range read {
		switch target, _ := os.Readlink(filepath.Join(t.dir, rel)); {
		case inputs.Files[rel] != nil:
		case target == filepath.Join(t.source, rel):
			// Even a look at a link counts as a read, and hashing all of a project's data for each job would be too slow.
			inputs.Files[rel] = []string{sampleOf(target)}
		default:
			inputs.Files[rel] = []string{hashOf(filepath.Join(t.source, rel))}
		}
	}
	inputs.addListings(t.source, pkg, read, listed, t.blindToFiles || slices.ContainsFunc(written, isGenerated))
	inputs.addNamed(t.source, pkg, read, vars)
	return inputs, written, err
}

func inRepository(rel string) bool { return slices.Contains(strings.Split(rel, "/"), ".git") }

// isGenerated tells what a build's own code wrote from what a compiler did.
func isGenerated(rel string) bool {
	return !slices.Contains([]string{".so", ".dylib", ".o", ".a", ".c", ".cpp"}, filepath.Ext(rel))
}

// compilerVariables steer any build.
var compilerVariables = []string{
	"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS", "RUSTFLAGS", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST", "SETUPTOOLS_SCM_PRETEND_VERSION",
}

// addNamed notes the variables and the paths that the build's own Python files name, such as FORCE_CUDA.
func (in *Inputs) addNamed(root, pkg string, read map[string]bool, vars map[string]string) {
	quoted, variable := regexp.MustCompile(`["']([\w./-]+)["']`), regexp.MustCompile(`^[A-Z][A-Z0-9_]+$`)
	in.Variables, in.Named = slices.Clone(compilerVariables), []string{".git"}
	for rel := range read {
		if filepath.Ext(rel) != ".py" {
			continue
		}
		text, _ := os.ReadFile(filepath.Join(root, rel)) // a setup.py need not exist
		for _, match := range quoted.FindAllStringSubmatch(string(text), -1) {
			if variable.MatchString(match[1]) {
				in.Variables = append(in.Variables, match[1])
			}
			if path := filepath.Join(pkg, match[1]); filepath.IsLocal(path) {
				in.Named = append(in.Named, path)
			}
		}
	}
	slices.Sort(in.Variables)
	slices.Sort(in.Named)
	in.Variables, in.Named = slices.Compact(in.Variables), slices.Compact(in.Named)
	in.Values, in.Present = in.valuesIn(vars), in.presentIn(root)
}
