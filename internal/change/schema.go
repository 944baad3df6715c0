package change

import (
	"slices"
	"strings"
)

// TableName names a table, or a topic when Database is empty.
type TableName struct {
	Database string `json:"database,omitempty"`
	Name     string `json:"name"`
}

// OwnTablePrefix starts the name of every table that Millrace keeps for itself. No
// source selects such a table.
const OwnTablePrefix = "_millrace_"

// ParseTableName splits "database.table" at its first dot.
func ParseTableName(text string) TableName {
	database, name, qualified := strings.Cut(text, ".")
	if !qualified {
		return TableName{Name: text}
	}
	return TableName{database, name}
}

func (t TableName) String() string {
	if t.Database == "" {
		return t.Name
	}
	return t.Database + "." + t.Name
}

// Key is String without ambiguity, for checkpoint entries: a database's name may
// hold a dot.
func (t TableName) Key() string {
	return keyEscaper.Replace(t.Database) + "." + t.Name
}

var keyEscaper = strings.NewReplacer("%", "%25", ".", "%2E")

// Compare orders names by database and then by table.
func (t TableName) Compare(u TableName) int {
	if c := strings.Compare(t.Database, u.Database); c != 0 {
		return c
	}
	return strings.Compare(t.Name, u.Name)
}

// Schema is one version of a table. Once shared it never changes, nor does
// anything that it points to, so its address identifies the version.
type Schema struct {
	Table   TableName `json:"table"`
	Columns []Column  `json:"columns"`
	// Key lists the columns that identify a row: the primary key, or else a
	// unique key of NOT NULL columns. It is empty for a keyless table.
	Key []int `json:"key,omitempty"`
	// SQL is the rest of the definition, if a SQL table is the origin.
	SQL *SQLTable `json:"sql,omitempty"`
	// Retains marks a target table that rightly holds rows which its source does not.
	Retains bool `json:"retains,omitempty"`
	// Lookups lists the IDs of the columns by which cascades find a target's rows.
	Lookups []int `json:"lookups,omitempty"`
}

// Column is one column of a Schema.
type Column struct {
	// ID is above 0 and stays with the column through renames, type changes and
	// processors. It is never used again for another column of the table.
	ID   int    `json:"id"`
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Precision counts a Decimal's digits. Scale counts the fraction digits of a
	// Decimal, DateTime, Timestamp or Time.
	Precision int  `json:"precision,omitempty"`
	Scale     int  `json:"scale,omitempty"`
	Nullable  bool `json:"nullable,omitempty"`
	// Encoding is the MySQL name of the character set of a String's bytes, or
	// empty for UTF-8. Text travels as the source stored it, because several
	// character sets do not survive a round trip through Unicode.
	Encoding string `json:"encoding,omitempty"`
	// Computed marks values that a processor made or changed. Inputs then lists
	// the IDs of the source's columns that they depend on.
	Computed bool  `json:"computed,omitempty"`
	Inputs   []int `json:"inputs,omitempty"`
	// SQL is the column's definition, if it has one that its values fit.
	SQL *SQLColumn `json:"sql,omitempty"`
}

// Clone returns a copy whose Columns and Key may be changed.
func (s *Schema) Clone() *Schema {
	clone := *s
	clone.Columns, clone.Key = slices.Clone(s.Columns), slices.Clone(s.Key)
	return &clone
}

// Find returns the index of the named column, or -1. As in MySQL, the columns of
// a SQL table match in any case.
func (s *Schema) Find(name string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool {
		return c.Name == name || s.SQL != nil && strings.EqualFold(c.Name, name)
	})
}

// FindID returns the index of the column with that ID, or -1.
func (s *Schema) FindID(id int) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return c.ID == id })
}

// Names lists the columns' names.
func (s *Schema) Names() []string {
	names := make([]string, len(s.Columns))
	for i := range s.Columns {
		names[i] = s.Columns[i].Name
	}
	return names
}

// KeyNames lists the names of the key's columns.
func (s *Schema) KeyNames() []string {
	names := make([]string, len(s.Key))
	for i, column := range s.Key {
		names[i] = s.Columns[column].Name
	}
	return names
}

// ForeignKeys lists the table's foreign keys.
func (s *Schema) ForeignKeys() []ForeignKey {
	if s.SQL == nil {
		return nil
	}
	return s.SQL.ForeignKeys
}

// FirstComputedID starts the IDs of the columns that processors add, far above
// those that a source hands out.
const FirstComputedID = 1 << 24
