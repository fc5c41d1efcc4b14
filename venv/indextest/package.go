package indextest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Package is one release. Its name is in normalized form, such as my-tool.
type Package struct {
	Name, Version string
	// Requires holds PEP 508 lines. An extra is declared by a marker such as `extra == "fast"`.
	Requires []string
	// Files maps paths in the wheel to their text. The default is a module named after the package, with __version__.
	Files map[string]string
	// Scripts maps console scripts to module:function.
	Scripts map[string]string
	// Tag is the wheel's; py3-none-any by default.
	Tag string
	// Sdist publishes source instead of a wheel. Building it needs no other package, and never gives
	// the same bytes twice: the wheel gains a module <name>_build, with a random ID.
	Sdist bool
	// BuildImports names a module that the source imports without declaring it, even to tell its dependencies.
	// The module <name>_build has its version as AGAINST.
	BuildImports string
}

// backend builds the wheel from the folder beside it.
const backend = `import base64, hashlib, os, uuid, zipfile
AGAINST = getattr(__import__(%q), "__version__", "")

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    stem, name = %q, %q
    members = {stem.split("-")[0] + "_build.py": ("ID, AGAINST = %%r, %%r\n" %% (uuid.uuid4().hex, AGAINST)).encode()}
    for folder, _, names in os.walk("wheel"):
        for path in (os.path.join(folder, name) for name in names if name != "RECORD"):
            members[os.path.relpath(path, "wheel")] = open(path, "rb").read()
    digest = lambda data: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    record = "".join("%%s,sha256=%%s,%%d\n" %% (path, digest(data), len(data)) for path, data in members.items())
    members[stem + ".dist-info/RECORD"] = record + stem + ".dist-info/RECORD,,\n"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        for path, data in members.items():
            wheel.writestr(path, data)
    return name
`

func (p Package) module() string    { return strings.ReplaceAll(p.Name, "-", "_") }
func (p Package) stem() string      { return p.module() + "-" + p.Version }
func (p Package) tag() string       { return cmp.Or(p.Tag, "py3-none-any") }
func (p Package) wheelName() string { return p.stem() + "-" + p.tag() + ".whl" }

func (p Package) metadata() string {
	text := fmt.Sprintf("Metadata-Version: 2.2\nName: %s\nVersion: %s\nRequires-Python: >=3.8\n", p.Name, p.Version)
	for _, line := range p.Requires {
		if _, extra, ok := strings.Cut(line, "extra == "); ok {
			text += "Provides-Extra: " + strings.Trim(extra, `"'`) + "\n"
		}
		text += "Requires-Dist: " + line + "\n"
	}
	return text
}

func (p Package) wheelFiles() map[string]string {
	members := maps.Clone(p.Files)
	if members == nil {
		members = map[string]string{p.module() + "/__init__.py": fmt.Sprintf("__version__ = %q\n", p.Version)}
	}
	info := p.stem() + ".dist-info/"
	members[info+"METADATA"] = p.metadata()
	members[info+"WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: " + p.tag() + "\n"
	members[info+"entry_points.txt"] = "[console_scripts]\n"
	for _, name := range slices.Sorted(maps.Keys(p.Scripts)) {
		members[info+"entry_points.txt"] += name + " = " + p.Scripts[name] + "\n"
	}
	var record string
	for _, path := range slices.Sorted(maps.Keys(members)) {
		sum := sha256.Sum256([]byte(members[path]))
		record += fmt.Sprintf("%s,sha256=%s,%d\n", path, base64.RawURLEncoding.EncodeToString(sum[:]), len(members[path]))
	}
	members[info+"RECORD"] = record + info + "RECORD,,\n"
	return members
}

// Source returns the files of a folder that builds into the package, as for Sdist.
func (p Package) Source() map[string]string {
	members := map[string]string{
		"PKG-INFO":       p.metadata(),
		"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n",
		"backend.py":     fmt.Sprintf(backend, cmp.Or(p.BuildImports, "os"), p.stem(), p.wheelName()),
	}
	if p.BuildImports != "" {
		delete(members, "PKG-INFO")
	}
	for path, text := range p.wheelFiles() {
		members["wheel/"+path] = text
	}
	return members
}

// Archive returns the wheel or sdist, and its file name. Writing to memory cannot fail.
func (p Package) Archive() (name string, data []byte) {
	var buffer bytes.Buffer
	if p.Sdist {
		compressed := gzip.NewWriter(&buffer)
		archive, members := tar.NewWriter(compressed), p.Source()
		for _, path := range slices.Sorted(maps.Keys(members)) {
			_ = archive.WriteHeader(&tar.Header{Name: p.stem() + "/" + path, Mode: 0o644, Size: int64(len(members[path]))})
			_, _ = io.WriteString(archive, members[path])
		}
		_, _ = archive.Close(), compressed.Close()
		return p.stem() + ".tar.gz", buffer.Bytes()
	}
	archive, members := zip.NewWriter(&buffer), p.wheelFiles()
	for _, path := range slices.Sorted(maps.Keys(members)) {
		header := &zip.FileHeader{Name: path, Method: zip.Deflate}
		if header.SetMode(0o644); strings.Contains(path, ".data/scripts/") {
			header.SetMode(0o755)
		}
		member, _ := archive.CreateHeader(header)
		_, _ = io.WriteString(member, members[path])
	}
	_ = archive.Close()
	return p.wheelName(), buffer.Bytes()
}

// SaveIn saves the archive in a folder, such as one for --find-links, and returns its path.
func (p Package) SaveIn(t testing.TB, dir string) string {
	name, data := p.Archive()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	return filepath.Join(dir, name)
}

// wheelMetadata reads a wheel that Archive made.
func wheelMetadata(wheel []byte) []byte {
	archive, _ := zip.NewReader(bytes.NewReader(wheel), int64(len(wheel)))
	names, _ := fs.Glob(archive, "*.dist-info/METADATA")
	text, _ := fs.ReadFile(archive, names[0])
	return text
}
