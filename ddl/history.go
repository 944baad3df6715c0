package ddl

import (
	"maps"
	"slices"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// The prefixes of a History's checkpoint entries.
const (
	schemaPrefix   = "schema/"
	databasePrefix = "database/"
)

// History holds the definitions of databases and tables as of one binlog
// position. It is for one goroutine; the schemas that it hands out never change.
type History struct {
	dialect   *dialect.Dialect
	tables    map[change.TableName]*change.Schema
	databases map[string]string // their default collations

	changedTables    map[change.TableName]bool
	changedDatabases map[string]bool
}

// NewHistory returns an empty history of a server.
func NewHistory(d *dialect.Dialect) *History {
	return &History{d, map[change.TableName]*change.Schema{}, map[string]string{}, map[change.TableName]bool{}, map[string]bool{}}
}

// Table returns a table's definition, or nil if it is unknown.
func (h *History) Table(name change.TableName) *change.Schema {
	return h.tables[foldTable(h.dialect, name)]
}

// Tables returns every known table, sorted by name.
func (h *History) Tables() []*change.Schema {
	return h.tablesWhere(func(*change.Schema) bool { return true })
}

func (h *History) tablesWhere(wanted func(*change.Schema) bool) []*change.Schema {
	var tables []*change.Schema
	for s := range maps.Values(h.tables) {
		if wanted(s) {
			tables = append(tables, s)
		}
	}
	slices.SortFunc(tables, func(a, b *change.Schema) int { return a.Table.Compare(b.Table) })
	return tables
}

// Put records a definition that Read or Apply returned.
func (h *History) Put(s *change.Schema) {
	name := foldTable(h.dialect, s.Table)
	h.tables[name], h.changedTables[name] = s, true
}

// Forget makes a table unknown.
func (h *History) Forget(name change.TableName) {
	if name = foldTable(h.dialect, name); h.tables[name] != nil {
		delete(h.tables, name)
		h.changedTables[name] = true
	}
}

// PutDatabase records a database's default collation. An empty one forgets it.
func (h *History) PutDatabase(name, collation string) {
	if name = fold(h.dialect, name); h.databases[name] == collation {
		return
	}
	h.databases[name], h.changedDatabases[name] = collation, true
	if collation == "" {
		delete(h.databases, name)
	}
}

// Load replaces the history with the one in a checkpoint.
func (h *History) Load(entries checkpoint.Entries) error {
	loaded := NewHistory(h.dialect)
	for key, entry := range entries.Under(schemaPrefix) {
		s, err := checkpoint.Decode[change.Schema](schemaPrefix+key, entry)
		if err != nil {
			return err
		}
		loaded.tables[foldTable(h.dialect, s.Table)] = &s
	}
	maps.Insert(loaded.databases, entries.Under(databasePrefix))
	*h = *loaded
	return nil
}

// Marks returns the entries that changed since the last call or Load, or nil.
func (h *History) Marks() checkpoint.Entries {
	if len(h.changedTables)+len(h.changedDatabases) == 0 {
		return nil
	}
	marks := checkpoint.Entries{}
	for name := range h.changedTables {
		marks[schemaPrefix+name.Key()] = ""
		if s := h.tables[name]; s != nil {
			marks[schemaPrefix+name.Key()] = checkpoint.Encode(s)
		}
	}
	for name := range h.changedDatabases {
		marks[databasePrefix+name] = h.databases[name]
	}
	clear(h.changedTables)
	clear(h.changedDatabases)
	return marks
}
