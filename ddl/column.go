package ddl

import (
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// columnDef is a column as a statement gives it, before the table has its say.
type columnDef struct {
	sql              change.SQLColumn
	precision, scale int
	labels           []sqltext.Token
	charset          charsetSpec
	value            defaultValue
	null, notNull    bool
	primary, unique  bool
	versioned        bool
	checks           []change.Check
	reference        *foreignKeyDef

	// replaces names the column of a CHANGE or MODIFY.
	replaces string
	first    bool
	after    string
}

func (def *columnDef) serial() { def.notNull, def.unique, def.sql.AutoIncrement = true, true, true }

// defaultValue is a DEFAULT, which is spelled once the column's type is known.
type defaultValue struct {
	sql     string        // if it is not a string or binary literal
	literal sqltext.Token // if it is
	charset string        // the literal's introducer
}

func (p *parser) column() *columnDef {
	def := &columnDef{sql: change.SQLColumn{Name: p.columnName()}}
	p.dataType(def)
	for p.typeAttribute(def) || p.valueAttribute(def) || p.constraintAttribute(def) {
	}
	if p.accept("after") {
		def.after = p.name()
	} else {
		def.first = p.accept("first")
	}
	return def
}

func (p *parser) typeAttribute(def *columnDef) bool {
	switch sql := &def.sql; {
	case p.charsetOption(&def.charset), p.accept("signed"):
	case p.accept("unsigned"):
		sql.Unsigned = sql.Type != "year"
	case p.accept("zerofill"):
		sql.Unsigned, sql.Zerofill = sql.Type != "year", sql.Type != "year"
	case p.accept("binary"):
		def.charset.binary = true
	case p.accept("ascii"):
		def.charset.name = "latin1"
	case p.accept("unicode"):
		def.charset.name = "ucs2"
	case p.accept("byte"):
		def.charset.name = "binary"
	case p.accept("compressed"):
		if sql.Compressed = true; p.is("=") {
			p.setting()
		}
	case p.accept("srid"):
		sql.SRID = strconv.Itoa(p.integer())
	case p.accept("comment"):
		sql.Comment = p.comment()
	case p.accept("invisible"):
		sql.Invisible = true
	case p.accept("visible"):
		sql.Invisible = false
	case p.accept("with system versioning"):
		def.versioned = true
	case p.accept("without system versioning", "not secondary"):
	case p.accept("column_format", "storage", "engine_attribute", "secondary_engine_attribute"):
		p.setting()
	default:
		return p.engineOption()
	}
	return true
}

// engineOption steps over a name=value that means something to one storage
// engine only.
func (p *parser) engineOption() bool {
	if !p.atName() || p.is("default", "comment") || !p.peek(1).Is("=") {
		return false
	}
	p.next()
	p.setting()
	return true
}

func (p *parser) valueAttribute(def *columnDef) bool {
	switch sql := &def.sql; {
	case p.accept("not null"):
		def.null, def.notNull = false, true
		p.accept("enable")
	case p.accept("null"):
		def.null, def.notNull = true, false
	case p.accept("default"):
		def.value = p.defaultValue()
	case p.accept("on update"):
		sql.OnUpdate = p.defaultValue().sql
	case p.accept("auto_increment"):
		sql.AutoIncrement, def.notNull = true, true
		p.accept("by group", "by simple", "by time", "by new") // PolarDB-X's sequences
		for p.accept("unit count", "index", "step") {
			p.integer()
		}
	case p.accept("serial default value"):
		def.serial()
	case p.accept("generated always as row start", "as row start"):
		sql.RowStart, def.notNull = true, true
	case p.accept("generated always as row end", "as row end"):
		sql.RowEnd, def.notNull = true, true
	case p.accept("generated always as", "as"):
		sql.Generated = p.expression()
		sql.Stored = !p.accept("virtual") && p.accept("stored", "persistent")
	default:
		return false
	}
	return true
}

func (p *parser) constraintAttribute(def *columnDef) bool {
	name := p.constraintName()
	switch {
	case p.accept("primary key", "key"):
		def.primary = true
	case p.accept("unique key", "unique"):
		def.unique = true
	case p.is("check"):
		def.checks = append(def.checks, p.check(name))
	case p.is("references"):
		def.reference = &foreignKeyDef{name: name, columns: []string{def.sql.Name}}
		p.references(def.reference)
	default:
		return false
	}
	return true
}

const currentTimestamp = "CURRENT_TIMESTAMP"

var clocks = sqltext.Words("current_timestamp now localtime localtimestamp")

func (p *parser) defaultValue() defaultValue {
	t, after := p.peek(0), p.peek(1)
	word := t.Keyword()
	switch {
	case t.Is("("):
		return defaultValue{sql: "(" + p.expression() + ")"}
	case t.Is("-") || t.Is("+"):
		p.at++
		if after.Kind != sqltext.Number {
			p.unexpected("a number")
		}
		return defaultValue{sql: strings.TrimPrefix(t.Text+p.next().Text, "+")}
	case t.Kind == sqltext.Number:
		return defaultValue{sql: p.next().Text}
	case p.accept("null"):
		return defaultValue{}
	case p.accept("true"):
		return defaultValue{sql: "1"}
	case p.accept("false"):
		return defaultValue{sql: "0"}
	case clocks[word]:
		if p.next(); p.is("(") {
			p.group()
		}
		return defaultValue{sql: currentTimestamp}
	case t.Kind == sqltext.String || t.Kind == sqltext.Binary:
		return p.literal("")
	case word != "" && word != "case" && (after.Kind == sqltext.String || after.Kind == sqltext.Binary):
		p.at++ // an introducer, N, DATE, TIME or TIMESTAMP
		if charset, introduced := strings.CutPrefix(word, "_"); introduced {
			return p.literal(charset)
		}
		return p.literal("")
	}
	return defaultValue{sql: "(" + p.bareExpression() + ")"}
}

func (p *parser) literal(charset string) defaultValue {
	t := p.next()
	var text, data strings.Builder
	for part := t; ; part = p.next() {
		text.WriteString(part.Text)
		data.WriteString(part.Bytes)
		if t.Kind != sqltext.String || p.peek(0).Kind != sqltext.String {
			break
		}
	}
	if t.Text, t.Bytes = text.String(), data.String(); t.Text == "" && p.mode(modeEmptyStringIsNull) {
		return defaultValue{}
	}
	return defaultValue{literal: t, charset: charset}
}

// bareExpression reads what MariaDB takes as a default with no brackets: a
// column, a variable, a call, a CASE or a sequence's value.
func (p *parser) bareExpression() string {
	start := p.at
	if p.accept("case") {
		for depth := 1; depth > 0 && !p.done(); p.skip() {
			if p.is("case") {
				depth++
			} else if p.is("end") {
				depth--
			}
		}
		return p.normalise(p.tokens[start:p.at])
	}
	if p.accept("next value for", "previous value for") {
		return "nextval(" + dialect.Name(p.columnName()) + ")"
	}
	for p.accept("@") {
	}
	if p.columnName(); p.is("(") {
		p.group()
	}
	return p.normalise(p.tokens[start:p.at])
}

// spell returns a default for a column, in a form that both flavours read alike.
func (p *parser) spell(v defaultValue, c *change.Column) string {
	temporal := c.Type == change.DateTime || c.Type == change.Timestamp
	switch {
	case v.sql == currentTimestamp && !temporal:
		return "(now())"
	case v.sql == currentTimestamp && c.Scale > 0:
		return currentTimestamp + "(" + strconv.Itoa(c.Scale) + ")"
	case v.literal.Kind == sqltext.End:
		return v.sql
	}
	data, text := v.literal.Bytes, v.literal.Text
	if v.literal.Kind == sqltext.Binary {
		data = binaryValue(text)
		if c.Type != change.String && c.Type != change.Bytes && len(data) <= 8 {
			return new(big.Int).SetBytes([]byte(data)).String()
		}
	}
	if v.charset != "" && v.charset != "binary" {
		text = p.decode(v.charset, data)
	} else if v.charset == "binary" || v.literal.Kind == sqltext.Binary || p.lexer.Charset == "binary" {
		text = p.decode(c.SQL.Charset, data)
	}
	if c.Type == change.Bytes && !sqltext.ASCII(data) || !utf8.ValidString(text) {
		return hexLiteral(data)
	}
	return dialect.Text(text)
}

// resolve makes a column of def, in a table of that collation. Forced is set
// under CONVERT TO, which overrules the column's own character set.
func (p *parser) resolve(def *columnDef, id int, collation string, forced bool) change.Column {
	sql := def.sql
	c := change.Column{ID: id, Precision: def.precision, Scale: def.scale, Nullable: !def.notNull, SQL: &sql}
	spec := def.charset
	if sql.Type == "json" && p.grammar.JSONIsText {
		sql.Type, spec = "longtext", charsetSpec{collation: "utf8mb4_bin"}
	}
	if forced && spec.name != "binary" {
		spec = charsetSpec{binary: spec.binary}
	}
	if hasCharset(sql.Type) {
		p.setCollation(&sql, p.collate(spec, collation))
	} else {
		p.settleLength(&sql, 1)
	}
	p.settleWidth(&sql)
	for _, t := range def.labels {
		sql.Labels = append(sql.Labels, p.label(t, &sql))
	}
	describe(&c)
	sql.Default = p.spell(def.value, &c)
	sql.OnUpdate = p.spell(defaultValue{sql: sql.OnUpdate}, &c)
	if c.Type == change.Timestamp && p.ImplicitTimestampDefaults && !def.null && sql.Generated == "" {
		c.Nullable = false
	}
	return c
}
