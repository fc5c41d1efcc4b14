package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReplacementShowsOnlyOnceCommitted(t *testing.T) {
	for _, begin := range []func(string, fs.FileMode) (*Replacement, error){Replace, replaceByName} {
		path := filepath.Join(t.TempDir(), "file")
		for _, step := range []struct{ writes, leaves string }{{"first", "first"}, {"dropped", "first"}, {"second", "second"}} {
			file, err := begin(path, 0o644)
			require.NoError(t, err)
			_, err = file.WriteString(step.writes)
			require.NoError(t, err)
			if step.writes == step.leaves {
				require.NoError(t, file.Commit())
			}
			file.Discard()
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, step.leaves, string(content))
			entries, err := os.ReadDir(filepath.Dir(path))
			require.NoError(t, err)
			assert.Len(t, entries, 1)
		}
	}
}

func TestANamedReplacementClearsUpAfterKilledOnesOnly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	var begun [3]*Replacement
	for i := range begun {
		var err error
		begun[i], err = replaceByName(path, 0o644)
		require.NoError(t, err)
		defer begun[i].Discard()
		require.NoError(t, os.Chtimes(begun[i].partial, time.Time{}, time.Now().Add(-time.Hour)))
		if i == 1 {
			require.NoError(t, begun[i].Close())
		}
	}
	assert.FileExists(t, begun[0].partial)
	assert.NoFileExists(t, begun[1].partial)
}
