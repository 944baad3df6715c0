package gbase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/charset"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/internal/mysqlrow"
	"millrace/sink"
)

const (
	// commitsKey holds the number of the last commit, as keyless rows carry it.
	commitsKey = "sink/commits"
	// writerKey holds the server's number for the owner's session.
	writerKey      = "sink/writer"
	bufferBytes    = 32 << 20
	statementBytes = 1 << 20
	rowOverhead    = 100
)

type session struct {
	*journal
	every   time.Duration
	commits int64

	pending           map[*change.Schema]*buffer
	order             []*buffer
	buffered, written int
}

// buffer holds the changes of one schema, as SQL.
type buffer struct {
	schema *change.Schema
	// matches selects the rows to delete, and tuples holds the rows to insert after
	// that. Both have one element for each key; a deleted row's tuple is empty.
	matches, tuples []string
	byMatch         map[string]int
}

// recover takes over, finishes any DDL, and removes the keyless rows of a lost commit.
func (s *session) recover(ctx context.Context, held int64) error {
	next, err := s.state.Claim(held)
	if err != nil {
		return err
	}
	if err := s.append(ctx, next, nil); err != nil {
		return err
	}
	if err := s.awaitPredecessor(ctx); err != nil {
		return err
	}
	if entry := s.state.Entries[intentKey]; entry != "" {
		in, err := checkpoint.Decode[intent](intentKey, entry)
		if err == nil {
			err = s.carryOut(ctx, in)
		}
		if err != nil {
			return err
		}
	}
	s.commits, _ = strconv.ParseInt(s.state.Entries[commitsKey], 10, 64)
	for key, entry := range s.state.Entries.Under(definitionPrefix) {
		table, err := checkpoint.Decode[change.Schema](definitionPrefix+key, entry)
		if err == nil && len(table.Key) == 0 {
			err = s.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s > %d", dialect.Table(table.Table), commitColumn, s.commits))
		}
		if err != nil && !isMissing(err) {
			return s.explain(err, table.Table)
		}
	}
	return nil
}

// awaitPredecessor ends the last owner's session, whose statement may still be running,
// and reads the state again. A session of that number is only taken for the owner's if
// it is of this account and in the state's database, since numbers are used again.
func (s *session) awaitPredecessor(ctx context.Context) error {
	claimed := s.state.Version
	id, _ := strconv.ParseUint(s.state.Entries[writerKey], 10, 32)
	for id != 0 {
		sessions, err := s.Rows(ctx, "SHOW PROCESSLIST")
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(sessions, func(row []string) bool {
			return row[0] == strconv.FormatUint(id, 10) && row[1] == s.User() && row[3] == s.table.Database
		}) {
			break
		}
		if err := s.Exec(ctx, fmt.Sprint("KILL ", id)); err != nil && mysqlconn.Code(err) != mysql.ER_NO_SUCH_THREAD {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	own, err := s.Value(ctx, "SELECT CONNECTION_ID()")
	if err = errors.Join(err, s.Exec(ctx, "USE "+dialect.Name(s.table.Database)), s.load(ctx)); err != nil {
		return err
	}
	if s.state.Epoch != claimed.Epoch {
		return checkpoint.ErrFenced
	}
	return s.append(ctx, s.state.Next(), checkpoint.Entries{writerKey: own})
}

// Write implements sink.Session.
func (s *session) Write(ctx context.Context, batch *change.Batch) error {
	for i := range batch.Changes {
		c := &batch.Changes[i]
		var err error
		if c.Op == change.Cascade {
			err = s.sweep(ctx, c)
		} else {
			err = s.add(ctx, c)
		}
		if err == nil && s.buffered >= bufferBytes {
			err = s.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) add(ctx context.Context, c *change.Change) error {
	table := c.Schema
	if len(table.Key) == 0 && c.Before != nil {
		return fault.Fix(fmt.Errorf("a row of %s was changed or deleted, and without a key GBase 8a cannot repeat that safely", table.Table),
			"give the source table a primary key and run `millrace recopy` on it, or leave it out of source.tables")
	}
	b := s.pending[table]
	if b == nil {
		if slices.ContainsFunc(s.order, func(other *buffer) bool { return other.schema.Table == table.Table }) { // keep the table's order
			if err := s.flush(ctx); err != nil {
				return err
			}
		}
		b = &buffer{schema: table, byMatch: map[string]int{}}
		s.pending[table], s.order = b, append(s.order, b)
	}
	for n, row := range []change.Row{c.Before, c.After} {
		if row == nil {
			continue
		}
		values, err := literals(table, row)
		if err != nil {
			return err
		}
		match, tuple := equal(table, values, table.Key), ""
		if len(table.Key) == 0 {
			values = append(values, strconv.FormatInt(s.commits+1, 10))
		}
		if n == 1 {
			tuple = "(" + strings.Join(values, ",") + ")"
		}
		if at, seen := b.byMatch[match]; seen && len(table.Key) > 0 {
			b.tuples[at] = tuple
		} else {
			b.byMatch[match] = len(b.tuples)
			b.matches, b.tuples = append(b.matches, match), append(b.tuples, tuple)
		}
		size := len(match) + len(tuple) + rowOverhead
		s.buffered, s.written = s.buffered+size, s.written+size
	}
	return nil
}

// literals spells a row, with its text in UTF-8.
func literals(table *change.Schema, row change.Row) ([]string, error) {
	values := make([]string, len(row), len(row)+1)
	for i, value := range row {
		column := &table.Columns[i]
		if column.Encoding == "" || value.IsNull() {
			values[i] = string(mysqlrow.AppendLiteral(nil, column, value))
			continue
		}
		decode, err := charset.Decoder(column.Encoding)
		var text []byte
		if err == nil {
			text, err = decode(nil, value.Bytes())
		}
		if err != nil {
			return nil, fault.Fix(fmt.Errorf("column %s of %s: %w", column.Name, table.Table, err), "correct the value at the source, or drop the column with a processor")
		}
		values[i] = string(dialect.AppendQuoted(nil, text))
	}
	return values, nil
}

// equal is the condition that columns hold exactly these values, trailing spaces too.
func equal(table *change.Schema, values []string, columns []int) string {
	var terms []string
	for _, i := range columns {
		name := dialect.Name(table.Columns[i].Name)
		if terms = append(terms, name+"="+values[i]); table.Columns[i].Type == change.String {
			terms = append(terms, "LENGTH("+name+")=LENGTH("+values[i]+")")
		}
	}
	return strings.Join(terms, " AND ")
}

// sweep deletes or marks the rows that one source table, or one copy of it, has written.
func (s *session) sweep(ctx context.Context, c *change.Change) error {
	table := c.Schema
	if c.Match.Parent != (change.TableName{}) {
		return errCascades(table)
	}
	before, beforeErr := literals(table, c.Before)
	after, afterErr := literals(table, c.After)
	if err := errors.Join(beforeErr, afterErr, s.flush(ctx)); err != nil {
		return err
	}
	var columns []int
	for _, id := range c.Match.Columns {
		columns = append(columns, table.FindID(id))
	}
	var assignments []string
	for i, value := range after {
		if value != before[i] {
			assignments = append(assignments, dialect.Name(table.Columns[i].Name)+"="+value)
		}
	}
	statement := "DELETE FROM " + dialect.Table(table.Table)
	if c.After != nil {
		statement = "UPDATE " + dialect.Table(table.Table) + " SET " + strings.Join(assignments, ", ")
	}
	return s.explain(s.Exec(ctx, statement+" WHERE "+cmp.Or(equal(table, before, columns), "TRUE")), table.Table)
}

func (s *session) flush(ctx context.Context) error {
	if err := s.checkOwner(ctx); err != nil {
		return err
	}
	for _, b := range s.order {
		name, columns := dialect.Table(b.schema.Table), b.schema.Names()
		if len(b.schema.Key) == 0 {
			columns = append(columns, commitColumn)
		}
		for i := range columns {
			columns[i] = dialect.Name(columns[i])
		}
		const mostKeys = 1000
		err := s.send(ctx, "DELETE FROM "+name+" WHERE ", b.matches, " OR ", mostKeys)
		if err == nil {
			err = s.send(ctx, "INSERT INTO "+name+" ("+strings.Join(columns, ", ")+") VALUES ", b.tuples, ",", len(b.tuples))
		}
		if err != nil {
			return s.explain(err, b.schema.Table)
		}
	}
	clear(s.pending)
	s.order, s.buffered = nil, 0
	return nil
}

// send runs as many statements as a list takes. It leaves out the empty items.
func (s *session) send(ctx context.Context, head string, items []string, between string, most int) error {
	for items = slices.DeleteFunc(items, func(item string) bool { return item == "" }); len(items) > 0; {
		count, size := 1, len(head)+len(items[0])
		if size >= s.maxPacket {
			return fault.Fix(fmt.Errorf("%.100s: a row takes %d bytes, and %s accepts %d", head, size, s.Name, s.maxPacket), "raise max_allowed_packet on the sink")
		}
		for ; count < min(len(items), most); count++ {
			if size += len(between) + len(items[count]); size > min(statementBytes, s.maxPacket/2) {
				break
			}
		}
		if err := s.Exec(ctx, head+strings.Join(items[:count], between)); err != nil {
			return err
		}
		items = items[count:]
	}
	return nil
}

// Pace implements sink.Session.
func (s *session) Pace() sink.Pace { return sink.Pace{Full: s.written >= bufferBytes, Every: s.every} }

// Commit implements sink.Session.
func (s *session) Commit(ctx context.Context, update checkpoint.Entries) error {
	if err := s.flush(ctx); err != nil || len(update) == 0 && s.written == 0 {
		return err
	}
	s.commits, s.written = s.commits+1, 0
	entries := checkpoint.Entries{commitsKey: strconv.FormatInt(s.commits, 10)}
	entries.Merge(update)
	return s.append(ctx, s.state.Next(), entries)
}
