package ddl

import (
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// repeatable reports whether the step from one definition to the other leaves the
// same rows on any server and in any session. Strict says that the source would
// have refused to turn a NULL into a value.
func repeatable(d *dialect.Dialect, before, after *change.Schema, strict bool) bool {
	rename := renamer(before, after)
	altered := map[string]bool{}
	for i := range after.Columns {
		c := &after.Columns[i]
		at := before.FindID(c.ID)
		if at < 0 {
			if !fillsAlike(c) {
				return false
			}
			continue
		}
		old := &before.Columns[at]
		filled := old.Nullable && !c.Nullable && (!strict || c.Type == change.Timestamp)
		numbered := c.SQL.AutoIncrement && !old.SQL.AutoIncrement
		computed := c.SQL.Generated != "" && c.SQL.Generated != sqltext.Rename(old.SQL.Generated, rename)
		if filled || numbered || computed || old.SQL.Generated != "" && !old.SQL.Stored && c.SQL.Generated == "" {
			return false
		}
		if altered[strings.ToLower(c.Name)] = !sameType(old, c); !sameType(old, c) && !widens(d, old, c) {
			return false
		}
	}
	return !slices.ContainsFunc(after.Columns, func(c change.Column) bool {
		return slices.ContainsFunc(sqltext.Columns(c.SQL.Generated), func(name string) bool { return altered[strings.ToLower(name)] })
	})
}

// fillsAlike reports whether every server gives old rows the same value in a new column.
func fillsAlike(c *change.Column) bool {
	sql := c.SQL
	value := strings.Trim(sql.Default, "()")
	switch {
	case sql.AutoIncrement || sql.Generated != "" || sql.RowStart || sql.RowEnd || !sqltext.IsLiteral(sql.Default):
		return false
	case c.Nullable && (value == "" || value == "null"):
		return true
	case c.Type == change.JSON || sql.Type == "vector" || sqltext.Geometries[sql.Type] || sqltext.Addresses[sql.Type]:
		return false // one flavour holds these as plain text or bytes
	case c.Encoding != "" && (!strings.HasPrefix(value, "'") || strings.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf })) && value != "":
		return false // a default may pass through Unicode, which not every character survives
	case c.Type == change.Timestamp:
		return value != "" && strings.Trim(value, "'0-:. ") == ""
	case c.Type == change.DateTime || c.Type == change.Time || c.Type == change.Date:
		// MySQL rounds what MariaDB cuts, and moves a time with an offset to the session's zone.
		whole, fraction, _ := strings.Cut(strings.Trim(value, "'"), ".")
		_, clock, _ := strings.Cut(strings.Replace(whole, "T", " ", 1), " ")
		return len(strings.TrimRight(fraction, "0")) <= c.Scale && !strings.ContainsAny(clock, "+-")
	}
	return true
}

func sameType(old, c *change.Column) bool {
	a, b := old.SQL, c.SQL
	return a.Type == b.Type && a.Length == b.Length && a.Decimals == b.Decimals && a.Unsigned == b.Unsigned && a.Zerofill == b.Zerofill &&
		a.Collation == b.Collation && old.Precision == c.Precision && old.Scale == c.Scale && slices.Equal(a.Labels, b.Labels)
}

// widens reports whether every value of old is the same value in c.
func widens(d *dialect.Dialect, old, c *change.Column) bool {
	a, b := old.SQL, c.SQL
	signs := a.Unsigned || !b.Unsigned
	if from, to := sqltext.IntegerBytes[a.Type], sqltext.IntegerBytes[b.Type]; from > 0 {
		return to == from && a.Unsigned == b.Unsigned || to > from && signs
	}
	if a.Charset != b.Charset && (a.Charset != "utf8mb3" || b.Charset != "utf8mb4") {
		return false
	}
	switch a.Type {
	case "decimal":
		return b.Type == a.Type && signs && c.Scale >= old.Scale && c.Precision-c.Scale >= old.Precision-old.Scale
	case "float", "double":
		return (b.Type == a.Type || b.Type == "double") && signs && a.Length == 0 && b.Length == 0
	case "datetime", "timestamp", "time":
		return b.Type == a.Type && c.Scale >= old.Scale
	case "bit":
		return b.Type == a.Type && b.Length >= a.Length
	case "enum":
		return b.Type == a.Type && !slices.ContainsFunc(a.Labels, func(label string) bool { return !slices.Contains(b.Labels, label) })
	case "set":
		return b.Type == a.Type && len(b.Labels) >= len(a.Labels) && slices.Equal(a.Labels, b.Labels[:len(a.Labels)])
	}
	size := sqltext.LargeBytes[a.Type]
	if sqltext.Sized[a.Type] {
		size = int64(a.Length)
		if collation := d.Collations.ByName(a.Collation); collation != nil {
			size *= int64(collation.MaxBytes)
		}
	}
	switch {
	case size == 0 || old.Type != c.Type:
		return false
	case b.Type == "varchar" || b.Type == "varbinary" || b.Type == "char" && a.Type == "char":
		return sqltext.Sized[a.Type] && b.Length >= a.Length
	}
	return sqltext.LargeBytes[b.Type] >= size
}
