package rows

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"millrace/internal/change"
)

var errNoLabel = errors.New("the value has no label in the definition")

func (c *column) value(batch *change.Batch, in *input) (change.Value, error) {
	switch c.kind {
	case mysql.MYSQL_TYPE_TINY:
		return c.integer(in, 1), nil
	case mysql.MYSQL_TYPE_SHORT:
		return c.integer(in, 2), nil
	case mysql.MYSQL_TYPE_INT24:
		return c.integer(in, 3), nil
	case mysql.MYSQL_TYPE_LONG:
		return c.integer(in, 4), nil
	case mysql.MYSQL_TYPE_LONGLONG:
		return c.integer(in, 8), nil
	case mysql.MYSQL_TYPE_BIT:
		return change.UintValue(in.bigEndian(c.size)), nil
	case mysql.MYSQL_TYPE_FLOAT:
		return c.defined.FloatValue(float64(math.Float32frombits(uint32(in.littleEndian(4))))), nil
	case mysql.MYSQL_TYPE_DOUBLE:
		return c.defined.FloatValue(math.Float64frombits(in.littleEndian(8))), nil
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		var text [80]byte
		return batch.CopyBytes(appendDecimal(text[:0], in, c.size, c.scale)), nil
	case mysql.MYSQL_TYPE_ENUM:
		return c.enum(in.length(c.size))
	case mysql.MYSQL_TYPE_SET:
		return c.set(batch, in.littleEndian(c.size))
	case mysql.MYSQL_TYPE_STRING:
		return c.fixed(batch, in.take(in.length(c.lengthWidth()))), nil
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING:
		return batch.CopyBytes(in.take(in.length(c.lengthWidth()))), nil
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		return batch.CopyBytes(in.take(in.length(c.size))), nil
	case typeCompressedVarchar:
		return inflate(batch, in.take(in.length(c.lengthWidth())))
	case typeCompressedBlob:
		return inflate(batch, in.take(in.length(c.size)))
	case mysql.MYSQL_TYPE_JSON:
		var small [512]byte
		text, err := appendJSON(small[:0], in.take(in.length(c.size)))
		return batch.CopyBytes(text), err
	}
	return c.temporal(in)
}

func (c *column) lengthWidth() int {
	if c.size > math.MaxUint8 {
		return 2
	}
	return 1
}

func (c *column) integer(in *input, width int) change.Value {
	n, unused := in.littleEndian(width), 64-8*width
	switch {
	case !c.defined.SQL.Unsigned:
		return change.IntValue(int64(n<<unused) >> unused)
	case width == 8:
		return change.UintValue(n)
	}
	return change.IntValue(int64(n))
}

func (c *column) enum(number int) (change.Value, error) {
	switch {
	case number == 0:
		return change.NoLabel, nil
	case number > len(c.defined.SQL.Labels):
		return change.Null, errNoLabel
	}
	return change.TextValue(c.defined.SQL.Labels[number-1]), nil
}

func (c *column) set(batch *change.Batch, members uint64) (change.Value, error) {
	if members>>len(c.defined.SQL.Labels) != 0 {
		return change.Null, errNoLabel
	}
	var small [256]byte
	text := small[:0]
	for i, label := range c.defined.SQL.Labels {
		if members>>i&1 != 0 {
			if len(text) > 0 {
				text = append(text, ',')
			}
			text = append(text, label...)
		}
	}
	return batch.CopyBytes(text), nil
}

// fixed restores a value of fixed length, which is logged without its padding.
func (c *column) fixed(batch *change.Batch, data []byte) change.Value {
	if c.defined.SQL.Type == "char" {
		return batch.CopyBytes(data)
	}
	padded := batch.Alloc(max(c.size, len(data)))
	clear(padded[copy(padded, data):])
	switch address, _ := netip.AddrFromSlice(padded); c.defined.SQL.Type {
	case "uuid":
		id, _ := uuid.FromBytes(padded)
		return batch.CopyBytes([]byte(id.String()))
	case "inet4", "inet6":
		return batch.CopyBytes(address.AppendTo(nil))
	}
	return change.BytesValue(padded)
}

// inflate reads a value of a MariaDB COMPRESSED column. Its first byte is 0 if the
// rest is plain, and else gives the form and the width of the plain length.
func inflate(batch *change.Batch, data []byte) (change.Value, error) {
	in := input{data: data}
	header := in.length(1)
	if header == 0 {
		return batch.CopyBytes(in.data), nil
	}
	const headerless, mostGrowth = 8, 1032 // deflate's own limit
	size := in.bigEndian(header & 7)
	if in.short || size > uint64(len(data))*mostGrowth {
		return change.Null, ErrDamaged
	}
	var plain io.Reader = flate.NewReader(bytes.NewReader(in.data))
	var err error
	if header&headerless == 0 {
		plain, err = zlib.NewReader(bytes.NewReader(in.data))
	}
	value := batch.Alloc(int(size))
	if err == nil {
		_, err = io.ReadFull(plain, value)
	}
	if err != nil {
		return change.Null, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return change.BytesValue(value), nil
}

// digitBytes gives the bytes that up to nine decimal digits are stored in.
var digitBytes = [10]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// appendDecimal reads groups of nine digits, big-endian. The first bit is set for
// a positive number, and a negative one has every bit inverted.
func appendDecimal(dst []byte, in *input, precision, scale int) []byte {
	if len(in.data) == 0 || precision < max(scale, 1) {
		in.short = true
		return dst
	}
	var invert uint64
	if in.data[0]&0x80 == 0 {
		dst, invert = append(dst, '-'), math.MaxUint64
	}
	first := true
	group := func(digits int) {
		if digits > 0 {
			bits := 8 * digitBytes[digits]
			n := (in.bigEndian(digitBytes[digits]) ^ invert) & (1<<bits - 1)
			if first {
				n, first = n^1<<(bits-1), false
			}
			dst = change.AppendDigits(dst, int(n), digits)
		}
	}
	start, whole := len(dst), precision-scale
	group(whole % 9)
	for range whole / 9 {
		group(9)
	}
	if dst = append(dst[:start], bytes.TrimLeft(dst[start:], "0")...); len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for range scale / 9 {
		group(9)
	}
	group(scale % 9)
	return dst
}
