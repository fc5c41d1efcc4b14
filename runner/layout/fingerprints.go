package layout

import (
	"fmt"
	"slices"

	"handcar/spec"
	"handcar/store/files"
)

// watched returns the references that must hold for as long as the job runs.
func (p *laidPart) watched() []files.Reference {
	if !p.Live {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.References), func(r files.Reference) bool {
		_, cloned := p.Stamps[r.Path]
		return r.Shared || cloned
	})
}

// Outdated returns the originals that the job reads, and that have changed since its submit.
func (f *Folder) Outdated() (sources []string) {
	for _, part := range f.parts {
		sources = append(sources, files.Outdated(part.watched())...)
	}
	return sources
}

func checkFingerprints(references []files.Reference) error {
	if outdated := files.Outdated(references); len(outdated) > 0 {
		return OutdatedError(outdated)
	}
	return nil
}

// OutdatedError names the originals whose fingerprints no longer hold.
type OutdatedError []string

func (e OutdatedError) Error() string {
	return fmt.Sprintf("files that were over the budget, and so not stored, have changed or gone since the submit: %s; "+
		"use `handcar run` to take them as they are now", spec.Some(e))
}
