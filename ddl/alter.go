package ddl

import (
	"slices"
	"strings"

	"millrace/internal/change"
)

// tableBody reads a CREATE TABLE from its list of columns on.
func (p *parser) tableBody(name change.TableName, databaseCollation string) *change.Schema {
	empty := &change.Schema{Table: name, SQL: &change.SQLTable{Flavor: string(p.dialect.Flavor), Engine: innoDB}}
	e := newEdit(empty, databaseCollation)
	p.bracketed(func() { p.element(e, false) })
	for p.tableOption(e) || p.accept(",", "start transaction") {
	}
	if p.accept("partition by") {
		p.partitionBy(&e.table)
	}
	for p.tableOption(e) { // PolarDB-X has more after the partitions
	}
	p.finish()
	if e.charset == (charsetSpec{}) {
		e.charset.name = "default"
	}
	return p.build(e)
}

// alterations reads the clauses of an ALTER TABLE.
func (p *parser) alterations(e *edit) {
	for !p.done() {
		switch {
		case p.accept(","), p.partitionClause(e):
		case p.accept("add"):
			p.add(e)
		case p.accept("drop"):
			p.drop(e)
		case p.accept("change"):
			p.redefine(e, true)
		case p.accept("modify"):
			p.redefine(e, false)
		case p.accept("alter"):
			p.adjust(e)
		case p.accept("rename"):
			p.rename(e)
		case p.accept("convert to"):
			for p.charsetOption(&e.convert) {
				e.rebuilds = true
			}
		case p.accept("discard tablespace", "import tablespace"):
			e.movesRows = true
		case p.accept("order by"):
			e.rebuilds = true
			p.list(func() { p.columnName(); p.accept("asc", "desc") })
		case p.accept("force"):
			e.rebuilds = true
		case p.accept("enable keys", "disable keys", "with validation", "without validation", "secondary_load", "secondary_unload", "upgrade partitioning"):
		case p.accept("algorithm", "lock"):
			p.setting()
		case p.tableOption(e):
			e.rebuilds = true
		default:
			p.unexpected("a clause of ALTER TABLE")
		}
	}
	for _, adjust := range e.adjustments {
		adjust()
	}
	p.finish()
}

func (p *parser) add(e *edit) {
	if p.accept("system versioning") {
		e.table.Versioned = true
		return
	}
	p.accept("column")
	optional := p.accept("if not exists")
	if p.is("(") {
		p.bracketed(func() { p.element(e, optional) })
	} else {
		p.element(e, optional)
	}
}

// target reads the name of what a clause acts on, and finds it. It returns -1 if
// there is none, which is an error unless the clause has IF EXISTS.
func (p *parser) target(what string, find func(string) int) int {
	optional := p.accept("if exists")
	name := p.columnName()
	at := find(name)
	if at < 0 && !optional {
		p.fail("the table has no %s %q", what, name)
	}
	return at
}

func (e *edit) oldIndex(name string) int { return findIndex(e.old.SQL.Indexes, name) }
func (e *edit) oldCheck(name string) int { return findCheck(e.old.SQL.Checks, name) }

func (p *parser) drop(e *edit) {
	t := &e.table
	switch {
	case p.accept("primary key"):
		if at := e.oldIndex(primaryName); at >= 0 {
			t.Indexes[at].Name = ""
		} else {
			p.fail("the table has no primary key")
		}
	case p.accept("index", "key"):
		p.dropIndex(e)
	case p.accept("foreign key"):
		p.target("foreign key", func(name string) int {
			if at := findForeignKey(t.ForeignKeys, name); at >= 0 {
				t.ForeignKeys[at].Name = ""
			} else if holdsForeignKeys(e.old.SQL) {
				return -1
			}
			return 0
		})
	case p.accept("check", "constraint"):
		p.target("constraint", e.dropConstraint)
	case p.accept("system versioning"):
		t.Versioned, e.movesRows = false, true
	case p.accept("period for system_time"):
	case p.accept("period for", "period if exists for"):
		p.name()
		t.Period = nil
	default:
		p.accept("column")
		if at := p.target("column", e.old.Find); at >= 0 {
			e.kept[at].SQL = nil
		}
		p.accept("restrict", "cascade")
	}
}

func (p *parser) dropIndex(e *edit) {
	if at := p.target("index", e.oldIndex); at >= 0 {
		e.table.Indexes[at].Name = ""
	}
}

func (e *edit) dropConstraint(name string) int {
	t := &e.table
	if at := e.oldCheck(name); at >= 0 {
		t.Checks[at].Name = ""
	} else if at := findForeignKey(t.ForeignKeys, name); at >= 0 {
		t.ForeignKeys[at].Name = ""
	} else if at := e.oldIndex(name); at >= 0 && isUnique(&t.Indexes[at]) {
		t.Indexes[at].Name = ""
	} else {
		return -1
	}
	return 0
}

// redefine reads a CHANGE, which names the column twice, or a MODIFY.
func (p *parser) redefine(e *edit, renames bool) {
	p.accept("column")
	optional := p.accept("if exists")
	name := ""
	if renames {
		name = p.columnName()
	}
	def := p.column()
	if !renames {
		name = def.sql.Name
	}
	switch old, added := e.old.Find(name), e.added(name); {
	case old >= 0 && e.kept[old].SQL != nil:
		def.replaces = name
	case optional:
		return
	case added >= 0: // MariaDB lets a statement modify what it adds
		def.replaces = e.columns[added].replaces
		e.columns = slices.Delete(e.columns, added, added+1)
		e.checks = slices.DeleteFunc(e.checks, func(check checkDef) bool { return strings.EqualFold(check.column, name) })
	default:
		p.fail("the table has no column %q", name)
	}
	p.addColumn(e, def)
}

// adjust reads an ALTER of an index, a check or a column.
func (p *parser) adjust(e *edit) {
	switch {
	case p.accept("index", "key"):
		at := p.target("index", e.oldIndex)
		var def indexDef
		if p.indexOptions(&def); at >= 0 {
			e.table.Indexes[at].Invisible = def.Invisible
		}
	case p.accept("check", "constraint"):
		at := p.target("check", e.oldCheck)
		lifted := p.accept("not")
		if p.expect("enforced"); at >= 0 {
			e.table.Checks[at].NotEnforced = lifted
		}
	default:
		p.accept("column")
		p.adjustColumn(e)
	}
}

func (p *parser) adjustColumn(e *edit) {
	optional := p.accept("if exists")
	name := p.columnName()
	var value defaultValue
	visibility := p.is("set visible", "set invisible")
	invisible := p.is("set invisible")
	if p.accept("set default") {
		value = p.defaultValue()
	} else {
		p.expect("drop default", "set visible", "set invisible")
	}
	e.adjustments = append(e.adjustments, func() { p.applyAdjustment(e, name, optional, adjustment{value, visibility, invisible}) })
}

// adjustment is a column's new visibility, or else its new default.
type adjustment struct {
	value                 defaultValue
	visibility, invisible bool
}

func (p *parser) applyAdjustment(e *edit, name string, optional bool, a adjustment) {
	switch old, added := e.old.Find(name), e.added(name); {
	case added >= 0 && a.visibility:
		e.columns[added].sql.Invisible = a.invisible
	case added >= 0:
		e.columns[added].value = a.value
	case old < 0 || e.kept[old].SQL == nil:
		if !optional {
			p.fail("the table has no column %q", name)
		}
	case a.visibility:
		e.kept[old].SQL.Invisible = a.invisible
	case e.kept[old].SQL.Generated == "":
		e.kept[old].SQL.Default = p.spell(a.value, &e.kept[old])
	}
}

func (p *parser) rename(e *edit) {
	switch {
	case p.accept("column"):
		at := p.target("column", e.old.Find)
		p.expect("to")
		if name := p.name(); at >= 0 && e.kept[at].SQL != nil {
			e.kept[at].Name, e.kept[at].SQL.Name = name, name
		}
	case p.accept("index", "key"):
		at := p.target("index", e.oldIndex)
		p.expect("to")
		if name := p.name(); at >= 0 {
			e.table.Indexes[at].Name, e.table.Indexes[at].Implicit = name, false
		}
	default:
		p.accept("to", "as", "=")
		e.name = p.tableName()
	}
}

// namedTables skims the clauses of an ALTER TABLE that cannot be followed, for the
// other tables that they name.
func (p *parser) namedTables(e *edit) {
	for !p.done() {
		switch {
		case p.accept("rename column", "rename index", "rename key"):
		case p.accept("rename"):
			p.rename(e)
		case p.partnerClause(e):
		default:
			p.skip()
		}
	}
}

// indexStatement reads the head of a CREATE INDEX or DROP INDEX, up to the table,
// and returns what reads the rest.
func (p *parser) indexStatement(creates, replaces bool) func(*edit) {
	if !creates {
		start := p.at + 1
		p.expect("index")
		p.accept("if exists")
		p.name()
		p.expect("on")
		return func(e *edit) {
			rest := p.at
			p.at = start
			p.dropIndex(e)
			p.at = rest
			p.alterations(e)
		}
	}
	def := p.indexHead()
	p.expect("on")
	return func(e *edit) {
		if at := e.oldIndex(def.Name); replaces && at >= 0 {
			e.table.Indexes[at].Name = ""
		}
		p.indexBody(def)
		p.skipWait()
		p.indexOptions(def)
		e.indexes = append(e.indexes, def)
		p.alterations(e)
	}
}

func (p *parser) atIndexStatement() bool {
	return p.atShardedIndex() || slices.Contains(strings.Fields("index unique fulltext spatial vector"), p.peek(0).Keyword())
}
