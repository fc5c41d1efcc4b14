package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"handcar/store/files"
)

type options struct {
	binary, tools string
	quick         bool
}

// bench is the scratch folder and the shell in which one row's programs run.
type bench struct {
	options
	ctx           context.Context
	root, project string
	env           []string
	cleanups      []func()
}

func newBench(ctx context.Context, o options) *bench {
	o.binary, o.tools = must(filepath.Abs(o.binary)), must(filepath.Abs(o.tools))
	// The temporary folder may be in memory, where a Handcar home is not.
	b := &bench{options: o, ctx: ctx, root: must(os.MkdirTemp(o.tools, "scratch-"))}
	b.cleanups = []func(){func() { removeTree(b.root) }}
	b.project = b.mkdir("project")
	unwanted := strings.Fields("PYTHON VIRTUAL_ENV CONDA_ HF_ HUGGING_FACE_ AWS_ HANDCAR_ PUEUE_ TS_ MAKE MFLAGS")
	b.env = append(
		slices.DeleteFunc(os.Environ(), func(entry string) bool {
			return slices.ContainsFunc(unwanted, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
		}),
		"PATH="+b.peer("")+":"+os.Getenv("PATH"), "UV_PYTHON="+b.peer("python"), "TMPDIR="+b.mkdir("tmp"), "STAMP="+b.path("stamp"),
		"XDG_CACHE_HOME="+b.path("cache"), "UV_CACHE_DIR="+b.path("cache/uv"), "PIP_CACHE_DIR="+b.path("cache/pip"),
		"HF_HOME="+b.path("cache/hf"), "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_UPDATE_CHECK=1", "AWS_EC2_METADATA_DISABLED=true",
	)
	return b
}

// close runs the clean-ups, newest first, even after an interrupt or the failure of one.
func (b *bench) close() {
	b.ctx = context.Background()
	for _, cleanup := range b.cleanups {
		defer cleanup()
	}
}

func (b *bench) onClose(cleanup func())   { b.cleanups = append(b.cleanups, cleanup) }
func (b *bench) setenv(entries ...string) { b.env = append(b.env, entries...) }
func (b *bench) path(name string) string  { return filepath.Join(b.root, name) }
func (b *bench) peer(name string) string  { return filepath.Join(b.tools, "bench", "bin", name) }

// size is the full size, or the small one under -quick.
func (b *bench) size(full, small int) int {
	if b.quick {
		return small
	}
	return full
}

func (b *bench) mkdir(name string) string {
	check(os.MkdirAll(b.path(name), 0o700))
	return b.path(name)
}

func (b *bench) write(name, text string) string {
	b.mkdir(filepath.Dir(name))
	check(os.WriteFile(b.path(name), []byte(text), 0o644))
	return b.path(name)
}

// writeNoise fills a file with bytes that nothing can compress or share.
func (b *bench) writeNoise(name string, size int) {
	file := must(os.Create(b.write(name, "")))
	must(io.CopyN(file, rand.Reader, int64(size)))
	check(file.Close())
}

// removeTree also removes the read-only folders of a Handcar home.
func removeTree(dir string) { check(files.RemoveTree(dir)) }

func (b *bench) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, program, args...)
	cmd.Dir, cmd.Env = b.project, slices.Clone(b.env)
	return cmd
}

// run requires success. Standard output goes to the null device, unless the caller has set it.
func run(cmd *exec.Cmd) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	err := cmd.Run()
	expect(err == nil, "%s: %v\n%s", cmd, err, &stderr)
}

func output(cmd *exec.Cmd) []byte {
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	run(cmd)
	return stdout.Bytes()
}

func timed(cmd *exec.Cmd) time.Duration {
	start := time.Now()
	run(cmd)
	return time.Since(start)
}

func (b *bench) await(what string, pause time.Duration, holds func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(pause) {
		check(b.ctx.Err())
		expect(time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// stamp is a line of Python that notes the time at which it runs.
const stamp = `import os, time; now = time.time_ns(); open(os.environ["STAMP"], "w").write(str(now))` + "\n"

// stamped takes the time that a finished script noted.
func (b *bench) stamped() time.Time {
	text := must(os.ReadFile(b.path("stamp")))
	check(os.Remove(b.path("stamp")))
	return time.Unix(0, must(strconv.ParseInt(string(text), 10, 64)))
}

// untilStamp is the time from a command's start to its script's stamp.
func (b *bench) untilStamp(cmd *exec.Cmd) time.Duration {
	start := time.Now()
	run(cmd)
	return b.stamped().Sub(start)
}
