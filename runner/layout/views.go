package layout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sys/unix"

	"handcar/runner/mount"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// A view is how a job reads a file that is not stored, without a way to write to the original.
type view int

const (
	noView view = iota
	// byClone is a copy that takes no room.
	byClone
	// byMount is a link into a copy-on-write mount of the original's folder.
	byMount
	// byLink is a link to an original that the user can neither write to nor make writable.
	byLink
)

// mostMounts bounds the folders that are mounted for one part.
const mostMounts = 64

// A group is the references whose originals lie in one folder tree of one file system.
type group struct {
	folder     string
	references []files.Reference
	view       view
}

// groupsOf chooses a view for each file. It fails if a fingerprint no longer holds.
func (h *Host) groupsOf(references []files.Reference) (groups []group, err error) {
	type tree struct {
		root   string
		device any
	}
	byTree := map[tree]int{}
	var outdated OutdatedError
	for _, r := range references {
		info, err := os.Stat(r.Source)
		if r.Shared {
			continue
		}
		if err != nil || !r.Matches(info) {
			outdated = append(outdated, r.Source)
			continue
		}
		key := tree{rootOf(r), info.Sys().(*syscall.Stat_t).Dev}
		i, known := byTree[key]
		if !known {
			i, byTree[key] = len(groups), len(groups)
			groups = append(groups, group{folder: filepath.Dir(r.Source)})
		}
		for groups[i].folder != "/" && !strings.HasPrefix(r.Source, groups[i].folder+"/") {
			groups[i].folder = filepath.Dir(groups[i].folder)
		}
		groups[i].references = append(groups[i].references, r)
	}
	if len(outdated) > 0 {
		return nil, outdated
	}
	for i := range groups {
		switch g := &groups[i]; {
		case h.clones(g.references[0].Source):
			g.view = byClone
		case i < mostMounts && h.mounts(g.folder):
			g.view = byMount
		case !slices.ContainsFunc(g.references, writable):
			g.view = byLink
		}
	}
	return groups, nil
}

// rootOf strips from the original's folder the names that it shares with its place among the inputs. What
// remains is the same for all the files of a dataset, or of a linked folder.
func rootOf(r files.Reference) string {
	source, place := filepath.Dir(r.Source), filepath.Dir(r.Path)
	for place != "." && filepath.Base(source) == filepath.Base(place) {
		source, place = filepath.Dir(source), filepath.Dir(place)
	}
	return source
}

// writable is also true for a read-only file of the user's own, whose mode a job could change.
func writable(r files.Reference) bool {
	var stat unix.Stat_t
	var volume unix.Statfs_t
	if unix.Access(r.Source, unix.W_OK) == nil || unix.Stat(r.Source, &stat) != nil {
		return true
	}
	const readOnly = 1 // the flag has another name on each system
	return int(stat.Uid) == os.Geteuid() && (unix.Statfs(r.Source, &volume) != nil || volume.Flags&readOnly == 0)
}

// CheckViews refuses the references that this host could only give a job in a way that lets it write to them.
func (h *Host) CheckViews(references []files.Reference) error {
	groups, err := h.groupsOf(references)
	if err != nil {
		return err
	}
	return refuseUnviewable(groups)
}

func refuseUnviewable(groups []group) error {
	sizes := map[string]int64{}
	var count int
	var total int64
	for _, g := range groups {
		if g.view != noView {
			continue
		}
		exposed := slices.DeleteFunc(slices.Clone(g.references), func(r files.Reference) bool { return !writable(r) })
		for _, r := range exposed {
			name := r.Source
			if len(exposed) > spec.MostNamed {
				first, _, _ := strings.Cut(strings.TrimPrefix(r.Source, g.folder+"/"), "/")
				name = filepath.Join(g.folder, first)
			}
			sizes[name], count, total = sizes[name]+r.Size, count+1, total+r.Size
		}
	}
	if count == 0 {
		return nil
	}
	return spec.Invalid("%s (%s) cannot be stored within the input budget, and this host has no clones or private mounts that would keep "+
		"a job from writing to the originals: %s. Leave them out with --exclude PATH, or give the job the live files, writes included, with --share PATH; "+
		"both can stand in [tool.handcar]. Or raise the budget with `handcar config set input-budget SIZE`",
		english.Plural(count, "file", ""), humanize.IBytes(uint64(total)), Heaviest(sizes))
}

// Heaviest names the largest few of some files or folders, with their sizes.
func Heaviest(sizes map[string]int64) string {
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), strings.Compare(a, b)) })
	named := names[:min(len(names), spec.MostNamed)]
	for i, name := range named {
		named[i] = fmt.Sprintf("%s (%s)", name, humanize.IBytes(uint64(sizes[name])))
	}
	return spec.SomeOf(named, len(sizes))
}

// viewsDir holds a folder for each mount of originals, with what the job has written through it.
func viewsDir(dir store.JobDir) string { return filepath.Join(string(dir), "originals") }

// viewDir ends in the folder's own path, so that a relative path from a resolved link stays in the job's folder.
func viewDir(dir store.JobDir, part, folder string) string {
	return filepath.Join(viewsDir(dir), files.ContentOf([]byte(part + folder)).SHA256[:8], folder)
}

func uniqueViews(views []mount.Overlay) []mount.Overlay {
	slices.SortFunc(views, func(a, b mount.Overlay) int { return strings.Compare(a.Dir, b.Dir) })
	return slices.CompactFunc(views, func(a, b mount.Overlay) bool { return a.Dir == b.Dir })
}

// placeViews puts references of the part into dest, whose folders exist.
func (f *Folder) placeViews(part *laidPart, references []files.Reference, dest string) error {
	groups, err := f.host.groupsOf(references)
	if err != nil {
		return err
	}
	if err := refuseUnviewable(groups); err != nil {
		return err
	}
	for _, g := range groups {
		if err := f.placeGroup(part, g, dest); err != nil {
			return err
		}
	}
	for _, r := range references {
		if !r.Shared {
			continue
		}
		if r.Path == "." {
			err = os.Remove(dest)
		}
		if err = errors.Join(err, os.Symlink(r.Source, filepath.Join(dest, r.Path))); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) placeGroup(part *laidPart, g group, dest string) error {
	var copied, linked []files.Reference
	for _, r := range g.references {
		if g.view == byClone || part.Essential != nil && part.Essential(files.File{Path: r.Path, Executable: isProgram(r.Source)}) {
			copied = append(copied, r)
		} else {
			linked = append(linked, r)
		}
	}
	if err := part.copyOriginals(copied, dest); err != nil || len(linked) == 0 {
		return err
	}
	part.Live = true
	through := g.folder
	if g.view == byMount {
		part.Viewed, through = append(part.Viewed, g.folder), viewDir(f.dir, part.Dir, g.folder)
		if err := errors.Join(os.MkdirAll(through, 0o755), f.linkBack(part, g.folder, linked)); err != nil {
			return err
		}
	}
	return files.InParallel(len(linked), func(i int) error {
		r := linked[i]
		return os.Symlink(through+placedMark+strings.TrimPrefix(r.Source, strings.TrimSuffix(g.folder, "/")+"/"), dest+"/"+r.Path)
	})
}

// copyOriginals clones where it can. It checks the fingerprints last, so a copy is whole and as at submit.
func (p *laidPart) copyOriginals(references []files.Reference, dest string) error {
	for _, r := range references {
		info, err := os.Stat(r.Source)
		if err == nil {
			err = files.CopyFile(r.Source, dest+"/"+r.Path, info.Mode().Perm()|0o600)
		}
		if err != nil {
			return fmt.Errorf("copy %s: %w", r.Source, err)
		}
		if err := p.backdate(dest, r.Path, r.Modified); err != nil {
			return err
		}
	}
	return checkFingerprints(references)
}

// isProgram does not go by the mode alone, which some disks give to every file.
func isProgram(path string) bool {
	if unix.Access(path, unix.X_OK) != nil {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 4)
	_, _ = file.Read(head) // a file that cannot be read is none
	return string(head[:2]) == "#!" || string(head) == "\x7fELF"
}
