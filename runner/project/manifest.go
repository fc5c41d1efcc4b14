package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/store/files"
)

// What this package keeps in a job's private folder.
const (
	manifestName  = "project"
	placementName = "project-placed"
	copiesName    = "project-files"
	indexName     = "git-index"
)

// A manifest is the part of a snapshot that stays on this machine.
type manifest struct {
	// Frozen is when the project was frozen. A live file written since may be a job's result.
	Frozen int64
	// Times has the stored files' modification times, by which scripts find their latest checkpoint.
	Times map[string]int64
	// Copied files lie in the private folder, under their position in this list.
	Copied []item
	Live   []item
	Others []other
	// Objects is the object folder of the project's repository.
	Objects string
}

// An item is a file that is not stored, or a folder that was not entered.
type item struct {
	Path, Source string
	Stamp        files.Stamp
	Mode         fs.FileMode
	Crowded      bool
	Way          way
}

// other is an ignored link, or with no Link an ignored folder.
type other struct{ Path, Link string }

// A way is how a live item gets into the working copy.
type way int

const (
	linked way = iota
	deferred
	withheld
)

func itemOf(path, source string, info fs.FileInfo) item {
	return item{Path: path, Source: source, Stamp: files.StampOf(info), Mode: info.Mode()}
}

func (i item) name() string {
	if i.Mode.IsDir() {
		return i.Path + "/"
	}
	return i.Path
}

// sameBytes leaves out the change time, which a backup tool's link or chmod moves as well.
func sameBytes(a, b files.Stamp) bool {
	return a.Size == b.Size && a.Modified == b.Modified && a.Inode == b.Inode
}

func copyPath(private string, position int) string {
	return filepath.Join(private, copiesName, strconv.Itoa(position))
}

// budgets returns how many bytes of each role a job copies when it starts.
func budgets(isolated bool) [3]int64 {
	if isolated {
		return [...]int64{result: 32 << 30, unknown: 4 << 30, data: 1 << 30}
	}
	return [...]int64{result: 8 << 30, unknown: 512 << 20, data: 256 << 20}
}

// plan chooses each item's way. The newest come first, since what was written last is written next.
func plan(items []item, isolated bool, frozen int64) {
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(b.Stamp.Modified, a.Stamp.Modified) })
	left := budgets(isolated)
	for i := range items {
		next := &items[i]
		role := roleOf(next.name())
		if next.Mode.IsDir() {
			// A link that the user made to a scratch disk is meant to be written through. A crowded folder is not.
			if next.Way = linked; next.Crowded && role == result {
				next.Way = withheld
			}
			continue
		}
		if next.Stamp.Modified > frozen || IsCredentials(next.Path) {
			role = result
		}
		switch {
		case next.Stamp.Size <= left[role]:
			next.Way = deferred
			left[role] -= next.Stamp.Size
		case isolated && role == result:
			next.Way = withheld
		default:
			next.Way = linked
		}
	}
	slices.SortFunc(items, func(a, b item) int { return strings.Compare(a.Path, b.Path) })
}

// describe plans the manifest's live items and names them in the snapshot.
func (s *Snapshot) describe(m *manifest) {
	plan(m.Live, s.Isolated, m.Frozen)
	s.Copied, s.Deferred, s.Linked, s.Withheld = Paths{}, Paths{}, Paths{}, Paths{}
	for _, copied := range m.Copied {
		s.Copied.add(copied.Path)
	}
	ways := [...]*Paths{linked: &s.Linked, deferred: &s.Deferred, withheld: &s.Withheld}
	for _, live := range m.Live {
		ways[live.Way].add(live.name())
	}
}

// Reuse gives another job the same snapshot, isolated, and says what cannot be the same. The code of an
// in-place job, if it was recorded, comes back as an ordinary snapshot. fromPrivate need not exist.
func Reuse(s Snapshot, fromPrivate, toPrivate string) (Snapshot, []string, error) {
	if s.InPlace && s.Tree == (files.Content{}) {
		return s, []string{fmt.Sprintf("the code was not recorded, so this runs what is in %s now", s.Root)}, nil
	}
	var m manifest
	var notices []string
	switch err := files.Load(filepath.Join(fromPrivate, manifestName), &m); {
	case errors.Is(err, fs.ErrNotExist):
		notices = s.Copied.notice("ignored, large and credential files did not travel with the job, and are missing: %s")
		notices = append(notices, s.Deferred.notice("large files did not travel with the job, and are missing: %s")...)
		notices = append(notices, s.Linked.notice("what was linked live did not travel with the job, and is missing: %s")...)
		if s.InPlace {
			notices = append(notices, "the job ran in place, and only its code travelled: ignored and large files are missing")
		}
	case err != nil:
		return s, nil, err
	default:
		if err := linkCopies(fromPrivate, toPrivate); err != nil {
			return s, nil, err
		}
	}
	if s.InPlace {
		notices = append(notices, "the job ran in place; this one runs its recorded code in a private copy")
	}
	var changed, gone, folders Paths
	var live []item
	for _, was := range m.Live {
		info, err := os.Stat(was.Source)
		if err != nil || info.Mode().Type() != was.Mode.Type() {
			gone.add(was.name())
			continue
		}
		now := files.StampOf(info)
		if was.Way != withheld && !sameBytes(now, was.Stamp) {
			changed.add(was.name())
		} else if was.Way != withheld && info.IsDir() {
			folders.add(was.name())
		}
		was.Stamp = now
		live = append(live, was)
	}
	notices = append(notices, changed.notice("not frozen, and changed since the job was submitted: %s")...)
	notices = append(notices, gone.notice("not frozen, and gone since the job was submitted: %s")...)
	notices = append(notices, folders.notice("live folders, whose files may have changed since the job was submitted: %s")...)
	m.Live, s.InPlace, s.Isolated = live, false, true
	s.describe(&m)
	return s, notices, files.Save(filepath.Join(toPrivate, manifestName), m)
}

// linkCopies shares the private copies between two jobs. No job runs on them, so a hard link is safe.
func linkCopies(fromPrivate, toPrivate string) error {
	source, dest := filepath.Join(fromPrivate, copiesName), filepath.Join(toPrivate, copiesName)
	copies, err := os.ReadDir(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err = errors.Join(err, os.MkdirAll(dest, 0o700)); err != nil {
		return err
	}
	return files.InParallel(len(copies), func(i int) error {
		name := "/" + copies[i].Name()
		if os.Link(source+name, dest+name) == nil {
			return nil
		}
		return files.CopyFile(source+name, dest+name, 0o600)
	})
}
