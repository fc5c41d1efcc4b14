package secret

import (
	"encoding/binary"
	"slices"
)

// All known values are found in one pass, which looks at four bytes in every three. A value of at least
// six bytes cannot lie between two looks.
const (
	stride        = 3
	shortestKnown = stride + 3
)

type knownValue struct {
	text, kind string
	certainty  Certainty
	// A generated value is a credential wherever it stands. One that a person chose may also be part of a word.
	generated bool
}

// filterBit hashes the first four bytes of text to a place in a Set's filter.
func filterBit(text []byte) (word uint32, bit uint64) {
	hash := binary.LittleEndian.Uint32(text) * 2654435761 >> 16
	return hash >> 6, 1 << (hash & 63)
}

func (s *Set) insert(value knownValue) {
	if len(value.text) < shortestKnown {
		return
	}
	if i := slices.IndexFunc(s.known, func(k knownValue) bool { return k.text == value.text }); i >= 0 {
		s.known[i].certainty = max(s.known[i].certainty, value.certainty)
		return
	}
	if s.known = append(s.known, value); s.filter == nil {
		s.filter = new([1 << 10]uint64)
	}
	for offset := range stride {
		word, bit := filterBit([]byte(value.text[offset:]))
		s.filter[word] |= bit
	}
}

func (s *Set) findKnown(text []byte) (found []Match) {
	if s.filter == nil {
		return nil
	}
	for look := 0; look+4 <= len(text); look += stride {
		if word, bit := filterBit(text[look:]); s.filter[word]&bit == 0 {
			continue
		}
		for start := max(look-stride+1, 0); start <= look; start++ {
			for _, k := range s.known {
				end := start + len(k.text)
				if text[start] == k.text[0] && end <= len(text) && string(text[start:end]) == k.text && (k.generated || standsAlone(text, start, end)) {
					found = append(found, Match{start, end, k.kind, k.certainty, k.generated})
				}
			}
		}
	}
	return found
}

// standsAlone reports whether text[start:end] is no part of a longer word.
func standsAlone(text []byte, start, end int) bool {
	begins := start == 0 || !isAlphanumeric(text[start-1]) || endsEscape(text[:start]) || start > 1 && text[start-2] == '\\'
	return begins && (end == len(text) || !isAlphanumeric(text[end]))
}
