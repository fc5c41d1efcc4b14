package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"handcar/spec/secret"
)

// origin remembers where each field of an object came from, so that an error can point at it.
// Fields are named by path, such as spec.trainer.env[2].name.
type origin struct {
	source string
	lines  map[string]int
	// flags names what gave a field, where that is a flag or a field of an earlier release.
	flags map[string]string
	// earlier serves only while the object is decoded.
	earlier []earlierField
}

// invalid reports a fault at path, placed by the nearest enclosing field whose origin is known.
func (o origin) invalid(path, format string, args ...any) error {
	place := []string{o.source, path}
	for p := path; ; p = p[:max(0, strings.LastIndexAny(p, ".["))] {
		if flag, ok := o.flags[p]; ok {
			place = []string{flag}
			break
		}
		if line, ok := o.lines[p]; ok {
			place[0] = fmt.Sprintf("%s:%d", o.source, line)
			break
		}
		if p == "" {
			break
		}
	}
	message := append(place, new(secret.Set).Mask(fmt.Sprintf(format, args...)))
	return Invalid("%s", strings.Join(slices.DeleteFunc(message, func(s string) bool { return s == "" }), ": "))
}

func fieldPath(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func itemPath(path string, key any) string { return fmt.Sprintf("%s[%v]", path, key) }

// Suggest names the choice that word is a slip for, or else all of them.
func Suggest(word string, choices []string) string {
	choices = slices.Compact(slices.Sorted(slices.Values(choices)))
	switch best := Nearest(word, choices); {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(choices) == 0:
		return "remove it"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// Nearest returns the first of the choices that word is likeliest a slip for, or "".
func Nearest(word string, choices []string) string {
	best, bestDistance := "", min(3, len(word)/3+1)+1
	for _, choice := range choices {
		if len(word) > 2*len(choice) {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	return best
}
