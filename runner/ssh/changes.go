package ssh

import (
	"context"
	"slices"

	"handcar/store/files"
)

// Most submits differ from the one before by a few small files. Those go along with the submit itself, which
// spares two round trips and the list of all the project's files. It is only a guess at what the host
// lacks: the host checks, and asks for the rest.

// treeChange turns a list that the host should have into another.
type treeChange struct {
	Base    files.Content
	Removed []string
	Added   files.Tree
}

// guess is what goes along with a submit.
type guess struct {
	Changes []treeChange
	Pieces  []piece
}

// sentTopic names the note of the lists that last went from a project to this host.
func (h *Host) sentTopic(root string) string { return "sent to " + h.Destination + " from " + root }

// guessChanges pairs the lists by their places. It guesses nothing where much has changed.
func guessChanges(from *files.Store, sent, now []files.Content) (g guess) {
	var added []missingFile
	var size int64
	for i := range min(len(sent), len(now)) {
		if sent[i] == now[i] {
			continue
		}
		before, beforeErr := from.Tree(sent[i])
		after, afterErr := from.Tree(now[i])
		if beforeErr != nil || afterErr != nil {
			continue // gc has taken the old one
		}
		change := treeChange{Base: sent[i]}
		change.Removed, change.Added = before.Diff(after)
		for _, file := range change.Added {
			if file.Symlink == "" {
				added, size = append(added, missingFile{Content: file.Content}), size+file.Size
			}
		}
		g.Changes = append(g.Changes, change)
	}
	if size > pieceSize {
		return guess{}
	}
	g.Pieces, _ = readPieces(from, added) // the host then asks for them, and sending reports the cause
	return g
}

// apply stores what it can of a guess.
func (s *server) apply(ctx context.Context, g guess) error {
	if err := s.Put(ctx, g.Pieces); err != nil {
		return err
	}
	for _, change := range g.Changes {
		if tree, err := s.home.Files.Tree(change.Base); err == nil {
			removed := map[string]bool{}
			for _, path := range change.Removed {
				removed[path] = true
			}
			tree = slices.DeleteFunc(tree, func(file files.File) bool { return removed[file.Path] })
			_, _ = s.home.Files.AddTree(append(tree, change.Added...)) // fails where a member is missing
		}
	}
	return nil
}
