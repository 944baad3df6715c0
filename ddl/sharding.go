package ddl

import (
	"bytes"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
)

// sharding reads a clause such as DBPARTITION BY HASH(k), and quotes its columns.
// Where the shards lie and when their rows expire is no matter for a target.
func (p *parser) sharding() string { return spellSharding(p.skipItem()) }

var placement = sqltext.Words("with tablegroup joingroup locality local ttl")

// placementOption steps over an option about table groups or expiry, if one comes next.
func (p *parser) placementOption() bool {
	switch {
	case p.accept("with tablegroup"):
		p.setting()
		p.accept("implicit")
	case p.accept("ttl = ttl_definition"):
		p.group()
	case p.is("local partition by"):
		p.skipItem()
	default:
		return false
	}
	return true
}

func spellSharding(tokens []sqltext.Token) string {
	tokens = slices.Clone(tokens)
	if end := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return placement[t.Keyword()] }); end >= 0 {
		tokens = tokens[:end]
	}
	for i := 1; i+1 < len(tokens); i++ {
		if before, after := tokens[i-1], tokens[i+1]; tokens[i].Kind == sqltext.Word && (before.Is("(") || before.Is(",")) && (after.Is(")") || after.Is(",")) {
			tokens[i].Kind = sqltext.Name
		}
	}
	return sqltext.Join(tokens)
}

// partitionBy reads what follows PARTITION BY. Where that spreads a table over nodes,
// it is no MySQL partitioning.
func (p *parser) partitionBy(t *change.SQLTable) {
	start := p.at
	clause := p.partitioning()
	switch {
	case !p.dialect.Shards():
		t.Partitioning = clause
	case clause == "" && p.err == nil: // a scheme of the system's own, such as CO_HASH
		t.Sharding = "PARTITION BY " + spellSharding(p.tokens[start:p.at])
	default:
		t.Sharding = clause
	}
}

// removesRows holds the clauses by which PolarDB-X takes rows away and logs none of them.
var removesRows = []string{
	"drop partition", "drop subpartition", "truncate partition", "truncate subpartition", "drop values", "exchange partition", "expire local partition",
}

// classifyPrivate judges a statement that has no MySQL form.
func (p *parser) classifyPrivate() Class {
	if p.is("alter table", "alter tablegroup", "truncate") {
		return Class{Verb: Schema}
	}
	return Class{}
}

// playPrivate plays an ALTER that has no MySQL form. It changes no column, so all
// that matters is whether it removes rows, and how the table is then split.
func (p *player) playPrivate() {
	var tables []*change.Schema
	if p.accept("alter tablegroup") { // whose members the binlog does not tell
		tables = p.history.tablesWhere(func(s *change.Schema) bool { return s.Table.Database == fold(p.dialect, p.Database) })
	} else if p.expect("alter table"); p.err == nil {
		name := p.tableName()
		if table := p.history.Table(name); table != nil {
			tables = append(tables, table)
		} else {
			p.lose(name, nil, errNotKnown)
		}
	}
	start, removes := p.at, false
	for ; !p.done(); p.next() {
		removes = removes || p.is(removesRows...)
	}
	if p.err != nil {
		return
	}
	for _, before := range tables {
		after := before.Clone()
		if p.at = start; len(tables) == 1 {
			after.SQL = p.reshard(before)
		}
		if removes || after.SQL.Sharding != before.SQL.Sharding {
			p.record(change.TableChange{Action: change.Alter, Before: before, After: after, Unrepeatable: removes})
		}
	}
}

// reshard follows the clauses that MySQL has too. A split, a merge or a move leaves
// the old clause, under which every row still has a place.
func (p *parser) reshard(table *change.Schema) *change.SQLTable {
	e := newEdit(table, "")
	t := &e.table
	switch {
	case p.accept("partition by"):
		p.partitionBy(t)
	case p.is("dbpartition by", "broadcast", "single"):
		t.Sharding = p.sharding()
	case strings.HasPrefix(t.Sharding, "PARTITION BY"):
		t.Partitioning = t.Sharding
		p.partitionClause(e)
		t.Sharding, t.Partitioning = t.Partitioning, ""
	}
	if p.err != nil {
		p.err = nil
		return table.SQL
	}
	return t
}

// inherit adds to a change what only the statement's native form tells: how the table
// and its indexes are split, and whether old rows got computed values. The MySQL form
// decides all else, since it is what the logged rows follow.
func (p *player) inherit(c *change.TableChange) {
	scratch := NewHistory(p.dialect)
	scratch.databases = maps.Clone(p.history.databases)
	if c.Before != nil {
		scratch.Put(c.Before)
	}
	native := p.Statement
	native.Text, native.Native = native.Native, nil
	effect, _ := scratch.Apply(native) // what is not understood adds nothing
	at := slices.IndexFunc(effect.Changes, func(n change.TableChange) bool { return n.After != nil && n.After.Table == c.After.Table })
	if at < 0 {
		return
	}
	told, table := effect.Changes[at].After.SQL, cloneTable(c.After.SQL)
	table.Sharding = told.Sharding
	for i := range table.Indexes {
		if n := findIndex(told.Indexes, table.Indexes[i].Name); n >= 0 {
			table.Indexes[i].Global, table.Indexes[i].Sharding = told.Indexes[n].Global, told.Indexes[n].Sharding
		}
	}
	c.After.SQL, c.Unrepeatable = &table, c.Unrepeatable || effect.Changes[at].Unrepeatable
}

// loosenUniques makes every unique index but the primary key a plain one.
func loosenUniques(t *change.SQLTable) {
	for i := range t.Indexes {
		if t.Indexes[i].Kind == change.UniqueIndex {
			t.Indexes[i].Kind = change.PlainIndex
		}
	}
}

var headerLine = regexp.MustCompile(`^# (POLARX_\w+)=(.*)\n?`)

// Unwrap takes PolarDB-X's header off a logged statement. The header holds the native
// form, and the MySQL form after it may be missing.
func (s *Statement) Unwrap() error {
	header := map[string][]byte{}
	for match := headerLine.FindSubmatch(s.Text); match != nil; match = headerLine.FindSubmatch(s.Text) {
		header[string(match[1])], s.Text = match[2], s.Text[len(match[0]):]
	}
	var err error
	if s.Native = header["POLARX_ORIGIN_SQL"]; string(header["POLARX_ORIGIN_SQL_ENCODE"]) == "BASE64" {
		s.Native, err = base64.StdEncoding.AppendDecode(nil, s.Native)
	}
	if len(header) > 0 && len(bytes.TrimSpace(s.Text)) == 0 {
		s.Text, s.Native, s.Private = s.Native, nil, true
	}
	return err
}
