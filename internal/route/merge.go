package route

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// merge returns a definition that holds the rows of every shard, while a DDL has
// reached only some of them. A column appears with the first shard that adds it,
// takes a new name from the first that renames it, has the widest of its types,
// and goes with the last shard that drops it.
func merge(current *change.Schema, shards []*binding) (*change.Schema, error) {
	first := shards[0]
	merged := first.Shape.Clone()
	merged.Columns, merged.Key = nil, nil
	holders := map[int]int{}
	for _, shard := range shards {
		for _, column := range shard.Shape.Columns {
			column.ID = shard.IDs[column.ID]
			holders[column.ID]++
			if at := merged.FindID(column.ID); at >= 0 {
				merged.Columns[at] = wider(merged.Columns[at], column)
			} else {
				merged.Columns = append(merged.Columns, column)
			}
		}
	}
	for i := range merged.Columns {
		column := &merged.Columns[i]
		if holders[column.ID] < len(shards) && !hasLiteralDefault(column) {
			*column = retired(*column)
		}
		if at := findID(current, column.ID); at >= 0 {
			column.Name = current.Columns[at].Name
		}
	}
	if current != nil { // columns stay where they are, whichever shard leads
		keepOrder(merged, current)
	}
	for _, shard := range shards {
		for id, name := range shard.renamed {
			merged.Columns[merged.FindID(shard.IDs[id])].Name = name
		}
		shard.renamed = nil
		var key []int
		for _, column := range shard.Shape.Key {
			key = append(key, merged.FindID(shard.IDs[shard.Shape.Columns[column].ID]))
		}
		if shard == first {
			merged.Key = key
		} else if !slices.Equal(key, merged.Key) {
			return nil, fault.Fix(fmt.Errorf("%s and %s are merged into %s, but their keys differ: (%s) and (%s)", first.Source, shard.Source, first.Target,
				strings.Join(first.Shape.KeyNames(), ", "), strings.Join(shard.Shape.KeyNames(), ", ")),
				"give all shards the same primary key and run `millrace recopy`, or route them apart")
		}
	}
	if merged.SQL != nil {
		table := *merged.SQL
		table.Indexes = mergeIndexes(shards)
		merged.SQL = &table
	}
	return merged, nil
}

func findID(schema *change.Schema, id int) int {
	if schema == nil {
		return -1
	}
	return schema.FindID(id)
}

func hasLiteralDefault(column *change.Column) bool {
	if defaultOf(*column) == "" {
		return false
	}
	return column.SQL.Default[0] != '(' && !strings.HasPrefix(strings.ToUpper(column.SQL.Default), "CURRENT_")
}

func mergeIndexes(shards []*binding) []change.Index {
	var indexes []change.Index
	for _, shard := range shards {
		for _, index := range shard.Shape.SQL.Indexes {
			if slices.ContainsFunc(indexes, func(other change.Index) bool { return other.Name == index.Name }) {
				continue
			}
			index.Parts = slices.Clone(index.Parts)
			for i := range index.Parts {
				index.Parts[i].Column = shard.IDs[index.Parts[i].Column]
			}
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// sizes orders the SQL types within their families.
var sizes = []string{
	"tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double", "date", "timestamp", "datetime",
	"enum", "set", "char", "binary", "varchar", "varbinary", "tinytext", "tinyblob", "text", "blob", "mediumtext", "mediumblob", "longtext", "longblob",
}

// wider returns the column more likely to hold both columns' values. Where neither
// holds them all, the sink refuses the value that does not fit.
func wider(a, b change.Column) change.Column {
	size := func(c change.Column) []int {
		if c.SQL == nil {
			return nil
		}
		return []int{slices.Index(sizes, c.SQL.Type), c.Precision, c.Scale, len(c.SQL.Labels), c.SQL.Length, int(c.Type)}
	}
	nullable := a.Nullable || b.Nullable
	if slices.Compare(size(b), size(a)) > 0 {
		a = b
	}
	a.Nullable = nullable
	return a
}

// mapShard gives each column of a shard's new shape its place in the merged
// definition. It reports whether the rows that the shard already has there read as
// the source's do: a column that it gains must hold the default it was given.
func (r *Router) mapShard(b *binding, old *change.Schema) (repeatable bool) {
	current, shards := r.targets[b.Target], r.sourcesOf(b.Target)
	last, ids := 0, map[int]int{}
	names := map[string]int{}
	for _, shard := range shards {
		for id, merged := range shard.IDs {
			last = max(last, merged)
			if at := shard.Shape.FindID(id); at >= 0 && shard != b {
				names[strings.ToLower(shard.Shape.Columns[at].Name)] = merged
			}
		}
	}
	if current != nil {
		for _, column := range current.Columns {
			if column.ID < databaseID {
				last, names[strings.ToLower(column.Name)] = max(last, column.ID), column.ID
			}
		}
	}
	repeatable, b.renamed = true, map[int]string{}
	for _, column := range b.Shape.Columns {
		if was := findID(old, column.ID); was >= 0 {
			if ids[column.ID] = b.IDs[column.ID]; old.Columns[was].Name != column.Name {
				b.renamed[column.ID] = column.Name
			}
			continue
		}
		id, shared := names[strings.ToLower(column.Name)]
		if !shared {
			last++
			id = last
		}
		ids[column.ID] = id
		at := findID(current, id)
		sameDefault := at < 0 || defaultOf(current.Columns[at]) == defaultOf(column)
		noDefault := defaultOf(column) == "" && column.Nullable && (column.SQL == nil || column.SQL.Generated == "")
		repeatable = repeatable && sameDefault && (hasLiteralDefault(&column) || noDefault) && !slices.Contains(b.Left, id)
	}
	for id, merged := range b.IDs {
		if _, stays := ids[id]; !stays {
			b.Left = append(b.Left, merged)
		}
	}
	b.IDs = ids
	return repeatable
}

func defaultOf(column change.Column) string {
	if column.SQL == nil || column.SQL.Default == "NULL" {
		return ""
	}
	return column.SQL.Default
}
