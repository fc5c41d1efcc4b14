// Package source is what the remote schemes share: the interface that each implements, and an HTTP
// client that keeps credentials on their own host and sorts failures by whether waiting can cure them.
package source

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// Source is a remote set of files. Making one makes no connection.
type Source interface {
	Origin() Origin
	// List asks what the source holds now. It may return known, the last answer, on finding it current.
	List(ctx context.Context, client *Client, known Listing) (Listing, error)
	// Open prepares the download of a listed file.
	Open(ctx context.Context, client *Client, revision string, file File) (Remote, error)
}

// LocalCopies is a Source that knows something of itself without the network or Handcar's cache.
type LocalCopies interface {
	// Recall returns a listing, which is empty if there is none.
	Recall() Listing
	// Copy returns the path of what may be a copy of the file, or "".
	Copy(revision string, file File) string
}

// Origin describes a source.
type Origin struct {
	// URI and Host are for people, and hold no credentials.
	URI, Host string
	// Key identifies the source whatever its revision. It is only ever kept as a hash.
	Key string
	// Ref is the revision asked for, and Fixed says that it can never come to mean other files.
	Ref   string
	Fixed bool
	// OfflineBy names a setting that forbids connections to this source.
	OfflineBy string
	// CABundle names a file of the only certificate authorities to trust, in place of the system's.
	CABundle string
	// Connections is the number of files to fetch at once.
	Connections int
	// RepeatsWeights is set where a model is commonly published in several formats side by side.
	RepeatsWeights bool
}

// Listing is what a source held at one revision.
type Listing struct {
	Revision string
	Files    []File
	// Unsure marks a list of the files that happen to be at hand, which may be only some of them.
	Unsure bool
}

// File is one member of a Listing.
type File struct {
	// Path is the file's place in the job's folder, and Key its full name at the source.
	Path, Key string
	// Size is -1 if unknown.
	Size int64
	// SHA256 is set where the source states it.
	SHA256 string
	// Version changes whenever the bytes do.
	Version string
}

// Remote is the way to one file's bytes.
type Remote struct {
	// Get asks for a Range, or for the whole file given "".
	Get func(ctx context.Context, byteRange string) (*http.Response, error)
	// Unversioned is set if two requests might get different bytes with no way to tell.
	Unversioned bool
	// Verify checks the source's own checksum, where it has one that is not SHA-256. It runs during the
	// download, and a read waits until those bytes have arrived.
	Verify func(ctx context.Context, data *io.SectionReader) error
}

var (
	// ErrChanged reports a file that is no longer the one listed.
	ErrChanged = errors.New("it changed at the source during the download; run again once it is at rest")
	// ErrCorrupt reports bytes that are not the ones promised.
	ErrCorrupt = errors.New("checksum mismatch")
)

// Env holds an initializer's own settings. Kubeflow's keys, such as ENDPOINT, are read from it alone,
// because a shell's variables of such plain names are meant for something else.
type Env map[string]string

// Get returns the first of these variables that is set, looking here before the process's environment.
func (e Env) Get(names ...string) string {
	for _, lookup := range []func(string) string{e.Own, os.Getenv} {
		for _, name := range names {
			if value := strings.TrimSpace(lookup(name)); value != "" {
				return value
			}
		}
	}
	return ""
}

// Own returns one of the initializer's own settings, less the newline that a Secret often ends in.
func (e Env) Own(name string) string { return strings.TrimSpace(e[name]) }

// ValidPath reports whether a slash-separated name is in its plainest form, and stays inside its folder.
func ValidPath(name string) bool {
	return filepath.IsLocal(name) && filepath.Clean(name) == name && name != "." && !strings.ContainsRune(name, 0)
}

// IsHex reports whether text is so many lower-case hexadecimal digits.
func IsHex(text string, digits int) bool {
	return len(text) == digits && strings.Trim(text, "0123456789abcdef") == ""
}
