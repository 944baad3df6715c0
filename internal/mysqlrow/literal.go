// Package mysqlrow moves rows between the change model and MySQL's text protocol,
// exactly: as literals one way, and from query results the other.
package mysqlrow

import (
	"strconv"

	"millrace/internal/change"
	"millrace/internal/dialect"
)

// AppendLiteral appends a value as SQL, for a session that mysqlconn opened.
func AppendLiteral(dst []byte, column *change.Column, v change.Value) []byte {
	if v.IsNull() {
		return append(dst, "NULL"...)
	}
	switch column.Type {
	case change.Boolean, change.Int, change.Long, change.ULong, change.Decimal:
		return column.AppendText(dst, v)
	case change.Float, change.Double:
		// A FLOAT goes as the double that it equals. Its own shortest form would be
		// rounded twice, and would not compare equal to the stored value.
		return strconv.AppendFloat(dst, v.Float(), 'e', -1, 64)
	case change.Date, change.DateTime, change.Timestamp, change.Time:
		return append(column.AppendText(append(dst, '\''), v), '\'')
	case change.Bytes:
		dst = append(dst, "_binary"...)
	case change.String, change.JSON:
		if column.Encoding != "" {
			dst = append(append(dst, '_'), column.Encoding...)
		}
	}
	return dialect.AppendQuoted(dst, v.Bytes())
}
