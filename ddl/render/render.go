// Package render spells the DDL that gives a MySQL-family target a schema. What
// the target cannot hold, or could judge otherwise than the source did, is left
// out if no data is lost by that. Tables are always InnoDB, so that rows commit
// with their checkpoint.
//
// The statements are for a utf8mb4 session in UTC, with backslash escapes, no
// strict mode and foreign_key_checks off.
package render

import (
	"fmt"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// table is a schema as one target can hold it.
type table struct {
	dialect *dialect.Dialect
	grammar dialect.Grammar
	schema  *change.Schema
	origin  *change.SQLTable
	// native says that the origin is of the target's flavour.
	native bool

	columns      []column
	indexes      []change.Index
	foreignKeys  []part
	checks       []part
	collation    *dialect.Collation
	rowFormat    string
	partitioning sqltext.Partitioning
	sharding     sqltext.Partitioning
}

// part is a constraint. Its identity is its definition with columns by ID, so
// that it outlasts their renames.
type part struct{ name, definition, identity string }

func newTable(d *dialect.Dialect, s *change.Schema) *table {
	t := &table{dialect: d, grammar: d.Grammar(), schema: s, origin: s.SQL}
	if s.SQL == nil {
		t.origin = &change.SQLTable{}
	}
	t.native = t.origin.Flavor == string(d.Flavor)
	return t
}

func plan(d *dialect.Dialect, s *change.Schema) (*table, error) {
	t := newTable(d, s)
	t.collation = t.nearestCollation(t.origin.Charset, t.origin.Collation)
	if format := t.origin.RowFormat; t.origin.Engine == "InnoDB" && (format == "DYNAMIC" || format == "COMPRESSED") {
		t.rowFormat = format
	}
	if err := t.planColumns(); err != nil {
		return nil, fmt.Errorf("table %s: %w", s.Table, err)
	}
	t.sharding = t.carrySharding(t.origin.Sharding)
	t.planIndexes()
	t.planForeignKeys()
	t.planChecks()
	if !d.Shards() { // where the same words mean something else
		t.planPartitioning()
	}
	t.settleColumns()
	return t, nil
}

// CreateTable returns the statement that creates s under its own name.
func CreateTable(d *dialect.Dialect, s *change.Schema) (string, error) {
	t, err := plan(d, s)
	if err != nil {
		return "", err
	}
	var items []string
	for i := range t.columns {
		items = append(items, t.columnDefinition(&t.columns[i]))
	}
	for i := range t.indexes {
		items = append(items, t.indexDefinition(&t.indexes[i]))
	}
	for _, constraint := range slices.Concat(t.foreignKeys, t.checks) {
		items = append(items, constraint.definition)
	}
	text := "CREATE TABLE " + dialect.Table(s.Table) + " (\n  " + strings.Join(items, ",\n  ") + "\n) ENGINE=InnoDB " + t.charsetOption()
	if t.rowFormat != "" {
		text += " ROW_FORMAT=" + t.rowFormat
	}
	if t.origin.Comment != "" {
		text += " COMMENT=" + dialect.Text(t.origin.Comment)
	}
	if clause := t.partitioning.String() + t.sharding.String(); clause != "" { // never both
		text += "\n" + clause
	}
	return text, nil
}

func (t *table) charsetOption() string {
	return "DEFAULT CHARSET=" + t.collation.Charset + " COLLATE=" + t.collation.Name
}

// Generated reports whether the target computes column i itself, in which case it
// must not be written.
func Generated(d *dialect.Dialect, s *change.Schema, i int) bool {
	return newTable(d, s).generation(&s.Columns[i]) != ""
}

// byID returns the column with that ID, or nil.
func (t *table) byID(id int) *column {
	if at := t.schema.FindID(id); at >= 0 {
		return &t.columns[at]
	}
	return nil
}

func names(list []string) string {
	quoted := make([]string, len(list))
	for i, name := range list {
		quoted[i] = dialect.Name(name)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}
