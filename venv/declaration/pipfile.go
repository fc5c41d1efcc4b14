package declaration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// Pipfile is a Pipenv project.
type Pipfile struct {
	Set
	// Python is the version that it requires, if any.
	Python      string
	Prereleases bool
	// Unverified is set if it asks for what the lock's pins cannot be compared with: an address, a path or extras.
	Unverified bool
}

// pipfileMarkers may each stand as a key of a package, such as sys_platform = "== 'linux'".
var pipfileMarkers = []string{
	"os_name", "sys_platform", "platform_machine", "platform_python_implementation", "platform_release", "platform_system",
	"platform_version", "python_version", "python_full_version", "implementation_name", "implementation_version",
}

// ReadPipfile reads [packages] and the named categories, as pinned by lock unless that is empty.
// expand fills in variables in addresses.
func ReadPipfile(text, lock string, categories []string, expand func(string) string) (Pipfile, error) {
	var settings struct {
		Source   []struct{ Name, URL string }
		Requires struct {
			Version     string `toml:"python_version"`
			FullVersion string `toml:"python_full_version"`
		}
		Pipenv struct {
			Prereleases bool `toml:"allow_prereleases"`
		}
	}
	var declared, locked map[string]any
	for _, into := range []any{&settings, &declared} {
		if _, err := toml.Decode(text, into); err != nil {
			return Pipfile{}, fmt.Errorf("%w; correct the file", err)
		}
	}
	file := Pipfile{Python: cmp.Or(settings.Requires.FullVersion, settings.Requires.Version), Prereleases: settings.Pipenv.Prereleases}
	if file.Locked = lock != ""; file.Locked {
		if err := json.Unmarshal([]byte(lock), &locked); err != nil {
			return file, fmt.Errorf("its Pipfile.lock is not JSON (%w); run `pipenv lock`", err)
		}
	}
	for i, source := range settings.Source {
		// Pipenv searches only the first source.
		file.Indexes = append(file.Indexes, Index{Name: cmp.Or(source.Name, fmt.Sprint("source-", i)), URL: expand(source.URL), Searched: i == 0 && !file.Locked})
	}
	for _, category := range append([]string{"packages"}, categories...) {
		if category == "dev" {
			category = "dev-packages"
		}
		if declared[category] == nil && category != "packages" {
			return file, fmt.Errorf("it has no [%s]; give --group a category that it has", category)
		}
		asked, err := file.readCategory(declared[category], expand)
		if err != nil {
			return file, err
		}
		if file.Locked {
			err = file.addLocked(asked, locked[lockSection(category)], expand)
		} else {
			file.Requirements = append(file.Requirements, asked...)
		}
		if err != nil {
			return file, err
		}
	}
	return file, nil
}

func lockSection(category string) string {
	return cmp.Or(map[string]string{"packages": "default", "dev-packages": "develop"}[category], category)
}

// addLocked adds a category of the lock, which must still answer what the Pipfile asks.
func (f *Pipfile) addLocked(asked []Requirement, category any, expand func(string) string) error {
	pins, err := f.readCategory(category, expand)
	if err != nil {
		return fmt.Errorf("its Pipfile.lock is stale: %w, and run `pipenv lock`", err)
	}
	for _, wanted := range asked {
		i := slices.IndexFunc(pins, func(pin Requirement) bool {
			return pin.Name == wanted.Name || wanted.Path != "" && pin.Path == wanted.Path
		})
		switch {
		case i < 0 && wanted.Marker == "":
			return fmt.Errorf("its Pipfile.lock is stale, and lacks %s; run `pipenv lock`", wanted.Name)
		case i >= 0 && wanted.Index != "" && pins[i].Index != "" && wanted.Index != pins[i].Index:
			return fmt.Errorf("its Pipfile.lock is stale, and has %s from another source; run `pipenv lock`", wanted.Name)
		case i >= 0:
			pins[i].Index = cmp.Or(pins[i].Index, wanted.Index)
		}
		f.Unverified = f.Unverified || wanted.URL != "" || wanted.Path != "" || len(wanted.Extras) > 0 || i >= 0 && pins[i].Specifier == ""
		if wanted.Specifier != "" {
			f.Constraints = append(f.Constraints, Requirement{Name: wanted.Name, Specifier: wanted.Specifier, Marker: wanted.Marker}.String())
		}
	}
	for _, pin := range pins {
		if pin.Index == "" && len(f.Indexes) > 0 {
			pin.Index = f.Indexes[0].Name
		}
		if !f.Has(pin.Name) {
			f.Requirements = append(f.Requirements, pin)
		}
	}
	return nil
}

// readCategory reads a table of packages, which has the same form in a Pipfile and in its lock.
func (f *Pipfile) readCategory(category any, expand func(string) string) (requirements []Requirement, err error) {
	packages, _ := category.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		entry, isTable := packages[name].(map[string]any)
		if !isTable {
			entry = map[string]any{"version": packages[name]}
		}
		version, isText := entry["version"].(string)
		if entry["version"] != nil && !isText || version != "" && !strings.ContainsAny(version[:1], "*<>=!~") {
			return nil, fmt.Errorf(`%s has the version %v; write a range, such as "==1.2" or "*"`, name, entry["version"])
		}
		next := pipfileEntry(name, entry, expand)
		if next.Index != "" && len(f.Indexes) > 0 && !slices.ContainsFunc(f.Indexes, func(index Index) bool { return index.Name == next.Index }) {
			return nil, fmt.Errorf("%s comes from the index %q, which no [[source]] has; add one", name, next.Index)
		}
		if len(f.Indexes) == 0 && next.Index != "" && next.Index != "pypi" {
			return nil, fmt.Errorf("%s comes from the index %q, and there is no [[source]]; add one", name, next.Index)
		}
		for _, system := range []string{"hg", "svn", "bzr"} {
			if entry[system] != nil {
				return nil, fmt.Errorf("%s comes from %s, which uv cannot fetch; give a wheel of it", name, system)
			}
		}
		requirements = append(requirements, next)
	}
	return requirements, nil
}

func pipfileEntry(name string, entry map[string]any, expand func(string) string) Requirement {
	text := func(key string) string { value, _ := entry[key].(string); return value }
	texts := func(key string) (values []string) {
		list, _ := entry[key].([]any)
		for _, value := range list {
			values = append(values, fmt.Sprint(value))
		}
		return values
	}
	next := Requirement{Name: Normalize(name), Extras: texts("extras"), Index: text("index"), Editable: entry["editable"] == true}
	switch place := expand(cmp.Or(text("path"), text("file"))); {
	case text("git") != "":
		next.URL = gitURL(expand(text("git")), text("ref"), text("subdirectory"))
	case strings.Contains(place, "://") && !strings.HasPrefix(place, "file:"):
		next.URL = withSubdirectory(place, text("subdirectory"))
	case place != "":
		next.Path = strings.TrimPrefix(strings.TrimPrefix(place, "file:"), "//")
	case text("version") != "*":
		next.Specifier = text("version")
	}
	var markers []string
	if text("markers") != "" {
		markers = append(markers, "("+text("markers")+")")
	}
	for _, key := range pipfileMarkers {
		if text(key) != "" {
			markers = append(markers, key+" "+text(key))
		}
	}
	next.Marker = strings.Join(markers, " and ")
	for _, hash := range texts("hashes") {
		if sum, ok := strings.CutPrefix(hash, "sha256:"); ok {
			next.Hashes = append(next.Hashes, sum)
		}
	}
	return next
}
