package change

// Action is what happens to a table as a whole.
type Action uint8

// The actions, with the schemas that each carries.
const (
	// Declare (After) introduces a table to a read, with its schema at that point.
	// It does not imply that the table is new, or empty.
	Declare Action = iota + 1
	// Create (After) is a new, empty table.
	Create
	// Alter (Before, After) is any change of definition, the name included.
	// Columns correspond by ID.
	Alter
	// Truncate (Before, After) removes every row.
	Truncate
	// Drop (Before) removes the table.
	Drop
	// BeginCopy (After) starts the table again from nothing: the changes from
	// here on rebuild it whole. Before is set if the sink holds an older version.
	BeginCopy
	// EndCopy (After) says that the rebuilt table is complete.
	EndCopy
)

// TableChange is one table's part of a DDL.
type TableChange struct {
	Action        Action
	Before, After *Schema
	// Unrepeatable marks an Alter whose effect on the old rows does not follow
	// from the two schemas, such as a volatile default or a dropped partition.
	Unrepeatable bool
	// DropsDatabase marks a Drop that is part of dropping the table's database.
	DropsDatabase bool
	// Deselected marks a Drop that only ends the replication of a table. It never
	// reaches a sink.
	Deselected bool
	// Rows estimates the size of the table at a BeginCopy, or is 0.
	Rows int64
}

// DDL is a group of table changes that take effect together, in order.
type DDL struct {
	// Statement is the source's SQL, or empty if the source's reader made the DDL.
	Statement string
	// At names the statement's place in the source, the same on every read.
	At     string
	Tables []TableChange
}
