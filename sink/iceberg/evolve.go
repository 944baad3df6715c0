package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"millrace/internal/change"
	"millrace/sink/lake"
)

// evolution leads from a table's fields to those of a new definition.
type evolution struct {
	steps []fieldStep
	// rewrite says that old files would not read right under the new fields.
	rewrite bool
}

// fieldStep is a new field, whose ID is 0 unless it is an old one, and its values.
type fieldStep struct {
	iceberg.NestedField
	from    int // the old field's ID, or 0
	convert []lake.Conversion
	// added is set for a new column of the definition.
	added *change.Column
}

// evolve follows SQL columns by ID. The fields of a topic go by name, and stay when
// the topic loses them, as do columns that no definition has ever had.
func evolve(schema *iceberg.Schema, before, after *change.Schema) (*evolution, error) {
	e, used := &evolution{}, map[int]bool{}
	if after.SQL != nil {
		for _, column := range before.Columns {
			used[findField(schema, column.Name)] = true
		}
	}
	for i, column := range after.Columns {
		at, was := findField(schema, column.Name), (*change.Column)(nil)
		if old := before.FindID(column.ID); after.SQL != nil && old >= 0 {
			at, was = findField(schema, before.Columns[old].Name), &before.Columns[old]
		} else if used[at] || at >= 0 && schema.Field(at).Name != column.Name && after.Find(schema.Field(at).Name) >= 0 {
			at = -1
		}
		step := fieldStep{NestedField: iceberg.NestedField{Name: column.Name, Type: typeOf(column)}, added: &after.Columns[i]}
		if used[at] = true; at >= 0 {
			var err error
			if step, err = keep(schema.Field(at), was, column); err != nil {
				return nil, fmt.Errorf("column %q: %w", column.Name, err)
			}
			e.rewrite = e.rewrite || step.ID == 0 || len(step.convert) > 0
		} else if value, err := lake.DefaultOf(step.added); err != nil || !value.IsNull() {
			e.rewrite = true
		}
		e.steps = append(e.steps, step)
	}
	place := map[int]int{}
	for at, field := range schema.Fields() {
		if place[field.ID] = at - schema.NumFields(); !used[at] {
			e.steps = append(e.steps, fieldStep{NestedField: field, from: field.ID})
		}
	}
	if after.SQL == nil || slices.EqualFunc(before.Columns, after.Columns, func(a, b change.Column) bool { return a.ID == b.ID }) {
		slices.SortStableFunc(e.steps, func(a, b fieldStep) int { return cmp.Compare(place[a.from], place[b.from]) })
	}
	return e, nil
}

// keep returns the step for a field that stays. was is its old column, if that is known.
func keep(field iceberg.NestedField, was *change.Column, column change.Column) (fieldStep, error) {
	step, old := fieldStep{NestedField: field, from: field.ID}, columnOf(field)
	if was != nil && was.Name != column.Name {
		step.Name = column.Name
	}
	column.Encoding = ""
	// Times and long decimals are text, whose digits follow the scale.
	respelled := (column.Type == change.Time || column.Type == change.Decimal) && was != nil && was.Type == column.Type && was.Scale != column.Scale
	switch {
	case holds(field, column) && !respelled:
		return step, nil
	case promotes(old, lake.Stored(column)) && !respelled:
		step.Type = typeOf(column)
		return step, nil
	case !holds(field, column):
		step.ID, step.Type = 0, typeOf(column)
	}
	if old.Type == change.String && column.Type == change.Decimal || old.Type != column.Type || respelled {
		stored := old
		step.convert = append(step.convert, func(batch *change.Batch, v change.Value) (change.Value, error) {
			return lake.Parse(&column, batch.CopyBytes(stored.AppendText(nil, v)).Text())
		})
		old = column
	}
	store, err := lake.ConversionOf(old, columnOf(step.NestedField))
	if store != nil {
		step.convert = append(step.convert, store)
	}
	return step, err
}

func (e *evolution) fields() (fields []iceberg.NestedField) {
	for _, step := range e.steps {
		fields = append(fields, step.NestedField)
	}
	return fields
}

// names gives the new name of each old field that stays.
func (e *evolution) names() map[int]string {
	names := map[int]string{}
	for _, step := range e.steps {
		names[step.from] = step.Name
	}
	return names
}

// fill writes every row of one loaded table to another, which has the new fields.
func (e *evolution) fill(ctx context.Context, from, to *lake.Table) error {
	if from.Opaque != nil {
		return from.Opaque
	}
	places, defaults := make([]int, len(e.steps)), change.NewBatch()
	defer defaults.Release()
	constants, unknown := defaults.NewRow(len(e.steps)), error(nil)
	for i, step := range e.steps {
		if places[i] = from.Schema.FindID(step.from); step.added != nil {
			var err error
			if constants[i], err = storedDefault(defaults, *step.added); err != nil {
				unknown = fmt.Errorf("column %q: %w", step.Name, err)
			}
		}
	}
	return from.Scan(ctx, func(batch *change.Batch) (err error) {
		if unknown != nil {
			return unknown
		}
		for n := range batch.Changes {
			c, row := &batch.Changes[n], batch.NewRow(len(e.steps))
			for i, at := range places {
				if row[i] = constants[i]; at >= 0 {
					row[i] = c.After[at]
				}
				for _, convert := range e.steps[i].convert {
					if row[i].IsNull() {
						break
					}
					if row[i], err = convert(batch, row[i]); err != nil {
						return fmt.Errorf("column %q: %w", e.steps[i].Name, err)
					}
				}
			}
			c.After = row
		}
		return to.Append(ctx, batch)
	})
}

func storedDefault(batch *change.Batch, column change.Column) (change.Value, error) {
	value, err := lake.DefaultOf(&column)
	if err != nil || value.IsNull() {
		return value, err
	}
	column.Encoding = ""
	store, err := lake.ConversionOf(column, lake.Stored(column))
	if store == nil {
		return value, err
	}
	return store(batch, value)
}
