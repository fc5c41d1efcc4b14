package project

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/store/files"
)

const (
	// maxStamped bounds the entries of a project that are noted before a job runs in it.
	maxStamped = 20_000
	// maxSearched bounds the entries that are searched for its outputs.
	maxSearched = 500_000
)

// markName is the mark's file in a job's private folder.
const markName = "project-placed"

// A mark is how a project stood before a job ran in it.
type mark struct {
	Stamps map[string]files.Stamp
	// Partial means that there were more files than were stamped. Those are judged by the time Since.
	Partial bool
	Since   int64
	Exclude map[string]bool
}

// scan visits the regular files among the limit shallowest entries of a project, and reports whether that
// was all. It follows no links, and passes over environments, tools' caches and what it cannot read.
func (m mark) scan(root string, limit int, visit func(file string, info fs.FileInfo)) bool {
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		entries, _ := os.ReadDir(root + "/" + queue[0])
		for _, entry := range entries {
			if limit--; limit < 0 {
				return false
			}
			switch file := path.Join(queue[0], entry.Name()); {
			case isToolState(entry.Name()):
			case entry.IsDir() && !m.Exclude[file] && !isEnvironment(root+"/"+file):
				queue = append(queue, file)
			case entry.Type().IsRegular():
				if info, err := entry.Info(); err == nil {
					visit(file, info)
				}
			}
		}
	}
	return true
}

// Mark records how a project stands before a job runs in it, so that Changed can tell what the job
// wrote. It acts once, so a later attempt keeps the earlier one's outputs. home is Handcar's own folder.
func Mark(root, private, home string) error {
	if exists(filepath.Join(private, markName)) {
		return nil
	}
	root, err := resolve(root)
	if err != nil {
		return err
	}
	m := mark{Stamps: map[string]files.Stamp{}, Exclude: map[string]bool{}, Since: time.Now().UnixNano()}
	for folder := range resolveAll(home, private, "/proc", "/sys", "/dev") {
		if rel, ok := files.Within(root, folder); ok {
			m.Exclude[rel] = true
		}
	}
	var newest files.Stamp
	m.Partial = !m.scan(root, maxStamped, func(file string, info fs.FileInfo) {
		stamp := files.StampOf(info)
		if m.Stamps[file] = stamp; stamp.Changed > newest.Changed && stamp.Changed <= m.Since {
			newest = stamp
		}
	})
	if m.Partial {
		newest.Changed = m.Since
	}
	// The user's files cannot be backdated, so the clock has to move on before the job may write.
	for !newest.Settled(time.Now()) {
		time.Sleep(2 * time.Millisecond)
	}
	return files.Save(filepath.Join(private, markName), m)
}

// Changed returns the regular files of the project that were created or changed since Mark, sorted by path.
// It may be called while the job runs. A job that has not started has none.
func Changed(root, private string) (changed []files.Found, err error) {
	var m mark
	if err := files.Load(filepath.Join(private, markName), &m); err != nil {
		return nil, files.UnlessMissing(err)
	}
	m.scan(root, maxSearched, func(file string, info fs.FileInfo) {
		now := files.StampOf(info)
		was, known := m.Stamps[file]
		if known && now != was || !known && (!m.Partial || now.Changed >= m.Since) {
			changed = append(changed, files.Found{Path: file, Info: info, Source: filepath.Join(root, file)})
		}
	})
	slices.SortFunc(changed, func(a, b files.Found) int { return strings.Compare(a.Path, b.Path) })
	return changed, nil
}
