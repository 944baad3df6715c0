package lake

import (
	"bytes"
	"testing"

	"millrace/internal/change"
)

func TestACascadeNeverMissesTextThatTheServerFindsEqual(t *testing.T) {
	schema := &change.Schema{Columns: []change.Column{{Type: change.String}}}
	for _, c := range []struct {
		collation, a, b string
		equal, sure     bool
	}{
		{"utf8mb4_general_ci", "straße", "strase", false, false},
		{"utf8mb4_general_ci", "a😀", "a😁", false, false},
		{"utf8mb4_general_ci", "as", "ass", false, true},
		{"utf8mb4_0900_ai_ci", "straße", "STRASSE", true, true},
		{"utf8mb4_0900_ai_ci", "straße", "strase", false, true},
		{"utf8mb4_bin", "a😀", "a😁", false, true},
	} {
		if !bytes.Equal(appendLoose(nil, schema, []int{0}, change.Row{change.TextValue(c.a)}), appendLoose(nil, schema, []int{0}, change.Row{change.TextValue(c.b)})) {
			t.Errorf("%s is not found by %s", c.a, c.b)
		}
		if equal, sure := equalUnder(c.collation, c.a, c.b); equal != c.equal || sure != c.sure {
			t.Errorf("%s and %s under %s: equal %v, sure %v", c.a, c.b, c.collation, equal, sure)
		}
	}
}

func TestAKeyWithASecondCodeIsRefused(t *testing.T) {
	convert, err := ConversionOf(change.Column{Type: change.String, Encoding: "cp932"}, change.Column{Type: change.String})
	if err != nil {
		t.Fatal(err)
	}
	convert = distinct(convert, "cp932")
	if v, err := convert(change.NewBatch(), change.TextValue("\x81\xe0")); err != nil || v.Text() != "≒" {
		t.Errorf("the usual code gave %q, %v", v.Text(), err)
	}
	if _, err := convert(change.NewBatch(), change.TextValue("\x87\x90")); err == nil {
		t.Error("two keys became one")
	}
}
