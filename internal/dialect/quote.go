package dialect

import (
	"strings"

	"millrace/internal/change"
)

// Name quotes an identifier.
func Name(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Table quotes a table's name with its database.
func Table(table change.TableName) string { return Name(table.Database) + "." + Name(table.Name) }

// Text quotes a string, for a session that mysqlconn opened.
func Text(text string) string { return string(AppendQuoted(nil, []byte(text))) }

// AppendQuoted appends any bytes as a quoted literal. It relies on a utf8mb4
// session with backslash escapes, in which no byte can swallow a quote.
func AppendQuoted(dst, data []byte) []byte {
	dst = append(dst, '\'')
	start := 0
	for i, c := range data {
		if c == '\'' || c == '\\' {
			dst = append(append(dst, data[start:i]...), c)
			start = i
		}
	}
	return append(append(dst, data[start:]...), '\'')
}
