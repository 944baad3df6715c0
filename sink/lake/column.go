package lake

import (
	"math"
	"math/big"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"millrace/internal/change"
)

// MaxPrecision is the most digits of a lake's decimal. Longer ones are text.
const MaxPrecision = 38

// Micros returns a Timestamp, or a DateTime as if in UTC, in microseconds since 1970.
func Micros(t change.Type, v change.Value) int64 {
	if t == change.Timestamp {
		return v.Int()
	}
	at, _ := v.Calendar().Time()
	return at.UnixMicro()
}

// Days returns a Date in days since 1970.
func Days(v change.Value) int32 { return int32(Micros(change.Date, v) / 86400e6) }

// Unscaled returns a Decimal's digits as an integer.
func Unscaled(v change.Value) *big.Int {
	n, _ := new(big.Int).SetString(strings.Replace(v.Text(), ".", "", 1), 10)
	return n
}

// decimalWidth returns the fewest bytes that hold a sign and so many digits.
func decimalWidth(precision int) int {
	return int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}

// node describes a stored column, whose ID is its field ID.
func node(c *change.Column) (schema.Node, error) {
	physical, width := parquet.Types.ByteArray, -1
	var logical schema.LogicalType = schema.NoLogicalType{}
	switch c.Type {
	case change.Boolean:
		physical = parquet.Types.Boolean
	case change.Int:
		physical = parquet.Types.Int32
	case change.Long:
		physical = parquet.Types.Int64
	case change.Float:
		physical = parquet.Types.Float
	case change.Double:
		physical = parquet.Types.Double
	case change.Date:
		physical, logical = parquet.Types.Int32, schema.DateLogicalType{}
	case change.DateTime, change.Timestamp:
		physical, logical = parquet.Types.Int64, schema.NewTimestampLogicalType(c.Type == change.Timestamp, schema.TimeUnitMicros)
	case change.Decimal:
		physical, width = parquet.Types.FixedLenByteArray, decimalWidth(c.Precision)
		logical = schema.NewDecimalLogicalType(int32(c.Precision), int32(c.Scale))
	case change.String:
		logical = schema.StringLogicalType{}
	}
	repetition := parquet.Repetitions.Required
	if c.Nullable {
		repetition = parquet.Repetitions.Optional
	}
	return schema.NewPrimitiveNodeLogical(c.Name, repetition, logical, physical, width, int32(c.ID))
}

// vector is one column's values, waiting to be encoded. It holds no pointers for
// the collector to follow.
type vector struct {
	levels []int16  // for each row: 0 for NULL, else 1
	words  []uint64 // for each value: its bits, or where it ends in data
	data   []byte
}

// add copies the rows' values of one column, and returns the bytes that they take.
func (vec *vector) add(c *change.Column, at int, rows []change.Row) int {
	before := len(vec.data)
	bytes := hasBytes(c)
	for _, row := range rows {
		switch v := row[at]; {
		case v.IsNull():
			vec.levels = append(vec.levels, 0)
			continue
		case bytes:
			vec.data = append(vec.data, v.Bytes()...)
			vec.words = append(vec.words, uint64(len(vec.data)))
		default:
			vec.words = append(vec.words, v.Uint())
		}
		vec.levels = append(vec.levels, 1)
	}
	return len(vec.data) - before + len(rows)*(2+8)
}

func hasBytes(c *change.Column) bool {
	return c.Type == change.String || c.Type == change.Bytes || c.Type == change.Decimal
}

func (vec *vector) reset() { *vec = vector{vec.levels[:0], vec.words[:0], vec.data[:0]} }

func (vec *vector) bytes(i int) []byte {
	start := uint64(0)
	if i > 0 {
		start = vec.words[i-1]
	}
	return vec.data[start:vec.words[i]:vec.words[i]]
}

// repeats reports whether the first values repeat enough to pay for a dictionary.
func (vec *vector) repeats(c *change.Column) bool {
	if c.Type == change.Boolean || c.Type == change.Float || c.Type == change.Double {
		return false // a dictionary would take -0 for 0
	}
	sample := min(len(vec.words), 8192)
	numbers, texts := map[uint64]bool{}, map[string]bool{}
	for i := range sample {
		if hasBytes(c) {
			texts[change.BytesValue(vec.bytes(i)).Text()] = true
		} else {
			numbers[vec.words[i]] = true
		}
	}
	return 2*(len(numbers)+len(texts)) < sample
}

// encode writes the values to their column of a row group.
func (vec *vector) encode(c *change.Column, to file.ColumnChunkWriter) error {
	word := func(i int) change.Value { return change.UintValue(vec.words[i]) }
	switch w := to.(type) {
	case *file.BooleanColumnChunkWriter:
		return inSlices(vec, w.WriteBatch, func(i int) bool { return vec.words[i] != 0 })
	case *file.Int32ColumnChunkWriter:
		if c.Type == change.Date {
			return inSlices(vec, w.WriteBatch, func(i int) int32 { return Days(word(i)) })
		}
		return inSlices(vec, w.WriteBatch, func(i int) int32 { return int32(vec.words[i]) })
	case *file.Int64ColumnChunkWriter:
		if c.Type == change.DateTime {
			return inSlices(vec, w.WriteBatch, func(i int) int64 { return Micros(c.Type, word(i)) })
		}
		return inSlices(vec, w.WriteBatch, func(i int) int64 { return int64(vec.words[i]) })
	case *file.Float32ColumnChunkWriter:
		return inSlices(vec, w.WriteBatch, func(i int) float32 { return float32(word(i).Float()) })
	case *file.Float64ColumnChunkWriter:
		return inSlices(vec, w.WriteBatch, func(i int) float64 { return word(i).Float() })
	case *file.FixedLenByteArrayColumnChunkWriter:
		width := decimalWidth(c.Precision)
		modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*width)) // for two's complement
		return inSlices(vec, w.WriteBatch, func(i int) parquet.FixedLenByteArray {
			n := Unscaled(change.BytesValue(vec.bytes(i)))
			return n.Mod(n, modulus).FillBytes(make([]byte, width))
		})
	default:
		text, _ := to.(*file.ByteArrayColumnChunkWriter)
		return inSlices(vec, text.WriteBatch, func(i int) parquet.ByteArray { return vec.bytes(i) })
	}
}

// inSlices converts and writes a few values at a time, while they are in the cache.
func inSlices[T any](vec *vector, write func(values []T, levels, repetitions []int16) (int64, error), value func(int) T) error {
	const rows = 1024
	values, next := make([]T, 0, min(rows, len(vec.words))), 0
	for start := 0; start < len(vec.levels); start += rows {
		levels := vec.levels[start:min(start+rows, len(vec.levels))]
		values = values[:0]
		for _, level := range levels {
			if level != 0 {
				values = append(values, value(next))
				next++
			}
		}
		if _, err := write(values, levels, nil); err != nil {
			return err
		}
	}
	return nil
}
