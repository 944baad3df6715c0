package change

// Op is what happened to a row.
type Op uint8

// The operations, with the rows that each carries.
const (
	Insert Op = iota + 1 // After
	Update               // Before and After
	Delete               // Before
	Copy                 // After: a row that was read, not an event
	// Cascade is a foreign key's action on every row that matches Before in the
	// Match columns, as the server compares. Such a row goes if After is nil, and
	// else takes After's value wherever it differs from Before. The other columns
	// of Before are NULL.
	Cascade
)

var opNames = [...]string{Insert: "insert", Update: "update", Delete: "delete", Copy: "copy", Cascade: "cascade"}

func (o Op) String() string { return opNames[o] }

// Change is one operation on a row. Both rows are whole and follow Schema.
type Change struct {
	Op Op
	// Sparse says that only the key of Before can be relied on: a Delete's other
	// values may be NULL, and an Update's are those of After.
	Sparse bool
	// Part counts, from 1, the rows that processors made of one record, if several. On
	// their input, it asks for that row alone.
	Part uint16
	// Origin is the index that the change had in its batch when the source emitted
	// it. It leads from a row that a sink rejects back to the record.
	Origin        int32
	Schema        *Schema
	Before, After Row
	// Match is set for a Cascade.
	Match *ForeignKey
	// Offset is the change's place in its batch's Stream.
	Offset int64
	// Time is when it happened at the source, in microseconds since 1970.
	Time int64
}

// Image returns the newest row of the change.
func (c *Change) Image() Row {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Rejected is a record that could not be processed, as the source gave it.
type Rejected struct {
	Change Change
	// Reason names the field and the remedy, and never holds a row's values.
	Reason error
}
