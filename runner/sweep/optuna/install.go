package optuna

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"handcar/spec"
	"handcar/store/files"
	"handcar/venv"
)

// Requirement is pinned, because another release may choose other trials from the same seed.
const Requirement = "optuna==5.1.0"

// Install returns a Python that has Optuna, in an environment under dir. Only the first call needs the network.
// The environment has a cache to itself, which no job refers to and gc leaves alone.
func Install(ctx context.Context, dir string, environ []string, offline bool, log io.Writer) (python string, err error) {
	own := filepath.Join(dir, strings.ReplaceAll(Requirement, "==", "-"))
	python, ready := filepath.Join(own, "bin", "python"), filepath.Join(own, "ready")
	isReady := func() bool {
		_, err := os.Stat(ready)
		_, lost := os.Stat(python) // a link to an interpreter that may have been removed
		return err == nil && lost == nil
	}
	if isReady() {
		return python, nil
	}
	if offline {
		return "", spec.Invalid("--search bayes needs Optuna, which this machine has not fetched yet; run one such sweep without --offline")
	}
	noProject := filepath.Join(dir, "empty")
	if err := os.MkdirAll(noProject, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if isReady() {
		return python, nil
	}
	fmt.Fprintf(log, "handcar: fetching %s for --search bayes, once, into %s\n", Requirement, dir)
	if err := build(ctx, venv.At(dir, files.At(filepath.Join(dir, "files"))), own, noProject, environ, log); err != nil {
		return "", fmt.Errorf("--search bayes needs %s, which could not be installed: %w", Requirement, err)
	}
	return python, os.WriteFile(ready, nil, 0o600)
}

func build(ctx context.Context, cache *venv.Cache, own, project string, environ []string, log io.Writer) error {
	// The user's index is wanted, but not the pins that are meant for their own packages.
	environ = slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"UV_CONSTRAINT", "UV_OVERRIDE", "PIP_CONSTRAINT"}, name)
	})
	plan, err := cache.Plan(venv.Request{Python: spec.Python{Version: ">=3.10", With: []string{Requirement}}, Project: project, Environ: environ})
	if err != nil {
		return err
	}
	env, err := cache.Build(ctx, plan, project, environ, log)
	if err != nil {
		return err
	}
	if err := files.RemoveTree(own); err != nil {
		return err
	}
	if _, err := cache.Overlay(env, plan, own, project); err != nil {
		return err
	}
	// A power cut must not leave it marked as ready, and half written.
	return files.SyncTree(own)
}
