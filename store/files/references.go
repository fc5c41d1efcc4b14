package files

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Reference stands for an input that is not stored, but stays where the user has it.
type Reference struct {
	// Path is its place among a job's inputs, and Source the absolute path of the original.
	Path, Source string
	// Size, Modified and Changed are a file's fingerprint. Early releases recorded no Changed.
	Size, Modified, Changed int64
	// Shared marks a file or folder that the user asked to have live. It has no fingerprint.
	Shared bool
}

// Matches reports whether the original still has its fingerprint.
func (r Reference) Matches(info fs.FileInfo) bool {
	now := StampOf(info)
	return r.Shared || now.Size == r.Size && now.Modified == r.Modified && (r.Changed == 0 || now.Changed == r.Changed)
}

// Outdated returns the originals that have changed or gone.
func Outdated(references []Reference) (sources []string) {
	for _, r := range references {
		if info, err := os.Stat(r.Source); err != nil || !r.Matches(info) {
			sources = append(sources, r.Source)
		}
	}
	return sources
}

// AddReferences stores a list of references, one a line, and returns its hash once it is on disk.
func (s *Store) AddReferences(references []Reference) (string, error) {
	var text bytes.Buffer
	for _, r := range references {
		fmt.Fprintf(&text, "%q\t%d %d %d %t\t%q\n", r.Path, r.Size, r.Modified, r.Changed, r.Shared, r.Source)
	}
	content, err := s.addBytes(text.Bytes())
	if err != nil {
		return "", err
	}
	return content.SHA256, s.Flush(Tree{{Content: content}})
}

// References reads such a list. The lines of early releases end after Modified, and name files of the source root.
func (s *Store) References(sum, root string) (references []Reference, err error) {
	text, err := os.ReadFile(s.Path(sum))
	if err != nil {
		return nil, fmt.Errorf("the fingerprints of %s: %w", root, ErrMissing)
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		root = filepath.Dir(root)
	}
	for line := range strings.Lines(string(text)) {
		var r Reference
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		switch r.Path, err = strconv.Unquote(fields[0]); {
		case err != nil:
		case len(fields) == 3:
			_, err = fmt.Sscanf(fields[1]+" "+fields[2], "%d %d %d %t %q", &r.Size, &r.Modified, &r.Changed, &r.Shared, &r.Source)
		default:
			r.Source = filepath.Join(root, r.Path)
			_, err = fmt.Sscan(fields[len(fields)-1], &r.Size, &r.Modified)
		}
		if err != nil || !filepath.IsLocal(r.Path) {
			return nil, fmt.Errorf("the fingerprints of %s are damaged", root)
		}
		references = append(references, r)
	}
	return references, nil
}
