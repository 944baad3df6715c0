// Package change is the model that every source, processor and sink shares:
// values, rows, schemas, changes and the batches that own their memory.
package change

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// Kind is how a Value is stored. The column's Type says what it means.
type Kind uint8

// The kinds of Value.
const (
	KindNull Kind = iota
	KindInt
	KindUint
	KindFloat
	KindBytes
)

// Value is one cell, in two words and with no allocation of its own. The zero
// Value is NULL. Compare values with Equal.
type Value struct {
	_ [0]func() // == would compare addresses

	// data is nil for NULL, an element of tags for a number or for empty bytes,
	// and otherwise the first byte.
	data *byte
	word uint64 // the number's bits, or the length of the bytes
}

var tags [KindBytes + 1]byte

// Null is the NULL of every type.
var Null Value

// IntValue holds a signed integer.
func IntValue(n int64) Value { return Value{data: &tags[KindInt], word: uint64(n)} }

// UintValue holds an unsigned integer.
func UintValue(n uint64) Value { return Value{data: &tags[KindUint], word: n} }

// FloatValue holds a float. A float32 widens to it exactly.
func FloatValue(f float64) Value { return Value{data: &tags[KindFloat], word: math.Float64bits(f)} }

// BoolValue holds a boolean as the integer 0 or 1.
func BoolValue(b bool) Value {
	if b {
		return IntValue(1)
	}
	return IntValue(0)
}

// BytesValue points at b, which must not change while the value is in use.
func BytesValue(b []byte) Value {
	if len(b) == 0 {
		return Value{data: &tags[KindBytes]}
	}
	return Value{data: &b[0], word: uint64(len(b))}
}

// TextValue points at s.
func TextValue(s string) Value { return BytesValue(unsafe.Slice(unsafe.StringData(s), len(s))) }

// Kind reports how v is stored.
func (v Value) Kind() Kind {
	switch v.data {
	case nil:
		return KindNull
	case &tags[KindInt]:
		return KindInt
	case &tags[KindUint]:
		return KindUint
	case &tags[KindFloat]:
		return KindFloat
	}
	return KindBytes
}

// IsNull reports whether v is NULL.
func (v Value) IsNull() bool { return v.data == nil }

// Int returns a KindInt value.
func (v Value) Int() int64 { return int64(v.word) }

// Uint returns a KindUint value.
func (v Value) Uint() uint64 { return v.word }

// Float returns a KindFloat value.
func (v Value) Float() float64 { return math.Float64frombits(v.word) }

// Bytes returns a KindBytes value, and nil for any other. The bytes are
// read-only and live as long as their batch.
func (v Value) Bytes() []byte {
	if v.Kind() != KindBytes {
		return nil
	}
	return unsafe.Slice(v.data, v.word)
}

// Text is Bytes as a string, without a copy: clone it to keep it past its batch.
func (v Value) Text() string {
	b := v.Bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Equal reports whether two values have the same kind and the same bits.
func (v Value) Equal(w Value) bool {
	if v.word != w.word {
		return false
	}
	return v.data == w.data || v.Kind() == KindBytes && w.Kind() == KindBytes && v.Text() == w.Text()
}

// Row holds one Value for each column of its schema.
type Row []Value

// AppendKey appends an encoding of the given columns that is equal for two rows
// exactly when those values are. Integers sort by value and bytes bytewise.
func (r Row) AppendKey(dst []byte, columns []int) []byte {
	for _, column := range columns {
		v := r[column]
		kind := v.Kind()
		dst = append(dst, byte(kind))
		switch kind {
		case KindNull:
		case KindBytes:
			for _, c := range v.Bytes() {
				if dst = append(dst, c); c == 0 {
					dst = append(dst, 1)
				}
			}
			dst = append(dst, 0, 0)
		case KindInt:
			dst = binary.BigEndian.AppendUint64(dst, v.word^1<<63)
		case KindUint, KindFloat:
			dst = binary.BigEndian.AppendUint64(dst, v.word)
		}
	}
	return dst
}
