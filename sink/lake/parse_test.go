package lake

import (
	"testing"

	"millrace/internal/change"
)

func TestDefaultOf(t *testing.T) {
	const unknown = "unknown"
	for _, c := range []struct {
		kind change.Type
		sql  change.SQLColumn
		want string
	}{
		{change.Int, change.SQLColumn{Type: "int", Default: "-2.5"}, "-3"},
		{change.Int, change.SQLColumn{Type: "int", Default: "('7')"}, "7"},
		{change.Int, change.SQLColumn{Type: "year", Default: "69"}, unknown},
		{change.Decimal, change.SQLColumn{Type: "decimal", Default: "1.005"}, "1.01"},
		{change.Decimal, change.SQLColumn{Type: "decimal", Default: "1e999999999"}, unknown},
		{change.String, change.SQLColumn{Type: "char", Default: `'it''s \\n '`}, `it's \n`},
		{change.String, change.SQLColumn{Type: "enum", Labels: []string{"b", "a"}}, "b"},
		{change.String, change.SQLColumn{Type: "enum", Labels: []string{"b", "a"}, Default: "2"}, unknown},
		{change.String, change.SQLColumn{Type: "set", Labels: []string{"r", "w"}, Default: "'W,r'"}, "r,w"},
		{change.Bytes, change.SQLColumn{Type: "binary", Length: 2, Default: "x'ff'"}, "\xff\x00"},
		{change.Time, change.SQLColumn{Type: "time", Default: "'-0:00:00.1'"}, "-00:00:00.10"},
		{change.Time, change.SQLColumn{Type: "time", Default: "'1 2:3'"}, unknown},
		{change.Date, change.SQLColumn{Type: "date", Default: "20240229"}, "2024-02-29"},
		{change.Date, change.SQLColumn{Type: "date", Default: "'2024-02-00'"}, unknown},
	} {
		column, got := change.Column{Type: c.kind, Precision: 5, Scale: 2, SQL: &c.sql}, unknown
		if c.kind == change.Int {
			column.Scale = 0
		}
		if value, err := DefaultOf(&column); err == nil {
			got = string(column.AppendText(nil, value))
		}
		if got != c.want {
			t.Errorf("%s DEFAULT %s gives %q, want %q", c.sql.Type, c.sql.Default, got, c.want)
		}
	}
}
