package outputs

import (
	"maps"
	"os"
	"path/filepath"

	"handcar/store/files"
)

const copiedTopic = "outputs copied out"

// Copied has the files that `cp` wrote, by real path, with their times. By it, --from tells an earlier
// job's results in a project from the user's own files.
type Copied map[string]int64

// RecallCopied returns what NoteCopied has noted.
func RecallCopied(store *files.Store) Copied {
	copied := Copied{}
	store.Recall(copiedTopic, &copied)
	return copied
}

// NoteCopied notes outputs that were copied into a folder, and forgets those that have changed or gone.
func NoteCopied(store *files.Store, found []File, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	copied := RecallCopied(store)
	for _, file := range found {
		copied[files.ResolveParent(filepath.Join(dir, file.Path))] = file.Modified.Time().UnixNano()
	}
	maps.DeleteFunc(copied, func(path string, modified int64) bool {
		info, err := os.Stat(path)
		return err != nil || info.ModTime().UnixNano() != modified
	})
	return store.Remember(copiedTopic, copied)
}
