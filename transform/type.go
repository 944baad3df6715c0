package transform

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// maxPrecision is the most digits that any sink stores in a decimal.
const maxPrecision = 65

// Type is a column type as pipeline files spell it.
type Type struct {
	Kind             change.Type
	Precision, Scale int
}

var (
	plainTypes = []change.Type{
		change.Boolean, change.Int, change.Long, change.Float, change.Double, change.String,
		change.Bytes, change.Date, change.DateTime, change.Timestamp, change.JSON,
	}
	decimalType = regexp.MustCompile(`^decimal *\( *(\d{1,2}) *(?:, *(\d{1,2}) *)?\)$`)
)

// UnmarshalText reads a type's name.
func (t *Type) UnmarshalText(text []byte) error {
	name := strings.ToLower(strings.TrimSpace(string(text)))
	if strings.HasPrefix(name, "decimal") {
		*t = Type{Kind: change.Decimal}
		if match := decimalType.FindStringSubmatch(name); match != nil {
			t.Precision, _ = strconv.Atoi(match[1])
			t.Scale, _ = strconv.Atoi(match[2])
		}
		if t.Precision == 0 || t.Precision > maxPrecision || t.Scale > t.Precision {
			return fault.Fix(fmt.Errorf("%q is not a decimal type", text),
				`write "decimal(12,2)", in quotes inside { }, with up to %d digits`, maxPrecision)
		}
		return nil
	}
	names := make([]string, len(plainTypes))
	for i, kind := range plainTypes {
		names[i] = kind.String()
	}
	at := slices.Index(names, name)
	if at < 0 {
		return fault.Fix(fmt.Errorf("unknown type %q", text), "did you mean %q? The types are %s and decimal(p,s)", fault.Nearest(name, names), strings.Join(names, ", "))
	}
	*t = Type{Kind: plainTypes[at]}
	return nil
}

// MarshalText returns the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t Type) String() string {
	if t.Kind == change.Decimal {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return t.Kind.String()
}

// column returns a nullable column of the type. Times keep microseconds.
func (t Type) column() change.Column {
	c := change.Column{Type: t.Kind, Precision: t.Precision, Scale: t.Scale, Nullable: true}
	if t.Kind == change.DateTime || t.Kind == change.Timestamp || t.Kind == change.Time {
		c.Scale = 6
	}
	return c
}

func typeOf(c *change.Column) Type {
	if c.Type == change.Decimal {
		return Type{c.Type, c.Precision, c.Scale}
	}
	return Type{Kind: c.Type}
}

func (t Type) isInteger() bool {
	return t.Kind == change.Boolean || t.Kind == change.Int || t.Kind == change.Long
}

func (t Type) isFloat() bool { return t.Kind == change.Float || t.Kind == change.Double }

func (t Type) isNumber() bool {
	return t.isInteger() || t.isFloat() || t.Kind == change.ULong || t.Kind == change.Decimal
}

func (t Type) isText() bool {
	return t.Kind == change.String || t.Kind == change.Bytes || t.Kind == change.JSON
}

func (t Type) isDate() bool {
	return t.Kind == change.Date || t.Kind == change.DateTime || t.Kind == change.Timestamp
}

// asDecimal returns the decimal type that holds every value of an exact number type.
func (t Type) asDecimal() Type {
	switch t.Kind {
	case change.Decimal:
		return t
	case change.Boolean, change.Int:
		return decimalOf(10, 0)
	default:
		return decimalOf(20, 0)
	}
}

func (t Type) wholeDigits() int { return t.Precision - t.Scale }

func decimalOf(whole, scale int) Type {
	scale = min(scale, maxPrecision)
	return Type{change.Decimal, min(max(whole+scale, 1), maxPrecision), scale}
}

// maxVarchar is the longest utf8mb4 column that InnoDB indexes whole.
const maxVarchar = 768

// textLength returns the most characters that a column's text has, or 0 if unknown.
func textLength(c *change.Column) int {
	switch {
	case !typeOf(c).isText():
		return max(c.Precision+3, 32)
	case c.SQL == nil:
		return 0
	case c.SQL.Labels != nil:
		return len(strings.Join(c.SQL.Labels, ","))
	case slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, c.SQL.Type):
		return c.SQL.Length
	}
	return 0
}

// textColumn defines text of up to length characters (0 if unknown) that takes
// the place of a column.
func textColumn(from *change.Column, length int) *change.SQLColumn {
	if from.SQL == nil {
		return nil
	}
	// A binary collation never finds two values equal that another kept apart.
	c := &change.SQLColumn{Type: "longtext", Charset: "utf8mb4", Collation: "utf8mb4_bin", Comment: from.SQL.Comment}
	if from.SQL.Charset == c.Charset {
		c.Collation = from.SQL.Collation
	}
	if length > 0 && length <= maxVarchar {
		c.Type, c.Length = "varchar", length
	}
	return c
}
