package layout

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store"
	"handcar/store/files"
)

// walk visits all but the folders below root. It follows no link, and passes over what it cannot read,
// since a running job removes files as it goes.
func walk(root string, visit func(file string, info fs.FileInfo)) {
	walkExcept(root, func(string) bool { return false }, visit)
}

func walkExcept(root string, skip func(file string) bool, visit func(file string, info fs.FileInfo)) {
	if info, err := os.Lstat(root); err != nil || !info.IsDir() {
		return
	}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		entries, _ := os.ReadDir(root + "/" + queue[0])
		for _, entry := range entries {
			switch file := queue[0] + entry.Name(); {
			case skip(file):
			case entry.IsDir():
				queue = append(queue, file+"/")
			default:
				if info, err := entry.Info(); err == nil {
					visit(file, info)
				}
			}
		}
	}
}

// Written returns the regular files that the job has created or changed in its folder, and its links to
// them, by their paths relative to it and with their Source. It leaves out the files and folders for which
// skip is true, and a part that has not been filled yet. It may be called while the job runs.
func Written(dir store.JobDir, skip func(file string) bool) (written []files.Found, err error) {
	root := string(dir)
	var links []string
	add := func(file string, info fs.FileInfo) {
		if info.Mode().IsRegular() {
			written = append(written, files.Found{Path: file, Info: info, Source: root + "/" + file})
		} else if info.Mode()&fs.ModeSymlink != 0 {
			links = append(links, file)
		}
	}
	parts := allParts()
	for _, part := range parts {
		p, err := loadPlacement(dir, part)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		// With an empty or damaged record, every file counts as the job's, so that none is overlooked.
		if errors.As(err, new(*fs.PathError)) {
			return nil, err
		}
		walkExcept(root+"/"+part, func(file string) bool { return skip(part + "/" + file) }, func(file string, info fs.FileInfo) {
			// An early release did not note which links were the project's.
			known := p.released == nil || info.Mode().IsRegular()
			if known && !p.untouched(file, info) && !p.isOfLayer(part+"/"+file, info) {
				add(part+"/"+file, info)
			}
		})
	}
	walkExcept(root, func(file string) bool { return slices.Contains(parts, file) || skip(file) }, add)
	written = withLinks(dir, written, links)
	slices.SortFunc(written, func(a, b files.Found) int { return strings.Compare(a.Path, b.Path) })
	return written, nil
}

// withLinks adds the links that lead to written files, such as a last.ckpt. What the job wrote through a
// link to a view goes by that link's name alone.
func withLinks(dir store.JobDir, written []files.Found, links []string) []files.Found {
	byInode := make(map[uint64]int, len(written))
	for i, file := range written {
		byInode[files.StampOf(file.Info).Inode] = i
	}
	views := path.Base(viewsDir(dir)) + "/"
	for _, link := range links {
		source := string(dir) + "/" + link
		info, err := os.Stat(source)
		if err != nil {
			continue
		}
		switch i, found := byInode[files.StampOf(info).Inode]; {
		case !found || !os.SameFile(info, written[i].Info) || strings.HasPrefix(link, views):
		case strings.HasPrefix(written[i].Path, views):
			written[i].Path = link
		default:
			written = append(written, files.Found{Path: link, Info: info, Source: source})
		}
	}
	return written
}

// Records returns the files without which Written would be wrong. Some may not exist.
func Records(dir store.JobDir) []string {
	return []string{placementFile(dir, Root), placementFile(dir, Code), placementFile(dir, Dataset), placementFile(dir, Model), dir.Private("")}
}

// Removed returns what tells whether the job has deleted one of its inputs, given by its path from the folder base.
func Removed(dir store.JobDir, base string) func(file string) bool {
	part, _, _ := strings.Cut(base, "/")
	p, _ := loadPlacement(dir, part) // without a record, nothing is known to be removed
	for _, file := range p.Trimmed {
		delete(p.Stamps, file)
	}
	return func(file string) bool {
		file = path.Join(base, file)
		if _, copied := p.Stamps[strings.TrimPrefix(file, part+"/")]; copied {
			_, err := os.Lstat(filepath.Join(string(dir), file))
			return err != nil
		}
		// A mount marks a removed file or folder of its layer with a device.
		for ; p.Mounted && file != "."; file = path.Dir(file) {
			if info, err := os.Lstat(filepath.Join(string(dir), file)); err == nil {
				return info.Mode()&fs.ModeCharDevice != 0
			}
		}
		return false
	}
}
