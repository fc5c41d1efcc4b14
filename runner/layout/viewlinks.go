package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// placedMark is in the text of each link that stands for a file. Moving or copying the link keeps it. A link
// that the job means as one, to the resolved path, lacks it.
const placedMark = "/./"

// linkBack is for a job that resolves a link and then looks beside its target, as for a model's settings. There
// it would find the user's live files, so each of the part's other files gets a link that leads back to the job's own.
func (f *Folder) linkBack(part *laidPart, folder string, linked []files.Reference) error {
	// sourceOf gives the original of each folder that holds one of the links, and of those above it.
	sourceOf, needed := map[string]string{}, map[string]bool{}
	for _, r := range linked {
		for place, source := r.Path, r.Source; place != "." && source != "/" && sourceOf[filepath.Dir(place)] == ""; {
			place, source = filepath.Dir(place), filepath.Dir(source)
			if sourceOf[place] = source; filepath.Base(place) != filepath.Base(source) {
				break
			}
		}
	}
	inputs := make([]string, 0, len(part.Tree))
	for _, r := range part.References {
		for source := r.Source; !r.Shared && !needed[source]; source = filepath.Dir(source) {
			needed[source] = true
		}
		inputs = append(inputs, r.Path)
	}
	for _, file := range part.Tree {
		inputs = append(inputs, strings.TrimSuffix(file.Path, "/"))
	}
	for _, file := range part.Private {
		inputs = append(inputs, file.Path)
	}
	root, seen := strings.TrimSuffix(viewDir(f.dir, part.Dir, folder), filepath.Clean(folder)), map[string]bool{}
	for _, input := range inputs {
		for ; input != "." && !seen[input]; input = filepath.Dir(input) {
			seen[input] = true
			beside := sourceOf[filepath.Dir(input)]
			if source := filepath.Join(beside, filepath.Base(input)); beside != "" && !needed[source] {
				if err := os.MkdirAll(root+beside, 0o755); err != nil {
					return err
				}
				if err := os.Symlink(filepath.Join(f.path(part.Dir), input), root+source); err != nil && !errors.Is(err, fs.ErrExist) {
					return err
				}
			}
		}
	}
	return nil
}

// ReplaceViewLinks puts the file in the place of each link into a mount of originals that the job has moved, copied
// or put in its output folder. It follows Close, after which the link leads nowhere. Of several errors, a lack of room is returned.
func (f *Folder) ReplaceViewLinks() (err error) {
	views, placed := map[string]string{}, map[string]string{}
	for _, part := range f.parts {
		for _, folder := range part.Viewed {
			views[viewDir(f.dir, part.Dir, folder)] = folder
		}
		for _, r := range part.watched() {
			placed[filepath.Join(f.path(part.Dir), r.Path)] = r.Source
		}
	}
	if len(views) == 0 {
		return nil
	}
	var left []string
	own := map[string]bool{f.dir.Private(""): true, f.dir.Venv(): true, viewsDir(f.dir): true}
	walkExcept(string(f.dir), func(file string) bool { return own[f.path(file)] }, func(file string, info fs.FileInfo) {
		if info.Mode()&fs.ModeSymlink == 0 {
			return
		}
		link := f.path(file)
		target, _ := os.Readlink(link) // one that has gone leads into no view
		isOutput := strings.HasPrefix(link, f.dir.Output()+"/")
		if !isOutput && !strings.Contains(target, placedMark) {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		if placed[filepath.Clean(target)] != "" {
			target, _ = os.Readlink(target) // the job may have put a file of its own there
		}
		for view, folder := range views {
			inView, inside := files.Within(view, filepath.Clean(target))
			original := filepath.Join(folder, inView)
			if _, statErr := os.Lstat(target); inside && statErr != nil && placed[link] != original {
				if copyErr := f.copyOver(link, original); copyErr != nil {
					if left = append(left, file); !store.IsOutOfRoom(err) {
						err = copyErr
					}
				}
			}
		}
	})
	if err != nil {
		return fmt.Errorf("these are links to inputs over the budget, and now lead nowhere: %s: %w", spec.Some(left), err)
	}
	return nil
}

// copyOver leaves room for other jobs, since such files are large.
func (f *Folder) copyOver(link, original string) error {
	if info, err := os.Stat(original); err == nil && info.Size() > store.Home(f.dir).Free()-store.LeastFree {
		return fmt.Errorf("copy %s: %w", original, syscall.ENOSPC)
	}
	temp := f.dir.Private("original")
	_ = os.Remove(temp) // a kill may have left one
	defer os.Remove(temp)
	if err := files.CopyFile(original, temp, 0o644); err != nil {
		return err
	}
	return os.Rename(temp, link)
}
