package logs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"
)

// CopyAsJSON writes a log as a JSON array of its lines, each with its own ending. It passes lines on
// as they come, and a long one in pieces, so its memory does not grow with the log.
func CopyAsJSON(to io.Writer, log io.Reader) error {
	in, out := bufio.NewReaderSize(log, 64<<10), bufio.NewWriterSize(to, 64<<10)
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	// A failed write shows at the next Flush.
	write := func(text string) { _, _ = out.WriteString(text) }

	var pending []byte
	for opening, ending := `["`, "[]\n"; ; {
		piece, err := in.ReadSlice('\n')
		goesOn := errors.Is(err, bufio.ErrBufferFull)
		if pending = append(pending, piece...); len(pending) > 0 || opening == "" {
			whole := len(pending)
			if goesOn {
				whole = wholeRunes(pending)
			}
			quoted.Reset()
			if err := encoder.Encode(string(pending[:whole])); err != nil {
				return err
			}
			write(opening)
			_, _ = out.Write(quoted.Bytes()[len(`"`) : quoted.Len()-len("\"\n")])
			pending, opening, ending = append(pending[:0], pending[whole:]...), "", "]\n"
			if !goesOn {
				write("\"\n")
				opening = `,"`
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			write(ending)
			return out.Flush()
		case err != nil && !goesOn:
			return errors.Join(err, out.Flush())
		case in.Buffered() == 0:
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}

// wholeRunes is the length of text without a last character that the next piece may complete.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}
