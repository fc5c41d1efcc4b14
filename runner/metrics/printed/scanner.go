package printed

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"handcar/runner/logs"
)

const (
	// Of a longer line, only the start is looked at.
	maxLineLength = 1 << 20
	// A line that was wrapped is at least this long, and at most that.
	shortestWrapped, longestWrapped = 60, 4096
	// Lines that belong together are written at once, so the next is awaited no longer than this.
	longestHold = 500 * time.Millisecond
)

// line is one line of output, or one drawing of a progress bar, without escape sequences.
type line struct {
	text []byte
	// redrawn is set if it took the place of an earlier one, and cut if its end did not fit the terminal.
	redrawn, cut bool
}

// heldLine is a line that the next may go on from.
type heldLine struct {
	line
	// wraps is set if it may be laid out in columns. Its row is made only once it is needed.
	wraps bool
	row   row
}

// Scanner turns one process's output into lines for its Picker, in bounded memory.
type Scanner struct {
	picker  *Picker
	rank    int
	columns func() int
	// window is what columns gave at the latest write.
	window  int
	mutex   sync.Mutex
	partial []byte
	// returned is set while the cursor has gone back over a line. linesUp counts the lines above that are being drawn again.
	returned bool
	linesUp  int
	held     heldLine
	timer    *time.Timer
	// blanked is set if tqdm's latest drawing was all spaces.
	blanked bool
	// barColumns is the width of tqdm's latest bar, which a script may set. barWindow is the terminal's at that time.
	barColumns, barWindow int
}

// Scanner returns a writer for the output of the job's process of this rank. columns gives its terminal's width.
func (p *Picker) Scanner(rank int, columns func() int) *Scanner {
	return &Scanner{picker: p, rank: rank, columns: columns}
}

// Write never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	if len(s.picker.picks) == 0 {
		return len(data), nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.window = s.columns()
	for rest := data; len(rest) > 0; {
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
	if len(s.held.text) > 0 {
		s.releaseLater()
	}
	return len(data), nil
}

// Flush takes a last line that has no ending.
func (s *Scanner) Flush() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.endLine()
	s.release()
}

func (s *Scanner) release() {
	if s.held.text = bytes.TrimRight(s.held.text, " "); len(s.held.text) > 0 {
		s.picker.take(s.held.line, s.rank)
	}
	s.held = heldLine{line: line{text: s.held.text[:0]}}
}

// releaseLater keeps a job's latest value from waiting for its next line. A name's value may come at any time.
func (s *Scanner) releaseLater() {
	if s.timer != nil {
		s.timer.Reset(longestHold)
		return
	}
	s.timer = time.AfterFunc(longestHold, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if !endsInSeparator(s.held.text) {
			s.release()
		}
	})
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
	// tqdm.write blanks the bar, and prints an ordinary line in its place.
	if len(next.text) > 0 {
		isBlank := len(skipSpaces(next.text)) == 0
		if s.blanked && !isBlank && !bytes.Contains(next.text, []byte("%|")) && !hasTimes(next.text) {
			next.redrawn, s.returned, s.linesUp = false, false, 0
		}
		s.blanked = isBlank && s.returned && s.barColumns > 0
	}
	if bar, rest := s.splitAfterBar(next.text); len(rest) > 0 {
		s.release()
		s.picker.take(line{text: bar, redrawn: true, cut: true}, s.rank)
		next, s.returned = line{text: rest, cut: isUnclosedBar(next.text)}, false
	}
	next.cut = s.returned && (s.fillsBar(next.text) || !inBlock && s.fillsTerminal(next.text)) || next.cut || isUnclosedBar(next.text)
	s.join(next)
}

// join moves to the line what was wrapped onto it, and holds it in turn if it may go on.
func (s *Scanner) join(l line) {
	held, next := &s.held, heldLine{line: l, wraps: mayWrap(l.text, s.window)}
	if held.wraps && !s.returned && len(l.text) <= longestWrapped {
		if next.row = rowOf(l.text); held.row == nil {
			held.row = rowOf(held.text)
		}
		unwrap(held.row, next.row, s.window, s.picker.picks)
		held.text, next.text = []byte(strings.Join(held.row, "")), []byte(strings.Join(next.row, ""))
		next.redrawn = l.redrawn || held.redrawn && len(next.text) > len(l.text)
	}
	if name := bytes.TrimRight(held.text, " "); !s.returned && endsInSeparator(name) && continues(name, next.text) {
		next = heldLine{line: line{slices.Concat(name, []byte(" "), skipSpaces(next.text)), held.redrawn, l.cut}}
		held.text = nil
	}
	if s.release(); next.wraps || len(next.text) <= longestWrapped && endsInSeparator(next.text) {
		next.text = append(held.text, next.text...)
		s.held = next
	} else {
		s.picker.take(next.line, s.rank)
	}
}

func endsInSeparator(text []byte) bool {
	text = bytes.TrimRight(text, " ")
	return bytes.HasSuffix(text, []byte(":")) || bytes.HasSuffix(text, []byte("="))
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
func isUnclosedBar(text []byte) bool { return hasTimes(text[bytes.LastIndexByte(text, ']')+1:]) }

// hasTimes finds such as "[00:09".
func hasTimes(text []byte) bool {
	for rest, found := text, true; found; {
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
	spare := s.window - utf8.RuneCount(text)
	return spare == 0 || spare == 1
}

// fillsBar reports whether tqdm has run out of a width of its own.
func (s *Scanner) fillsBar(text []byte) bool {
	if !bytes.Contains(text, []byte("%|")) {
		return s.barColumns > 0 && utf8.RuneCount(text) == s.barColumns
	}
	s.barColumns, s.barWindow = utf8.RuneCount(text), s.window
	return isShrunk(text) && !bytes.HasSuffix(bytes.TrimRight(text, " "), []byte("]"))
}

// splitAfterBar parts a bar that tqdm has cut from what was printed right after it, since a bar has no line ending.
func (s *Scanner) splitAfterBar(text []byte) (bar, rest []byte) {
	if !s.returned || s.barColumns == 0 || len(text) <= s.barColumns || s.barWindow != s.window {
		return text, nil
	}
	rest = text
	for range s.barColumns {
		_, size := utf8.DecodeRune(rest)
		rest = rest[size:]
	}
	bar = text[:len(text)-len(rest)]
	if bracket := bytes.IndexAny(rest, "[]"); !isUnclosedBar(bar) || !isShrunk(bar) || bracket >= 0 && rest[bracket] == ']' {
		return text, nil
	}
	return bar, rest
}

// isShrunk reports whether tqdm has left its bar one column, which it does before it cuts the line.
func isShrunk(text []byte) bool {
	_, rest, hasBar := bytes.Cut(text, []byte("%|"))
	bar, _, _ := bytes.Cut(rest, []byte("|"))
	return hasBar && utf8.RuneCount(bar) <= 1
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
