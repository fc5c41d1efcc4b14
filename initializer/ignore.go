package initializer

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"handcar/initializer/source"
	"handcar/spec"
)

// ignore holds the user's patterns. They mean what they do to Python's fnmatch, where * crosses
// folders, and as for the Hub's client a trailing slash stands for a whole folder.
type ignore struct {
	patterns []string
	compiled []*regexp.Regexp
}

func compileIgnore(patterns []string) (ignore, error) {
	result := ignore{patterns: patterns}
	for _, pattern := range patterns {
		glob := strings.TrimPrefix(pattern, "./")
		if strings.HasSuffix(glob, "/") {
			glob += "*"
		}
		compiled, err := regexp.Compile("^(?s:" + globToRegexp(glob) + ")$")
		if err != nil {
			return result, spec.Invalid("ignore pattern %q is malformed; a range in brackets runs from low to high, as in [a-z]", pattern)
		}
		result.compiled = append(result.compiled, compiled)
	}
	return result, nil
}

func globToRegexp(glob string) string {
	var out strings.Builder
	for glob != "" {
		taken := 1
		switch class := bracketed(glob); {
		case glob[0] == '*':
			out.WriteString(".*")
		case glob[0] == '?':
			out.WriteString(".")
		case class != "":
			taken = len(class) + len("[]")
			members, negated := strings.CutPrefix(class, "!")
			out.WriteString("[")
			if negated {
				out.WriteString("^")
			}
			out.WriteString(regexp.QuoteMeta(members) + "]")
		default:
			out.WriteString(regexp.QuoteMeta(glob[:1]))
		}
		glob = glob[taken:]
	}
	return out.String()
}

// bracketed returns what stands between the brackets that glob opens with. The first member may be "]".
func bracketed(glob string) string {
	second := len("[x")
	if strings.HasPrefix(glob, "[!") {
		second++
	}
	if glob[0] != '[' || len(glob) < second {
		return ""
	}
	end := strings.IndexByte(glob[second:], ']')
	if end < 0 {
		return ""
	}
	return glob[1 : second+end]
}

// match returns the first pattern that matches one of a file's names.
func (i ignore) match(names ...string) (string, bool) {
	for n, compiled := range i.compiled {
		if slices.ContainsFunc(names, compiled.MatchString) {
			return i.patterns[n], true
		}
	}
	return "", false
}

// filter leaves out what the user ignores, and refuses a result that no job could use. It returns the
// remaining files, and the paths of the others.
func (f *run) filter(uri string, all []source.File) (kept []source.File, ignored []string, err error) {
	patterns, err := compileIgnore(f.Ignore)
	if err != nil {
		return nil, nil, err
	}
	var used, usedOnWeights []string
	for _, file := range all {
		pattern, matched := patterns.match(file.Path, file.Key)
		if !matched {
			kept = append(kept, file)
			continue
		}
		ignored, used = append(ignored, file.Path), appendNew(used, pattern)
		if f.Kind == Model && holdsWeights(file) {
			usedOnWeights = appendNew(usedOnWeights, pattern)
		}
	}
	switch {
	case len(all) == 0:
		err = fmt.Errorf("%s holds no files; check the path", uri)
	case len(usedOnWeights) > 0 && !slices.ContainsFunc(kept, holdsWeights):
		err = fmt.Errorf("ignoring %s leaves no weight file of %s; drop that pattern", spec.SomeQuoted(usedOnWeights), uri)
	case len(kept) == 0:
		err = fmt.Errorf("ignoring %s leaves no file of %s; drop that pattern", spec.SomeQuoted(used), uri)
	default:
		err = checkNames(uri, kept)
	}
	return kept, ignored, err
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// checkNames makes sure that the files can all lie inside one folder.
func checkNames(uri string, list []source.File) error {
	taken := make(map[string]bool, len(list))
	for _, file := range list {
		if !source.ValidPath(file.Path) {
			return fmt.Errorf("%s holds %q, which is not a safe file name; rename it, or leave it out with --ignore", uri, file.Path)
		}
		if taken[file.Path] {
			return fmt.Errorf("%s lists %q twice; the server is at fault", uri, file.Path)
		}
		taken[file.Path] = true
	}
	for _, file := range list {
		for dir := path.Dir(file.Path); dir != "."; dir = path.Dir(dir) {
			if taken[dir] {
				return fmt.Errorf("%s holds %q as both a file and a folder; leave one out with --ignore", uri, dir)
			}
		}
	}
	return nil
}
