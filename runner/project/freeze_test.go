package project

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/store/files"
)

func TestLocate(t *testing.T) {
	f := newFixture(t, "repo/.git/HEAD", "", "repo/a/b/x", "", "plain/.git/nothing", "", "plain/sub/x", "")
	require.NoError(t, os.Symlink("repo/a", f.root+"/alias"))
	for _, c := range []struct{ dir, explicit, root, rel string }{
		{"repo/a/b", "", "repo", "a/b"},
		{"alias/b", "", "repo", "a/b"},
		{"plain/sub", "", "plain/sub", "."},
		{"repo/a/b", "..", "repo/a", "b"},
		{"plain", f.root + "/alias", "repo/a", "."},
	} {
		root, rel, err := Locate(f.root+"/"+c.dir, c.explicit)
		require.NoError(t, err)
		assert.Equal(t, []string{f.root + "/" + c.root, c.rel}, []string{root, rel})
	}
	for _, explicit := range []string{"missing", "plain/sub/x"} {
		_, _, err := Locate(f.root, explicit)
		assert.ErrorAs(t, err, new(*spec.InputError))
		assert.ErrorContains(t, err, explicit)
	}
}

func TestJobSeesTheProjectAsItWasAtSubmit(t *testing.T) {
	oddName := "caf\xe9.txt"
	if runtime.GOOS == "darwin" { // where a name has to be UTF-8
		oddName = "cafe.txt"
	}
	f := newFixture(t, "train.py", "v1", ".gitignore", "*.local\ncache/\n", "a.local", "v1", "cache/deep/b", "v1", oddName, "latin-1")
	require.NoError(t, os.MkdirAll(f.root+"/start/here", 0o755))
	require.NoError(t, os.Mkdir(f.root+"/cache/empty", 0o755))
	require.NoError(t, os.Chmod(f.root+"/train.py", 0o755))
	require.NoError(t, os.Chmod(f.root+"/a.local", 0o600))
	past := time.Now().Add(-time.Hour).Truncate(time.Second)
	require.NoError(t, os.Chtimes(f.root+"/train.py", past, past))
	j := f.freeze(Options{Rel: "start/here"})
	write(t, f.root, "train.py", "v2", "a.local", "v2", "later.py", "")
	require.NoError(t, os.RemoveAll(f.root+"/cache"))

	record, err := json.Marshal(j.Snapshot)
	require.NoError(t, err)
	j.Snapshot = Snapshot{}
	require.NoError(t, json.Unmarshal(record, &j.Snapshot))
	j.place()

	assert.Equal(t, "v1 v1 v1 latin-1", strings.Join([]string{j.read("train.py"), j.read("a.local"), j.read("cache/deep/b"), j.read(oddName)}, " "))
	assert.NoFileExists(t, j.work+"/later.py")
	assert.DirExists(t, j.work+"/start/here")
	assert.DirExists(t, j.work+"/cache/empty")
	info, err := os.Stat(j.work + "/train.py")
	require.NoError(t, err)
	assert.True(t, info.ModTime().Equal(past))
	assert.NotZero(t, info.Mode()&0o100)
	info, err = os.Stat(j.work + "/a.local")
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	assert.Equal(t, []string{".gitignore", "cache/", oddName, "start/here/", "train.py"}, j.stored())
	assert.Equal(t, []int{3, 2}, []int{j.Files, j.Ignored.Count})
	assert.Empty(t, j.Notices())
	assert.Empty(t, j.outputs())
}

func TestCredentialsReachTheJobButNeverTheStore(t *testing.T) {
	secrets := []string{".env", ".env.local", "conf/prod.env", "conf/prod.env.bak", ".envrc", ".env~", ".netrc", ".envs/prod/db", "keys.txt"}
	f := newFixture(t, ".env.example", "KEY=", "env.py", "", ".environment.yml", "")
	for _, name := range secrets {
		write(t, f.root, name, "hunter2")
	}
	require.NoError(t, os.Symlink("../keys.txt", f.root+"/conf/.env"))
	f.commit()
	j := f.freeze(Options{Include: []string{f.root + "/.env"}}).place()
	f.freeze(Options{InPlace: true})
	for _, name := range append(secrets, "conf/.env") {
		assert.Equal(t, "hunter2", j.read(name), name)
	}
	assert.Subset(t, j.stored(), []string{".env.example", "env.py", ".environment.yml"})
	require.NoError(t, f.store.Walk(func(entry files.Entry) error {
		assert.NotContains(t, read(t, f.store.Path(entry.SHA256)), "hunter2")
		return nil
	}))
	info, err := os.Stat(j.work + "/.env")
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
}

func TestEnvironmentsCachesAndHandcarsHomeAreLeftOut(t *testing.T) {
	f := newFixture(t, "a.py", "", "env/pyvenv.cfg", "", "env/lib/x.py", "", "conda/conda-meta/history", "", "__pycache__/a.pyc", "", "state/db", "")
	f.home = f.root + "/state"
	require.NoError(t, syscall.Mkfifo(f.root+"/pipe", 0o644))
	require.NoError(t, syscall.Mkfifo(f.root+"/.gitignore", 0o644))
	entries, err := os.ReadDir(f.start().work)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, "a.py", entries[0].Name())
}

func TestHiddenFilesOfAHomeFolderAreLeftOut(t *testing.T) {
	f := newFixture(t, "a.py", "", ".cache/huggingface/token", "hunter2", ".bash_history", "")
	t.Setenv("HOME", f.root)
	j := f.start()
	assert.Equal(t, []string{"a.py"}, j.stored())
	assert.NoDirExists(t, j.work+"/.cache")
}

func TestUnreadableFilesAreNamedAndDoNotStopTheJob(t *testing.T) {
	f := newFixture(t, "a.py", "code", "locked", "x", "vault/x", "x")
	require.NoError(t, os.Chmod(f.root+"/locked", 0))
	require.NoError(t, os.Chmod(f.root+"/vault", 0))
	t.Cleanup(func() { assert.NoError(t, os.Chmod(f.root+"/vault", 0o755)) })
	j := f.start()
	assert.Equal(t, "code", j.read("a.py"))
	if os.Geteuid() == 0 {
		assert.Equal(t, "x", j.read("locked"))
	} else {
		assert.Equal(t, []string{"unreadable or broken, so left out of the job's copy: locked, vault"}, j.Notices())
	}
}

func TestAnIgnoredScriptIsStored(t *testing.T) {
	f := newFixture(t, ".gitignore", "scratch/\n", "scratch/try.py", "code", "scratch/notes", "")
	j := f.freeze(Options{Include: []string{f.root + "/scratch/try.py"}}).place()
	assert.Equal(t, []string{".gitignore", "scratch/try.py"}, j.stored())
	assert.FileExists(t, j.work+"/scratch/notes")
}

func TestLinksWorkAndDoNotLeadBackIntoTheProject(t *testing.T) {
	f, outside := newFixture(t, "real/file", "mine"), tempDir(t)
	write(t, outside, "data/x", "data", "shared.yaml", "shared", "venv/pyvenv.cfg", "")
	require.NoError(t, os.Symlink(f.root, outside+"/alias"))
	require.NoError(t, os.Symlink(f.root, outside+"/data/back"))
	for name, target := range map[string]string{
		"relative": "real/file", "absolute": f.root + "/real", "roundabout": outside + "/alias/real/file", "dangling": f.root + "/real/new",
		"loop": "loop", "self": ".", "data": outside + "/data", "conf.yaml": outside + "/shared.yaml", ".venv": outside + "/venv", "null": os.DevNull,
		"again": outside + "/data/x", "broken": outside + "/nothing",
	} {
		require.NoError(t, os.Symlink(target, f.root+"/"+name))
	}
	j := f.start()
	assert.Equal(t, "mine data shared", j.read("self/roundabout")+" "+j.read("data/x")+" "+j.read("conf.yaml"))
	write(t, j.work, "relative", "1", "absolute/file", "2", "roundabout", "3", "dangling", "4", "conf.yaml", "5", "null", "6", "data/x", "7")
	assert.Equal(t, "mine", read(t, f.root+"/real/file"))
	assert.Equal(t, "shared", read(t, outside+"/shared.yaml"))
	assert.NoFileExists(t, f.root+"/real/new")
	assert.False(t, exists(j.work+"/.venv"))
	assert.Equal(t, "data", read(t, outside+"/data/x"))
	assert.Equal(t, "3", j.read("data/back/real/file"))
	assert.Equal(t, []string{"conf.yaml", "data/x", "real/file", "real/new"}, j.outputs())
	assert.Equal(t, [][]string{{"data"}, {"broken"}}, [][]string{j.Followed.First, j.Unreadable.First})
}

func TestAFolderThatIsNoProjectIsRefusedUnlessInPlace(t *testing.T) {
	f := newFixture(t)
	for _, root := range []string{"/", f.home} {
		_, err := f.tryFreeze(Options{Root: root})
		require.ErrorAs(t, err, new(*spec.InputError))
		assert.Regexp(t, "--project.*--in-place", err.Error())
	}
	j := f.freeze(Options{Root: "/", InPlace: true})
	assert.Contains(t, j.Notices()[0], "not recorded")
	again, notices := j.reuse()
	assert.True(t, again.InPlace)
	assert.Contains(t, notices, "not recorded")
}

func TestPlaceRecoversFromAKillAndThenKeepsTheWorkspace(t *testing.T) {
	f := newFixture(t, "a.py", "code")
	j := f.freeze(Options{})
	write(t, j.private+"/placing-root", "a.py", "co", "stray", "")
	assert.Equal(t, "code", j.place().read("a.py"))
	assert.Empty(t, j.outputs())

	// As if killed between writing the record and the rename.
	require.NoError(t, os.Rename(string(j.dir)+"/root", j.private+"/placing-root"))
	assert.Empty(t, j.place().outputs())

	write(t, j.work, "a.py", "edit", "ckpt", "1")
	assert.Equal(t, []string{"a.py", "ckpt"}, j.place().outputs())
}

func TestPlaceRefusesASnapshotThatLeavesItsFolder(t *testing.T) {
	f, outside := newFixture(t), tempDir(t)
	j := f.freeze(Options{})
	var err error
	j.Tree, err = f.store.AddTree(files.Tree{{Path: "link", Symlink: outside}})
	require.NoError(t, err)
	for _, j.Rel = range []string{"../escape", "link/sub"} {
		assert.Error(t, j.tryPlace())
	}
	assert.NoDirExists(t, outside+"/sub")
	assert.NoDirExists(t, string(j.dir)+"/root")
}

func TestExcludedPathsAreLeftOutAndSharedOnesAreLive(t *testing.T) {
	f, outside := newFixture(t, "a.py", "", "runs/old", "", "cache/x", "", "logs/x", ""), tempDir(t)
	write(t, outside, "scratch/x", "", "beside/x", "")
	require.NoError(t, os.Symlink(outside+"/scratch", f.root+"/out"))
	j := f.freeze(Options{Overrides: files.NewOverrides(f.root, []string{"runs", "./logs/x"}, []string{"cache/", "out", outside + "/beside"})}).place()
	beside, err := filepath.Rel(f.root, outside+"/beside/new")
	require.NoError(t, err)
	write(t, j.work, "cache/new", "1", "out/new", "2", beside, "3")
	assert.Equal(t, "1 2 3", read(t, f.root+"/cache/new")+" "+read(t, outside+"/scratch/new")+" "+read(t, outside+"/beside/new"))
	assert.Equal(t, []string{"a.py", "logs/"}, j.stored())
	assert.Contains(t, j.Notices()[0], "shared live")

	for _, overrides := range []files.Overrides{files.NewOverrides(f.root, []string{"a.py"}, nil), files.NewOverrides(f.root, nil, []string{".."})} {
		_, err := f.tryFreeze(Options{Include: []string{f.root + "/a.py"}, Overrides: overrides})
		assert.ErrorContains(t, err, "covers the job's script")
	}
}

func TestCodeBesideTheProjectIsFrozenAtTheSameRelativePlace(t *testing.T) {
	f := newFixture(t, "app/a.py", "", "lib/lib.py", "v1", "lib/.gitignore", "built", "lib/built", "b", "other/x", "")
	j := f.freeze(Options{Root: f.root + "/app", Beside: []string{f.root + "/lib"}})
	write(t, f.root, "lib/lib.py", "v2")
	assert.Equal(t, "v1 b", j.place().read("../lib/lib.py")+" "+j.read("../lib/built"))
	assert.NoDirExists(t, j.work+"/../other")
	assert.Empty(t, j.outputs())

	j = f.freeze(Options{Root: f.root + "/app", Beside: []string{f.root, f.root + "/lib"}}).place()
	assert.Equal(t, "v2", j.read("../lib/lib.py"))
	assert.FileExists(t, j.work+"/../other/x")
}

func BenchmarkUnchangedProject(b *testing.B) {
	for _, count := range []int{50, 5000} {
		f := newFixture(b, ".gitignore", "*.pyc\nbuild/\n")
		for i := range count {
			write(b, f.root, fmt.Sprintf("pkg%d/m%d.py", i/25, i), strings.Repeat(fmt.Sprintln(i), 500))
		}
		f.commit()
		f.settle()
		f.start()
		b.Run(fmt.Sprint(count, "/freeze"), func(b *testing.B) {
			for b.Loop() {
				f.freeze(Options{})
			}
		})
		b.Run(fmt.Sprint(count, "/freeze-and-place"), func(b *testing.B) {
			for b.Loop() {
				f.start()
			}
		})
		b.Run(fmt.Sprint(count, "/git-status-twice-and-cp"), func(b *testing.B) {
			for b.Loop() {
				git(b, f.root, "status", "--porcelain")
				git(b, f.root, "status", "--porcelain")
				cp := exec.Command("sh", "-c", `cp -r * "$0"`, f.newJob().private)
				cp.Dir = f.root
				require.NoError(b, cp.Run())
			}
		})
	}
}
