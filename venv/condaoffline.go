package venv

import (
	"fmt"
	"path/filepath"

	"handcar/store/files"
	"handcar/venv/conda"
)

func (c *Cache) storedArchive(next conda.Package) (files.File, bool) {
	content := files.Content{SHA256: next.SHA256, Size: stampOf(c.store.Path(next.SHA256)).Size}
	return files.File{Path: filepath.Join(condaDir, next.Filename()), Content: content}, c.has(content)
}

func (c *Cache) condaDownloaded(next conda.Package) bool {
	// Newer releases of mamba keep a folder for each host, channel and platform.
	return len(matching(filepath.Join(c.tools, condaDownloadsDir), []string{next.Stem(), "*/*/*/*/" + next.Stem()})) > 0
}

// condaArchives puts the archives of the conda lock among needs into the file store.
func (c *Cache) condaArchives(needs files.Tree, download func(address, sum string) (files.Content, error)) (tree files.Tree, err error) {
	lock, _ := c.condaLockIn(needs) // most records have none
	for _, next := range lock.Packages {
		archive, stored := c.storedArchive(next)
		if !stored {
			if archive.Content, err = download(next.URL, next.SHA256); err != nil {
				return nil, fmt.Errorf("fetching the conda package %s: %s", next.Stem(), variables{}.hide(err.Error()))
			}
		}
		tree = append(tree, archive)
	}
	return tree, nil
}

func (c *Cache) missingConda(plan Plan) (missing []string) {
	if plan.Recipe.Conda == nil {
		return nil
	}
	lock, settled := c.settledConda(plan)
	if !settled {
		return []string{"the conda packages of " + plan.Recipe.Conda.File}
	}
	for _, next := range lock.Packages {
		if _, stored := c.storedArchive(next); !stored && !c.condaDownloaded(next) {
			missing = append(missing, "conda package "+next.Stem())
		}
	}
	return missing
}

// CondaSums returns the hashes of the conda packages that a record's stored tree locks, which an export adds under conda/.
func CondaSums(store *files.Store, kept files.Content) (sums []string, err error) {
	tree, err := store.Tree(kept)
	lock, _ := (&Cache{store: store}).condaLockIn(tree) // most records have none
	for _, next := range lock.Packages {
		sums = append(sums, next.SHA256)
	}
	return sums, err
}
