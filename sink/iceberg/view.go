package iceberg

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/shopspring/decimal"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
)

// View implements sink.Sink.
func (s *Sink) View(ctx context.Context) (sink.View, error) {
	c, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	return view{s, c}, nil
}

type view struct {
	sink    *Sink
	catalog *catalog
}

func (v view) State() checkpoint.State { return v.catalog.state.State }
func (view) Close()                    {}

func (v view) Scan(ctx context.Context, name change.TableName, emit func(*change.Batch) error) error {
	c := v.catalog
	if name != c.name && name != (change.TableName{Name: c.name.Name}) {
		return fault.Invalid(fault.Fix(fmt.Errorf("the pipeline writes no table %s", name), "its table is %s", c.name))
	}
	if c.metadata == nil {
		return v.sink.notWritten()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, records, err := c.open(c.metadata).Scan(table.WithMaxConcurrency(1)).ToArrowRecords(ctx)
	if err != nil {
		return fmt.Errorf("table %s: %w", c.name, err)
	}
	schema := &change.Schema{Table: c.name}
	for _, field := range c.metadata.CurrentSchema().Fields() {
		schema.Columns = append(schema.Columns, columnOf(field))
	}
	for record, err := range records {
		if err != nil {
			return fmt.Errorf("table %s: %w", c.name, err)
		}
		batch := change.NewBatch()
		for i := range int(record.NumRows()) {
			row := batch.NewRow(len(schema.Columns))
			for j := range row {
				row[j] = valueAt(&schema.Columns[j], record.Column(j), i)
			}
			batch.Changes = append(batch.Changes, change.Change{Op: change.Copy, Schema: schema, After: row})
		}
		err = emit(batch)
		batch.Release()
		record.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// columnOf describes a field. One of a type that we do not write reads as text.
func columnOf(field iceberg.NestedField) change.Column {
	c := change.Column{ID: field.ID, Name: field.Name, Type: change.String, Nullable: !field.Required}
	for kind, t := range plainTypes {
		if t.Equals(field.Type) {
			c.Type = kind
		}
	}
	if d, ok := field.Type.(iceberg.DecimalType); ok {
		c.Type, c.Precision, c.Scale = change.Decimal, d.Precision(), d.Scale()
	} else if c.Type == change.DateTime || c.Type == change.Timestamp {
		c.Scale = 6
	}
	return c
}

func valueAt(c *change.Column, values arrow.Array, i int) change.Value {
	if values.IsNull(i) {
		return change.Null
	}
	switch a := values.(type) {
	case *array.Boolean:
		return change.BoolValue(a.Value(i))
	case *array.Int32:
		return change.IntValue(int64(a.Value(i)))
	case *array.Int64:
		return change.IntValue(a.Value(i))
	case *array.Float32:
		return change.FloatValue(float64(a.Value(i)))
	case *array.Float64:
		return change.FloatValue(a.Value(i))
	case *array.Decimal128:
		return change.TextValue(decimal.NewFromBigInt(a.Value(i).BigInt(), -int32(c.Scale)).StringFixed(int32(c.Scale)))
	case *array.Date32:
		return change.CalendarOf(a.Value(i).ToTime()).Value()
	case *array.Binary:
		return change.BytesValue(a.Value(i))
	case *array.Timestamp:
		if micros := int64(a.Value(i)); c.Type == change.Timestamp {
			return change.IntValue(micros)
		} else if c.Type == change.DateTime {
			return change.CalendarOf(time.UnixMicro(micros).UTC()).Value()
		}
	}
	return change.TextValue(values.ValueStr(i))
}
