package ddl

import (
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// edit collects the clauses of one statement, which a server applies together:
// each names what the table had before. CREATE TABLE edits an empty table.
type edit struct {
	old *change.Schema
	// kept and table are copies of old's parts, at the same positions. A dropped
	// column has no SQL, and anything else that is dropped has no name.
	kept  []change.Column
	table change.SQLTable

	columns []*columnDef
	// adjustments wait for the last clause, which may add their column.
	adjustments []func()
	indexes     []*indexDef
	foreignKeys []*foreignKeyDef
	checks      []checkDef
	period      []string

	name change.TableName
	// charset is the new default, and convert the set of a CONVERT TO.
	charset, convert  charsetSpec
	databaseCollation string

	// rebuilds marks a clause that makes a server write the definition anew, even
	// if nothing in it changes.
	rebuilds bool
	// movesRows marks a clause that adds or removes rows.
	movesRows bool
	// partner is the other table of an EXCHANGE or a CONVERT, with what befalls it.
	partner       change.TableName
	partnerAction change.Action
}

func newEdit(old *change.Schema, databaseCollation string) *edit {
	e := &edit{old: old, kept: slices.Clone(old.Columns), table: cloneTable(old.SQL), name: old.Table, databaseCollation: databaseCollation}
	for i := range e.kept {
		e.kept[i].SQL = new(*e.kept[i].SQL)
	}
	return e
}

func cloneTable(old *change.SQLTable) change.SQLTable {
	t := *old
	t.Indexes, t.ForeignKeys, t.Checks = slices.Clone(t.Indexes), slices.Clone(t.ForeignKeys), slices.Clone(t.Checks)
	return t
}

func (e *edit) added(name string) int {
	return slices.IndexFunc(e.columns, func(def *columnDef) bool { return strings.EqualFold(def.sql.Name, name) })
}

func (e *edit) redefines(name string) bool {
	return slices.ContainsFunc(e.columns, func(def *columnDef) bool { return strings.EqualFold(def.replaces, name) })
}

func (e *edit) hasColumn(name string) bool { return e.old.Find(name) >= 0 || e.added(name) >= 0 }

// build returns the table as the edit leaves it, still under its old name.
func (p *parser) build(e *edit) *change.Schema {
	if e.charset != (charsetSpec{}) {
		collation := p.tableCollation(e, e.charset)
		e.table.Charset, e.table.Collation = collation.Charset, collation.Name
	}
	s := &change.Schema{Table: e.old.Table, SQL: &e.table}
	p.buildColumns(e, s)
	if p.err != nil {
		return nil
	}
	p.followRenames(e, s)
	p.buildPeriod(e, s)
	p.buildIndexes(e, s)
	p.buildForeignKeys(e, s)
	p.buildChecks(e, s)
	if p.err != nil {
		return nil
	}
	p.defaultTimestamps(s)
	if p.dialect.SplitLog {
		loosenUniques(s.SQL)
	}
	s.Key = rowKey(s)
	return s
}

func (p *parser) buildColumns(e *edit, s *change.Schema) {
	converts, collation := e.convert != (charsetSpec{}), e.table.Collation
	if converts {
		target := p.tableCollation(e, e.convert)
		if collation = target.Name; e.charset == (charsetSpec{}) {
			e.table.Charset, e.table.Collation = target.Charset, target.Name
		}
		for i := range e.kept {
			if sql := e.kept[i].SQL; sql != nil && sql.Charset != "" && sql.Charset != "binary" && !e.redefines(e.old.Columns[i].Name) {
				p.convert(sql, target)
				describe(&e.kept[i])
			}
		}
	}
	made := make([]change.Column, len(e.columns))
	for i, def := range e.columns {
		if at := e.old.Find(def.replaces); def.replaces != "" && at >= 0 {
			made[i] = p.resolve(def, e.kept[at].ID, collation, converts)
			e.kept[at] = made[i]
		} else {
			e.table.LastID++
			made[i] = p.resolve(def, e.table.LastID, collation, converts)
		}
	}
	s.Columns = slices.DeleteFunc(slices.Clone(e.kept), func(c change.Column) bool { return c.SQL == nil })
	for i, def := range e.columns {
		p.place(s, made[i], def)
	}
	seen := map[string]bool{}
	for _, c := range s.Columns {
		if seen[strings.ToLower(c.Name)] {
			p.fail("the table would have two columns named %q", c.Name)
		}
		seen[strings.ToLower(c.Name)] = true
	}
	if len(s.Columns) == 0 {
		p.fail("the table would have no columns")
	}
}

// wideCharsets spell even ASCII in several bytes.
var wideCharsets = sqltext.Words("ucs2 utf16 utf16le utf32")

// convert gives a column another collation, and room for as many characters.
func (p *parser) convert(sql *change.SQLColumn, target *dialect.Collation) {
	sameBytes := sql.Charset == target.Charset || sql.Charset == "utf8mb3" && target.Charset == "utf8mb4" ||
		sqltext.ASCII(strings.Join(sql.Labels, "")) && !wideCharsets[sql.Charset] && !wideCharsets[target.Charset]
	if len(sql.Labels) > 0 && !sameBytes {
		p.fail("CONVERT TO garbles the members of column %q, as the server keeps their bytes", sql.Name)
	}
	if capacity := sqltext.LargeBytes[sql.Type]; capacity > 0 && sql.Type != "longtext" {
		sql.Length = int(capacity) / p.characterBytes(sql.Charset)
	}
	p.setCollation(sql, target)
}

func (p *parser) place(s *change.Schema, c change.Column, def *columnDef) {
	if at := s.FindID(c.ID); at >= 0 {
		if !def.first && def.after == "" {
			return
		}
		s.Columns = slices.Delete(s.Columns, at, at+1)
	}
	at := len(s.Columns)
	if def.first {
		at = 0
	} else if def.after != "" {
		at = p.find(s, def.after) + 1
	}
	s.Columns = slices.Insert(s.Columns, at, c)
}

// find returns the position of a column that must exist, or else -1.
func (p *parser) find(s *change.Schema, name string) int {
	at := s.Find(name)
	if at < 0 {
		p.fail("the table has no column %q", name)
	}
	return at
}

func (p *parser) findID(s *change.Schema, name string) int {
	if at := p.find(s, name); at >= 0 {
		return s.Columns[at].ID
	}
	return 0
}

// renamer maps the name that a column had in before to the one it has in after.
func renamer(before, after *change.Schema) func(string) string {
	return func(name string) string {
		if old := before.Find(name); old >= 0 {
			if at := after.FindID(before.Columns[old].ID); at >= 0 {
				return after.Columns[at].Name
			}
		}
		return name
	}
}

// followRenames rewrites the expressions that the table had.
func (p *parser) followRenames(e *edit, s *change.Schema) {
	rename := renamer(e.old, s)
	for _, c := range s.Columns {
		if e.added(c.Name) < 0 {
			c.SQL.Generated, c.SQL.Default = sqltext.Rename(c.SQL.Generated, rename), sqltext.Rename(c.SQL.Default, rename)
		}
	}
	partitioning := sqltext.SplitPartitioning(s.SQL.Partitioning)
	if s.SQL.Partitioning == e.old.SQL.Partitioning {
		partitioning.Scheme = sqltext.Rename(partitioning.Scheme, rename)
		s.SQL.Partitioning = partitioning.String()
	}
}

func (p *parser) buildPeriod(e *edit, s *change.Schema) {
	if e.period != nil {
		s.SQL.Period = nil
		for _, name := range e.period {
			s.SQL.Period = append(s.SQL.Period, p.findID(s, name))
		}
	}
	for i := range s.Columns {
		if slices.Contains(s.SQL.Period, s.Columns[i].ID) {
			s.Columns[i].Nullable = false
		}
	}
}

// defaultTimestamps gives TIMESTAMP columns the defaults that they get when
// explicit_defaults_for_timestamp is off.
func (p *parser) defaultTimestamps(s *change.Schema) {
	first := true
	for i := range s.Columns {
		c := &s.Columns[i]
		if c.Type != change.Timestamp || !p.ImplicitTimestampDefaults {
			continue
		}
		if sql := c.SQL; !c.Nullable && sql.Default == "" && sql.Generated == "" && !sql.RowStart && !sql.RowEnd {
			if sql.Default = "'0000-00-00 00:00:00'"; first && sql.OnUpdate == "" {
				sql.Default = p.spell(defaultValue{sql: currentTimestamp}, c)
				sql.OnUpdate = sql.Default
			}
		}
		first = false
	}
}

// rowKey chooses Schema.Key. A hashed index is passed over: it cannot be read in order.
func rowKey(s *change.Schema) []int {
	for _, index := range s.SQL.Indexes {
		var key []int
		for _, part := range index.Parts {
			at := s.FindID(part.Column)
			if at >= 0 && (index.Kind == change.PrimaryIndex || part.Prefix == 0 && !s.Columns[at].Nullable && s.Columns[at].SQL.Generated == "") {
				key = append(key, at)
			}
		}
		if isUnique(&index) && !index.Hashed && len(key) == len(index.Parts) {
			return key
		}
	}
	return nil
}

// HiddenColumns counts the columns that the binlog's rows have after those of s.
// On MariaDB they are the row start and row end of a versioned table that does
// not declare them, and then one for each hashed unique index. MySQL does not log
// the columns behind functional indexes.
func HiddenColumns(d *dialect.Dialect, s *change.Schema) int {
	if s.SQL == nil || !d.Grammar().HashedUniques {
		return 0
	}
	hidden := 0
	if s.SQL.Versioned && !slices.ContainsFunc(s.Columns, func(c change.Column) bool { return c.SQL != nil && c.SQL.RowEnd }) {
		hidden = 2
	}
	for _, index := range s.SQL.Indexes {
		if index.Hashed {
			hidden++
		}
	}
	return hidden
}
