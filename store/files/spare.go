package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Copying thousands of small files is most of a warm job's start. So while one job runs, a spare copy of its
// files can be made for the next, which takes it by rename and copies only what differs. No job has ever
// had a spare, and one is never needed: gc clears them with the layers.

// LeastSpareFiles is the count of small files from which a spare pays.
const LeastSpareFiles = 500

// These bound a spare, since a job that ends at once waits for it.
const mostSpareFiles, mostSpareBytes = 10_000, 64 << 20

// spareList says how a spare was left. It has the folders too, whose stamps move when a file is added.
type spareList struct {
	// Boot tells whether the files, which are not flushed, may have been through a power cut.
	Boot    string
	Members Tree
	Stamps  []Stamp
}

// spareSlot is named by the folder that holds all of the tree, which for a working copy is its project's path.
func spareSlot(tree Tree) string {
	top := tree[0].folder() + "/"
	for _, file := range tree {
		for top != "./" && !strings.HasPrefix(file.Path, top) {
			top = path.Dir(top[:len(top)-1]) + "/"
		}
	}
	return "spare-" + ContentOf([]byte(top)).SHA256[:16]
}

// MakeSpare copies the tree's small files ahead, if they are many, for a later CopyStamped of much the same tree.
func (s *Store) MakeSpare(tree Tree) error {
	var size int64
	small := slices.DeleteFunc(slices.Clone(tree), func(file File) bool {
		if file.Symlink != "" || file.IsFolder() || file.Size > smallFile {
			return true
		}
		size += file.Size
		return size > mostSpareBytes
	})
	if len(small) < LeastSpareFiles {
		return nil
	}
	small = small[:min(len(small), mostSpareFiles)]
	slot, err := s.lockSlot(spareSlot(tree))
	if err != nil {
		return err
	}
	defer slot.Close()
	dir := filepath.Join(slot.Name(), "spare")
	if err := RemoveTree(dir); err != nil {
		return err
	}
	list := spareList{Boot: BootID(), Members: small}
	list.Stamps, err = s.copyStamped(small, dir+"/root", make([]Stamp, len(small)))
	folders, _ := small.folders() // the copy has checked them
	for _, folder := range append(folders, ".") {
		// An old time makes even a change within this tick of the clock show.
		err = errors.Join(err, Backdate(dir+"/root/"+folder, time.Now().UnixNano()))
		stamp, statErr := stampAt(dir + "/root/" + folder)
		list.Members, list.Stamps, err = append(list.Members, File{Path: folder + "/"}), append(list.Stamps, stamp), errors.Join(err, statErr)
	}
	if err != nil {
		return errors.Join(err, RemoveTree(dir))
	}
	return Save(dir+"/list", list)
}

// takeSpare makes dir out of a spare, if there is one that suits. It returns the stamps of the tree's files
// that are then in place, and zero for the others.
func (s *Store) takeSpare(tree Tree, dir string) ([]Stamp, error) {
	stamps := make([]Stamp, len(tree))
	if len(tree) < LeastSpareFiles {
		return stamps, nil
	}
	slot, err := lockFolder(filepath.Join(s.dir, "layers", spareSlot(tree)), syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil {
		return stamps, nil
	}
	defer slot.Close()
	var list spareList
	spare := filepath.Join(slot.Name(), "spare")
	if Load(spare+"/list", &list) != nil || !list.describes(spare+"/root") {
		return stamps, nil
	}
	surplus := make(map[File]Stamp, len(list.Members))
	for i, file := range list.Members {
		if !file.IsFolder() {
			surplus[file] = list.Stamps[i]
		}
	}
	kept, count := make([]Stamp, len(tree)), len(surplus)
	for i, file := range tree {
		kept[i] = surplus[file]
		delete(surplus, file)
	}
	// Removing a file costs as much as copying one.
	if 2*len(surplus) > count || !takeFolder(spare+"/root", dir) {
		return stamps, nil
	}
	_ = RemoveTree(spare) // the list alone describes nothing
	for file := range surplus {
		if err := os.Remove(dir + "/" + file.Path); err != nil {
			return nil, err
		}
		removeEmpty(dir, file.folder())
	}
	return kept, nil
}

func (l spareList) describes(root string) bool {
	return l.Boot == BootID() && InParallel(len(l.Members), func(i int) error {
		if stamp, err := stampAt(root + "/" + l.Members[i].Path); err != nil || stamp != l.Stamps[i] {
			return fs.ErrInvalid
		}
		return nil
	}) == nil
}

// takeFolder renames a folder to dir, which must not exist, unless it was made under another umask.
func takeFolder(from, dir string) bool {
	made, err := os.Lstat(from)
	if err != nil || os.Mkdir(dir, 0o755) != nil {
		return false
	}
	fresh, err := os.Lstat(dir)
	return err == nil && fresh.Mode() == made.Mode() && syscall.Rename(from, dir) == nil
}

// removeEmpty removes a path under dir, and the folders above it, as far as they are empty.
func removeEmpty(dir, folder string) {
	for folder != "." && os.Remove(filepath.Join(dir, folder)) == nil {
		folder = path.Dir(folder)
	}
}

func stampAt(path string) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	return StampOf(info), nil
}
