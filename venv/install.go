package venv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// install fills the virtualenv and seals it. Wheels come first, so that source packages can be built against them.
func (b *build) install(ctx context.Context, packages lock) error {
	wheels := lock{Packages: slices.DeleteFunc(slices.Clone(packages.Packages), b.fromSource)}
	sources := lock{Packages: slices.DeleteFunc(slices.Clone(packages.Packages), func(entry locked) bool { return !b.fromSource(entry) })}
	if err := b.installInto(ctx, b.env.prefix(), wheels); err != nil {
		return err
	}
	if len(sources.Packages) > 0 {
		if err := b.buildAgainst(b.env.prefix()); err != nil {
			return err
		}
		if err := b.installInto(ctx, b.env.prefix(), sources); err != nil {
			return err
		}
	}
	if b.env.Python != nil {
		if err := linkCondaData(b.env); err != nil {
			return err
		}
	}
	return seal(b.env)
}

func (b *build) installInto(ctx context.Context, prefix string, packages lock) error {
	if len(packages.Packages) == 0 {
		return nil
	}
	path, fetches, err := b.installable(packages)
	if err != nil {
		return err
	}
	args := append([]string{"pip", "install", "--python", filepath.Join(prefix, "bin", "python"), "--no-compile-bytecode", "--requirements", path}, b.work.flags...)
	if !fetches {
		args = append(args, "--offline")
	}
	if _, err := b.work.run(ctx, b.log, append(args, "--link-mode", linkMode)...); err != nil {
		return err
	}
	spoiled, err := spoiledPackages(filepath.Join(prefix, b.plan.Python.Site))
	if err != nil {
		return err
	}
	if len(spoiled) > 0 {
		fmt.Fprintf(b.log, "the cached files of %s differ from their wheels; fetching them again\n", strings.Join(spoiled, ", "))
		if _, err := b.work.run(ctx, b.log, append([]string{"cache", "clean"}, spoiled...)...); err != nil {
			return err
		}
		// Copies need no second check, which a wheel with a wrong RECORD would never pass.
		args = append(args, "--link-mode", "copy")
		for _, name := range spoiled {
			args = append(args, "--reinstall-package", name)
		}
		if _, err := b.work.run(ctx, b.log, args...); err != nil {
			return err
		}
	}
	return nil
}

// installable writes the lock as uv is to get it: with credentials, and with the wheels that the file store has.
func (b *build) installable(packages lock) (path string, fetches bool, err error) {
	packages, err = parseLock(packages.text()) // a deep copy
	if err != nil {
		return "", false, err
	}
	packages.LockVersion, packages.CreatedBy, packages.RequiresPython = "1.0", "handcar", ""
	var stored files.Tree
	for i, entry := range packages.Packages {
		if wheel, ok := b.storedWheel(entry, b.wheels); ok {
			stored = append(stored, wheel)
			file := &artifact{Path: filepath.Join(b.work.dir, wheel.Path), Hashes: map[string]string{"sha256": wheel.SHA256}}
			packages.Packages[i] = locked{Name: entry.Name, Version: wheelVersion(wheel.Path), Wheels: []*artifact{file}}
			continue
		}
		fetches = true
		for _, file := range entry.artifacts() {
			file.URL = b.work.logins.authorize(b.work.vars.expand(file.URL))
		}
		if entry.VCS["url"] != "" {
			entry.VCS["url"] = b.work.logins.authorize(b.work.vars.expand(entry.VCS["url"]))
		}
	}
	path = filepath.Join(b.work.dir, "pylock.install.toml")
	errs := []error{b.work.write(path, packages.text()), os.MkdirAll(filepath.Join(b.work.dir, wheelsDir), 0o700)}
	for _, wheel := range stored {
		errs = append(errs, replaceLink(b.store.Path(wheel.SHA256), filepath.Join(b.work.dir, wheel.Path)))
	}
	return path, fetches, errors.Join(errs...)
}
