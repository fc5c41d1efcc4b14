package logs

import "strings"

// StripEscapes removes the sequences that set a terminal's colours, move its cursor or name its
// window, as ECMA-48 defines them. None of them reaches past the end of a line.
func StripEscapes(text string) string {
	var plain strings.Builder
	for {
		before, sequence, found := strings.Cut(text, "\x1b")
		if !found && plain.Len() == 0 {
			return text
		}
		if plain.WriteString(before); !found {
			return plain.String()
		}
		text = afterEscape(sequence)
	}
}

// afterEscape takes the text after an ESC, and returns what follows the sequence that it begins.
func afterEscape(text string) string {
	// A control string runs to a BEL or to ESC \, which is itself a sequence.
	if text != "" && strings.IndexByte("]PX^_", text[0]) >= 0 {
		end := strings.IndexAny(text, "\a\x1b\n")
		if end < 0 {
			return ""
		}
		return strings.TrimPrefix(text[end:], "\a")
	}
	lastParameter := '/'
	if rest, isControlSequence := strings.CutPrefix(text, "["); isControlSequence {
		text, lastParameter = rest, '?'
	}
	text = strings.TrimLeftFunc(text, func(r rune) bool { return ' ' <= r && r <= lastParameter })
	if text != "" && ' ' <= text[0] && text[0] <= '~' {
		return text[1:]
	}
	return text
}
