package ddl

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/charset"
	"millrace/internal/dialect"
)

// The bits of sql_mode that bear on DDL. The last four are MariaDB's.
const (
	modeRealAsFloat       = 1 << 0
	modePipesAsConcat     = 1 << 1
	modeANSIQuotes        = 1 << 2
	modeNoBackslashes     = 1 << 20
	modeStrict            = 1<<21 | 1<<22
	modeHighNot           = 1 << 29
	modeOracle            = 1 << 9
	modeMSSQL             = 1 << 10
	modeMaxDB             = 1 << 12
	modeEmptyStringIsNull = 1 << 32
)

// maxDepth bounds the nesting of brackets, far above what a server accepts.
const maxDepth = 10_000

// parser is a cursor over one statement. After its first error it shows only End
// tokens, so every loop stops and the error is checked once, at the end.
type parser struct {
	Statement
	dialect *dialect.Dialect
	grammar dialect.Grammar
	lexer   sqltext.Lexer
	tokens  []sqltext.Token // those read so far
	at      int
	err     error
	// shown says that the server spelled the text, which damages some literals.
	shown bool
	// repertoires holds the characters of each small character set that was needed.
	repertoires map[string]map[rune]bool
}

func newParser(d *dialect.Dialect, s Statement) *parser {
	p := &parser{Statement: s, dialect: d, grammar: d.Grammar(), repertoires: map[string]map[rune]bool{}}
	if !p.grammar.ForeignModes {
		p.SQLMode &^= modeOracle | modeMSSQL | modeMaxDB | modeEmptyStringIsNull
	}
	p.lexer = sqltext.Lexer{
		Text: string(s.Text), RunsComment: d.RunsComment,
		ANSIQuotes: p.mode(modeANSIQuotes), NoBackslashes: p.mode(modeNoBackslashes), Bracketed: p.mode(modeMSSQL),
	}
	if p.shown = serverWrote(p.lexer.Text, s.InTransaction); p.shown || s.ClientCollation == 0 {
		return p
	}
	client := d.Collations.ByID(s.ClientCollation)
	switch {
	case client == nil && !sqltext.ASCII(p.lexer.Text):
		p.fail("the client's collation %d is unknown", s.ClientCollation)
	case client != nil && encodingOf(client.Charset) != "":
		p.lexer.Charset = client.Charset
		p.lexer.Decode = func(text string) string { return p.decode(client.Charset, text) }
	}
	return p
}

// serverWrote recognises a CREATE TABLE that the server spelled itself, for a
// SELECT or to add a key. It is in UTF-8, yet logged under the client's character set.
func serverWrote(text string, inTransaction bool) bool {
	const generatedKey = " (\n  `my_row_id` bigint unsigned NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */,\n"
	return strings.HasPrefix(text, "CREATE ") && (inTransaction || strings.HasSuffix(text, " START TRANSACTION") || strings.Contains(text, generatedKey))
}

// encodingOf returns a character set's name as Column.Encoding has it.
func encodingOf(name string) string {
	if strings.HasPrefix(name, "utf8") {
		return ""
	}
	return name
}

// decode turns text of a character set into UTF-8. Binary text stays as it is,
// and text that is not valid gives text that is not valid.
func (p *parser) decode(name, text string) string {
	if encodingOf(name) == "" || name == "binary" {
		return text
	}
	decode, err := charset.Decoder(name)
	if err != nil {
		p.fail("%w", err)
		return text
	}
	decoded, err := decode(nil, []byte(text))
	if err != nil {
		return "\xff"
	}
	return string(decoded)
}

func (p *parser) mode(bits uint64) bool { return p.SQLMode&bits != 0 }

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// unexpected fails at the next token. It never quotes a literal.
func (p *parser) unexpected(wanted string) {
	t := p.peek(0)
	found := "a literal"
	switch t.Kind {
	case sqltext.End:
		found = "the end"
	case sqltext.Word, sqltext.Name, sqltext.Symbol:
		found = strconv.Quote(t.Text)
	}
	p.fail("expected %s at byte %d of the statement, found %s", wanted, t.Start, found)
}

func (p *parser) peek(ahead int) sqltext.Token {
	for p.err == nil && len(p.tokens) <= p.at+ahead {
		t := p.lexer.Next()
		if t.Kind == sqltext.Bad {
			p.fail("%s at byte %d of the statement", t.Text, t.Start)
		}
		p.tokens = append(p.tokens, t)
	}
	if p.err != nil {
		return sqltext.Token{}
	}
	return p.tokens[p.at+ahead]
}

func (p *parser) next() sqltext.Token {
	t := p.peek(0)
	if t.Kind != sqltext.End {
		p.at++
	}
	return t
}

func (p *parser) done() bool { return p.peek(0).Kind == sqltext.End || p.is(";") }

// finish insists that the statement ends here.
func (p *parser) finish() {
	for p.accept(";") {
	}
	if !p.done() {
		p.unexpected("the end")
	}
}

// is reports whether one of the phrases comes next.
func (p *parser) is(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return p.match(phrase) > 0 })
}

// accept steps over the first of the phrases that comes next.
func (p *parser) accept(phrases ...string) bool {
	for _, phrase := range phrases {
		if n := p.match(phrase); n > 0 {
			p.at += n
			return true
		}
	}
	return false
}

func (p *parser) match(phrase string) int {
	n := 0
	for word := range strings.SplitSeq(phrase, " ") {
		if !p.peek(n).Is(word) {
			return 0
		}
		n++
	}
	return n
}

func (p *parser) expect(phrases ...string) {
	if !p.accept(phrases...) {
		p.unexpected(strconv.Quote(strings.ToUpper(phrases[0])))
	}
}

func (p *parser) atName() bool {
	kind := p.peek(0).Kind
	return kind == sqltext.Word || kind == sqltext.Name
}

func (p *parser) name() string {
	if !p.atName() {
		p.unexpected("a name")
	}
	return p.next().Text
}

// list reads items with commas between.
func (p *parser) list(item func()) {
	for item(); p.accept(","); {
		item()
	}
}

// bracketed reads a list in brackets.
func (p *parser) bracketed(item func()) {
	p.expect("(")
	p.list(item)
	p.expect(")")
}

func (p *parser) names() (names []string) {
	p.bracketed(func() { names = append(names, p.name()) })
	return names
}

// columnName reads a column's name, which MariaDB lets a table qualify.
func (p *parser) columnName() string {
	p.accept(".")
	name := p.name()
	for p.accept(".") {
		name = p.name()
	}
	return name
}

func (p *parser) tableName() change.TableName { return p.tableNameIn(p.Database) }

func (p *parser) tableNameIn(database string) change.TableName {
	p.accept(".")
	name := p.name()
	if p.accept(".") {
		database, name = name, p.name()
	}
	if database == "" {
		p.fail("table %q is in no database", name)
	}
	return foldTable(p.dialect, change.TableName{Database: database, Name: name})
}

func fold(d *dialect.Dialect, name string) string {
	if d.FoldsNames {
		return strings.ToLower(name)
	}
	return name
}

func foldTable(d *dialect.Dialect, t change.TableName) change.TableName {
	return change.TableName{Database: fold(d, t.Database), Name: fold(d, t.Name)}
}

// setting reads an option's value, after an optional "=".
func (p *parser) setting() string {
	p.accept("=")
	if kind := p.peek(0).Kind; kind == sqltext.End || kind == sqltext.Symbol {
		p.unexpected("a value")
	}
	return p.next().Text
}

func (p *parser) comment() string { return strings.ToValidUTF8(p.setting(), "?") }

// integer reads a length or a count. Servers ignore a fraction.
func (p *parser) integer() int {
	whole, _, _ := strings.Cut(p.peek(0).Text, ".")
	n, err := strconv.ParseUint(whole, 10, 32)
	if err != nil || p.peek(0).Kind != sqltext.Number {
		p.unexpected("a number")
	}
	p.next()
	return int(n)
}

// group returns the tokens between a bracket and its mate.
func (p *parser) group() []sqltext.Token {
	p.expect("(")
	start := p.at
	for depth := 1; depth > 0; {
		switch t := p.next(); {
		case t.Kind == sqltext.End || depth > maxDepth:
			p.unexpected(`")"`)
			return nil
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		}
	}
	return p.tokens[start : p.at-1]
}

// skip steps over one token, or over a whole bracket.
func (p *parser) skip() {
	if p.is("(") {
		p.group()
	} else {
		p.next()
	}
}

// skipItem steps to the end of a list's item, and returns what it passed.
func (p *parser) skipItem() []sqltext.Token {
	start := p.at
	for !p.done() && !p.is(",", ")") {
		p.skip()
	}
	return p.tokens[start:p.at]
}

// skipWait steps over MariaDB's lock timeout.
func (p *parser) skipWait() {
	if !p.accept("nowait") && p.accept("wait") {
		p.next()
	}
}

func isBad(t sqltext.Token) bool { return t.Kind == sqltext.Bad }
