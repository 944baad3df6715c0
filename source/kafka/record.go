package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// maxRecordBytes is far above what brokers accept unless they are told to.
const maxRecordBytes = 32 << 20

var (
	errNotText  = errors.New("the value is not UTF-8 text")
	errTooLarge = badRecord("the record is larger than 32 MiB", "have the producer split it")
)

// unreadable is the error of one record that is not in the source's format.
type unreadable struct{ error }

func badRecord(problem, fix string) error {
	return unreadable{fault.Fix(errors.New(problem), "%s", fix)}
}

// event is one change that a record stands for. Its images become __value__.
type event struct {
	op            change.Op
	sparse        bool
	before, after []byte
}

// format reads the values of records, from one goroutine.
type format interface {
	// decode appends a value's events, which are valid until the next call.
	decode(ctx context.Context, value []byte, events []event) ([]event, error)
}

// converter turns records into changes.
type converter struct {
	*Source
	format     format // nil for values that pass as they are
	events     []event
	tombstones int // skipped so far
}

func (s *Source) newConverter() *converter {
	c := &converter{Source: s}
	switch s.config.Format {
	case "csv":
		c.format = &csvFormat{CSV: s.config.CSV}
	case "avro":
		c.format = &avroFormat{registry: s.config.Registry}
	case "debezium":
		c.format = &debeziumFormat{tables: s.config.Tables}
	case "canal":
		c.format = &canalFormat{tables: s.config.Tables}
	}
	return c
}

// add copies a record into the batch, as its changes or as rejected.
func (c *converter) add(ctx context.Context, batch *change.Batch, record *kgo.Record) error {
	whole := len(batch.Changes)
	err := c.decode(ctx, record)
	for i := 0; err == nil && i < len(c.events); i++ {
		e := &c.events[i]
		out := change.Change{Op: e.op, Sparse: e.sparse, Schema: c.schema, Offset: record.Offset, Time: record.Timestamp.UnixMicro()}
		if e.op != change.Insert {
			out.Before, err = c.row(batch, record, e.before)
		}
		if e.op != change.Delete && err == nil {
			out.After, err = c.row(batch, record, e.after)
		}
		batch.Changes = append(batch.Changes, out)
	}
	if err == nil || !errors.As(err, new(unreadable)) {
		return err
	}
	batch.Changes = batch.Changes[:whole]
	raw := change.Change{Op: change.Insert, Schema: c.raw, After: batch.NewRow(len(fieldNames)), Offset: record.Offset, Time: record.Timestamp.UnixMicro()}
	for field := range Field(len(fieldNames)) {
		raw.After[field] = field.value(batch, record)
	}
	if record.Value != nil {
		raw.After[valueField] = batch.CopyBytes(record.Value)
	}
	batch.Rejected = append(batch.Rejected, change.Rejected{Change: raw, Reason: err})
	return nil
}

func (c *converter) decode(ctx context.Context, record *kgo.Record) (err error) {
	switch c.events = c.events[:0]; {
	case len(record.Key)+len(record.Value) > maxRecordBytes:
		return errTooLarge
	case record.Value == nil:
		return c.tombstone(ctx, record.Key)
	case c.format == nil:
		c.events = append(c.events, event{op: change.Insert, after: record.Value})
		return nil
	}
	c.events, err = c.format.decode(ctx, record.Value, c.events)
	return err
}

// tombstone deletes by the record's key. If that is a document it stands in for the
// value, so that the processors find the key's fields where they always do.
func (c *converter) tombstone(ctx context.Context, key []byte) error {
	if c.config.isEnvelope() { // it follows a delete
		return nil
	}
	if !c.config.Keyed || c.config.Tombstones == "skip" {
		c.tombstones++
		return nil
	}
	if c.config.Format == "avro" && isFramed(key) {
		events, err := c.format.decode(ctx, key, nil)
		if err != nil {
			return err
		}
		key = events[0].after
	}
	if jx.DecodeBytes(key).Next() != jx.Object {
		key = nil
	}
	c.events = append(c.events, event{op: change.Delete, sparse: true, before: key})
	return nil
}

func (c *converter) row(batch *change.Batch, record *kgo.Record, value []byte) (change.Row, error) {
	row := batch.NewRow(len(c.config.Fields))
	for i, field := range c.config.Fields {
		if field != valueField {
			row[i] = field.value(batch, record)
		} else if value != nil {
			row[i] = batch.CopyBytes(value)
		}
		if column := &c.schema.Columns[i]; column.Type != change.Bytes && !utf8.Valid(row[i].Bytes()) {
			return nil, unreadable{fault.Fix(fmt.Errorf("field %q: %w", column.Name, errNotText),
				"correct the producer, or the source's `format`; for binary data set `value_type` or `key_type` to bytes")}
		}
	}
	return row, nil
}

// rawName is the first column of a record that could not be read. The other fields
// follow it in their order.
const rawName = "__raw__"

func rawSchema(table change.TableName) *change.Schema {
	schema := &change.Schema{Table: table}
	for field := range Field(len(fieldNames)) {
		schema.Columns = append(schema.Columns, field.column(&Config{KeyType: "bytes", ValueType: "bytes"}))
	}
	schema.Columns[valueField].Name = rawName
	return schema
}

// Revive implements source.Log.
func (s *Source) Revive(ctx context.Context, c change.Change, into *change.Batch) error {
	if c.Schema.Columns[0].Name != rawName {
		if describe(c.Schema) != describe(s.schema) {
			into.Rejected = append(into.Rejected, change.Rejected{Change: c, Reason: badRecord("the record was read with other `fields`", "restore them")})
		} else {
			c.Schema = s.schema
			into.Changes = append(into.Changes, c)
		}
		return nil
	}
	raw := c.After
	record := &kgo.Record{
		Value: raw[valueField].Bytes(), Key: raw[keyField].Bytes(), Topic: raw[topicField].Text(),
		Partition: int32(raw[partitionField].Int()), Offset: c.Offset, Timestamp: time.UnixMicro(c.Time),
	}
	var headers []struct {
		Key    string
		Value  *string
		Base64 []byte
	}
	if json.Unmarshal(raw[headersField].Bytes(), &headers) != nil {
		return fault.Fix(fmt.Errorf("the headers of the dirty record at offset %d are damaged", c.Offset), "restore or remove it")
	}
	for _, header := range headers {
		if header.Value != nil {
			header.Base64 = []byte(*header.Value)
		}
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Key, Value: header.Base64})
	}
	if s.reviver == nil {
		s.reviver = s.newConverter()
	}
	return s.reviver.add(ctx, into, record)
}

// describe lists a schema's columns with their types.
func describe(schema *change.Schema) string {
	var columns []string
	for _, column := range schema.Columns {
		columns = append(columns, column.Name+" "+column.Type.String())
	}
	return strings.Join(columns, ", ")
}
