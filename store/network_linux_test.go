package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNetworkFileSystemsAreToldFromLocalOnes(t *testing.T) {
	for _, shared := range []unix.Statfs_t{{Type: unix.NFS_SUPER_MAGIC}, {Type: unix.CEPH_SUPER_MAGIC}, {Type: unix.FUSE_SUPER_MAGIC}} {
		assert.True(t, onNetwork(&shared), "%#x", shared.Type)
	}
	for _, local := range []unix.Statfs_t{{Type: unix.EXT4_SUPER_MAGIC}, {Type: unix.TMPFS_MAGIC}, {Type: unix.OVERLAYFS_SUPER_MAGIC}} {
		assert.False(t, onNetwork(&local), "%#x", local.Type)
	}
}

func TestAHostsHomeLeadsBackToTheSharedFolder(t *testing.T) {
	shared, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Setenv("HANDCAR_HOME", shared)
	for _, host := range []string{"left", "right"} {
		s, err := Open(Home(filepath.Join(shared, "hosts", host)))
		require.NoError(t, err)
		assert.Equal(t, shared, s.Home.Root())
		require.NoError(t, s.Close())
	}
	entries, err := os.ReadDir(shared)
	require.NoError(t, err)
	assert.Len(t, entries, 1, "a host writes nothing outside its own folder")
}
