package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	quickjson "github.com/segmentio/encoding/json"
)

// File is one member of a Tree: a stored file, a symbolic link or an empty folder.
type File struct {
	// Path is relative and slash-separated. A folder's ends in a slash.
	Path string `json:"path"`
	Content
	Executable bool   `json:"executable,omitempty"`
	Symlink    string `json:"symlink,omitempty"`
	// OwnerOnly keeps a mode such as 0600, on which ssh and the like insist, in the lists that keep times.
	OwnerOnly bool `json:"ownerOnly,omitempty"`
	// Modified is the file's time in nanoseconds, in the lists that keep it.
	Modified int64 `json:"modified,omitempty"`
}

// IsFolder reports whether the member stands for a folder.
func (f File) IsFolder() bool { return strings.HasSuffix(f.Path, "/") }

// folder is path.Dir for a clean path, at a fraction of the cost.
func (f File) folder() string {
	if end := strings.LastIndexByte(f.Path, '/'); end >= 0 {
		return f.Path[:end]
	}
	return "."
}

// Folder returns the member for a folder that would otherwise be missing. It has the empty file's
// content, so code that gathers a tree's entries needs no case for it.
func Folder(path string) File { return File{Path: path + "/", Content: ContentOf(nil)} }

// AddFolder is Folder for a tree that is to be stored.
func (s *Store) AddFolder(path string) (File, error) {
	_, err := s.addBytes(nil)
	return Folder(path), err
}

// Tree lists a folder's files. It is itself stored as an entry, so one Content stands for the folder.
type Tree []File

// Size is the sum of the files' sizes.
func (t Tree) Size() (size int64) {
	for _, file := range t {
		size += file.Size
	}
	return size
}

// folders lists the tree's folders, parents first. It refuses a tree that no real folder could have given.
func (t Tree) folders() ([]string, error) {
	var folders []string
	isFolder := map[string]bool{".": true}
	isMember := make(map[string]bool, len(t))
	for _, file := range t {
		name := strings.TrimSuffix(file.Path, "/")
		switch {
		case !filepath.IsLocal(name) || name == "." || path.Clean(name) != name || strings.ContainsRune(name, 0):
			return nil, fmt.Errorf("%q is not a plain path inside its folder", file.Path)
		case isMember[file.Path]:
			return nil, fmt.Errorf("%q is listed twice", file.Path)
		case file.Symlink == "" && (!isHash(file.SHA256) || file.Size < 0):
			return nil, fmt.Errorf("%q has no valid hash and size", file.Path)
		case file.Symlink != "" && file.IsFolder():
			return nil, fmt.Errorf("%q is both a folder and a link", file.Path)
		}
		isMember[file.Path] = true
		for folder := file.folder(); !isFolder[folder]; folder = path.Dir(folder) {
			isFolder[folder] = true
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		if isMember[folder] {
			return nil, fmt.Errorf("%q is both a folder and a file or link", folder)
		}
	}
	slices.Sort(folders)
	return folders, nil
}

// listed is a File as stored. JSON text cannot hold a name that is not UTF-8, so that comes as bytes too.
type listed struct {
	File
	RawPath    []byte `json:"rawPath,omitempty"`
	RawSymlink []byte `json:"rawSymlink,omitempty"`
}

// Encode sorts the list, and returns it as it is stored.
func (t Tree) Encode() ([]byte, error) {
	slices.SortFunc(t, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	list := make([]listed, len(t))
	for i, file := range t {
		list[i].File = file
		if !utf8.ValidString(file.Path) || !utf8.ValidString(file.Symlink) {
			list[i].RawPath, list[i].RawSymlink = []byte(file.Path), []byte(file.Symlink)
		}
	}
	return json.Marshal(list)
}

// AddTree sorts and stores the list. A new list's files are flushed to disk before it, so that
// whatever refers to a tree survives a power cut along with it.
func (s *Store) AddTree(tree Tree) (Content, error) {
	data, err := tree.Encode()
	if err != nil {
		return Content{}, err
	}
	content := ContentOf(data)
	if info, err := s.stat(content); err == nil && info.Mode()&^onlyCopy == flushedMode {
		return content, nil
	}
	if _, err := tree.folders(); err != nil {
		return content, err
	}
	if err := s.Flush(tree); err != nil {
		return content, err
	}
	if _, err := s.Add(bytes.NewReader(data)); err != nil {
		return content, err
	}
	return content, flushList(s.Path(content.SHA256))
}

// Flush puts the tree's stored files on disk. Each is flushed once, however many trees hold it.
func (s *Store) Flush(tree Tree) error {
	unflushed := make([]fs.FileInfo, len(tree))
	if err := InParallel(len(tree), func(i int) error {
		if tree[i].Symlink != "" {
			return nil
		}
		info, err := s.stat(tree[i].Content)
		if err != nil {
			return fmt.Errorf("%s: %w", tree[i].Path, err)
		}
		if info.Mode()&^onlyCopy != flushedMode {
			unflushed[i] = info
		}
		return nil
	}); err != nil {
		return err
	}
	var paths []string
	var modes []fs.FileMode
	for i, info := range unflushed {
		if info != nil {
			paths, modes = append(paths, s.Path(tree[i].SHA256)), append(modes, flushedMode|info.Mode()&onlyCopy)
		}
	}
	if err := Sync(paths...); err != nil {
		return err
	}
	return InParallel(len(paths), func(i int) error { return os.Chmod(paths[i], modes[i]) })
}

// flushList uses the one kind of sync that empties the drive's cache on macOS, for the files before it as well.
func flushList(path string) error {
	entry, err := os.Open(path)
	if err != nil {
		return err
	}
	defer entry.Close()
	if err := entry.Sync(); err != nil {
		return fmt.Errorf("flush %s: %w", path, err)
	}
	return entry.Chmod(flushedMode)
}

// Tree reads back a list stored by AddTree. It trusts nothing in it, since an import may have brought it.
func (s *Store) Tree(c Content) (Tree, error) {
	if _, err := s.stat(c); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(s.Path(c.SHA256))
	if err != nil {
		return nil, err
	}
	tree, err := decodeTree(data)
	if err == nil {
		_, err = tree.folders()
	}
	if err != nil {
		return nil, fmt.Errorf("file list %s: %w", c.SHA256, err)
	}
	return tree, nil
}

// decodeTree reads a member at a time, so that a list of empty ones fails before it fills the memory.
func decodeTree(data []byte) (Tree, error) {
	rest, opens := bytes.CutPrefix(bytes.TrimSpace(data), []byte("["))
	rest, closes := bytes.CutSuffix(rest, []byte("]"))
	if !opens || !closes {
		return nil, errors.New("it is not a JSON array")
	}
	// A stored file's entry takes over a hundred bytes.
	tree := make(Tree, 0, len(data)/100)
	var member listed
	for more := len(bytes.TrimSpace(rest)) > 0; more; {
		var text []byte
		text, rest, more = cutElement(rest)
		member = listed{}
		if err := quickjson.Unmarshal(text, &member); err != nil {
			return nil, err
		}
		if member.RawPath != nil {
			member.Path, member.Symlink = string(member.RawPath), string(member.RawSymlink)
		}
		if member.SHA256 == "" && member.Symlink == "" {
			return nil, fmt.Errorf("%q has no valid hash and size", member.Path)
		}
		tree = append(tree, member.File)
	}
	return tree, nil
}

// cutElement cuts the inside of a JSON array at its first comma. The quick decoder cannot stream an array.
func cutElement(text []byte) (first, rest []byte, more bool) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == ',' && depth == 0:
			return text[:i], text[i+1:], true
		}
	}
	return text, nil, false
}

// HasTree reports whether a list and all of its files are stored.
func (s *Store) HasTree(list Content) bool {
	tree, err := s.Tree(list)
	return err == nil && len(s.Lacking(tree)) == 0
}

// Lacking returns the paths of the tree's files that are not stored.
func (s *Store) Lacking(tree Tree) (paths []string) {
	for _, file := range tree {
		if file.Symlink == "" && !s.Has(file.Content) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}
