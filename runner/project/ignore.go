package project

import (
	"os"
	"path"
	"slices"
	"strings"
)

// A rule is one line of an ignore file.
type rule struct {
	// base is the folder that the rule is relative to, with a final slash.
	base string
	// parts are matched against a path below base if the rule is anchored, and otherwise against a name.
	parts                          []string
	anchored, negated, foldersOnly bool
}

// rules are in rising order of precedence.
type rules []rule

// with adds the rules of an ignore file, if it can be read.
func (r rules) with(file, base string) rules {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return r
	}
	text, _ := os.ReadFile(file) // git also goes on without it
	r = slices.Clip(r)
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		trimmed := strings.TrimRight(line, " ")
		if strings.HasSuffix(trimmed, `\`) && trimmed != line {
			trimmed += " "
		}
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}
		next := rule{base: strings.TrimSuffix(base, "/") + "/"}
		line, next.negated = strings.CutPrefix(trimmed, "!")
		line, next.foldersOnly = strings.CutSuffix(line, "/")
		next.anchored = strings.Contains(line, "/")
		next.parts = strings.Split(strings.ReplaceAll(strings.TrimPrefix(line, "/"), "[!", "[^"), "/")
		r = append(r, next)
	}
	return r
}

// ignores judges an absolute path whose folder is not ignored.
func (r rules) ignores(file string, folder bool) bool {
	name := path.Base(file)
	for i := len(r) - 1; i >= 0; i-- {
		rule := &r[i]
		if rule.foldersOnly && !folder {
			continue
		}
		if rule.anchored && matchPath(rule.parts, file[len(rule.base):]) || !rule.anchored && matchName(rule.parts[0], name) {
			return !rule.negated
		}
	}
	return false
}

func matchPath(parts []string, file string) bool {
	if len(parts) == 0 || file == "" {
		return len(parts) == 0 && file == ""
	}
	name, rest, _ := strings.Cut(file, "/")
	if parts[0] == "**" {
		return len(parts) == 1 || matchPath(parts[1:], file) || matchPath(parts, rest)
	}
	return matchName(parts[0], name) && matchPath(parts[1:], rest)
}

func matchName(pattern, name string) bool {
	// A usual ignore file has a hundred rules, and the last byte rules out nearly all of them.
	if pattern == "" {
		return false
	}
	if last := pattern[len(pattern)-1]; last != name[len(name)-1] && last != '*' && last != '?' && last != ']' {
		return false
	}
	matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing, as in git
	return matched
}
