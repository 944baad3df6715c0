package binlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source/binlog/rows"
)

// transaction is what the reader knows of the open transaction.
type transaction struct {
	// firstChange is where its changes start in the batch.
	firstChange int
	// emitted says that part of it has gone out.
	emitted bool
	// rowEvents counts its row events, and statements its DDL.
	rowEvents, statements int
	savepoints            []savepoint
	// own and foreign say that it wrote tables of Millrace's, and any others.
	own, foreign bool
	// broken says that the reader failed with its state ahead of what it emitted.
	broken bool
}

type savepoint struct {
	name      string
	rowEvents int
	// batch and changes give the place in the batch, if that is still being filled.
	batch   *change.Batch
	changes int
}

// eventRange is the row events after the first from, up to the first to.
type eventRange struct{ from, to int }

func (t *transaction) onlyOwn() bool { return t.own && !t.foreign }

func (r *reader) endTransaction() error {
	cut := r.emitted || r.batch.Size() >= change.BatchBytes
	r.transaction = transaction{firstChange: len(r.batch.Changes), savepoints: r.savepoints[:0]}
	if cut {
		return r.flush()
	}
	return nil
}

// harmless lists the events that change no table and have no part in ours.
var harmless = []replication.EventType{
	replication.GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.MARIADB_GTID_EVENT, replication.XID_EVENT,
	replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2, replication.ROTATE_EVENT, replication.STOP_EVENT, replication.FORMAT_DESCRIPTION_EVENT,
	replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
	replication.ROWS_QUERY_EVENT, replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.IGNORABLE_EVENT, replication.VIEW_CHANGE_EVENT, replication.TRANSACTION_CONTEXT_EVENT,
	replication.XA_PREPARE_LOG_EVENT,
	// These belong to a statement, which is judged when it comes.
	replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
	replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
}

// handle acts on an event of the stream.
func (r *reader) handle(ctx context.Context, e *event) error {
	switch {
	case r.xa && r.tracker.open:
		return r.prepare(ctx, e)
	case isQuery(e.kind) && r.class.Verb == ddl.XACommit:
		return r.commitPrepared(ctx, r.class.Name)
	case isQuery(e.kind) && r.class.Verb == ddl.XARollback:
		r.prepared.take(r.class.Name)
		return nil
	}
	return r.apply(e, r.tracker)
}

// apply turns an event into changes. Its statement, if it has one, is in by.
func (r *reader) apply(e *event, by *tracker) error {
	if kind := rows.EventOf(e.kind); kind.Op != 0 {
		return r.applyRows(e, kind)
	}
	switch {
	case e.kind == replication.TABLE_MAP_EVENT:
		return r.mapTable(e)
	case isQuery(e.kind):
		return r.applyStatement(by)
	case slices.Contains(harmless, e.kind) || e.flags&replication.LOG_EVENT_IGNORABLE_F != 0:
		return nil
	case e.kind == replication.INCIDENT_EVENT:
		return r.stop(errors.New("the source logged an incident: it made changes that are not in its binlog"),
			"run `millrace recopy`, or `millrace skip-ddl` and then `millrace verify --repair`")
	}
	return r.stop(fmt.Errorf("the binlog has an event of the unknown type %d", e.kind), "run `millrace recopy` to copy every table again from the head")
}

// stop returns an error at the open transaction, or nil if the operator skips that.
func (r *reader) stop(cause error, fix string) error {
	if r.request.From.Skips(r.name()) {
		r.log.Warn("skipped on request", "at", r.place(), "cause", cause)
		return nil
	}
	return checkpoint.Skippable(fault.Fix(fmt.Errorf("%s, at %s: %w", r.from.Name, r.place(), cause), "%s", fix), r.name())
}

func (r *reader) applyStatement(by *tracker) error {
	switch class := by.class; class.Verb {
	case ddl.Savepoint:
		r.savepoints = append(r.savepoints, savepoint{class.Name, r.rowEvents, r.batch, len(r.batch.Changes)})
	case ddl.RollbackTo:
		for _, point := range slices.Backward(r.savepoints) {
			if strings.EqualFold(point.name, class.Name) {
				return r.undo(point)
			}
		}
		fallthrough // the savepoint came before anything was logged
	case ddl.Rollback:
		point := savepoint{batch: r.batch, changes: r.firstChange}
		if r.emitted {
			point.batch = nil
		}
		return r.undo(point)
	case ddl.DML:
		r.foreign = true
		return r.checkStatementDML(class)
	case ddl.Schema:
		r.foreign = true
		return r.applyDDL(by.statement)
	}
	return nil
}

// undo takes back the changes since a savepoint. Servers log a rollback only if it
// could not undo everything, and the rows before it are then in the binlog.
func (r *reader) undo(point savepoint) error {
	undone := eventRange{point.rowEvents, r.rowEvents}
	if undone.from == undone.to || slices.Contains(r.undone[r.name()], undone) {
		return nil
	}
	if point.batch != r.batch {
		r.undone[r.name()] = append(r.undone[r.name()], undone)
		return fault.Transient(fmt.Errorf("the large transaction at %s rolls part of itself back, and is read again", r.place()))
	}
	kept := slices.DeleteFunc(r.batch.Changes[point.changes:], func(c change.Change) bool { return isTransactional(c.Schema) })
	r.batch.Changes = r.batch.Changes[:point.changes+len(kept)]
	return nil
}

func isTransactional(table *change.Schema) bool {
	return !slices.Contains([]string{"myisam", "aria", "memory", "csv", "archive", "mrg_myisam"}, strings.ToLower(table.SQL.Engine))
}

func (r *reader) checkStatementDML(class ddl.Class) error {
	affected := "tables that cannot be told from its text"
	if class.Tables != nil {
		at := slices.IndexFunc(class.Tables, func(name change.TableName) bool {
			return r.follows(name) || slices.ContainsFunc(r.children[name], func(child *followed) bool { return r.follows(child.Table) })
		})
		if at < 0 {
			return nil
		}
		affected = class.Tables[at].String()
	}
	return r.stop(fmt.Errorf("a change to %s was logged as a statement, not as rows", affected),
		"set binlog_format = ROW, in every session too; then run `millrace recopy` on the table, or `millrace skip-ddl` to go on without the change")
}

// mapped is a table under the ID that row events call it by.
type mapped struct {
	raw  []byte
	name change.TableName
	// decoder is nil if nothing needs the rows. They may be needed for cascades only.
	decoder *rows.Decoder
	schema  *change.Schema
	streams bool
	links   []link
	// disturbs lists the tables, waiting for a copy, that these rows may change.
	disturbs []*followed
}

// link is a foreign key with an action, seen from its parent.
type link struct {
	child    *change.Schema
	key      *change.ForeignKey
	from, to []int
}

func (r *reader) mapTable(e *event) error {
	id := rows.TableID(e.body)
	m := r.mapped[id]
	if m == nil || !bytes.Equal(m.raw, e.body) {
		const mostMapped = 20_000 // a table gets a new ID each time that the server opens it
		if len(r.mapped) > mostMapped && r.rowEvents == 0 && !r.foreign {
			clear(r.mapped)
		}
		var err error
		if m, err = r.newMapped(bytes.Clone(e.body)); err != nil {
			return err
		}
		r.mapped[id] = m
	}
	own := isOwn(m.name)
	r.own, r.foreign = r.own || own, r.foreign || !own
	for _, table := range m.disturbs {
		if !r.inSnapshot(table) {
			table.changedBy = r.watermark.next()
		}
	}
	return nil
}

func (r *reader) newMapped(raw []byte) (*mapped, error) {
	tableMap, err := rows.ParseTableMap(raw)
	if err != nil {
		return nil, fmt.Errorf("%s, at %s: %w", r.from.Name, r.place(), err)
	}
	name := r.from.fold(tableMap.Table)
	m := &mapped{raw: raw, name: name, schema: r.history.Table(name)}
	if m.schema == nil {
		r.sawUnknown(name)
	}
	m.streams, m.disturbs = r.forwards(name), r.waitingBelow(name)
	for _, child := range r.children[name] {
		if m.schema != nil && r.forwards(child.Table) {
			m.links = append(m.links, linksOf(m.schema, r.history.Table(child.Table))...)
		}
	}
	if !m.streams && len(m.links) == 0 {
		return m, nil
	}
	hiddenKey := tableMap.NamesHiddenKey() || r.from.dialect.Shards() || r.from.variables["implicit_primary_key"] != ""
	if m.decoder, err = rows.NewDecoder(tableMap, m.schema, ddl.HiddenColumns(r.from.dialect, m.schema), hiddenKey); err != nil {
		return nil, fault.Fix(fmt.Errorf("%s, at %s: the rows of %s do not fit its definition: %w", r.from.Name, r.place(), name, err),
			"a DDL may have run with sql_log_bin off; run `millrace recopy` with no table, to read every definition again")
	}
	return m, nil
}

func linksOf(parent, child *change.Schema) (links []link) {
	keys := child.ForeignKeys()
	for i := range keys {
		l := link{child: child, key: &keys[i]}
		if l.key.Parent != parent.Table || !l.key.Acts() {
			continue
		}
		for n, id := range l.key.Columns {
			l.from, l.to = append(l.from, parent.Find(l.key.ParentColumns[n])), append(l.to, child.FindID(id))
		}
		if !slices.Contains(l.from, -1) { // else the key is broken, and the server ignores it too
			links = append(links, l)
		}
	}
	return links
}

func (r *reader) applyRows(e *event, kind rows.Event) error {
	r.rowEvents++
	m := r.mapped[rows.TableID(e.body)]
	if m == nil {
		return fmt.Errorf("%s, at %s: a row event comes without its table map", r.from.Name, r.place())
	}
	if m.decoder == nil || !m.streams && kind.Op == change.Insert || r.isUndone(m) {
		return nil
	}
	batch, links, when := r.batch, m.links, int64(e.time)*1e6
	if !rows.ChecksForeignKeys(e.body) {
		links = nil
	}
	err := m.decoder.Decode(batch, kind, e.body, func(op change.Op, before, after change.Row) {
		if m.streams {
			batch.Changes = append(batch.Changes, change.Change{Op: op, Schema: m.schema, Before: before, After: after, Offset: r.at.Offset, Time: when})
		}
		for _, l := range links {
			if op == change.Insert {
				break
			}
			if c, acts := l.key.Cascade(batch, l.child, l.from, l.to, before, after); acts {
				c.Offset, c.Time = r.at.Offset, when
				batch.Changes = append(batch.Changes, c)
			}
		}
	})
	switch {
	case errors.Is(err, rows.ErrPartialImage):
		return r.stop(fmt.Errorf("a change to %s was logged with a partial row image", m.name),
			"set binlog_row_image = FULL, in every session too; then run `millrace recopy` on the table, or `millrace skip-ddl` to go on without the change")
	case err != nil:
		return fault.Fix(fmt.Errorf("%s, at %s: a row of %s cannot be read: %w", r.from.Name, r.place(), m.name, err), "run `millrace recopy` with no table, to read every definition again")
	case batch.Size() >= 2*change.BatchBytes:
		return r.flush()
	}
	return nil
}

func (r *reader) isUndone(m *mapped) bool {
	return len(r.undone) > 0 && isTransactional(m.schema) &&
		slices.ContainsFunc(r.undone[r.name()], func(undone eventRange) bool { return undone.from < r.rowEvents && r.rowEvents <= undone.to })
}
