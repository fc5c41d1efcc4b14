package localbuild

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/store/files"
)

const (
	gitObjects = ".git/objects"
	gitIndex   = ".git/index"
)

// gitInputs says what a build asked of the repository, as for a version from its tags.
type gitInputs struct {
	// Head is set if it used the repository at all, and Changes if it looked for uncommitted changes.
	Head    bool   `json:"head,omitempty"`
	Changes bool   `json:"changes,omitempty"`
	State   string `json:"state,omitempty"`
}

func (g gitInputs) stateOf(root string) string {
	if !g.Head {
		return ""
	}
	state := git(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD") + git(root, "show-ref", "--tags")
	if g.Changes && git(root, "status", "--porcelain", "--untracked-files=no") != "" {
		state += "changed"
	}
	return files.ContentOf([]byte(state)).SHA256
}

// trackedIn returns the files that git tracks, and their folders. A link in place of one would count as a change.
func trackedIn(root string) map[string]bool {
	tracked := map[string]bool{}
	for path := range strings.SplitSeq(git(root, "ls-files", "-z"), "\x00") {
		for ; path != "" && path != "." && !tracked[path]; path = filepath.Dir(path) {
			tracked[path] = true
		}
	}
	return tracked
}

// ageIgnored makes what earlier builds left look outdated. A build that took it for fresh would not open
// its sources, and later edits to those would go unnoticed.
func ageIgnored(dir string) error {
	longAgo := time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC) // a zip file holds no time before 1980
	for rel := range strings.SplitSeq(git(dir, "ls-files", "-z", "--others", "--ignored", "--exclude-standard"), "\x00") {
		if rel == "" {
			continue
		}
		if err := forgetRead(filepath.Join(dir, rel), longAgo); err != nil {
			return err
		}
	}
	return nil
}

// refreshIndex spares git from reading every file of a copy to learn that it is unchanged, which would make each an input.
func refreshIndex(dir string) {
	if info, err := os.Lstat(filepath.Join(dir, ".git")); err == nil && info.IsDir() {
		git(dir, "config", "core.trustctime", "false")
		git(dir, "update-index", "-q", "--refresh")
	}
}

// git returns a command's output, which is empty where there is no git or no repository.
func git(root string, args ...string) string {
	command := exec.Command("git", append([]string{"--no-optional-locks", "--git-dir=.git"}, args...)...)
	command.Dir = root
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	output, _ := command.Output()
	return string(output)
}
