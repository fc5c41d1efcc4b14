package sourcetest

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message encodes a protobuf message from pairs of a field's number and its value.
func Message(pairs ...any) (message []byte) {
	for i := 0; i < len(pairs); i += 2 {
		number := protowire.Number(pairs[i].(int))
		switch value := pairs[i+1].(type) {
		case int:
			message = protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), uint64(value))
		case float32:
			message = protowire.AppendFixed32(protowire.AppendTag(message, number, protowire.Fixed32Type), math.Float32bits(value))
		case float64:
			message = protowire.AppendFixed64(protowire.AppendTag(message, number, protowire.Fixed64Type), math.Float64bits(value))
		case string:
			message = protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), value)
		default:
			message = protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value.([]byte))
		}
	}
	return message
}

// EventFile frames TensorBoard's events, after the one that says when the file was opened.
func EventFile(opened float64, events ...[]byte) (file []byte) {
	checked := func(data []byte) []byte {
		return binary.LittleEndian.AppendUint32(data, bits.RotateLeft32(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), -15)+0xa282ead8)
	}
	for _, event := range append([][]byte{Message(1, opened, 3, "brain.Event:2")}, events...) {
		file = append(append(file, checked(binary.LittleEndian.AppendUint64(nil, uint64(len(event))))...), checked(event[:len(event):len(event)])...)
	}
	return file
}

// Event is TensorBoard's, with one value whose other fields are given as to Message.
func Event(time float64, step int, tag string, fields ...any) []byte {
	return Message(1, time, 2, step, 5, Message(1, Message(append([]any{1, tag}, fields...)...)))
}

// Scalar is an Event as torch's add_scalar writes it.
func Scalar(time float64, step int, tag string, value float32) []byte {
	return Event(time, step, tag, 2, value)
}
