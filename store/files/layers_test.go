package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func storedTree(t *testing.T, s *Store, pairs ...string) (tree Tree) {
	for i := 0; i < len(pairs); i += 2 {
		content, err := s.Add(strings.NewReader(pairs[i+1]))
		require.NoError(t, err)
		tree = append(tree, File{Path: pairs[i], Content: content, Modified: 1e18})
	}
	return tree
}

func TestALayerStaysWhileHeldAndItsSuccessorTakesOverUnchangedFiles(t *testing.T) {
	s := At(t.TempDir())
	hold := func(key string, pairs ...string) *Layer {
		layer, err := s.Layer("slot", key, func() (Tree, error) { return storedTree(t, s, pairs...), nil })
		require.NoError(t, err)
		return layer
	}
	stat := func(path string) os.FileInfo {
		info, err := os.Stat(path)
		require.NoError(t, err)
		return info
	}
	clear := func() int64 {
		freed, err := s.ClearStale(time.Time{}, time.Time{}, false)
		require.NoError(t, err)
		return freed
	}
	first := hold("1", "d/same", "same", "d/edited", "one")
	second := hold("2", "d/same", "same", "d/edited", "two")
	assert.True(t, os.SameFile(stat(first.Dir+"/d/same"), stat(second.Dir+"/d/same")))
	assert.False(t, os.SameFile(stat(first.Dir+"/d/same"), stat(s.Path(ContentOf([]byte("same")).SHA256))))
	assert.EqualValues(t, 1e18, stat(second.Dir+"/d/edited").ModTime().UnixNano())
	assert.Zero(t, clear())
	assert.FileExists(t, first.Dir+"/d/edited")

	first.Release()
	again := hold("2")
	assert.FileExists(t, again.Dir+"/d/edited", "a layer that exists is not laid out again")
	third := hold("3", "other", "other")
	assert.NoDirExists(t, first.Dir)
	for _, layer := range []*Layer{second, again, third} {
		layer.Release()
	}
	assert.Positive(t, clear())
	slots, err := os.ReadDir(filepath.Join(s.Dir(), "layers"))
	require.NoError(t, err)
	assert.Empty(t, slots)
}

func TestAWriteToADownloadNeverHarmsAUsersFileWithTheSameBytes(t *testing.T) {
	s, own := At(t.TempDir()), filepath.Join(t.TempDir(), "config.json")
	download, before, after := storedTree(t, s, "config.json", "same"), t.TempDir(), t.TempDir()
	_, err := s.Share(download, before)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(own, []byte("same"), 0o644))
	info, err := os.Stat(own)
	require.NoError(t, err)
	frozen, err := s.Freeze(filepath.Dir(own), []Found{{Path: "config.json", Info: info}})
	require.NoError(t, err)
	_, err = s.AddTree(frozen)
	require.NoError(t, err)
	_, err = s.Share(download, after)
	require.NoError(t, err)

	for _, dir := range []string{before, after} {
		require.NoError(t, os.Chmod(dir+"/config.json", 0o644))
		require.NoError(t, os.WriteFile(dir+"/config.json", []byte("forced"), 0o644))
	}
	assert.NoError(t, s.Verify(frozen[0].SHA256))
}

func TestTheBudgetGoesToTheSmallestFilesOfAllLists(t *testing.T) {
	dir := t.TempDir()
	sized := func(size int) Found {
		require.NoError(t, os.WriteFile(dir+"/f", make([]byte, size), 0o644))
		info, err := os.Stat(dir + "/f")
		require.NoError(t, err)
		return Found{Info: info}
	}
	project, dataset := []Found{sized(5), sized(6), sized(1)}, []Found{sized(3), sized(4)}
	assert.EqualValues(t, 3, Fit(11, project, dataset))
	var over []int64
	for _, r := range OverBudget(append(project, dataset...)) {
		over = append(over, r.Size)
	}
	assert.Equal(t, []int64{5, 6}, over)
	assert.Zero(t, Fit(19, project, dataset))
	assert.Empty(t, OverBudget(append(project, dataset...)))

	project[0].Source = "in both"
	dataset = project[:1:1]
	assert.Zero(t, Fit(12, project, slices.Clone(dataset)))
	assert.Empty(t, OverBudget(project))
}
