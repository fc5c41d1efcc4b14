package venv

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"handcar/store/files"
)

// lock is a pylock.toml (PEP 751). One that Handcar stores is for one platform, and names one file for each package.
type lock struct {
	LockVersion    string   `toml:"lock-version"`
	CreatedBy      string   `toml:"created-by"`
	RequiresPython string   `toml:"requires-python,omitempty"`
	Packages       []locked `toml:"packages"`
}

type locked struct {
	Name      string            `toml:"name"`
	Version   string            `toml:"version,omitempty"`
	Marker    string            `toml:"marker,omitempty"`
	Index     string            `toml:"index,omitempty"`
	VCS       map[string]string `toml:"vcs,omitempty"`
	Directory *lockedDirectory  `toml:"directory,omitempty"`
	Archive   *artifact         `toml:"archive,omitempty"`
	Sdist     *artifact         `toml:"sdist,omitempty"`
	Wheels    []*artifact       `toml:"wheels,omitempty"`
}

type lockedDirectory struct {
	Path     string `toml:"path"`
	Editable bool   `toml:"editable,omitempty"`
}

type artifact struct {
	Name         string            `toml:"name,omitempty"`
	URL          string            `toml:"url,omitempty"`
	Path         string            `toml:"path,omitempty"`
	Size         int64             `toml:"size,omitzero"`
	Subdirectory string            `toml:"subdirectory,omitempty"`
	Hashes       map[string]string `toml:"hashes"`
}

func parseLock(text string) (parsed lock, err error) {
	if _, err := toml.Decode(text, &parsed); err != nil {
		return parsed, fmt.Errorf("reading the package lock: %w", err)
	}
	return parsed, nil
}

func (l lock) text() string {
	if l.Packages == nil {
		l.Packages = []locked{}
	}
	var text strings.Builder
	encoder := toml.NewEncoder(&text)
	encoder.Indent = ""
	_ = encoder.Encode(l) // plain data always encodes
	return text.String()
}

// with returns the lock with the packages of another, which replace its own of the same name.
func (l lock) with(added lock) lock {
	kept := slices.DeleteFunc(slices.Clone(l.Packages), func(old locked) bool {
		return slices.ContainsFunc(added.Packages, func(entry locked) bool { return entry.Name == old.Name })
	})
	l.Packages = append(kept, added.Packages...)
	slices.SortFunc(l.Packages, func(a, b locked) int { return strings.Compare(a.Name, b.Name) })
	return l
}

// storedLock reads a record's lock, which is empty for a job without requirements.
func (c *Cache) storedLock(content files.Content) (lock, error) {
	if content == (files.Content{}) {
		return lock{}, nil
	}
	data, err := c.read(content)
	if err != nil {
		return lock{}, fmt.Errorf("the package lock: %w", err)
	}
	return parseLock(string(data))
}

func (c *Cache) read(content files.Content) ([]byte, error) {
	if !c.has(content) {
		return nil, files.ErrMissing
	}
	return os.ReadFile(c.store.Path(content.SHA256))
}

// has is Store.Has for a hash that may have come from an archive.
func (c *Cache) has(content files.Content) bool {
	return len(content.SHA256) == 64 && isHex(content.SHA256) && c.store.Has(content)
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

func (a *artifact) filename() string {
	name := path.Base(a.Path)
	if address, err := url.Parse(a.URL); err == nil && a.URL != "" {
		name = path.Base(address.Path)
	}
	return path.Base(cmp.Or(a.Name, name))
}

// local returns the file's path, if it is on this machine.
func (a *artifact) local() (string, bool) {
	if a.Path != "" {
		return a.Path, true
	}
	return localPath(a.URL)
}

func (p locked) artifacts() []*artifact {
	return slices.DeleteFunc(append(slices.Clone(p.Wheels), p.Archive, p.Sdist), func(a *artifact) bool { return a == nil })
}

// wheel is the file to install, or nil for a package that is built from source.
func (p locked) wheel() *artifact {
	if all := p.artifacts(); len(all) > 0 && strings.HasSuffix(all[0].filename(), ".whl") {
		return all[0]
	}
	return nil
}

func (p locked) String() string { return strings.TrimSuffix(p.Name+"=="+p.Version, "==") }

// fromIndex reports whether the package is chosen by version, and not by a URL or a path.
func (p locked) fromIndex() bool {
	return p.Version != "" && p.VCS == nil && p.Directory == nil && p.Archive == nil
}

// keepCommit holds a package to the commit that an earlier lock has for the same reference, which older releases of uv let move.
func (p *locked) keepCommit(earlier lock) {
	for _, was := range earlier.Packages {
		if was.Name == p.Name && was.VCS["url"] == p.VCS["url"] && was.VCS["requested-revision"] == p.VCS["requested-revision"] {
			p.Version, p.VCS = was.Version, was.VCS
		}
	}
}

// narrow keeps the best of the files that uv found fit for this platform, so that the lock says
// exactly what is installed. With allowed hashes, only those files count.
func (p *locked) narrow(allowed []string) error {
	refused := func(a *artifact) bool { return !slices.Contains(allowed, a.Hashes["sha256"]) }
	if len(allowed) > 0 && p.Archive != nil && p.Archive.URL != "" && refused(p.Archive) {
		return fmt.Errorf("the file of %s has another hash than the requirements pin; check its address, or lock again", p)
	}
	if len(allowed) > 0 && p.fromIndex() {
		if p.Wheels = slices.DeleteFunc(p.Wheels, refused); len(p.Wheels) == 0 && (p.Sdist == nil || refused(p.Sdist)) {
			return fmt.Errorf("the index's files for %s have other hashes than the requirements pin; check the index, or lock again", p)
		}
	}
	if len(p.Wheels) > 0 {
		best := slices.MaxFunc(p.Wheels, func(a, b *artifact) int { return slices.Compare(wheelRank(a.filename()), wheelRank(b.filename())) })
		p.Wheels, p.Sdist = []*artifact{best}, nil
	}
	return nil
}

// wheelRank orders compatible wheels as installers do: the most specific tags, then the highest build number.
func wheelRank(filename string) []int {
	parts := strings.Split(strings.TrimSuffix(filename, ".whl"), "-")
	if len(parts) < 5 {
		return nil
	}
	python, abi, platform := parts[len(parts)-3], parts[len(parts)-2], parts[len(parts)-1]
	score := func(condition bool) int {
		if condition {
			return 1
		}
		return 0
	}
	number := func(text string) int { return append(release(text), 0)[0] }
	system := 0
	for tag := range strings.SplitSeq(strings.Replace(platform, "manylinux2014", "manylinux_2_17", 1), ".") {
		if fields := strings.Split(tag, "_"); len(fields) > 3 {
			system = max(system, 100*number(fields[1])+number(fields[2]))
		}
	}
	return []int{
		score(platform != "any"), score(abi != "none"), score(abi != "abi3"), number(strings.TrimLeft(python, "cpy")),
		system, score(!strings.Contains(platform, "universal")), score(len(parts) > 5) * number(parts[2]),
	}
}
