package iceberg

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// Partition is an item of `partition_by`: city, day(ts) or "bucket(16, id)".
type Partition struct {
	column, suffix string
	transform      iceberg.Transform
}

var partitionCall = regexp.MustCompile(`^(?i)(?:(year|month|day|hour)s? *\(|(bucket|truncate) *\( *([1-9]\d{0,8}) *,) *([^()]+?) *\)$`)

// UnmarshalText reads a column's name, or a transform of it.
func (p *Partition) UnmarshalText(text []byte) (err error) {
	*p = Partition{column: string(text), transform: iceberg.IdentityTransform{}}
	match := partitionCall.FindStringSubmatch(p.column)
	if match == nil && strings.ContainsAny(p.column, "()") {
		return fault.Fix(fmt.Errorf("%q is not a partition", text),
			`write a column, or year(c), month(c), day(c), hour(c), "bucket(16, c)" or "truncate(4, c)"; those with a comma need their quotes`)
	}
	if match != nil {
		name := strings.ToLower(match[1] + match[2])
		p.column, p.suffix = match[4], "_"+name+match[3]
		if match[3] != "" {
			name += "[" + match[3] + "]"
		}
		p.transform, err = iceberg.ParseTransform(name)
	}
	return err
}

// partitionSpec builds a spec. Fields that the table had before keep their IDs.
func partitionSpec(by []Partition, schema *iceberg.Schema, current table.Metadata) (iceberg.PartitionSpec, error) {
	var fields, known []iceberg.PartitionField
	lastID := iceberg.PartitionDataIDStart - 1
	if current != nil {
		for _, spec := range current.PartitionSpecs() {
			for _, field := range spec.Fields() {
				known, lastID = append(known, field), max(lastID, field.FieldID)
			}
		}
	}
	for _, p := range by {
		at := findField(schema, p.column)
		if at < 0 {
			return iceberg.PartitionSpec{}, fault.Invalid(fault.Fix(fmt.Errorf("partition_by: there is no field %q", p.column), "name a field that the processors put out"))
		}
		column := schema.Field(at)
		if !p.transform.CanTransform(column.Type) {
			return iceberg.PartitionSpec{}, fault.Invalid(fault.Fix(fmt.Errorf("partition_by: %s does not apply to %q, a %s", p.transform, p.column, column.Type), "choose another field or transform"))
		}
		field := iceberg.PartitionField{SourceIDs: []int{column.ID}, Name: column.Name + p.suffix, Transform: p.transform, FieldID: lastID + 1}
		if old := slices.IndexFunc(known, func(f iceberg.PartitionField) bool {
			return f.SourceID() == column.ID && f.Transform.Equals(p.transform)
		}); old >= 0 {
			field = known[old]
		}
		fields, lastID = append(fields, field), max(lastID, field.FieldID)
	}
	return iceberg.NewPartitionSpec(fields...), nil
}

// covers reports whether a schema has every column that a spec is computed from.
func covers(schema *iceberg.Schema, spec iceberg.PartitionSpec) bool {
	for _, field := range spec.Fields() {
		if _, there := schema.FindFieldByID(field.SourceID()); !there {
			return false
		}
	}
	return true
}

// partitionsOf describes a spec in the names that its columns will have. A field
// whose column is not among them is left out.
func partitionsOf(spec iceberg.PartitionSpec, names map[int]string) (by []Partition) {
	for _, field := range spec.Fields() {
		if name, stays := names[field.SourceID()]; stays {
			suffix := "_" + strings.NewReplacer("[", "", "]", "").Replace(field.Transform.String())
			by = append(by, Partition{name, strings.TrimPrefix(suffix, "_identity"), field.Transform})
		}
	}
	return by
}

// partitioner finds the partitions of rows.
type partitioner struct {
	spec   iceberg.PartitionSpec
	fields []partitionField
	// values holds each partition's values by field ID, as the library takes them.
	values map[string]map[int]any

	coarse     change.Row
	all        []int
	key, prior []byte
	partition  string // of the row whose key is prior
}

type partitionField struct {
	iceberg.PartitionField
	column *change.Column
	at     int  // its place in a row
	hourly bool // the result depends on a timestamp's hour alone
}

func newPartitioner(spec iceberg.PartitionSpec, columns []change.Column, by []Partition) (*partitioner, error) {
	p := &partitioner{spec: spec, values: map[string]map[int]any{}, coarse: make(change.Row, spec.NumFields())}
	for i, field := range spec.Fields() {
		at := slices.IndexFunc(columns, func(c change.Column) bool { return c.ID == field.SourceID() })
		if _, unknown := field.Transform.(iceberg.UnknownTransform); at < 0 || unknown {
			return nil, fault.Fix(fmt.Errorf("its partition field %q cannot be computed from the stream", field.Name), "keep the field that it comes from")
		}
		_, byTime := field.Transform.(iceberg.TimeTransform)
		p.fields, p.all = append(p.fields, partitionField{field, &columns[at], at, byTime && columns[at].Type == change.Timestamp}), append(p.all, i)
	}
	p.partition = partitionName(spec.ID(), nil)
	same := func(want Partition, have partitionField) bool {
		// A partition field keeps its name when its column is renamed.
		return (strings.EqualFold(want.column, have.column.Name) || want.column+want.suffix == have.Name) && want.transform.Equals(have.Transform)
	}
	if len(by) > 0 && !slices.EqualFunc(by, p.fields, same) {
		return nil, fault.Fix(fmt.Errorf("it is partitioned by %s, not as `partition_by` says", strings.Join(strings.Fields(spec.String()), " ")),
			"remove `partition_by` to follow the table, %s", redefine)
	}
	return p, nil
}

// of names a row's partition. Neighbouring rows mostly share one, so it runs the
// transforms, which allocate, only when their inputs differ from the last row's.
func (p *partitioner) of(row change.Row) string {
	if len(p.fields) == 0 {
		return p.partition
	}
	for i := range p.fields {
		v := row[p.fields[i].at]
		if p.fields[i].hourly && v.Int() > 0 {
			v = change.UintValue(v.Uint() / 3600e6)
		}
		p.coarse[i] = v
	}
	if p.key = p.coarse.AppendKey(p.key[:0], p.all); bytes.Equal(p.key, p.prior) {
		return p.partition
	}
	p.key, p.prior = p.prior, p.key
	values := make(map[int]any, len(p.fields))
	for _, field := range p.fields {
		if result := field.Transform.Apply(literal(field.column, row[field.at])); result.Valid {
			values[field.FieldID] = result.Val.Any()
		}
	}
	name := partitionName(p.spec.ID(), values)
	p.values[name], p.partition = values, name
	return name
}

// forget drops the partitions of a finished commit.
func (p *partitioner) forget() {
	clear(p.values)
	p.prior = nil
}

func literal(c *change.Column, v change.Value) iceberg.Optional[iceberg.Literal] {
	var l iceberg.Literal
	switch {
	case v.IsNull():
	case c.Type == change.Boolean:
		l = iceberg.BoolLiteral(v.Int() != 0)
	case c.Type == change.Int:
		l = iceberg.Int32Literal(v.Int())
	case c.Type == change.Long:
		l = iceberg.Int64Literal(v.Int())
	case c.Type == change.Float:
		l = iceberg.Float32Literal(v.Float())
	case c.Type == change.Double:
		l = iceberg.Float64Literal(v.Float())
	case c.Type == change.Decimal:
		l = iceberg.DecimalLiteral{Val: decimal128.FromBigInt(lake.Unscaled(v)), Scale: c.Scale}
	case c.Type == change.Date:
		l = iceberg.DateLiteral(lake.Days(v))
	case c.Type == change.String:
		l = iceberg.StringLiteral(v.Bytes())
	case c.Type == change.Bytes:
		l = iceberg.BinaryLiteral(append([]byte{}, v.Bytes()...))
	default:
		l = iceberg.TimestampLiteral(lake.Micros(c.Type, v))
	}
	return iceberg.Optional[iceberg.Literal]{Val: l, Valid: l != nil}
}
