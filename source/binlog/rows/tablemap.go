// Package rows decodes the row images of binlog events straight into the change
// model. go-mysql's decoder boxes every cell and loses several forms: all but the
// first partial JSON update, signedness, and the padding of BINARY.
package rows

import (
	"bytes"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
)

// The types of MariaDB's COMPRESSED columns.
const (
	typeCompressedBlob    = 140
	typeCompressedVarchar = 141
)

// ErrDamaged means that an event does not have the form that its header promises.
var ErrDamaged = errors.New("the event is cut short or damaged")

// TableMap is a table map event: how the next row events lay a table out.
type TableMap struct {
	Table   change.TableName
	columns []logged
	// optional is the metadata after the columns.
	optional []byte
}

// logged is a column as the binlog describes it.
type logged struct {
	kind byte
	// size is the longest value in bytes, the width of its length or of the value
	// itself, or a decimal's precision; scale counts fraction digits.
	size, scale int
}

// TableID reads the ID that starts a table map or a row event.
func TableID(body []byte) uint64 { return mysql.FixedLengthInt(body[:min(len(body), 6)]) }

// ParseTableMap reads an event's body, which it keeps.
func ParseTableMap(body []byte) (*TableMap, error) {
	in := input{data: body}
	in.take(8)
	m := &TableMap{}
	for _, name := range []*string{&m.Table.Database, &m.Table.Name} {
		*name = string(in.take(in.length(1)))
		in.take(1)
	}
	kinds := in.take(in.packed())
	meta := input{data: in.take(in.packed())}
	in.take((len(kinds) + 7) / 8)
	for _, kind := range kinds {
		m.columns = append(m.columns, parseColumn(kind, &meta))
	}
	if m.optional = in.data; in.short || meta.short {
		return nil, ErrDamaged
	}
	return m, nil
}

func parseColumn(kind byte, meta *input) logged {
	c := logged{kind: kind}
	switch kind {
	case mysql.MYSQL_TYPE_STRING: // also ENUM and SET, with two bits of the length hidden in the type
		hidden, low := meta.length(1), meta.length(1)
		c.kind, c.size = byte(hidden|0x30), low|(hidden&0x30^0x30)<<4
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		c.size, c.scale = meta.length(1), meta.length(1)
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, typeCompressedVarchar:
		c.size = meta.length(2)
	case mysql.MYSQL_TYPE_BIT:
		bits, whole := meta.length(1), meta.length(1)
		c.size = whole + (bits+7)/8
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_VECTOR, typeCompressedBlob,
		mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		c.size = meta.length(1)
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		c.scale = meta.length(1)
	}
	return c
}

// NamesHiddenKey reports whether the metadata names the row ID that Alibaba's
// servers add to a table without a key.
func (m *TableMap) NamesHiddenKey() bool {
	return bytes.Contains(m.optional, []byte("__#alibaba_rds_row_id#__"))
}

// input reads from an event. Past the end it gives zeros and sets short, so that
// callers check once.
type input struct {
	data  []byte
	short bool
}

func (in *input) take(n int) []byte {
	if uint(n) > uint(len(in.data)) {
		in.data, in.short = nil, true
		return nil
	}
	taken := in.data[:n]
	in.data = in.data[n:]
	return taken
}

func (in *input) littleEndian(n int) (v uint64) {
	for i, b := range in.take(n) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

func (in *input) bigEndian(n int) (v uint64) {
	for _, b := range in.take(n) {
		v = v<<8 | uint64(b)
	}
	return v
}

func (in *input) length(n int) int { return int(in.littleEndian(n)) }

// packed reads the protocol's length-encoded integer.
func (in *input) packed() int {
	switch first := in.length(1); first {
	case 0xfc:
		return in.length(2)
	case 0xfd:
		return in.length(3)
	case 0xfe:
		return in.length(8)
	default:
		return first
	}
}

func bit(bitmap []byte, i int) bool { return i/8 < len(bitmap) && bitmap[i/8]>>(i%8)&1 != 0 }
