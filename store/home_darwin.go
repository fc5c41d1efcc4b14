package store

import "golang.org/x/sys/unix"

func onNetwork(volume *unix.Statfs_t) bool { return volume.Flags&unix.MNT_LOCAL == 0 }
