package hub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/initializer/source"
)

// This file reads the cache of the Hub's own client. It never writes there.

// folder returns the path that a variable holds, expanded as that client does, or else fallback.
func (r *repository) folder(fallback string, names ...string) string {
	path := os.ExpandEnv(cmp.Or(r.env.Get(names...), fallback))
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

func (r *repository) home() string {
	return r.folder(filepath.Join(r.folder("~/.cache", "XDG_CACHE_HOME"), "huggingface"), "HF_HOME")
}

func (r *repository) findCache() string {
	root := r.folder(filepath.Join(r.home(), "hub"), "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")
	dir := filepath.Join(root, r.kind+"--"+strings.ReplaceAll(r.repo, "/", "--"))
	if _, err := os.Stat(dir); err != nil {
		return ""
	}
	return dir
}

// Copy looks for the file by its hash, which finds it under any revision, and then by its name.
func (r *repository) Copy(commit string, file source.File) string {
	if r.cache() == "" {
		return ""
	}
	for _, name := range []string{"blobs/" + cmp.Or(file.SHA256, file.Version), "snapshots/" + commit + "/" + file.Key} {
		path := filepath.Join(r.cache(), name)
		if info, err := os.Stat(path); source.ValidPath(name) && err == nil && info.Mode().IsRegular() && info.Size() == file.Size {
			return path
		}
	}
	return ""
}

// Recall returns the revision's tree if the cache has it, and otherwise the files of its snapshot.
func (r *repository) Recall() source.Listing {
	if r.cache() == "" {
		return source.Listing{}
	}
	commit := r.revision
	if !r.origin.Fixed {
		data, _ := os.ReadFile(filepath.Join(r.cache(), "refs", r.revision)) // no file names no commit
		commit = strings.TrimSpace(string(data))
	}
	if !source.IsHex(commit, 40) {
		return source.Listing{}
	}
	if entries := r.cachedTree(commit); len(entries) > 0 {
		return r.listing(commit, entries)
	}
	listing := r.listing(commit, r.snapshot(commit))
	listing.Unsure = true
	return listing
}

func (r *repository) cachedTree(commit string) (entries []entry) {
	var tree struct {
		Format int `json:"format_version"`
		Files  map[string]struct {
			Size   int64
			Blob   string `json:"blob_id"`
			SHA256 string `json:"lfs_sha256"`
		}
	}
	data, err := os.ReadFile(filepath.Join(r.cache(), "trees", commit+".json"))
	if err != nil || json.Unmarshal(data, &tree) != nil || tree.Format != 1 {
		return nil
	}
	for _, path := range slices.Sorted(maps.Keys(tree.Files)) {
		file := tree.Files[path]
		e := entry{Type: "file", Path: path, OID: file.Blob, Size: file.Size}
		if file.SHA256 != "" {
			e.LFS = &lfs{file.SHA256}
		}
		entries = append(entries, e)
	}
	return entries
}

// snapshot returns nothing if there is a sign that a download into the cache did not finish.
func (r *repository) snapshot(commit string) (entries []entry) {
	if unfinished, _ := fs.Glob(os.DirFS(r.cache()), "blobs/*.incomplete"); len(unfinished) > 0 {
		return nil
	}
	root := os.DirFS(filepath.Join(r.cache(), "snapshots", commit))
	err := fs.WalkDir(root, ".", func(path string, found fs.DirEntry, err error) error {
		if err != nil || found.IsDir() {
			return err
		}
		info, err := fs.Stat(root, path)
		if err != nil {
			return err
		}
		// A link's target is named for its hash. Where there are no links, nothing states one.
		e := entry{Type: "file", Path: path, Size: info.Size(), OID: fmt.Sprint(commit, info.ModTime().UnixNano())}
		target, _ := fs.ReadLink(root, path)
		if name := filepath.Base(target); source.IsHex(name, 64) {
			e.LFS = &lfs{name}
		} else if source.IsHex(name, 40) {
			e.OID = name
		}
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil
	}
	return entries
}
