package ddl

import (
	"slices"
	"strconv"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// What a server puts between a table's name and a constraint's number.
const (
	foreignKeyInfix = "_ibfk_"
	checkInfix      = "_chk_"
)

func findForeignKey(keys []change.ForeignKey, name string) int {
	return slices.IndexFunc(keys, func(key change.ForeignKey) bool { return strings.EqualFold(key.Name, name) })
}

func findCheck(checks []change.Check, name string) int {
	return slices.IndexFunc(checks, func(check change.Check) bool { return check.Column == 0 && strings.EqualFold(check.Name, name) })
}

// numberIn returns the N of a name that is prefix and N, or else 0.
func numberIn(name, prefix string) int {
	if digits, ok := strings.CutPrefix(name, prefix); ok {
		n, _ := strconv.Atoi(digits)
		return n
	}
	return 0
}

func (p *parser) buildForeignKeys(e *edit, s *change.Schema) {
	prefix, last := s.Table.Name+foreignKeyInfix, 0
	for _, key := range e.old.SQL.ForeignKeys {
		last = max(last, numberIn(key.Name, prefix))
	}
	var keys []change.ForeignKey
	for _, key := range e.table.ForeignKeys {
		if key.Name == "" {
			continue
		}
		if slices.ContainsFunc(key.Columns, func(id int) bool { return s.FindID(id) < 0 }) {
			p.fail("foreign key %q would lose a column", key.Name)
		}
		keys = append(keys, followParent(key, e.old, s))
	}
	for _, def := range e.foreignKeys {
		key := def.key
		if key.Name = def.name; key.Name == "" {
			last++
			key.Name = prefix + strconv.Itoa(last)
		}
		key.Derived = strings.HasPrefix(key.Name, prefix)
		if key.Parent.Database == sameDatabase {
			key.Parent.Database = e.name.Database
		}
		for _, name := range def.columns {
			key.Columns = append(key.Columns, p.findID(s, name))
		}
		if key.ParentColumns == nil {
			key.ParentColumns = def.columns
		}
		if len(key.ParentColumns) != len(key.Columns) {
			p.fail("foreign key %q and its parent differ in their number of columns", key.Name)
		}
		keys = append(keys, key)
	}
	slices.SortStableFunc(keys, func(a, b change.ForeignKey) int { return strings.Compare(a.Name, b.Name) })
	if s.SQL.ForeignKeys = nil; holdsForeignKeys(s.SQL) {
		s.SQL.ForeignKeys = keys
	}
}

// holdsForeignKeys is false for the engines that parse foreign keys and forget them.
func holdsForeignKeys(t *change.SQLTable) bool { return t.Engine == innoDB || t.Engine == "ndbcluster" }

// followParent returns key as it reads once its parent has gone from before to after.
func followParent(key change.ForeignKey, before, after *change.Schema) change.ForeignKey {
	if key.Parent != before.Table {
		return key
	}
	key.Parent, key.ParentColumns = after.Table, slices.Clone(key.ParentColumns)
	rename := renamer(before, after)
	for i, name := range key.ParentColumns {
		key.ParentColumns[i] = rename(name)
	}
	return key
}

func (p *parser) buildChecks(e *edit, s *change.Schema) {
	checks := p.keptChecks(e, s)
	prefix, last := s.Table.Name+checkInfix, 0
	for _, check := range checks {
		last = max(last, numberIn(check.Name, prefix))
	}
	for _, def := range e.checks {
		check := def.Check
		if def.column != "" {
			check.Column, check.Name = p.findID(s, def.column), def.column
			checks = slices.DeleteFunc(checks, func(old change.Check) bool { return old.Column == check.Column })
		}
		if !def.optional || findCheck(e.old.SQL.Checks, check.Name) < 0 {
			checks = append(checks, check)
		}
	}
	for i, number := 0, 1; i < len(checks); i++ {
		check := &checks[i]
		if check.Name == "" && p.grammar.TableScopedChecks {
			for findCheck(checks, "CONSTRAINT_"+strconv.Itoa(number)) >= 0 {
				number++
			}
			check.Name = "CONSTRAINT_" + strconv.Itoa(number)
		} else if check.Name == "" {
			last++
			check.Name = prefix + strconv.Itoa(last)
		}
		check.Derived = !p.grammar.TableScopedChecks && strings.HasPrefix(check.Name, prefix)
	}
	slices.SortStableFunc(checks, func(a, b change.Check) int { return strings.Compare(a.Name, b.Name) })
	s.SQL.Checks = checks
}

// keptChecks returns the old checks, less those that go with a column.
func (p *parser) keptChecks(e *edit, s *change.Schema) (kept []change.Check) {
	rename := renamer(e.old, s)
	for _, check := range e.table.Checks {
		if check.Column != 0 {
			at := s.FindID(check.Column)
			if at < 0 || e.added(s.Columns[at].Name) >= 0 {
				continue
			}
			check.Name = s.Columns[at].Name
		}
		if check.Name != "" && (check.Column != 0 || !orphaned(&check, e.old, s)) {
			check.Expression = sqltext.Rename(check.Expression, rename)
			kept = append(kept, check)
		}
	}
	return kept
}

// orphaned reports whether after has none of the columns that a check of before reads.
func orphaned(check *change.Check, before, after *change.Schema) bool {
	columns := sqltext.Columns(check.Expression)
	return len(columns) > 0 && !slices.ContainsFunc(columns, func(name string) bool {
		at := before.Find(name)
		return at < 0 || after.FindID(before.Columns[at].ID) >= 0
	})
}

// renamed returns a table under another name, which its derived names follow.
func renamed(d *dialect.Dialect, old *change.Schema, name change.TableName) *change.Schema {
	s := old.Clone()
	s.Table, s.SQL = name, new(cloneTable(old.SQL))
	for i, key := range s.SQL.ForeignKeys {
		if key.Derived {
			key.Name = name.Name + strings.TrimPrefix(key.Name, old.Table.Name)
		}
		key.Derived = strings.HasPrefix(key.Name, name.Name+foreignKeyInfix)
		s.SQL.ForeignKeys[i] = followParent(key, old, s)
	}
	for i := range s.SQL.Checks {
		check := &s.SQL.Checks[i]
		if check.Derived {
			check.Name = name.Name + strings.TrimPrefix(check.Name, old.Table.Name)
		}
		check.Derived = !d.Grammar().TableScopedChecks && strings.HasPrefix(check.Name, name.Name+checkInfix)
	}
	return s
}

// modelled returns what CREATE TABLE ... LIKE makes of a model. Columns keep
// their IDs, so that a copy that is swapped in can be compared with its model.
func (p *parser) modelled(model *change.Schema, name change.TableName) *change.Schema {
	s := model.Clone()
	s.Table, s.SQL = name, new(cloneTable(model.SQL))
	s.SQL.ForeignKeys = nil
	for i := range s.SQL.Indexes {
		index := &s.SQL.Indexes[i]
		index.Parts, index.Hashed = slices.Clone(index.Parts), false
		p.fitIndex(index, s)
	}
	sortIndexes(s)
	s.Key = rowKey(s)
	for i := range s.SQL.Checks {
		if check := &s.SQL.Checks[i]; !p.grammar.TableScopedChecks {
			check.Name, check.Derived = name.Name+checkInfix+strconv.Itoa(i+1), true
		}
	}
	return s
}
