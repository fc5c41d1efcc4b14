package gpu_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/gpu"
	"handcar/runner/gpu/gputest"
)

func claim(t *testing.T, device gpu.Device, home string) *os.File {
	t.Helper()
	file, ok, err := gpu.Claim(device, home)
	require.NoError(t, err)
	require.Equal(t, ok, file != nil)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestOneHomesJobsShareADeviceThatAnotherHomeCannotTake(t *testing.T) {
	devices, home := gputest.New(t, 2).Devices, t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(home, link))
	first, second := claim(t, devices[0], home), claim(t, devices[0], link)
	assert.NotNil(t, claim(t, devices[1], "/other"))

	require.NoError(t, first.Close())
	assert.Nil(t, claim(t, devices[0], "/other"))
	require.NoError(t, second.Close())
	assert.NotNil(t, claim(t, devices[0], "/other"))
}

func TestAClaimFollowsItsDescriptorAndEndsWithAKill(t *testing.T) {
	device := gputest.New(t, 1).Devices[0]
	supervisor := exec.CommandContext(t.Context(), "sleep", "600")
	supervisor.ExtraFiles = []*os.File{claim(t, device, "/home")}
	require.NoError(t, supervisor.Start())
	require.NoError(t, supervisor.ExtraFiles[0].Close())
	assert.Nil(t, claim(t, device, "/other"))

	require.NoError(t, supervisor.Process.Kill())
	require.Error(t, supervisor.Wait())
	assert.NotNil(t, claim(t, device, "/other"))
}

func TestHomesThatArriveTogetherNeverBothSucceed(t *testing.T) {
	for _, device := range gputest.New(t, 50).Devices {
		var winners atomic.Int32
		var homes sync.WaitGroup
		for home := range 8 {
			homes.Go(func() {
				if claim(t, device, "/home/"+strconv.Itoa(home)) != nil {
					winners.Add(1)
				}
			})
		}
		homes.Wait()
		assert.LessOrEqual(t, winners.Load(), int32(1))
	}
}

func TestOtherUsersCanReadAClaimWhateverTheUmask(t *testing.T) {
	device := gputest.New(t, 1).Devices[0]
	defer syscall.Umask(syscall.Umask(0o077))
	info, err := claim(t, device, "/home").Stat()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o444), info.Mode())
}

func TestAConfiguredOnlyDeviceNeedsNoClaim(t *testing.T) {
	file, ok, err := gpu.Claim(gpu.Device{Index: 3}, "/home")
	require.NoError(t, err)
	assert.True(t, ok)
	assert.Nil(t, file)
}
