package printed

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// unit is the word after a number. It may as well be the start of a remark, as in "0.3 New best model".
type unit struct {
	word string
	// symbolic is set for a word that is short, a ratio or what is counted, such as MB, it/s or seconds.
	symbolic bool
	// next is the word after it, if any. Every number is "0".
	next string
}

const percent, longestUnit, maxUnits = "%", 20, 20

// unitAfter returns the zero unit if rest begins with no word, or with the next name.
func unitAfter(value float64, rest []byte) unit {
	text := bytes.TrimLeft(rest, " "+thinSpaces)
	if bytes.HasPrefix(text, []byte(percent)) {
		return unit{word: percent}
	}
	word, after := cutWord(text)
	if _, _, isName := afterSeparator(skip(after, isInName)); len(word) == 0 || len(word) > longestUnit || isName || isOneOf(word, phases) || isOneOf(word, linkWords) {
		return unit{}
	}
	next, _ := cutWord(skipSpaces(after))
	if startsWith(skipSpaces(after), isDigit) {
		next = []byte("0")
	}
	symbolic := utf8.RuneCount(word) <= 3 || bytes.ContainsRune(word, '/') || word[len(word)-1] == 's' || value == 1
	return unit{string(word), symbolic, string(next[:min(len(next), longestUnit)])}
}

func cutWord(text []byte) (word, rest []byte) {
	if first, _ := utf8.DecodeRune(text); !unicode.IsLetter(first) {
		return nil, text
	}
	rest = bytes.TrimLeftFunc(text, func(r rune) bool { return unicode.IsLetter(r) || r == '/' })
	return text[:len(text)-len(rest)], rest
}

// forRecord is the word, if it is likely enough to be a unit that other jobs' values must have it too.
func (u unit) forRecord() string {
	if u.word == percent || u.symbolic && (u.next == "" || len(u.word) <= 2 || unicode.IsUpper(rune(u.word[len(u.word)-1]))) {
		return singular(u.word)
	}
	return ""
}

// linkWords go on with a sentence, as in "0.41 at epoch 7". They are as short as a unit's symbol.
var linkWords = []string{"at", "in", "on", "of", "to", "by", "is", "as", "or", "vs", "so", "for", "and", "the", "was"}

// singular makes one unit of "1 second" and "2 seconds", and leaves such as ms and it/s alone.
func singular(word string) string {
	if len(word) > 3 && !strings.Contains(word, "/") {
		return strings.TrimSuffix(word, "s")
	}
	return word
}

// clashes reports whether numbers with these two units may be on different scales.
func (u unit) clashes(other unit) bool {
	stem := func(word string) string {
		_, size := utf8.DecodeRuneInString(word)
		return word[size:]
	}
	a, b := singular(u.word), singular(other.word)
	switch {
	case a == b:
		return false
	case a == percent || b == percent:
		return true
	case a == "" || b == "":
		return false
	case stem(a) == b || a == stem(b) || stem(a) == stem(b): // one has another prefix
		return true
	}
	areRemarks := u.next != "" && other.next != "" && u.next != other.next
	return u.symbolic && other.symbolic && !areRemarks
}

// noteUnit keeps the distinct units that the candidate's values have had, until two of them clash.
func (c *candidate) noteUnit(u unit) {
	if i := slices.IndexFunc(c.units, u.clashes); i >= 0 {
		c.clash = []unit{c.units[i], u}
	} else if len(c.units) < maxUnits && !slices.Contains(c.units, u) {
		c.units = append(c.units, u)
	}
}

// mixedUnits is why a metric has no points, once its values have had units that clash.
func (k *pick) mixedUnits() string {
	var labels, options []string
	for _, u := range k.chosen.clash {
		if u.word == "" {
			labels = append(labels, "none")
			continue
		}
		labels, options = append(labels, u.word), append(options, option(k.name, k.chosen.patterns[0]+" *"+u.word+`(?:\W|$)`))
	}
	if k.pattern != nil {
		options = []string{"a pattern that goes on to the unit"}
	}
	return fmt.Sprintf("the output gives %q in different units (%s); print it in one, or choose with %s", k.name, strings.Join(labels, ", "), strings.Join(options, " or "))
}
