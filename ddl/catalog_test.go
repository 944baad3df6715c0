package ddl_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/ddl"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// catalog returns what information_schema says of a table, a fact to a line.
// Detail adds what only a server can spell: defaults and expressions.
func (s *server) catalog(t *testing.T, table change.TableName, detail bool) (facts []string) {
	t.Helper()
	where := " WHERE TABLE_SCHEMA = " + dialect.Text(table.Database) + " AND TABLE_NAME = " + dialect.Text(table.Name)
	constraints := " WHERE CONSTRAINT_SCHEMA = " + dialect.Text(table.Database) + " AND TABLE_NAME = " + dialect.Text(table.Name)
	hidden, checkName, checks := "IS_VISIBLE = 'NO'", "CONSTRAINT_NAME", "CHECK_CONSTRAINTS JOIN "+
		"(SELECT * FROM information_schema.TABLE_CONSTRAINTS WHERE CONSTRAINT_TYPE = 'CHECK') c USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME)"
	if s.IsMariaDB() {
		// A column's check keeps the column's old name until the table is next opened.
		hidden, checkName, checks = "IGNORED = 'YES'", "IF(LEVEL = 'Column', '', CONSTRAINT_NAME)", "CHECK_CONSTRAINTS"
	}
	more := func(columns string) string {
		if detail {
			return ", " + columns
		}
		return ""
	}
	for _, query := range []string{
		"'table', TABLE_COLLATION, TABLE_COMMENT FROM information_schema.TABLES" + where,
		"'column', ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, NULLIF(COLLATION_NAME, 'binary'), EXTRA LIKE '%auto_inc%', EXTRA LIKE '%VIRTUAL%', " +
			"EXTRA LIKE '%INVISIBLE%', EXTRA LIKE '%on update%', COLUMN_COMMENT" + more("IF(GENERATION_EXPRESSION <> '', '', COLUMN_DEFAULT), GENERATION_EXPRESSION") + " FROM information_schema.COLUMNS" + where,
		"'index', INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME, NON_UNIQUE, IF(INDEX_TYPE = 'SPATIAL', NULL, SUB_PART), COLLATION <=> 'D', " + hidden +
			", INDEX_TYPE, INDEX_COMMENT FROM information_schema.STATISTICS" + where,
		"'reference', CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE" +
			where + " AND REFERENCED_TABLE_NAME IS NOT NULL",
		"'action', CONSTRAINT_NAME, REPLACE(DELETE_RULE, 'NO ACTION', 'RESTRICT'), REPLACE(UPDATE_RULE, 'NO ACTION', 'RESTRICT') " +
			"FROM information_schema.REFERENTIAL_CONSTRAINTS" + constraints,
		"'check', " + checkName + more("CHECK_CLAUSE") + " FROM information_schema." + checks + constraints,
		"'partitions', COUNT(*)" + more("GROUP_CONCAT(PARTITION_METHOD, IFNULL(PARTITION_DESCRIPTION, '') ORDER BY PARTITION_ORDINAL_POSITION)") +
			" FROM information_schema.PARTITIONS" + where,
	} {
		for _, row := range s.Query(t, "SELECT "+query) {
			facts = append(facts, strings.ReplaceAll(strings.Join(row, "|"), "<null>", ""))
		}
	}
	slices.Sort(facts)
	return facts
}

var (
	beyondCatalog = regexp.MustCompile(`[\x{10000}-\x{10FFFF}]`) // information_schema is utf8mb3
	partitionName = regexp.MustCompile("PARTITION `")
	partitionSum  = regexp.MustCompile(`PARTITIONS (\d+)`)
)

// factsOf says of a schema what catalog says of its table.
func factsOf(s *change.Schema) (facts []string) {
	add := func(cells ...any) {
		line := make([]string, len(cells))
		for i, cell := range cells {
			line[i] = cmp.Or(map[any]string{true: "1", false: "0"}[cell], fmt.Sprint(cell))
		}
		facts = append(facts, beyondCatalog.ReplaceAllString(strings.Join(line, "|"), "?"))
	}
	name := func(id int) string {
		if at := s.FindID(id); at >= 0 {
			return s.Columns[at].Name
		}
		return ""
	}
	add("table", s.SQL.Collation, s.SQL.Comment)
	for i, c := range s.Columns {
		add("column", i+1, c.Name, columnType(&c), map[bool]string{true: "YES", false: "NO"}[c.Nullable], strings.TrimPrefix(c.SQL.Collation, "binary"),
			c.SQL.AutoIncrement,
			c.SQL.Generated != "" && !c.SQL.Stored, c.SQL.Invisible, c.SQL.OnUpdate != "", c.SQL.Comment)
	}
	for _, index := range s.SQL.Indexes {
		kind := "BTREE"
		if index.Hashed {
			kind = "HASH"
		} else if index.Kind == change.FulltextIndex || index.Kind == change.SpatialIndex {
			kind = string(index.Kind)
		}
		for i, part := range index.Parts {
			add("index", index.Name, i+1, name(part.Column), index.Kind != change.PrimaryIndex && index.Kind != change.UniqueIndex,
				strings.TrimPrefix(fmt.Sprint(part.Prefix), "0"), part.Descending, index.Invisible, kind, index.Comment)
		}
	}
	for _, key := range s.SQL.ForeignKeys {
		add("action", key.Name, cmp.Or(key.OnDelete, "RESTRICT"), cmp.Or(key.OnUpdate, "RESTRICT"))
		for i, id := range key.Columns {
			add("reference", key.Name, name(id), key.Parent.Name, key.ParentColumns[i])
		}
	}
	for _, check := range s.SQL.Checks {
		if check.Column != 0 {
			check.Name = ""
		}
		add("check", check.Name)
	}
	partitions := max(len(partitionName.FindAllString(s.SQL.Partitioning, -1)), 1)
	if sum := partitionSum.FindStringSubmatch(s.SQL.Partitioning); sum != nil {
		n, _ := strconv.Atoi(sum[1])
		partitions *= n
	}
	add("partitions", partitions)
	slices.Sort(facts)
	return facts
}

func columnType(c *change.Column) string {
	text := c.SQL.Type
	switch {
	case c.SQL.Labels != nil:
		text += "('" + strings.ReplaceAll(strings.NewReplacer(`\`, `\\`, "'", "''").Replace(strings.Join(c.SQL.Labels, "\x01")), "\x01", "','") + "')"
	case c.Type == change.Decimal:
		text += fmt.Sprintf("(%d,%d)", c.Precision, c.Scale)
	case (c.Type == change.Float || c.Type == change.Double) && c.SQL.Length > 0:
		text += fmt.Sprintf("(%d,%d)", c.SQL.Length, c.SQL.Decimals)
	case c.SQL.Length+c.Scale > 0 || strings.HasSuffix(text, "char") || strings.HasSuffix(text, "binary"):
		text += fmt.Sprintf("(%d)", c.SQL.Length+c.Scale)
	}
	if c.SQL.Unsigned {
		text += " unsigned"
	}
	if c.SQL.Zerofill {
		text += " zerofill"
	}
	if c.SQL.Compressed {
		text += " /*M!100301 COMPRESSED*/"
	}
	return text
}

func (r *trial) equal(what string, got, want []string) {
	r.t.Helper()
	only := func(these, those []string) (rest []string) {
		for _, fact := range these {
			plain := func(other string) bool {
				return strings.Replace(other, "year(4)", "year", 1) == strings.Replace(fact, "year(4)", "year", 1)
			}
			if !slices.ContainsFunc(those, plain) {
				rest = append(rest, fact)
			}
		}
		return rest
	}
	if extra, missing := only(got, want), only(want, got); extra != nil || missing != nil {
		r.t.Errorf("%s has\n  %s\nin place of\n  %s", what, strings.Join(extra, "\n  "), strings.Join(missing, "\n  "))
	}
}

// compare holds the history, Read and the targets against information_schema.
func (r *trial) compare(alike bool) {
	r.t.Helper()
	var names, want []string
	for _, row := range r.Query(r.t, "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA IN (?, ?) "+
		"AND TABLE_TYPE NOT IN ('VIEW', 'SEQUENCE')", r.database, r.database+"x") {
		want = append(want, row[0]+"."+row[1])
	}
	for _, s := range r.history.Tables() {
		names = append(names, s.Table.String())
		if !r.compared[s] {
			r.compared[s] = true
			r.compareTable(s, alike)
		}
	}
	r.equal("the history", names, want)
}

func (r *trial) compareTable(s *change.Schema, alike bool) {
	r.t.Helper()
	facts := r.catalog(r.t, s.Table, false)
	if s.SQL.Period != nil { // whose check the period stands for
		facts = slices.DeleteFunc(facts, func(fact string) bool { return fact == "check|p" })
	}
	r.equal("the history's "+s.Table.Name, factsOf(s), facts)
	read, err := ddl.Read(r.t.Context(), r.conn, r.dialect, s.Table)
	must(r.t, err)
	r.equal("Read's "+s.Table.Name, factsOf(read), facts)
	for i := range min(len(s.Columns), len(read.Columns)) {
		if a, b := s.Columns[i].SQL.Labels, read.Columns[i].SQL.Labels; !slices.Equal(a, b) {
			r.t.Errorf("the history has the members %q, and Read %q", a, b)
		}
	}
	for _, target := range r.targets {
		altered := routed(s).Table
		if alike && target.dialect.Flavor == r.dialect.Flavor {
			r.equal("the target's "+s.Table.Name, target.catalog(r.t, altered, true), r.catalog(r.t, s.Table, true))
		}
		r.compareFresh(target, altered, read)
	}
}

// compareFresh creates a table from Read's definition, and expects what the
// chain of ALTERs made.
func (r *trial) compareFresh(target *server, altered change.TableName, read *change.Schema) {
	r.t.Helper()
	fresh := routed(read)
	fresh.Table.Database = "fresh"
	create, err := render.CreateTable(target.dialect, fresh)
	must(r.t, err)
	if err := target.conn.Exec(r.t.Context(), "CREATE DATABASE IF NOT EXISTS fresh; "+create); err != nil {
		r.t.Fatalf("%s target: %v\n%s", target.dialect.Flavor, err, create)
	}
	defer func() { must(r.t, target.conn.Exec(r.t.Context(), "DROP TABLE "+dialect.Table(fresh.Table))) }()
	unchecked := func(facts []string) []string { // a server may respell a check into one that is not portable
		return slices.DeleteFunc(facts, func(fact string) bool { return strings.HasPrefix(fact, "check|") })
	}
	r.equal(string(target.dialect.Flavor)+"'s altered "+altered.Name, unchecked(target.catalog(r.t, altered, false)), unchecked(target.catalog(r.t, fresh.Table, false)))
}
