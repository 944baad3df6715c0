package ddl

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"millrace/internal/change"
)

// Effect is what a statement did.
type Effect struct {
	// Changes are in the order in which they took place. An Alter that leaves a
	// table as it was is left out.
	Changes []change.TableChange
	// Unknown lists the tables that exist after the statement, but whose definition
	// cannot be told. The history has forgotten them.
	Unknown []Unknown
	// Gone lists the tables, not known before, that were dropped or renamed away.
	Gone []change.TableName
	// Presumed marks a Create from CREATE TABLE IF NOT EXISTS. MySQL logs that even
	// when the table exists, so it holds only if the history would have known it.
	Presumed bool
	// Text is the statement in UTF-8.
	Text string
}

// Unknown is a table whose definition cannot be told.
type Unknown struct {
	Table change.TableName
	// Before is its last known definition, perhaps under another name, or nil.
	Before *change.Schema
	Reason error
}

var errNotKnown = errors.New("its earlier definition is not known")

// player plays one statement on a history.
type player struct {
	*parser
	history *History
	effect  Effect
}

// Apply plays a statement of the verb Schema. It fails, and changes nothing, only
// if it cannot tell which tables the statement is about.
func (h *History) Apply(s Statement) (Effect, error) {
	p := &player{parser: newParser(h.dialect, s), history: h}
	p.effect.Text = p.text()
	p.skipSettings()
	replaces := p.is("create or replace")
	switch {
	case s.Private && p.is("alter"):
		p.playPrivate()
	case p.accept("create or replace", "create"):
		p.create(replaces)
	case p.accept("alter database", "alter schema"):
		p.alterDatabase()
	case p.accept("alter"):
		p.alterTable()
	case p.accept("drop database", "drop schema"):
		p.accept("if exists")
		if name := p.databaseName(); p.err == nil {
			p.dropDatabase(name)
		}
	case p.accept("drop table", "drop tables"):
		p.dropTables()
	case p.accept("drop"):
		p.changeIndex(false, false)
	case p.accept("rename table", "rename tables"):
		p.renameTables()
	case p.accept("truncate"):
		p.truncate()
	default:
		p.unexpected("CREATE, ALTER, DROP, RENAME or TRUNCATE")
	}
	if p.err != nil {
		return Effect{}, fmt.Errorf("cannot tell what a statement does: %w", p.err)
	}
	return p.effect, nil
}

// record enters a change in the history and in the effect.
func (p *player) record(c change.TableChange) {
	if c.Before != nil {
		p.history.Forget(c.Before.Table)
	}
	if c.After != nil && p.Native != nil && c.After != c.Before {
		p.inherit(&c)
	}
	if c.After != nil {
		p.history.Put(c.After)
	}
	p.effect.Changes = append(p.effect.Changes, c)
}

// lose gives a table up, for the parser's error if there is one, and clears that.
func (p *player) lose(name change.TableName, before *change.Schema, reason error) {
	if p.err != nil {
		reason, p.err = p.err, nil
	}
	if before != nil {
		p.history.Forget(before.Table)
	}
	p.effect.Unknown = append(p.effect.Unknown, Unknown{name, before, fmt.Errorf("table %s: %w", name, reason)})
}

// vacate drops the table that the history has under a name, if any.
func (p *player) vacate(name change.TableName) bool {
	old := p.history.Table(name)
	if old != nil {
		p.record(change.TableChange{Action: change.Drop, Before: old})
	}
	return old != nil
}

func (p *player) drop(name change.TableName) {
	if !p.vacate(name) {
		p.effect.Gone = append(p.effect.Gone, name)
	}
}

func (p *player) create(replaces bool) {
	switch {
	case p.accept("database", "schema"):
		p.createDatabase(replaces)
	case p.accept("table", "partition table", "shadow table"):
		p.createTable()
	default:
		p.changeIndex(true, replaces)
	}
}

func (p *player) createTable() {
	optional := p.accept("if not exists")
	name := p.tableName()
	if p.err != nil || optional && p.history.Table(name) != nil {
		return
	}
	var s *change.Schema
	reason := errNotKnown
	if bracketed := p.is("( like"); p.accept("like", "( like") {
		modelName := p.tableName()
		if bracketed {
			p.expect(")")
		}
		p.finish()
		if model := p.history.Table(modelName); model != nil {
			s = p.modelled(model, name)
		}
		reason = fmt.Errorf("the definition of its model %s is not known", modelName)
	} else {
		s = p.tableBody(name, p.history.databases[name.Database])
	}
	if s != nil && p.shown && slices.ContainsFunc(s.Columns, func(c change.Column) bool { return len(doubtfulLabels(c.SQL)) > 0 }) {
		p.fail(`the server logged an ENUM or SET member with a "?", which may stand for another character`)
	}
	p.vacate(name)
	if s == nil || p.err != nil {
		p.lose(name, nil, reason)
		return
	}
	p.effect.Presumed = optional
	p.record(change.TableChange{Action: change.Create, After: s})
}

func (p *player) changeIndex(creates, replaces bool) {
	if !p.atIndexStatement() {
		p.unexpected("TABLE, INDEX or DATABASE")
	}
	clauses := p.indexStatement(creates, replaces)
	p.alter(p.tableName(), false, clauses)
}

func (p *player) alterTable() {
	ignores := false
	for p.is("online", "ignore") {
		ignores = p.next().Is("ignore") || ignores
	}
	p.expect("table")
	p.accept("if exists")
	p.alter(p.tableName(), ignores, p.alterations)
}

func (p *player) alter(name change.TableName, ignores bool, clauses func(*edit)) {
	if p.skipWait(); p.err != nil {
		return
	}
	before, start := p.history.Table(name), p.at
	var after *change.Schema
	var e *edit
	if before != nil {
		e = newEdit(before, p.history.databases[name.Database])
		clauses(e)
		after = p.build(e)
	}
	if after == nil {
		p.loseAltered(name, before, start)
		return
	}
	if !e.rebuilds && len(e.columns) == 0 && len(KindsOf(change.TableChange{Action: change.Alter, Before: before, After: after})) == 0 {
		after = before.Clone() // with its hashed indexes, which a rebuild may undo
	}
	if e.name != name {
		p.vacate(e.name)
		after = renamed(p.dialect, after, e.name)
	}
	unrepeatable := ignores || e.movesRows || !repeatable(p.dialect, before, after, p.mode(modeStrict))
	if unrepeatable || !reflect.DeepEqual(before, after) {
		p.record(change.TableChange{Action: change.Alter, Before: before, After: after, Unrepeatable: unrepeatable})
		p.followChildren(before, after)
	}
	p.alterPartner(e, after)
}

// loseAltered gives up the table of an ALTER whose clauses start at a token.
func (p *player) loseAltered(name change.TableName, before *change.Schema, start int) {
	reason := errNotKnown
	if p.err != nil {
		reason = p.err
	}
	if slices.ContainsFunc(p.tokens, isBad) {
		return
	}
	e := &edit{name: name}
	p.err, p.at = nil, start
	if p.namedTables(e); p.err != nil {
		return
	}
	if e.name != name {
		p.move(name, e.name, before, reason)
	} else {
		p.lose(name, before, reason)
	}
	p.alterPartner(e, nil)
}

// alterPartner plays the other side of an EXCHANGE or a CONVERT.
func (p *player) alterPartner(e *edit, table *change.Schema) {
	partner := p.history.Table(e.partner)
	switch e.partnerAction {
	case 0:
		return
	case change.Drop:
		p.drop(e.partner)
		return
	case change.Create:
		p.vacate(e.partner)
		if partner = nil; table != nil {
			partner = p.modelled(table, e.partner)
			partner.SQL.Partitioning = ""
			p.record(change.TableChange{Action: change.Create, After: partner})
		}
	}
	if partner == nil {
		p.lose(e.partner, nil, errNotKnown)
		return
	}
	p.record(change.TableChange{Action: change.Alter, Before: partner, After: partner.Clone(), Unrepeatable: true})
}

// followChildren updates the foreign keys that point at a table.
func (p *player) followChildren(before, after *change.Schema) {
	children := p.history.tablesWhere(func(s *change.Schema) bool {
		return s != after && slices.ContainsFunc(s.SQL.ForeignKeys, func(key change.ForeignKey) bool { return key.Parent == before.Table })
	})
	for _, old := range children {
		child := old.Clone()
		child.SQL = new(cloneTable(old.SQL))
		for i, key := range child.SQL.ForeignKeys {
			child.SQL.ForeignKeys[i] = followParent(key, before, after)
		}
		if !reflect.DeepEqual(old.SQL, child.SQL) {
			p.record(change.TableChange{Action: change.Alter, Before: old, After: child})
		}
	}
}

func (p *player) dropTables() {
	p.accept("if exists")
	var names []change.TableName
	p.list(func() { names = append(names, p.tableName()) })
	p.skipWait()
	p.accept("restrict", "cascade")
	p.accept("purge")
	if p.finish(); p.err == nil {
		for _, name := range names {
			p.drop(name)
		}
	}
}

func (p *player) renameTables() {
	p.accept("if exists")
	var steps [][2]change.TableName
	p.list(func() {
		from := p.tableName()
		p.skipWait()
		p.expect("to")
		steps = append(steps, [2]change.TableName{from, p.tableName()})
	})
	if p.finish(); p.err != nil {
		return
	}
	for _, step := range steps {
		from, to := step[0], step[1]
		before := p.history.Table(from)
		if before == nil {
			p.move(from, to, nil, fmt.Errorf("the definition of its origin %s is not known", from))
			continue
		}
		after := renamed(p.dialect, before, to)
		if from != to {
			p.vacate(to)
		}
		p.record(change.TableChange{Action: change.Alter, Before: before, After: after})
		p.followChildren(before, after)
	}
}

// move renames a table whose definition cannot be told.
func (p *player) move(from, to change.TableName, before *change.Schema, reason error) {
	if at := slices.IndexFunc(p.effect.Unknown, func(u Unknown) bool { return u.Table == from }); at >= 0 {
		p.effect.Unknown = slices.Delete(p.effect.Unknown, at, at+1)
	} else if before == nil {
		p.effect.Gone = append(p.effect.Gone, from)
	}
	p.vacate(to)
	p.lose(to, before, reason)
	p.followChildren(&change.Schema{Table: from}, &change.Schema{Table: to})
}

func (p *player) truncate() {
	p.accept("table")
	name := p.tableName()
	p.skipWait()
	p.accept("drop storage", "reuse storage")
	if p.finish(); p.err != nil {
		return
	}
	if s := p.history.Table(name); s != nil {
		p.effect.Changes = append(p.effect.Changes, change.TableChange{Action: change.Truncate, Before: s, After: s})
	} else {
		p.lose(name, nil, errNotKnown)
	}
}
