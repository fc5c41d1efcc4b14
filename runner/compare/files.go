package compare

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"handcar/spec/secret"
	"handcar/store/files"
)

// largestPatched is the size of the largest file of code that is shown as a patch.
const largestPatched = 4 << 20

// How a file differs.
const (
	Added    = "added"
	Removed  = "removed"
	Modified = "modified"
)

// File is a file that differs. A or B is null in the job that lacks it.
type File struct {
	Path   string      `json:"path"`
	Change string      `json:"change"`
	A      *files.File `json:"a"`
	B      *files.File `json:"b"`
	// Patch is in the unified format. Only text files of the code have one.
	Patch string `json:"patch,omitempty"`
}

func (r *Report) patch(stored *files.Store, file File) string {
	nameA, before, isTextA := text(stored, "a/", file.A)
	nameB, after, isTextB := text(stored, "b/", file.B)
	if !isTextA || !isTextB {
		return ""
	}
	maskedBefore, maskedAfter := r.scrubber.MaskFile(file.Path, before), r.scrubber.MaskFile(file.Path, after)
	if !bytes.Equal(maskedBefore, before) || !bytes.Equal(maskedAfter, after) {
		r.Notices = append(r.Notices, "the patch of "+file.Path+" has "+secret.Withheld+" in place of a credential, and may not apply")
	}
	return unified(nameA, maskedBefore, nameB, maskedAfter)
}

func unified(nameA string, before []byte, nameB string, after []byte) string {
	// The library opens with a line of its own, which is no part of the format.
	_, text, _ := bytes.Cut(diff.Diff(nameA, before, nameB, after), []byte("\n"))
	return string(text)
}

// functionChange shows the source of a function submitted from Python, which is no file of the project, as one.
func functionChange(a, b string) []File {
	const name = "(function)"
	if a == b {
		return nil
	}
	asFile := func(source string) *files.File {
		if source == "" {
			return nil
		}
		return &files.File{Path: name, Content: files.ContentOf([]byte(source))}
	}
	file := changed(name, asFile(a), asFile(b))
	file.Patch = unified("a/"+name, []byte(a), "b/"+name, []byte(b))
	return []File{file}
}

func changed(path string, a, b *files.File) File {
	file := File{Path: path, Change: Modified, A: a, B: b}
	if a == nil {
		file.Change = Added
	} else if b == nil {
		file.Change = Removed
	}
	return file
}

// text returns a file's name as patch programs read it, and its content if that is text.
func text(stored *files.Store, prefix string, file *files.File) (name string, content []byte, isText bool) {
	if file == nil {
		return "/dev/null", nil, true
	}
	if name = prefix + file.Path; strings.Contains(name, " ") || strconv.Quote(name) != `"`+name+`"` {
		name = strconv.Quote(name)
	}
	if file.Size > largestPatched || file.Symlink != "" || !stored.Has(file.Content) {
		return name, nil, false
	}
	content, err := os.ReadFile(stored.Path(file.SHA256))
	return name, content, err == nil && utf8.Valid(content) && bytes.IndexByte(content, 0) < 0
}
