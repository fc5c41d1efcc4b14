package metrics

import (
	"errors"
	"path/filepath"
	"slices"

	"handcar/runner/provenance"
	"handcar/store/files"
)

// originals is what the job began with. A file that holds no dates, and that no logger has announced, is
// known for an old one only by being equal to one of these.
type originals struct {
	// stored are the inputs' files by extension, once they have been needed.
	stored map[string][]files.Content
	// onDisk are the loggers' older files that the latest search saw, by size. They may be no stored input.
	onDisk map[int64][]string
}

var errCopy = errors.New("was left out, since it is a copy of a file that the job began with")

// withoutCopies takes the copies out of what a search has found. They are looked at again by the next, since
// the job may yet write to them, and get their notice only at the end.
func (c *Collector) withoutCopies(found []*loggerFile) []*loggerFile {
	return slices.DeleteFunc(found, func(f *loggerFile) bool {
		if !f.format.Undated || c.loggers.known[f.path] {
			return false
		}
		isCopy, mayBecomeOne := c.compareWithOriginals(f)
		if isNew := c.loggers.lastMissing[f.path].Equal(c.loggers.searchedAt); mayBecomeOne && isNew && !c.loggers.ended {
			return true
		}
		if isCopy && c.loggers.ended {
			f.complain(errCopy)
		}
		return isCopy
	})
}

// compareWithOriginals also reports whether one is larger, of which this may be a copy that is under way.
func (c *Collector) compareWithOriginals(f *loggerFile) (isCopy, mayBecomeOne bool) {
	o, extension := &c.loggers.originals, filepath.Ext(f.path)
	if o.stored == nil {
		o.stored = c.storedInputs()
	}
	var alike []files.Content
	for _, other := range o.stored[extension] {
		if mayBecomeOne = mayBecomeOne || other.Size > f.size; other.Size == f.size {
			alike = append(alike, other)
		}
	}
	for _, path := range o.onDisk[f.size] {
		if other, err := files.Hash(path); err == nil {
			alike = append(alike, other)
		}
	}
	if len(alike) > 0 {
		content, err := files.Hash(f.path)
		isCopy = err == nil && slices.Contains(alike, content)
	}
	return isCopy, mayBecomeOne
}

// storedInputs passes over a list that cannot be read. The job could not have got its files either.
func (c *Collector) storedInputs() map[string][]files.Content {
	byExtension := map[string][]files.Content{".csv": nil, ".yaml": nil}
	pins, _ := provenance.Of(c.config.Job)
	for _, list := range provenance.Lists(c.config.Job, pins) {
		tree, _ := c.reader.Home.Files().Tree(list)
		for _, file := range tree {
			if others, wanted := byExtension[filepath.Ext(file.Path)]; wanted {
				byExtension[filepath.Ext(file.Path)] = append(others, file.Content)
			}
		}
	}
	return byExtension
}
