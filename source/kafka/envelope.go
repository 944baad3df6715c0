package kafka

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"github.com/shopspring/decimal"

	"millrace/internal/change"
)

var errTruncate = badRecord("the record truncates its table", "empty the target table yourself, then pass the record with a `dirty` section or `millrace position set`")

// object is the members of a JSON object, in order, as parts of its text.
type object []objectMember

type objectMember struct {
	key   string
	value []byte
}

// parseObject returns false for anything but an object.
func parseObject(text []byte) (o object, ok bool) {
	d := jx.DecodeBytes(text)
	err := d.Obj(func(d *jx.Decoder, key string) error {
		value, err := d.Raw()
		o = append(o, objectMember{key, bytes.TrimSpace(value)})
		return err
	})
	return o, err == nil && d.Next() == jx.Invalid
}

// get returns a member's text, or nil if it is absent or null.
func (o object) get(key string) []byte {
	at := slices.IndexFunc(o, func(m objectMember) bool { return m.key == key })
	if at < 0 || string(o[at].value) == "null" {
		return nil
	}
	return o[at].value
}

func (o object) text(key string) string {
	text, _ := jx.DecodeBytes(o.get(key)).Str()
	return text
}

func (o object) encode() []byte {
	var e jx.Encoder
	e.ObjStart()
	for _, m := range o {
		e.FieldStart(m.key)
		e.Raw(m.value)
	}
	e.ObjEnd()
	return e.Bytes()
}

// debeziumFormat reads the JSON converter's envelopes, with or without their schema.
type debeziumFormat struct {
	tables change.Patterns
	// logical is what the last schema said of the row's fields.
	schema  string
	logical map[string]connectField
}

// connectField is a part of a Kafka Connect schema.
type connectField struct {
	Field, Name string
	Parameters  struct{ Scale string }
	Fields      []connectField
}

var errNotDebezium = badRecord("the value is not a Debezium envelope", "check the source's `format`; for records flattened by ExtractNewRecordState it is json")

func (f *debeziumFormat) decode(_ context.Context, value []byte, events []event) ([]event, error) {
	envelope, ok := parseObject(value)
	schema := envelope.get("schema")
	if payload := envelope.get("payload"); ok && payload != nil {
		envelope, ok = parseObject(payload)
	}
	if !ok || !f.learn(schema) {
		return nil, errNotDebezium
	}
	origin, _ := parseObject(envelope.get("source"))
	op := envelope.text("op")
	if op != "" && !f.tables.Selects(change.TableName{Database: cmp.Or(origin.text("schema"), origin.text("db")), Name: origin.text("table")}) {
		return events, nil
	}
	before, after := f.image(envelope.get("before")), f.image(envelope.get("after"))
	switch {
	case (op == "c" || op == "r") && after != nil:
		return append(events, event{op: change.Insert, after: after}), nil
	case op == "u" && after != nil && before != nil:
		return append(events, event{change.Update, false, before, after}), nil
	case op == "u" && after != nil: // PostgreSQL, unless its replica identity is full
		return append(events, event{change.Update, true, after, after}), nil
	case op == "d" && before != nil:
		return append(events, event{op: change.Delete, sparse: true, before: before}), nil
	case op == "t":
		return nil, errTruncate
	case op == "m" || envelope.get("ddl") != nil: // no row: new columns show in the rows
		return events, nil
	}
	return nil, errNotDebezium
}

func (f *debeziumFormat) learn(schema []byte) bool {
	if string(schema) == f.schema {
		return true
	}
	var root connectField
	if schema != nil && json.Unmarshal(schema, &root) != nil {
		return false
	}
	f.schema, f.logical = string(schema), map[string]connectField{}
	for _, part := range root.Fields {
		for _, field := range part.Fields {
			if part.Field == "after" && field.Name != "" {
				f.logical[field.Field] = field
			}
		}
	}
	return true
}

// image spells out the decimals and times that the schema says are encoded.
func (f *debeziumFormat) image(row []byte) []byte {
	if row == nil || len(f.logical) == 0 {
		return row
	}
	members, ok := parseObject(row)
	if !ok {
		return nil
	}
	for i, m := range members {
		if text := f.logical[m.key].spell(m.value); text != "" {
			members[i].value = strconv.AppendQuote(nil, text)
		}
	}
	return members.encode()
}

// spell returns the text of a logical type's value, or "" to leave it as it is.
func (c connectField) spell(value []byte) string {
	const dateTime = "2006-01-02T15:04:05.999999999"
	kind := c.Name[strings.LastIndexByte(c.Name, '.')+1:]
	if kind == "Decimal" {
		encoded, _ := jx.DecodeBytes(value).Str()
		data, err := base64.StdEncoding.DecodeString(encoded)
		scale, scaleErr := strconv.ParseInt(c.Parameters.Scale, 10, 16)
		if err != nil || scaleErr != nil || len(data) == 0 {
			return ""
		}
		unscaled := new(big.Int).SetBytes(data)
		if data[0] >= 0x80 { // two's complement
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
		}
		return decimal.NewFromBigInt(unscaled, int32(-scale)).StringFixed(int32(scale))
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	switch {
	case err != nil:
	case kind == "Date":
		return time.Unix(n*86400, 0).UTC().Format(time.DateOnly)
	case kind == "Timestamp":
		return time.UnixMilli(n).UTC().Format(dateTime)
	case kind == "MicroTimestamp":
		return time.UnixMicro(n).UTC().Format(dateTime)
	case kind == "NanoTimestamp":
		return time.Unix(0, n).UTC().Format(dateTime)
	}
	return ""
}

// canalFormat reads Canal's flat messages, each of which holds a statement's rows.
type canalFormat struct{ tables change.Patterns }

var errNotCanal = badRecord("the value is not a Canal flat message", "set canal.mq.flatMessage = true, or correct the source's `format`")

func (f *canalFormat) decode(_ context.Context, value []byte, events []event) ([]event, error) {
	message, ok := parseObject(value)
	kind := message.text("type")
	switch {
	case !ok || kind == "":
		return nil, errNotCanal
	case !f.tables.Selects(change.TableName{Database: message.text("database"), Name: message.text("table")}):
		return events, nil
	case kind == "TRUNCATE":
		return nil, errTruncate
	case string(message.get("isDdl")) == "true" || kind == "QUERY":
		return events, nil
	}
	rows, old := elements(message.get("data")), elements(message.get("old"))
	if len(rows) == 0 || kind == "UPDATE" && len(old) != len(rows) {
		return nil, errNotCanal
	}
	for i, row := range rows {
		switch kind {
		case "INSERT":
			events = append(events, event{op: change.Insert, after: row})
		case "DELETE":
			events = append(events, event{op: change.Delete, before: row})
		case "UPDATE": // old holds only the columns that changed
			before, rowOK := parseObject(row)
			changed, oldOK := parseObject(old[i])
			if !rowOK || !oldOK {
				return nil, errNotCanal
			}
			for _, was := range changed {
				if at := slices.IndexFunc(before, func(m objectMember) bool { return m.key == was.key }); at >= 0 {
					before[at] = was
				}
			}
			events = append(events, event{op: change.Update, before: before.encode(), after: row})
		default:
			return nil, errNotCanal
		}
	}
	return events, nil
}

// elements takes apart an array that is known to be valid. Anything else has none.
func elements(array []byte) (items [][]byte) {
	_ = jx.DecodeBytes(array).Arr(func(d *jx.Decoder) error {
		item, err := d.Raw()
		items = append(items, item)
		return err
	})
	return items
}
