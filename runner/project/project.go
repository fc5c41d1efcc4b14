// Package project gives each job a private working copy of the user's project, as it was at submit,
// and tells afterwards what the job wrote there.
//
// Freeze runs at submit and Place in the supervisor. Each file goes one of four ways:
//
//   - stored: code, in the file store, where it can be compared and exported;
//   - copied: small ignored files and credentials, in the job's private folder;
//   - deferred: large files, copied when the job starts, within a budget that favours results;
//   - linked: what is beyond that budget, and folders of very many files.
//
// The user's files are only ever read, and never hard-linked. A symbolic link is the one way from a
// working copy back to them, so every such link is named in the Snapshot.
package project

import (
	"fmt"
	"os"
	"path/filepath"

	"handcar/spec"
	"handcar/store/files"
)

// Snapshot is what a job's record says of its project. The full lists lie in the job's private folder.
type Snapshot struct {
	Root string `json:"root"`
	// Rel is the folder that the job starts in, relative to Root.
	Rel string `json:"rel"`
	// Tree lists the stored files. It is zero only for an in-place project too large to record.
	Tree  files.Content `json:"tree,omitzero"`
	Files int           `json:"files"`
	Bytes int64         `json:"bytes"`

	Commit string `json:"commit,omitempty"`
	// Dirty means that a tracked file differed from the commit, or a stored file was untracked.
	Dirty bool `json:"dirty"`

	InPlace bool `json:"inPlace,omitempty"`
	// Isolated keeps a rerun or a trial from writing over earlier results through a link.
	Isolated bool `json:"isolated,omitempty"`

	Copied   Paths `json:"copied,omitzero"`
	Deferred Paths `json:"deferred,omitzero"`
	Linked   Paths `json:"linked,omitzero"`
	// Withheld are earlier results, too large to copy and too precious to link.
	Withheld   Paths `json:"withheld,omitzero"`
	Unreadable Paths `json:"unreadable,omitzero"`
	// Unrecorded says why the code or the commit is missing from the record.
	Unrecorded string `json:"unrecorded,omitempty"`
}

// Paths counts files and names the first few. A folder's path ends in a slash.
type Paths struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

func (p *Paths) add(path string) {
	if p.Count++; len(p.First) < spec.MostNamed {
		p.First = append(p.First, path)
	}
}

func (p Paths) String() string { return spec.SomeOf(p.First, p.Count) }

// notice returns the sentence with the paths in it, or nothing if there are none.
func (p Paths) notice(format string) []string {
	if p.Count == 0 {
		return nil
	}
	return []string{fmt.Sprintf(format, p)}
}

// Notices is what the user is told at submit.
func (s Snapshot) Notices() []string {
	notices := s.Linked.notice("linked live, so the job sees later edits and its writes there reach the originals: %s")
	notices = append(notices, s.Deferred.notice("too large to freeze, so copied from the live project when the job starts: %s")...)
	notices = append(notices, s.Withheld.notice("earlier results too large to copy are left out, so that the job cannot overwrite them: %s; "+
		"to read them, use --model, --dataset or --in-place")...)
	notices = append(notices, s.Unreadable.notice("unreadable, so left out of the job's copy: %s")...)
	if s.Unrecorded != "" {
		notices = append(notices, s.Unrecorded)
	}
	return notices
}

// Locate finds the project of a job submitted from dir: explicit if given, else the git root above dir,
// else dir. It also returns dir relative to the project, or "." if it lies outside.
func Locate(dir, explicit string) (root, rel string, err error) {
	if dir, err = resolve(dir); err != nil {
		return "", "", fmt.Errorf("find the project: %w", err)
	}
	if explicit == "" {
		if root = gitRoot(dir); root == "" {
			root = dir
		}
	} else {
		if !filepath.IsAbs(explicit) {
			explicit = filepath.Join(dir, explicit)
		}
		if root, err = resolve(explicit); err != nil || !isFolder(root) {
			return "", "", spec.Invalid("--project %s is not a folder; name the folder that holds the job's code", explicit)
		}
	}
	if rel, ok := files.Within(root, dir); ok {
		return root, rel, nil
	}
	return root, ".", nil
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
