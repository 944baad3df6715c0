package binlog

import (
	"context"
	"slices"

	"millrace/internal/change"
	"millrace/internal/mysqlconn"
	"millrace/source/scan"
)

// A keyed table is copied without a lock, while all its events are forwarded:
//
//  1. The reader records the keys that the stream changes.
//  2. A scanner waits until all that was not recorded is visible, reads the next key
//     range, and notes the binlog's head.
//  3. The reader emits the chunk at the first boundary past that head, without the
//     rows whose keys it recorded. The stream has delivered those, whole.
//
// So every emitted row is current at its place in the stream: no later than the
// read, by 3, and no earlier, by 1 and 2. Where a change cannot be recorded by key,
// the chunk is read again.

const (
	scanners = 4
	// mostTouched bounds the keys recorded for a table, in bytes.
	mostTouched = 16 << 20
	// mostCascades bounds the cascades recorded for a table.
	mostCascades = 1000
	// mostRereads is how often in a row a chunk may fail before the table is read whole.
	mostRereads = 8
)

// copier is the reader's state for copies.
type copier struct {
	watermark *watermark
	// surveyWanted asks for a survey, and for waiting tables to begin, once the
	// stream has reached catchUp: the head at the time of asking.
	surveyWanted   bool
	catchUp        *coordinates
	caughtUp       bool
	databases      map[string]string
	unknownParents []change.TableName
	// blocked says that some table waits for the copy of another.
	blocked bool

	queued   []*followed // copying, without a scanner
	scanning map[*change.Schema]*followed
	read     chan *chunk
	chunks   []*chunk // waiting for the stream
	idle     chan *mysqlconn.Conn

	loads []*load // tables to be read whole
	key   []byte
}

// tableCopy is a table's copy in chunks.
type tableCopy struct {
	estimate  int64
	concealed bool
	rereads   int
	rescans   int
	// scan is nil while the table has no scanner.
	scan *scanRun
}

// scanRun is one scanner, with what the stream changed since it began.
type scanRun struct {
	schema *change.Schema
	stop   context.CancelFunc
	// touched maps each changed key to the mark that covers its last change.
	touched      map[string]int64
	touchedBytes int
	cascades     []recordedCascade
}

type recordedCascade struct {
	mark    int64
	columns []int
	values  []int64
}

type chunk struct {
	table *followed
	run   *scanRun
	batch *change.Batch
	// since is the mark that was visible before the read, and head the binlog's after.
	since  int64
	head   coordinates
	cursor scan.Cursor
	last   bool
	err    error
}

func (r *reader) openCopier() {
	r.copier = copier{
		watermark: &watermark{from: r.from, delay: r.from.settleDelay()},
		scanning:  map[*change.Schema]*followed{},
		read:      make(chan *chunk),
		idle:      make(chan *mysqlconn.Conn, scanners),
	}
}

func (r *reader) closeCopier() {
	for len(r.idle) > 0 {
		(<-r.idle).Close()
	}
	for _, l := range r.loads {
		l.release()
	}
}

// arrivals is where chunks come in, while there is room for them.
func (r *reader) arrivals() <-chan *chunk {
	if len(r.chunks) >= scanners {
		return nil
	}
	return r.read
}

// advanceCopies does what the stream's position allows.
func (r *reader) advanceCopies(ctx context.Context) error {
	for progressed := true; progressed; {
		surveyed, err := r.surveyWhenCaughtUp(ctx)
		if err != nil {
			return err
		}
		emitted, err := r.emitChunks(ctx)
		if err != nil {
			return err
		}
		loaded, err := r.advanceLoads(ctx)
		if err != nil {
			return err
		}
		progressed = surveyed || emitted || loaded
	}
	for r.caughtUp && len(r.queued) > 0 && len(r.scanning) < scanners {
		f := r.queued[0]
		r.queued = r.queued[1:]
		if err := r.startScan(ctx, f); err != nil {
			return err
		}
	}
	if r.unfinished == 0 {
		r.closeCopier()
	}
	return nil
}

func (r *reader) surveyWhenCaughtUp(ctx context.Context) (bool, error) {
	if r.surveyWanted && r.catchUp == nil {
		head, err := r.from.head(ctx, r.from.Conn)
		if err != nil {
			return false, err
		}
		r.catchUp = &head
	}
	if r.catchUp == nil || !r.reached(*r.catchUp) {
		return false, nil
	}
	r.catchUp, r.caughtUp, r.seeking = nil, true, false
	if err := r.flushMarked(); err != nil {
		return false, err
	}
	if err := r.survey(ctx); err != nil {
		return false, err
	}
	r.surveyWanted = len(r.unknownParents) > 0
	return true, r.beginCopies(ctx)
}

// flushMarked emits what is waiting, and publishes a mark that covers all of it.
func (r *reader) flushMarked() error {
	r.moved = true
	return r.flush()
}

// beginCopies starts every waiting table that can start. One that cascades reach
// through another waits until that one is complete.
func (r *reader) beginCopies(ctx context.Context) error {
	var begins []change.TableChange
	var blocked []*followed
	held := map[*followed]bool{}
	for _, f := range r.tables {
		for _, child := range r.passesOnTo(f) {
			held[child] = held[child] || f.Phase != streaming && child != f
		}
	}
	for _, f := range r.sorted() {
		if f.Phase != waiting || slices.ContainsFunc(r.loads, func(l *load) bool { return slices.Contains(l.tables, f) }) {
			continue
		}
		schema := r.history.Table(f.Table)
		switch {
		case slices.ContainsFunc(actingParents(schema), func(parent change.TableName) bool { return slices.Contains(r.unknownParents, parent) }):
		case held[f]:
			blocked = append(blocked, f)
		case f.whole || len(schema.Key) == 0:
			r.loads = append(r.loads, &load{tables: []*followed{f}})
		default:
			begins = append(begins, beginCopy(ctx, r.from.Conn, schema))
		}
	}
	r.blocked = len(blocked) > 0
	if r.blocked && len(blocked) == r.unfinished { // they wait for each other
		r.loads = append(r.loads, &load{tables: blocked})
	}
	return r.sendTables(begins, func(c change.TableChange) {
		f := r.tables[c.After.Table]
		changedBy := f.changedBy
		f.Announced = true
		r.dropRequest(f)
		r.setPhase(f, copying)
		f.changedBy = changedBy
		r.enqueue(f, c.Rows)
	})
}

func beginCopy(ctx context.Context, conn *mysqlconn.Conn, schema *change.Schema) change.TableChange {
	rows, _ := scan.Estimate(ctx, conn, schema.Table) // whatever is wrong, the read will tell
	return change.TableChange{Action: change.BeginCopy, After: schema, Rows: rows}
}

func (r *reader) enqueue(f *followed, estimate int64) {
	f.copy = &tableCopy{estimate: estimate, concealed: r.request.Conceals != nil && r.request.Conceals(r.history.Table(f.Table))}
	r.queued = append(r.queued, f)
	r.store(f)
}

// endCopy finishes tables together, as those of one load must.
func (r *reader) endCopy(tables ...*followed) error {
	statement := &change.DDL{}
	for _, f := range tables {
		r.log.Info("copied", "table", f.Table.String(), "rows", f.Rows)
		done := change.NewBatch()
		done.Progress.Copy = &change.CopyProgress{Table: f.Table, Rows: f.Rows, Estimate: f.Rows, Done: true}
		if err := r.send(done); err != nil {
			return err
		}
		f.whole = false
		r.setPhase(f, streaming)
		statement.Tables = append(statement.Tables, change.TableChange{Action: change.EndCopy, After: r.history.Table(f.Table)})
	}
	return r.sendDDL(statement)
}
