package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAMirrorHoldsExactlyItsLatestTree(t *testing.T) {
	s, dir := At(t.TempDir()), t.TempDir()
	root := filepath.Join(dir, "root")
	rapid.Check(t, func(t *rapid.T) {
		// The same few names come as files and as folders.
		paths := rapid.SliceOfNDistinct(rapid.StringMatching(`[ab](/[ab]){0,2}`), 0, 2, func(path string) byte { return path[0] })
		var tree Tree
		want := map[string]string{}
		for _, path := range paths.Draw(t, "paths") {
			want[path] = rapid.SampledFrom([]string{"", "one", "two"}).Draw(t, "text")
			content, err := s.Add(strings.NewReader(want[path]))
			require.NoError(t, err)
			tree = append(tree, File{Path: path, Content: content})
		}
		require.NoError(t, s.Mirror(tree, root, filepath.Join(dir, "list")))
		got := map[string]string{}
		require.NoError(t, UnlessMissing(fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(filepath.Join(root, path))
			got[path] = string(text)
			return err
		})))
		require.Equal(t, want, got)
	})
}
