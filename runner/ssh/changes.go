package ssh

import (
	"bytes"
	"context"
	"io"
	"iter"
	"os"

	"handcar/runner/prepare"
	"handcar/store/files"
)

// Most submits differ from the one before by a few small files. Those go along with the submit itself, and so
// do the changes to the lists of all the project's files. That spares two round trips and the lists' bytes.
// It is only a guess at what the host lacks: the host checks, and asks for the rest.

// guess is what goes along with a submit.
type guess struct {
	Patches []patch
	Pieces  []piece
}

// patch makes a file out of another that the host should have.
type patch struct {
	Base  files.Content
	Edits []edit
}

// edit stands for some new bytes, and then a stretch of the base.
type edit struct {
	New      []byte
	From, To int
}

// sentTopic names the note of what last went from a project to this host.
func (h *Host) sentTopic(root string) string { return "sent to " + h.Destination + " from " + root }

// guessChanges pairs the lists by their places. Where much has changed, it leaves the files to a transfer that can resume.
func guessChanges(from *files.Store, sent, now prepare.Needs) (g guess) {
	var added []missingFile
	var size int64
	for before, after := range changed(sent.Trees, now.Trees) {
		g.addPatch(from, before, after)
		old, oldErr := from.Tree(before)
		tree, err := from.Tree(after)
		if oldErr != nil || err != nil {
			continue // gc has taken the old one
		}
		_, members := old.Diff(tree)
		for _, file := range members {
			if file.Symlink == "" {
				added, size = append(added, missingFile{Content: file.Content}), size+file.Size
			}
		}
	}
	for before, after := range changed(sent.Files, now.Files) {
		g.addPatch(from, before, after)
	}
	if size <= pieceSize {
		g.Pieces, _ = readPieces(from, added) // the host then asks for them, and sending reports the cause
	}
	return g
}

func changed(sent, now []files.Content) iter.Seq2[files.Content, files.Content] {
	return func(yield func(before, after files.Content) bool) {
		for i := range min(len(sent), len(now)) {
			if sent[i] != now[i] && !yield(sent[i], now[i]) {
				return
			}
		}
	}
}

func (g *guess) addPatch(from *files.Store, before, after files.Content) {
	base, baseErr := os.ReadFile(from.Path(before.SHA256))
	next, nextErr := os.ReadFile(from.Path(after.SHA256))
	if baseErr != nil || nextErr != nil {
		return
	}
	if edits, small := editsBetween(base, next); small {
		g.Patches = append(g.Patches, patch{before, edits})
	}
}

// editsBetween looks for the base's blocks at every byte, as rsync does. It gives up once a piece's worth is new.
func editsBetween(base, next []byte) (edits []edit, small bool) {
	const block = 64
	places := make(map[[block]byte]int, len(base)/block)
	for at := 0; at+block <= len(base); at += block {
		places[[block]byte(base[at:])] = at
	}
	unmatched := 0
	for at := 0; at+block <= len(next); {
		from, found := places[[block]byte(next[at:])]
		if !found {
			if at, unmatched = at+1, unmatched+1; unmatched > pieceSize {
				return nil, false
			}
			continue
		}
		length := block
		for from+length < len(base) && at+length < len(next) && base[from+length] == next[at+length] {
			length++
		}
		edits, next, at = append(edits, edit{next[:at], from, from + length}), next[at+length:], 0
	}
	return append(edits, edit{New: next}), true
}

func applyEdits(base []byte, edits []edit) io.Reader {
	var parts []io.Reader
	for _, e := range edits {
		parts = append(parts, bytes.NewReader(e.New), io.NewSectionReader(bytes.NewReader(base), int64(e.From), int64(e.To-e.From)))
	}
	return io.MultiReader(parts...)
}

// apply stores what it can of a guess. A file is named by its hash, so a wrong result is never used.
func (s *server) apply(ctx context.Context, g guess) error {
	for _, p := range g.Patches {
		if base, err := os.ReadFile(s.home.Files.Path(p.Base.SHA256)); err == nil {
			_, _ = s.home.Files.Add(applyEdits(base, p.Edits)) // it is then asked for, and Put reports the cause
		}
	}
	return s.Put(ctx, g.Pieces)
}
