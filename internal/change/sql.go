package change

// SQLColumn is a column as a MySQL-family server defines it. Expressions are SQL
// text in UTF-8, with `quoted` names and 'backslash-escaped' strings.
type SQLColumn struct {
	// Name is what the table's expressions call the column, whatever name a
	// processor gives it.
	Name string `json:"name,omitempty"`
	// Type is information_schema's DATA_TYPE: "mediumint", "varchar", "point".
	Type string `json:"type"`
	// Length is the number in brackets: characters, bytes, bits, dimensions, an
	// integer's display width, or the M of FLOAT(M,D) with D in Decimals.
	Length   int      `json:"length,omitempty"`
	Decimals int      `json:"decimals,omitempty"`
	Unsigned bool     `json:"unsigned,omitempty"`
	Zerofill bool     `json:"zerofill,omitempty"`
	Labels   []string `json:"labels,omitempty"` // of an ENUM or SET
	// Charset and Collation are set on every text column, inherited or not.
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
	// Default is a literal, CURRENT_TIMESTAMP or an expression in brackets.
	Default       string `json:"default,omitempty"`
	OnUpdate      string `json:"on_update,omitempty"`
	AutoIncrement bool   `json:"auto_increment,omitempty"`
	// Generated is a generated column's expression; Stored is false if virtual.
	Generated string `json:"generated,omitempty"`
	Stored    bool   `json:"stored,omitempty"`
	Invisible bool   `json:"invisible,omitempty"`
	SRID      string `json:"srid,omitempty"`
	Comment   string `json:"comment,omitempty"`
	// Compressed marks a MariaDB column whose values are compressed in the binlog.
	Compressed bool `json:"compressed,omitempty"`
	// RowStart and RowEnd mark the declared time columns of a Versioned table.
	RowStart bool `json:"row_start,omitempty"`
	RowEnd   bool `json:"row_end,omitempty"`
}

// SQLTable is what a MySQL-family table has besides its columns. Columns are
// named by ID; a processor may have removed them from the schema.
type SQLTable struct {
	// Flavor is the family of servers whose SQL the expressions are in.
	Flavor      string       `json:"flavor,omitempty"`
	Indexes     []Index      `json:"indexes,omitempty"`
	ForeignKeys []ForeignKey `json:"foreign_keys,omitempty"`
	Checks      []Check      `json:"checks,omitempty"`
	Engine      string       `json:"engine,omitempty"`
	Charset     string       `json:"charset,omitempty"`
	Collation   string       `json:"collation,omitempty"`
	RowFormat   string       `json:"row_format,omitempty"`
	Comment     string       `json:"comment,omitempty"`
	// Partitioning is the whole clause, from PARTITION BY on.
	Partitioning string `json:"partitioning,omitempty"`
	// Sharding holds PolarDB-X's own clauses, such as DBPARTITION BY or BROADCAST.
	Sharding string `json:"sharding,omitempty"`
	// Versioned marks a MariaDB table WITH SYSTEM VERSIONING. It keeps and logs
	// old versions of its rows, and logs a DELETE as an update of the row's end.
	Versioned bool `json:"versioned,omitempty"`
	// Period lists the start and end columns of a MariaDB application-time period.
	Period []int `json:"period,omitempty"`
	// LastID is the highest column ID that the table has ever had.
	LastID int `json:"last_id"`
}

// IndexKind is the keyword before KEY.
type IndexKind string

// The kinds of index.
const (
	PlainIndex    IndexKind = ""
	PrimaryIndex  IndexKind = "PRIMARY"
	UniqueIndex   IndexKind = "UNIQUE"
	FulltextIndex IndexKind = "FULLTEXT"
	SpatialIndex  IndexKind = "SPATIAL"
)

// Index is a key of a SQL table, under the name that the server gave it.
type Index struct {
	Name      string      `json:"name"`
	Kind      IndexKind   `json:"kind,omitempty"`
	Parts     []IndexPart `json:"parts"`
	Parser    string      `json:"parser,omitempty"`
	Invisible bool        `json:"invisible,omitempty"`
	Comment   string      `json:"comment,omitempty"`
	// Implicit marks an index that the server made for a foreign key, and drops
	// once another can serve.
	Implicit bool `json:"implicit,omitempty"`
	// Hashed marks a MariaDB unique index that is kept on a hidden hash column.
	Hashed bool `json:"hashed,omitempty"`
	// Global marks a PolarDB-X global index, and Sharding says how it is split.
	Global   bool   `json:"global,omitempty"`
	Sharding string `json:"sharding,omitempty"`
}

// IndexPart is a column, its first Prefix characters, or an expression.
type IndexPart struct {
	Column     int    `json:"column,omitempty"`
	Prefix     int    `json:"prefix,omitempty"`
	Expression string `json:"expression,omitempty"`
	Descending bool   `json:"descending,omitempty"`
}

// ReferentialAction is what a child row undergoes when its parent changes.
type ReferentialAction string

// The actions. Restrict stands for every action that changes no child row.
const (
	Restrict   ReferentialAction = ""
	CascadeRow ReferentialAction = "CASCADE"
	SetNull    ReferentialAction = "SET NULL"
)

// ForeignKey ties columns of a table to the named columns of its parent.
type ForeignKey struct {
	Name          string            `json:"name"`
	Columns       []int             `json:"columns"`
	Parent        TableName         `json:"parent"`
	ParentColumns []string          `json:"parent_columns"`
	OnDelete      ReferentialAction `json:"on_delete,omitempty"`
	OnUpdate      ReferentialAction `json:"on_update,omitempty"`
	// Derived marks a name such as orders_ibfk_1, which follows the table's.
	Derived bool `json:"derived,omitempty"`
}

// Check is a CHECK constraint.
type Check struct {
	Name        string `json:"name"`
	Expression  string `json:"expression"`
	NotEnforced bool   `json:"not_enforced,omitempty"`
	// Derived marks a name such as orders_chk_1, which follows the table's.
	Derived bool `json:"derived,omitempty"`
	// Column is set if MariaDB holds the check as part of that column's definition.
	Column int `json:"column,omitempty"`
}
