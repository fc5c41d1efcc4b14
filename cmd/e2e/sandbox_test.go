package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/standby"
	"handcar/store"
)

// patience bounds every wait. Only a failing test ever waits that long.
const patience = 2 * time.Minute

// sandbox is one user on one machine: a Handcar home, a project folder and a shell's variables.
type sandbox struct {
	t *testing.T
	// root holds the other folders, and is a place for files that are no part of the project.
	root, home, dir string
	env             []string
	// limit bounds each command.
	limit time.Duration
	// through, if set, is a command that runs handcar as another user or on another kind of host.
	through []string
}

// newSandbox gives the host four CPUs and no GPU, whatever it has. It inherits none of the developer's
// credentials, caches or settings, other than those that reach the package registries.
func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	s := &sandbox{t: t, root: root, home: filepath.Join(root, "home"), dir: filepath.Join(root, "project"), limit: patience}
	require.NoError(t, os.Mkdir(s.dir, 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(root, "user"), 0o755))
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "PIP_CERT", "TMPDIR"} {
		if value, set := os.LookupEnv(name); set {
			s.setenv(name, value)
		}
	}
	s.setenv("HANDCAR_HOME", s.home)
	s.setenv("HOME", filepath.Join(root, "user"))
	s.setenv("LANG", "C.UTF-8")
	s.setenv("PATH", strings.Join([]string{filepath.Dir(binary), pythonDir, "/usr/bin", "/bin"}, ":"))
	s.setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(root, "race"))
	s.ok("config", "set", "cpus", "4")
	s.ok("config", "set", "gpus", "none")
	t.Cleanup(s.close)
	return s
}

// close leaves no process behind, and fails the test over a data race or a supervisor's own error.
func (s *sandbox) close() {
	var unfinished []string
	for _, job := range s.list("-A", "--status", "Queued,Preparing,Running") {
		unfinished = append(unfinished, job.String())
	}
	if len(unfinished) > 0 {
		s.ok(append([]string{"stop", "--grace", "0"}, unfinished...)...)
	}
	locks, _ := filepath.Glob(filepath.Join(s.home, "locks", "attempt-*"))
	watchers, _ := filepath.Glob(filepath.Join(s.home, "locks", "watcher*"))
	for _, path := range append(locks, watchers...) {
		if lock, err := os.Open(path); err == nil {
			s.eventually("the holder of "+path+" has gone", func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil })
			_ = lock.Close()
		}
	}
	if len(standby.List(store.Home(s.home))) > 0 {
		s.ok("config", "set", "import-ahead", "off")
	}
	reports, _ := filepath.Glob(filepath.Join(s.root, "race.*"))
	for _, path := range append(reports, filepath.Join(s.home, "handcar.log")) {
		text, _ := os.ReadFile(path)
		assert.Empty(s.t, string(text), path)
	}
}

func (s *sandbox) setenv(name, value string) {
	s.env = append(slices.DeleteFunc(s.env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+value)
}

func (s *sandbox) getenv(name string) string {
	for _, entry := range s.env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (s *sandbox) prependPath(dir string) { s.setenv("PATH", dir+":"+s.getenv("PATH")) }

// write puts a file in the project, or at an absolute path, and returns its path.
func (s *sandbox) write(name, content string) string {
	s.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(s.dir, name)
	}
	require.NoError(s.t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(s.t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

func (s *sandbox) read(path ...string) string {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(s.t, err)
	return string(data)
}

// outside is a path that jobs and the test can both reach, for signalling each other.
func (s *sandbox) outside(name string) string { return filepath.Join(s.root, name) }

// command is handcar with these arguments, not yet started.
func (s *sandbox) command(args ...string) *exec.Cmd {
	words := slices.Concat(s.through, []string{binary}, args)
	return s.program(words[0], words[1:]...)
}

func (s *sandbox) program(path string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), s.limit)
	context.AfterFunc(ctx, cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = s.dir, slices.Clone(s.env)
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

// finish runs a command to its end.
func (s *sandbox) finish(cmd *exec.Cmd) result {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(s.t, err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits runs handcar and requires this exit code.
func (s *sandbox) exits(code int, args ...string) result {
	s.t.Helper()
	r := s.finish(s.command(args...))
	require.Equal(s.t, code, r.code, "handcar %q\nstdout: %s\nstderr: %s", args, r.stdout, r.stderr)
	return r
}

// ok requires success, and returns standard output.
func (s *sandbox) ok(args ...string) string {
	s.t.Helper()
	return s.exits(0, args...).stdout
}

func decode[T any](s *sandbox, args ...string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.ok(append(args, "-o", "json")...)), &value))
	return value
}

// get and events take NAME or NAMESPACE/NAME.
func (s *sandbox) get(name string) store.Job        { return decode[store.Job](s, "get", name) }
func (s *sandbox) events(name string) []store.Event { return decode[[]store.Event](s, "events", name) }

func (s *sandbox) list(flags ...string) []store.Job {
	return decode[[]store.Job](s, append([]string{"list"}, flags...)...)
}

// await returns the job once it has, or has had, the status.
func (s *sandbox) await(name string, status store.Status) store.Job {
	s.t.Helper()
	return decode[store.Job](s, "wait", name, "--for", string(status))
}

// eventually waits for a condition. It runs it on the test's own goroutine, so that it may use the sandbox.
func (s *sandbox) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// awaitFile returns a file's content once it has some.
func (s *sandbox) awaitFile(path string) (content string) {
	s.t.Helper()
	s.eventually(path+" is written", func() bool {
		data, _ := os.ReadFile(path)
		content = string(data)
		return content != ""
	})
	return content
}

// startHeld submits a job that runs until the returned function is called, and then exits with 0.
func (s *sandbox) startHeld(name string, flags ...string) (release func()) {
	s.t.Helper()
	gate := s.outside("release-" + name)
	s.ok(slices.Concat([]string{"run", "-d", "--name", name}, flags, []string{"--", "sh", "-c", `until [ -e "$0" ]; do sleep 0.05; done`, gate})...)
	return func() { s.write(gate, "go") }
}
