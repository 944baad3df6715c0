package route

import (
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// The IDs of our own columns, above those of sources and processors.
const (
	databaseID = 1<<30 + iota
	tableID
	generationID
	deletedID
	sequenceID
	operationID
	timeID
)

// ownColumns lists the columns that a table's settings add to its target.
func ownColumns(s settings) []change.Column {
	text := func(id int, name string, length int, invisible bool) change.Column {
		return change.Column{ID: id, Name: name, Type: change.String, SQL: &change.SQLColumn{
			Type: "varchar", Length: length, Charset: "utf8mb4", Collation: "utf8mb4_bin", Default: "''", Invisible: invisible,
		}}
	}
	number := func(id int, name, sqlType string, invisible bool) change.Column {
		return change.Column{ID: id, Name: name, Type: change.Int, SQL: &change.SQLColumn{Type: sqlType, Default: "0", Invisible: invisible}}
	}
	var columns []change.Column
	if s.Merged {
		columns = append(columns, text(databaseID, "_source_database", 64, !s.Origin), text(tableID, "_source_table", 64, !s.Origin))
	}
	if s.DML.SoftDelete {
		columns = append(columns, number(deletedID, "_deleted", "tinyint", false))
	}
	if s.sweeps() {
		columns = append(columns, number(generationID, "_copy", "int", true))
	}
	if s.DML.ChangeLog {
		columns = append(columns, change.Column{ID: sequenceID, Name: "_seq", Type: change.Long},
			text(operationID, "_op", 16, false), change.Column{ID: timeID, Name: "_time", Type: change.DateTime, Scale: 6})
	}
	return columns
}

// sweeps reports whether rows carry the number of the copy that they belong to, so
// that an overlay can find those which the source no longer has.
func (s settings) sweeps() bool {
	return (s.Merged || s.DML.SoftDelete) && !s.DML.ChangeLog && !s.DML.ignores(change.Delete)
}

// define computes a target's definition from the tables that write to it.
func (r *Router) define(target change.TableName, sources []*binding) (*change.Schema, error) {
	first := sources[0]
	definition := first.Shape.Clone()
	if first.Settings.Merged {
		var err error
		if definition, err = merge(r.targets[target], sources); err != nil {
			return nil, err
		}
	}
	definition.Table = target
	definition.Retains = slices.ContainsFunc(sources, r.retains)
	for _, key := range first.Shape.ForeignKeys() {
		if key.Acts() {
			definition.Lookups = append(definition.Lookups, first.targetID(key.Columns[0]))
		}
	}
	if definition.SQL != nil {
		table := *definition.SQL
		definition.SQL = &table
		table.Indexes = slices.Clone(table.Indexes)
		table.ForeignKeys = r.foreignKeys(first)
		if target.Name != first.Source.Name { // a constraint's name is unique in its database
			table.Checks = nil
		}
		if definition.Retains || first.Held {
			loosen(definition)
		}
	}
	return definition, addOwnColumns(definition, first)
}

// loosen removes what could refuse a row that the target rightly holds, or would
// compute a value from columns that are no longer the source's.
func loosen(definition *change.Schema) {
	table := definition.SQL
	table.Checks, table.Partitioning = nil, ""
	for i, column := range definition.Columns {
		if column.SQL != nil && column.SQL.Generated != "" {
			definition.Columns[i] = plain(column)
		}
	}
	table.Indexes = slices.DeleteFunc(table.Indexes, func(index change.Index) bool {
		return slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Expression != "" })
	})
	for i := range table.Indexes {
		if table.Indexes[i].Kind == change.UniqueIndex {
			table.Indexes[i].Kind = change.PlainIndex
		}
	}
	setPrimaryKey(definition)
}

// setPrimaryKey makes the primary index agree with Key.
func setPrimaryKey(definition *change.Schema) {
	if definition.SQL == nil {
		return
	}
	indexes := definition.SQL.Indexes
	primary := change.Index{Name: "PRIMARY", Kind: change.PrimaryIndex}
	var old []change.IndexPart
	if at := slices.IndexFunc(indexes, func(index change.Index) bool { return index.Kind == change.PrimaryIndex }); at >= 0 {
		old, indexes = indexes[at].Parts, slices.Delete(indexes, at, at+1)
	}
	for _, column := range definition.Key {
		part := change.IndexPart{Column: definition.Columns[column].ID}
		if at := slices.IndexFunc(old, func(p change.IndexPart) bool { return p.Column == part.Column }); at >= 0 {
			part = old[at]
		}
		primary.Parts = append(primary.Parts, part)
	}
	if len(primary.Parts) > 0 {
		indexes = slices.Insert(indexes, 0, primary)
	}
	definition.SQL.Indexes = indexes
}

func addOwnColumns(definition *change.Schema, b *binding) error {
	rule := b.Settings.DML
	if rule.SoftDelete && len(definition.Key) == 0 {
		return fault.Fix(fmt.Errorf("soft_delete needs a key, and %s has none", b.Source), "give the table a primary key, or use change_log")
	}
	own := ownColumns(b.Settings)
	if len(own) == 0 {
		return nil
	}
	if rule.ChangeLog {
		for i, column := range definition.Columns {
			definition.Columns[i] = retired(column)
		}
		if definition.Key = nil; definition.SQL != nil {
			definition.SQL.Indexes = nil
		}
	}
	keyed := len(definition.Key) > 0
	for _, column := range own {
		if definition.Find(column.Name) >= 0 {
			return fault.Fix(fmt.Errorf("%s has a column %s, and its route or dml rule adds one of that name", b.Source, column.Name),
				"rename the column with an `assign` processor")
		}
		if column.ID == sequenceID || keyed && (column.ID == databaseID || column.ID == tableID) {
			definition.Key = append(definition.Key, len(definition.Columns))
		}
		definition.Columns = append(definition.Columns, column)
	}
	setPrimaryKey(definition)
	return nil
}

// foreignKeys returns those keys of a table that its target can have too: both
// ends are plain and complete copies, with the values that the source has.
func (r *Router) foreignKeys(child *binding) []change.ForeignKey {
	faithful := func(b *binding) bool {
		return b != nil && !b.Ignored && !b.Held && !b.Stale && b.Copy == "" && !r.retains(b) && b.Target.Name == b.Source.Name
	}
	unchanged := func(shape *change.Schema, at int) bool { return at >= 0 && !shape.Columns[at].Computed }
	var keys []change.ForeignKey
	for _, key := range child.Shape.ForeignKeys() {
		parent := r.bindings[key.Parent]
		if !faithful(child) || !faithful(parent) || parent != child && r.targets[parent.Target] == nil {
			continue
		}
		sound := true
		for i, id := range key.Columns {
			sound = sound && unchanged(child.Shape, child.Shape.FindID(id)) && unchanged(parent.Shape, parent.Shape.Find(key.ParentColumns[i]))
		}
		if key.Parent = parent.Target; sound {
			keys = append(keys, key)
		}
	}
	return keys
}

// targetID returns the ID that a column of the shape has in the definition.
func (b *binding) targetID(id int) int {
	if b.Settings.Merged {
		return b.IDs[id]
	}
	return id
}
