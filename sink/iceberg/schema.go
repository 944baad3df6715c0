package iceberg

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

var plainTypes = map[change.Type]iceberg.Type{
	change.Boolean: iceberg.PrimitiveTypes.Bool, change.Int: iceberg.PrimitiveTypes.Int32, change.Long: iceberg.PrimitiveTypes.Int64,
	change.Float: iceberg.PrimitiveTypes.Float32, change.Double: iceberg.PrimitiveTypes.Float64,
	change.String: iceberg.PrimitiveTypes.String, change.Bytes: iceberg.PrimitiveTypes.Binary, change.Date: iceberg.PrimitiveTypes.Date,
	change.DateTime: iceberg.PrimitiveTypes.Timestamp, change.Timestamp: iceberg.PrimitiveTypes.TimestampTz,
}

// stored returns a column with the type that its values have in a lake.
func stored(c change.Column) change.Column {
	if c.Type == change.JSON || c.Type == change.Decimal && c.Precision > lake.MaxPrecision {
		c.Type = change.String
	}
	return c
}

// typeOf returns a stored column's type, or nil if it has none.
func typeOf(c change.Column) iceberg.Type {
	if c.Type == change.Decimal {
		return iceberg.DecimalTypeOf(c.Precision, c.Scale)
	}
	return plainTypes[c.Type]
}

// widen returns a stored column with a field's type, and whether that holds its values.
func widen(c change.Column, field iceberg.NestedField) (change.Column, bool) {
	switch decimal, isDecimal := field.Type.(iceberg.DecimalType); {
	case isDecimal && c.Type == change.Decimal:
		c.Precision = max(c.Precision, decimal.Precision())
	case c.Type == change.Int && field.Type.Equals(plainTypes[change.Long]):
		c.Type = change.Long
	case c.Type == change.Float && field.Type.Equals(plainTypes[change.Double]):
		c.Type = change.Double
	}
	c.ID, c.Nullable = field.ID, !field.Required
	return c, typeOf(c).Equals(field.Type)
}

// layout is how a stream's rows go into a version of the table.
type layout struct {
	stream     *change.Schema
	metadata   table.Metadata
	columns    []lake.Column
	partitions *partitioner
}

// plan returns the layout after a table change. current is nil if there is no table.
func (s *Sink) plan(current table.Metadata, location string, c change.TableChange) (*layout, error) {
	if c.After == nil || c.After.SQL != nil || len(c.After.Key) > 0 || c.Action == change.Truncate {
		return nil, fault.Fix(fmt.Errorf("the table %s can only take the records of one topic yet, not a database's updates, deletes and DDL", s.name),
			"use a kafka source, or a mysql sink")
	}
	for _, column := range c.After.Columns {
		if typeOf(stored(column)) == nil {
			return nil, fault.Fix(fmt.Errorf("table %s: the field %q is a %s, which it cannot store", s.name, column.Name, column.Type), "make it a string with `assign`")
		}
	}
	l, err := &layout{stream: c.After, metadata: current}, error(nil)
	switch {
	case current == nil:
		l.metadata, err = s.create(location, c.After)
	case c.Action == change.BeginCopy && c.Before != nil:
		l.metadata, err = s.replace(current, c.After)
	case c.Action == change.Alter:
		l.metadata, err = addColumns(current, c.After)
	}
	if err == nil {
		err = l.match(s.config.PartitionBy)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", s.name, err)
	}
	return l, nil
}

// fieldsFor returns optional fields for the stream. They keep the IDs of old
// fields that have the same name and type.
func fieldsFor(stream *change.Schema, old []iceberg.NestedField, lastID int) []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(stream.Columns))
	for i, column := range stream.Columns {
		field := iceberg.NestedField{Name: column.Name, Type: typeOf(stored(column))}
		if at := slices.IndexFunc(old, func(f iceberg.NestedField) bool { return f.Name == field.Name && f.Type.Equals(field.Type) }); at >= 0 {
			field = old[at]
		} else {
			lastID++
			field.ID = lastID
		}
		fields[i] = field
	}
	return fields
}

func (s *Sink) create(location string, stream *change.Schema) (table.Metadata, error) {
	schema := iceberg.NewSchema(0, fieldsFor(stream, nil, 0)...)
	spec, err := partitionSpec(s.config.PartitionBy, schema, nil)
	if err != nil {
		return nil, err
	}
	return table.NewMetadata(schema, &spec, table.UnsortedSortOrder, location, iceberg.Properties{"format-version": "2"})
}

// setSchema returns the updates that make a new version of the schema current.
func setSchema(current table.Metadata, fields []iceberg.NestedField, identifiers []int) (*iceberg.Schema, []table.Update) {
	id := 0
	for _, schema := range current.Schemas() {
		id = max(id, schema.ID+1)
	}
	schema := iceberg.NewSchemaWithIdentifiers(id, identifiers, fields...)
	return schema, []table.Update{table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(-1)}
}

// replace empties the table and defines it anew. Its history stays.
func (s *Sink) replace(current table.Metadata, stream *change.Schema) (table.Metadata, error) {
	schema, updates := setSchema(current, fieldsFor(stream, current.CurrentSchema().Fields(), current.LastColumnID()), nil)
	if len(s.config.PartitionBy) > 0 {
		spec, err := partitionSpec(s.config.PartitionBy, schema, current)
		if err != nil {
			return nil, err
		}
		updates = append(updates, table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(-1))
	}
	if current.CurrentSnapshot() != nil {
		updates = append(updates, table.NewRemoveSnapshotRefUpdate(table.MainBranch))
	}
	return table.UpdateTableMetadata(current, updates, "")
}

// addColumns adds the stream's new fields. Those that it lost stay, and get NULL.
func addColumns(current table.Metadata, stream *change.Schema) (table.Metadata, error) {
	schema, fresh := current.CurrentSchema(), stream.Clone()
	fresh.Columns = slices.DeleteFunc(fresh.Columns, func(c change.Column) bool { return findField(schema, c.Name) >= 0 })
	if len(fresh.Columns) == 0 {
		return current, nil
	}
	_, updates := setSchema(current, append(schema.Fields(), fieldsFor(fresh, nil, current.LastColumnID())...), schema.IdentifierFieldIDs)
	return table.UpdateTableMetadata(current, updates, "")
}

// findField takes a name whole, where the library's search reads a dot as nesting.
func findField(schema *iceberg.Schema, name string) int {
	return slices.IndexFunc(schema.Fields(), func(f iceberg.NestedField) bool { return f.Name == name })
}

const redefine = "or run `millrace recopy` to empty the table and define it anew"

// match maps the stream's fields to the table's by name.
func (l *layout) match(partitionBy []Partition) (err error) {
	schema := l.metadata.CurrentSchema()
	for i, column := range l.stream.Columns {
		at := findField(schema, column.Name)
		if at < 0 {
			return fault.Fix(fmt.Errorf("it has no column %q", column.Name), "add the column, or drop the field with `assign`")
		}
		widened, fits := widen(stored(column), schema.Field(at))
		if !fits {
			return fault.Fix(fmt.Errorf("its column %q is a %s, and the field is a %s", column.Name, schema.Field(at).Type, typeOf(stored(column))),
				"give the field the column's type, %s", redefine)
		}
		l.columns = append(l.columns, lake.Column{Column: widened, From: i})
	}
	for _, field := range schema.Fields() {
		if l.stream.Find(field.Name) < 0 && (field.Required || field.InitialDefault != nil || field.WriteDefault != nil) {
			return fault.Fix(fmt.Errorf("no field fills its column %q", field.Name), "set one with `assign`")
		}
	}
	l.partitions, err = newPartitioner(l.metadata.PartitionSpec(), l.columns, partitionBy)
	return err
}
