// Package tensorboard reads TensorBoard's event files, as torch, tensorboardX, Lightning, Keras,
// TensorFlow and Transformers write them: scalars, hyperparameters and images.
package tensorboard

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"path/filepath"
	"strings"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Format goes by the same part of a file's name as TensorBoard does.
var Format = source.Format{
	Logger:  "tensorboard",
	Matches: isEventFile,
	Open: func(path string, since store.Time) source.Reader {
		r := &reader{tail: source.Tail{Path: path}, dating: source.Dating{Since: since}, table: crc32.MakeTable(crc32.Castagnoli)}
		r.beginRun()
		return r
	},
	HasImages: true,
}

func isEventFile(path string) bool {
	return strings.Contains(path, "tfevents.") && strings.Contains(filepath.Base(path), ".tfevents.")
}

// A record is its length in 8 bytes, that length's checksum in 4, an event, and the event's checksum in 4.
const headerSize, footerSize = 12, 4

type reader struct {
	tail   source.Tail
	dating source.Dating
	table  *crc32.Table
	run    source.Run
	// wanted is the size of the next record, where that is more than a chunk.
	wanted int
	// hasScalars is set once the file has given one.
	hasScalars bool
	// chunk is what is being read, which begins at the tail's offset.
	chunk []byte
}

func (r *reader) beginRun() {
	r.run, r.hasScalars = source.Run{ID: r.tail.ID(), Path: filepath.Dir(r.tail.Path)}, false
}

func (r *reader) checks(data, checksum []byte) bool {
	return bits.RotateLeft32(crc32.Checksum(data, r.table), -15)+0xa282ead8 == binary.LittleEndian.Uint32(checksum)
}

func (r *reader) Read(to source.Sink, final bool) (more bool, err error) {
	r.chunk, more, err = r.tail.Peek(max(source.ChunkSize, r.wanted))
	defer func() { r.chunk = nil }()
	if errors.Is(err, source.ErrRewritten) {
		r.beginRun()
		return true, nil
	}
	rest, atEnd := r.chunk, final && !more
	for r.wanted = 0; len(rest) >= headerSize && r.wanted == 0; {
		length := binary.LittleEndian.Uint64(rest)
		end := headerSize + int(min(length, source.MaxRecord))
		framed := length <= source.MaxRecord && r.checks(rest[:8], rest[8:])
		// After damage, the next whole record may begin at any byte.
		switch arrived := end+footerSize <= len(rest); {
		case framed && arrived && r.checks(rest[headerSize:end], rest[end:]):
			r.takeEvent(to, rest[headerSize:end])
			rest = rest[end+footerSize:]
		case framed && !arrived && !atEnd:
			r.wanted = end + footerSize
		case framed && !arrived:
			rest, err = rest[1:], source.ErrCut
		default:
			if rest = rest[1:]; err == nil {
				err = source.ErrDamaged
			}
		}
	}
	r.tail.Consume(r.chunk[:len(r.chunk)-len(rest)])
	switch {
	case err != nil || !atEnd:
		return more, err
	case len(rest) > 0:
		return false, source.ErrCut
	}
	return false, r.dating.Verdict()
}
