package rows

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/change"
)

// ErrPartialImage means that a row event leaves columns out.
var ErrPartialImage = errors.New("the row event does not hold every column")

// Decoder reads the row events of one table map.
type Decoder struct {
	schema  *change.Schema
	columns []column // the schema's, then the hidden ones
	// rowEnd is the column that ends a version of a system-versioned row, or -1.
	rowEnd      int
	jsonColumns int
}

// column pairs what the binlog knows with what only the definition does.
type column struct {
	logged
	defined *change.Column
}

// hiddenColumn stands for a column that no definition shows.
var hiddenColumn = &change.Column{SQL: &change.SQLColumn{}}

// loggedAs lists the binlog's types for each SQL type that does not have one of text.
var loggedAs = map[string][]byte{
	"tinyint": {mysql.MYSQL_TYPE_TINY}, "smallint": {mysql.MYSQL_TYPE_SHORT}, "mediumint": {mysql.MYSQL_TYPE_INT24},
	"int": {mysql.MYSQL_TYPE_LONG}, "bigint": {mysql.MYSQL_TYPE_LONGLONG}, "year": {mysql.MYSQL_TYPE_YEAR}, "bit": {mysql.MYSQL_TYPE_BIT},
	"float": {mysql.MYSQL_TYPE_FLOAT}, "double": {mysql.MYSQL_TYPE_DOUBLE}, "decimal": {mysql.MYSQL_TYPE_NEWDECIMAL},
	"date": {mysql.MYSQL_TYPE_DATE}, "time": {mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIME},
	"datetime": {mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_DATETIME}, "timestamp": {mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_TIMESTAMP},
	"enum": {mysql.MYSQL_TYPE_ENUM}, "set": {mysql.MYSQL_TYPE_SET}, "json": {mysql.MYSQL_TYPE_JSON},
}

var loggedAsText = []byte{
	mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_BLOB,
	mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR, typeCompressedBlob, typeCompressedVarchar,
}

// NewDecoder checks that the table map is one of the schema, with that many hidden
// columns after it. hiddenKey allows one more, a BIGINT, if there is no primary key.
func NewDecoder(m *TableMap, schema *change.Schema, hidden int, hiddenKey bool) (*Decoder, error) {
	want := len(schema.Columns) + hidden
	hasPrimary := slices.ContainsFunc(schema.SQL.Indexes, func(index change.Index) bool { return index.Kind == change.PrimaryIndex })
	if hiddenKey && !hasPrimary && len(m.columns) == want+1 && m.columns[want].kind == mysql.MYSQL_TYPE_LONGLONG {
		want++
	}
	if len(m.columns) != want {
		return nil, fmt.Errorf("the binlog has %d columns, and the definition %d", len(m.columns), want)
	}
	d := &Decoder{schema: schema, rowEnd: -1}
	if schema.SQL.Versioned {
		d.rowEnd = len(schema.Columns) + 1
	}
	for i, l := range m.columns {
		c := column{l, hiddenColumn}
		if i < len(schema.Columns) {
			c.defined = &schema.Columns[i]
			if err := checkColumn(l, c.defined); err != nil {
				return nil, err
			}
			if c.defined.SQL.RowEnd {
				d.rowEnd = i
			}
		}
		if l.kind == mysql.MYSQL_TYPE_JSON {
			d.jsonColumns++
		}
		d.columns = append(d.columns, c)
	}
	if d.rowEnd >= 0 && (d.rowEnd >= len(d.columns) || d.columns[d.rowEnd].kind != mysql.MYSQL_TYPE_TIMESTAMP2) {
		return nil, errors.New("it is system-versioned by transaction ID, which MariaDB does not log")
	}
	return d, nil
}

func checkColumn(l logged, defined *change.Column) error {
	kinds, known := loggedAs[defined.SQL.Type]
	if !known {
		kinds = loggedAsText
	}
	switch {
	case !slices.Contains(kinds, l.kind):
		return fmt.Errorf("column %s is defined as %s, and the binlog has type %d", defined.Name, defined.SQL.Type, l.kind)
	case l.kind == mysql.MYSQL_TYPE_NEWDECIMAL && (l.size != defined.Precision || l.scale != defined.Scale):
		return fmt.Errorf("column %s is defined as decimal(%d,%d), and the binlog has decimal(%d,%d)", defined.Name, defined.Precision, defined.Scale, l.size, l.scale)
	case len(kinds) == 2 && l.kind == kinds[1] && defined.Scale > 0:
		return fmt.Errorf("column %s has fractions in the format of MariaDB 5.3, which ALTER TABLE ... FORCE converts", defined.Name)
	}
	return nil
}

// Event is what a row event does.
type Event struct {
	Op change.Op
	// extra says that the header has a part of variable length, and partial that
	// JSON values may be differences.
	extra, partial, compressed bool
}

// EventOf describes a type of row event. Its Op is 0 for any other type.
func EventOf(kind replication.EventType) Event {
	if int(kind) < len(events) {
		return events[kind]
	}
	return Event{}
}

var events = [...]Event{
	replication.WRITE_ROWS_EVENTv1:                      {Op: change.Insert},
	replication.UPDATE_ROWS_EVENTv1:                     {Op: change.Update},
	replication.DELETE_ROWS_EVENTv1:                     {Op: change.Delete},
	replication.WRITE_ROWS_EVENTv2:                      {Op: change.Insert, extra: true},
	replication.UPDATE_ROWS_EVENTv2:                     {Op: change.Update, extra: true},
	replication.DELETE_ROWS_EVENTv2:                     {Op: change.Delete, extra: true},
	replication.PARTIAL_UPDATE_ROWS_EVENT:               {Op: change.Update, extra: true, partial: true},
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {Op: change.Insert, compressed: true},
	replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {Op: change.Update, compressed: true},
	replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {Op: change.Delete, compressed: true},
}

// ChecksForeignKeys reports whether the session behind a row event ran cascades.
func ChecksForeignKeys(body []byte) bool {
	const noForeignKeyChecks = 2
	return len(body) > 6 && body[6]&noForeignKeyChecks == 0
}

// Decode calls visit with each change of a row event, in memory of the batch.
func (d *Decoder) Decode(batch *change.Batch, event Event, body []byte, visit func(op change.Op, before, after change.Row)) error {
	in := input{data: body}
	in.take(8)
	if event.extra {
		in.take(in.length(2) - 2)
	}
	if in.packed() != len(d.columns) {
		return ErrDamaged
	}
	for _, used := range []bool{true, event.Op == change.Update} {
		if used && !d.complete(in.take((len(d.columns)+7)/8)) {
			return ErrPartialImage
		}
	}
	if event.compressed {
		var err error
		if in.data, err = mysql.DecompressMariadbData(in.data); err != nil {
			return ErrDamaged
		}
	}
	for len(in.data) > 0 {
		var before, after change.Row
		var err error
		if event.Op != change.Insert {
			before, err = d.row(batch, &in, nil, nil)
		}
		if event.Op != change.Delete && err == nil {
			var differences []byte
			const partialJSON = 1
			if event.partial && in.packed()&partialJSON != 0 {
				differences = in.take((d.jsonColumns + 7) / 8)
			}
			after, err = d.row(batch, &in, differences, before)
		}
		if in.short {
			return ErrDamaged
		} else if err != nil {
			return err
		}
		switch before, after = d.visible(before), d.visible(after); {
		case before != nil && after != nil:
			visit(change.Update, before, after)
		case before != nil:
			visit(change.Delete, before, nil)
		case after != nil:
			visit(change.Insert, nil, after)
		}
	}
	return nil
}

func (d *Decoder) complete(present []byte) bool {
	for i := range d.columns {
		if !bit(present, i) {
			return false
		}
	}
	return true
}

// visible returns what a SELECT sees of a row: no hidden column, and nothing of an
// old version. The current version ends at the greatest TIMESTAMP.
func (d *Decoder) visible(row change.Row) change.Row {
	const greatestTimestamp = (1<<31-1)*1_000_000 + 999_999
	if row == nil || d.rowEnd >= 0 && row[d.rowEnd].Int() < greatestTimestamp {
		return nil
	}
	return row[:len(d.schema.Columns):len(d.schema.Columns)]
}

// row reads one image. differences has a bit for each JSON column that holds edits
// of its value in before.
func (d *Decoder) row(batch *change.Batch, in *input, differences []byte, before change.Row) (change.Row, error) {
	row := batch.NewRow(len(d.columns))
	nulls := in.take((len(d.columns) + 7) / 8)
	jsonSeen := 0
	for i := range d.columns {
		c := &d.columns[i]
		if c.kind == mysql.MYSQL_TYPE_JSON {
			jsonSeen++
		}
		var err error
		switch {
		case bit(nulls, i):
		case c.kind == mysql.MYSQL_TYPE_JSON && bit(differences, jsonSeen-1):
			var text []byte
			text, err = patchJSON(before[i].Bytes(), in.take(in.length(c.size)))
			row[i] = batch.CopyBytes(text)
		default:
			row[i], err = c.value(batch, in)
		}
		if err != nil && i < len(d.schema.Columns) {
			return nil, fmt.Errorf("column %s: %w", d.schema.Columns[i].Name, err)
		} else if err != nil {
			return nil, err
		}
	}
	return row, nil
}
