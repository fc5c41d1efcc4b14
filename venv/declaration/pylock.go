package declaration

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

type pylockFile struct {
	Name, URL, Path, Subdirectory string
	Hashes                        map[string]string
}

type pylockPackage struct {
	Name, Version, Marker string
	Wheels                []pylockFile
	Sdist, Archive        *pylockFile
	Directory             *struct {
		Path, Subdirectory string
		Editable           bool
	}
	VCS map[string]string
}

// ReadPylock reads a pylock.toml (PEP 751), with the extras and groups that the job selects.
func ReadPylock(text string, extras, groups []string) (Set, error) {
	var file struct {
		Version       string   `toml:"lock-version"`
		Extras        []string `toml:"extras"`
		Groups        []string `toml:"dependency-groups"`
		DefaultGroups []string `toml:"default-groups"`
		Packages      []pylockPackage
	}
	if _, err := toml.Decode(text, &file); err != nil {
		return Set{}, fmt.Errorf("%w; export it again", err)
	}
	if !strings.HasPrefix(file.Version, "1.") {
		return Set{}, fmt.Errorf("its lock-version is %q, and Handcar reads 1.x; export it again", file.Version)
	}
	for _, name := range slices.Concat(extras, groups) {
		if !includes(slices.Concat(file.Extras, file.Groups, file.DefaultGroups), name) {
			return Set{}, fmt.Errorf("it has no extra or group %q; export it again with that one, or use -r pyproject.toml", name)
		}
	}
	selected := map[string][]string{"extras": extras, "dependency_groups": slices.Concat(groups, file.DefaultGroups)}
	set := Set{Locked: true}
	for _, entry := range file.Packages {
		next := entry.requirement()
		if next.URL == "" && next.Path == "" && len(next.Files) == 0 {
			return set, fmt.Errorf("it names no file for %s; export it again", entry.Name)
		}
		next.Marker = decideSelections(entry.Marker, selected)
		set.Requirements = append(set.Requirements, next)
	}
	return set, nil
}

func includes(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return Normalize(other) == Normalize(name) })
}

func (p pylockPackage) requirement() Requirement {
	next := Requirement{Name: Normalize(p.Name)}
	switch {
	case p.VCS != nil:
		next.URL = gitURL(cmp.Or(p.VCS["url"], "file://"+p.VCS["path"]), p.VCS["commit-id"], p.VCS["subdirectory"])
	case p.Directory != nil:
		next.Path, next.Editable = strings.TrimSuffix(cmp.Or(p.Directory.Path, ".")+"/"+p.Directory.Subdirectory, "/"), p.Directory.Editable
	case p.Archive != nil && p.Archive.Path != "":
		next.Path = p.Archive.Path
	case p.Archive != nil:
		next.URL = withSubdirectory(p.Archive.URL, p.Archive.Subdirectory)
		if sum := p.Archive.Hashes["sha256"]; sum != "" {
			next.Hashes = []string{sum}
		}
	default:
		if p.Version != "" {
			next.Specifier = "==" + p.Version
		}
		if p.Sdist != nil {
			p.Wheels = append(p.Wheels, *p.Sdist)
		}
		for _, file := range p.Wheels {
			next.Files = append(next.Files, File{file.Name, file.URL, file.Path, file.Hashes["sha256"]})
		}
	}
	return next
}

// decideSelections replaces tests such as "gpu" in extras, which only a lock may have, by ones that always or never hold.
func decideSelections(marker string, selected map[string][]string) string {
	if !strings.Contains(marker, " in ") {
		return marker
	}
	test := regexp.MustCompile(`["']([^"']+)["']\s+(not\s+)?in\s+(extras|dependency_groups)\b`)
	return test.ReplaceAllStringFunc(marker, func(text string) string {
		match := test.FindStringSubmatch(text)
		if includes(selected[match[3]], match[1]) == (match[2] == "") {
			return "python_version >= '0'"
		}
		return "python_version < '0'"
	})
}
