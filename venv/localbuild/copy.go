// Package localbuild lets a package's build run in a throwaway copy of its project, and tells afterwards what
// the build read and wrote. A result can then be used again for as long as what it read stays the same.
//
// Reads are seen in the access times of files and folders, which Start sets to long ago, so that relatime keeps them too.
// Where a file system keeps none, every file counts as read and every folder as listed.
package localbuild

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"handcar/store/files"
)

// Past these limits a file or a folder that git does not track is linked and not copied, so that a project's data costs a build little time.
const (
	largestCopied      = 1 << 20
	mostCopiedInFolder = 1000
)

// neverRead is the access time of a copied file.
var neverRead = time.Unix(1, 0)

// Copy copies source into dest, with its repository. What dest has already is kept.
func Copy(source, dest string) error {
	tracked := trackedIn(source)
	return walk(source, func(rel string, info fs.FileInfo) error {
		from, to := filepath.Join(source, rel), filepath.Join(dest, rel)
		var err error
		switch {
		case info.IsDir() && (rel == gitObjects || rel != "." && !tracked[rel] && isCrowded(from)):
			if err = os.Symlink(from, to); err == nil {
				return filepath.SkipDir
			}
		case info.IsDir():
			return os.MkdirAll(to, 0o700)
		case info.Mode()&fs.ModeSymlink != 0:
			var target string
			if target, err = os.Readlink(from); err == nil {
				err = os.Symlink(target, to)
			}
		case info.Size() > largestCopied && !tracked[rel] && rel != gitIndex:
			if err = os.Symlink(from, to); err == nil {
				err = forgetRead(to, info.ModTime())
			}
		default:
			if err = files.CopyFile(from, to, info.Mode().Perm()|0o600); err == nil {
				err = forgetRead(to, info.ModTime())
			}
		}
		if errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	})
}

func isCrowded(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(mostCopiedInFolder + 1) // an empty folder gives an error
	return len(names) > mostCopiedInFolder
}

// walk visits root and what lies below it, without environments and what compilers keep for themselves.
func walk(root string, visit func(rel string, info fs.FileInfo) error) error {
	return filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		rel, _ := filepath.Rel(root, path)
		if entry.IsDir() && rel != "." && isScratch(path) {
			return filepath.SkipDir
		}
		info, err := entry.Info()
		if err == nil && (info.IsDir() || info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0) {
			err = visit(rel, info)
		}
		return err
	})
}

// isScratch recognises the folders that tools make again by themselves. They hold paths of where they were made.
func isScratch(dir string) bool {
	name := filepath.Base(dir)
	if name == "__pycache__" || name == ".eggs" || strings.HasSuffix(name, ".egg-info") {
		return true
	}
	if kind, _, hasPlatform := strings.Cut(name, "."); hasPlatform && filepath.Base(filepath.Dir(dir)) == "build" {
		return kind == "temp" || kind == "lib" || kind == "bdist"
	}
	for _, marker := range []string{"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"} {
		if _, err := os.Lstat(filepath.Join(dir, marker)); err == nil {
			return true
		}
	}
	return false
}
