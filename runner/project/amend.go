package project

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

// Seed copies files of the folder from over the working copy, where they do not count as outputs. It
// acts once for each from, so a later attempt keeps what the job has made of them.
func Seed(private, dest, from string, paths []string) error {
	p, err := loadPlacement(private)
	if err != nil || slices.Contains(p.Seeds, from) {
		return err
	}
	if p.InPlace {
		return spec.Invalid("--from with --in-place would overwrite files in %s; drop one of the two", dest)
	}
	seeded := map[string]bool{}
	for _, file := range paths {
		file = path.Clean(file)
		seeded[file] = true
		if !filepath.IsLocal(file) {
			return fmt.Errorf("the output %q is outside its job's folder", file)
		}
		source := filepath.Join(from, file)
		info, err := os.Stat(source)
		if err == nil {
			err = p.put(dest, itemOf(file, source, info))
		}
		if err != nil {
			return fmt.Errorf("copy the output %s: %w", file, err)
		}
	}
	p.Seeds = append(p.Seeds, from)
	p.Live = slices.DeleteFunc(p.Live, func(live item) bool { return seeded[live.Path] })
	return p.save(private)
}

// put replaces whatever is at the item's path in a working copy, and never writes through a link.
func (p *placement) put(dest string, file item) error {
	dir := dest
	for name := range strings.SplitSeq(path.Dir(file.Path), "/") {
		dir = filepath.Join(dir, name)
		if err := makePrivate(dir); err != nil {
			return err
		}
	}
	target := filepath.Join(dest, file.Path)
	err := os.RemoveAll(target)
	if err == nil {
		p.Stamps[file.Path], err = file.copyTo(target)
	}
	return err
}

// makePrivate makes dir a real folder. A link to a folder becomes a folder of links to its entries.
func makePrivate(dir string) error {
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		return nil
	}
	// The links are gathered aside, so that a kill leaves all of them or the original.
	staging := dir + ".unfolding"
	if exists(dir) || !exists(staging) {
		if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o755)); err != nil {
			return err
		}
		target, _ := filepath.EvalSymlinks(dir) // what is no folder has no entries
		entries, _ := os.ReadDir(target)
		for _, entry := range entries {
			if err := os.Symlink(target+"/"+entry.Name(), staging+"/"+entry.Name()); err != nil {
				return err
			}
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return os.Rename(staging, dir)
}

// Trim frees the room of the large files that were copied when the job started, if both the copy and the
// original are still as they were. Call it when the job has ended; Place undoes it.
func Trim(private, dest string) error {
	p, err := loadPlacement(private)
	if err != nil {
		return files.UnlessMissing(err)
	}
	var unused []item
	for _, live := range p.Live {
		if live.Way != deferred {
			continue
		}
		placed, err := os.Lstat(dest + "/" + live.Path)
		if err != nil || files.StampOf(placed) != p.Stamps[live.Path] {
			continue
		}
		if original, err := os.Stat(live.Source); err == nil && sameBytes(files.StampOf(original), live.Stamp) {
			unused = append(unused, live)
		}
	}
	if len(unused) == 0 {
		return nil
	}
	p.Trimmed = append(p.Trimmed, unused...)
	if err := p.save(private); err != nil {
		return err
	}
	return files.InParallel(len(unused), func(i int) error { return os.Remove(dest + "/" + unused[i].Path) })
}

// restore undoes Trim. No job has run since, so whatever is at a trimmed path is an unfinished copy.
func restore(private, dest string) error {
	p, err := loadPlacement(private)
	if err != nil || len(p.Trimmed) == 0 {
		return files.UnlessMissing(err)
	}
	for _, file := range p.Trimmed {
		if err := p.put(dest, file); files.UnlessMissing(err) != nil {
			return err
		}
	}
	p.Trimmed = nil
	return p.save(private)
}
