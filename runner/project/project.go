// Package project freezes the user's project at submit, and says what a job's working copy is to hold.
//
// List walks the project, and Listing.Freeze fixes it. Each file goes one of four ways:
//
//   - stored by content, as nearly all are;
//   - fingerprinted, if it is over the budget;
//   - kept in the job's private folder, if it holds credentials, so that it goes when the job is deleted;
//   - shared live, if the user has asked for that by name.
//
// The user's files are only ever read, and never hard-linked. Package layout makes the working copy.
package project

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/layout"
	"handcar/spec"
	"handcar/store/files"
)

// Snapshot is what a job's record says of its project. The rest is a manifest in the job's private folder.
type Snapshot struct {
	Root string `json:"root"`
	// Rel is the folder that the job starts in, relative to Root.
	Rel string `json:"rel"`
	// Dir is where the working copy lies under the job's root folder. It ends in Root, so that a relative path
	// such as ../../results stays inside the job's folder. Early releases left it empty.
	Dir string `json:"dir,omitempty"`
	// Tree lists the code: the files up to largestCode that git does not ignore. It is zero only for an
	// in-place project too large to record.
	Tree  files.Content `json:"tree,omitzero"`
	Files int           `json:"files"`
	Bytes int64         `json:"bytes"`
	// Data lists the other stored files, which Ignored counts. They leave this machine only on request.
	Data         files.Content `json:"data,omitzero"`
	Ignored      Paths         `json:"ignored,omitzero"`
	IgnoredBytes int64         `json:"ignoredBytes,omitempty"`

	Commit string `json:"commit,omitempty"`
	Branch string `json:"branch,omitempty"`
	// Dirty means that a tracked file differed from the commit, or a file of the code was untracked.
	Dirty bool `json:"dirty"`
	// History lists the repository's objects, which the working copy's git reads.
	History files.Content `json:"history,omitzero"`

	InPlace bool `json:"inPlace,omitempty"`

	// Copied are the credential files, and in the records of early releases the ignored files too.
	Copied        Paths `json:"copied,omitzero"`
	Fingerprinted Paths `json:"fingerprinted,omitzero"`
	Shared        Paths `json:"shared,omitzero"`
	// Followed are the links to folders outside the project, whose files count as the project's.
	Followed   Paths `json:"followed,omitzero"`
	Unreadable Paths `json:"unreadable,omitzero"`
	// Unrecorded says why the code or the commit is missing from the record.
	Unrecorded string `json:"unrecorded,omitempty"`

	// Only the records of early releases have these. See released.go.
	Isolated bool  `json:"isolated,omitempty"`
	Deferred Paths `json:"deferred,omitzero"`
	Linked   Paths `json:"linked,omitzero"`
	Withheld Paths `json:"withheld,omitzero"`
}

// Lists returns the stored lists of files that the snapshot refers to.
func (s Snapshot) Lists() []files.Content {
	return slices.DeleteFunc([]files.Content{s.Tree, s.Data, s.History}, func(list files.Content) bool { return list == files.Content{} })
}

// leastDepth is how many times "../" may be repeated in any project before a path leaves the job's root folder.
// Outside a job, climbing stops at "/", so a script in a shallow folder such as /app may well climb too high.
const leastDepth = 8

// DirFor is the Dir of a project. Code that was submitted from / gets a folder all the same.
func DirFor(root string) string {
	dir := cmp.Or(path.Clean("/" + root)[1:], "project")
	return strings.Repeat("_/", max(0, leastDepth-1-strings.Count(dir, "/"))) + dir
}

// CopyDir is where the working copy lies in the job's folder, whatever an imported record says.
func (s Snapshot) CopyDir() string {
	if s.Dir == "" {
		return layout.Code
	}
	return layout.Root + path.Clean("/"+s.Dir)
}

// NotCode counts what the project held, or shared, beyond Tree.
func (s Snapshot) NotCode() (all Paths) {
	for _, paths := range []Paths{s.Copied, s.Ignored, s.Fingerprinted, s.Shared, s.Unreadable, s.Deferred, s.Linked, s.Withheld} {
		all.Count, all.First = all.Count+paths.Count, append(all.First, paths.First...)
	}
	all.First = all.First[:min(len(all.First), spec.MostNamed)]
	return all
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
func (s Snapshot) Notices() (notices []string) {
	if !s.InPlace {
		notices = slices.Concat(
			s.Shared.notice("shared live, so the job sees later edits and its writes there reach the originals: %s"),
			s.Fingerprinted.notice("over the input budget, so not stored; the job fails if they change: %s"),
			s.Followed.notice("the job gets a copy of what these links lead to, and its writes there stay among its outputs "+
				"(--share PATH gives it the live folder): %s"),
			s.Unreadable.notice("unreadable or broken, so left out of the job's copy: %s"))
	}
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
