package printed

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"handcar/runner/metrics/source"
)

const ellipsis = "…"

// thinSpaces part the thousands in some locales.
const thinSpaces = "\u00a0\u2009\u202f"

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isLetter(b byte) bool { return b|0x20 >= 'a' && b|0x20 <= 'z' }

func isInName(b byte) bool { return isDigit(b) || isLetter(b) || strings.IndexByte("_/.@-", b) >= 0 }

func startsWith(text []byte, is func(byte) bool) bool { return len(text) > 0 && is(text[0]) }

// skip drops the bytes at the start for which is holds.
func skip(text []byte, is func(byte) bool) []byte {
	for startsWith(text, is) {
		text = text[1:]
	}
	return text
}

// skipOne drops the first byte if it is one of these.
func skipOne(text []byte, these string) []byte {
	if len(text) > 0 && strings.IndexByte(these, text[0]) >= 0 {
		return text[1:]
	}
	return text
}

func skipSpaces(text []byte) []byte {
	return skip(text, func(b byte) bool { return b == ' ' || b == '\t' })
}

// skipInteger drops digits, with commas between their thousands.
func skipInteger(text []byte) []byte {
	rest := skip(text, isDigit)
	if digits := len(text) - len(rest); digits == 0 || digits > 3 || text[0] == '0' {
		return rest
	}
	for bytes.HasPrefix(rest, []byte(",")) && len(rest)-len(skip(rest[1:], isDigit)) == len(",000") {
		rest = rest[len(",000"):]
	}
	return rest
}

// cutNumber reads the number that text begins with, and returns what follows it.
func cutNumber(text []byte) (value float64, rest []byte, found bool) {
	if magnitude, negative := bytes.CutPrefix(text, []byte("−")); negative && startsWith(magnitude, isDigit) { // as typeset
		value, rest, found = cutNumber(magnitude)
		return -value, rest, found
	}
	unsigned := skipOne(text, "+-")
	if rest = skipInteger(unsigned); startsWith(unsigned, isLetter) {
		rest = skip(unsigned, isLetter) // nan and inf
	} else {
		if fraction := skipOne(rest, "."); startsWith(fraction, isDigit) || len(skipOne(fraction, "eE")) < len(fraction) {
			rest = skip(fraction, isDigit)
		}
		if exponent := skipOne(rest, "eE"); len(exponent) < len(rest) && startsWith(skipOne(exponent, "+-"), isDigit) {
			rest = skip(skipOne(exponent, "+-"), isDigit)
		}
	}
	if len(rest) == len(unsigned) || startsWith(unsigned, isLetter) && unsigned[0]|0x20 != 'n' && unsigned[0]|0x20 != 'i' {
		return 0, text, false
	}
	value, found = source.ParseNumber(strings.ReplaceAll(string(text[:len(text)-len(rest)]), ",", ""))
	return value, rest, found
}

// endsToken reports whether a number that rest follows is all of its token: not 950K, 9839/10000, 0,41 or 1.2.3.
func endsToken(rest []byte) bool {
	next, size := utf8.DecodeRune(rest)
	switch {
	case unicode.IsLetter(next) || unicode.IsDigit(next) || strings.ContainsRune("_×"+ellipsis, next):
		return false
	case strings.ContainsRune(".,/:-^*'", next) && startsWith(rest[size:], isDigit), next == '.' && startsWith(rest[size:], isLetter):
		return false
	case strings.ContainsRune(thinSpaces, next) && startsWith(rest[size:], isDigit):
		return false
	}
	for _, operator := range [...]string{" / ", " x ", " × ", " * ", " + "} {
		if operand, found := bytes.CutPrefix(rest, []byte(operator)); found && startsWith(operand, isDigit) {
			return false
		}
	}
	return !isMagnitude(skipOne(rest, " "))
}

// isFirstPart reports whether a whole number goes on after a space, as in 1 234.5 or 1 min 30 s.
func isFirstPart(number, rest []byte) bool {
	if len(skip(skipOne(number, "+-"), isDigit)) > 0 || !bytes.HasPrefix(rest, []byte(" ")) {
		return false
	}
	if digits := len(rest[1:]) - len(skip(rest[1:], isDigit)); digits > 0 {
		return digits == len("000") && len(skipOne(number, "+-")) <= len("000")
	}
	word, after := cutWord(rest[1:])
	return isOneOf(word, longTimeUnits) && startsWith(skipSpaces(skipOne(after, ",")), isDigit)
}

var longTimeUnits = []string{"d", "day", "days", "h", "hr", "hrs", "hour", "hours", "m", "min", "mins", "minute", "minutes"}

// isMagnitude reports whether text begins with such as the M of 1.2M.
func isMagnitude(text []byte) bool {
	rest := skipOne(text, "kKMBGT")
	if word := text[:len(text)-len(skip(text, isLetter))]; isOneOf(word, []string{"thousand", "million", "billion"}) {
		rest = text[len(word):]
	}
	return len(rest) < len(text) && !startsWith(rest, isInName) && len(skipOne(rest, ":=")) == len(rest)
}

// continuesNumber reports whether rest would change the value of the number before it. A unit would not.
func continuesNumber(rest []byte) bool {
	exponent := skipOne(rest, "eE")
	return startsWith(skipOne(rest, ".,"), isDigit) || isMagnitude(rest) ||
		len(exponent) < len(rest) && startsWith(skipOne(exponent, "+-"), isDigit)
}

// secondValue returns the text between a number and another that has as good a claim to its name, as
// in 100.0 (55.0), 0.4 (avg 0.5) or 0.5 -> 0.3. It is nil for 0.9 (90%) and 90% (45/50).
func secondValue(rest []byte) (between []byte) {
	text := skipOne(rest, "%")
	isPercent := len(text) < len(rest)
	text = skipSpaces(text)
	for _, opening := range [...]string{"(", "->", "-->", "→"} {
		inside, opens := bytes.CutPrefix(text, []byte(opening))
		if !opens {
			continue
		}
		for _, word := range [...]string{"avg", "average", "mean"} {
			inside = bytes.TrimPrefix(inside, []byte(word))
		}
		inside = skipSpaces(skipOne(inside, ":="))
		_, after, found := cutNumber(inside)
		if isPercent {
			after = skipOne(after, "%")
		}
		if found && (bytes.HasPrefix(after, []byte(")")) || opening != "(") {
			return rest[:len(rest)-len(inside)]
		}
	}
	return nil
}

// stepOf finds such as step=3, Step 3/100, step 1,000 or 'global_step': 3.
func stepOf(line []byte) int64 {
	for _, word := range [...]string{"step", "Step", "global_step", "iter", "Iter", "iteration", "Iteration"} {
		for start := findName(line, word, 0); start >= 0; start = findName(line, word, start+1) {
			digits := bytes.TrimLeft(line[start+len(word):], `'"=: `)
			rest := skipInteger(digits)
			if bytes.HasPrefix(rest, []byte(".")) && startsWith(rest[1:], isDigit) { // as in 7,100.5: the next of a list
				rest = skip(digits, isDigit)
			}
			if bytes.HasPrefix(rest, []byte("/")) || !startsWith(rest, isInName) || bytes.HasPrefix(rest, []byte("...")) {
				if step, err := strconv.ParseInt(strings.ReplaceAll(string(digits[:len(digits)-len(rest)]), ",", ""), 10, 62); err == nil {
					return step
				}
			}
		}
	}
	return source.NoStep
}

// findName returns the first place from here where a name begins with word, or -1: not the end of val_loss or train/loss.
func findName(line []byte, word string, from int) int {
	for ; from < len(line); from++ {
		i := bytes.Index(line[from:], []byte(word))
		if i < 0 {
			break
		}
		if from += i; from == 0 || !isInName(line[from-1]) || bytes.HasSuffix(line[:from], []byte("..")) {
			return from
		}
	}
	return -1
}
