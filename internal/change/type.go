package change

// Type is what a column's values mean. Each type has exactly one representation.
type Type uint8

// The column types, each with the Kind and form of its values.
const (
	Boolean   Type = iota + 1 // KindInt, 0 or 1
	Int                       // KindInt, within 32 bits
	Long                      // KindInt
	ULong                     // KindUint: BIGINT UNSIGNED and BIT
	Float                     // KindFloat, exactly a float32
	Double                    // KindFloat
	Decimal                   // KindBytes: "-12.50", with exactly Scale fraction digits
	String                    // KindBytes in the column's Encoding; ENUM and SET as labels
	Bytes                     // KindBytes; geometry as a 4-byte SRID and WKB
	Date                      // KindInt: a packed Calendar at midnight
	DateTime                  // KindInt: a packed Calendar
	Timestamp                 // KindInt: microseconds since 1970 UTC, or ZeroTimestamp
	Time                      // KindInt: signed microseconds
	JSON                      // KindBytes: UTF-8 text
)

var typeNames = [...]string{
	Boolean: "boolean", Int: "int", Long: "long", ULong: "unsigned long", Float: "float",
	Double: "double", Decimal: "decimal", String: "string", Bytes: "bytes", Date: "date",
	DateTime: "datetime", Timestamp: "timestamp", Time: "time", JSON: "json",
}

// String returns the name that pipeline files use.
func (t Type) String() string { return typeNames[t] }
