package metrics

import (
	"bytes"
	"hash/crc32"
	"os"
	"path/filepath"

	"handcar/store"
)

const (
	// checkedBytes is how much before a cursor its checksum covers.
	checkedBytes = 4 << 10
	readBytes    = 64 << 10
)

// File follows a file of JSON lines, such as {"step": 3, "loss": 0.41}. How far it has read is taken
// along with the points, so after any crash each line is read exactly once. It is for one goroutine.
type File struct {
	collector *Collector
	path      string
	cursor    store.Cursor
	// size is the file's at the last look.
	size int64
	// skipping is set inside a line that is too long.
	skipping bool
	buffer   []byte
	readings []reading
}

// Follow returns a reader of the file, which need not exist.
func (c *Collector) Follow(path string) *File {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return &File{collector: c, path: path, cursor: c.report.Read[filepath.Base(path)]}
}

// Read takes the whole lines that have been added, and reports whether the file had changed.
func (f *File) Read() bool { return f.read(false) }

// Finish is the last Read. It also takes a line that has no ending.
func (f *File) Finish() { f.read(true) }

func (f *File) read(final bool) (changed bool) {
	info, err := os.Stat(f.path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	before, resized := f.cursor, info.Size() != f.size
	// A job that writes its whole history anew each time is given time to get as far as before.
	if f.size = info.Size(); f.size == 0 || f.size < f.cursor.Offset && resized && !final {
		return resized
	}
	file, err := os.Open(f.path)
	if err != nil {
		return false
	}
	defer file.Close()
	for more := true; more; {
		more = f.readChunk(file, final) && f.cursor.Offset < f.size
	}
	return resized || f.cursor != before
}

// readChunk reads new lines together with the bytes before them, which show whether it is still the same file.
func (f *File) readChunk(file *os.File, final bool) (more bool) {
	if f.buffer == nil {
		f.buffer = make([]byte, readBytes)
	}
	old := int(min(f.cursor.Offset, checkedBytes))
	count, _ := file.ReadAt(f.buffer, f.cursor.Offset-int64(old)) // what is not read now is read at the next turn
	data, full := f.buffer[:count], count == len(f.buffer)
	c := f.collector
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if count < old || crc32.ChecksumIEEE(data[:old]) != f.cursor.Checksum {
		f.cursor, f.skipping, c.rewritten = store.Cursor{}, false, true
		return true
	}
	end := old + bytes.LastIndexByte(data[old:], '\n') + 1
	switch {
	case end == old && full && count < maxLineLength+checkedBytes:
		f.buffer = make([]byte, maxLineLength+checkedBytes)
		return true
	case end == old && full:
		end, f.skipping = count, true
	case final && !full:
		end = count
		fallthrough
	default:
		f.takeLines(data[old:end])
	}
	if end == old {
		return false
	}
	f.cursor.Offset += int64(end - old)
	f.cursor.Checksum = crc32.ChecksumIEEE(data[max(0, end-checkedBytes):end])
	c.report.Read[filepath.Base(f.path)], c.fresh = f.cursor, true
	return true
}

// takeLines needs the collector's mutex.
func (f *File) takeLines(data []byte) {
	c, now := f.collector, store.Now()
	for line := range bytes.Lines(data) {
		if f.cursor.Line++; f.skipping {
			f.skipping = false
			c.reject("line %d of %s is longer than 1 MiB", f.cursor.Line, filepath.Base(f.path))
			continue
		}
		// A file that was emptied under its writer begins with zeros.
		if line = bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimLeft(line, "\x00"), []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		var err error
		if f.readings, err = parseLine(f.readings[:0], line); err != nil {
			c.reject("line %d of %s %v", f.cursor.Line, filepath.Base(f.path), err)
		}
		c.addAll(f.readings, now)
	}
}
