package venv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// describe lists what an overlay needs, so that making one reads nothing of the environment.
func (b *build) describe(installed map[string]distribution) error {
	var programs []string
	b.env.Scripts, programs = commands(filepath.Join(b.env.prefix(), "bin"))
	for _, name := range programs {
		b.env.Linked = append(b.env.Linked, filepath.Join("bin", name))
	}
	for _, path := range dataIn(b.env.prefix()) {
		links, err := dataLinks(b.env.prefix(), path)
		if err != nil {
			return err
		}
		b.env.Linked = append(b.env.Linked, links...)
	}
	return os.WriteFile(filepath.Join(b.env.Dir, pinsFile), []byte(strings.Join(pins(versionsOf(installed)), "\n")+"\n"), 0o444)
}

// dataIn lists, relative to prefix, what packages such as Jupyter look for under sys.prefix.
func dataIn(prefix string) (paths []string) {
	for _, path := range matching(prefix, []string{"share/*", "etc/*"}) {
		if !slices.Contains([]string{"man", "doc", "info", "licenses"}, filepath.Base(path)) {
			paths = append(paths, path[len(prefix)+1:])
		}
	}
	return paths
}

// dataLinks returns the links that give an overlay a path of the shared environment. Files are linked one by
// one, so that what a job installs beside them is its own. A large folder would slow each job's start, and is one link.
func dataLinks(prefix, path string) (links []string, err error) {
	const mostLinked = 64
	err = walkFiles(filepath.Join(prefix, path), func(file string, _ os.FileInfo) error {
		links = append(links, file[len(prefix)+1:])
		return nil
	})
	if err != nil || len(links) <= mostLinked {
		return links, err
	}
	entries, err := os.ReadDir(filepath.Join(prefix, path))
	// Packages share a folder such as share/jupyter, and keep their own below it.
	if strings.Count(path, "/") > 1 || len(entries) > mostLinked {
		return []string{path}, err
	}
	links = nil
	for _, entry := range entries {
		below, err := dataLinks(prefix, filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, err
		}
		links = append(links, below...)
	}
	return links, err
}

// linkCondaData gives the shared virtualenv the data of the conda environment beneath it.
func linkCondaData(env Env) error {
	for _, path := range dataIn(env.condaPrefix()) {
		if err := linkMissing(filepath.Join(env.condaPrefix(), path), filepath.Join(env.prefix(), path)); err != nil {
			return err
		}
	}
	return nil
}

// linkMissing links from into to, going down into the folders that both have.
func linkMissing(from, to string) error {
	if !isDir(from) || !isDir(to) {
		if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
			return err
		}
		return unlessThere(os.Symlink(from, to))
	}
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err := linkMissing(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return err
}
