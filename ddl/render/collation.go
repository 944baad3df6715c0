package render

import (
	"fmt"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
)

// firstOf returns the first of the collations that the target has, or nil.
func (t *table) firstOf(names ...string) *dialect.Collation {
	for _, name := range names {
		if c := t.dialect.Collations.ByName(name); c != nil {
			return c
		}
	}
	return nil
}

// exactUnicode is the utf8mb4 collation under which only equal texts are equal.
func (t *table) exactUnicode() *dialect.Collation {
	if c := t.firstOf("utf8mb4_0900_bin", "utf8mb4_nopad_bin"); c != nil {
		return c
	}
	return &dialect.Collation{Name: "utf8mb4_bin", Charset: "utf8mb4", MaxBytes: 4}
}

// nearestCollation returns the target's collation that compares most like the
// named one. A character set that the target lacks becomes utf8mb4.
func (t *table) nearestCollation(charset, name string) *dialect.Collation {
	if t.dialect.Collations.DefaultOf(charset) == nil {
		charset = "utf8mb4"
	}
	var kin []string
	switch {
	case strings.HasSuffix(name, "_bin"):
		kin = []string{"nopad_bin", "bin"}
	case strings.HasSuffix(name, "_as_ci"):
		kin = []string{"uca1400_nopad_as_ci", "0900_as_ci", "bin"}
	case strings.Contains(name, "_cs"):
		kin = []string{"uca1400_nopad_as_cs", "0900_as_cs", "bin"}
	case strings.Contains(name, "_0900_") || strings.Contains(name, "_uca1400_"):
		kin = []string{"uca1400_nopad_ai_ci", "0900_ai_ci", "unicode_520_ci"}
	}
	for i := range kin {
		kin[i] = charset + "_" + kin[i]
	}
	if c := t.firstOf(slices.Concat([]string{name}, kin, []string{strings.Replace(name, "_nopad", "", 1)})...); c != nil {
		return c
	}
	if c := t.dialect.Collations.DefaultOf(charset); c != nil {
		return c
	}
	return t.exactUnicode()
}

// losslessInUnicode holds the character sets whose texts stay distinct in utf8mb4.
var losslessInUnicode = sqltext.Words("utf8mb3 latin1 ascii ucs2 utf16 utf16le utf32 gb18030")

// columnCollation never lets values collide that the source tells apart, where
// that would matter.
func (t *table) columnCollation(c *column) (*dialect.Collation, error) {
	charset, name := c.SQL.Charset, c.SQL.Collation
	if same := t.firstOf(name); same != nil {
		return same, nil
	}
	if len(c.SQL.Labels) == 0 && !t.keyed(c.ID) {
		return t.nearestCollation(charset, name), nil
	}
	if exact := t.firstOf(charset+"_0900_bin", charset+"_nopad_bin"); exact != nil {
		return exact, nil
	}
	if padded := t.firstOf(charset + "_bin"); padded != nil && !strings.Contains(name, "nopad") && !strings.Contains(name, "_0900_") {
		return padded, nil
	}
	if exact := t.firstOf(t.exactUnicode().Name); exact != nil && losslessInUnicode[charset] {
		return exact, nil
	}
	return nil, fault.Fix(fmt.Errorf("the target has no collation that tells apart all the keys that %s does", name),
		"give the column another collation at the source, or use a target of the source's kind")
}

func (t *table) keyed(id int) bool {
	return slices.Contains(t.schema.Key, t.schema.FindID(id)) ||
		slices.ContainsFunc(t.origin.ForeignKeys, func(key change.ForeignKey) bool { return slices.Contains(key.Columns, id) }) ||
		slices.ContainsFunc(t.origin.Indexes, func(index change.Index) bool { return isUnique(&index) && hasColumn(&index, id) })
}
