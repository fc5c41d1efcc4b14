package project

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"handcar/runner/layout"
	"handcar/store"
	"handcar/store/files"
)

func TestMain(m *testing.M) {
	// The developer's own git settings must not decide anything.
	os.Setenv("HOME", "/nonexistent")
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Unsetenv("XDG_CONFIG_HOME")
	os.Unsetenv("GIT_CONFIG_GLOBAL")
	os.Exit(m.Run())
}

// A fixture is a project and a Handcar home.
type fixture struct {
	t          testing.TB
	root, home string
	store      *files.Store
	jobs       int
}

func tempDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

// newFixture takes pairs of path and text.
func newFixture(t testing.TB, pairs ...string) *fixture {
	f := &fixture{t: t, root: tempDir(t), home: tempDir(t)}
	f.store = files.At(f.home + "/files")
	write(t, f.root, pairs...)
	return f
}

func write(t testing.TB, dir string, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(pairs[i+1]), 0o644))
	}
}

func read(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// crowd fills a folder with names, as links since they are quicker to make than files.
func crowd(t testing.TB, dir string, count int) {
	for i := range count {
		if i%50_000 == 0 {
			write(t, dir, fmt.Sprint(i, ".jpg"), "image")
		} else {
			require.NoError(t, os.Link(fmt.Sprint(dir, "/", i-i%50_000, ".jpg"), fmt.Sprint(dir, "/", i, ".jpg")))
		}
	}
}

func git(t testing.TB, dir string, args ...string) string {
	settings := []string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"}
	output, err := exec.Command("git", append(settings, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (f *fixture) commit() string {
	git(f.t, f.root, "init", "-q", "--template=")
	git(f.t, f.root, "add", "-A")
	git(f.t, f.root, "commit", "-qm", "work")
	return git(f.t, f.root, "rev-parse", "HEAD")
}

// settle waits until the stamps of all files written so far can be trusted.
func (f *fixture) settle() {
	write(f.t, f.home, "clock", "")
	info, err := os.Stat(f.home + "/clock")
	require.NoError(f.t, err)
	require.Eventually(f.t, func() bool { return files.StampOf(info).Settled(time.Now()) }, time.Minute, 5*time.Millisecond)
}

type job struct {
	Snapshot
	f   *fixture
	dir store.JobDir
	// work is the working copy, once it is placed.
	private, work string
}

func (f *fixture) newJob() *job {
	f.jobs++
	dir := store.JobDir(fmt.Sprint(f.home, "/job-", f.jobs))
	require.NoError(f.t, os.MkdirAll(dir.Private(""), 0o700))
	return &job{f: f, dir: dir, private: dir.Private("")}
}

func (f *fixture) tryFreeze(o Options) (j *job, err error) {
	j = f.newJob()
	o.Root, o.Private, o.Home = cmp.Or(o.Root, f.root), j.private, f.home
	listing, err := List(f.store, o)
	if err == nil {
		j.Snapshot, err = listing.Freeze(files.Fit(1<<30, listing.Files), nil)
	}
	return j, err
}

func (f *fixture) freeze(o Options) *job {
	j, err := f.tryFreeze(o)
	require.NoError(f.t, err)
	return j
}

func (f *fixture) start() *job { return f.freeze(Options{}).place() }

func (j *job) tryPlace() error {
	part, err := Checkout(j.f.store, j.Snapshot, j.private, func(*Contents) error { return nil })
	if err != nil {
		return err
	}
	folder := layout.Open(layout.NewHost(j.f.store, false), j.dir)
	j.f.t.Cleanup(func() { require.NoError(j.f.t, folder.Close(nil)) })
	j.work = filepath.Join(string(j.dir), j.CopyDir())
	return folder.Lay(part)
}

func (j *job) place() *job {
	require.NoError(j.f.t, j.tryPlace())
	return j
}

func (j *job) reuse() (*job, string) {
	next := j.f.newJob()
	s, notices, err := Reuse(j.f.store, j.Snapshot, j.private, next.private, 1<<30)
	require.NoError(j.f.t, err)
	next.Snapshot = s
	return next, strings.Join(notices, "\n")
}

func (j *job) read(path string) string { return read(j.f.t, j.work+"/"+path) }

func (j *job) stored() (paths []string) {
	tree, err := j.f.store.Tree(j.Tree)
	require.NoError(j.f.t, err)
	for _, file := range tree {
		paths = append(paths, file.Path)
	}
	return paths
}

func (j *job) outputs() (paths []string) {
	written, err := layout.Written(j.dir, func(file string) bool { return file == "private" || filepath.Base(file) == ".git" })
	if j.work == j.f.root {
		written, err = Changed(j.work, j.private)
	}
	require.NoError(j.f.t, err)
	for _, file := range written {
		paths = append(paths, strings.TrimPrefix(file.Source, j.work+"/"))
	}
	return paths
}
