package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Layer is a tree laid out as a folder, for any number of jobs to read and none to write. Unlike the
// store's entries, its files have their own modes and times. It stays for as long as it is held.
//
// Layers lie in layers/SLOT/KEY. Whoever adds or removes one holds the lock of its slot.
type Layer struct {
	Dir  string
	lock *os.File
}

// Release lets the layer be replaced or cleared.
func (l *Layer) Release() { _ = l.lock.Close() } // it was only read

// Remove discards a scratch folder.
func (l *Layer) Remove() error {
	defer l.Release()
	return RemoveTree(l.Dir)
}

// Layer holds the layer with this key, and lays it out from tree if need be. A slot, such as one project's
// data, keeps one layer besides those that are held, and a new layer takes over its unchanged files.
func (s *Store) Layer(slot, key string, tree func() (Tree, error)) (*Layer, error) {
	return s.layer(slot, key, tree, s.copyDated)
}

// LinkedLayer is Layer for files whose modes and times do not matter. It takes no room of its own.
func (s *Store) LinkedLayer(slot string, list Content) (*Layer, error) {
	return s.layer(slot, list.SHA256, func() (Tree, error) { return s.Tree(list) }, func(file File, dest string) error {
		if s.Has(file.Content) && os.Link(s.Path(file.SHA256), dest) == nil {
			return nil
		}
		return s.copyOut(file, dest)
	})
}

func (s *Store) layer(slot, key string, tree func() (Tree, error), place func(File, string) error) (*Layer, error) {
	slotLock, err := s.lockSlot(ContentOf([]byte(slot)).SHA256[:16])
	if err != nil {
		return nil, err
	}
	defer slotLock.Close()
	dir := filepath.Join(slotLock.Name(), ContentOf([]byte(key)).SHA256[:32])
	lock, err := lockFolder(dir, syscall.LOCK_SH)
	if errors.Is(err, fs.ErrNotExist) {
		if err := buildLayer(dir, tree, place); err != nil {
			return nil, err
		}
		if lock, err = lockFolder(dir, syscall.LOCK_SH); err == nil {
			_, _ = clearSlot(slotLock.Name(), false) // gc takes what stays
		}
	}
	return &Layer{dir + "/root", lock}, err
}

// Scratch holds a new, empty folder on the layers' file system.
func (s *Store) Scratch() (*Layer, error) {
	slotLock, err := s.lockSlot("scratch")
	if err != nil {
		return nil, err
	}
	defer slotLock.Close()
	dir, err := os.MkdirTemp(slotLock.Name(), "")
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(dir, syscall.LOCK_SH)
	return &Layer{dir, lock}, err
}

// buildLayer lets a layer appear only whole and on disk, since nothing checks its files afterwards.
func buildLayer(dir string, list func() (Tree, error), place func(File, string) error) error {
	tree, err := list()
	if err != nil {
		return err
	}
	earlier := map[File]string{}
	siblings, _ := os.ReadDir(filepath.Dir(dir)) // they only save copying
	for _, sibling := range siblings {
		var members Tree
		if path := filepath.Join(filepath.Dir(dir), sibling.Name()); filepath.Ext(path) == "" && Load(path+"/list", &members) == nil {
			for _, file := range members {
				earlier[file] = path
			}
		}
	}
	staging := dir + "." + rand.Text()
	err = checkout(tree, staging+"/root", func(i int, dest string) error {
		if layer, found := earlier[tree[i]]; found && os.Link(layer+"/root/"+tree[i].Path, dest) == nil {
			return nil
		}
		return place(tree[i], dest)
	})
	if err == nil {
		err = Save(staging+"/list", tree)
	}
	if err == nil {
		err = SyncTree(staging)
	}
	if err != nil {
		return errors.Join(err, RemoveTree(staging))
	}
	return os.Rename(staging, dir)
}

func (s *Store) lockSlot(name string) (*os.File, error) {
	for dir := filepath.Join(s.dir, "layers", name); ; {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		// gc may remove an empty slot meanwhile.
		if lock, err := lockFolder(dir, syscall.LOCK_EX); !errors.Is(err, fs.ErrNotExist) {
			return lock, err
		}
	}
}

// lockFolder fails with fs.ErrNotExist also if the folder went while its lock was awaited.
func lockFolder(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(folder.Fd()), how)
	}
	held, _ := folder.Stat()
	if now, _ := os.Stat(dir); err == nil && !os.SameFile(held, now) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// clearSlot removes what nobody holds, and returns its size if asked for that only.
func clearSlot(slot string, onlyMeasure bool) (size int64, err error) {
	layers, err := os.ReadDir(slot)
	for _, layer := range layers {
		dir := filepath.Join(slot, layer.Name())
		lock, lockErr := lockFolder(dir, syscall.LOCK_EX|syscall.LOCK_NB)
		if lockErr != nil {
			continue
		}
		if onlyMeasure {
			_ = walkFiles(dir, func(_ string, info fs.FileInfo) error { // a folder that cannot be read is the kernel's, and empty
				if info.Mode().IsRegular() {
					size += info.Size()
				}
				return nil
			})
		} else {
			// Under another name, what a kill leaves is never taken for a layer.
			trash := filepath.Join(slot, "old."+rand.Text())
			err = errors.Join(err, os.Rename(dir, trash), RemoveTree(trash))
		}
		err = errors.Join(err, lock.Close())
	}
	return size, err
}

// clearLayers removes the layers that no job holds, and returns their size.
func (s *Store) clearLayers(dryRun bool) (freed int64, err error) {
	slots, err := os.ReadDir(filepath.Join(s.dir, "layers"))
	err = UnlessMissing(err)
	for _, slot := range slots {
		lock, lockErr := lockFolder(filepath.Join(s.dir, "layers", slot.Name()), syscall.LOCK_EX|syscall.LOCK_NB)
		if lockErr != nil {
			continue
		}
		size, clearErr := clearSlot(lock.Name(), true)
		if clearErr == nil && !dryRun {
			_, clearErr = clearSlot(lock.Name(), false)
			_ = os.Remove(lock.Name()) // it stays while it holds a layer
		}
		freed, err = freed+size, errors.Join(err, clearErr, lock.Close())
	}
	return freed, err
}
