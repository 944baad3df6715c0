package rows

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/mysqlrow"
)

// The types of MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// jsonDepth is above the 100 levels that MySQL allows.
const jsonDepth = 200

// jsonWriter spells binary JSON exactly as the server does, so that a document
// reads the same by copy and by binlog.
type jsonWriter struct {
	text []byte
	// values counts down from the most that the input can hold. Offsets that point
	// at one value many times would otherwise take forever.
	values  int
	damaged bool
}

func appendJSON(dst, data []byte) ([]byte, error) {
	if len(data) == 0 { // what a lax session stores in a NOT NULL column
		return append(dst, "null"...), nil
	}
	w := jsonWriter{text: dst, values: len(data)}
	if w.value(data[0], data[1:], 0); w.damaged {
		return nil, ErrDamaged
	}
	return w.text, nil
}

func (w *jsonWriter) value(kind byte, data []byte, depth int) {
	if w.values--; w.values < 0 || depth > jsonDepth {
		w.damaged = true
		return
	}
	in := input{data: data}
	switch kind {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		w.container(kind, &in, depth)
	case jsonLiteral:
		w.text = append(w.text, [...]string{"null", "true", "false"}[in.length(1)%3]...)
	case jsonInt16, jsonInt32, jsonInt64:
		width := 2 << ((kind - jsonInt16) / 2)
		w.text = strconv.AppendInt(w.text, int64(in.littleEndian(width)<<(64-8*width))>>(64-8*width), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		w.text = strconv.AppendUint(w.text, in.littleEndian(2<<((kind-jsonUint16)/2)), 10)
	case jsonDouble:
		w.text = mysqlrow.AppendJSONDouble(w.text, math.Float64frombits(in.littleEndian(8)))
	case jsonString:
		w.text = appendJSONString(w.text, in.take(in.varint()))
	case jsonOpaque:
		sqlType := byte(in.length(1))
		w.opaque(sqlType, input{data: in.take(in.varint())})
	default:
		w.damaged = true
	}
	w.damaged = w.damaged || in.short
}

// container reads a count and a size, the entries of the keys and of the values,
// and then what those point to. Values that fit an entry are in it.
func (w *jsonWriter) container(kind byte, in *input, depth int) {
	data, width, brackets := in.data, 2<<(kind&1), "{}"
	count := in.length(width)
	in.take(width)
	var keys input
	if kind <= jsonLargeObject {
		keys.data = in.take(count * (width + 2))
	} else {
		brackets = "[]"
	}
	from := func(offset int) []byte { return data[min(offset, len(data)):] }
	w.text = append(w.text, brackets[0])
	for i := 0; i < count && !w.damaged && !in.short; i++ {
		if i > 0 {
			w.text = append(w.text, ", "...)
		}
		if kind <= jsonLargeObject {
			key := input{data: from(keys.length(width))}
			w.text = append(appendJSONString(w.text, key.take(keys.length(2))), ": "...)
			w.damaged = key.short
		}
		element, entry := byte(in.length(1)), input{data: in.take(width)}
		if inlined := element >= jsonLiteral && (element <= jsonUint16 || width == 4 && element <= jsonUint32); !inlined {
			entry.data = from(entry.length(width))
		}
		w.value(element, entry.data, depth+1)
	}
	w.text = append(w.text, brackets[1])
}

// opaque spells a value of a SQL type that JSON lacks.
func (w *jsonWriter) opaque(sqlType byte, in input) {
	quoted := func(t change.Type, packed int64) {
		column := change.Column{Type: t, Scale: 6}
		w.text = append(column.AppendText(append(w.text, '"'), change.IntValue(packed)), '"')
	}
	switch sqlType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		precision, scale := in.length(1), in.length(1)
		w.text = appendDecimal(w.text, &in, precision, scale)
	case mysql.MYSQL_TYPE_DATE:
		quoted(change.Date, int64(in.littleEndian(8)))
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		quoted(change.DateTime, int64(in.littleEndian(8)))
	case mysql.MYSQL_TYPE_TIME:
		quoted(change.Time, unpackTime(int64(in.littleEndian(8))))
	case mysql.MYSQL_TYPE_VAR_STRING:
		w.text = appendJSONString(w.text, in.data)
	default:
		const lineLength = 76
		lines := slices.Collect(slices.Chunk(base64.StdEncoding.AppendEncode(nil, in.data), lineLength))
		w.text = appendJSONString(w.text, fmt.Appendf(nil, "base64:type%d:%s", sqlType, bytes.Join(lines, []byte("\n"))))
	}
	w.damaged = w.damaged || in.short
}

func (in *input) varint() int {
	n, width := binary.Uvarint(in.data)
	if width <= 0 || n > math.MaxInt32 {
		in.short = true
		return 0
	}
	in.take(width)
	return int(n)
}

var jsonEscapes = [...]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		if dst, start = append(dst, text[start:i]...), i+1; jsonEscapes[c] != 0 {
			dst = append(dst, '\\', jsonEscapes[c])
		} else {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(append(dst, text[start:]...), '"')
}
