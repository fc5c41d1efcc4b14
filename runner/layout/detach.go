package layout

import (
	"handcar/store/files"
)

// detachedPart is what Outdated and Close need of a part, besides its placement.
type detachedPart struct {
	Dir        string
	Bulk       files.Tree
	References []files.Reference
}

// Detach saves what another process needs in order to close a folder that has no mounts.
func (f *Folder) Detach(path string) error {
	f.flushing.Wait()
	var parts []detachedPart
	for _, part := range f.parts {
		parts = append(parts, detachedPart{part.Dir, part.bulk, part.watched()})
	}
	return files.Save(path, parts)
}

// Attach takes up the parts that Detach saved.
func (f *Folder) Attach(path string) error {
	var parts []detachedPart
	if err := files.Load(path, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		placed, err := loadPlacement(f.dir, part.Dir)
		if err != nil {
			return err
		}
		f.parts = append(f.parts, &laidPart{Part: Part{Dir: part.Dir, References: part.References}, placement: placed, bulk: part.Bulk})
	}
	return nil
}
