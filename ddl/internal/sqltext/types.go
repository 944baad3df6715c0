package sqltext

import "millrace/internal/change"

// IntegerBytes gives the size of each integer type.
var IntegerBytes = map[string]int{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}

// LargeBytes gives the capacity of each TEXT and BLOB type.
var LargeBytes = map[string]int64{
	"tinytext": 1<<8 - 1, "text": 1<<16 - 1, "mediumtext": 1<<24 - 1, "longtext": 1<<32 - 1,
	"tinyblob": 1<<8 - 1, "blob": 1<<16 - 1, "mediumblob": 1<<24 - 1, "longblob": 1<<32 - 1,
}

// Families of types.
var (
	// Sized are the string types that have a declared length.
	Sized      = Words("char varchar binary varbinary")
	Geometries = Words("geometry point linestring polygon multipoint multilinestring multipolygon geomcollection geometrycollection")
	Addresses  = Words("uuid inet4 inet6")
)

// MaxKeyBytes is the longest key that InnoDB holds.
const MaxKeyBytes = 3072

// FixedKeyBytes is the room that a column other than a string takes in a key.
func FixedKeyBytes(c *change.Column) int {
	fraction := (c.Scale + 1) / 2
	switch c.Type {
	case change.Decimal:
		packed := func(digits int) int { return digits/9*4 + (digits%9+1)/2 }
		return packed(c.Precision-c.Scale) + packed(c.Scale)
	case change.Date, change.Time:
		return 3 + fraction
	case change.Timestamp, change.Float:
		return 4 + fraction
	case change.DateTime:
		return 5 + fraction
	}
	switch sql := c.SQL; {
	case sql == nil:
	case IntegerBytes[sql.Type] > 0:
		return IntegerBytes[sql.Type]
	case sql.Type == "year":
		return 1
	case sql.Type == "enum":
		return 1 + min(len(sql.Labels)/256, 1)
	case sql.Type == "set" && len(sql.Labels) <= 32:
		return (len(sql.Labels) + 7) / 8
	case sql.Type == "bit":
		return (sql.Length + 7) / 8
	case sql.Type == "inet4":
		return 4
	case Addresses[sql.Type]:
		return 16
	}
	return 8
}

// IsLiteral reports whether a normalised default is one constant, in brackets or not.
func IsLiteral(value string) bool {
	for _, t := range Tokens(value) {
		word := t.Keyword()
		switch {
		case t.Kind == Name, t.Kind == Symbol && !t.Is("(") && !t.Is(")") && (!t.Is("-") || t.Start > 1):
			return false
		case word != "" && word[0] != '_' && word != "null":
			return false
		}
	}
	return true
}
