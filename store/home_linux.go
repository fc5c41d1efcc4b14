package store

import "golang.org/x/sys/unix"

// onNetwork goes by the file system's magic number. FUSE counts, since sshfs and many cluster file
// systems appear as that.
func onNetwork(volume *unix.Statfs_t) bool {
	const lustre, gpfs, beegfs, weka = 0x0bd00bd0, 0x47504653, 0x19830326, 0x18031977
	switch uint32(volume.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.SMB_SUPER_MAGIC,
		unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.OCFS2_SUPER_MAGIC,
		unix.FUSE_SUPER_MAGIC, lustre, gpfs, beegfs, weka:
		return true
	}
	return false
}
