package spec

import (
	"slices"
	"strings"
)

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

// ReplaceArgs is SetArgs for a manifest that may divide its words anywhere between command and args.
func (m *Manifest) ReplaceArgs(args []string) {
	node := m.trainer()
	words := slices.Concat(node.Command, node.Args)
	if n := programLength(words); len(node.Command) > 0 && n > 1 {
		node.Command = words[:n]
	}
	m.SetArgs(args)
}
