package tensorboard

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Field numbers, from TensorBoard's event.proto, summary.proto, tensor.proto and the hparams plugin's plugin_data.proto.
const (
	eventWallTime, eventStep, eventFileVersion, eventSummary       = 1, 2, 3, 5
	summaryValue                                                   = 1
	valueTag, valueSimple, valueImage, valueTensor, valueMetadata  = 1, 2, 4, 8, 9
	imageEncoded                                                   = 4
	metadataPlugin, pluginName, pluginContent                      = 1, 1, 2
	tensorType, tensorShape, tensorContent, tensorStrings          = 1, 2, 4, 8
	tensorFloats, tensorDoubles, tensorInts, tensorLongs           = 5, 6, 7, 10
	shapeDimension, dimensionSize                                  = 2, 1
	hparamsSessionStart, hparamsSessionEnd, sessionHyperparameters = 3, 4, 1
	entryKey, entryValue                                           = 1, 2
	kindNumber, kindString, kindBool                               = 2, 3, 4
)

// Types of a tensor, from types.proto.
const typeFloat, typeDouble, typeInt32, typeInt64 = 1, 2, 3, 9

func (r *reader) takeEvent(to source.Sink, event []byte) {
	var point store.Point
	var summary []byte
	opens := false
	for field := range source.Fields(event) {
		switch field.Number {
		case eventWallTime:
			point.Time = source.Seconds(field.Double())
		case eventStep:
			point.Step = int64(field.Bits)
		case eventFileVersion:
			opens = true
		case eventSummary:
			summary = field.Bytes
		}
	}
	if opens {
		// TensorFlow gives only the second, so the file may have been opened at any time up to its end.
		if r.run.Opened = point.Time; point.Time != 0 && point.Time.Time().Nanosecond() == 0 {
			r.run.Opened = point.Time.Add(time.Second - time.Microsecond)
		}
	}
	if summary == nil || !r.dating.Owns(r.run.Opened, point.Time) {
		return
	}
	for field := range source.Fields(summary) {
		if field.Number == summaryValue {
			r.takeValue(to, field.Bytes, point)
		}
	}
}

func (r *reader) takeValue(to source.Sink, value []byte, point store.Point) {
	var tag, plugin []byte
	var content source.Field
	for field := range source.Fields(value) {
		switch field.Number {
		case valueTag:
			tag = field.Bytes
		case valueMetadata:
			plugin = source.Find(field.Bytes, metadataPlugin).Bytes
		case valueSimple, valueImage, valueTensor:
			content = field
		}
	}
	switch name := string(source.Find(plugin, pluginName).Bytes); {
	case name == "hparams":
		r.takeSession(to, source.Find(plugin, pluginContent).Bytes)
	case content.Number == valueSimple:
		r.takeScalar(to, tag, content.Float(), point)
	case content.Number == valueImage:
		r.takeImage(to, tag, source.Find(content.Bytes, imageEncoded).Bytes, point)
	case name == "images":
		// The first two strings are the width and the height.
		strings := stringsOf(content.Bytes)
		for _, encoded := range strings[min(2, len(strings)):] {
			r.takeImage(to, tag, encoded, point)
		}
	case name == "text" && string(tag) == "args/text_summary":
		// This is where Transformers' Trainer puts its arguments.
		if text := source.Find(content.Bytes, tensorStrings).Bytes; bytes.HasPrefix(text, []byte("{")) {
			source.JSONHyperparameters(to, r.run, "", text)
		}
	case name == "scalars" || name == "": // some writers name the plugin only with a tag's first value
		if number, ok := numberOf(content.Bytes); ok {
			r.takeScalar(to, tag, number, point)
		}
	}
}

func (r *reader) takeScalar(to source.Sink, tag []byte, value float64, point store.Point) {
	// Lightning logs this by itself, to make TensorBoard show the hyperparameters.
	if string(tag) == "hp_metric" && value == -1 && point.Step == 0 {
		return
	}
	point.Value, r.hasScalars = store.Value(value), true
	to.Scalar(r.run, tag, point)
}

func (r *reader) takeImage(to source.Sink, tag, encoded []byte, point store.Point) {
	if len(encoded) == 0 {
		return
	}
	// Any place in the chunk that has these bytes will do.
	start := r.tail.Offset + int64(bytes.Index(r.chunk, encoded))
	extent := store.Extent{File: r.tail.Path, Start: start, Size: int64(len(encoded)), Checksum: crc32.ChecksumIEEE(encoded)}
	to.Image(r.run, store.Image{Name: string(tag), Step: point.Step, Time: point.Time, Extent: extent})
}

func (r *reader) takeSession(to source.Sink, data []byte) {
	for entry := range source.Fields(source.Find(data, hparamsSessionStart).Bytes) {
		if entry.Number != sessionHyperparameters {
			continue
		}
		name := string(source.Find(entry.Bytes, entryKey).Bytes)
		for kind := range source.Fields(source.Find(entry.Bytes, entryValue).Bytes) {
			switch kind.Number {
			case kindNumber:
				to.Hyperparameter(r.run, name, store.Value(kind.Double()).String())
			case kindString:
				to.Hyperparameter(r.run, name, string(kind.Bytes))
			case kindBool:
				to.Hyperparameter(r.run, name, strconv.FormatBool(kind.Bits != 0))
			}
		}
	}
	// add_hparams puts a run's final values in a folder inside the run's own.
	if source.Find(data, hparamsSessionEnd).Number != 0 && !r.hasScalars {
		siblings, _ := os.ReadDir(filepath.Dir(r.run.Path)) // what cannot be listed is no run
		r.run.Summary = slices.ContainsFunc(siblings, func(entry os.DirEntry) bool { return isEventFile(entry.Name()) })
	}
}

func stringsOf(tensor []byte) (strings [][]byte) {
	for field := range source.Fields(tensor) {
		if field.Number == tensorStrings {
			strings = append(strings, field.Bytes)
		}
	}
	return strings
}

// numberOf returns the value of a tensor that holds one number.
func numberOf(tensor []byte) (float64, bool) {
	for dimension := range source.Fields(source.Find(tensor, tensorShape).Bytes) {
		if dimension.Number == shapeDimension && source.Find(dimension.Bytes, dimensionSize).Bits != 1 {
			return 0, false
		}
	}
	raw := source.Find(tensor, tensorContent).Bytes
	switch source.Find(tensor, tensorType).Bits {
	case typeFloat:
		bits, ok := bitsOf(raw, source.Find(tensor, tensorFloats), 4, false)
		return float64(math.Float32frombits(uint32(bits))), ok
	case typeDouble:
		bits, ok := bitsOf(raw, source.Find(tensor, tensorDoubles), 8, false)
		return math.Float64frombits(bits), ok
	case typeInt32:
		bits, ok := bitsOf(raw, source.Find(tensor, tensorInts), 4, true)
		return float64(int32(bits)), ok
	case typeInt64:
		bits, ok := bitsOf(raw, source.Find(tensor, tensorLongs), 8, true)
		return float64(int64(bits)), ok
	}
	return 0, false
}

// bitsOf takes a number of this size from a tensor's raw content, or else from its list of that type, packed or not.
func bitsOf(raw []byte, list source.Field, size int, varint bool) (uint64, bool) {
	switch {
	case len(raw) > 0:
	case list.Type != protowire.BytesType:
		return list.Bits, list.Number != 0
	case varint:
		bits, length := protowire.ConsumeVarint(list.Bytes)
		return bits, length > 0
	default:
		raw = list.Bytes
	}
	var word [8]byte
	copy(word[:], raw)
	return binary.LittleEndian.Uint64(word[:]), len(raw) == size
}
