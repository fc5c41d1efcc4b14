package venv

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"handcar/store/files"
)

// manifestFile maps the path of each file in an environment to its size.
const manifestFile = "files.json"

// sealSecond is the modification time of every installed file. Any write moves it.
const sealSecond = 1577836800

func sealed(info fs.FileInfo) bool { return info.ModTime().Equal(time.Unix(sealSecond, 0)) }

// walkFiles visits all but folders and bytecode caches, which jobs are meant to fill.
func walkFiles(root string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if entry.Name() == "__pycache__" {
				return filepath.SkipDir
			}
			return nil
		}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			return visit(path, info)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// seal makes the files read-only and lists them. Folders stay writable, for bytecode and for rm -r.
func seal(env Env) error {
	sizes := map[string]int64{}
	var open []files.Found
	err := walkFiles(env.prefix(), func(path string, info fs.FileInfo) error {
		sizes[path[len(env.prefix())+1:]] = info.Size()
		if info.Mode().IsRegular() && (!sealed(info) || info.Mode()&0o222 != 0) {
			open = append(open, files.Found{Path: path, Info: info})
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = files.InParallel(len(open), func(i int) error {
		return errors.Join(os.Chmod(open[i].Path, open[i].Info.Mode()&^0o222), os.Chtimes(open[i].Path, time.Time{}, time.Unix(sealSecond, 0)))
	})
	return errors.Join(err, files.SaveJSON(filepath.Join(env.Dir, manifestFile), sizes))
}

// recordedHashes reads a wheel's RECORD: paths to SHA-256 hashes in hex.
func recordedHashes(record []byte) map[string]string {
	reader := csv.NewReader(bytes.NewReader(record))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	rows, _ := reader.ReadAll() // uv has parsed it already
	hashes := map[string]string{}
	for _, row := range rows {
		if encoded, ok := strings.CutPrefix(append(row, "")[1], "sha256="); ok {
			sum, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
			hashes[row[0]] = hex.EncodeToString(sum)
		}
	}
	return hashes
}

// spoiledPackages names the freshly installed packages that a job has changed through a link into
// uv's cache. A file whose seal is intact was checked by an earlier build, so each is read only once.
func spoiledPackages(site string) ([]string, error) {
	type owner struct {
		name   string
		hashes []string
	}
	owners := map[string]owner{}
	for name, installed := range distributions(site) {
		record, _ := os.ReadFile(filepath.Join(installed.info, "RECORD")) // an egg-info that a wheel ships has none
		for path, sum := range recordedHashes(record) {
			// Two wheels may ship the same path.
			owners[path] = owner{name, append(owners[path].hashes, sum)}
		}
	}
	paths := slices.Collect(maps.Keys(owners))
	var spoiled sync.Map
	err := files.InParallel(len(paths), func(i int) error {
		path := filepath.Join(site, paths[i])
		info, err := os.Lstat(path)
		if err != nil || !info.Mode().IsRegular() || sealed(info) || info.Sys().(*syscall.Stat_t).Nlink == 1 {
			return nil
		}
		content, err := files.Hash(path)
		if err == nil && !slices.Contains(owners[paths[i]].hashes, content.SHA256) {
			spoiled.Store(owners[paths[i]].name, true)
		}
		return err
	})
	var names []string
	for name := range spoiled.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names, err
}

// Modified returns the files that were changed, added or removed in the shared environment. A change
// retires it, and any other that shares the file: the next job builds a clean one from the same lock.
func (c *Cache) Modified(env Env) ([]string, error) {
	if env.Dir == "" {
		return nil, nil
	}
	changed, err := retireIfChanged(env)
	if len(changed) == 0 {
		return nil, err
	}
	for _, marker := range matching(c.envs, []string{"*/" + readyFile}) {
		_, _ = retireIfChanged(Env{Dir: filepath.Dir(marker)}) // its own jobs check it again when they end
	}
	return changed, err
}

func retireIfChanged(env Env) (changed []string, err error) {
	var sizes map[string]int64
	if err := files.LoadJSON(filepath.Join(env.Dir, manifestFile), &sizes); err != nil {
		return nil, err
	}
	err = walkFiles(env.prefix(), func(path string, info fs.FileInfo) error {
		rel := path[len(env.prefix())+1:]
		if size, listed := sizes[rel]; !listed || size != info.Size() || info.Mode().IsRegular() && !sealed(info) {
			changed = append(changed, path)
		}
		delete(sizes, rel)
		return nil
	})
	if err != nil {
		return nil, err
	}
	changed = append(changed, env.changedConda()...)
	for rel := range sizes {
		changed = append(changed, filepath.Join(env.prefix(), rel))
	}
	slices.Sort(changed)
	if len(changed) > 0 {
		err = retire(env.Dir)
	}
	return changed, err
}

func retire(dir string) error {
	if err := os.Rename(filepath.Join(dir, readyFile), filepath.Join(dir, retiredFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
