package layout

import (
	"sync"

	"handcar/runner/mount"
	"handcar/store/files"
)

// Host finds out which ways of giving a job its files this machine offers. It goes by trying them, since
// that depends on the kernel, the file systems, the user and any container around them.
type Host struct {
	store       *files.Store
	allowMounts bool
	mountsWork  func() bool
}

// NewHost returns the host of a file store. With allowMounts false, it acts as one that has no mounts.
func NewHost(store *files.Store, allowMounts bool) *Host {
	return &Host{store, allowMounts, sync.OnceValue(func() bool { return allowMounts && mount.Works(store) })}
}

func (h *Host) prefersMount(bulk files.Tree) bool {
	slowToCopy := len(bulk) > manyFiles || bulk.Size() > manyBytes && !h.clones(h.store.Path(bulk[0].SHA256))
	return slowToCopy && h.mountsWork()
}

// clones reports whether the file can be cloned into Handcar's home.
func (h *Host) clones(file string) bool {
	scratch, err := h.store.Scratch()
	if err != nil {
		return false
	}
	err = files.Clone(file, scratch.Dir+"/clone", 0o600)
	_ = scratch.Remove() // gc removes what stays
	return err == nil
}

func (h *Host) mounts(folder string) bool { return h.allowMounts && mount.Works(h.store, folder) }
