package venv

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// Paths in the tree that Needs returns.
const (
	lockPath      = "pylock.toml"
	keptPath      = "kept.json"
	recipePath    = "recipe.json"
	uvPath        = "uv"
	wheelsDir     = "wheels"
	sourcesDir    = "sources"
	buildsDir     = "builds"
	condaLockPath = "conda.json"
	condaDir      = "conda"
)

// Needs lists the file-store entries that a record refers to: its lock, its requirements as frozen,
// the wheels that were local or built from source, the uv that installed them, and the builds of the
// project's own packages. Wheels adds the rest.
func (c *Cache) Needs(rec Record) (files.Tree, error) {
	needs, err := c.BuildFiles(rec)
	if err != nil || rec.Lock == (files.Content{}) {
		return needs, err
	}
	if !c.has(rec.Kept) || !c.has(rec.Lock) {
		return nil, fmt.Errorf("the package lock: %w", files.ErrMissing)
	}
	kept, err := c.store.Tree(rec.Kept)
	return slices.Concat(kept, files.Tree{{Path: keptPath, Content: rec.Kept}}, needs), err
}

// BuildFiles lists the part of Needs that the builds of the project's own packages gave.
func (c *Cache) BuildFiles(rec Record) (all files.Tree, err error) {
	for i, local := range rec.Local {
		if local.Built == (files.Content{}) {
			continue
		}
		if !c.has(local.Built) {
			return nil, fmt.Errorf("the build of %s: %w", local.Name, files.ErrMissing)
		}
		tree, err := c.store.Tree(local.Built)
		if err != nil {
			return nil, err
		}
		for _, file := range append(tree, files.File{Path: keptPath, Content: local.Built}) {
			file.Path = filepath.Join(buildsDir, fmt.Sprint(i), file.Path)
			all = append(all, file)
		}
	}
	return all, nil
}

func wheelVersion(path string) string { return append(strings.Split(filepath.Base(path), "-"), "")[1] }

// wheelsIn picks the wheels out of a tree, by package.
func wheelsIn(tree files.Tree) map[string]files.File {
	wheels := map[string]files.File{}
	for _, file := range tree {
		if dir, name := filepath.Split(file.Path); dir == wheelsDir+"/" {
			wheels[normalize(strings.Split(name, "-")[0])] = file
		}
	}
	return wheels
}

// storedWheel finds a package's wheel in the file store: one that was kept, or one that an export or import put there.
func (c *Cache) storedWheel(entry locked, kept map[string]files.File) (files.File, bool) {
	if wheel, ok := kept[entry.Name]; ok {
		return wheel, c.has(wheel.Content)
	}
	file := entry.wheel()
	if file == nil || len(file.Hashes["sha256"]) != 64 || !isHex(file.Hashes["sha256"]) {
		return files.File{}, false
	}
	// Not every index states sizes.
	content := files.Content{SHA256: file.Hashes["sha256"]}
	content.Size = stampOf(c.store.Path(content.SHA256)).Size
	return files.File{Path: filepath.Join(wheelsDir, file.filename()), Content: content}, c.has(content)
}

func (b *build) keep(name, path, filename string) error {
	content, err := b.store.AddFile(path)
	b.wheels[name] = files.File{Path: filepath.Join(wheelsDir, filename), Content: content}
	return err
}

// keepLocalWheels stores the wheels that come from folders, which may change or vanish.
func (b *build) keepLocalWheels(packages lock) error {
	for _, entry := range packages.Packages {
		_, kept := b.wheels[entry.Name]
		if file := entry.wheel(); !kept && file != nil && file.Path != "" {
			if err := b.keep(entry.Name, file.Path, file.filename()); err != nil {
				return err
			}
			if sum := file.Hashes["sha256"]; sum != "" && sum != b.wheels[entry.Name].SHA256 {
				return fmt.Errorf("%s changed while it was being installed; run the job again", file.Path)
			}
		}
	}
	return nil
}

func (b *build) fromSource(entry locked) bool {
	_, kept := b.wheels[entry.Name]
	return !kept && entry.wheel() == nil
}

// keepBuiltWheels stores the wheels that uv built, since a second build need not give the same bytes.
// uv does not say where they are, so each is recognised in its cache by the files that it installed.
func (b *build) keepBuiltWheels(packages lock, installed map[string]distribution) error {
	wanted := map[string]bool{}
	for _, entry := range packages.Packages {
		if b.fromSource(entry) {
			wanted[entry.Name] = true
		}
	}
	for _, bucket := range matching(b.work.vars["UV_CACHE_DIR"], []string{"sdists-v*"}) {
		err := filepath.WalkDir(bucket, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case len(wanted) == 0:
				return filepath.SkipAll
			case err != nil:
				return nil // another build's temporary folder
			case entry.IsDir() && entry.Name() == "src":
				return filepath.SkipDir
			}
			name := normalize(strings.Split(entry.Name(), "-")[0])
			if !wanted[name] || filepath.Ext(path) != ".whl" || !installedFrom(path, installed[name]) {
				return nil
			}
			delete(wanted, name)
			return b.keep(name, path, entry.Name())
		})
		if err != nil {
			return err
		}
	}
	if len(wanted) > 0 {
		return fmt.Errorf("uv's cache lacks the wheel that it built for %s; give a wheel of it instead", strings.Join(slices.Sorted(maps.Keys(wanted)), ", "))
	}
	return nil
}

// installedFrom reports whether the files that a wheel lists are those installed.
func installedFrom(path string, installed distribution) bool {
	wheel, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer wheel.Close()
	listed, err1 := fs.ReadFile(wheel, filepath.Base(installed.info)+"/RECORD")
	actual, err2 := os.ReadFile(filepath.Join(installed.info, "RECORD"))
	have := recordedHashes(actual)
	for file, sum := range recordedHashes(listed) {
		// Files under .data move, and scripts among them are rewritten.
		if have[file] != sum && !strings.Contains(file, ".data/") {
			return false
		}
	}
	return err1 == nil && err2 == nil
}

// record stores the lock and all that Needs lists.
func (b *build) record(ctx context.Context, packages lock) error {
	packages.LockVersion, packages.CreatedBy = "1.0", "handcar"
	packages.RequiresPython = "==" + minorOf(b.plan.Python.Version) + ".*"
	for i, entry := range packages.Packages {
		wheel, kept := b.wheels[entry.Name]
		if !kept {
			continue
		}
		packages.Packages[i].Version = wheelVersion(wheel.Path)
		// A path on this machine means nothing later, so the lock names the wheel as an export holds it.
		if all := entry.artifacts(); entry.Directory != nil || len(all) > 0 && all[0].Path != "" {
			file := &artifact{Path: wheel.Path, Size: wheel.Size, Hashes: map[string]string{"sha256": wheel.SHA256}}
			packages.Packages[i] = locked{Name: entry.Name, Version: wheelVersion(wheel.Path), Wheels: []*artifact{file}}
		}
	}
	recipe, err1 := json.Marshal(b.plan.Recipe.public(b.work.vars))
	recipeContent, err2 := b.store.Add(bytes.NewReader(recipe))
	lockContent, err3 := b.store.Add(strings.NewReader(packages.text()))
	if err := errors.Join(err1, err2, err3, b.keepUV(ctx)); err != nil {
		return err
	}
	tree := files.Tree{{Path: lockPath, Content: lockContent}, {Path: recipePath, Content: recipeContent}, b.installer, b.condaLock}
	tree = slices.DeleteFunc(tree, func(file files.File) bool { return file.Path == "" })
	sources := map[string]files.File{}
	for _, file := range b.plan.Recipe.Frozen {
		sources[file.SHA256] = files.File{Path: filepath.Join(sourcesDir, file.SHA256), Content: file.Content}
	}
	kept, err := b.store.AddTree(slices.AppendSeq(slices.AppendSeq(tree, maps.Values(b.wheels)), maps.Values(sources)))
	b.env.Record.Lock, b.env.Record.Kept = lockContent, kept
	return err
}

func (b *build) keepUV(ctx context.Context) error {
	if b.installer.Path != "" || b.work.uv == "" {
		return nil
	}
	path, err := filepath.EvalSymlinks(b.work.uv)
	if err != nil {
		return err
	}
	if filepath.Base(path) != "uv" || strings.HasPrefix(headOf(path), "#!") {
		// This is a version manager's shim. uv tells the commands that it runs where it really is.
		lines, err := b.work.run(ctx, io.Discard, "run", "--quiet", "--no-project", "--python", b.plan.Python.Path, "/bin/sh", "-c", `echo "$UV"`)
		if err != nil {
			return err
		}
		path = lines[len(lines)-1]
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	tree, err := b.store.Freeze(path, []files.Found{{Path: ".", Info: info}})
	if err == nil {
		b.installer = files.File{Path: uvPath, Content: tree[0].Content, Executable: true}
	}
	return err
}
