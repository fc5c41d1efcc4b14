package project

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/store/files"
)

// gitRoot returns the top of the work tree that holds dir, or "".
func gitRoot(dir string) string {
	for ; gitDirOf(dir) == ""; dir = filepath.Dir(dir) {
		if dir == "/" {
			return ""
		}
	}
	return dir
}

// gitDirOf returns the repository of the work tree whose top is dir, or "". In a linked work tree or a
// submodule, .git is a file that names it.
func gitDirOf(top string) string {
	dir := filepath.Join(top, ".git")
	if target, ok := strings.CutPrefix(firstLine(dir), "gitdir: "); ok {
		dir = from(top, target)
	}
	if !exists(filepath.Join(dir, "HEAD")) {
		return ""
	}
	return dir
}

func firstLine(file string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := os.ReadFile(file) // unreadable is as good as absent
	line, _, _ := strings.Cut(string(text), "\n")
	return strings.TrimSuffix(line, "\r")
}

// from returns where a path leads when read in dir.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// A repository is a work tree and what git says of it. Git is asked only when a file that decides its
// answer has changed, so an unchanged project starts no process.
type repository struct {
	top, dir string
	// common is the part of dir that linked work trees share.
	common string
	// tracked is sorted, and relative to top.
	tracked []string
	// excludes are the ignore files that lie outside the work tree, in rising order of precedence.
	excludes []string
	// err is why git could not be asked.
	err error
}

// openRepository returns nil if top is not the top of a work tree.
func openRepository(store *files.Store, top string) *repository {
	r := &repository{top: top, dir: gitDirOf(top)}
	if r.dir == "" {
		return nil
	}
	r.common = from(r.dir, firstLine(r.dir+"/commondir"))
	userConfig := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config") + "/git"
	inputs := []string{r.dir + "/index", r.common + "/config", userConfig + "/config", "/etc/gitconfig",
		cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), os.Getenv("HOME")+"/.gitconfig")}
	var answer string
	answer, r.err = remembered(store, "git files "+top, inputs, func() (string, error) {
		tracked, err := r.git("ls-files", "-z")
		if err != nil {
			return "", err
		}
		excludes, _ := r.git("config", "--path", "core.excludesFile") // fails when unset
		return strings.TrimSpace(excludes) + "\x00" + tracked, nil
	})
	excludes, tracked, _ := strings.Cut(answer, "\x00")
	r.tracked = strings.FieldsFunc(tracked, func(r rune) bool { return r == 0 })
	r.excludes = []string{from(top, cmp.Or(excludes, userConfig+"/ignore")), r.common + "/info/exclude"}
	return r
}

func (r *repository) git(args ...string) (string, error) {
	// Without its optional locks, git leaves the user's index as it is.
	command := exec.Command("git", append([]string{"--no-optional-locks", "-C", r.top}, args...)...)
	// In a hook or an alias, these name some other repository.
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}, name)
	})
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		reason, _, _ := strings.Cut(string(exit.Stderr), "\n")
		err = fmt.Errorf("git %s: %s", args[0], cmp.Or(reason, exit.String()))
	}
	return string(output), err
}

// remembered returns the last answer on a topic while its input files are unchanged, and otherwise asks.
func remembered(store *files.Store, topic string, inputs []string, ask func() (string, error)) (string, error) {
	now, settled, hash := time.Now(), true, sha256.New()
	note := func(info os.FileInfo) {
		stamp := files.StampOf(info)
		settled = settled && stamp.Settled(now)
		_, _ = fmt.Fprintln(hash, stamp.Size, stamp.Modified, stamp.Changed, stamp.Inode) // a hash takes any write
	}
	for _, input := range inputs {
		hash.Write([]byte(input + "\x00"))
		info, err := os.Lstat(input)
		if err == nil && info.Mode()&os.ModeSymlink != 0 {
			note(info)
			info, err = os.Stat(input) // settings are often links into a repository of dotfiles
		}
		if err == nil && !info.IsDir() {
			note(info)
		}
	}
	key := string(hash.Sum(nil))
	var last string
	if store.Recall(topic, &last) && strings.HasPrefix(last, key) {
		return last[len(key):], nil
	}
	answer, err := ask()
	if err == nil && settled {
		_ = store.Remember(topic, key+answer) // it only saves asking again
	}
	return answer, err
}

func (r *repository) tracks(file string) bool {
	if r == nil {
		return false
	}
	_, found := slices.BinarySearch(r.tracked, r.relative(file))
	return found
}

func (r *repository) relative(file string) string { return strings.TrimPrefix(file[len(r.top):], "/") }

// trackedUnder returns the tracked files below a folder.
func (r *repository) trackedUnder(folder string) []string {
	if r == nil {
		return nil
	}
	if folder == r.top {
		return r.tracked
	}
	first, _ := slices.BinarySearch(r.tracked, r.relative(folder)+"/")
	end, _ := slices.BinarySearch(r.tracked, r.relative(folder)+"0") // the byte after a slash
	return r.tracked[first:end]
}

// headFiles are the files that decide which commit is checked out and what is staged.
func (r *repository) headFiles() []string {
	paths := []string{r.dir + "/HEAD", r.dir + "/index", r.dir + "/reftable/tables.list",
		r.common + "/config", r.common + "/packed-refs", r.common + "/reftable/tables.list"}
	if branch, ok := strings.CutPrefix(firstLine(r.dir+"/HEAD"), "ref: "); ok {
		paths = append(paths, r.common+"/"+branch)
	}
	return paths
}

// head is what is checked out. There is no commit before the first, and no branch when detached.
type head struct {
	commit, branch string
	// dirty means that a tracked file of the project differs from the commit.
	dirty bool
}

func (r *repository) status(store *files.Store, root string, submodules []*repository) (h head, err error) {
	if r.err != nil {
		return h, r.err
	}
	inputs := r.headFiles()
	for _, file := range r.trackedUnder(root) {
		inputs = append(inputs, r.top+"/"+file)
	}
	for _, submodule := range submodules {
		inputs = append(inputs, submodule.headFiles()...)
		for _, file := range submodule.tracked {
			inputs = append(inputs, submodule.top+"/"+file)
		}
	}
	answer, err := remembered(store, "git status "+root, inputs, func() (string, error) {
		return r.git("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=no",
			"--", ":(literal)"+cmp.Or(r.relative(root), "."))
	})
	for line := range strings.Lines(answer) {
		if id, ok := strings.CutPrefix(strings.TrimSpace(line), "# branch.oid "); ok && isCommit(id) {
			h.commit = id
		}
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "# branch.head "); ok && name != "(detached)" {
			h.branch = name
		}
		h.dirty = h.dirty || line[0] != '#'
	}
	return h, err
}

func isCommit(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}
