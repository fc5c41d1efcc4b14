package project

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/store/files"
)

const (
	// maxStamped bounds the entries that are looked at in a folder of the user's, before or after each job.
	maxStamped = 20_000
	// maxSearched bounds the entries of an in-place project that are searched for outputs.
	maxSearched = 500_000
)

// scan visits up to limit entries below root, the shallowest first, and reports whether that was all.
// It follows no links, passes over what it cannot read, and enters a folder if visit returns true.
func scan(root string, limit int, skip func(name string) bool, visit func(file string, info fs.FileInfo) bool) bool {
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		entries, _ := list(root+"/"+queue[0], limit+1)
		if limit -= len(entries); limit < 0 {
			entries = entries[1:]
		}
		for _, entry := range entries {
			if skip(entry.Name()) {
				continue
			}
			file := path.Join(queue[0], entry.Name())
			if info, err := entry.Info(); err == nil && visit(file, info) && info.IsDir() {
				queue = append(queue, file)
			}
		}
		if limit < 0 {
			return false
		}
	}
	return true
}

// scanFiles visits the regular files of a working directory that could be outputs.
func (p placement) scanFiles(dir string, limit int, visit func(file string, info fs.FileInfo)) bool {
	skip := func(name string) bool { return name == "__pycache__" || p.InPlace && isToolState(name) }
	return scan(dir, limit, skip, func(file string, info fs.FileInfo) bool {
		if info.Mode().IsRegular() {
			visit(file, info)
		}
		return info.IsDir() && file != ".git" && !p.Exclude[file] && (!p.InPlace || !isEnvironment(dir+"/"+file))
	})
}

// Mark records how a project stands before a job runs in it, so that Changed can tell what the job
// wrote. It acts once, so a later attempt keeps the earlier one's outputs.
func Mark(root, private string, exclude []string) error {
	if exists(filepath.Join(private, placementName)) {
		return nil
	}
	root, err := resolve(root)
	if err != nil {
		return err
	}
	p := placement{InPlace: true, Stamps: map[string]files.Stamp{}, Exclude: map[string]bool{}, Since: time.Now().UnixNano()}
	for folder := range resolveAll(append([]string{private, "/proc", "/sys", "/dev"}, exclude...)) {
		if rel, ok := files.Within(root, folder); ok {
			p.Exclude[rel] = true
		}
	}
	var newest files.Stamp
	p.Partial = !p.scanFiles(root, maxStamped, func(file string, info fs.FileInfo) {
		stamp := files.StampOf(info)
		if p.Stamps[file] = stamp; stamp.Changed > newest.Changed && stamp.Changed <= p.Since {
			newest = stamp
		}
	})
	if p.Partial {
		newest.Changed = p.Since
	}
	// The user's files cannot be backdated, so the clock has to move on before the job may write.
	for !newest.Settled(time.Now()) {
		time.Sleep(2 * time.Millisecond)
	}
	return p.save(private)
}

// Changed returns the regular files that the job has created or changed in its working directory, sorted
// by path. It may be called while the job runs. A job that has not started has none.
func Changed(private, dest string) ([]files.Found, error) {
	p, err := loadPlacement(private)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	limit := math.MaxInt - 1
	if p.InPlace {
		limit = maxSearched
	}
	var changed []files.Found
	p.scanFiles(dest, limit, func(file string, info fs.FileInfo) {
		now := files.StampOf(info)
		was, known := p.Stamps[file]
		if known && now != was || !known && (!p.Partial || now.Changed >= p.Since) {
			changed = append(changed, files.Found{Path: file, Info: info})
		}
	})
	slices.SortFunc(changed, func(a, b files.Found) int { return strings.Compare(a.Path, b.Path) })
	return changed, nil
}

// WrittenThrough names the live-linked files that have changed since the job started, by its doing or
// anyone's. In a linked folder it looks at the shallowest entries only.
func WrittenThrough(private string) ([]string, error) {
	p, err := loadPlacement(private)
	if err != nil {
		return nil, files.UnlessMissing(err)
	}
	var written []string
	for _, live := range p.Live {
		if live.Way != linked {
			continue
		}
		info, err := os.Stat(live.Source)
		touched := err != nil || !sameBytes(files.StampOf(info), live.Stamp)
		before := len(written)
		if live.Mode.IsDir() {
			scan(live.Source, maxStamped, isToolState, func(file string, info fs.FileInfo) bool {
				if !info.IsDir() && info.ModTime().UnixNano() >= p.Since {
					written = append(written, live.Path+"/"+file)
				}
				return true
			})
		}
		if touched && len(written) == before {
			written = append(written, live.name())
		}
	}
	slices.Sort(written)
	return written, nil
}
