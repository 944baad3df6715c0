package ddl

import (
	"reflect"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
)

// Kind is a sort of schema change, under the name that pipeline files use.
type Kind string

// The kinds.
const (
	CreateTable   Kind = "create_table"
	DropTable     Kind = "drop_table"
	RenameTable   Kind = "rename_table"
	TruncateTable Kind = "truncate_table"
	AddColumn     Kind = "add_column"
	DropColumn    Kind = "drop_column"
	RenameColumn  Kind = "rename_column"
	// ModifyColumn covers all else about a column, its place and comment included.
	ModifyColumn Kind = "modify_column"
	// Index covers constraints and table options too.
	Index Kind = "index"
	// Partition covers any DDL that moves rows and changes nothing else.
	Partition Kind = "partition"
)

// Kinds lists every kind.
var Kinds = []Kind{CreateTable, DropTable, RenameTable, TruncateTable, AddColumn, DropColumn, RenameColumn, ModifyColumn, Index, Partition}

// KindsOf says which kinds a change consists of, in the order of Kinds. What
// merely follows from a column's change, such as a shrinking index, is no kind.
func KindsOf(c change.TableChange) []Kind {
	switch c.Action {
	case change.Create:
		return []Kind{CreateTable}
	case change.Drop:
		return []Kind{DropTable}
	case change.Truncate:
		return []Kind{TruncateTable}
	case change.Alter:
		found := columnKinds(c.Before, c.After)
		found[RenameTable] = c.Before.Table != c.After.Table
		if c.Before.SQL != nil && c.After.SQL != nil {
			before, after := comparableTable(c.Before, c.After), comparableTable(c.After, c.After)
			found[Partition] = before.Partitioning != after.Partitioning || before.Sharding != after.Sharding
			before.Partitioning, before.Sharding = after.Partitioning, after.Sharding
			if found[ModifyColumn] {
				before.Charset, before.Collation = after.Charset, after.Collation
			}
			found[Index] = !reflect.DeepEqual(before, after)
		}
		kinds := slices.DeleteFunc(slices.Clone(Kinds), func(kind Kind) bool { return !found[kind] })
		if len(kinds) == 0 && c.Unrepeatable {
			return []Kind{Partition}
		}
		return kinds
	}
	return nil
}

func columnKinds(before, after *change.Schema) map[Kind]bool {
	found := map[Kind]bool{}
	rename := renamer(before, after)
	kept, last := 0, -1
	for _, c := range after.Columns {
		at := before.FindID(c.ID)
		if at < 0 {
			found[AddColumn] = true
			continue
		}
		old := before.Columns[at]
		found[RenameColumn] = found[RenameColumn] || old.Name != c.Name
		if old.Name = c.Name; old.SQL != nil && c.SQL != nil {
			old.SQL = new(*old.SQL)
			old.SQL.Name, old.SQL.Generated, old.SQL.Default = c.SQL.Name, sqltext.Rename(old.SQL.Generated, rename), sqltext.Rename(old.SQL.Default, rename)
		}
		found[ModifyColumn] = found[ModifyColumn] || at < last || !reflect.DeepEqual(old, c)
		kept, last = kept+1, at
	}
	found[DropColumn] = kept < len(before.Columns)
	return found
}

// comparableTable returns the rest of s as the columns and the name of after would
// leave it, without what is part of a column or follows a name.
func comparableTable(s, after *change.Schema) change.SQLTable {
	rename := renamer(s, after)
	t := *s.SQL
	t.LastID, t.Indexes, t.ForeignKeys, t.Checks = 0, nil, nil, nil
	for _, index := range s.SQL.Indexes {
		var parts []change.IndexPart
		for _, part := range index.Parts {
			if part.Expression = sqltext.Rename(part.Expression, rename); part.Expression != "" || after.FindID(part.Column) >= 0 {
				parts = append(parts, part)
			}
		}
		if index.Parts, index.Hashed = parts, false; len(parts) > 0 {
			t.Indexes = append(t.Indexes, index)
		}
	}
	slices.SortFunc(t.Indexes, func(a, b change.Index) int { return strings.Compare(a.Name, b.Name) })
	for _, key := range s.SQL.ForeignKeys {
		if key.Derived {
			key.Name = ""
		}
		t.ForeignKeys = append(t.ForeignKeys, followParent(key, s, after))
	}
	for _, check := range s.SQL.Checks {
		if check.Derived {
			check.Name = ""
		}
		if check.Expression = sqltext.Rename(check.Expression, rename); check.Column == 0 && !orphaned(&check, s, after) {
			t.Checks = append(t.Checks, check)
		}
	}
	partitioning := sqltext.SplitPartitioning(t.Partitioning)
	partitioning.Scheme = sqltext.Rename(partitioning.Scheme, rename)
	t.Partitioning = partitioning.String()
	return t
}
