// Package mount gives a job's processes copy-on-write views of folders, which nobody else sees.
//
// A view is a Linux overlay in a mount namespace of the job's own. It is mounted on the very folder that
// takes its writes. So inside the namespace that folder also shows the files of the lower folders, and
// outside it holds just what was put there or written. The mounts go with the last process that uses
// them, so a kill leaves nothing to unmount.
//
// An ordinary user needs a user namespace for this, which many hosts forbid. Ask Works first.
package mount

import (
	"errors"
	"os"
	"path/filepath"

	"handcar/store/files"
)

// Overlay shows the files of the Lower folders in Dir, which takes all writes.
type Overlay struct {
	Dir   string
	Lower []string
	// Except lists folders in Dir that stay uncovered. Pipes and locks in an overlay are not those that others see.
	Except []string
}

// Namespace holds mounted overlays.
type Namespace struct {
	// handles keep the namespaces alive, in the order in which a process joins them.
	handles []*os.File
	// scratch holds the folders in which the kernel prepares copies.
	scratch *files.Layer
}

// Start mounts the overlays in order. Their Dirs must lie on the store's file system.
func Start(store *files.Store, overlays []Overlay) (*Namespace, error) {
	scratch, err := store.Scratch()
	if err != nil {
		return nil, err
	}
	n := &Namespace{scratch: scratch}
	if n.handles, err = mountAll(request{Overlays: overlays, Scratch: scratch.Dir}); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Close lets the mounts go once their last process has ended.
func (n *Namespace) Close() (err error) {
	for _, handle := range n.handles {
		err = errors.Join(err, handle.Close())
	}
	return errors.Join(err, n.scratch.Remove())
}

// Works tries whether this user can mount a view of each of the folders here.
func Works(store *files.Store, lower ...string) bool {
	scratch, err := store.Scratch()
	if err != nil {
		return false
	}
	n := &Namespace{scratch: scratch}
	trial := request{Scratch: scratch.Dir, Trial: true}
	if len(lower) == 0 {
		lower = []string{filepath.Join(scratch.Dir, "lower")}
		err = os.Mkdir(lower[0], 0o700)
	}
	for _, folder := range lower {
		dir, tempErr := os.MkdirTemp(scratch.Dir, "upper-")
		trial.Overlays, err = append(trial.Overlays, Overlay{Dir: dir, Lower: []string{folder}}), errors.Join(err, tempErr)
	}
	if err == nil {
		n.handles, err = mountAll(trial)
	}
	_ = n.Close() // gc removes what stays
	return err == nil
}

// request is what the process that mounts is told.
type request struct {
	Overlays []Overlay
	Scratch  string
	// Trial mounts are thrown away, so nothing of them is flushed to disk.
	Trial bool
}
