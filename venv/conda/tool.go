package conda

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Programs are those that can make an environment, the quickest first. They take the same arguments.
var Programs = []string{"micromamba", "mamba", "conda"}

// Package is one installed file, as conda records it.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Build   string `json:"build"`
	URL     string `json:"url"`
	MD5     string `json:"md5,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
}

// Filename is the name of the package's archive.
func (p Package) Filename() string { return path.Base(p.URL) }

// Stem is name-version-build, which names the package's folder in a cache and its record in an environment.
func (p Package) Stem() string { return p.Name + "-" + p.Version + "-" + p.Build }

// Tool makes environments.
type Tool struct {
	// Run runs one of Programs.
	Run     func(args ...string) error
	Offline bool
}

func (t Tool) create(prefix string, args ...string) error {
	if t.Offline {
		args = append([]string{"--offline"}, args...)
	}
	return t.Run(append([]string{"create", "--yes", "--prefix", prefix}, args...)...)
}

// Solve creates an environment for the spec.
func (t Tool) Solve(prefix string, spec Spec) error {
	var args []string
	for _, channel := range spec.Channels {
		if channel == "nodefaults" {
			args = append(args, "--override-channels")
		} else {
			args = append(args, "--channel="+channel)
		}
	}
	return t.create(prefix, append(args, spec.Packages...)...)
}

// Install creates an environment of exactly these packages. It writes their list to the file list.
func (t Tool) Install(prefix, list string, packages []Package) error {
	text := "@EXPLICIT\n"
	for _, next := range packages {
		text += strings.TrimSuffix(next.URL+"#"+next.MD5, "#") + "\n"
	}
	if err := os.WriteFile(list, []byte(text), 0o600); err != nil {
		return err
	}
	return t.create(prefix, "--file", list)
}

// Installed lists an environment's packages, each after those that it depends on.
func Installed(prefix string) (packages []Package, err error) {
	type record struct {
		Package
		Depends []string `json:"depends"`
	}
	stems, records := Stems(prefix), map[string]record{}
	var names []string
	for _, stem := range stems {
		var next record
		data, err := os.ReadFile(filepath.Join(prefix, "conda-meta", stem+".json"))
		if err == nil {
			err = json.Unmarshal(data, &next)
		}
		if err != nil {
			return nil, fmt.Errorf("the record of %s: %w", stem, err)
		}
		records[next.Name], names = next, append(names, next.Name)
	}
	var visit func(name string)
	visit = func(name string) {
		if next, left := records[name]; left {
			delete(records, name)
			for _, line := range next.Depends {
				visit(nameIn(line))
			}
			packages = append(packages, next.Package)
		}
	}
	for _, name := range names {
		visit(name)
	}
	return packages, nil
}

// Stems lists the name-version-build of an environment's packages, sorted. A virtualenv has none.
func Stems(prefix string) (stems []string) {
	entries, _ := os.ReadDir(filepath.Join(prefix, "conda-meta"))
	for _, entry := range entries {
		if stem, ok := strings.CutSuffix(entry.Name(), ".json"); ok && strings.Count(stem, "-") >= 2 {
			stems = append(stems, stem)
		}
	}
	slices.Sort(stems)
	return stems
}

// SplitStem takes name-version-build apart.
func SplitStem(stem string) (name, version, build string) {
	parts := strings.Split(stem, "-")
	if len(parts) < 3 {
		return stem, "", ""
	}
	return strings.Join(parts[:len(parts)-2], "-"), parts[len(parts)-2], parts[len(parts)-1]
}
