package binlog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source/scan"
)

// load is a copy in one consistent read, for tables that cannot be copied in
// chunks. Their events are dropped up to the exact position of the read. The stream
// then waits for the load, and an interrupted load starts again empty.
//
// MariaDB tells a snapshot's position. On MySQL a snapshot is exact for tables that
// nothing changed from before it began until the head after. A keyless table that is
// too busy for that is locked, for the moment that it takes to begin one. A keyed
// table never is: it goes on trying.
type load struct {
	tables   []*followed
	attempts int
	misfits  int // attempts that met another definition

	conn    *mysqlconn.Conn // with the snapshot; nil before it is taken
	schemas []*change.Schema
	head    coordinates
	// The snapshot holds if it is exact at head, or no table was changed after since
	// by a transaction that is not in seen.
	exact bool
	since int64
	seen  mysql.GTIDSet
}

// lockFreeAttempts is how often a snapshot is tried without a lock. With GTIDs an
// attempt takes a moment, and without them a second.
func (r *reader) lockFreeAttempts() int {
	if r.done != nil || r.from.dialect.Stamped() { // where there is no lock to fall back on
		return 30
	}
	return 3
}

// inSnapshot reports whether the load of a table has the open transaction for sure.
func (r *reader) inSnapshot(f *followed) bool {
	if len(r.loads) == 0 || r.loads[0].seen == nil || !slices.Contains(r.loads[0].tables, f) {
		return false
	}
	id, err := r.from.parseGTIDs(r.name())
	return err == nil && r.loads[0].seen.Contain(id)
}

func isVolatile(table *change.Schema) bool { return !isTransactional(table) }

func (l *load) release() {
	if l.conn != nil {
		l.conn.Close()
		l.conn, l.seen = nil, nil
	}
}

// advanceLoads moves the first load on, and reports whether it did.
func (r *reader) advanceLoads(ctx context.Context) (bool, error) {
	if len(r.loads) == 0 {
		return false, nil
	}
	l := r.loads[0]
	if slices.ContainsFunc(l.tables, func(f *followed) bool { return f.Phase != waiting || r.tables[f.Table] != f }) {
		l.release()
		r.loads, r.surveyWanted = r.loads[1:], true
		return true, nil
	}
	if l.conn == nil {
		if err := r.takeSnapshot(ctx, l); err != nil {
			return false, err
		}
	}
	if !r.reached(l.head) {
		return false, nil
	}
	for i, f := range l.tables {
		if l.schemas[i] != r.history.Table(f.Table) || !l.exact && f.changedBy > l.since {
			l.release()
			return true, nil
		}
	}
	r.loads = r.loads[1:]
	defer l.release()
	if err := r.runLoad(ctx, l); err != nil || !r.blocked {
		return true, err
	}
	return true, r.beginCopies(ctx)
}

func (r *reader) takeSnapshot(ctx context.Context, l *load) (err error) {
	if err := r.flushMarked(); err != nil {
		return err
	}
	if l.conn, err = r.from.dialSame(ctx); err != nil {
		return err
	}
	l.attempts++
	l.schemas, l.since = nil, 0
	var names []string
	for _, f := range l.tables {
		l.schemas, names, l.since = append(l.schemas, r.history.Table(f.Table)), append(names, dialect.Table(f.Table)), max(l.since, f.changedBy)
	}
	streams, positioned := r.config.Mode != CopyOnly, r.from.dialect.SnapshotQuery() != ""
	lock := "LOCK TABLES " + strings.Join(names, " READ, ") + " READ"
	keyed := slices.ContainsFunc(l.schemas, func(table *change.Schema) bool { return len(table.Key) > 0 })
	switch {
	case streams && slices.ContainsFunc(l.schemas, isVolatile):
		l.exact, err = true, r.lock(ctx, l.conn, lock, l) // it has no snapshots, so the lock stays for the read
	case !streams || positioned:
		if _, err = r.watermark.await(ctx, l.conn, r.watermark.count); err == nil {
			l.exact, err = true, l.conn.BeginSnapshot(ctx)
		}
	case l.attempts <= r.lockFreeAttempts() || keyed:
		if l.attempts%(10*r.lockFreeAttempts()) == r.lockFreeAttempts()+1 {
			r.log.Warn("a table needs a moment in which neither it nor its parents are written; gtid_mode = ON shortens that from a second to a millisecond",
				"table", l.tables[0].Table.String())
		}
		if l.since, err = r.watermark.await(ctx, l.conn, l.since); err == nil && r.done != nil {
			l.seen, err = r.from.executed(ctx, l.conn)
		}
		if err == nil {
			l.exact, err = false, l.conn.BeginSnapshot(ctx)
		}
	case r.from.dialect.Stamped():
		return noExactCut(l.tables[0].Table.String())
	default:
		return r.takeLockedSnapshot(ctx, l, lock)
	}
	if err != nil {
		return err
	}
	if l.head, err = r.pin(ctx, l); err == nil && streams && positioned && l.exact && l.schemas[0] != nil && !slices.ContainsFunc(l.schemas, isVolatile) {
		l.head, err = r.from.snapshotPosition(ctx, l.conn)
	}
	return err
}

func (r *reader) takeLockedSnapshot(ctx context.Context, l *load, lock string) error {
	locker, err := r.from.dialSame(ctx)
	if err != nil {
		return err
	}
	defer locker.Close()
	if err := r.lock(ctx, locker, lock, l); err != nil {
		return err
	}
	if err := l.conn.BeginSnapshot(ctx); err != nil {
		return err
	}
	l.exact = true
	l.head, err = r.pin(ctx, l)
	return err
}

func (r *reader) lock(ctx context.Context, conn *mysqlconn.Conn, statement string, l *load) error {
	table := l.tables[0].Table
	r.log.Info("locking a table that cannot be copied in chunks", "table", table.String())
	err := conn.Exec(ctx, statement)
	if slices.Contains(denials, mysqlconn.Code(err)) {
		return fault.Fix(fmt.Errorf("%s cannot be copied in chunks, and cannot be read at an exact position without a brief lock: %w", table, err),
			"give it a primary key, or on the source: GRANT LOCK TABLES ON %s.* TO %s", dialect.Name(table.Database), dialect.Text(r.config.User))
	}
	return err
}

// pin keeps DDL off the tables until the snapshot ends, and returns the head. If a
// DDL came first, it voids the load, and the stream brings that DDL by the head.
func (r *reader) pin(ctx context.Context, l *load) (coordinates, error) {
	for i, schema := range l.schemas {
		_, err := l.conn.Rows(ctx, "SELECT 1 FROM "+dialect.Table(schema.Table)+" LIMIT 1")
		var current *change.Schema
		if err == nil {
			current, err = r.from.define(ctx, l.conn, schema.Table)
		}
		code := mysqlconn.Code(err)
		if err != nil && code != mysql.ER_NO_SUCH_TABLE && code != mysql.ER_BAD_DB_ERROR && code != mysql.ER_TABLE_DEF_CHANGED {
			return coordinates{}, r.from.explainRights(err, "SELECT ON "+dialect.Table(schema.Table))
		}
		if current == nil || !slices.EqualFunc(current.Columns, schema.Columns, func(a, b change.Column) bool { return a.Name == b.Name && a.Type == b.Type }) {
			const mostMisfits = 100
			if l.schemas[0], l.misfits = nil, l.misfits+1; l.misfits > mostMisfits {
				return coordinates{}, fault.Fix(fmt.Errorf("%s is not as the binlog says that it is", l.tables[i].Table), "run `millrace recopy` with no table, to read every definition again")
			}
			break
		}
	}
	return r.from.head(ctx, r.from.Conn)
}

func (r *reader) runLoad(ctx context.Context, l *load) error {
	if err := r.flushMarked(); err != nil {
		return err
	}
	for i, f := range l.tables {
		// Any other session would wait behind a DDL that waits for this snapshot.
		begin := beginCopy(ctx, l.conn, l.schemas[i])
		f.Announced, f.Rows = true, 0
		r.dropRequest(f)
		r.store(f) // still as waiting
		if err := r.sendDDL(&change.DDL{Tables: []change.TableChange{begin}}); err != nil {
			return err
		}
		err := scan.Whole(ctx, l.conn, l.schemas[i], func(batch *change.Batch) error {
			f.Rows += int64(len(batch.Changes))
			batch.Progress.Copy = &change.CopyProgress{Table: f.Table, Rows: f.Rows, Estimate: begin.Rows}
			return r.send(batch)
		})
		if err != nil {
			return fmt.Errorf("copying %s: %w", f.Table, err)
		}
	}
	return r.endCopy(l.tables...)
}
