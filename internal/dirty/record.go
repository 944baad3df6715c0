package dirty

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Record is a change that was set aside, as the source gave it.
type Record struct {
	ID, Stream, Reason string
	Change             change.Change
}

// format is the version of a document.
const format = 1

// document is a Record as it is stored.
type document struct {
	Format   int            `json:"format"`
	ID       string         `json:"id"`
	Pipeline string         `json:"pipeline"`
	Stream   string         `json:"stream"`
	Offset   int64          `json:"offset"`
	Time     int64          `json:"time"`
	Reason   string         `json:"reason"`
	Op       string         `json:"op"`
	Sparse   bool           `json:"sparse,omitempty"`
	Part     uint16         `json:"part,omitempty"`
	Before   []*cell        `json:"before,omitempty"`
	After    []*cell        `json:"after,omitempty"`
	Schema   *change.Schema `json:"schema"`
}

// cell is a value: text, or base64 where that is not UTF-8. Of a number or a time,
// the text is for people and the bits are what is read back. NULL is nil.
type cell struct {
	Text   *string     `json:"text,omitempty"`
	Base64 []byte      `json:"base64,omitempty"`
	Kind   change.Kind `json:"kind,omitempty"`
	Bits   uint64      `json:"bits,omitempty,string"`
}

func documentOf(pipeline, stream string, rejected change.Rejected) document {
	c := rejected.Change
	return document{format, "", pipeline, stream, c.Offset, c.Time, rejected.Reason.Error(), c.Op.String(), c.Sparse, c.Part, cells(c.Schema, c.Before), cells(c.Schema, c.After), c.Schema}
}

func cells(schema *change.Schema, row change.Row) []*cell {
	out := make([]*cell, len(row))
	for i, v := range row {
		if v.IsNull() {
			continue
		}
		if text := schema.Columns[i].AppendText(nil, v); !utf8.Valid(text) {
			out[i] = &cell{Base64: text}
		} else if out[i] = (&cell{Text: new(string(text))}); v.Kind() != change.KindBytes {
			out[i].Kind, out[i].Bits = v.Kind(), v.Uint()
		}
	}
	return out
}

// identity is the same each time that the source gives the record.
func (d document) identity() string {
	d.Format, d.Reason, d.Schema = 0, "", &change.Schema{Table: d.Schema.Table}
	if d.Op == change.Copy.String() { // a second copy reads it at another position
		d.Stream, d.Offset, d.Time = "", 0, 0
	}
	text, _ := json.Marshal(d) // plain structs always encode
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

// The decoder's own errors quote the document.
var errDamaged = errors.New("it is damaged, or was written by a later version")

func parseRecord(id string, text []byte) (r Record, pipeline string, err error) {
	var d document
	if json.Unmarshal(text, &d) != nil || d.Format > format || d.Schema == nil {
		return r, "", fault.Fix(fmt.Errorf("the dirty record %.40q: %w", id, errDamaged), "restore or remove it")
	}
	c := change.Change{Sparse: d.Sparse, Part: d.Part, Schema: d.Schema, Before: rowOf(d.Before), After: rowOf(d.After), Offset: d.Offset, Time: d.Time}
	for op := change.Insert; op <= change.Cascade; op++ {
		if op.String() == d.Op {
			c.Op = op
		}
	}
	if columns := len(d.Schema.Columns); c.Op == 0 || len(c.Image()) != columns || c.Before != nil && len(c.Before) != columns {
		return r, "", fault.Fix(fmt.Errorf("the dirty record %.40q: %w", id, errDamaged), "restore or remove it")
	}
	return Record{id, d.Stream, d.Reason, c}, d.Pipeline, nil
}

func rowOf(cells []*cell) (row change.Row) {
	for _, c := range cells {
		var v change.Value
		switch {
		case c == nil:
		case c.Kind == change.KindInt:
			v = change.IntValue(int64(c.Bits))
		case c.Kind == change.KindUint:
			v = change.UintValue(c.Bits)
		case c.Kind == change.KindFloat:
			v = change.FloatValue(math.Float64frombits(c.Bits))
		case c.Text != nil:
			v = change.TextValue(*c.Text)
		default:
			v = change.BytesValue(c.Base64)
		}
		row = append(row, v)
	}
	return row
}
