package iceberg

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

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

// typeOf returns the type that a column is stored as.
func typeOf(c change.Column) iceberg.Type {
	if c = lake.Stored(c); c.Type == change.Decimal {
		return iceberg.DecimalTypeOf(c.Precision, c.Scale)
	}
	return plainTypes[c.Type]
}

// columnOf describes a field. Its Type is 0 if it is not one that we store.
func columnOf(field iceberg.NestedField) change.Column {
	c := change.Column{ID: field.ID, Name: field.Name, Nullable: !field.Required}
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

// promotes reports whether Iceberg reads values of one stored column as another's.
func promotes(from, to change.Column) bool {
	if from.Type == change.Decimal {
		return to.Type == change.Decimal && from.Scale == to.Scale && from.Precision <= to.Precision
	}
	return from.Type == to.Type || from.Type == change.Int && to.Type == change.Long || from.Type == change.Float && to.Type == change.Double
}

// holds reports whether a field can store every value of a column.
func holds(field iceberg.NestedField, c change.Column) bool {
	stored := columnOf(field)
	return promotes(lake.Stored(c), stored) || stored.Type == change.String && c.Type != change.Bytes
}

// layoutOf returns a keyless layout of the fields that we can read and write.
func layoutOf(schema *iceberg.Schema) lake.Layout {
	layout := lake.Layout{Schema: &change.Schema{}, Version: -1}
	for _, field := range schema.Fields() {
		column := columnOf(field)
		if column.Type != 0 {
			layout.Schema.Columns = append(layout.Schema.Columns, column)
		}
		if column.Type == 0 || field.InitialDefault != nil {
			layout.Opaque = fault.Fix(fmt.Errorf("its rows must be rewritten, and the column %q has a type or a default that Millrace does not read", field.Name), recopy)
		}
	}
	return layout
}

// findField takes a name whole, where the library's search reads a dot as nesting.
func findField(schema *iceberg.Schema, name string) int {
	names := make([]string, schema.NumFields())
	for i, field := range schema.Fields() {
		names[i] = field.Name
	}
	return lake.FindColumn(names, name)
}

const redefine = "or run `millrace recopy` to empty the table and define it anew"

// match maps a definition to a table by name, and gives the layout its key.
func match(layout *lake.Layout, schema *iceberg.Schema, definition *change.Schema, settings Settings) error {
	filled := map[int]bool{}
	for _, column := range definition.Columns {
		at := findField(schema, column.Name)
		if at < 0 || filled[at] {
			return fault.Fix(fmt.Errorf("it has no column %q", column.Name), "add the column, or drop the field with `assign`")
		}
		if filled[at] = true; !holds(schema.Field(at), column) {
			return fault.Fix(fmt.Errorf("its column %q is a %s, and the field is a %s", column.Name, schema.Field(at).Type, typeOf(column)),
				"give the field the column's type, %s", redefine)
		}
	}
	for at, field := range schema.Fields() {
		if !filled[at] && (field.Required || field.InitialDefault != nil || field.WriteDefault != nil) {
			return fault.Fix(fmt.Errorf("no field fills its column %q", field.Name), "set one with `assign`")
		}
	}
	stored, key := layout.Schema, settings.PrimaryKey
	find := func(setting, name string) (int, error) {
		if lake.FindColumn(definition.Names(), name) < 0 {
			return 0, fault.Invalid(fault.Fix(fmt.Errorf("%s: there is no field %q", setting, name), "name a field that the processors put out"))
		}
		return lake.FindColumn(stored.Names(), name), nil
	}
	if len(key) == 0 {
		key = definition.KeyNames()
	}
	for _, name := range key {
		at, err := find("primary_key", name)
		if stored.Key = append(stored.Key, at); err != nil {
			return err
		}
	}
	if settings.Version == "" {
		return nil
	}
	var err error
	if layout.Version, err = find("version", settings.Version); err != nil {
		return err
	}
	ordered := []change.Type{change.Int, change.Long, change.Date, change.DateTime, change.Timestamp}
	if len(key) == 0 || !slices.Contains(ordered, stored.Columns[layout.Version].Type) {
		return fault.Invalid(fault.Fix(errors.New("`version` needs a key, and a field that is an integer, a date or a time"), "set `primary_key`, or choose another field"))
	}
	return nil
}

// fieldsOf returns fields without IDs. All are optional: a zero date becomes NULL
// whatever its column allows.
func fieldsOf(definition *change.Schema) []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(definition.Columns))
	for i, column := range definition.Columns {
		fields[i] = iceberg.NestedField{Name: column.Name, Type: typeOf(column)}
	}
	return fields
}

// numbered gives new IDs, above lastID, to the fields that have none.
func numbered(fields []iceberg.NestedField, lastID int) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		if fields[i].ID == 0 {
			lastID++
			fields[i].ID = lastID
		}
	}
	return fields
}

// inherited returns fields that have the IDs of a schema's fields with the same name
// and type, and else none.
func inherited(fields []iceberg.NestedField, schema *iceberg.Schema) []iceberg.NestedField {
	fields, old := slices.Clone(fields), schema.Fields()
	for i, field := range fields {
		fields[i].ID = 0
		if at := slices.IndexFunc(old, func(f iceberg.NestedField) bool { return f.Name == field.Name && f.Type.Equals(field.Type) }); at >= 0 {
			fields[i] = old[at]
		}
	}
	return fields
}

// keptMetadataFiles is how many old versions of a table's metadata stay.
const keptMetadataFiles = 20

// blueprint returns the metadata of a new table, which has no place yet.
func (c *Config) blueprint(fields []iceberg.NestedField, by []Partition) (table.Metadata, error) {
	schema := iceberg.NewSchema(0, numbered(inherited(fields, iceberg.NewSchema(0)), 0)...)
	spec, err := partitionSpec(by, schema, nil)
	if err != nil {
		return nil, err
	}
	return table.NewMetadata(schema, &spec, table.UnsortedSortOrder, "unplaced", iceberg.Properties{
		"format-version": strconv.Itoa(cmp.Or(c.FormatVersion, 2)), createdProperty: "true",
		table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: strconv.Itoa(keptMetadataFiles),
	})
}
