package layout

import (
	"errors"
	"io/fs"
	"os"

	"handcar/store"
	"handcar/store/files"
)

// ExpectGaps notes that files are about to go from a finished job's folder, as by prune or gc. If the job
// resumes, it then gets back every input that is missing.
func ExpectGaps(dir store.JobDir) (err error) {
	for _, part := range allParts() {
		if hasPlacement(dir, part) {
			err = errors.Join(err, os.WriteFile(gapsMark(dir, part), nil, 0o600))
		}
	}
	return err
}

func gapsMark(dir store.JobDir, part string) string { return placementFile(dir, part) + ".gaps" }

// restore brings back what Close, prune or gc removed, and mends the copies that a power cut left short.
func (f *Folder) restore(part *laidPart, rest files.Tree) (err error) {
	if part.placement, err = loadPlacement(f.dir, part.Dir); err != nil {
		return err
	}
	dest := f.path(part.Dir)
	if err := checkFingerprints(part.watched()); err != nil {
		return err
	}
	if err := f.holdLayer(part); err != nil {
		return err
	}
	if err := part.restoreReleased(dest); err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, file := range part.Trimmed {
		wanted[file] = true
	}
	walk(dest, func(file string, info fs.FileInfo) {
		switch {
		case !part.untouched(file, info):
		case part.copied:
			part.stamp(file, info)
		case part.Stamps[file].Size != info.Size():
			wanted[file] = true
		}
	})
	part.copied = false
	// No job has run since, so whatever is at such a path is an unfinished copy.
	for file := range wanted {
		if err := files.UnlessMissing(os.Remove(dest + "/" + file)); err != nil {
			return err
		}
	}
	_, err = os.Stat(gapsMark(f.dir, part.Dir))
	hasGaps := err == nil
	err = f.place(part, rest, dest, func(file string) bool {
		if wanted[file] || !hasGaps {
			return wanted[file]
		}
		_, err := os.Lstat(dest + "/" + file)
		return errors.Is(err, fs.ErrNotExist)
	})
	if err != nil {
		return err
	}
	part.Trimmed = nil
	if err := part.saveDurably(f.dir, part.Dir); err != nil {
		return err
	}
	return os.RemoveAll(gapsMark(f.dir, part.Dir))
}

// releasedPlacement is the record of a working copy made by commit 0826563.
type releasedPlacement struct {
	Stamps map[string]files.Stamp
	// Trimmed are large files that are copied from the project again for each attempt.
	Trimmed []struct {
		Path, Source string
		Stamp        files.Stamp
	}
}

func releasedFile(dir store.JobDir) string { return dir.Private("project-placed") }

func (p *placement) restoreReleased(dest string) error {
	if p.released == nil {
		return nil
	}
	for _, file := range p.released.Trimmed {
		err := errors.Join(os.RemoveAll(dest+"/"+file.Path), files.CopyFile(file.Source, dest+"/"+file.Path, 0o644))
		if err == nil {
			err = p.backdate(dest, file.Path, file.Stamp.Modified)
		}
		if files.UnlessMissing(err) != nil {
			return err
		}
	}
	return nil
}
