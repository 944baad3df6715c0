package binlog

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"millrace/ddl"
	"millrace/internal/change"
)

// selection narrows the effect of one DDL to the followed tables.
type selection struct {
	*reader
	changes []change.TableChange
	// left holds the tables that were renamed out of the selection. Each counts as
	// dropped, unless the same statement puts another in its place.
	left map[change.TableName]*change.Schema
}

var dropsDatabase = regexp.MustCompile(`(?is)^\s*(/\*.*?\*/\s*)*DROP\s+(DATABASE|SCHEMA)\b`)

func (r *reader) applyDDL(statement ddl.Statement) error {
	if r.statements++; r.at.AppliedIn == r.name() && r.statements <= r.at.Applied {
		return nil
	}
	if r.emitted || r.rowEvents > 0 {
		return fmt.Errorf("%s, at %s: a DDL comes after rows of its own transaction", r.from.Name, r.place())
	}
	// All that came before goes out first, as of the boundary before this statement.
	r.tracker.open = false
	err := r.flush()
	if r.tracker.open = true; err != nil {
		return err
	}

	r.broken = true
	effect, err := r.history.Apply(statement)
	if err != nil {
		r.broken = false
		return r.stop(fmt.Errorf("cannot tell which tables a statement changes: %w", err),
			"run `millrace skip-ddl`, and `millrace recopy` with no table if it changed a selected one")
	}
	s := &selection{reader: r, left: map[change.TableName]*change.Schema{}}
	if err := s.narrow(effect); err != nil {
		return err
	}
	r.tidy(effect)
	if err := r.checkChains(); err != nil {
		return err
	}
	// The position stays before the transaction, which may go on with rows.
	r.at.Applied, r.at.AppliedIn = r.statements, r.name()
	if r.broken = false; len(s.changes) == 0 {
		r.marks.Merge(r.history.Marks())
		return nil
	}
	return r.sendDDL(&change.DDL{Statement: effect.Text, At: r.name(), Tables: s.changes})
}

func (s *selection) narrow(effect ddl.Effect) error {
	for _, name := range effect.Gone {
		if f := s.tables[name]; f != nil {
			s.leave(f, f.Last)
		}
	}
	for i, c := range effect.Changes {
		var err error
		switch c.Action {
		case change.Create:
			err = s.create(c, effect.Presumed)
		case change.Alter:
			err = s.alter(c, effect.Changes[i+1:])
		default:
			c.DropsDatabase = dropsDatabase.MatchString(effect.Text)
			s.remove(c)
		}
		if err != nil {
			return err
		}
	}
	for _, lost := range effect.Unknown {
		if err := s.lose(lost); err != nil {
			return err
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(s.left), change.TableName.Compare) {
		s.settle(name)
	}
	return nil
}

func (s *selection) announce(f *followed, c change.TableChange) {
	if f.Announced {
		s.changes = append(s.changes, c)
	}
}

func (s *selection) leave(f *followed, last *change.Schema) {
	if f.Announced && last != nil {
		s.left[f.Table] = last
	}
	s.unfollow(f)
}

// settle drops the table that left a name, if one did.
func (s *selection) settle(name change.TableName) {
	if last := s.left[name]; last != nil {
		s.changes = append(s.changes, change.TableChange{Action: change.Drop, Before: last})
		delete(s.left, name)
	}
}

func (s *selection) create(c change.TableChange, presumed bool) error {
	name := c.After.Table
	if presumed && (s.tables[name] != nil || !s.selectsNew(name)) {
		s.history.Forget(name) // it may have been there, with another definition
		return nil
	}
	if !s.selectsNew(name) {
		return nil
	}
	s.settle(name)
	f := s.followAs(name, streaming)
	f.Announced = true
	s.store(f)
	s.announce(f, c)
	return s.from.checkLoop(name)
}

func (s *selection) remove(c change.TableChange) {
	f := s.tables[c.Before.Table]
	if f == nil {
		return
	}
	if s.announce(f, c); c.Action == change.Drop {
		s.unfollow(f)
	} else {
		s.disturb(f)
	}
}

// alter follows a table through a change. later are the statement's other steps:
// where a table ends up decides, not the names that it has on the way.
func (s *selection) alter(c change.TableChange, later []change.TableChange) error {
	from, to := c.Before.Table, c.After.Table
	final := to
	for _, step := range later {
		if step.Action == change.Alter && step.Before.Table == final {
			final = step.After.Table
		}
	}
	f := s.tables[from]
	switch {
	case f == nil && from != to && to == final && s.selectsNew(to):
		return s.arrive(to, c.After)
	case f == nil:
		return nil
	case from != to && !s.selectsNew(final):
		s.leave(f, c.Before)
		return nil
	case from != to:
		if early := s.tables[to]; early != nil { // found on the server, ahead of this statement
			s.unfollow(early)
		}
		s.settle(to)
		s.dropRequest(f)
		delete(s.tables, from)
		s.marks[followPrefix+from.Key()] = ""
		f.Table, s.tables[to] = to, f
		s.store(f)
	}
	s.changes = append(s.changes, c) // even of a table not announced: its masks may not follow
	if f.Phase == copying && (c.Unrepeatable || !sameKey(c.Before, c.After)) {
		s.wait(f)
	} else {
		s.disturb(f)
	}
	return s.from.checkLoop(final)
}

// sameKey reports whether a cursor of one version of a table holds in another.
func sameKey(a, b *change.Schema) bool {
	primary := func(table *change.Schema) (parts []change.IndexPart) {
		for _, index := range table.SQL.Indexes {
			if index.Kind == change.PrimaryIndex {
				parts = index.Parts
			}
		}
		return parts
	}
	return slices.Equal(primary(a), primary(b)) && slices.EqualFunc(a.Key, b.Key, func(i, j int) bool {
		x, y := a.Columns[i], b.Columns[j]
		return x.ID == y.ID && x.Type == y.Type && x.SQL.Collation == y.SQL.Collation && slices.Equal(x.SQL.Labels, y.SQL.Labels)
	})
}

// arrive starts on a table that was renamed into the selection. schema is nil if
// its definition is not known.
//
// If it takes the place of another, as at the end of an online schema change, the
// target is altered to match and keeps its rows. It is copied again all the same:
// nothing proves that the two tables held the same rows.
func (s *selection) arrive(name change.TableName, schema *change.Schema) error {
	if s.audits {
		return nil
	}
	last := s.left[name]
	delete(s.left, name)
	f := s.followAs(name, unknown)
	f.Announced, f.Last, f.NeedsCopy = last != nil, last, true
	if s.store(f); schema != nil {
		for _, c := range s.learn(f, schema) {
			kinds := ddl.KindsOf(c)
			c.Unrepeatable = slices.Contains(kinds, ddl.ModifyColumn) || slices.Contains(kinds, ddl.Index) || slices.Contains(kinds, ddl.AddColumn) && slices.Contains(kinds, ddl.DropColumn)
			s.announce(f, c)
		}
	}
	return s.from.checkLoop(name)
}

// lose handles a table whose definition the statement left unknown.
func (s *selection) lose(lost ddl.Unknown) error {
	if lost.Before != nil {
		if f := s.tables[lost.Before.Table]; f != nil {
			if s.follows(f.Table) {
				if err := s.stop(fmt.Errorf("a DDL on %s is not understood: %w", f.Table, lost.Reason),
					"run `millrace skip-ddl` to have the table's definition read from the server, and its rows copied again"); err != nil {
					return err
				}
			}
			s.leave(f, lost.Before)
		}
	}
	if s.tables[lost.Table] == nil && s.selectsNew(lost.Table) {
		return s.arrive(lost.Table, nil)
	}
	return nil
}

// tidy brings all that derives from the definitions up to date, and forgets the
// tables that nothing needs.
func (r *reader) tidy(effect ddl.Effect) {
	r.indexChildren()
	for _, c := range effect.Changes {
		if c.After == nil {
			continue
		}
		name := c.After.Table
		if r.tables[name] == nil && r.children[name] == nil && !r.isShadow(name) {
			r.history.Forget(name)
		}
	}
	for parent := range r.children {
		r.surveyWanted = r.surveyWanted || r.history.Table(parent) == nil
		f := r.tables[parent]
		if f == nil || f.Phase == streaming {
			continue
		}
		for _, child := range r.passesOnTo(f) {
			if child != f && r.follows(child.Table) {
				r.wait(child)
			}
		}
	}
}
