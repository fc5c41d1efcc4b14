package project

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommitAndDirtyFollowEveryKindOfChange(t *testing.T) {
	f := newFixture(t, "a.py", "1", ".gitignore", "*.log\n")
	commit := f.commit()
	expect := func(dirty bool, after string) {
		f.settle() // so that the answer is remembered, and the next change has to displace it
		j := f.freeze(Options{})
		assert.Equal(t, []any{commit, dirty}, []any{j.Commit, j.Dirty}, after)
	}
	expect(false, "the first commit")
	write(t, f.root, "run.log", "", "__pycache__/a.pyc", "")
	expect(false, "ignored files")
	write(t, f.root, "a.py", "2")
	expect(true, "an edit")
	git(t, f.root, "commit", "-qam", "second")
	first := commit
	commit = git(t, f.root, "rev-parse", "HEAD")
	expect(false, "a commit")
	write(t, f.root, "new.py", "")
	expect(true, "a new file")
	require.NoError(t, os.Remove(f.root+"/new.py"))
	expect(false, "its removal")
	require.NoError(t, os.Remove(f.root+"/a.py"))
	expect(true, "a deletion")
	write(t, f.root, "a.py", "2")
	expect(false, "putting it back")
	git(t, f.root, "update-ref", "HEAD", first)
	commit = first
	expect(true, "moving the branch")
}

func TestAnUnchangedProjectNeedsNoGit(t *testing.T) {
	f := newFixture(t, "a.py", "1", ".gitignore", "token\n", "token", "")
	commit := f.commit()
	f.settle()
	index := read(t, f.root+"/.git/index")
	first := f.freeze(Options{})
	assert.Equal(t, commit, first.Commit)
	assert.Equal(t, index, read(t, f.root+"/.git/index"))
	t.Setenv("PATH", "")
	assert.Equal(t, first.Snapshot, f.freeze(Options{}).Snapshot)
}

func TestWithoutGitIgnoreFilesStillCount(t *testing.T) {
	f := newFixture(t, "a.py", "1", ".gitignore", "\ufefftoken\r\n", "token", "t")
	f.commit()
	t.Setenv("PATH", "")
	j := f.start()
	assert.Equal(t, []string{".gitignore", "a.py"}, j.stored())
	assert.Equal(t, "t", j.read("token"))
	assert.Contains(t, j.Notices()[0], "commit is not recorded")
}

func TestARepositoryWithNoCommit(t *testing.T) {
	f := newFixture(t, "a.py", "1")
	git(t, f.root, "init", "-q")
	j := f.start()
	assert.Equal(t, []any{"", true, "1"}, []any{j.Commit, j.Dirty, j.read("a.py")})
	assert.Empty(t, j.Notices())
}

func TestTrackedFilesAreStoredThoughIgnored(t *testing.T) {
	f := newFixture(t, "pkg/data/load.py", "")
	f.commit()
	write(t, f.root, ".gitignore", "data/\n", "pkg/data/rows.csv", "", ".git/info/exclude", "mine\n", "mine", "", "global", "")
	write(t, f.home, "ignore", "global\n")
	git(t, f.root, "config", "core.excludesFile", f.home+"/ignore")
	assert.Equal(t, []string{".gitignore", "pkg/data/load.py"}, f.start().stored())
}

func TestWorktreesSubmodulesAndNestedRepositories(t *testing.T) {
	library := newFixture(t, "lib.py", "1", "kept.txt", "", ".gitignore", "built\n")
	library.commit()
	main := newFixture(t, "a.py", "1", ".gitignore", "*.txt\n")
	main.commit()
	f := newFixture(t)
	git(t, main.root, "worktree", "add", "-q", "-b", "side", f.root)
	git(t, f.root, "submodule", "add", "-q", library.root, "lib")
	commit := f.commit()
	write(t, f.root, "lib/built", "b")
	f.settle()
	j := f.start()
	assert.Equal(t, []any{commit, false}, []any{j.Commit, j.Dirty})
	assert.Equal(t, []string{".gitignore", ".gitmodules", "a.py", "lib/.gitignore", "lib/kept.txt", "lib/lib.py"}, j.stored())
	assert.False(t, exists(j.work+"/lib/.git"))
	assert.Equal(t, commit, git(t, j.work, "log", "-1", "--format=%H"))

	write(t, f.root, "lib/lib.py", "2")
	assert.True(t, f.freeze(Options{}).Dirty)
	write(t, f.root, "lib/lib.py", "1")
	git(t, f.root, "clone", "-q", library.root, "nested")
	j = f.freeze(Options{})
	assert.True(t, j.Dirty)
	assert.Contains(t, j.stored(), "nested/lib.py")
}

func TestAProjectInsideARepository(t *testing.T) {
	f := newFixture(t, ".gitignore", "token\nplay/\n", "other.py", "1", "s[u]b/a.py", "", "s[u]b/token", "", "play/b.py", "")
	commit := f.commit()
	write(t, f.root, "other.py", "2")
	j := f.freeze(Options{Root: f.root + "/s[u]b"})
	assert.Equal(t, []any{commit, false, []string{"a.py"}}, []any{j.Commit, j.Dirty, j.stored()})
	write(t, f.root, "s[u]b/a.py", "2")
	assert.True(t, f.freeze(Options{Root: f.root + "/s[u]b"}).Dirty)
	j = f.freeze(Options{Root: f.root + "/play"})
	assert.Equal(t, []any{"", []string{"b.py"}}, []any{j.Commit, j.stored()})
}

func TestGitInAJobSeesItsCommitAndCannotReachAnotherRepository(t *testing.T) {
	f := newFixture(t, "a.py", "1")
	git(t, f.home, "init", "-q")
	plain := f.start()
	assert.Equal(t, plain.work, git(t, plain.work, "rev-parse", "--show-toplevel"))

	commit := f.commit()
	write(t, f.root, "a.py", "2")
	j := f.start()
	assert.Equal(t, commit, git(t, j.work, "rev-parse", "HEAD"))
	assert.Equal(t, "M a.py", git(t, j.work, "status", "--porcelain"))
	git(t, j.work, "commit", "-qam", "from the job")
	assert.Equal(t, commit, git(t, f.root, "rev-parse", "HEAD"))
	assert.Equal(t, "M a.py", git(t, f.root, "status", "--porcelain"))
	assert.Empty(t, j.outputs())
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	f := newFixture(t)
	git(t, f.root, "init", "-q")
	// Each folder is a case of its own, so that one call of git judges them all.
	for i := range 120 {
		dir := fmt.Sprint(f.root, "/", i)
		for _, base := range []string{"", "a/"} {
			var text string
			for range random.IntN(5) {
				var parts []string
				for range 1 + random.IntN(2)*random.IntN(3) {
					parts = append(parts, pick("a", "b", "*", "**", "*.x", "?", "[ab]", "[!a]*", "a*", "c.x", `\#d`, "#d", `e\ `))
				}
				text += pick("", "", "!") + pick("", "", "/") + strings.Join(parts, "/") + pick("", "", "/", " ") + "\n"
			}
			write(t, dir, base+".gitignore", text)
		}
		write(t, dir, "c.x", "", "#d", "", "a/c.x", "", "a/b/a", "", "a/b/c.x", "", "b/a", "", "b/e ", "")
	}
	output, err := exec.Command("git", "-C", f.root, "ls-files", "-z", "--others", "--exclude-standard").Output()
	require.NoError(t, err)
	stored := slices.DeleteFunc(f.freeze(Options{}).stored(), func(path string) bool { return strings.HasSuffix(path, "/") })
	assert.Equal(t, strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00"), stored)
}

func TestTheCopyHasTheBranchAndTagsAndOutlivesTheOriginalsHistory(t *testing.T) {
	f := newFixture(t, "a.py", "1")
	f.commit()
	git(t, f.root, "checkout", "-qb", "try/wide")
	git(t, f.root, "tag", "-am", "first", "v1.0")
	write(t, f.root, "a.py", "2")
	commit := f.commit()
	f.settle()
	f.freeze(Options{})
	git(t, f.root, "tag", "release/light", "HEAD~")
	j := f.freeze(Options{})
	git(t, f.root, "tag", "-d", "v1.0")
	write(t, f.root, "a.py", "3")
	git(t, f.root, "commit", "-qam", "amended", "--amend")
	git(t, f.root, "reflog", "expire", "--expire=now", "--all")
	git(t, f.root, "gc", "-q", "--prune=now")

	j.place()
	assert.Equal(t, "try/wide", git(t, j.work, "symbolic-ref", "--short", "HEAD"))
	assert.Equal(t, "v1.0-1-g"+commit[:7], git(t, j.work, "describe", "--dirty"))
	assert.Equal(t, "release/light\nv1.0", git(t, j.work, "tag"))
	assert.Equal(t, "2", git(t, j.work, "show", "HEAD:a.py"))
}

func TestAShallowCloneAtADetachedCommit(t *testing.T) {
	origin, f := newFixture(t, "a.py", "1"), newFixture(t)
	origin.commit()
	write(t, origin.root, "a.py", "2")
	commit := origin.commit()
	git(t, f.root, "clone", "-q", "--depth=1", "file://"+origin.root, ".")
	git(t, f.root, "checkout", "-q", "--detach")
	j := f.start()
	assert.Equal(t, commit, git(t, j.work, "log", "--format=%H"))
	assert.Empty(t, git(t, j.work, "branch", "--show-current"))
}
