package binlog

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source/binlog/rows"
)

// PolarDB-X builds its binlog after the commits, and orders it by their timestamps, the
// TSOs. So the end of the log says nothing of what a query has seen. A fresh TSO does:
// once a marker past it has come, so has every transaction that committed before it.

// stamped is the feed of such a binlog. It gives each event the TSO of the last marker,
// and turns a marker into the end of an empty transaction.
type stamped struct {
	feed
	skipsExpiry bool
	// until ends a feed that does not follow, as the server never does. It is 0 otherwise.
	until, tso    uint64
	open, expires bool // of the current transaction
}

// tsoDigits is the length of the timestamp that starts a marker's key.
const tsoDigits = 19

// markerKey returns the key in the marker that follows a transaction, or nil.
func markerKey(e *event) []byte {
	if e.kind != replication.ROWS_QUERY_EVENT || len(e.body) == 0 {
		return nil
	}
	key, marks := bytes.CutPrefix(e.body[1:], []byte("CTS::")) // the length byte is always 1
	if key, _, _ = bytes.Cut(key, []byte("::")); !marks || len(key) < tsoDigits {
		return nil
	}
	return key
}

func isBegin(e *event) bool {
	return e.kind == replication.QUERY_EVENT && bytes.HasSuffix(e.body, []byte("\x00BEGIN"))
}

// now returns a fresh TSO.
func (s *server) now(ctx context.Context, conn *mysqlconn.Conn) (uint64, error) {
	text, err := conn.Value(ctx, s.dialect.ClockQuery)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(text, 10, 64)
}

func (s *server) resumeStamped(ctx context.Context, at position, follow bool) (_ feed, err error) {
	f := &stamped{skipsExpiry: s.config.SkipTTLDeletes}
	if !follow {
		if f.until, err = s.now(ctx, s.Conn); err != nil {
			return nil, err
		}
	}
	if at.Cut != nil {
		f.feed, err = s.merge(ctx, at.Cut)
	} else {
		f.feed, err = s.dumpFile(ctx, at.coordinates, true)
	}
	return f, err
}

func (f *stamped) fill(ctx context.Context, b *block) {
	f.feed.fill(ctx, b)
	kept := b.events[:0]
	for _, e := range b.events {
		if f.pass(&e) {
			e.end.tso = f.tso
			kept = append(kept, e)
		}
	}
	if b.events = kept; b.err == nil && f.until != 0 && f.tso >= f.until {
		b.err = errEndOfDump
	}
}

// pass reports whether the reader gets an event.
func (f *stamped) pass(e *event) bool {
	switch key, op := markerKey(e), rows.EventOf(e.kind).Op; {
	case e.kind == replication.HEARTBEAT_EVENT: // it tells that the log is idle, not that it is current
		return false
	case key != nil && !f.open:
		tso, _ := strconv.ParseUint(string(key[:tsoDigits]), 10, 64)
		f.tso, e.kind = max(f.tso, tso), replication.XID_EVENT
	case isBegin(e):
		f.open = true
	case e.kind == replication.XID_EVENT:
		f.open, f.expires = false, false
	case e.kind == replication.ROWS_QUERY_EVENT:
		f.expires = f.expires || bytes.HasSuffix(bytes.TrimSpace(e.body), []byte("::ARCHIVE"))
	case op != 0 || e.kind == replication.TABLE_MAP_EVENT:
		// The end of the log, where a first run starts, may lie inside an older transaction.
		return f.open && (op != change.Delete || !f.expires || !f.skipsExpiry)
	}
	return true
}

// checkCascades refuses a foreign key with an action. PolarDB-X logs the rows that some
// of those change and not others, and logs a parent's new key as a delete and an insert.
func (s *server) checkCascades(table *change.Schema) error {
	if !s.dialect.Stamped() || s.config.Mode == CopyOnly || len(actingParents(table)) == 0 {
		return nil
	}
	return fault.Fix(fmt.Errorf("%s has a foreign key with an action, and the binlog of %s does not tell which rows that changes", table.Table, s.dialect.Product),
		"make the action RESTRICT, leave the table out of source.tables, or set `mode: copy`")
}

// noExactCut is about keyless tables, which no statement can lock there.
func noExactCut(tables string) error {
	return fault.Fix(fmt.Errorf("a table without a primary key can be copied and then streamed only if nothing writes to it for a few seconds: %s", tables),
		"add a primary key, or pause the table's writers until its copy has begun, or set `mode: stream` or `mode: copy`")
}
