// Package archive carries a finished job to another machine as one tar file. Export gathers what a rerun
// needs and withholds credentials; Import trusts nothing, and records the job only once all of it is checked.
//
// Write and Read know only the container: the first member is handcar.json, a Header; the last is
// SHA256SUMS, which sha256sum can check; and all of them are regular files with plain relative names.
//
// Both directions stream. Memory grows with the number of members, not with their size.
package archive

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// Format is the version of the layout. It changes when an older Handcar would misread an archive.
const Format = 1

const (
	headerName = "handcar.json"
	sumsName   = "SHA256SUMS"
)

// Limits of an archive.
const (
	MaxFiles = 1_000_000
	MaxBytes = 1 << 40
	// maxName leaves room, within what Linux allows a path, for the folder that it is unpacked in.
	maxName = 2048
	// maxNames bounds all names together, since each stays in memory.
	maxNames = 256 << 20
)

// Header says how much lies between itself and SHA256SUMS, so that a reader can refuse before it stores.
type Header struct {
	Format int   `json:"format"`
	Files  int   `json:"files"`
	Bytes  int64 `json:"bytes"`
}

func (h Header) checkLimits() error {
	if h.Files < 0 || h.Files > MaxFiles || h.Bytes < 0 || h.Bytes > MaxBytes {
		return fmt.Errorf("it has %d files and %d bytes, and an archive may have up to %d files and 1 TiB", h.Files, h.Bytes, MaxFiles)
	}
	return nil
}

// Member is one file of an archive.
type Member struct {
	Name       string
	Size       int64
	Executable bool
	Modified   time.Time
	// SHA256, if set, is what the content must hash to when it is written.
	SHA256 string
	// WriteTo yields the content. A member that was read has none.
	WriteTo func(io.Writer) error
}

// Mode is the member's permissions, in the archive and once unpacked.
func (m Member) Mode() fs.FileMode {
	if m.Executable {
		return 0o755
	}
	return 0o644
}

// names holds the members' names so far.
type names struct {
	seen  map[string]bool
	bytes int
}

func (n *names) add(name string) error {
	switch n.bytes += len(name); {
	case len(name) > maxName || n.bytes > maxNames:
		return fmt.Errorf("the name %.80q… passes the limit of %d bytes for one name and 256 MiB for all", name, maxName)
	case !filepath.IsLocal(name) || name == "." || path.Clean(name) != name:
		return fmt.Errorf("the name %q is not a plain path inside the archive", name)
	case n.seen[name] || name == headerName || name == sumsName:
		return fmt.Errorf("%q occurs twice", name)
	}
	if n.seen == nil {
		n.seen = map[string]bool{}
	}
	n.seen[name] = true
	return nil
}

// sumLine is in sha256sum's form, where a leading backslash announces an escaped name.
func sumLine(sum, name string) string {
	if strings.ContainsAny(name, "\\\n\r") {
		sum, name = `\`+sum, strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(name)
	}
	return sum + "  " + name + "\n"
}
