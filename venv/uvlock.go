package venv

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// exportUVLock reads the project's uv.lock, first bringing the build folder's copy up to date as `uv run` would.
func (b *build) exportUVLock(ctx context.Context, r recipe) (lock, error) {
	path := filepath.Join(b.work.dir, "pylock.uv.toml")
	args := []string{"export", "--quiet", "--no-header", "--python", b.plan.Python.Path, "--output-file", path}
	switch {
	case r.Script != "":
		args = append(args, "--script", filepath.Join(b.work.root, r.Script))
	case len(r.Paths) > 0 && !b.hasProjectTable(r):
		args = append(args, "--no-default-groups", "--all-packages")
	default:
		args = append(args, "--no-default-groups")
	}
	args = slices.Concat(args, b.work.flags, selection(r))
	before := b.uvLockPins(r)
	if _, err := b.work.run(ctx, io.Discard, args...); err != nil {
		// The lock covers every platform and group, and a mirror or a flight may not.
		fmt.Fprintf(b.log, "the lock could not be checked against the requirements, and is used as it is: %v\n", err)
		if _, err := b.work.run(ctx, b.log, append(args, "--frozen")...); err != nil {
			return lock{}, err
		}
	}
	if b.uvLockPins(r) != before {
		lock, fix := "uv.lock", "uv lock"
		if r.Script != "" {
			lock, fix = r.Script+".lock", "uv lock --script "+r.Script
		}
		b.env.Warnings = append(b.env.Warnings, fmt.Sprintf("%s is stale, so the job has a copy that was brought up to date; run `%s` to keep its versions", lock, fix))
	}
	return b.takeLock(path)
}

// uvLockPins lists the versions in the build folder's uv lock. The rest of it also changes with the user's mirror.
func (b *build) uvLockPins(r recipe) (pins string) {
	for _, file := range r.Frozen {
		if filepath.Base(file.Path) != "uv.lock" && file.Path != r.Script+".lock" {
			continue
		}
		var lock table
		_, _ = toml.DecodeFile(filepath.Join(b.work.root, file.Path), &lock) // uv reports a broken one
		for _, entry := range itemsOf[map[string]any](lock["package"]) {
			if table(entry).get("source.registry") != nil {
				pins += fmt.Sprintln(entry["name"], entry["version"])
			}
		}
	}
	return pins
}

func selection(r recipe) (args []string) {
	for _, extra := range r.Extras {
		args = append(args, "--extra="+extra)
	}
	for _, group := range r.Groups {
		args = append(args, "--group="+group)
	}
	return args
}

// hasProjectTable is false for a pyproject.toml that only has a workspace or groups.
func (b *build) hasProjectTable(r recipe) bool {
	text, frozen := r.Texts[filepath.Join(r.Dir, "pyproject.toml")]
	return !frozen || strings.Contains(text, "[project]") || slices.Contains(r.Copied, r.Dir)
}
