package lake

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/shopspring/decimal"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Read emits rows of a Parquet file as change.Copy, with their positions as Offset:
// those in wanted, or all for nil. Columns are found by field ID, and are NULL where
// the file lacks them. The batch is valid during the call only.
func Read(ctx context.Context, store Store, f *File, schema *change.Schema, wanted *roaring.Bitmap, emit func(*change.Batch) error) error {
	ranges, err := store.Ranges(ctx, f.Path)
	if err != nil {
		return err
	}
	defer ranges.Close()
	r := &reader{Ranges: ranges, path: f.Path, schema: schema, wanted: wanted, emit: emit}
	if r.file, err = file.NewParquetReader(io.NewSectionReader(r, 0, f.Size)); err != nil {
		return r.explain(err)
	}
	r.findColumns()
	for group, first := 0, int64(0); group < r.file.NumRowGroups(); group++ {
		end := first + r.file.MetaData().RowGroup(group).NumRows()
		if wanted == nil || wanted.IntersectsWithInterval(uint64(first), uint64(end)) {
			if err := r.readGroup(ctx, group, first, end); err != nil {
				return err
			}
		}
		first = end
	}
	return nil
}

type reader struct {
	Ranges
	path   string
	schema *change.Schema
	wanted *roaring.Bitmap
	emit   func(*change.Batch) error

	file           *file.Reader
	leaves, places []int // of the columns that both have, in the file and in the schema
	failure        atomic.Pointer[error]
}

// ReadAt keeps the store's error, which the decoder would flatten to text.
func (r *reader) ReadAt(p []byte, at int64) (int, error) {
	n, err := r.Ranges.ReadAt(p, at)
	if err != nil && n < len(p) {
		r.failure.Store(&err)
	}
	return n, err
}

func (r *reader) explain(err error) error {
	if cause := r.failure.Load(); cause != nil {
		return *cause
	}
	return fault.Fix(fmt.Errorf("%s cannot be read: %w", r.path, err), "rewrite it as Parquet with the table's types, or run `millrace recopy` on its table")
}

func (r *reader) findColumns() {
	held := r.file.MetaData().Schema
	for leaf := range held.NumColumns() {
		node := held.Column(leaf).SchemaNode()
		place := r.schema.FindID(int(node.FieldID()))
		if node.FieldID() < 0 { // a file that was added to its table as it was
			place = r.schema.Find(node.Name())
		}
		if place >= 0 && held.ColumnRoot(leaf) == node {
			r.leaves, r.places = append(r.leaves, leaf), append(r.places, place)
		}
	}
}

func (r *reader) readGroup(ctx context.Context, group int, first, end int64) error {
	step := min(4096, 1+(end-first)*change.BatchBytes/(1+r.file.MetaData().RowGroup(group).TotalByteSize()))
	if len(r.leaves) == 0 {
		for ; first < end; first += step {
			if err := r.emitRows(nil, first, min(step, end-first)); err != nil {
				return err
			}
		}
		return nil
	}
	arrows, err := pqarrow.NewFileReader(r.file, pqarrow.ArrowReadProperties{BatchSize: step}, memory.DefaultAllocator)
	if err != nil {
		return r.explain(err)
	}
	records, err := arrows.GetRecordReader(ctx, r.leaves, []int{group})
	if err != nil {
		return r.explain(err)
	}
	defer records.Release()
	for first < end {
		record, err := records.Read()
		if err != nil {
			return r.explain(err)
		}
		if err := r.emitRows(record.Columns(), first, record.NumRows()); err != nil {
			return err
		}
		first += record.NumRows()
	}
	return ctx.Err()
}

func (r *reader) emitRows(columns []arrow.Array, first, count int64) error {
	batch := change.NewBatch()
	defer batch.Release()
	batch.Changes = slices.Grow(batch.Changes, int(count))
	for at := first; at < first+count; at++ {
		if r.wanted != nil && !r.wanted.Contains(uint32(at)) {
			continue
		}
		row := batch.NewRow(len(r.schema.Columns))
		for i, values := range columns {
			column := &r.schema.Columns[r.places[i]]
			var known bool
			if row[r.places[i]], known = valueAt(column, values, int(at-first)); !known {
				return r.explain(fmt.Errorf("its column %q holds a %s", column.Name, values.DataType()))
			}
		}
		batch.Changes = append(batch.Changes, change.Change{Op: change.Copy, Schema: r.schema, After: row, Offset: at})
	}
	if len(batch.Changes) == 0 {
		return nil
	}
	return r.emit(batch)
}

// valueAt returns a stored value, and whether the array can be read as the column.
func valueAt(c *change.Column, values arrow.Array, i int) (change.Value, bool) {
	if values.IsNull(i) {
		return change.Null, true
	}
	whole := c.Type == change.Int || c.Type == change.Long
	switch a := values.(type) {
	case *array.Int64:
		return change.IntValue(a.Value(i)), whole
	case *array.Int32:
		return change.IntValue(int64(a.Value(i))), whole
	case array.StringLike:
		return change.TextValue(a.Value(i)), c.Type == change.String || c.Type == change.Bytes
	case array.BinaryLike:
		data, ok := a.(interface{ Value(int) []byte })
		if !ok {
			return change.Null, false
		}
		return change.BytesValue(data.Value(i)), c.Type == change.String || c.Type == change.Bytes
	case *array.Int16:
		return change.IntValue(int64(a.Value(i))), whole
	case *array.Int8:
		return change.IntValue(int64(a.Value(i))), whole
	case *array.Boolean:
		return change.BoolValue(a.Value(i)), c.Type == change.Boolean
	case *array.Float32:
		return change.FloatValue(float64(a.Value(i))), c.Type == change.Float || c.Type == change.Double
	case *array.Float64:
		return change.FloatValue(a.Value(i)), c.Type == change.Double
	case *array.Decimal128:
		return change.TextValue(decimal.NewFromBigInt(a.Value(i).BigInt(), -int32(c.Scale)).StringFixed(int32(c.Scale))), c.Type == change.Decimal
	case *array.Date32:
		return change.CalendarOf(a.Value(i).ToTime()).Value(), c.Type == change.Date
	case *array.Timestamp:
		kind, _ := a.DataType().(*arrow.TimestampType)
		micros := int64(a.Value(i))
		if kind.Unit != arrow.Microsecond {
			micros = a.Value(i).ToTime(kind.Unit).UnixMicro()
		}
		if c.Type == change.Timestamp {
			return change.IntValue(micros), true
		}
		return change.CalendarOf(time.UnixMicro(micros).UTC()).Value(), c.Type == change.DateTime
	}
	return change.Null, false
}
