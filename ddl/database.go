package ddl

import (
	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
)

func (p *player) databaseName() string { return fold(p.dialect, p.name()) }

func (p *player) createDatabase(replaces bool) {
	optional := p.accept("if not exists")
	name := p.databaseName()
	if p.err != nil || optional && p.history.databases[name] != "" {
		return
	}
	if replaces {
		p.dropDatabase(name)
	}
	p.setDatabase(name, p.databaseOptions(), p.serverCollation())
}

func (p *player) serverCollation() string {
	server := p.dialect.Collations.ByID(p.ServerCollation)
	if p.ServerCollation == 0 {
		server = p.defaultCollation("utf8mb4")
	}
	if server == nil {
		return ""
	}
	return server.Name
}

func (p *player) alterDatabase() {
	name := fold(p.dialect, p.Database)
	nameless := p.is("default", "character", "char", "collate", "read") ||
		p.is("charset", "encryption", "comment") && (p.peek(2).Kind == sqltext.End || p.peek(1).Is("="))
	if !nameless {
		name = p.databaseName()
	}
	if p.err != nil {
		return
	}
	spec, inherited := p.databaseOptions(), p.history.databases[name]
	if spec.name == "default" {
		inherited = p.serverCollation()
	}
	p.setDatabase(name, spec, inherited)
}

// setDatabase records a database's collation. If that cannot be told, the tables
// that would inherit it are unknown in their turn.
func (p *player) setDatabase(name string, spec charsetSpec, inherited string) {
	collation := p.collate(spec, inherited).Name
	if p.err != nil {
		collation, p.err = "", nil
	}
	p.history.PutDatabase(name, collation)
}

func (p *player) dropDatabase(name string) {
	for _, s := range p.history.tablesWhere(func(s *change.Schema) bool { return s.Table.Database == name }) {
		p.record(change.TableChange{Action: change.Drop, Before: s})
	}
	p.history.PutDatabase(name, "")
}
