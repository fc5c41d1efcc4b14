package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"handcar/spec"
	"handcar/store/files"
)

// Home is the absolute path of the folder that holds this host's state.
type Home string

// FindHome returns the home that the environment names. On a network file system each host gets a
// home of its own inside it: SQLite's shared memory, locks and process IDs mean nothing across hosts.
func FindHome() (Home, error) {
	dir, err := configuredHome()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("create the Handcar home (set HANDCAR_HOME to move it): %w", err)
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", err
	}
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil || !onNetwork(&volume) {
		return Home(dir), err
	}
	host, err := os.Hostname()
	return Home(filepath.Join(dir, "hosts", host)), err
}

func configuredHome() (string, error) {
	if dir := os.Getenv("HANDCAR_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "handcar"), nil
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set HANDCAR_HOME", err)
	}
	return filepath.Join(dir, ".local", "share", "handcar"), nil
}

// Root is the folder that the user named: the home itself, or the one shared with other hosts.
func (h Home) Root() string {
	if dir, err := configuredHome(); err == nil {
		if dir, err = filepath.EvalSymlinks(dir); err == nil && filepath.Dir(string(h)) == filepath.Join(dir, "hosts") {
			return dir
		}
	}
	return string(h)
}

func (h Home) path(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

// Database is the SQLite file.
func (h Home) Database() string { return h.path("handcar.db") }

// Changed is written after every commit, for file watchers.
func (h Home) Changed() string { return h.path("changed") }

// Lock is the lock file with this name.
func (h Home) Lock(name string) string { return h.path("locks", name) }

// HoldFiles keeps gc from removing stored files that no record refers to yet, until release is called.
func (h Home) HoldFiles() (release func(), err error) {
	lock := flock.New(h.Lock("files"))
	return func() { _ = lock.Unlock() }, lock.RLock() // closing the file releases it in any case
}

// Log is one of Handcar's own logs, for what belongs to no job.
func (h Home) Log(name string) string { return h.path(name + ".log") }

// Temp holds job folders on their way in or out.
func (h Home) Temp() string { return h.path("tmp") }

// Jobs holds a folder for each namespace, and in it one for each job.
func (h Home) Jobs() string { return h.path("jobs") }

// Files is the content-addressed file store.
func (h Home) Files() *files.Store { return files.At(h.path("files")) }

// Sampler holds the environment that chooses the trials of Bayesian searches.
func (h Home) Sampler() string { return h.path("sampler") }

// Job is the folder of one job.
func (h Home) Job(id spec.ID) JobDir { return JobDir(filepath.Join(h.Jobs(), id.Namespace, id.Name)) }

// create also mends a home that has lost a folder, as to a tool that clears empty ones.
func (h Home) create() error {
	locks := filepath.Dir(h.Lock("any"))
	folders := []string{locks, h.Temp(), h.Jobs()}
	if !slices.ContainsFunc(append(folders, h.Changed()), missing) {
		return nil
	}
	// In this order, since another process may be making the home: it starts with the locks.
	if use := h.otherUse(); use != "" && missing(locks) && missing(h.Database()) {
		return spec.Invalid("%s cannot be the Handcar home, because it %s; set HANDCAR_HOME to a new folder, such as %s", h, use, h.path("handcar"))
	}
	for _, dir := range folders {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if err := os.Chmod(string(h), 0o700); err != nil {
		return err
	}
	// A home inside a repository must never be committed: it holds credentials.
	if missing(h.path(".gitignore")) {
		if err := os.WriteFile(h.path(".gitignore"), []byte("*\n"), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(h.Changed(), nil, 0o600)
}

// otherUse says why the folder must not be made private, hidden from git, and cleared by gc.
func (h Home) otherUse() string {
	if info, err := os.Stat(string(h)); err == nil && info.Mode()&fs.ModeSticky != 0 {
		return "is shared by all users"
	}
	for _, name := range []string{".git", "tmp", "jobs", "files"} {
		if !missing(h.path(name)) {
			return "already holds " + name
		}
	}
	return ""
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// JobDir is the folder of one job. It goes when the job is deleted.
type JobDir string

func (d JobDir) path(parts ...string) string { return Home(d).path(parts...) }

// Private holds what only Handcar reads: credentials, pipes and notes about the working copy.
func (d JobDir) Private(name string) string { return d.path("private", name) }

// Logs holds a file for each step.
func (d JobDir) Logs() string { return d.path("logs") }

// Log holds all that a step wrote, in every attempt.
func (d JobDir) Log(step string) string { return filepath.Join(d.Logs(), step+".log") }

// Workspace is what /workspace stands for; name is dataset, model, output or empty.
func (d JobDir) Workspace(name string) string { return d.path("workspace", name) }

// Output is HANDCAR_OUTPUT.
func (d JobDir) Output() string { return d.Workspace("output") }

// Code is the job's private copy of the project, or a link to it.
func (d JobDir) Code() string { return d.path("code") }

// Venv is the job's thin virtualenv.
func (d JobDir) Venv() string { return d.path("venv") }

// Metrics is HANDCAR_METRICS.
func (d JobDir) Metrics() string { return d.path("metrics.jsonl") }

// Attempts holds the outputs that later attempts overwrote.
func (d JobDir) Attempts() string { return d.path("attempts") }
