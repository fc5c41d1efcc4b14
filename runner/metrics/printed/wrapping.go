package printed

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// Rich lays out tables, panels, progress bars and log records in cells, and pads each of their lines to one width.
// It wraps a cell's text at a space, and breaks a word that is wider than the cell anywhere. Nothing marks either.
// So two such lines are compared column by column, and what belongs together is brought onto the lower one.

const rules = "│┃║"

// row is a line that the next may go on from, with one string for each column of the terminal.
// Text that is brought down joins the string of the word that it belongs before, so columns stay in line.
type row []string

// span is the columns of a word.
type span struct{ start, end int }

func rowOf(text []byte) (r row) {
	for all := string(text); all != ""; {
		next, size := utf8.DecodeRuneInString(all)
		switch width := runewidth.RuneWidth(next); {
		case width == 0 && len(r) > 0:
			r[len(r)-1] += all[:size]
		case width == 2:
			r = append(r, all[:size], "")
		default:
			r = append(r, all[:size])
		}
		all = all[size:]
	}
	return r
}

// mayWrap reports whether a line is padded, ruled or as wide as the terminal.
func mayWrap(text []byte, columns int) bool {
	last, _ := utf8.DecodeLastRune(text)
	return len(text) <= longestWrapped && (last == ' ' || strings.ContainsRune(rules, last) || len(text) >= columns && runewidth.StringWidth(string(text)) == columns)
}

func (r row) text(start, end int) string { return strings.Join(r[start:end], "") }

func (r row) isRule(at int) bool { return r[at] != "" && strings.Contains(rules, r[at]) }

// isGap holds outside the row too.
func (r row) isGap(at int) bool { return at < 0 || at >= len(r) || r[at] == " " || r.isRule(at) }

// words returns those that begin in these columns.
func (r row) words(start, end int) (words []span) {
	for at := start; at < min(end, len(r)); at++ {
		if word := (span{at, at}); !r.isGap(at) && r.isGap(at-1) {
			for !r.isGap(word.end) {
				word.end++
			}
			words, at = append(words, word), word.end
		}
	}
	return words
}

// unwrapper mends one pair of lines.
type unwrapper struct {
	upper, lower row
	picks        []*pick
	// ofTerminal is set if the one cell is the terminal itself, whose lines are not padded.
	ofTerminal bool
}

// unwrap changes both rows, if the lower may go on from the upper.
func unwrap(upper, lower row, columns int, picks []*pick) {
	u := unwrapper{upper: upper, lower: lower, picks: picks, ofTerminal: len(upper) != len(lower) || len(upper) == columns && !slices.Contains(upper, " ")}
	words := lower.words(0, len(lower))
	if u.ofTerminal {
		if len(words) > 0 && words[0].start == 0 && len(upper) <= columns && len(upper)+words[0].end > columns {
			u.mend(words[0], len(upper), true)
		}
		return
	}
	starts := slices.DeleteFunc(words, func(word span) bool { return !lower.isGap(word.start - 2) })
	for i, word := range starts {
		end := len(upper)
		if i+1 < len(starts) {
			end = starts[i+1].start
		}
		u.mend(word, end, i == 0)
	}
}

// mend takes the first word of a cell in the lower row. The cell ends by column end. isFirst says that the cells to its left are empty.
func (u unwrapper) mend(word span, end int, isFirst bool) {
	start := word.start
	for !u.upper.isGap(start) && !u.upper.isGap(start-1) { // the text may be centred, or set to the right
		start--
	}
	for at := start; at < end; at++ {
		if u.upper.isRule(at) {
			end = at
		}
	}
	above := u.upper.words(start, end)
	if len(above) == 0 || above[0].start != start {
		return
	}
	if last := above[len(above)-1]; len(above) > 1 && strings.Contains(u.upper.text(last.start, last.end), ".py:") {
		above, end = above[:len(above)-1], last.start // a log record's source has a cell of its own
	}
	// A word that was broken is alone in its cell. What follows it is another cell's, and so does not wait for a value.
	last := above[len(above)-1]
	mayBeAlone := len(above) == 1 || !u.ofTerminal && !endsInSeparator([]byte(u.upper.text(last.start, last.end)))
	switch _, _, isNumber := cutNumber([]byte(u.lower.text(word.start, word.end))); {
	case above[0].end >= word.end && mayBeAlone && u.mendWord(above[0], word, isFirst):
	case isNumber && start == word.start && !u.ofTerminal:
		u.mendValue(above, word, isFirst)
	case isFirst && start == word.start:
		u.mendSentence(above, word, end)
	}
}

// bringDown puts the upper row's text, up to a column, before a word of the lower.
func (u unwrapper) bringDown(end int, joint string, word span) {
	if text := u.upper.text(0, end); len(text) <= longestWrapped {
		u.lower[word.start] = text + joint + u.lower[word.start]
		copy(u.upper, slices.Repeat([]string{" "}, end))
	}
}

// markCut says of a word in the upper row what Rich says of one that it cuts.
func (u unwrapper) markCut(word span) { u.upper[word.end-1] += ellipsis }

// mendWord takes two words that may be parts of one, and reports whether that settles the cell.
func (u unwrapper) mendWord(first, second span, isFirst bool) bool {
	head, tail := []byte(u.upper.text(first.start, first.end)), []byte(u.lower.text(second.start, second.end))
	if slices.ContainsFunc(u.picks, func(k *pick) bool { return k.isBrokenInto(head, tail) }) {
		if u.bringDown(first.end, "", second); second.end == first.end && endsInSeparator(tail) && !u.ofTerminal {
			u.lower[second.end-1] += ellipsis // it fills its cell, so what follows is another's
		}
		return true
	}
	digits := bytes.TrimRight(head, ".eE+-")
	inNumber := len(digits) > 0 && isDigit(digits[len(digits)-1]) || endsInSeparator(digits) && (len(digits) < len(head) || u.ofTerminal)
	if goesOn := startsWith(skipOne(tail, "+-"), isDigit) || continuesNumber(tail); !inNumber || !goesOn {
		return false
	}
	// A number with no name in its word is folded only if the cells before it are filled above and empty below.
	isBare := !bytes.ContainsFunc(head, func(r rune) bool { return unicode.IsLetter(r) && r != 'e' })
	switch {
	case u.ofTerminal && first.end == len(u.upper):
		u.bringDown(first.end, "", second)
	case u.ofTerminal:
		return false
	case isBare && (!isFirst || len(u.upper.words(0, first.start)) == 0): // the next row of a table
	default: // or the word just fits, and the next begins with a digit
		u.markCut(first)
	}
	return true
}

// isBrokenInto reports whether the metric's name runs from head into tail, or a longer name that ends with it does.
func (k *pick) isBrokenInto(head, tail []byte) bool {
	if !isInName(head[len(head)-1]) {
		return false
	}
	whole := slices.Concat(head, tail)
	for at := max(0, len(head)-len(k.name)); at < len(head); at++ {
		if rest, isName := bytes.CutPrefix(whole[at:], []byte(k.name)); isName && len(skipOne(rest, "=:")) < len(rest) {
			return true
		}
	}
	// No whole word ends so.
	return bytes.HasPrefix(tail, []byte(k.name)) && bytes.ContainsAny(head[len(head)-1:], "_/")
}

// mendValue gives a number to the last name in the cell above, if that has none beside it.
func (u unwrapper) mendValue(above []span, number span, isFirst bool) {
	for _, word := range slices.Backward(above) {
		if !endsInSeparator([]byte(u.upper.text(word.start, word.end))) {
			continue
		}
		after := u.upper.words(word.end, len(u.upper))
		if len(after) == 0 || strings.ContainsAny(u.upper.text(word.end, after[0].start), rules) {
			u.bringDown(word.end, " ", number)
			return
		}
		_, _, hasNumber := cutNumber([]byte(u.upper.text(after[0].start, after[0].end)))
		switch isApart := after[0].start > word.end+1; {
		case !hasNumber && (isApart || word == above[len(above)-1]):
			u.bringDown(word.end, " ", number)
		case isFirst && (isApart && number.start > u.upper.words(0, len(u.upper))[0].start || !hasNumber):
			u.markCut(word) // what follows may be its value, or the next cell
		}
		return
	}
}

// mendSentence keeps a name with the words before it, which may tell its series from another.
func (u unwrapper) mendSentence(above []span, word span, end int) {
	last := 0
	for ; last+1 < len(above); last++ {
		if above[last+1].start > above[last].end+1 && !u.ofTerminal {
			end = above[last+1].start
			break
		}
	}
	rest := u.lower.words(word.start, len(u.lower))
	hangs := u.ofTerminal && u.upper.isGap(len(u.upper)-1) || !u.ofTerminal && word.start > 0 && rest[len(rest)-1].end < end
	if wouldFit := end-above[last].end > word.end-word.start+1; !hangs || wouldFit {
		return
	}
	upper, lower := u.upper.text(0, above[last].end), u.lower.text(0, len(u.lower))
	qualifies := isOneOf([]byte(u.upper.text(above[last].start, above[last].end)), phases)
	// Otherwise a line that has the name as well is more likely a record of its own.
	if slices.ContainsFunc(u.picks, func(k *pick) bool {
		return strings.Contains(lower, k.name) && (qualifies || !strings.Contains(upper, k.name))
	}) {
		u.bringDown(above[last].end, " ", word)
	}
}
