package source

import (
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field is one field of a protobuf message. A number of any width is in Bits, and all else in Bytes.
type Field struct {
	Number protowire.Number
	Type   protowire.Type
	Bits   uint64
	Bytes  []byte
}

// Double is the value of a field of that type.
func (f Field) Double() float64 { return math.Float64frombits(f.Bits) }

// Float is the value of a field of that type.
func (f Field) Float() float64 { return float64(math.Float32frombits(uint32(f.Bits))) }

// Fields yields a protobuf message's fields, up to the first that is malformed.
func Fields(message []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for rest := message; len(rest) > 0; {
			var field Field
			if field, rest = firstField(rest); field.Number == 0 || !yield(field) {
				return
			}
		}
	}
}

func firstField(message []byte) (field Field, rest []byte) {
	var length int
	if field.Number, field.Type, length = protowire.ConsumeTag(message); length < 0 {
		return Field{}, nil
	}
	switch rest = message[length:]; field.Type {
	case protowire.VarintType:
		field.Bits, length = protowire.ConsumeVarint(rest)
	case protowire.Fixed64Type:
		field.Bits, length = protowire.ConsumeFixed64(rest)
	case protowire.Fixed32Type:
		var bits uint32
		bits, length = protowire.ConsumeFixed32(rest)
		field.Bits = uint64(bits)
	case protowire.BytesType:
		field.Bytes, length = protowire.ConsumeBytes(rest)
	default:
		length = -1
	}
	if length < 0 {
		return Field{}, nil
	}
	return field, rest[length:]
}

// Find returns the first field at a path of field numbers, or the zero Field.
func Find(message []byte, path ...protowire.Number) (found Field) {
	for _, number := range path {
		found = Field{}
		for field := range Fields(message) {
			if field.Number == number {
				found = field
				break
			}
		}
		message = found.Bytes
	}
	return found
}
