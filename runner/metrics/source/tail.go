package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// ErrRewritten means that a file was written anew. Its Tail is then back at the start.
var ErrRewritten = errors.New("was written anew")

// checkedBytes is how much of what was consumed is compared, to see that a file is still the same.
const checkedBytes = 256

// Tail follows a file that grows. It keeps no file open, since a job may have thousands.
type Tail struct {
	Path string
	// Offset is where the bytes that have not been consumed begin.
	Offset int64
	// Rewrites counts the times that the file was written anew.
	Rewrites int
	behind   []byte
	// size and modified are the file's when it was last consumed to its end.
	size     int64
	modified time.Time
}

// ID names the file as it is now: one that is written anew holds another run.
func (t *Tail) ID() string { return fmt.Sprint(t.Path, "#", t.Rewrites) }

// Peek returns up to limit bytes from the offset, and whether the file has more. A file that has gone has none.
func (t *Tail) Peek(limit int) (data []byte, more bool, err error) {
	info, err := os.Stat(t.Path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, false, unreadable(err)
	}
	if info.Size() == t.Offset && t.size == t.Offset && info.ModTime().Equal(t.modified) {
		return nil, false, nil
	}
	t.size, t.modified = info.Size(), info.ModTime()
	data, err = ReadPart(t.Path, t.Offset-int64(len(t.behind)), int64(len(t.behind))+min(int64(limit), max(0, t.size-t.Offset)))
	if err != nil {
		return nil, false, unreadable(err)
	}
	data, same := bytes.CutPrefix(data, t.behind)
	if !same {
		t.Restart()
		return nil, true, ErrRewritten
	}
	return data, len(data) == limit && t.Offset+int64(limit) < t.size, nil
}

// Consume moves past the first bytes of what Peek returned.
func (t *Tail) Consume(data []byte) {
	t.Offset += int64(len(data))
	t.behind = append(t.behind, data[max(0, len(data)-checkedBytes):]...)
	t.behind = t.behind[max(0, len(t.behind)-checkedBytes):]
}

// Restart goes back to the start, as if the file had been written anew.
func (t *Tail) Restart() { *t = Tail{Path: t.Path, Rewrites: t.Rewrites + 1} }

// Lines consumes a bounded number of whole lines, and visits each without its ending. A last line
// with no ending may have been cut inside a number, so it is never visited.
func (t *Tail) Lines(final bool, visit func(line []byte)) (more bool, err error) {
	data, more, err := t.Peek(ChunkSize)
	whole := data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(whole) {
		visit(bytes.TrimRight(line, "\r\n"))
	}
	t.Consume(whole)
	switch {
	case more && len(whole) == 0 && len(data) > 0:
		t.Consume(data)
		return true, ErrDamaged
	case final && !more && len(whole) < len(data):
		return false, ErrCut
	}
	return more, err
}

// ReadPart returns up to size bytes of a file, from start. It never waits for a pipe's writer.
func ReadPart(path string, start, size int64) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, max(0, min(size, info.Size()-start)))
	count, err := file.ReadAt(data, start)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:count], err
}

func unreadable(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("could not be read: %w", err)
}

// WholeFile is a Reader for a small file that is written in one go. parse gets each version of it.
func WholeFile(path string, parse func(to Sink, data []byte) error) Reader {
	return &wholeFile{tail: Tail{Path: path}, parse: parse}
}

type wholeFile struct {
	tail  Tail
	parse func(Sink, []byte) error
	err   error
}

func (w *wholeFile) Read(to Sink, final bool) (bool, error) {
	if added, _, err := w.tail.Peek(1); len(added) > 0 || err != nil {
		w.tail.Restart()
		var data []byte
		if data, _, w.err = w.tail.Peek(ChunkSize); w.err == nil {
			w.err = w.parse(to, data)
		}
		w.tail.Consume(data)
	}
	// Until the end, a fault may only mean that the file is half written.
	if !final {
		return false, nil
	}
	return false, w.err
}
