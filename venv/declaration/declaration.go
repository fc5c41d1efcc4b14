// Package declaration brings what Poetry, Pipenv and pylock.toml declare into one form, a Set, which
// keeps each package's version, hashes and index. It reads no file and installs nothing.
//
// Poetry's files are read by Poetry itself, through PoetryExporter. Pipenv's own export forgets which
// index a package comes from, so its files, which are plain lists, are read here.
package declaration

import (
	"fmt"
	"slices"
	"strings"
)

// Set is what a declaration asks for.
type Set struct {
	// Locked means that Requirements is complete, so that nothing is left to resolve.
	Locked       bool          `json:"locked"`
	Requirements []Requirement `json:"requirements"`
	// Constraints are the ranges that a lock must still satisfy.
	Constraints []string `json:"constraints"`
	Indexes     []Index  `json:"indexes"`
}

// Requirement is one package. It has a Specifier, a URL or a Path, or none of them if any version will do.
type Requirement struct {
	Name   string   `json:"name"`
	Extras []string `json:"extras"`
	// Specifier is a range such as >=1,<2, or ==1.4 in a lock.
	Specifier string `json:"specifier"`
	URL       string `json:"url"`
	// Path is a folder or an archive, absolute or relative to the declaration.
	Path     string `json:"path"`
	Editable bool   `json:"editable"`
	Marker   string `json:"marker"`
	// Hashes are the SHA-256 sums of the files that may be installed.
	Hashes []string `json:"hashes"`
	// Index names the only index that the package may come from.
	Index string `json:"index"`
	// Files take the place of an index.
	Files []File `json:"-"`
}

// File is a wheel or a source archive, at a URL or a path.
type File struct{ Name, URL, Path, SHA256 string }

// Index is a source of packages.
type Index struct {
	Name string `json:"name"`
	// URL is empty for the public index, which the user's mirror stands in for.
	URL string `json:"url"`
	// Searched indexes serve, in order, the packages that name none.
	Searched bool   `json:"searched"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// ExtrasSuffix returns [a,b], or nothing.
func (r Requirement) ExtrasSuffix() string {
	if len(r.Extras) == 0 {
		return ""
	}
	return "[" + strings.Join(r.Extras, ",") + "]"
}

// String returns the requirement as PEP 508 writes it. It leaves out Path.
func (r Requirement) String() string {
	line := r.Name + r.ExtrasSuffix() + r.Specifier
	if r.URL != "" {
		line += " @ " + r.URL
	}
	if r.Marker != "" {
		line += " ; " + r.Marker
	}
	return line
}

// Normalize spells a package's name as PEP 503 does.
func Normalize(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) }), "-")
}

// Has reports whether the set has a package of that name.
func (s Set) Has(name string) bool {
	return slices.ContainsFunc(s.Requirements, func(r Requirement) bool { return Normalize(r.Name) == Normalize(name) })
}

// gitURL writes a repository as pip does.
func gitURL(repository, revision, subdirectory string) string {
	address := "git+" + strings.TrimPrefix(repository, "git+")
	if login, path, ok := strings.Cut(strings.TrimPrefix(repository, "git+"), ":"); ok && !strings.HasPrefix(path, "//") {
		address = fmt.Sprintf("git+ssh://%s/%s", login, path) // git's short form, user@host:path
	}
	if revision != "" {
		address += "@" + revision
	}
	return withSubdirectory(address, subdirectory)
}

func withSubdirectory(address, subdirectory string) string {
	if subdirectory == "" {
		return address
	}
	return address + "#subdirectory=" + subdirectory
}
