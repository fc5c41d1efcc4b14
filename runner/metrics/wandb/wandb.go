// Package wandb reads the run-ID.wandb file that Weights & Biases keeps of every run, online or offline:
// its history, summary, config and images. W&B's own upload does not notice.
package wandb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"strings"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Format is W&B's transaction log.
var Format = source.Format{
	Logger: "wandb",
	Matches: func(path string) bool {
		return strings.HasSuffix(path, ".wandb") && strings.HasPrefix(filepath.Base(path), "run-")
	},
	Open: func(path string, since store.Time) source.Reader {
		r := &reader{tail: source.Tail{Path: path}, dating: source.Dating{Since: since}}
		r.beginRun()
		return r
	},
	HasImages: true,
}

// The file is a LevelDB log: blocks of fragments, each with a checksum in 4 bytes, a length in 2 and a
// kind in 1. No fragment crosses a block. The file's own header takes the place of a first one.
const (
	blockSize  = 32 << 10
	headerSize = 7
	magic      = ":W&B\xe1\xbe"

	whole, first, middle, last = 1, 2, 3, 4
)

type reader struct {
	tail   source.Tail
	dating source.Dating
	run    source.Run
	// record gathers fragments, and is nil outside a record.
	record []byte
	// step and time are those of the latest row of the history.
	step int64
	time store.Time
	rows int64
}

func (r *reader) beginRun() {
	id := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(r.tail.Path), "run-"), ".wandb")
	r.run, r.record, r.step, r.time, r.rows = source.Run{ID: r.tail.ID(), Path: id}, nil, 0, 0, 0
}

func (r *reader) Read(to source.Sink, final bool) (more bool, err error) {
	data, more, err := r.tail.Peek(source.ChunkSize)
	if errors.Is(err, source.ErrRewritten) {
		r.beginRun()
		return true, nil
	}
	used := 0
	if r.tail.Offset == 0 && len(data) >= headerSize {
		if used = headerSize; !bytes.HasPrefix(data, []byte(magic)) {
			err = source.ErrDamaged
		}
	}
	for {
		rest, room := data[used:], blockSize-int((r.tail.Offset+int64(used))%blockSize)
		size, intact := r.takeFragment(to, rest[:min(room, len(rest))], room)
		if !intact {
			err = source.ErrDamaged
		}
		if size > len(rest) {
			break
		}
		used += size
	}
	r.tail.Consume(data[:used])
	switch {
	case err != nil || !final || more:
		return more, err
	case used < len(data) || r.record != nil:
		return false, source.ErrCut
	}
	return false, r.dating.Verdict()
}

// takeFragment returns how far to move on, which is more than data holds if the fragment has yet to arrive.
// room is what is left of the block. After damage, reading goes on with the next block, as W&B's does.
func (r *reader) takeFragment(to source.Sink, data []byte, room int) (size int, intact bool) {
	if room < headerSize {
		return room, true
	}
	if len(data) < headerSize {
		return headerSize, true
	}
	size, kind := headerSize+int(binary.LittleEndian.Uint16(data[4:])), data[headerSize-1]
	if size > len(data) && size <= room {
		return size, true
	}
	if size > room || crc32.ChecksumIEEE(data[headerSize-1:size]) != binary.LittleEndian.Uint32(data) {
		r.record = nil
		return room, false
	}
	fragment := data[headerSize:size]
	intact = (r.record == nil) == (kind == whole || kind == first)
	switch {
	case kind == whole:
		r.record = nil
		r.takeRecord(to, fragment)
	case kind == first:
		r.record = append([]byte{}, fragment...)
	case r.record == nil || len(r.record) > source.MaxRecord:
		r.record, intact = nil, false
	case kind == middle:
		r.record = append(r.record, fragment...)
	case kind == last:
		r.takeRecord(to, append(r.record, fragment...))
		r.record = nil
	}
	return size, intact
}
