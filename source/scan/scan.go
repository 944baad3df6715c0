// Package scan reads a keyed table in short queries, one key range after another.
// Only the server orders and compares keys, so any collation works.
package scan

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
	"millrace/internal/mysqlrow"
)

// A chunk is sized to these, by its number of rows.
const (
	chunkBytes = 2 << 20
	chunkTime  = 500 * time.Millisecond
	firstRows  = 1000
)

// Cursor is the last key read, as SQL literals. It is empty at the table's start.
type Cursor []string

// Scanner reads one table from a cursor on.
type Scanner struct {
	Schema *change.Schema
	Cursor Cursor
	// Rows is the size of the next chunk, or 0 for the usual first size.
	Rows int
	// Dial opens the further sessions with which shards are read at once.
	Dial func(context.Context) (*mysqlconn.Conn, error)

	hints []string
	lanes []*lane
}

// Next reads the next chunk, and reports whether it was the last.
func (s *Scanner) Next(ctx context.Context, conn *mysqlconn.Conn) (chunk *change.Batch, last bool, err error) {
	if dialect.TraitsOf(conn.System).Shards() {
		return s.nextOfShards(ctx, conn)
	}
	return s.nextRange(ctx, conn, dialect.Table(s.Schema.Table))
}

// nextRange reads a chunk of the table that a session calls by that name.
func (s *Scanner) nextRange(ctx context.Context, conn *mysqlconn.Conn, table string) (chunk *change.Batch, last bool, err error) {
	if s.Rows == 0 {
		s.Rows = firstRows
		if slices.ContainsFunc(s.Schema.Columns, unbounded) {
			s.Rows = firstRows / 50
		}
	}
	chunk = change.NewBatch()
	started, cut := time.Now(), false
	err = mysqlrow.Read(ctx, conn, s.Schema, s.query(table), func() (*change.Batch, error) {
		if cut = chunk.Size() >= 2*chunkBytes; cut { // the rows have grown: the rest is read again
			return nil, nil
		}
		return chunk, nil
	})
	rows := len(chunk.Changes)
	if err != nil || rows == 0 {
		return chunk, err == nil, err
	}
	last = rows < s.Rows && !cut
	fill := max(float64(chunk.Size())/chunkBytes, float64(time.Since(started))/float64(chunkTime), 0.25)
	s.Rows = max(int(float64(rows)/fill), 1)
	if chunk.Size() < chunkBytes/2 && fill > 1 { // slow for some other reason than its size
		s.Rows = max(s.Rows, min(rows, firstRows))
	}
	s.Cursor = nil
	for _, i := range s.Schema.Key {
		s.Cursor = append(s.Cursor, keyLiteral(&s.Schema.Columns[i], chunk.Changes[rows-1].After[i]))
	}
	return chunk, last, nil
}

func unbounded(column change.Column) bool {
	return strings.HasPrefix(column.SQL.Type, "long") || strings.HasPrefix(column.SQL.Type, "medium") && column.Type != change.Int || column.Type == change.JSON
}

// query spells "after the cursor" as ranges that every server finds in the index.
func (s *Scanner) query(table string) string {
	var order, ranges []string
	equal := ""
	for n, i := range s.Schema.Key {
		name, direction, after := dialect.Name(s.Schema.Columns[i].Name), "", " > "
		if s.descends(s.Schema.Columns[i].ID) {
			direction, after = " DESC", " < "
		}
		if order = append(order, name+direction); len(s.Cursor) > 0 {
			ranges = append(ranges, equal+name+after+s.Cursor[n])
			equal += name + " = " + s.Cursor[n] + " AND "
		}
	}
	if len(ranges) > 0 {
		table += " WHERE " + strings.Join(ranges, " OR ")
	}
	return fmt.Sprintf("%s ORDER BY %s LIMIT %d", table, strings.Join(order, ", "), s.Rows)
}

func (s *Scanner) descends(id int) bool {
	return slices.ContainsFunc(s.Schema.SQL.Indexes, func(index change.Index) bool {
		return index.Kind == change.PrimaryIndex && slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Column == id && part.Descending })
	})
}

// keyLiteral spells a key so that it compares as the column sorts, in plain ASCII.
func keyLiteral(column *change.Column, value change.Value) string {
	switch labels := column.SQL.Labels; {
	case value.IsNoLabel():
		return "0"
	case column.SQL.Type == "enum": // these two sort by number, and compare by label with text
		return strconv.Itoa(slices.Index(labels, value.Text()) + 1)
	case column.SQL.Type == "set":
		var members uint64
		for label := range strings.SplitSeq(value.Text(), ",") {
			if at := slices.Index(labels, label); at >= 0 && value.Text() != "" {
				members |= 1 << at
			}
		}
		return strconv.FormatUint(members, 10)
	case column.Type == change.Bytes:
		return fmt.Sprintf("X'%x'", value.Bytes())
	case column.Type == change.String && column.SQL.Charset != "":
		return fmt.Sprintf("_%s X'%x'", column.SQL.Charset, value.Bytes())
	}
	return string(mysqlrow.AppendLiteral(nil, column, value))
}

// Estimate returns the server's guess of a table's rows.
func Estimate(ctx context.Context, conn *mysqlconn.Conn, table change.TableName) (int64, error) {
	if dialect.TraitsOf(conn.System).IsCluster() { // whose plans have another form
		count, err := conn.Value(ctx, "SELECT TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = "+dialect.Text(table.Database)+" AND TABLE_NAME = "+dialect.Text(table.Name))
		rows, _ := strconv.ParseInt(count, 10, 64)
		return rows, err
	}
	// The optimizer's figure is current, where information_schema's may be a day old.
	rows, err := conn.Rows(ctx, "EXPLAIN /*!80032 FORMAT = TRADITIONAL */ SELECT * FROM "+dialect.Table(table))
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	for _, cell := range rows[0][1:] {
		if n, err := strconv.ParseInt(cell, 10, 64); err == nil && cell != table.Name {
			return n, nil
		}
	}
	return 0, nil
}
