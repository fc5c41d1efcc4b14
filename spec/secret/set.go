package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// Set finds credentials in text. The zero value knows the general rules; Add tells it particular
// values too. Searching is safe for concurrent use.
type Set struct {
	known []knownValue
	// filter has a bit for each four bytes that a known value has at one of its first offsets.
	filter *[1 << 10]uint64
}

// Add makes a credential known, as it is and as programs commonly encode it. name says where it came from.
// A value that is not distinctive is passed over.
func (s *Set) Add(name, value string) { s.add(name, value, Certain) }

func (s *Set) add(name, value string, certainty Certainty) {
	value = strings.TrimSpace(value)
	if !IsDistinctive(value) {
		return
	}
	quoted, _ := json.Marshal(value)        // a string always encodes
	unescaped, _ := url.PathUnescape(value) // one that is not escaped properly is known as typed
	generated := looksRandom(value)
	if !generated && (every(value, isLetter) || isNumber(value)) { // any large text has the word or number too
		certainty = Likely
	}
	for _, form := range []string{
		value, unescaped, url.QueryEscape(value), string(quoted[1 : len(quoted)-1]),
		base64.StdEncoding.EncodeToString([]byte(value)), strings.ReplaceAll(value, "$", "$$"),
	} {
		s.insert(knownValue{form, "the value of " + name, certainty, generated})
	}
}

// AddVariable makes a variable's value known if it is a credential, and otherwise the credentials that it holds.
func (s *Set) AddVariable(name, value string) {
	if certainty := Judge(name, value); certainty == Possible {
		s.add(name, value, Likely)
	} else if certainty != None {
		s.Add(name, value)
	}
	s.AddText(name, value)
}

// AddEnviron is AddVariable for NAME=VALUE pairs, as os.Environ gives them.
func (s *Set) AddEnviron(environ []string) {
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		s.AddVariable(name, value)
	}
}

// AddText makes known the credentials that the general rules find in text, so that they are also found out of that context.
func (s *Set) AddText(name, text string) {
	for _, match := range new(Set).Find([]byte(text), Likely) {
		s.Add(name, text[match.Start:match.End])
	}
}

// Values returns the known values, in each of their encodings.
func (s *Set) Values() (values []string) {
	for _, k := range s.known {
		values = append(values, k.text)
	}
	return values
}

// Find returns the credentials of at least that certainty, in order. Those that overlap are joined.
func (s *Set) Find(text []byte, atLeast Certainty) []Match {
	found := findInURLs(findKeys(findPrivateKeys(s.findKnown(text), text), text), text)
	if atLeast < Certain {
		found = findPasswords(found, text)
	}
	found = slices.DeleteFunc(found, func(m Match) bool { return m.Certainty < atLeast })
	slices.SortStableFunc(found, func(a, b Match) int { return cmp.Compare(a.Start, b.Start) })
	joined := found[:0]
	for _, match := range found {
		if last := len(joined) - 1; last >= 0 && match.Start < joined[last].End {
			both := &joined[last]
			both.End, both.Certainty, both.Generated = max(both.End, match.End), max(both.Certainty, match.Certainty), both.Generated || match.Generated
		} else {
			joined = append(joined, match)
		}
	}
	return joined
}

// Masker makes text fit to be shown or recorded, as a Set does.
type Masker interface{ Mask(text string) string }

// Mask replaces by Withheld all that is possibly a credential. It is for text that people read.
func (s *Set) Mask(text string) string {
	if found := s.Find([]byte(text), Possible); len(found) > 0 {
		return string(Replace([]byte(text), found))
	}
	return text
}

// Replace returns a copy of text with Withheld in the place of each of Find's matches.
func Replace(text []byte, found []Match) []byte {
	masked, at := make([]byte, 0, len(text)), 0
	for _, match := range found {
		masked, at = append(append(masked, text[at:match.Start]...), Withheld...), match.End
	}
	return append(masked, text[at:]...)
}
