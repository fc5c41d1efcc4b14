package spec

import "strings"

// ForRerun clears what belonged to one submission, not to the work: its name, what it waited for and
// how its inputs were found. The new job's name will begin as the parent's does.
func (m *Manifest) ForRerun(parent string) {
	if i := strings.LastIndexByte(parent, '-'); m.Name == "" && i > 0 {
		parent = parent[:i]
	}
	m.Name, m.ObjectMeta.GenerateName, m.Spec.Suspend = "", parent, nil
	for _, key := range []string{noteAfter, noteRefresh, noteOffline, notePrepareOnly} {
		delete(m.Annotations, key)
	}
}

// RunInCopy undoes --in-place.
func (m *Manifest) RunInCopy() { delete(m.Annotations, noteInPlace) }
