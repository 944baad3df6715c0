package binlog

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
	"millrace/source/scan"
)

const followPrefix = "follow/"

// phase is how far a table has come. Its events are forwarded from copying on.
type phase string

const (
	unknown   phase = "unknown" // its definition is still to be read
	waiting   phase = "waiting" // for its copy to begin
	copying   phase = "copying"
	streaming phase = "streaming"
)

// followed is a selected table.
type followed struct {
	Table change.TableName `json:"table"`
	Phase phase            `json:"phase"`
	// Announced says that the pipeline has heard of the table.
	Announced bool `json:"announced,omitempty"`
	// For an unknown table: whether it needs a copy once it is known, and the last
	// definition that it was announced with.
	NeedsCopy bool           `json:"needs_copy,omitempty"`
	Last      *change.Schema `json:"last,omitempty"`
	// For a table that is being copied.
	Cursor scan.Cursor `json:"cursor,omitempty"`
	Rows   int64       `json:"rows,omitempty"`

	copy *tableCopy
	// changedBy is the mark of the last change that was not recorded key by key.
	changedBy int64
	// whole says that the table cannot be copied in chunks.
	whole bool
	// logged says that the binlog has had rows of the table while it was unknown.
	logged bool
}

// catalog is the tables of a read.
type catalog struct {
	tables     map[change.TableName]*followed
	unfinished int // those that are not streaming
	// children lists, for any table, the followed ones that its cascades reach.
	children map[change.TableName][]*followed
	mapped   map[uint64]*mapped
}

// openCatalog takes up the stored tables and the newly selected ones. At a fresh
// position, no stored definition can be trusted.
func (r *reader) openCatalog(ctx context.Context, fresh bool) error {
	stored := r.request.From
	r.history = ddl.NewHistory(r.from.dialect)
	r.catalog = catalog{tables: map[change.TableName]*followed{}, mapped: map[uint64]*mapped{}}
	if err := errors.Join(r.history.Load(stored), r.from.findTarget(ctx)); err != nil {
		return err
	}
	var declared, deselected []change.TableChange
	for key, entry := range stored.Under(followPrefix) {
		f, err := checkpoint.Decode[followed](followPrefix+key, entry)
		if err != nil {
			return err
		}
		if r.tables[f.Table] = &f; f.Phase != streaming {
			r.unfinished++
		}
		switch {
		case !r.from.selects(f.Table):
			deselected = append(deselected, r.deselect(&f)...)
		case r.audits && f.Phase != streaming:
			r.unfollow(&f)
		case f.Announced && r.definition(&f) != nil:
			declared = append(declared, change.TableChange{Action: change.Declare, After: r.definition(&f)})
		}
	}
	r.indexChildren()
	for _, f := range r.sorted() {
		// Without a stored position, the tables are those of a pipeline that only copied.
		recopy := r.audits || stored[source.RecopyKey(f.Table)] != "" || fresh && (f.Phase == copying || stored[moveKey] == "")
		if recopy {
			r.wait(f)
		}
		if fresh {
			r.forget(f)
		}
	}
	if fresh {
		for _, table := range r.history.Tables() {
			r.history.Forget(table.Table)
		}
	}
	if err := r.findNewTables(ctx, fresh); err != nil {
		return err
	}
	// The definitions belong to the position, so both are stored in one commit.
	r.moved = true
	if len(deselected) > 0 {
		if err := r.sendDDL(&change.DDL{Tables: deselected}); err != nil {
			return err
		}
	}
	if err := r.sendTables(declared, nil); err != nil {
		return err
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	for _, f := range r.sorted() {
		if err := r.from.checkLoop(f.Table); err != nil {
			return err
		}
		if f.Phase == copying {
			r.enqueue(f, 0)
		}
	}
	r.surveyWanted = r.unfinished > 0
	return nil
}

func (r *reader) findNewTables(ctx context.Context, fresh bool) error {
	databases, tables, err := r.from.list(ctx)
	if err != nil {
		return err
	}
	if len(databases) == 0 && len(r.request.From) == 0 {
		return fault.Fix(errors.New("source.tables matches no database that the account can see on "+r.from.Name), "correct the patterns, or GRANT SELECT on the database")
	}
	for name, collation := range databases {
		if fresh {
			r.history.PutDatabase(name, collation)
		}
	}
	r.databases = databases
	for _, name := range tables {
		if r.tables[name] == nil && !r.audits {
			r.history.Forget(name)
			r.followAs(name, unknown).NeedsCopy = r.config.Mode != StreamOnly
			r.store(r.tables[name])
		}
	}
	return nil
}

// sendTables emits changes that no statement caused, in groups that keep a sink's
// record of a DDL small. after runs for each change before its group goes out.
func (r *reader) sendTables(changes []change.TableChange, after func(change.TableChange)) error {
	const group = 64
	for tables := range slices.Chunk(changes, group) {
		for _, c := range tables {
			if after != nil {
				after(c)
			}
		}
		if err := r.sendDDL(&change.DDL{Tables: tables}); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) sorted() []*followed {
	return slices.SortedFunc(maps.Values(r.tables), func(a, b *followed) int { return a.Table.Compare(b.Table) })
}

// definition returns a table's schema, or the last that it had.
func (r *reader) definition(f *followed) *change.Schema {
	if f.Phase == unknown {
		return f.Last
	}
	return r.history.Table(f.Table)
}

// follows reports whether the target holds rows of a table that events must reach.
func (r *reader) follows(name change.TableName) bool {
	f := r.tables[name]
	return f != nil && (f.Phase == copying || f.Phase == streaming)
}

// forwards reports whether a table's events are emitted.
func (r *reader) forwards(name change.TableName) bool {
	if f := r.tables[name]; f != nil && r.audits {
		return f.Announced && (f.Phase == waiting || f.Phase == copying)
	}
	return r.follows(name)
}

func (r *reader) followAs(name change.TableName, p phase) *followed {
	if old := r.tables[name]; old != nil {
		r.unfollow(old)
	}
	f := &followed{Table: name, Phase: streaming}
	r.tables[name] = f
	r.setPhase(f, p)
	return f
}

func (r *reader) unfollow(f *followed) {
	r.setPhase(f, streaming)
	delete(r.tables, f.Table)
	r.marks[followPrefix+f.Table.Key()] = ""
	r.dropRequest(f)
}

// deselect ends a table's replication, and returns what the pipeline must hear.
func (r *reader) deselect(f *followed) []change.TableChange {
	last := r.definition(f)
	if r.unfollow(f); !f.Announced || last == nil {
		return nil
	}
	return []change.TableChange{{Action: change.Drop, Before: last, Deselected: true}}
}

func (r *reader) dropRequest(f *followed) {
	if key := source.RecopyKey(f.Table); r.request.From[key] != "" {
		r.marks[key] = ""
		delete(r.request.From, key)
	}
}

// setPhase moves a table on, and ends any copy of it.
func (r *reader) setPhase(f *followed, p phase) {
	if f.Phase != streaming {
		r.unfinished--
	}
	if p != streaming {
		r.unfinished++
	}
	r.endScan(f)
	f.Phase, f.Cursor, f.Rows, f.copy, f.changedBy = p, nil, 0, nil, r.watermark.next()
	r.surveyWanted = r.surveyWanted || p == unknown || p == waiting
	// Row events in the rest of the open statement still need their tables.
	for _, m := range r.mapped {
		m.raw = nil
		m.streams = m.streams && r.forwards(m.name)
		m.links = slices.DeleteFunc(m.links, func(l link) bool { return !r.forwards(l.child.Table) })
	}
	if !r.tracker.open {
		clear(r.mapped)
	}
	r.store(f)
}

func (r *reader) store(f *followed) {
	stored := *f
	if f.copy != nil && f.copy.concealed { // no cursor may be stored, so a restart begins again
		stored.Phase, stored.Cursor, stored.Rows = waiting, nil, 0
	}
	r.marks[followPrefix+f.Table.Key()] = checkpoint.Encode(&stored)
}

// wait has a table copied from nothing. So are the tables that cascades reach
// through it, as the target cannot resolve those while it is incomplete.
func (r *reader) wait(f *followed) {
	if f.Phase == unknown {
		f.NeedsCopy = true
		r.store(f)
		return
	}
	r.setPhase(f, waiting)
	for _, child := range r.passesOnTo(f) {
		if r.follows(child.Table) {
			r.wait(child)
		}
	}
}

// forget makes a table's definition unknown.
func (r *reader) forget(f *followed) {
	if f.Phase != unknown {
		f.NeedsCopy = f.Phase != streaming
		if f.Announced {
			f.Last = r.history.Table(f.Table)
		}
		r.history.Forget(f.Table)
		r.setPhase(f, unknown)
	}
}

// sawUnknown notes rows of a table without a definition. Whatever they did to it
// or to its children is lost, so those are copied.
func (r *reader) sawUnknown(name change.TableName) {
	f := r.tables[name]
	if f == nil && r.selectsNew(name) && !r.audits {
		f = r.followAs(name, unknown)
	}
	if f != nil {
		f.logged = true
		r.wait(f)
	}
	for _, child := range r.children[name] {
		if r.follows(child.Table) {
			r.wait(child)
		}
	}
}

func (r *reader) indexChildren() {
	r.children = map[change.TableName][]*followed{}
	for _, f := range r.tables {
		if schema := r.history.Table(f.Table); schema != nil {
			for _, key := range schema.ForeignKeys() {
				if key.Acts() && !slices.Contains(r.children[key.Parent], f) {
					r.children[key.Parent] = append(r.children[key.Parent], f)
				}
			}
		}
	}
	for _, children := range r.children {
		slices.SortFunc(children, func(a, b *followed) int { return a.Table.Compare(b.Table) })
	}
	clear(r.mapped)
}

// passesOnTo lists the tables that a cascade into f can go on into.
func (r *reader) passesOnTo(f *followed) []*followed {
	parent := r.history.Table(f.Table)
	return slices.DeleteFunc(slices.Clone(r.children[f.Table]), func(child *followed) bool {
		return !passesOn(parent, r.history.Table(child.Table))
	})
}

// below lists the tables that cascades can reach from those given, at any depth.
func (r *reader) below(first []*followed) []*followed {
	reached := slices.Clone(first)
	for i := 0; i < len(reached); i++ {
		for _, child := range r.passesOnTo(reached[i]) {
			if !slices.Contains(reached, child) {
				reached = append(reached, child)
			}
		}
	}
	return reached
}

// waitingBelow lists the waiting tables that a change of a table's rows can change.
func (r *reader) waitingBelow(name change.TableName) []*followed {
	tables := r.below(r.children[name])
	if f := r.tables[name]; f != nil {
		tables = append(tables, f)
	}
	return slices.DeleteFunc(tables, func(f *followed) bool { return f.Phase != waiting })
}

// shadowName matches the tables that gh-ost and pt-online-schema-change work with.
var shadowName = regexp.MustCompile(`(?s)^_(.+?)(?:_\d{14})?_(?:gho|ghc|del|new|old)$`)

// shadows returns the table that an online schema change is rebuilding, if name is
// one of its own and the pipeline file does not spell it out.
func (s *server) shadows(name change.TableName, exists func(change.TableName) bool) bool {
	match := shadowName.FindStringSubmatch(name.Name)
	if match == nil || s.spellsOut(name) {
		return false
	}
	return exists(change.TableName{Database: name.Database, Name: match[1]}) ||
		exists(change.TableName{Database: name.Database, Name: strings.TrimLeft(match[1], "_")})
}

func (r *reader) isShadow(name change.TableName) bool {
	return r.from.shadows(name, func(base change.TableName) bool { return r.tables[base] != nil || r.history.Table(base) != nil })
}

// selectsNew reports whether a table that is not followed should be.
func (r *reader) selectsNew(name change.TableName) bool {
	return r.from.selects(name) && !r.isShadow(name)
}
