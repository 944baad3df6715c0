package binlog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
	"millrace/source/scan"
)

func (r *reader) startScan(ctx context.Context, f *followed) error {
	if f.changedBy >= r.watermark.next() || len(r.batch.Changes) > 0 {
		if err := r.flushMarked(); err != nil {
			return err
		}
	}
	if f.copy == nil || f.copy.scan != nil { // the flush has started it again, in another way
		return nil
	}
	if f.copy.estimate == 0 && len(f.Cursor) > 0 {
		f.copy.estimate = beginCopy(ctx, r.from.Conn, r.history.Table(f.Table)).Rows
	}
	ctx, stop := context.WithCancel(ctx)
	run := &scanRun{schema: r.history.Table(f.Table), stop: stop, touched: map[string]int64{}}
	f.copy.scan, r.scanning[run.schema] = run, f
	scanner := &scan.Scanner{Schema: run.schema, Cursor: f.Cursor, Dial: r.from.dialSame}
	if f.copy.rereads > 2 { // a short read is less likely to meet the next change
		scanner.Rows = 100
	}
	first := chunk{table: f, run: run, since: f.changedBy}
	r.running.Go(func() { r.scanTable(ctx, scanner, first) })
	return nil
}

// scanTable runs in a goroutine of its own, and touches only what is safe to share.
func (r *reader) scanTable(ctx context.Context, scanner *scan.Scanner, c chunk) {
	defer scanner.Close()
	var conn *mysqlconn.Conn
	select {
	case conn = <-r.idle:
	default:
		conn, c.err = r.from.dialSame(ctx)
	}
	for {
		if c.err == nil {
			c = r.readChunk(ctx, conn, scanner, c)
		}
		finished := c.last || c.err != nil
		if finished && conn != nil {
			r.recycle(conn, c.err == nil && ctx.Err() == nil)
		}
		select {
		case r.read <- new(c):
		case <-ctx.Done():
			if !finished {
				conn.Close()
			}
			return
		}
		if finished {
			return
		}
	}
}

func (r *reader) recycle(conn *mysqlconn.Conn, sound bool) {
	if sound {
		select {
		case r.idle <- conn:
			return
		default:
		}
	}
	conn.Close()
}

func (r *reader) readChunk(ctx context.Context, conn *mysqlconn.Conn, scanner *scan.Scanner, c chunk) chunk {
	if c.since, c.err = r.watermark.await(ctx, conn, c.since); c.err != nil {
		return c
	}
	c.batch, c.last, c.err = scanner.Next(ctx, conn)
	c.cursor = scanner.Cursor
	// A read that failed may have met a DDL, which the stream then shows.
	head, err := r.from.head(ctx, conn)
	if mysqlconn.Code(c.err) == 0 && c.err != nil {
		if other, dialErr := r.from.dialSame(ctx); dialErr == nil {
			head, _ = r.from.head(ctx, other)
			other.Close()
		}
	} else if err != nil {
		c.err = err
	}
	c.head = head
	return c
}

// endScan stops a table's scanner, or takes the table out of the queue for one.
func (r *reader) endScan(f *followed) {
	if f.copy == nil {
		return
	}
	r.queued = slices.DeleteFunc(r.queued, func(other *followed) bool { return other == f })
	if run := f.copy.scan; run != nil {
		run.stop()
		delete(r.scanning, run.schema)
		f.copy.scan = nil
	}
}

// disturb notes a change of a table that is not recorded by key. What was read of
// it and is not emitted yet is read again.
func (r *reader) disturb(f *followed) {
	if f.changedBy = r.watermark.next(); f.copy != nil && f.copy.scan != nil {
		r.reread(f)
	}
}

func (r *reader) reread(f *followed) {
	r.endScan(f)
	if f.changedBy, f.copy.rereads = r.watermark.next(), f.copy.rereads+1; f.copy.rereads > mostRereads {
		r.readWhole(f)
	} else {
		r.queued = slices.Insert(r.queued, 0, f)
	}
}

func (r *reader) readWhole(f *followed) {
	r.log.Warn("cascades keep a table from being copied in chunks; it is read in one go", "table", f.Table.String())
	f.whole = true
	r.wait(f)
}

// record notes what a batch of the stream does to the tables that are being copied.
func (r *reader) record(batch *change.Batch) {
	if r.unfinished == 0 {
		return
	}
	mark := r.watermark.next()
	var f *followed
	var schema *change.Schema
	for i := range batch.Changes {
		c := &batch.Changes[i]
		if c.Schema != schema {
			f, schema = r.tables[c.Schema.Table], c.Schema
		}
		switch {
		case f == nil:
		case c.Op == change.Cascade:
			r.recordCascade(f, c)
		case f.copy == nil:
		case f.copy.scan == nil:
			f.changedBy = mark
		default:
			r.touch(f.copy.scan, c.Before, mark)
			r.touch(f.copy.scan, c.After, mark)
			if f.copy.scan.touchedBytes > mostTouched {
				f.copy.rereads = 0 // it was the stream's pace, which no other way of reading helps
				r.disturb(f)
			}
		}
	}
}

const touchedOverhead = 48

func (r *reader) touch(run *scanRun, row change.Row, mark int64) {
	if row == nil {
		return
	}
	r.key = row.AppendKey(r.key[:0], run.schema.Key)
	if _, seen := run.touched[string(r.key)]; !seen {
		run.touchedBytes += len(r.key) + touchedOverhead
	}
	run.touched[string(r.key)] = mark
}

// recordCascade notes a cascade into f, for it and for the tables below it.
func (r *reader) recordCascade(f *followed, c *change.Change) {
	next := slices.DeleteFunc(r.passesOnTo(f), func(child *followed) bool { return !setsOff(c, r.history.Table(child.Table)) })
	for _, table := range r.below(next) {
		switch {
		case table.copy == nil:
		case slices.Contains(r.below(r.passesOnTo(table)), table):
			r.readWhole(table) // the way to its copied rows may lead through those not copied yet
		case c.After != nil:
			r.rescan(table)
		default:
			r.disturb(table)
		}
	}
	if f.copy == nil {
		return
	}
	recorded := recordedCascade{mark: r.watermark.next()}
	for _, id := range c.Match.Columns {
		at := c.Schema.FindID(id)
		if c.After != nil && slices.Contains(c.Schema.Key, at) {
			r.rescan(f)
			return
		}
		if kind := c.Before[at].Kind(); kind == change.KindInt || kind == change.KindUint { // only the server can compare text
			recorded.columns, recorded.values = append(recorded.columns, at), append(recorded.values, c.Before[at].Int())
		}
	}
	if run := f.copy.scan; run != nil && len(run.cascades) < mostCascades {
		run.cascades = append(run.cascades, recorded)
	} else {
		r.disturb(f)
	}
}

// setsOff reports whether a cascade can go on into a child of its table.
func setsOff(c *change.Change, child *change.Schema) bool {
	return slices.ContainsFunc(child.ForeignKeys(), func(key change.ForeignKey) bool {
		if key.Parent != c.Schema.Table || c.After == nil {
			return key.Parent == c.Schema.Table && key.OnDelete != change.Restrict
		}
		return key.OnUpdate != change.Restrict && slices.ContainsFunc(key.ParentColumns, func(name string) bool {
			at := c.Schema.Find(name)
			return at >= 0 && slices.Contains(c.Match.Columns, c.Schema.Columns[at].ID)
		})
	})
}

// rescan reads a table from its start again, after a cascade that may have moved
// rows from ahead of the cursor to behind it.
func (r *reader) rescan(f *followed) {
	const mostRescans = 3
	if len(f.Cursor) > 0 {
		f.copy.rescans++
	}
	if f.copy.rescans > mostRescans {
		r.readWhole(f)
		return
	}
	f.Cursor, f.Rows = nil, 0
	r.store(f)
	r.disturb(f)
}

// emitChunks emits the chunks that the stream has passed, and reports whether a
// table was finished.
func (r *reader) emitChunks(ctx context.Context) (finished bool, err error) {
	for i := 0; i < len(r.chunks); i++ {
		c := r.chunks[i]
		if c.current() && !r.reached(c.head) {
			continue
		}
		r.chunks = slices.Delete(r.chunks, i, i+1)
		i--
		if c.current() && len(r.batch.Changes) > 0 {
			if err := r.flush(); err != nil {
				return false, err
			}
		}
		if !c.current() {
			continue
		}
		if c.err != nil {
			return false, fmt.Errorf("copying %s: %w", c.table.Table, r.from.explainRights(c.err, "SELECT ON "+dialect.Table(c.table.Table)))
		}
		if !r.sift(c) {
			r.reread(c.table)
			continue
		}
		if err := r.emitChunk(c); err != nil {
			return false, err
		}
		finished = finished || c.last
	}
	if finished && r.blocked {
		return true, r.beginCopies(ctx)
	}
	return finished, nil
}

// current reports whether the chunk's scanner is still the table's.
func (c *chunk) current() bool { return c.table.copy != nil && c.table.copy.scan == c.run }

// sift removes the rows that the stream has changed. It reports false if a cascade
// may have changed one of the others.
func (r *reader) sift(c *chunk) bool {
	run := c.run
	run.cascades = slices.DeleteFunc(run.cascades, func(cascade recordedCascade) bool { return cascade.mark <= c.since })
	maps.DeleteFunc(run.touched, func(key string, mark int64) bool {
		if mark <= c.since {
			run.touchedBytes -= len(key) + touchedOverhead
		}
		return mark <= c.since
	})
	if len(run.touched) > 0 {
		c.batch.Changes = slices.DeleteFunc(c.batch.Changes, func(row change.Change) bool {
			r.key = row.After.AppendKey(r.key[:0], run.schema.Key)
			_, touched := run.touched[string(r.key)]
			return touched
		})
	}
	for _, cascade := range run.cascades {
		if slices.ContainsFunc(c.batch.Changes, cascade.mayReach) {
			return false
		}
	}
	return true
}

func (c recordedCascade) mayReach(row change.Change) bool {
	for i, column := range c.columns {
		if row.After[column].IsNull() || row.After[column].Int() != c.values[i] {
			return false
		}
	}
	return true
}

func (r *reader) emitChunk(c *chunk) error {
	f := c.table
	f.Cursor, f.Rows, f.copy.rereads = c.cursor, f.Rows+int64(len(c.batch.Changes)), 0
	r.store(f)
	c.batch.Progress.Copy = &change.CopyProgress{Table: f.Table, Rows: f.Rows, Estimate: f.copy.estimate}
	r.mark(c.batch, r.moved)
	if err := r.send(c.batch); err != nil || !c.last {
		return err
	}
	return r.endCopy(f)
}
