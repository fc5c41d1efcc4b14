package venv

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/store/files"
	"handcar/venv/localbuild"
)

// The parts of a stored build.
const (
	buildManifestPath = "build.json"
	// Files under these go into the job's copy of the project, and into its virtualenv.
	builtProjectDir = "project"
	builtVenvDir    = "venv"
	// builtScriptsDir holds, in a virtualenv, the Python programs that the launcher stands in for.
	builtScriptsDir = "scripts"
)

// buildManifest describes one build of one of the project's packages.
type buildManifest struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Dependencies fingerprints those that the package names.
	Dependencies string            `json:"dependencies,omitempty"`
	Inputs       localbuild.Inputs `json:"inputs"`
	Time         time.Time         `json:"time"`
	// Root is where the project lay for the build, and Relocated are the files that name that place.
	Root      string   `json:"root"`
	Relocated []string `json:"relocated,omitempty"`
}

func (p Package) builtAs(list files.Content, manifest buildManifest) Package {
	p.Built, p.Name, p.Version, p.Dependencies = list, manifest.Name, manifest.Version, manifest.Dependencies
	return p
}

func (c *Cache) storedBuild(list files.Content) (manifest buildManifest, tree files.Tree, err error) {
	if !c.has(list) {
		return manifest, nil, files.ErrMissing
	}
	if tree, err = c.store.Tree(list); err != nil {
		return manifest, nil, err
	}
	i := slices.IndexFunc(tree, func(file files.File) bool { return file.Path == buildManifestPath })
	if i < 0 || slices.ContainsFunc(tree, func(file files.File) bool { return !c.has(file.Content) }) {
		return manifest, nil, files.ErrMissing
	}
	data, err := c.read(tree[i].Content)
	if err != nil {
		return manifest, nil, err
	}
	return manifest, tree, json.Unmarshal(data, &manifest)
}

func (b *build) storeBuild(manifest *buildManifest, written []string) (files.Content, error) {
	paths := map[string]string{}
	for _, rel := range written {
		paths[filepath.Join(builtProjectDir, rel)] = filepath.Join(manifest.Root, rel)
	}
	for name, installed := range distributions(b.site()) {
		manifest.Name, manifest.Version, manifest.Dependencies = name, installed.version, dependenciesOf(installed)
	}
	err := walkFiles(b.env.prefix(), func(path string, info fs.FileInfo) error {
		rel, _ := files.Within(b.env.prefix(), path)
		if filepath.Dir(rel) == "bin" && isPythonScript(path) {
			rel = filepath.Join(builtScriptsDir, filepath.Base(rel))
		}
		// The virtualenv's own files are links, or lie at its top.
		if info.Mode().IsRegular() && filepath.Dir(rel) != "." {
			paths[filepath.Join(builtVenvDir, rel)] = path
		}
		return nil
	})
	if err != nil {
		return files.Content{}, err
	}
	if manifest.Name == "" {
		return files.Content{}, errors.New("it installed nothing")
	}
	var tree files.Tree
	for name, path := range paths {
		content, err := b.store.AddFile(path)
		if err != nil {
			return content, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return content, err
		}
		if namesPlace(path, info.Size(), manifest.Root) {
			manifest.Relocated = append(manifest.Relocated, name)
		}
		tree = append(tree, files.File{Path: name, Content: content, Executable: info.Mode()&0o100 != 0})
	}
	data, _ := json.Marshal(manifest) // plain data always encodes
	content, err := b.store.Add(bytes.NewReader(data))
	if err != nil {
		return content, err
	}
	return b.store.AddTree(append(tree, files.File{Path: buildManifestPath, Content: content}))
}

// namesPlace reports whether a file is text that holds the path.
func namesPlace(file string, size int64, path string) bool {
	if size > largestText {
		return false
	}
	data, _ := os.ReadFile(file) // it has just been stored
	return !bytes.Contains(data, []byte{0}) && (bytes.Contains(data, []byte(path)) || bytes.Contains(data, []byte(fileURL(path))))
}

// placeBuilds writes what the packages' builds gave into the job's virtualenv at dir and its copy of the
// project, and returns the latter files. In the user's own folder it replaces nothing.
func (c *Cache) placeBuilds(env Env, dir, code string, inPlace bool) (generated []string, err error) {
	for _, local := range env.Record.Local {
		if local.Built == (files.Content{}) {
			continue
		}
		manifest, tree, err := c.storedBuild(local.Built)
		if err != nil {
			return nil, fmt.Errorf("the build of %s: %w", local.Name, err)
		}
		root := filepath.Join(code, sourceRoot(local.Dir))
		relocate := strings.NewReplacer(fileURL(manifest.Root), fileURL(root), manifest.Root, root)
		for _, file := range tree {
			part, rel, _ := strings.Cut(file.Path, "/")
			if rel != "" && !filepath.IsLocal(rel) {
				return nil, fmt.Errorf("the build of %s has a file outside the job: %q", local.Name, file.Path)
			}
			dest := filepath.Join(dir, rel)
			if part == builtProjectDir {
				if dest = filepath.Join(root, rel); inPlace && exists(dest) {
					continue
				}
				generated = append(generated, dest)
			} else if part != builtVenvDir {
				continue
			}
			if err := c.placeFile(file, dest, slices.Contains(manifest.Relocated, file.Path), relocate); err != nil {
				return nil, err
			}
		}
	}
	return generated, nil
}

func (c *Cache) placeFile(file files.File, dest string, relocated bool, relocate *strings.Replacer) error {
	mode := os.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o755); err != nil {
		return err
	}
	if err := files.UnlessMissing(os.Remove(dest)); err != nil {
		return err
	}
	if !relocated {
		return files.CopyFile(c.store.Path(file.SHA256), dest, mode)
	}
	data, err := c.read(file.Content)
	if err != nil {
		return err
	}
	return os.WriteFile(dest, []byte(relocate.Replace(string(data))), mode)
}
