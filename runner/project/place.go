package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"handcar/store/files"
)

// maxUnfolded bounds the entries of a live folder that an isolated job gets one by one.
const maxUnfolded = 200_000

// A placement is how a job's working directory stood before the job ran.
type placement struct {
	Stamps map[string]files.Stamp
	// Since is the time by which files without a stamp are judged.
	Since int64
	Live  []item
	// Trimmed are the deferred files that Trim removed, for Place to bring back.
	Trimmed []item
	// Seeds are the folders that Seed has copied from.
	Seeds []string

	InPlace bool
	Exclude map[string]bool
	// Partial means that an in-place project had more files than were stamped.
	Partial bool
}

func loadPlacement(private string) (p placement, err error) {
	err = files.Load(filepath.Join(private, placementName), &p)
	if p.Stamps == nil {
		p.Stamps = map[string]files.Stamp{}
	}
	return p, err
}

func (p placement) save(private string) error {
	return files.Save(filepath.Join(private, placementName), p)
}

// Place makes the job's working copy at dest, which is absent or empty the first time. It appears there
// whole, by rename, and later calls only bring back what Trim removed.
func Place(store *files.Store, s Snapshot, private, dest string) error {
	if err := place(store, s, private, filepath.Clean(dest)); err != nil {
		return fmt.Errorf("make the working copy: %w", err)
	}
	return nil
}

func place(store *files.Store, s Snapshot, private, dest string) error {
	if entries, _ := list(dest, 1); len(entries) > 0 {
		return restore(private, dest)
	}
	if !filepath.IsLocal(s.Rel) {
		return fmt.Errorf("the job's folder %q is outside its project", s.Rel)
	}
	tree, err := store.Tree(s.Tree)
	if err != nil {
		return err
	}
	var m manifest
	err = files.Load(filepath.Join(private, manifestName), &m)
	if storedOnly := s.Copied.Count+s.Deferred.Count+s.Linked.Count == 0; err != nil && (!storedOnly || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if s.Isolated {
		m.unfold()
	}
	// Every folder comes before the tree's links, so that nothing is made through one.
	staging := dest + ".placing"
	if err := errors.Join(os.RemoveAll(staging), m.makeFolders(staging, s.Rel)); err != nil {
		return err
	}
	if err := placeRepository(staging, s.Commit, m.Objects, filepath.Join(private, copiesName, indexName)); err != nil {
		return err
	}
	p := placement{Stamps: make(map[string]files.Stamp, len(tree)+len(m.Copied))}
	if err := p.placeStored(store, tree, m.Times, staging); err != nil {
		return err
	}
	if err := p.placeUnstored(&m, private, staging); err != nil {
		return err
	}
	// The file system's clock lags the system's, so the time is taken from a file.
	info, err := os.Stat(staging)
	if err != nil {
		return err
	}
	p.Since = info.ModTime().UnixNano()
	if err := p.save(private); err != nil {
		return err
	}
	return syscall.Rename(staging, dest) // unlike os.Rename, this replaces an empty folder
}

// unfold replaces each live folder by its files, so that those written last are copied and new ones stay private.
func (m *manifest) unfold() {
	var kept, unfolded []item
	for _, folder := range m.Live {
		if !folder.Mode.IsDir() || folder.Way != linked {
			kept = append(kept, folder)
			continue
		}
		var inside []item
		var others []other
		add := func(name string, info fs.FileInfo) bool {
			file, source := folder.Path+"/"+name, folder.Source+"/"+name
			if info.IsDir() {
				others = append(others, other{Path: file})
			} else if target, err := os.Stat(source); err == nil && (target.IsDir() || target.Mode().IsRegular()) {
				inside = append(inside, itemOf(file, source, target))
			}
			return true
		}
		if !scan(folder.Source, maxUnfolded, isToolState, add) {
			kept = append(kept, folder)
			continue
		}
		unfolded = append(unfolded, inside...)
		m.Others = append(append(m.Others, other{Path: folder.Path}), others...)
	}
	plan(unfolded, true, m.Frozen)
	m.Live = append(kept, unfolded...)
}

func (m *manifest) makeFolders(dir, rel string) error {
	folders := map[string]bool{rel: true}
	for _, items := range [][]item{m.Copied, m.Live} {
		for _, next := range items {
			folders[path.Dir(next.Path)] = true
			if next.Mode.IsDir() && next.Way == withheld {
				folders[next.Path] = true
			}
		}
	}
	for _, next := range m.Others {
		if folders[path.Dir(next.Path)] = true; next.Link == "" {
			folders[next.Path] = true
		}
	}
	for folder := range folders {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (p *placement) placeStored(store *files.Store, tree files.Tree, times map[string]int64, dir string) error {
	if err := store.Copy(tree, dir); err != nil {
		return err
	}
	now := time.Now().UnixNano()
	return p.stampAll(len(tree), func(i int) (string, files.Stamp, error) {
		file := tree[i]
		if file.Symlink != "" || file.IsFolder() {
			return "", files.Stamp{}, nil
		}
		stamp, err := backdate(dir+"/"+file.Path, cmp.Or(times[file.Path], now))
		return file.Path, stamp, err
	})
}

func (p *placement) placeUnstored(m *manifest, private, dir string) error {
	err := p.stampAll(len(m.Copied), func(i int) (string, files.Stamp, error) {
		file := m.Copied[i]
		file.Source = copyPath(private, i)
		stamp, err := file.copyTo(dir + "/" + file.Path)
		if err == nil && stamp.Size != file.Stamp.Size {
			err = fmt.Errorf("the copy of %s made at submit is damaged; submit the job again", file.Path)
		}
		return file.Path, stamp, err
	})
	if err != nil {
		return err
	}
	p.Live = m.Live
	err = p.stampAll(len(p.Live), func(i int) (string, files.Stamp, error) {
		live := &p.Live[i]
		if live.Way == withheld {
			return "", files.Stamp{}, nil
		}
		info, err := os.Stat(live.Source)
		if err != nil { // deleted while the job was queued, which only matters if the job reads it
			live.Way = withheld
			return "", files.Stamp{}, nil
		}
		if live.Stamp = files.StampOf(info); live.Way == linked {
			return "", files.Stamp{}, os.Symlink(live.Source, dir+"/"+live.Path)
		}
		stamp, err := live.copyTo(dir + "/" + live.Path)
		if errors.Is(err, fs.ErrPermission) {
			live.Way = withheld
			return "", files.Stamp{}, nil
		}
		return live.Path, stamp, err
	})
	for _, next := range m.Others {
		if err == nil && next.Link != "" {
			err = os.Symlink(next.Link, dir+"/"+next.Path)
		}
	}
	return err
}

// stampAll places files in parallel and records them. A file with no name is not recorded.
func (p *placement) stampAll(count int, place func(i int) (string, files.Stamp, error)) error {
	names, stamps := make([]string, count), make([]files.Stamp, count)
	err := files.InParallel(count, func(i int) (err error) {
		names[i], stamps[i], err = place(i)
		return err
	})
	for i, name := range names {
		if name != "" {
			p.Stamps[name] = stamps[i]
		}
	}
	return err
}

func (i item) copyTo(dest string) (files.Stamp, error) {
	mode := i.Mode.Perm() | 0o600
	if IsCredentials(i.Path) {
		mode &= 0o700
	}
	if err := files.CopyFile(i.Source, dest, mode); err != nil {
		return files.Stamp{}, err
	}
	return backdate(dest, i.Stamp.Modified)
}

// backdate gives a placed file its original's time, and returns its stamp. The time is always in the
// past, so that even a write within the same tick of the clock moves the stamp.
func backdate(file string, modified int64) (files.Stamp, error) {
	const tick = 20 * time.Millisecond
	if err := os.Chtimes(file, time.Time{}, time.Unix(0, min(modified, time.Now().Add(-tick).UnixNano()))); err != nil {
		return files.Stamp{}, err
	}
	info, err := os.Lstat(file)
	if err != nil {
		return files.Stamp{}, err
	}
	return files.StampOf(info), nil
}
