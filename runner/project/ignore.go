package project

import (
	"bytes"
	"os"

	"github.com/git-pkgs/gitignore"
)

// rules are the ignore files of one repository, or of a project that has none. Paths are absolute.
type rules struct{ matcher *gitignore.Matcher }

// rulesOf starts with the ignore files that the repository keeps outside its work tree, whose top is dir.
func rulesOf(r *repository, dir string) rules {
	all := rules{gitignore.New("")}
	if r != nil {
		for _, file := range r.excludes {
			all.add(file, dir)
		}
	}
	return all
}

// add takes up an ignore file for what lies under dir. Like git, it goes on without one that cannot be read.
func (r rules) add(file, dir string) {
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		text, _ := os.ReadFile(file)
		r.matcher.AddPatterns(bytes.TrimPrefix(text, []byte("\ufeff")), dir[1:])
	}
}

func (r rules) ignores(file string, folder bool) bool { return r.matcher.MatchPath(file[1:], folder) }
