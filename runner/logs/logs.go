// Package logs reads log files, in memory that does not depend on their size: their last lines, and
// all their lines as JSON.
package logs

import (
	"bytes"
	"io"
	"os"
	"strings"
	"unicode"
)

// TailOffset returns where the file's last count lines begin.
func TailOffset(file *os.File, count int) (int64, error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil || count == 0 {
		return end, err
	}
	buffer := make([]byte, 64<<10)
	// The last byte is left out: a newline there ends the last line, and begins none.
	for end--; end > 0; {
		start := max(0, end-int64(len(buffer)))
		block := buffer[:end-start]
		if _, err := file.ReadAt(block, start); err != nil {
			return 0, err
		}
		for i := bytes.LastIndexByte(block, '\n'); i >= 0; i = bytes.LastIndexByte(block[:i], '\n') {
			if count--; count == 0 {
				return start + int64(i) + 1, nil
			}
		}
		end = start
	}
	return 0, nil
}

// LastLines returns up to count of the last lines that are not blank, as plain text and as a
// terminal would have left them. A log that cannot be read has none.
func LastLines(path string, count int) []string {
	const window = 16 << 10
	lines := PlainLines(string(lastBytes(path, window)))
	return lines[max(0, len(lines)-count):]
}

// PlainLines is LastLines for all of a text.
func PlainLines(text string) (lines []string) {
	for line := range strings.Lines(StripEscapes(text)) {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		if line = Printable(line[strings.LastIndexByte(line, '\r')+1:]); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// EndsMidLine reports whether the log's last line has no newline yet.
func EndsMidLine(path string) bool {
	last := lastBytes(path, 1)
	return len(last) > 0 && last[0] != '\n'
}

func lastBytes(path string, count int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-count, io.SeekEnd) // fails on a shorter file, which is then read whole
	data, _ := io.ReadAll(io.LimitReader(file, count))
	return data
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
