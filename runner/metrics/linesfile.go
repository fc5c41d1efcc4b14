package metrics

import (
	"bytes"
	"encoding/json"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"

	"handcar/store"
)

const (
	// checkedBytes is how much before a cursor its checksum covers.
	checkedBytes = 4 << 10
	readBytes    = 64 << 10
)

const writtenOver = `$HANDCAR_METRICS was written over, so values before the last may be missing; open it with "a" to keep them all`

// linesFile follows a file of JSON lines, such as {"step": 3, "loss": 0.41}. It is for one goroutine.
type linesFile struct {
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

func (c *Collector) followLines(path string) *linesFile {
	return &linesFile{collector: c, path: path, cursor: c.report.Read[filepath.Base(path)]}
}

// read takes the whole lines that have been added, and if final also one with no ending. It reports
// whether the file had changed. An error is the database's.
func (f *linesFile) read(final bool) (changed bool, err error) {
	info, err := os.Stat(f.path)
	if err != nil || !info.Mode().IsRegular() {
		return false, nil
	}
	size := info.Size()
	if end := f.collector.config.End; end != nil {
		if size = min(size, end.Sizes[f.path]); size <= f.cursor.Offset {
			return false, nil
		}
	}
	before, resized := f.cursor, size != f.size
	// A job that writes its whole history anew each time is given time to get as far as before.
	if f.size = size; f.size == 0 || f.size < f.cursor.Offset && resized && !final {
		return resized, nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return false, nil
	}
	defer file.Close()
	var own io.ReaderAt = file
	if f.collector.config.End != nil {
		own = io.NewSectionReader(file, 0, size)
	}
	err = f.collector.drain(func() bool { return f.readChunk(own, final) && f.cursor.Offset < f.size })
	return resized || f.cursor != before, err
}

// readChunk reads new lines together with the bytes before them, which show whether it is still the same file.
func (f *linesFile) readChunk(file io.ReaderAt, final bool) (more bool) {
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
		if f.cursor, f.skipping = (store.Cursor{}), false; !slices.Contains(c.remarks, writtenOver) {
			c.remarks = append(c.remarks, writtenOver)
		}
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
func (f *linesFile) takeLines(data []byte) {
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
		if run, begins := runOf(line); begins {
			f.cursor.Run = c.config.Credentials.Mask(run)
			continue
		}
		var err error
		if f.readings, err = parseLine(f.readings[:0], line); err != nil {
			c.reject("line %d of %s %v", f.cursor.Line, filepath.Base(f.path), err)
		}
		c.addReadings(f.cursor.Run, f.readings, now)
	}
}

// runOf reads a line such as {"start_run": "fold-2"}, after which values belong to that run.
func runOf(line []byte) (string, bool) {
	if !bytes.HasPrefix(line, []byte(`{"start_run"`)) {
		return "", false
	}
	var fields map[string]string
	err := json.Unmarshal(line, &fields)
	return fields["start_run"], err == nil && len(fields) == 1 && len(fields["start_run"]) <= maxLabelLength
}
