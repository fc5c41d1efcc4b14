package layout

import (
	"crypto/sha256"
	"encoding/binary"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/store/files"
)

// These limits decide only how fast a job starts and how much room it keeps, never what it sees.
const (
	// A file over largeFile is bulk.
	largeFile = 1 << 20
	// In a part of more than manyFiles, so are the files of a folder that holds more than fullFolder. The
	// others stay out of the layer, so that editing one of them does not make a new layer.
	manyFiles  = 2000
	fullFolder = 500
	// Copying more than manyFiles or manyBytes takes longer than a mount.
	manyBytes = 256 << 20
)

// splitBulk picks the part's bulk, and returns the rest of its tree.
func (p *laidPart) splitBulk() (rest files.Tree) {
	eligible := func(file files.File) bool {
		return file.Symlink == "" && !file.IsFolder() && (p.Essential == nil || !p.Essential(file))
	}
	full := map[string]bool{}
	if len(p.Tree) > manyFiles {
		full = fullFolders(p.Tree, eligible)
	}
	for _, file := range p.Tree {
		if eligible(file) && (file.Size > largeFile || full[folderOf(file.Path)]) {
			p.bulk = append(p.bulk, file)
		} else {
			rest = append(rest, file)
		}
	}
	return rest
}

// folderOf is path.Dir for a clean path, with a final slash and at a fraction of the cost.
func folderOf(file string) string {
	folder, _ := path.Split(strings.TrimSuffix(file, "/"))
	return folder
}

// fullFolders returns the innermost folders that hold more than fullFolder files, and all folders in them.
func fullFolders(tree files.Tree, counts func(files.File) bool) map[string]bool {
	held, folders := map[string]int{"": 0}, []string{""}
	for _, file := range tree {
		if !counts(file) {
			continue
		}
		for folder := folderOf(file.Path); ; folder = folderOf(folder) {
			if _, known := held[folder]; known {
				break
			}
			held[folder], folders = 0, append(folders, folder)
		}
		held[folderOf(file.Path)]++
	}
	slices.Sort(folders)
	for _, folder := range slices.Backward(folders[1:]) {
		if held[folder] <= fullFolder {
			held[folderOf(folder)] += held[folder]
		}
	}
	full := map[string]bool{}
	for _, folder := range folders {
		full[folder] = held[folder] > fullFolder || full[folderOf(folder)]
	}
	return full
}

func layerKey(tree files.Tree) string {
	hash := sha256.New()
	var line []byte
	for _, file := range tree {
		line = append(append(append(line[:0], file.Path...), 0), file.SHA256...)
		line = strconv.AppendBool(strconv.AppendBool(line, file.OwnerOnly), file.Executable)
		hash.Write(binary.BigEndian.AppendUint64(line, uint64(file.Modified)))
	}
	return string(hash.Sum(nil))
}

// targetsOf returns where the links lead, whether or not anything is there now.
func targetsOf(links []string) map[string]bool {
	targets := map[string]bool{}
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil && filepath.IsAbs(target) {
			targets[filepath.Clean(target)] = true
		} else if err == nil {
			targets[filepath.Join(filepath.Dir(link), target)] = true
		}
	}
	return targets
}

// trim leaves of the part's unchanged bulk just the wanted files.
func (f *Folder) trim(part *laidPart, wanted map[string]bool) error {
	dest := f.path(part.Dir)
	if part.Mounted {
		return f.copyWanted(part, wanted)
	}
	// The walk follows no link, so nothing is removed from a folder that the job has moved elsewhere.
	untouched := map[string]bool{}
	walk(dest, func(file string, info fs.FileInfo) { untouched[file] = part.untouched(file, info) })
	var unused []string
	for _, file := range part.bulk {
		if untouched[file.Path] && !wanted[dest+"/"+file.Path] {
			unused = append(unused, file.Path)
		}
	}
	if len(unused) == 0 {
		return nil
	}
	part.Trimmed = append(part.Trimmed, unused...)
	if err := part.saveDurably(f.dir, part.Dir); err != nil {
		return err
	}
	return files.InParallel(len(unused), func(i int) error {
		_ = os.Remove(dest + "/" + unused[i]) // in a folder that the job made read-only, it stays
		return nil
	})
}

// copyWanted gives a body to the wanted files that only the mount has shown.
func (f *Folder) copyWanted(part *laidPart, wanted map[string]bool) error {
	if len(wanted) == 0 {
		return nil
	}
	dest := f.path(part.Dir)
	tree := slices.DeleteFunc(slices.Clone(part.bulk), func(file files.File) bool {
		if !wanted[dest+"/"+file.Path] {
			return true
		}
		_, err := os.Lstat(dest + "/" + file.Path)
		return !os.IsNotExist(err)
	})
	if len(tree) == 0 {
		return nil
	}
	stamps, err := f.store.CopyStamped(tree, dest)
	if err != nil {
		return err
	}
	part.stampAll(tree, stamps)
	return part.saveDurably(f.dir, part.Dir)
}
