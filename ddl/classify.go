// Package ddl reads the statements of a binlog, and keeps the definitions of
// databases and tables as they were at each position. It follows the servers'
// implicit rules, and reports whatever it does not understand.
package ddl

import (
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// Statement is a query event with its session.
type Statement struct {
	Text     []byte
	Database string
	SQLMode  uint64
	// The collations' IDs are 0 if the event has none. The text is then UTF-8, and
	// the others are utf8mb4's default.
	ClientCollation, ServerCollation, UTF8MB4Collation int
	// ImplicitTimestampDefaults says that explicit_defaults_for_timestamp was OFF.
	ImplicitTimestampDefaults bool
	// InTransaction says that the event is in a transaction. A CREATE TABLE there
	// is the server's own spelling of a CREATE ... SELECT.
	InTransaction bool
	// Native is the statement as PolarDB-X ran it, if Text is its MySQL form. Private
	// says that it has no such form, so that Text is the native one.
	Native  []byte
	Private bool
}

// Verb is what a statement does, as far as a reader of the binlog cares.
type Verb uint8

// The verbs.
const (
	// Other changes no base table's rows or definition.
	Other Verb = iota
	Begin
	Commit
	Rollback
	Savepoint
	RollbackTo
	XAStart
	XAEnd
	XACommit
	XARollback
	// DML changes rows, and was logged as a statement.
	DML
	// Schema may change databases or base tables. So may a statement of no known
	// kind, which History.Apply refuses.
	Schema
)

// Class is a statement's verb with its object.
type Class struct {
	Verb Verb
	// Name is a savepoint, or an XA transaction's ID as it was logged.
	Name string
	// Tables are those that DML names and may write, or nil if that cannot be told.
	Tables []change.TableName
}

var (
	harmlessVerbs = sqltext.Words("grant revoke flush analyze optimize repair check checksum install uninstall release use lock unlock reset purge cache")
	// harmlessObjects holds the first word after CREATE, ALTER, DROP or RENAME.
	harmlessObjects = sqltext.Words("temporary view trigger procedure function event user role server sequence package algorithm definer sql aggregate " +
		"tablespace undo logfile instance resource library materialized tablegroup joingroup")
)

// Classify tells a statement's kind from as few of its words as it can.
func Classify(d *dialect.Dialect, s Statement) Class {
	switch string(s.Text) {
	case "BEGIN":
		return Class{Verb: Begin}
	case "COMMIT":
		return Class{Verb: Commit}
	}
	p := newParser(d, s)
	if s.Private {
		return p.classifyPrivate()
	}
	class := p.classify()
	switch {
	case p.err == nil:
		return class
	case class.Verb == DML:
		return Class{Verb: DML}
	}
	return Class{Verb: Schema}
}

// skipSettings steps over MariaDB's SET STATEMENT ... FOR.
func (p *parser) skipSettings() {
	for p.accept("set statement") {
		for !p.done() && !p.accept("for") {
			p.skip()
		}
	}
}

func (p *parser) classify() Class {
	p.skipSettings()
	if p.accept("analyze") && !p.is("insert", "replace", "update", "delete", "select", "format") {
		return Class{}
	}
	switch {
	case p.done(), harmlessVerbs[p.peek(0).Keyword()], p.is("set password", "set default role", "set role", "xa prepare", "load index"):
		return Class{}
	case p.accept("begin", "start transaction"):
		return Class{Verb: Begin}
	case p.accept("commit"):
		return Class{Verb: Commit}
	case p.accept("savepoint"):
		return Class{Verb: Savepoint, Name: p.name()}
	case p.accept("rollback to", "rollback work to"):
		if p.peek(1).Kind != sqltext.End {
			p.accept("savepoint")
		}
		return Class{Verb: RollbackTo, Name: p.name()}
	case p.accept("rollback"):
		return Class{Verb: Rollback}
	case p.accept("xa start", "xa begin"):
		return Class{Verb: XAStart, Name: p.xid()}
	case p.accept("xa end"):
		return Class{Verb: XAEnd, Name: p.xid()}
	case p.accept("xa commit"):
		return Class{Verb: XACommit, Name: p.xid()}
	case p.accept("xa rollback"):
		return Class{Verb: XARollback, Name: p.xid()}
	case p.accept("create or replace", "create", "alter", "drop", "rename"):
		return p.classifyDefinition()
	case p.is("insert", "replace", "load", "update", "delete"):
		return Class{Verb: DML, Tables: p.writtenTables()}
	case p.is("select", "do", "call", "with", "set", "values", "format", "("):
		return Class{Verb: DML}
	}
	return Class{Verb: Schema}
}

func (p *parser) xid() string {
	start := p.peek(0).Start
	stop := start
	for !p.done() && p.peek(0).Kind != sqltext.Word {
		stop = p.next().Stop
	}
	return p.lexer.Text[start:stop]
}

func (p *parser) classifyDefinition() Class {
	if harmlessObjects[p.peek(0).Keyword()] || p.is("spatial reference") {
		return Class{}
	}
	if creates := !p.tokens[p.at-1].Is("alter") && !p.tokens[p.at-1].Is("drop"); creates && p.accept("table") {
		p.accept("if not exists")
		table := p.tableName()
		for previous := (sqltext.Token{}); !p.done(); previous = p.next() {
			constructor := p.is("values row", "values (") && !previous.Is(".") && p.peek(-2).Keyword() != "partition"
			if p.is("select", "table") && !previous.Is(".") || constructor {
				return Class{Verb: DML, Tables: []change.TableName{table}}
			}
		}
	}
	return Class{Verb: Schema}
}

func (p *parser) writtenTables() []change.TableName {
	verb := p.next().Keyword()
	for p.accept("low_priority", "high_priority", "delayed", "quick", "ignore") {
	}
	switch verb {
	case "load":
		for !p.done() && !p.accept("into table") {
			p.next()
		}
	case "update":
		return p.joinedTables()
	case "delete":
		// A list of targets may hold aliases; the tables are in the last list.
		for !p.done() && !p.accept("from") {
			p.next()
		}
		start := p.at
		for p.atName() && !p.is("using", "where", "join", "straight_join") || p.is(",", ".", "*") {
			p.next()
		}
		if !p.accept("using") {
			p.at = start
		}
		return p.joinedTables()
	}
	p.accept("into")
	return []change.TableName{p.tableName()}
}

// joinedTables lists every table of a join, or nil if one is in brackets.
func (p *parser) joinedTables() (tables []change.TableName) {
	for expected := true; !p.done() && !p.is("set", "where", "order by", "limit", "returning"); {
		switch {
		case expected && p.is("("):
			return nil
		case expected:
			if table := p.tableName(); !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
			expected = false
		case p.accept("for join", "for order by"): // of an index hint
		case p.accept(",", "join", "straight_join"):
			expected = true
		case p.accept("."):
			p.next()
		default:
			p.skip()
		}
	}
	return tables
}

// text returns the whole statement in UTF-8.
func (p *parser) text() string {
	text := p.lexer.Text
	if p.lexer.Decode != nil {
		if decoded := p.lexer.Decode(text); utf8.ValidString(decoded) {
			text = decoded
		}
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
