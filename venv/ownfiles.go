package venv

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"handcar/store/files"
)

// OwnFiles lists the stored files of a record that may be the user's own, for an export to search: the
// lock, the requirements, the wheels that were local or built here, the sources of local packages,
// and what the builds of the project's own packages gave.
func (c *Cache) OwnFiles(rec Record) (files.Tree, error) {
	needs, err := c.Needs(rec)
	if err != nil {
		return nil, err
	}
	recorded, err := c.storedRecipe(needs)
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(needs, func(file files.File) bool {
		return file.Path == uvPath || file.Path == keptPath || path.Dir(file.Path) == sourcesDir
	})
	for _, file := range recorded.Frozen {
		own = append(own, files.File{Path: sourceName(file), Content: file.Content})
	}
	return own, nil
}

// sourceName names a source, which is stored under its hash, by its own path.
func sourceName(file files.File) string {
	return path.Join(sourcesDir, strings.TrimPrefix(path.Clean("/"+file.Path), "/"))
}

// WithoutSources returns a record that lacks some sources, named as by OwnFiles. Its wheels stay the same.
// If a package's build gave such a file, the record has no builds, and a rerun makes them again.
func (c *Cache) WithoutSources(rec Record, drop func(name string) bool) (Record, error) {
	built, err := c.BuildFiles(rec)
	if slices.ContainsFunc(built, func(file files.File) bool { return drop(file.Path) }) {
		rec.Local = slices.Clone(rec.Local)
		for i := range rec.Local {
			rec.Local[i].Built = files.Content{}
		}
	}
	if err != nil || rec.Kept == (files.Content{}) {
		return rec, err
	}
	kept, err := c.store.Tree(rec.Kept)
	if err != nil {
		return rec, err
	}
	recorded, err := c.storedRecipe(kept)
	if err != nil {
		return rec, err
	}
	before := len(recorded.Frozen)
	recorded.Frozen = slices.DeleteFunc(recorded.Frozen, func(file files.File) bool { return drop(sourceName(file)) })
	if len(recorded.Frozen) == before {
		return rec, nil
	}
	needed := map[files.Content]bool{}
	for _, file := range recorded.Frozen {
		needed[file.Content] = true
	}
	kept = slices.DeleteFunc(kept, func(file files.File) bool {
		return file.Path == recipePath || path.Dir(file.Path) == sourcesDir && !needed[file.Content]
	})
	text, err := json.Marshal(recorded)
	if err != nil {
		return rec, err
	}
	content, err := c.store.Add(bytes.NewReader(text))
	if err != nil {
		return rec, err
	}
	rec.Kept, err = c.store.AddTree(append(kept, files.File{Path: recipePath, Content: content}))
	return rec, err
}
