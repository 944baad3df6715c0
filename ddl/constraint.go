package ddl

import (
	"strings"

	"millrace/internal/change"
	"millrace/internal/dialect"
)

// indexDef is an index whose parts still go by name, in columns.
type indexDef struct {
	change.Index
	columns []string
	// overlaps marks MariaDB's WITHOUT OVERLAPS, which adds the period's columns.
	overlaps bool
	optional bool // IF NOT EXISTS
}

type foreignKeyDef struct {
	key     change.ForeignKey
	name    string
	columns []string
	// index is the one that the server adds if none can serve the key.
	index    *indexDef
	optional bool
}

type checkDef struct {
	change.Check
	column   string // that it is part of
	optional bool
}

func indexOn(kind change.IndexKind, columns ...string) *indexDef {
	return &indexDef{Index: change.Index{Kind: kind, Parts: make([]change.IndexPart, len(columns))}, columns: columns}
}

// element reads one item of CREATE TABLE's list, or what follows an ADD.
func (p *parser) element(e *edit, optional bool) {
	name := ""
	if p.accept("constraint if not exists") {
		optional = true
		name = p.name()
	} else {
		name = p.constraintName()
	}
	switch {
	case p.is("check"):
		e.checks = append(e.checks, checkDef{Check: p.check(name), optional: optional})
	case p.accept("foreign key"):
		p.foreignKey(e, name)
	case p.accept("period for system_time"):
		p.names()
	case p.accept("period for", "period if not exists for"):
		p.name()
		e.period = p.names()
	case p.is("primary key", "unique", "key", "index", "fulltext", "spatial", "vector index", "vector key") || p.atShardedIndex():
		def := p.indexHead()
		if def.Name == "" {
			def.Name = name
		}
		p.indexBody(def)
		e.indexes = append(e.indexes, def)
	default:
		if def := p.column(); !optional || !e.hasColumn(def.sql.Name) {
			p.addColumn(e, def)
		}
	}
}

// addColumn records a column's definition with the constraints in it.
func (p *parser) addColumn(e *edit, def *columnDef) {
	name := def.sql.Name
	e.columns = append(e.columns, def)
	if def.primary {
		e.indexes = append(e.indexes, indexOn(change.PrimaryIndex, name))
	}
	if def.unique && (!def.primary || !p.grammar.HashedUniques) {
		e.indexes = append(e.indexes, indexOn(change.UniqueIndex, name))
	}
	if def.reference != nil && p.grammar.InlineReferences {
		e.addForeignKey(def.reference, def.reference.name)
	}
	if def.sql.Type == "json" && p.grammar.JSONIsText && len(def.checks) == 0 {
		def.checks = []change.Check{{Expression: "json_valid(" + dialect.Name(name) + ")"}}
	}
	for _, check := range def.checks {
		if p.grammar.TableScopedChecks {
			e.checks = append(e.checks, checkDef{Check: check, column: name})
		} else {
			e.checks = append(e.checks, checkDef{Check: check})
		}
	}
	if def.versioned {
		e.table.Versioned = true
	}
}

func (p *parser) constraintName() string {
	if p.accept("constraint") && !p.is("check", "primary", "unique", "foreign", "references") {
		return p.name()
	}
	return ""
}

func (p *parser) check(name string) change.Check {
	p.expect("check")
	check := change.Check{Name: name, Expression: p.expression()}
	check.NotEnforced = !p.accept("enforced") && p.accept("not enforced")
	return check
}

// atShardedIndex tells PolarDB-X's kinds of index from columns of the same names.
func (p *parser) atShardedIndex() bool {
	after := p.peek(1)
	return p.is("global", "local", "clustered", "columnar") && (after.Is("index") || after.Is("key") || after.Is("unique") || after.Is("columnar"))
}

// indexHead reads an index's kind and name.
func (p *parser) indexHead() *indexDef {
	def := &indexDef{}
	for more := true; more; {
		switch {
		case p.accept("primary"):
			def.Kind = change.PrimaryIndex
		case p.accept("unique"):
			def.Kind = change.UniqueIndex
		case p.accept("fulltext"):
			def.Kind = change.FulltextIndex
		case p.accept("spatial"):
			def.Kind = change.SpatialIndex
		case p.is("vector index", "vector key"):
			p.fail("vector indexes are not supported")
		case p.atShardedIndex():
			def.Global = !p.next().Is("local")
		default:
			more = false
		}
	}
	p.accept("index", "key")
	def.optional = p.accept("if not exists")
	if p.atName() && !p.is("using") {
		def.Name = p.name()
	}
	p.indexOptions(def)
	return def
}

func (p *parser) indexBody(def *indexDef) {
	p.bracketed(func() {
		var part change.IndexPart
		name := ""
		if p.is("(") {
			part.Expression = p.expression()
		} else if name = p.name(); p.accept("(") {
			part.Prefix = p.integer()
			p.expect(")")
		}
		if p.accept("without overlaps") {
			def.overlaps = true
			return
		}
		part.Descending = !p.accept("asc") && p.accept("desc")
		def.Parts, def.columns = append(def.Parts, part), append(def.columns, name)
	})
	p.indexOptions(def)
}

func (p *parser) indexOptions(def *indexDef) {
	for {
		switch {
		case p.accept("using", "type"):
			def.Hashed = strings.EqualFold(p.name(), "hash")
		case p.accept("with parser"):
			def.Parser = p.name()
		case p.accept("comment"):
			def.Comment = p.comment()
		case p.accept("invisible", "ignored"):
			def.Invisible = true
		case p.accept("visible", "not ignored"):
			def.Invisible = false
		case p.accept("key_block_size", "engine_attribute", "secondary_engine_attribute"):
			p.setting()
		case def.Global && p.is("covering", "dbpartition", "partition by"):
			def.Sharding = p.sharding()
		case !p.placementOption() && !p.engineOption():
			return
		}
	}
}

func (p *parser) foreignKey(e *edit, constraint string) {
	def := &foreignKeyDef{name: constraint, optional: p.accept("if not exists")}
	index := constraint
	if p.atName() {
		if name := p.name(); constraint == "" {
			index = name
		}
	}
	if p.grammar.IndexNamesForeignKey {
		def.name = index
	}
	def.columns = p.names()
	p.references(def)
	e.addForeignKey(def, index)
}

func (e *edit) addForeignKey(def *foreignKeyDef, index string) {
	if def.optional && findForeignKey(e.old.SQL.ForeignKeys, def.name) >= 0 {
		return
	}
	def.index = indexOn(change.PlainIndex, def.columns...)
	def.index.Name, def.index.Implicit = index, true
	e.foreignKeys, e.indexes = append(e.foreignKeys, def), append(e.indexes, def.index)
}

// sameDatabase stands for the child's database, which is not the session's.
const sameDatabase = "\x00"

func (p *parser) references(def *foreignKeyDef) {
	p.expect("references")
	def.key.Parent = p.tableNameIn(sameDatabase)
	if p.is("(") {
		def.key.ParentColumns = p.names()
	}
	p.accept("match full", "match partial", "match simple")
	for {
		switch {
		case p.accept("on delete"):
			def.key.OnDelete = p.referentialAction()
		case p.is("on update") && !clocks[p.peek(2).Keyword()]:
			p.at += 2
			def.key.OnUpdate = p.referentialAction()
		default:
			return
		}
	}
}

func (p *parser) referentialAction() change.ReferentialAction {
	switch {
	case p.accept("cascade"):
		return change.CascadeRow
	case p.accept("set null"):
		return change.SetNull
	}
	p.expect("restrict", "no action", "set default")
	return change.Restrict
}
