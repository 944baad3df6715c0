package kafka

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Field is a part of a record that can be a column.
type Field int

const (
	valueField Field = iota
	keyField
	partitionField
	offsetField
	timestampField
	headersField
	topicField
)

var (
	fieldNames = []string{"__value__", "__key__", "__partition__", "__offset__", "__timestamp__", "__headers__", "__topic__"}
	fieldTypes = []change.Type{change.String, change.String, change.Int, change.Long, change.Timestamp, change.JSON, change.String}
)

// UnmarshalText reads a field's name.
func (f *Field) UnmarshalText(text []byte) error {
	if *f = Field(slices.Index(fieldNames, string(text))); *f < 0 {
		return fault.Fix(fmt.Errorf("unknown field %q", text), "did you mean %q? The fields are %s",
			fault.Nearest(string(text), fieldNames), strings.Join(fieldNames, ", "))
	}
	return nil
}

func (f Field) column(config *Config) change.Column {
	c := change.Column{ID: int(f) + 1, Name: fieldNames[f], Type: fieldTypes[f], Nullable: f != partitionField && f != offsetField}
	if f == valueField && config.ValueType == "bytes" || f == keyField && config.KeyType == "bytes" {
		c.Type = change.Bytes
	}
	if f == timestampField {
		c.Scale = 3
	}
	return c
}

func (f Field) value(batch *change.Batch, record *kgo.Record) change.Value {
	switch {
	case f == topicField:
		return change.TextValue(record.Topic)
	case f == keyField && record.Key != nil:
		return batch.CopyBytes(record.Key)
	case f == partitionField:
		return change.IntValue(int64(record.Partition))
	case f == offsetField:
		return change.IntValue(record.Offset)
	case f == timestampField && record.Timestamp.UnixMilli() >= 0:
		return change.IntValue(record.Timestamp.UnixMicro())
	case f == headersField:
		return batch.CopyBytes(encodeHeaders(record.Headers))
	}
	return change.Null
}

// encodeHeaders returns a JSON list, because headers are ordered and keys repeat.
func encodeHeaders(headers []kgo.RecordHeader) []byte {
	var e jx.Encoder
	e.ArrStart()
	for _, header := range headers {
		e.ObjStart()
		e.FieldStart("key")
		e.Str(header.Key)
		if utf8.Valid(header.Value) {
			if e.FieldStart("value"); header.Value == nil {
				e.Null()
			} else {
				e.ByteStr(header.Value)
			}
		} else {
			e.FieldStart("base64")
			e.Base64(header.Value)
		}
		e.ObjEnd()
	}
	e.ArrEnd()
	return e.Bytes()
}
