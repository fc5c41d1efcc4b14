package spec

import (
	"fmt"
	"strconv"
	"strings"
)

// MostNamed is how many names of a list a message gives.
const MostNamed = 10

// Some words a list of any length for a message, such as "a, b and 40 more".
func Some(names []string) string { return SomeOf(names[:min(len(names), MostNamed)], len(names)) }

// SomeOf is Some for a list of which only the first names were kept. A name is quoted if it holds
// anything that a terminal would not simply show.
func SomeOf(first []string, count int) string {
	return series(first, count, func(name string) string {
		if quoted := strconv.Quote(name); quoted != `"`+name+`"` {
			return quoted
		}
		return name
	})
}

// SomeQuoted is Some for names that stand in the middle of a sentence.
func SomeQuoted(names []string) string {
	return series(names[:min(len(names), MostNamed)], len(names), strconv.Quote)
}

func series(first []string, count int, word func(string) string) string {
	words := make([]string, len(first))
	for i, name := range first {
		words[i] = word(name)
	}
	if more := count - len(words); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), more)
	}
	return strings.Join(words, ", ")
}
