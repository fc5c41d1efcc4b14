package layout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"handcar/store"
	"handcar/store/files"
)

// A placement records how a part's folder stood before the job ran.
type placement struct {
	// Stamps has each file and link that was put there. Any other file is the job's.
	Stamps map[string]files.Stamp
	// Mounted means that the bulk is the layer in the folder Layer. Trimmed lists the copies of bulk that were removed.
	Mounted bool
	Layer   string
	Trimmed []string
	// Viewed lists the folders of originals that are mounted. Live means that some original is read in place.
	Viewed []string
	Live   bool

	// Inode is that of the job's private folder. Another one means that the home has been copied, which has
	// given every file another inode and change time.
	Inode  uint64
	copied bool

	// released is set for a working copy that an early release made.
	released *releasedPlacement
}

func placementFile(dir store.JobDir, part string) string {
	return dir.Private("placed-" + filepath.Base(part))
}

func hasPlacement(dir store.JobDir, part string) bool {
	_, err := os.Stat(placementFile(dir, part))
	if err != nil && part == Code {
		_, err = os.Stat(releasedFile(dir))
	}
	return err == nil
}

func loadPlacement(dir store.JobDir, part string) (p placement, err error) {
	err = files.Load(placementFile(dir, part), &p)
	if errors.Is(err, fs.ErrNotExist) && part == Code {
		p.released = &releasedPlacement{}
		err = files.Load(releasedFile(dir), p.released)
		p.Stamps = p.released.Stamps
	}
	p.copied = p.Inode != privateInode(dir)
	if p.Stamps == nil {
		p.Stamps = map[string]files.Stamp{}
	}
	return p, err
}

func privateInode(dir store.JobDir) uint64 {
	info, err := os.Stat(dir.Private(""))
	if err != nil {
		return 0
	}
	return files.StampOf(info).Inode
}

func (p *placement) save(dir store.JobDir, part string) error {
	p.Inode = privateInode(dir)
	return files.Save(placementFile(dir, part), p)
}

func (p *placement) saveDurably(dir store.JobDir, part string) error {
	if err := p.save(dir, part); err != nil {
		return err
	}
	return files.Sync(placementFile(dir, part), dir.Private(""))
}

func (p *placement) stampAll(tree files.Tree, stamps []files.Stamp) {
	for i, file := range tree {
		if !file.IsFolder() {
			p.Stamps[file.Path] = stamps[i]
		}
	}
}

func (p *placement) backdate(dir, file string, modified int64) error {
	if err := files.Backdate(dir+"/"+file, modified); err != nil {
		return err
	}
	info, err := os.Lstat(dir + "/" + file)
	if err == nil {
		p.stamp(file, info)
	}
	return err
}

// stamp leaves out the change time of a hard link, which moves whenever another job links the same file.
func (p *placement) stamp(file string, info fs.FileInfo) {
	stamp := files.StampOf(info)
	if info.Sys().(*syscall.Stat_t).Nlink > 1 {
		stamp.Changed = 0
	}
	p.Stamps[file] = stamp
}

// untouched does not compare sizes. Every write moves the times, so only a power cut changes a size alone.
func (p *placement) untouched(file string, info fs.FileInfo) bool {
	was, placed := p.Stamps[file]
	now := files.StampOf(info)
	if p.copied {
		return placed && now.Size == was.Size && now.Modified == was.Modified
	}
	return placed && now.Inode == was.Inode && now.Modified == was.Modified && (was.Changed == 0 || now.Changed == was.Changed)
}

// isOfLayer is true only for a caller inside the job's mounts, such as a handcar command that the job runs.
func (p *placement) isOfLayer(file string, info fs.FileInfo) bool {
	if !p.Mounted {
		return false
	}
	lower, err := os.Lstat(p.Layer + "/" + file)
	return err == nil && files.StampOf(lower) == files.StampOf(info)
}

// Adopt takes what a part's folder now holds for its inputs, as after a command has fetched them.
func Adopt(dir store.JobDir, part string) error {
	p := placement{Stamps: map[string]files.Stamp{}}
	walk(filepath.Join(string(dir), part), p.stamp)
	return p.save(dir, part)
}

// AdoptTree is Adopt for just the files of a tree, beside which an earlier attempt may have written.
func AdoptTree(dir store.JobDir, part string, tree files.Tree) error {
	p := placement{Stamps: make(map[string]files.Stamp, len(tree))}
	for _, file := range tree {
		if info, err := os.Lstat(filepath.Join(string(dir), part, file.Path)); err == nil {
			p.stamp(file.Path, info)
		}
	}
	return p.save(dir, part)
}

// Leave makes the folder of a part that has no inputs, so that all that it comes to hold is the job's.
// Its record is an empty file.
func Leave(dir store.JobDir, part string) error {
	if err := os.MkdirAll(filepath.Join(string(dir), part), 0o755); err != nil || hasPlacement(dir, part) {
		return err
	}
	return files.WriteNew(placementFile(dir, part), nil, 0o600)
}

// Restamp takes these files of the working copy, by their absolute paths, for inputs, as after a build has made them.
func (f *Folder) Restamp(paths []string) error {
	i := slices.IndexFunc(f.parts, func(part *laidPart) bool { return part.isProject() })
	if len(paths) == 0 || i < 0 {
		return nil
	}
	part := f.parts[i]
	for _, path := range paths {
		file, inside := files.Within(f.path(part.Dir), path)
		if info, err := os.Lstat(path); err == nil && inside {
			part.stamp(file, info)
		}
	}
	return part.saveDurably(f.dir, part.Dir)
}
