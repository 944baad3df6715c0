package verify

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"

	"millrace/internal/change"
	"millrace/internal/charset"
	"millrace/internal/fault"
	"millrace/internal/route"
)

// table is one target table during a pass.
type table struct {
	Result
	number int
	schema *change.Schema
	flag   string
	seed   maphash.Seed

	// altered says that a DDL came after the target's checkpoint.
	altered      bool
	firstCascade string
	cascades     map[string]bool

	// zeroIsNull says that the target has no zero dates, as a lake does not.
	zeroIsNull bool
	readers    map[*change.Schema]*rowReader
	key, text  []byte
}

func newTable(number int, mirror route.Mirror, seed maphash.Seed) *table {
	return &table{
		Result: Result{Table: mirror.Schema.Table, Sources: mirror.Sources, Exempt: mirror.Exempt},
		number: number, schema: mirror.Schema, flag: mirror.DeletedFlag, seed: seed,
		cascades: map[string]bool{}, readers: map[*change.Schema]*rowReader{},
	}
}

// rowReader finds the compared columns in the rows of one schema.
type rowReader struct {
	schema   *change.Schema
	places   []int
	decoders []func(dst, src []byte) ([]byte, error)
	flag     int
}

func (t *table) readerFor(schema *change.Schema) (*rowReader, error) {
	if r := t.readers[schema]; r != nil {
		return r, nil
	}
	r := &rowReader{schema: schema, flag: schema.Find(t.flag)}
	for _, column := range t.schema.Columns {
		at := schema.Find(column.Name)
		if at < 0 {
			return nil, fault.Fix(fmt.Errorf("the target table %s has no column %s", t.Table, column.Name), "run `millrace recopy` on %s", t.Sources[0])
		}
		var decode func(dst, src []byte) ([]byte, error)
		if encoding := schema.Columns[at].Encoding; encoding != "" {
			decode, _ = charset.Decoder(encoding) // without one, the bytes are compared
		}
		r.places, r.decoders = append(r.places, at), append(r.decoders, decode)
	}
	t.readers[schema] = r
	return r, nil
}

func (t *table) addTarget(l *ledger, batch *change.Batch) error {
	for _, c := range batch.Changes {
		r, err := t.readerFor(c.Schema)
		if err != nil {
			return err
		}
		if t.zeroIsNull = c.Schema.SQL == nil; r.flag < 0 || c.After[r.flag].Int() == 0 {
			t.Rows++
			t.add(l, r, inTarget, c.After)
		}
	}
	return l.err
}

func (t *table) addSource(l *ledger, c *change.Change) error {
	r, err := t.readerFor(c.Schema)
	switch {
	case err != nil: // a DDL of another shard has changed the rows
		t.altered = true
	case c.Op == change.Copy:
		t.add(l, r, inSource, c.After)
	case len(t.schema.Key) > 0:
		t.add(l, r, inFlight, c.Before)
		t.add(l, r, inFlight, c.After)
	default: // the event brings the target's rows up to the source's
		t.add(l, r, inSource, c.Before)
		t.add(l, r, inTarget, c.After)
	}
	return l.err
}

// add enters a row under its key, or under its digest if the table has none.
func (t *table) add(l *ledger, r *rowReader, side side, row change.Row) {
	if row == nil {
		return
	}
	t.text = t.text[:0]
	for i := range r.places {
		start := len(t.text)
		t.text = t.appendCanonical(t.text, r, i, row)
		t.text = binary.AppendUvarint(t.text, uint64(len(t.text)-start))
	}
	digest := maphash.Bytes(t.seed, t.text)
	if t.key = t.key[:0]; len(t.schema.Key) == 0 {
		t.key = binary.LittleEndian.AppendUint64(t.key, digest)
	}
	for _, i := range t.schema.Key {
		t.text = t.appendCanonical(t.text[:0], r, i, row)
		t.key = append(binary.AppendUvarint(t.key, uint64(len(t.text))), t.text...)
	}
	l.add(entry{side, t.number, t.key, digest})
}

// appendCanonical spells a value alike for every type that a sink may hold it in.
// NULL is nothing, and all else starts with a mark.
func (t *table) appendCanonical(dst []byte, r *rowReader, i int, row change.Row) []byte {
	value, column, defined := row[r.places[i]], &r.schema.Columns[r.places[i]], t.schema.Columns[i].Type
	zeroDate := (column.Type == change.Date || column.Type == change.DateTime) && value.Int() == 0 || column.Type == change.Timestamp && value.Int() == change.ZeroTimestamp
	if value.IsNull() || zeroDate && t.zeroIsNull {
		return dst
	}
	dst = append(dst, '=')
	start := len(dst)
	switch {
	case value.Kind() == change.KindFloat:
		return strconv.AppendFloat(dst, value.Float()+0, 'g', -1, 64)
	case r.decoders[i] != nil:
		if decoded, err := r.decoders[i](dst, value.Bytes()); err == nil {
			return decoded
		}
	case defined == change.JSON:
		return appendCanonicalJSON(dst, value.Bytes())
	}
	dst = column.AppendText(dst, value)
	if hasFraction := defined == change.Decimal || defined >= change.DateTime && defined <= change.Time; hasFraction && bytes.IndexByte(dst[start:], '.') >= 0 {
		dst = bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
	}
	return dst
}

// appendCanonicalJSON drops the spelling that servers differ in: spaces, the order
// of keys, escapes and the form of fractions.
func appendCanonicalJSON(dst, text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var document any
	if decoder.Decode(&document) != nil {
		return append(dst, text...)
	}
	canonical, _ := json.Marshal(canonicalNumbers(document)) // what was decoded can be encoded
	return append(dst, canonical...)
}

func canonicalNumbers(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			node[key] = canonicalNumbers(value)
		}
	case []any:
		for i, value := range node {
			node[i] = canonicalNumbers(value)
		}
	case json.Number:
		if f, err := node.Float64(); err == nil && strings.ContainsAny(node.String(), ".eE") {
			return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
		}
	}
	return node
}

// describe spells a key that add made: "id=7, name=a".
func (t *table) describe(key []byte) string {
	var parts []string
	for _, i := range t.schema.Key {
		length, width := binary.Uvarint(key)
		text, column := bytes.TrimPrefix(key[width:width+int(length)], []byte("=")), t.schema.Columns[i]
		if key = key[width+int(length):]; column.Type == change.Bytes {
			text = hex.AppendEncode([]byte("0x"), text)
		}
		parts = append(parts, column.Name+"="+string(text))
	}
	return strings.Join(parts, ", ")
}
