package mysqlrow

import (
	"math"
	"testing"
)

// The spellings are those of MySQL 8.0 and 8.4.
func TestDoublesAreSpeltAsMySQLDoes(t *testing.T) {
	for want, f := range map[string]float64{
		"1e15": 1e15, "100000000000000.0": 1e14, "1.2345678901234568e17": 123456789012345678, "1234567890123456.8": 1234567890123456.7,
		"0.000000000000001": 1e-15, "1e-16": 1e-16, "-0.0": math.Copysign(0, -1), "3.0": 3, "-2.5": -2.5,
	} {
		if got := string(AppendJSONDouble(nil, f)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyFragileNumbersLeaveTheText(t *testing.T) {
	for document, want := range map[string]string{
		`{"a": [1, 2.5, 3.0], "1e5\"": "7.50"}`: `CAST('{"a": [1, 2.5, 3.0], "1e5\\"": "7.50"}' AS JSON)`,
		`{"it's": 7.50, "b": [true]}`:           `JSON_OBJECT('it''s',CAST(7.50 AS JSON),'b',CAST('[true]' AS JSON))`,
		`[0.14285714285714285, -1e23]`:          `JSON_ARRAY(CAST(1.4285714285714285e-01 AS JSON),CAST(-1e+23 AS JSON))`,
		`123456789012345678901234`:              `CAST(123456789012345678901234 AS JSON)`,
		`1e5), DROP`:                            `CAST('1e5), DROP' AS JSON)`,
	} {
		if got := string(AppendExactJSON(nil, []byte(document))); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
