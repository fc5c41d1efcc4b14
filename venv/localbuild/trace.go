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
	before map[string]files.Stamp
	// blind is set where the file system keeps no access times.
	blind bool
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
	t := &Trace{source: source, dir: dir, before: map[string]files.Stamp{}, blind: !KeepsAccessTimes(dir)}
	return t, walk(dir, func(rel string, info fs.FileInfo) error {
		path := filepath.Join(dir, rel)
		if target, err := os.Stat(path); err == nil && target.Mode().IsRegular() {
			err = forgetRead(path, info.ModTime())
			t.before[rel] = writeStamp(target)
			return err
		}
		return nil
	})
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
	if _, err := file.WriteString("x"); err != nil || forgetRead(file.Name(), time.Now()) != nil {
		return false
	}
	_, err = os.ReadFile(file.Name())
	return err == nil && wasRead(file.Name())
}

func forgetRead(path string, modified time.Time) error {
	times := []unix.Timespec{unix.NsecToTimespec(neverRead.UnixNano()), unix.NsecToTimespec(modified.UnixNano())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, unix.AT_SYMLINK_NOFOLLOW)
}

func wasRead(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) != nil || stat.Atim.Sec != neverRead.Unix()
}

// Finish returns what the build depended on, and the files that it wrote. pkg is the package's folder in
// the project, and vars the build's environment.
func (t *Trace) Finish(pkg string, vars map[string]string) (inputs Inputs, written []string, err error) {
	// All access times are taken first, since following a link moves its own.
	read := map[string]bool{}
	for rel := range t.before {
		if t.blind || wasRead(filepath.Join(t.dir, rel)) {
			read[rel] = true
		}
	}
	inputs = Inputs{Files: map[string][]string{}, Folders: map[string]Listing{}}
	// In a linked work tree .git is a file, and what it leads to is not watched.
	inputs.Git = gitInputs{Head: read[".git/HEAD"] || read[".git"], Changes: read[gitIndex] || read[".git"]}
	inputs.Git.State = inputs.Git.stateOf(t.source)
	maps.DeleteFunc(read, func(rel string, _ bool) bool { return inRepository(rel) })
	err = walk(t.dir, func(rel string, _ fs.FileInfo) error {
		if info, err := os.Stat(filepath.Join(t.dir, rel)); err == nil && info.Mode().IsRegular() && !inRepository(rel) && writeStamp(info) != t.before[rel] {
			written = append(written, rel)
			// A project that has this file already, as the build left it, needs no other build.
			inputs.Files[rel] = []string{hashOf(filepath.Join(t.source, rel)), hashOf(filepath.Join(t.dir, rel))}
		}
		return nil
	})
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
	inputs.addListings(t.source, pkg, read, t.blind)
	inputs.addVariables(t.source, read, vars)
	return inputs, written, err
}

func inRepository(rel string) bool { return slices.Contains(strings.Split(rel, "/"), ".git") }

// addListings notes the neighbours of the files that were read, since a build may have found them by a pattern.
func (in *Inputs) addListings(root, pkg string, read map[string]bool, blind bool) {
	for rel := range read {
		dir, extension := filepath.Dir(rel), filepath.Ext(rel)
		if extension == ".py" && !blind {
			continue
		}
		listing := in.Folders[dir]
		// The top folder also gathers results, notes and data, so only files of the kinds that were read count there.
		if (dir == pkg || dir == ".") && !slices.Contains(listing.Extensions, extension) {
			listing.Extensions = append(listing.Extensions, extension)
			slices.Sort(listing.Extensions)
		}
		in.Folders[dir] = listing
	}
	for dir, listing := range in.Folders {
		listing.Names = in.namesIn(root, dir)
		in.Folders[dir] = listing
	}
}

// compilerVariables steer any build.
var compilerVariables = []string{
	"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS", "RUSTFLAGS", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST", "SETUPTOOLS_SCM_PRETEND_VERSION",
}

// addVariables notes those too that the build's own Python files name, such as FORCE_CUDA.
func (in *Inputs) addVariables(root string, read map[string]bool, vars map[string]string) {
	quotedName := regexp.MustCompile(`["']([A-Z][A-Z0-9_]+)["']`)
	in.Variables = slices.Clone(compilerVariables)
	for rel := range read {
		if filepath.Ext(rel) == ".py" {
			text, _ := os.ReadFile(filepath.Join(root, rel)) // a setup.py need not exist
			for _, match := range quotedName.FindAllSubmatch(text, -1) {
				in.Variables = append(in.Variables, string(match[1]))
			}
		}
	}
	slices.Sort(in.Variables)
	in.Variables = slices.Compact(in.Variables)
	in.Values = in.valuesIn(vars)
}
