package scrub

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	"handcar/spec/secret"
)

// A stream is searched in pieces. A match counts only with a margin of text on both sides, which is
// longer than any credential, so that the edge of a piece neither hides one nor makes one up.
const (
	pieceSize = 1 << 20
	margin    = 20 << 10
)

var pieces = sync.Pool{New: func() any { return new([pieceSize]byte) }}

// split copies a stream to plain, but hands each credential to found in its place.
func (s *Scrubber) split(plain io.Writer, from io.Reader, atLeast secret.Certainty, found func(match secret.Match, value []byte) error) error {
	buffer := pieces.Get().(*[pieceSize]byte)
	defer pieces.Put(buffer)
	// The buffer begins with held bytes of the piece before, of which done have been passed on.
	for held, done := 0, 0; ; {
		n, readErr := fill(buffer[held:], from)
		piece, settled := buffer[:held+n], held+n
		if readErr == nil {
			settled -= margin
		}
		for _, match := range s.Find(piece, atLeast) {
			if match.End <= done || match.Start >= settled {
				continue
			}
			if _, err := plain.Write(piece[done:max(done, match.Start)]); err != nil {
				return err
			}
			if err := found(match, piece[match.Start:match.End]); err != nil {
				return err
			}
			done = match.End
		}
		settled = max(settled, done)
		if _, err := plain.Write(piece[done:settled]); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
		held, done = copy(piece, piece[settled-margin:]), margin
	}
}

// fill is io.ReadFull, except that a stream's end is always io.EOF, so that a truncated archive can be told from it.
func fill(buffer []byte, from io.Reader) (n int, err error) {
	for n < len(buffer) && err == nil {
		var count int
		count, err = from.Read(buffer[n:])
		n += count
	}
	return n, err
}

// Copy copies a stream with secret.Withheld in the place of each credential of at least that certainty,
// and reports whether there was one.
func (s *Scrubber) Copy(to io.Writer, from io.Reader, atLeast secret.Certainty) (masked bool, err error) {
	err = s.split(to, from, atLeast, func(secret.Match, []byte) error {
		masked = true
		_, err := io.WriteString(to, secret.Withheld)
		return err
	})
	return masked, err
}

// isText judges the start of a file, which may end inside a character.
func isText(head []byte) bool {
	for cut := 0; cut < utf8.UTFMax && cut <= len(head); cut++ {
		if utf8.Valid(head[:len(head)-cut]) {
			return bytes.IndexByte(head, 0) < 0
		}
	}
	return false
}
