// Package logs reads log files, in memory that does not depend on their size: their last lines, and
// all their lines as JSON.
package logs

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
)

// TailOffset returns where the file's last count lines begin. A line that the cursor goes back up over,
// as nested progress bars do at each redraw, does not count.
func TailOffset(file *os.File, count int) (int64, error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil || count == 0 {
		return end, err
	}
	const blockSize, longestMove = 64 << 10, len("\x1b[999A")
	// A block is read with the start of the next, for a move of the cursor that lies across the two.
	buffer := make([]byte, blockSize+longestMove)
	// The last byte is left out: a newline there ends the last line, and begins none.
	for end--; end > 0; {
		start := max(0, end-blockSize)
		read, err := file.ReadAt(buffer, start)
		if read < int(end-start) {
			return 0, err
		}
		for i := int(end-start) - 1; i >= 0; i-- {
			switch buffer[i] {
			case '\x1b':
				count += linesUp(buffer[i:min(read, i+longestMove)])
			case '\n':
				if count--; count == 0 {
					return start + int64(i) + 1, nil
				}
			}
		}
		end = start
	}
	return 0, nil
}

// linesUp says how far up the escape sequence at the start of text moves the cursor.
func linesUp(text []byte) int {
	parameter, isControl := bytes.CutPrefix(text, []byte("\x1b["))
	rest := bytes.TrimLeft(parameter, "0123456789")
	if !isControl || len(rest) == 0 || rest[0] != 'A' && rest[0] != 'F' {
		return 0
	}
	lines, _ := strconv.Atoi(string(parameter[:len(parameter)-len(rest)])) // none means one
	return max(1, lines)
}

// PlainLines returns the lines that are not blank, as plain text and as a terminal would have left them.
func PlainLines(text string) (lines []string) {
	for line := range strings.Lines(StripEscapes(text)) {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		if line = Printable(line[strings.LastIndexByte(line, '\r')+1:]); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// Printable replaces what a terminal would act on, or could not show.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
