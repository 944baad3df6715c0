package route

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"millrace/ddl"
	"millrace/internal/change"
)

// evolve returns the shape after the output went from before to after, leaving out
// the ignored kinds. Only what changed is taken over, so an ignored DDL stays
// ignored. The primary key always follows: rows could not be told apart otherwise.
func evolve(shape, before, after *change.Schema, ignored []ddl.Kind) *change.Schema {
	applies := func(kind ddl.Kind) bool { return !slices.Contains(ignored, kind) }
	next := after.Clone()
	next.Columns = nil
	for i, column := range after.Columns {
		was, held := before.FindID(column.ID), shape.FindID(column.ID)
		inKey := slices.Contains(after.Key, i)
		if held < 0 {
			if inKey || was < 0 && applies(ddl.AddColumn) {
				next.Columns = append(next.Columns, column)
			}
			continue
		}
		kept := shape.Columns[held]
		if was < 0 || before.Columns[was].Name != column.Name && applies(ddl.RenameColumn) {
			kept.Name = column.Name
		}
		if was < 0 || !sameDefinition(before.Columns[was], column) && applies(ddl.ModifyColumn) {
			column.Name = kept.Name
			kept = column
		}
		kept.Nullable = kept.Nullable && !inKey
		next.Columns = append(next.Columns, kept)
	}
	for i, column := range shape.Columns {
		if after.FindID(column.ID) < 0 && (before.FindID(column.ID) < 0 || !applies(ddl.DropColumn)) {
			next.Columns = slices.Insert(next.Columns, min(i, len(next.Columns)), retired(column))
		}
	}
	if !applies(ddl.ModifyColumn) || slices.EqualFunc(before.Columns, after.Columns, func(a, b change.Column) bool { return a.ID == b.ID }) {
		keepOrder(next, shape)
	}
	separateNames(next, after)
	for i, column := range after.Key {
		next.Key[i] = next.FindID(after.Columns[column].ID)
	}
	if after.SQL != nil && shape.SQL != nil {
		table := *after.SQL
		table.Indexes = evolveIndexes(shape.SQL.Indexes, before.SQL.Indexes, table.Indexes, applies(ddl.Index))
		next.SQL = &table
	}
	return next
}

// keepOrder puts the columns that a table already had back in their order, with the
// new ones after them.
func keepOrder(table, old *change.Schema) {
	place := func(c change.Column) uint { return uint(old.FindID(c.ID)) }
	slices.SortStableFunc(table.Columns, func(a, b change.Column) int { return cmp.Compare(place(a), place(b)) })
}

func sameDefinition(a, b change.Column) bool {
	if a.Name = b.Name; a.SQL != nil && b.SQL != nil {
		a.SQL = new(*a.SQL)
		a.SQL.Name = b.SQL.Name
	}
	return reflect.DeepEqual(a, b)
}

// retired returns a column that new rows no longer fill.
func retired(column change.Column) change.Column {
	column = plain(column)
	column.Nullable = true
	return column
}

// plain strips a column of all that computes its value or names another column.
func plain(column change.Column) change.Column {
	if column.SQL != nil {
		definition := *column.SQL
		definition.Generated, definition.Stored, definition.AutoIncrement, definition.OnUpdate = "", false, false, ""
		if len(definition.Default) > 0 && definition.Default[0] == '(' {
			definition.Default = ""
		}
		column.SQL = &definition
	}
	return column
}

// separateNames renames aside a column that kept a name which the source has since
// given to another.
func separateNames(shape, output *change.Schema) {
	for i := range shape.Columns {
		column := &shape.Columns[i]
		if owner := output.Find(column.Name); owner >= 0 && output.Columns[owner].ID != column.ID {
			if rival := shape.FindID(output.Columns[owner].ID); rival >= 0 && shape.Columns[rival].Name == output.Columns[owner].Name {
				column.Name += "_" + strconv.Itoa(column.ID)
			}
		}
	}
}

func evolveIndexes(held, before, after []change.Index, apply bool) []change.Index {
	has := func(indexes []change.Index, index change.Index) bool {
		return slices.ContainsFunc(indexes, func(other change.Index) bool { return reflect.DeepEqual(other, index) })
	}
	var next []change.Index
	for _, index := range after {
		if index.Kind == change.PrimaryIndex || has(held, index) || apply && !has(before, index) {
			next = append(next, index)
		}
	}
	for _, index := range held {
		taken := slices.ContainsFunc(next, func(other change.Index) bool { return other.Name == index.Name })
		if taken || index.Kind == change.PrimaryIndex || apply && has(before, index) {
			continue
		}
		if index.Kind == change.UniqueIndex { // the source no longer enforces it
			index.Kind = change.PlainIndex
		}
		next = append(next, index)
	}
	return next
}

// rewritesComputed reports whether a DDL changed something that processors derive
// values or decisions from, so that old rows would now come out otherwise.
func rewritesComputed(before, after, output *change.Schema, filterInputs []int) bool {
	inputs := slices.Clone(filterInputs)
	for _, column := range output.Columns {
		inputs = append(inputs, column.Inputs...)
	}
	return slices.ContainsFunc(inputs, func(id int) bool {
		was, is := before.FindID(id), after.FindID(id)
		if was < 0 || is < 0 {
			return true
		}
		a, b := before.Columns[was], after.Columns[is]
		return a.Type != b.Type || a.Scale != b.Scale || a.Name != b.Name
	})
}

// uncovers reports whether processors would pass on, as it is, a column that they
// hid before a DDL.
func uncovers(source, before, after *change.Schema) bool {
	return slices.ContainsFunc(after.Columns, func(column change.Column) bool {
		was := before.FindID(column.ID)
		return !column.Computed && source.FindID(column.ID) >= 0 && (was < 0 || before.Columns[was].Computed)
	})
}
