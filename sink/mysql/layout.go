package mysql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/change"
	"millrace/internal/charset"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlrow"
)

// layout spells the rows of one schema as SQL for the table that the server has.
// It follows that table, not the definition that we asked for: a user may have made
// it, or added a unique key to it.
type layout struct {
	schema *change.Schema
	// These have one element for each column of the schema.
	stored []*change.Column // the server's column
	names  []string
	// decoders are set where the server lacks the character set of the values.
	decoders []func(dst, src []byte) ([]byte, error)

	version int   // the column that decides among a key's rows, or -1
	written []int // the columns that the server does not compute
	// replaces says that a row is deleted and then inserted. With further unique
	// keys an upsert could hit another row, and values could not swap.
	replaces bool
	// inOrder forbids sorting: two spellings of one text key may both be pending,
	// and the later must win.
	inOrder bool
	// computes says that the server evaluates expressions over the rows.
	computes bool

	insertOpen, insertClose string
	keysOpen, keysBetween   string

	uploaded map[*byte]string // values, by address, that wait in user variables
	err      error
}

func newLayout(d *dialect.Dialect, schema, actual *change.Schema) (*layout, error) {
	l := &layout{schema: schema, version: -1, computes: len(actual.SQL.Checks) > 0}
	for i, column := range schema.Columns {
		at := actual.Find(column.Name)
		if at < 0 {
			return nil, fault.Fix(fmt.Errorf("the target table %s has no column %s", schema.Table, column.Name), "add the column, or run `millrace recopy` on its source table")
		}
		stored := &actual.Columns[at]
		l.stored, l.names = append(l.stored, stored), append(l.names, dialect.Name(column.Name))
		if l.decoders = append(l.decoders, nil); column.Encoding != "" && d.Collations.DefaultOf(column.Encoding) == nil {
			var err error
			if l.decoders[i], err = charset.Decoder(column.Encoding); err != nil {
				return nil, err
			}
		}
		if stored.SQL.Generated == "" {
			l.written = append(l.written, i)
		}
	}
	l.computes = l.computes || slices.ContainsFunc(actual.Columns, func(c change.Column) bool { return c.SQL.Generated != "" })
	key := schema.KeyNames()
	l.replaces = len(key) > 0 && d.UpsertCanMiss(actual)
	for _, index := range actual.SQL.Indexes {
		unique := index.Kind == change.PrimaryIndex || index.Kind == change.UniqueIndex
		l.replaces = l.replaces || len(key) > 0 && unique && !enforces(actual, index, key)
		l.computes = l.computes || slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Expression != "" })
	}
	l.inOrder = (schema.Retains || schema.SQL == nil) && slices.ContainsFunc(schema.Key, func(i int) bool {
		return schema.Columns[i].Type == change.String && !strings.HasPrefix(schema.Columns[i].Name, "_source_")
	})
	l.spellStatements(d)
	return l, nil
}

func (l *layout) spellStatements(d *dialect.Dialect) {
	var columns, updates []string
	for _, i := range l.written {
		columns = append(columns, l.names[i])
		// A number in the key cannot differ from the one that it matched.
		if !slices.Contains(l.schema.Key, i) || l.stored[i].Type == change.String || l.stored[i].Type == change.Bytes || len(l.written) == len(l.schema.Key) {
			updates = append(updates, l.names[i]+" = "+d.Inserted(l.names[i]))
		}
	}
	l.insertOpen = " (" + strings.Join(columns, ", ") + ") VALUES "
	if len(l.schema.Key) > 0 && !l.replaces {
		if len(updates) == 0 {
			updates = []string{columns[0] + " = " + d.Inserted(columns[0])}
		}
		l.insertClose = d.OnDuplicateKey() + strings.Join(updates, ", ")
	}
	l.keysOpen, l.keysBetween = " WHERE (", " OR "
	if len(l.schema.Key) == 1 {
		l.keysOpen, l.keysBetween = " WHERE "+l.names[l.schema.Key[0]]+" IN (", ","
	}
}

// takeError returns what went wrong in spelling values since the last call.
func (l *layout) takeError() (err error) {
	err, l.err = l.err, nil
	return err
}

func (l *layout) hasEncoded() bool {
	return slices.ContainsFunc(l.schema.Columns, func(c change.Column) bool { return c.Encoding != "" })
}

func (l *layout) isFragileJSON(i int, value change.Value) bool {
	return l.stored[i].Type == change.JSON && mysqlrow.HasFragileNumber(value.Bytes())
}

func (l *layout) hasNoLabel(i int, value change.Value) bool {
	return value.IsNoLabel() && l.stored[i].SQL.Type == "enum"
}

func (l *layout) appendValue(dst []byte, i int, value change.Value) []byte {
	column := &l.schema.Columns[i]
	if l.hasNoLabel(i, value) {
		return append(dst, '0')
	}
	if data := value.Bytes(); len(data) > 0 {
		if variable := l.uploaded[&data[0]]; variable != "" {
			if column.Type == change.Bytes {
				return append(dst, variable...)
			}
			return fmt.Appendf(dst, "CONVERT(%s USING %s)", variable, cmp.Or(column.Encoding, "utf8mb4"))
		}
	}
	if l.isFragileJSON(i, value) {
		return mysqlrow.AppendExactJSON(dst, value.Bytes())
	}
	if l.decoders[i] == nil || value.IsNull() {
		return mysqlrow.AppendLiteral(dst, column, value)
	}
	text, err := l.decoders[i](nil, value.Bytes())
	if err != nil {
		l.err = fault.Fix(fmt.Errorf("column %s of %s: %w", column.Name, l.schema.Table, err), "use a sink that has the character set %s", column.Encoding)
	}
	return dialect.AppendQuoted(dst, text)
}

// appendTuple also counts the warnings that the row rightly causes.
func (l *layout) appendTuple(dst []byte, row change.Row) (_ []byte, warnings int32) {
	dst = append(dst, '(')
	for n, i := range l.written {
		if n > 0 {
			dst = append(dst, ',')
		}
		if l.hasNoLabel(i, row[i]) {
			warnings++
		}
		dst = l.appendValue(dst, i, row[i])
	}
	return append(dst, ')'), warnings
}

// appendKey appends one item of the list that keysOpen starts.
func (l *layout) appendKey(dst []byte, row change.Row) []byte {
	if key := l.schema.Key; len(key) == 1 {
		return l.appendValue(dst, key[0], row[key[0]])
	}
	return l.appendEqual(dst, row, l.schema.Key)
}

// appendEqual appends a condition that compares columns as the server does.
func (l *layout) appendEqual(dst []byte, row change.Row, columns []int) []byte {
	if len(columns) == 0 {
		return append(dst, "TRUE"...)
	}
	for n, i := range columns {
		if n > 0 {
			dst = append(dst, " AND "...)
		}
		dst = l.appendValue(append(append(dst, l.names[i]...), '='), i, row[i])
	}
	return dst
}

// appendMatch appends the WHERE clause of a cascade.
func (l *layout) appendMatch(dst []byte, cascade *change.Change) []byte {
	columns := make([]int, len(cascade.Match.Columns))
	for n, id := range cascade.Match.Columns {
		columns[n] = l.schema.FindID(id)
	}
	return l.appendEqual(append(dst, " WHERE "...), cascade.Before, columns)
}

// appendIdentical appends a condition that holds only for the same bytes in the
// given columns, and that can still use an index.
func (l *layout) appendIdentical(dst []byte, row change.Row, columns []int) []byte {
	dst = append(dst, "TRUE"...)
	for _, i := range columns {
		name, stored := l.names[i], l.stored[i]
		value := l.appendValue(nil, i, row[i])
		switch {
		case row[i].IsNull():
			dst = fmt.Appendf(dst, " AND %s <=> NULL", name) // IS NULL also finds zero dates
		case stored.SQL.Type == "enum" && row[i].Text() == "":
			number := slices.Index(stored.SQL.Labels, "") + 1
			if row[i].IsNoLabel() {
				number = 0
			}
			dst = fmt.Appendf(dst, " AND %s <=> %d", name, number)
		case stored.Type == change.JSON: // as JSON, 1 equals 1.0
			dst = fmt.Appendf(dst, " AND CAST(%s AS BINARY) <=> CAST(CAST(%s AS JSON) AS BINARY)", name, value)
		case stored.Type == change.String && stored.SQL.Charset != "":
			dst = fmt.Appendf(dst, " AND %s <=> %s AND CAST(%[1]s AS BINARY) <=> CAST(CONVERT(%[2]s USING %[3]s) AS BINARY)", name, value, stored.SQL.Charset)
		case stored.Type == change.Bytes && !strings.Contains(stored.SQL.Type, "binary"): // geometry and vectors
			dst = fmt.Appendf(dst, " AND CAST(%s AS BINARY) <=> %s", name, value)
		default:
			dst = fmt.Appendf(dst, " AND %s <=> %s", name, value)
		}
	}
	return dst
}
