package printed

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// form is how a name is qualified on a line. Each form is a series of its own, and the zero form is the bare name.
type form struct {
	// phase is such as the val of "[val] epoch 3 loss=0.4", or else a tag right before the name, as in "[G] loss=0.4".
	phase string
	// word stands right before the name, as in "aux loss".
	word string
}

// label words the name as it was printed.
func (f form) label(name string) string {
	if f.word != "" {
		name = f.word + " " + name
	}
	if f.phase != "" {
		name = f.phase + " … " + name
	}
	return name
}

// sighting is a name on a line, with what follows it.
type sighting struct {
	form
	line []byte
	// The name and its separator lie between these two places.
	nameStart, valueStart int
	value                 float64
	// rest follows the number. trouble says why that is not the value.
	rest    []byte
	trouble string
	unit    unit
}

// Why a value cannot be read.
const (
	troubleToken = "is more than a number"
	troubleCut   = "was cut off at the edge of the terminal or of its column"
)

// sightings yields each place where the name is followed by = or : and then by a number, or by the line's end.
func sightings(l line, name string) iter.Seq[sighting] {
	return func(yield func(sighting) bool) {
		for start := findName(l.text, name, 0); start >= 0; start = findName(l.text, name, start+1) {
			text, isList, separated := afterSeparator(l.text[start+len(name):])
			if !separated {
				continue
			}
			s := sighting{line: l.text, nameStart: start, valueStart: len(l.text) - len(text)}
			var found bool
			switch s.value, s.rest, found = cutNumber(text); {
			case len(text) == 0 || found && l.cut && mayGoOn(s.rest) || isMarkedCut(s.rest):
				s.trouble = troubleCut
			case !found:
				continue
			case !endsToken(s.rest) || isFirstPart(text[:len(text)-len(s.rest)], s.rest) || isList && bytes.HasPrefix(s.rest, []byte(",")):
				s.trouble = troubleToken
			}
			if s.form, s.unit = formAt(l.text, start, name), unitAfter(s.value, s.rest); !yield(s) {
				return
			}
		}
	}
}

// mayGoOn reports whether rest, at the end of a line that was cut, could be part of the number before it.
func mayGoOn(rest []byte) bool { return len(bytes.Trim(rest, ".eE+-")) == 0 }

// isMarkedCut reports whether an ellipsis ends the number that rest follows.
func isMarkedCut(rest []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(rest, ".eE+-"), []byte(ellipsis))
}

// afterSeparator returns the value's text in loss=0.41, loss: 4.1e-1, 'loss': '0.41' or loss=tensor([0.41]).
func afterSeparator(afterName []byte) (text []byte, isList, found bool) {
	separator := skipSpaces(skipOne(afterName, `'"`))
	if text = skipOne(separator, "=:"); len(text) == len(separator) {
		return nil, false, false
	}
	text = skipOne(skipSpaces(text), `'"`)
	if inside, isCall := bytes.CutPrefix(skip(text, isInName), []byte("(")); isCall && startsWith(text, isLetter) {
		text = skipOne(inside, "[")
		isList = len(text) < len(inside)
	}
	return text, isList, true
}

// matchOf returns what the user's own pattern takes from the line. The pattern has chosen, so there is only the bare form.
func matchOf(l line, pattern *regexp.Regexp) (s sighting, matched bool) {
	match := pattern.FindSubmatchIndex(l.text)
	if match == nil || match[2] < 0 {
		return s, false
	}
	// A group such as (\S+) takes punctuation along.
	group, beyond := bytes.TrimLeft(l.text[match[2]:match[3]], ` ,;:'"([{|`), l.text[match[3]:]
	value, rest, found := cutNumber(group)
	switch s.value = value; {
	case l.cut && mayGoOn(rest) && mayGoOn(beyond) || bytes.HasSuffix(group, []byte(ellipsis)) || len(rest) == 0 && isMarkedCut(beyond):
		s.trouble = troubleCut
	case !found:
		s.trouble = "is not a number"
	case !endsToken(rest) || len(rest) == 0 && match[3] == match[1] && continuesNumber(beyond):
		s.trouble = troubleToken
	case match[3] == match[1]: // a pattern that goes on has chosen its unit
		s.unit = unitAfter(value, l.text[match[3]-len(rest):])
	}
	return s, true
}

// These words say which part of the data a line is about. They only ever keep series apart.
var phases = []string{"train", "training", "val", "valid", "validation", "validate", "validating", "dev", "eval", "evaluate", "evaluation", "evaluating", "test", "testing"}

// These stand before a name without qualifying it.
var unqualifying = []string{"nan", "inf", "info", "debug", "warning"}

func isOneOf(word []byte, words []string) bool {
	return slices.ContainsFunc(words, func(other string) bool { return len(other) == len(word) && strings.EqualFold(other, string(word)) })
}

// formAt returns the form of the name that begins at this place.
func formAt(text []byte, start int, name string) (f form) {
	before := bytes.TrimSuffix(text[:start], []byte(" "))
	earlier := bytes.TrimRightFunc(before, func(r rune) bool { return r == '\'' || r < utf8.RuneSelf && isInName(byte(r)) || unicode.IsLetter(r) })
	word := bytes.TrimLeft(before[len(earlier):], "'")
	first, _ := utf8.DecodeRune(word)
	isValue := bytes.HasSuffix(earlier, []byte("=")) || bytes.HasSuffix(word, []byte("."))
	if unicode.IsLetter(first) && !isValue && !isOneOf(word, unqualifying) {
		if f.word, before = string(word), earlier; isOneOf(word, phases) {
			return f
		}
	}
	for at, word := range words(before) {
		if !isOneOf(word, phases) {
			continue
		}
		// In "epoch 1 | val acc: 0.9 | loss: 0.3", val belongs to acc alone. At the line's start it is about all of it.
		next := skipSpaces(text[at+len(word):])
		afterNext := skip(next, isInName)
		_, _, qualifiesNext := afterSeparator(afterNext)
		qualifiesNext = qualifiesNext && startsWith(next, isLetter) && !bytes.HasSuffix(text[:at], []byte("="))
		if !qualifiesNext || at == 0 && string(next[:len(next)-len(afterNext)]) != name {
			f.phase = string(word)
		}
	}
	if f == (form{}) {
		f.phase = tagAtEnd(before)
	}
	return f
}

// tagAtEnd returns a closing "[G]", "(ema)" or "teacher:". One with a digit, such as E3, is a count.
func tagAtEnd(text []byte) string {
	untagged := bytes.TrimRight(text, "]):")
	earlier := bytes.TrimRightFunc(untagged, unicode.IsLetter)
	word, standsAlone := untagged[len(earlier):], len(earlier) == 0 || bytes.ContainsAny(earlier[len(earlier)-1:], " [(")
	if len(untagged) == len(text) || len(word) == 0 || !standsAlone || isOneOf(word, unqualifying) {
		return ""
	}
	return string(text[len(bytes.TrimRight(earlier, "[(")):])
}

// words yields each whole name in the text that begins with a letter, and its place.
func words(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for rest := text; len(rest) > 0; {
			word := skip(rest, func(b byte) bool { return !isInName(b) })
			rest = skip(word, isInName)
			if startsWith(word, isLetter) && !yield(len(text)-len(word), word[:len(word)-len(rest)]) {
				return
			}
		}
	}
}

// prefix is a regular expression for what comes before the value, in this form and no other.
func (s sighting) prefix() string {
	start, pattern := s.nameStart, ""
	if s.phase != "" {
		pattern = regexp.QuoteMeta(s.phase) + ".*?"
	}
	if s.word != "" {
		start = bytes.LastIndex(s.line[:start], []byte(s.word))
	} else if before, spaced := bytes.CutSuffix(s.line[:start], []byte(" ")); s.phase == "" && spaced {
		// The bare name is told from a qualified one by what stands before it.
		if last, size := utf8.DecodeLastRune(before); unicode.IsDigit(last) {
			pattern = `\d `
		} else {
			start = len(before) - size
		}
	} else if start == 0 {
		pattern = "^"
	}
	return pattern + literal(s.line[start:s.valueStart])
}

// literal is a regular expression for the text, however it is padded, that can stand in a shell's single quotes.
func literal(text []byte) string {
	parts := strings.Split(strings.ToValidUTF8(strings.ReplaceAll(regexp.QuoteMeta(string(text)), "'", "."), "."), " ")
	pattern := parts[0]
	for i, part := range parts[1:] {
		if i == 0 || parts[i] != "" {
			pattern += " +"
		}
		pattern += part
	}
	return pattern
}
