package spec

import (
	"maps"
	"slices"
	"strings"
)

// ParseEnviron reads NAME=VALUE pairs, of which a name's last one counts.
func ParseEnviron(environ []string) map[string]string {
	values := make(map[string]string, len(environ))
	for _, pair := range environ {
		if name, value, ok := strings.Cut(pair, "="); ok {
			values[name] = value
		}
	}
	return values
}

// Environ gives NAME=VALUE pairs, in the order of their names.
func Environ(values map[string]string) []string {
	pairs := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, name+"="+values[name])
	}
	return pairs
}
