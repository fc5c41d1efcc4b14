package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"handcar/runner/provenance"
	"handcar/runner/scrub"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Contents spells out what a job's record holds only as hashes.
type Contents struct {
	// Packages maps names to versions.
	Packages map[string]string `json:"packages"`
	// Uncommitted is how the job's code differed from its git commit. WhyNoPatch is set if that cannot be told.
	Uncommitted []File `json:"uncommitted"`
	WhyNoPatch  string `json:"whyNoPatch,omitempty"`
}

// ContentsOf reads the job's stored files, and the commit from the project's repository.
func ContentsOf(ctx context.Context, s *store.Store, job store.Job) (Contents, error) {
	contents := Contents{Packages: map[string]string{}, Uncommitted: []File{}}
	pinned, err := provenance.Of(job)
	if err != nil {
		return contents, err
	}
	if pinned.Environment != nil {
		contents.Packages, err = venv.At(string(s.Home), s.Files).Versions(*pinned.Environment)
		if err != nil && !errors.Is(err, files.ErrMissing) {
			return contents, err
		}
	}
	code := pinned.Code
	if code.Commit == "" || !code.Dirty {
		return contents, nil
	}
	c := commit{ctx: ctx, root: code.Root, id: code.Commit, scrubber: &scrub.Scrubber{}}
	c.scrubber.LearnUser(os.Environ())
	if err := c.scrubber.LearnJob(s.Home, job); err != nil {
		return contents, err
	}
	if contents.Uncommitted, err = uncommitted(s.Files, c, code.Tree); err != nil {
		contents.WhyNoPatch = fmt.Sprintf("the code cannot be compared with commit %.12s in %s: %v", code.Commit, code.Root, err)
	}
	return contents, nil
}

// commit is one in the repository that holds the folder root.
type commit struct {
	ctx      context.Context
	root, id string
	// scrubber masks credentials in patches.
	scrubber *scrub.Scrubber
}

func (c commit) git(input string, args ...string) (string, error) {
	command := exec.CommandContext(c.ctx, "git", append([]string{"-C", c.root}, args...)...)
	command.Stdin, command.Env = strings.NewReader(input), append(os.Environ(), "GIT_NO_LAZY_FETCH=1")
	output, err := command.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = errors.New(strings.TrimSpace(string(exit.Stderr)))
	}
	return string(output), err
}

// blobs maps the paths of the commit's plain files under root to git's names for their content.
func (c commit) blobs() (map[string]string, error) {
	listing, err := c.git("", "ls-tree", "-r", "-z", "--end-of-options", c.id)
	blobs := map[string]string{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		about, path, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(about); len(fields) == 3 && strings.HasPrefix(fields[0], "100") {
			blobs[path] = fields[2]
		}
	}
	return blobs, err
}

// blobsOf maps the paths of a stored tree's plain files to git's names for their content.
func (c commit) blobsOf(stored *files.Store, tree []files.File) (map[string]string, error) {
	var locations strings.Builder
	for _, file := range tree {
		fmt.Fprintln(&locations, stored.Path(file.SHA256))
	}
	names, err := c.git(locations.String(), "hash-object", "--no-filters", "--stdin-paths")
	blobs := map[string]string{}
	for i, name := range strings.Fields(names) {
		blobs[tree[i].Path] = name
	}
	return blobs, err
}

// uncommitted shows no content of a file that the job's code lacks, since it may have been left out as a credential.
func uncommitted(stored *files.Store, c commit, list files.Content) ([]File, error) {
	found := []File{}
	tree, err := stored.Tree(list)
	if err != nil {
		return found, err
	}
	tree = slices.DeleteFunc(tree, func(file files.File) bool { return file.IsFolder() || file.Symlink != "" })
	before, err := c.blobs()
	if err != nil {
		return found, err
	}
	after, err := c.blobsOf(stored, tree)
	if err != nil {
		return found, err
	}
	for _, file := range tree {
		if before[file.Path] != after[file.Path] {
			found = append(found, c.change(stored, file, before[file.Path]))
		}
	}
	for _, path := range keysOf(before, nil) {
		if after[path] == "" {
			found = append(found, File{Path: path, Change: "removed, or left out of the job"})
		}
	}
	return found, nil
}

// change sets a stored file beside the blob that the commit has at its path, or beside nothing.
func (c commit) change(stored *files.Store, file files.File, blob string) File {
	change, nameA := File{Path: file.Path, Change: Added, B: &file}, "/dev/null"
	nameB, after, isText := text(stored, "b/", &file)
	var before string
	var err error
	if blob != "" {
		if change.Change, nameA = Modified, "a/"+file.Path; isText {
			before, err = c.git("", "cat-file", "blob", blob)
		}
	}
	if isText && err == nil && len(before) <= largestPatched {
		change.Patch = unified(nameA, c.scrubber.MaskFile(file.Path, []byte(before)), nameB, c.scrubber.MaskFile(file.Path, after))
	}
	return change
}
