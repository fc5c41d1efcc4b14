package venv

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"handcar/spec"
)

// Limits on requirement and project files, far above real use.
const (
	largestText = 16 << 20
	mostFiles   = 1000
)

// requirementForm splits PEP 508 into name, extras, and a URL or versions, before any marker.
var requirementForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)\s*(\[[\w.,\s-]*\])?\s*(?:@\s*(\S.*)|\(?\s*((?:(?:[<>]=?|[=!~]==?)\s*[\w.*+!-]+\s*,?\s*)*)\)?)$`)
})

// readText reads a file as editors save it: UTF-8 or, after a byte-order mark, UTF-16; any line ends.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(file, largestText+1), unicode.BOMOverride(transform.Nop)))
	if len(data) > largestText {
		return "", fmt.Errorf("%s is larger than %d MiB", path, largestText>>20)
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n"), err
}

// requirementName returns the normalized name that a line starts with, or nothing for a bare URL or an option.
func requirementName(line string) string {
	end := strings.IndexAny(line+" ", " \t[(<>=!~;@:/")
	if strings.HasPrefix(line, "-") || strings.HasPrefix(line[end:], ":") {
		return ""
	}
	return normalize(line[:end])
}

// origin is where a requirement was written.
type origin struct {
	place string
	// dirs are tried in turn for a relative path.
	dirs []string
	// into receives the lines.
	into *[]string
	// open holds the files that are being read, outermost first.
	open []string
}

func (o origin) locate(path string) string {
	for _, dir := range o.dirs {
		if exists(absolute(dir, path)) {
			return absolute(dir, path)
		}
	}
	return absolute(o.dirs[0], path)
}

// addFile flattens a requirements file into the recipe, with all that it includes.
func (p *planner) addFile(path string, from origin) error {
	if slices.Contains(from.open, path) {
		return spec.Invalid("%s: %s includes itself; remove that line", from.place, p.show(path))
	}
	if p.filesRead++; p.filesRead > mostFiles {
		return spec.Invalid("%s: more than %d requirements files are included; merge some", from.place, mostFiles)
	}
	text, err := readText(path)
	if err != nil {
		return spec.Invalid("%s: cannot read the requirements file: %w; correct the path", from.place, err)
	}
	p.named = append(p.named, path)
	inner := origin{dirs: append(slices.Clone(from.dirs), filepath.Dir(path)), into: from.into, open: append(slices.Clone(from.open), path)}
	var joined strings.Builder
	for i, line := range strings.Split(text+"\n", "\n") {
		line, continued := strings.CutSuffix(withoutComment(line), `\`)
		if joined.WriteString(line); continued {
			continue
		}
		inner.place = fmt.Sprintf("%s, line %d", p.show(path), i+1)
		if err := p.addLine(p.vars.expand(joined.String()), inner); err != nil {
			return err
		}
		joined.Reset()
	}
	return nil
}

func withoutComment(line string) string {
	for i := range len(line) {
		if line[i] == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t') {
			return line[:i]
		}
	}
	return line
}

func (p *planner) addLine(line string, from origin) error {
	line = strings.TrimSpace(line)
	switch {
	case line == "":
		return nil
	case strings.ContainsAny(line, "\r\n"):
		return spec.Invalid("%s: %q has more than one line; give each package separately", from.place, p.vars.hide(line))
	case line[0] == '-':
		return p.addOption(line, from)
	}
	return p.addRequirement(line, false, from)
}

func cutOption(line string) (name, value string) {
	end := 2
	if strings.HasPrefix(line, "--") || len(line) < end {
		end = strings.IndexAny(line+" ", " \t=")
	}
	return line[:end], strings.TrimLeft(line[end:], " \t=")
}

func (p *planner) addOption(line string, from origin) error {
	name, value := cutOption(line)
	if name == "-e" || name == "--editable" {
		return p.addRequirement(strings.Trim(value, `"`), true, from)
	}
	if first, rest, more := strings.Cut(" "+value, " -"); more {
		if err := p.addOption(name+first, from); err != nil {
			return err
		}
		return p.addOption("-"+rest, from)
	}
	value = strings.Trim(value, `"' `)
	// pip looks beside the including file first.
	beside := from
	beside.dirs = slices.Clone(from.dirs)
	slices.Reverse(beside.dirs)
	index := &p.recipe.Index
	switch name {
	case "-r", "--requirement", "-c", "--constraint":
		if name == "-c" || name == "--constraint" {
			from.into = &p.recipe.Constraints
		}
		return p.include(value, beside, from)
	case "-i", "--index-url":
		index.Default = value
	case "--extra-index-url":
		index.Extra = append(index.Extra, value)
	case "-f", "--find-links":
		if !strings.Contains(value, "://") {
			value = p.locate(value, beside)
		}
		index.FindLinks = append(index.FindLinks, value)
	case "--trusted-host":
		index.Trusted = append(index.Trusted, value)
	case "--no-index":
		index.None = true
	case "--pre":
		index.Prereleases = true
	case "--no-build-isolation":
		index.NoIsolation = true
	case "--no-binary", "--only-binary":
		p.recipe.Options = append(p.recipe.Options, name+" "+value)
	case "--prefer-binary", "--require-hashes", "--use-feature":
		// Hashes are always checked, and the others tune pip's own resolver.
	default:
		return spec.Invalid("%s: %q is not an option of requirements files; remove it", from.place, name)
	}
	return nil
}

// include adds a file by path or, for uv to fetch when it resolves, by URL.
func (p *planner) include(target string, near, from origin) error {
	if path, local := localPath(target); local {
		return p.addFile(p.locate(path, near), from)
	}
	*from.into = append(*from.into, "-r "+target)
	return nil
}

// localPath returns the path that a path or a file URL names.
func localPath(text string) (path string, local bool) {
	rest, isURL := strings.CutPrefix(text, "file:")
	if !isURL {
		return text, !strings.Contains(text, "://")
	}
	rest, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(rest, "//localhost"), "//"), "#")
	path, err := url.PathUnescape(rest)
	return path, err == nil
}

func fileURL(path string) string {
	// uv splits lists at commas, and reads brackets as extras.
	return strings.NewReplacer(",", "%2C", ";", "%3B", "[", "%5B", "]", "%5D", "$", "%24").Replace((&url.URL{Scheme: "file", Path: path}).String())
}

func isArchive(path string) bool {
	return slices.Contains([]string{".whl", ".gz", ".zip", ".tgz", ".bz2", ".xz"}, filepath.Ext(path))
}

func (p *planner) addRequirement(line string, editable bool, from origin) error {
	if isPlainName(line) && !editable {
		*from.into = append(*from.into, line)
		return nil
	}
	head, _, _ := strings.Cut(line, " --")
	head, _, _ = strings.Cut(head, "\t--")
	head, marker, _ := strings.Cut(head, ";")
	target, extras := strings.TrimSpace(head), ""
	match := requirementForm().FindStringSubmatch(target)
	if match != nil && match[3] != "" {
		target, extras = match[3], match[2]
	} else if match != nil && !editable && !isArchive(match[1]) {
		*from.into = append(*from.into, line)
		return nil
	} else if open := strings.LastIndex(target, "["); open > 0 && strings.HasSuffix(target, "]") {
		target, extras = target[:open], target[open:]
	}
	path, local := localPath(strings.ReplaceAll(target, "${PROJECT_ROOT}", from.dirs[0]))
	if !local {
		*from.into = append(*from.into, line)
		return nil
	}
	path = p.locate(path, from)
	if !exists(path) && strings.HasPrefix(target, "file:") {
		return spec.Invalid("%s: %q names %s, which does not exist; `pip freeze` writes such lines for conda's packages, and `pip list --format=freeze` does not",
			from.place, p.vars.hide(line), path)
	}
	if !exists(path) || from.into != &p.recipe.Lines {
		return spec.Invalid("%s: %q is neither a requirement, such as numpy>=2, nor a package's path; correct it", from.place, p.vars.hide(line))
	}
	return p.addPath(path, pathRequirement{Extras: extras, Marker: marker}, editable, from.place)
}

// isPlainName recognises name and name==1.2, which is most lines, without compiling a pattern.
func isPlainName(line string) bool {
	name, version, pinned := strings.Cut(line, "==")
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && strings.ContainsAny(name[:1], letters) && strings.Trim(name, letters+"-_") == "" &&
		(!pinned || version != "" && strings.Trim(version, "0123456789.") == "")
}
