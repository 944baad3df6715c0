package render

import (
	"cmp"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// AlterTable returns the statements that turn a table made for before into one
// for after, or none if the target would not differ. Columns correspond by ID, and
// the table goes by after's name throughout. There is one statement, which is
// atomic, unless a foreign key or an index must first give up its name, or the
// table's sharding or a global index changes.
//
// It never drops a partition. If rows have no place in the new partitions, the
// server refuses the statement.
func AlterTable(d *dialect.Dialect, before, after *change.Schema) ([]string, error) {
	before = before.Clone()
	before.Table = after.Table
	old, err := plan(d, before)
	if err != nil {
		return nil, err
	}
	t, err := plan(d, after)
	if err != nil {
		return nil, err
	}
	var first, clauses []string
	dropped, added := difference(old.foreignKeys, t.foreignKeys)
	for _, key := range dropped {
		clause := "DROP FOREIGN KEY " + dialect.Name(key.name)
		if slices.ContainsFunc(added, func(p part) bool { return strings.EqualFold(p.name, key.name) }) {
			first = append(first, clause)
		} else {
			clauses = append(clauses, clause)
		}
	}
	droppedChecks, addedChecks := difference(old.checks, t.checks)
	for _, check := range droppedChecks {
		clauses = append(clauses, "DROP CONSTRAINT "+dialect.Name(check.name))
	}
	drops, indexes, adds := t.setGlobalsApart(old, t.alterIndexes(old))
	clauses = slices.Concat(clauses, t.alterColumns(old), indexes, t.alterOptions(old))
	for _, constraint := range slices.Concat(added, addedChecks) {
		clauses = append(clauses, "ADD "+constraint.definition)
	}
	bodies := []string{strings.Join(first, ", "), strings.Join(clauses, ", ") + t.alterPartitions(old, len(clauses) == 0), t.alterSharding(old)}
	return t.statements(slices.Concat(drops, bodies, adds)), nil
}

func difference(old, parts []part) (dropped, added []part) {
	without := func(from, those []part) []part {
		return slices.DeleteFunc(slices.Clone(from), func(p part) bool {
			return slices.ContainsFunc(those, func(q part) bool { return p.name == q.name && p.identity == q.identity })
		})
	}
	return without(old, parts), without(parts, old)
}

// twin returns the other version of a column in t, if it can be changed into it.
func (t *table) twin(c *column) *column {
	if twin := t.byID(c.ID); twin != nil && twin.identity() == c.identity() {
		return twin
	}
	return nil
}

func (t *table) alterColumns(old *table) (clauses []string) {
	var waiting []int // the IDs of the old columns that are not yet placed, in order
	for i := range old.columns {
		if c := &old.columns[i]; t.twin(c) == nil {
			clauses = append(clauses, "DROP COLUMN "+dialect.Name(c.Name))
		} else {
			waiting = append(waiting, c.ID)
		}
	}
	place := " FIRST"
	for i := range t.columns {
		c := &t.columns[i]
		definition := t.columnDefinition(c)
		switch was := old.twin(c); {
		case was == nil && len(waiting) == 0:
			clauses = append(clauses, "ADD COLUMN "+definition)
		case was == nil:
			clauses = append(clauses, "ADD COLUMN "+definition+place)
		case waiting[0] != c.ID:
			clauses = append(clauses, "CHANGE COLUMN "+dialect.Name(was.Name)+" "+definition+place)
		case old.columnDefinition(was) != definition:
			clauses = append(clauses, "CHANGE COLUMN "+dialect.Name(was.Name)+" "+definition)
		}
		waiting = slices.DeleteFunc(waiting, func(id int) bool { return id == c.ID })
		place = " AFTER " + dialect.Name(c.Name)
	}
	return clauses
}

func (t *table) alterIndexes(old *table) (clauses []string) {
	kept := make([]bool, len(t.indexes))
	find := func(was *change.Index, renamed bool) int {
		for i := range t.indexes {
			index := &t.indexes[i]
			newName := !slices.ContainsFunc(old.indexes, func(other change.Index) bool { return strings.EqualFold(other.Name, index.Name) })
			fits := !renamed && index.Name == was.Name || renamed && newName && index.Invisible == was.Invisible
			if !kept[i] && fits && t.indexIdentity(index) == old.indexIdentity(was) {
				kept[i] = true
				return i
			}
		}
		return -1
	}
	for i := range old.indexes {
		was := &old.indexes[i]
		name := dialect.Name(was.Name)
		if at := find(was, false); at >= 0 {
			if hidden := t.indexes[at].Invisible; hidden && !was.Invisible {
				clauses = append(clauses, "ALTER INDEX "+name+" "+t.grammar.HiddenIndex)
			} else if !hidden && was.Invisible {
				clauses = append(clauses, "ALTER INDEX "+name+" "+t.grammar.ShownIndex)
			}
		} else if at := find(was, true); at >= 0 {
			clauses = append(clauses, "RENAME INDEX "+name+" TO "+dialect.Name(t.indexes[at].Name))
		} else {
			clauses = append(clauses, "DROP INDEX "+name)
		}
	}
	for i := range t.indexes {
		if !kept[i] {
			clauses = append(clauses, "ADD "+t.indexDefinition(&t.indexes[i]))
		}
	}
	return clauses
}

func (t *table) alterOptions(old *table) (clauses []string) {
	if t.collation.Name != old.collation.Name {
		clauses = append(clauses, t.charsetOption())
	}
	if t.rowFormat != old.rowFormat {
		clauses = append(clauses, "ROW_FORMAT="+cmp.Or(t.rowFormat, "DEFAULT"))
	}
	if t.origin.Comment != old.origin.Comment {
		clauses = append(clauses, "COMMENT="+dialect.Text(t.origin.Comment))
	}
	return clauses
}

// alterPartitions returns the end of the statement. The clauses that spare a
// rebuild of the whole table are allowed only alone.
func (t *table) alterPartitions(old *table, alone bool) string {
	was, now := old.partitioning, t.partitioning
	sameScheme := old.identity(was.Scheme) == t.identity(now.Scheme)
	switch {
	case sameScheme && slices.Equal(was.Partitions, now.Partitions):
		return ""
	case now.Scheme == "":
		return " REMOVE PARTITIONING"
	case !sameScheme || !alone:
		return " " + now.String()
	}
	from, to := was.Partitions, now.Partitions
	for len(from) > 0 && len(to) > 0 && from[0] == to[0] {
		from, to = from[1:], to[1:]
	}
	if len(from) == 0 {
		return " ADD PARTITION " + sqltext.PartitionList(to)
	}
	// A split or a merge: the last of the partitions that differ keeps its values.
	for len(from) > 1 && len(to) > 1 && from[len(from)-1] == to[len(to)-1] && from[len(from)-2].Values == to[len(to)-2].Values {
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	if len(to) == 0 || from[len(from)-1].Values != to[len(to)-1].Values {
		return " " + now.String()
	}
	replaced := make([]string, len(from))
	for i, p := range from {
		replaced[i] = dialect.Name(p.Name)
	}
	return " REORGANIZE PARTITION " + strings.Join(replaced, ", ") + " INTO " + sqltext.PartitionList(to)
}
