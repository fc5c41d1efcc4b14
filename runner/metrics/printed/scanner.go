package printed

import (
	"bytes"
	"unicode/utf8"

	"handcar/runner/logs"
)

const (
	// Of a longer line, only the start is looked at.
	maxLineLength = 1 << 20
	// A line that was wrapped is at least this long, and at most that.
	shortestWrapped, longestWrapped = 60, 4096
)

// line is one line of output, or one drawing of a progress bar, without escape sequences.
type line struct {
	text []byte
	// redrawn is set if it took the place of an earlier one, and cut if its end did not fit the terminal.
	redrawn, cut bool
}

// Scanner turns one process's output into lines for its Picker, in bounded memory.
type Scanner struct {
	picker  *Picker
	rank    int
	columns func() int
	partial []byte
	// returned is set while the cursor has gone back over a line. linesUp counts the lines above that are being drawn again.
	returned bool
	linesUp  int
	// held is a line whose last value, or the end of it, may have been wrapped onto the next.
	held line
	// barColumns is the width of tqdm's latest bar, which a script may set.
	barColumns int
}

// Scanner returns a writer for the output of the job's process of this rank. columns gives its terminal's width.
func (p *Picker) Scanner(rank int, columns func() int) *Scanner {
	return &Scanner{picker: p, rank: rank, columns: columns}
}

// Write never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0 && len(s.picker.picks) > 0; {
		end := bytes.IndexAny(rest, "\r\n\b")
		if end < 0 {
			end = len(rest)
		}
		if s.partial = append(s.partial, rest[:min(end, maxLineLength-len(s.partial))]...); end == len(rest) {
			break
		}
		s.endLine()
		s.returned, rest = rest[end] != '\n', rest[end+1:]
	}
	return len(data), nil
}

// Flush takes a last line that has no ending.
func (s *Scanner) Flush() {
	s.endLine()
	s.release()
}

func (s *Scanner) release() {
	if len(s.held.text) > 0 {
		s.picker.take(s.held, s.rank)
		s.held.text = s.held.text[:0]
	}
}

func (s *Scanner) endLine() {
	next := line{text: s.partial, redrawn: s.returned || s.linesUp > 0}
	if s.partial = s.partial[:0]; len(next.text) == 0 {
		return
	}
	inBlock := s.linesUp > 0
	s.linesUp = max(0, s.linesUp-1)
	if bytes.IndexByte(next.text, '\x1b') >= 0 {
		if up := cursorUps(next.text); up > 0 {
			s.linesUp, next.redrawn = up, true
		}
		next.text = []byte(logs.StripEscapes(string(next.text)))
	}
	next.cut = isUnclosedBar(next.text) || s.returned && (s.fillsBar(next.text) || !inBlock && s.fillsTerminal(next.text))
	switch {
	case len(s.held.text) == 0 || s.returned:
	case s.isFolded(s.held.text) && (startsWith(skipOne(next.text, "+-"), isDigit) || continuesNumber(next.text)):
		next.text, s.held.text = append(s.held.text, next.text...), nil
	case endsInSeparator(s.held.text) && continues(s.held.text, next.text):
		next.text, next.redrawn = append(append(s.held.text, ' '), skipSpaces(next.text)...), s.held.redrawn
		s.held.text = nil
	}
	s.release()
	if trimmed := bytes.TrimRight(next.text, " "); len(trimmed) <= longestWrapped && (endsInSeparator(trimmed) || s.isFolded(trimmed)) {
		next.text = append(s.held.text, trimmed...)
		s.held = next
		return
	}
	s.picker.take(next, s.rank)
}

func endsInSeparator(text []byte) bool {
	return bytes.HasSuffix(text, []byte(":")) || bytes.HasSuffix(text, []byte("="))
}

// isFolded reports whether the text is one word as wide as the terminal. Rich breaks a longer one anywhere.
func (s *Scanner) isFolded(text []byte) bool {
	return len(text) >= shortestWrapped && bytes.IndexByte(text, ' ') < 0 && utf8.RuneCount(text) == s.columns()
}

// cursorUps counts the lines by which the text moves the cursor up.
func cursorUps(text []byte) (lines int) {
	for sequence := range bytes.SplitSeq(text, []byte("\x1b[")) {
		command := skip(sequence, isDigit)
		if len(sequence) < len(text) && len(skipOne(command, "AF")) < len(command) {
			count, _, _ := cutNumber(sequence)
			lines += int(min(max(1, count), 1000))
		}
	}
	return lines
}

// isUnclosedBar knows tqdm, which cuts its line without a mark. Its values stand in brackets that open with the time.
func isUnclosedBar(text []byte) bool {
	for rest, found := text[bytes.LastIndexByte(text, ']')+1:], true; found; {
		_, rest, found = bytes.Cut(rest, []byte("["))
		if afterMinutes := skip(rest, isDigit); len(afterMinutes) < len(rest) && bytes.HasPrefix(afterMinutes, []byte(":")) {
			return true
		}
	}
	return false
}

// fillsTerminal reports whether a bar runs into the right edge, and so may have lost its end. Rich's bars,
// which are drawn with ━, wrap or mark what they cut.
func (s *Scanner) fillsTerminal(text []byte) bool {
	if len(text) == 0 || !isInName(text[len(text)-1]) || bytes.Contains(text, []byte("━")) {
		return false
	}
	spare := s.columns() - utf8.RuneCount(text)
	return spare == 0 || spare == 1
}

// fillsBar reports whether tqdm has run out of a width of its own. It shrinks its bar to one column, and then cuts the line.
func (s *Scanner) fillsBar(text []byte) bool {
	_, rest, hasBar := bytes.Cut(text, []byte("%|"))
	if !hasBar {
		return s.barColumns > 0 && utf8.RuneCount(text) == s.barColumns
	}
	s.barColumns = utf8.RuneCount(text)
	bar, _, _ := bytes.Cut(rest, []byte("|"))
	return utf8.RuneCount(bar) <= 1 && !bytes.HasSuffix(bytes.TrimRight(text, " "), []byte("]"))
}

// continues reports whether next begins with the value of the name that ends held.
func continues(held, next []byte) bool {
	text := skipSpaces(next)
	_, rest, isNumber := cutNumber(text)
	if rest = skipOne(rest, ","); !isNumber || len(rest) > 0 && rest[0] != ' ' {
		return false
	}
	// A wider gap after the number shows another column of a table.
	wrapped := len(text) < len(next) || len(held) >= shortestWrapped
	return len(skipSpaces(rest)) == 0 || wrapped && !bytes.HasPrefix(rest, []byte("  "))
}
