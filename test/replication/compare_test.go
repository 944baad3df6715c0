package replication

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/test/testenv"
)

// equal requires the target's database to have the source's tables, columns,
// indexes, foreign keys and rows.
func (r *rig) equal() {
	r.t.Helper()
	r.equalDatabase("$db", "$db")
}

func (r *rig) equalDatabase(from, to string) {
	r.t.Helper()
	from, to = r.expand(from), r.expand(to)
	exact := r.source.IsMariaDB() == r.target.IsMariaDB()
	if diff := difference(describe(r.t, r.source, from, exact), describe(r.t, r.target, to, exact)); diff != "" {
		r.t.Fatalf("the schemas of %s differ:\n%s", from, diff)
	}
	columns := map[string][]column{}
	for _, row := range r.source.Query(r.t, "SELECT table_name, column_name, data_type "+ofColumns+" ORDER BY ordinal_position", from, from) {
		columns[row[0]] = append(columns[row[0]], column{row[1], row[2]})
	}
	var report string
	for _, table := range slices.Sorted(maps.Keys(columns)) {
		read := func(s *testenv.MySQL, db string) []string {
			return readRows(r.t, s, quote(db)+"."+quote(table), columns[table])
		}
		if diff := difference(read(r.source, from), read(r.target, to)); diff != "" {
			report += fmt.Sprintf("the rows of %s.%s %v differ:\n%s", from, table, columns[table], diff)
		}
	}
	if report != "" {
		r.t.Fatal(report)
	}
}

// equalChecksums is equal for tables too large to read.
func (r *rig) equalChecksums() {
	r.t.Helper()
	if got, want := r.target.Checksums(r.t, r.db), r.source.Checksums(r.t, r.db); got != want {
		r.t.Fatalf("the target has checksums %s, the source %s", got, want)
	}
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

const ofColumns = `FROM information_schema.columns WHERE table_schema = ? AND BINARY table_name IN
	(SELECT BINARY table_name FROM information_schema.tables WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED'))`

// describe lists a database's schema. Types, collations and defaults are only
// included when exact is set, since MySQL and MariaDB spell them differently.
func describe(t *testing.T, s *testenv.MySQL, db string, exact bool) []string {
	t.Helper()
	details := ""
	if exact {
		// MySQL shows a TIMESTAMP's default in the zone of the session that set it.
		details = ", column_type, collation_name, IF(data_type = 'timestamp', NULL, column_default), extra "
	}
	var lines []string
	for _, query := range []string{
		"SELECT 'column', table_name, ordinal_position, column_name, is_nullable " + details + ofColumns,
		`SELECT 'index', table_name, index_name, non_unique, seq_in_index, column_name
			FROM information_schema.statistics WHERE table_schema = ? AND index_schema = ?`,
		`SELECT 'foreign key', table_name, column_name, referenced_table_name, referenced_column_name
			FROM information_schema.key_column_usage WHERE table_schema = ? AND referenced_table_schema = ?`,
		`SELECT 'actions', table_name, REPLACE(update_rule, 'NO ACTION', 'RESTRICT'), REPLACE(delete_rule, 'NO ACTION', 'RESTRICT')
			FROM information_schema.referential_constraints WHERE constraint_schema = ? AND unique_constraint_schema = ?`,
	} {
		for _, row := range s.Query(t, query, db, db) {
			lines = append(lines, strings.Join(row, " "))
		}
	}
	return lines
}

// A column's type is the one it has on the source.
type column struct{ name, dataType string }

// expression shows all that the column stores: the bytes of text, every bit of
// a FLOAT, and both the number and the label of an ENUM.
func (c column) expression() string {
	name := quote(c.name)
	switch c.dataType {
	case "float", "double":
		return name + " + 0e0"
	case "enum", "set":
		return fmt.Sprintf("CONCAT(CAST(%s AS UNSIGNED), ':', CAST(%[1]s AS BINARY))", name)
	case "json", "uuid", "inet4", "inet6":
		return "CAST(" + name + " AS CHAR)"
	default:
		return "CAST(" + name + " AS BINARY)"
	}
}

// canonical removes differences of spelling from a value.
func (c column) canonical(value string) string {
	if value == testenv.Null {
		return "NULL"
	}
	switch c.dataType {
	case "float", "double":
		value = canonicalFloat(value)
	case "json":
		value = canonicalJSON(value)
	}
	if len(value) > 300 {
		return fmt.Sprintf("%q...(%d bytes, %x)", value[:20], len(value), sha256.Sum256([]byte(value)))
	}
	return strconv.Quote(value)
}

func canonicalFloat(text string) string {
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return text
}

// canonicalJSON keeps 3, 3.0 and "3" apart, but not 7.5 and 7.50: JSON text
// cannot say that a number is a DECIMAL.
func canonicalJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tokens []string
	for {
		token, err := decoder.Token()
		if err != nil {
			return strings.Join(tokens, " ") + text[decoder.InputOffset():]
		}
		word := fmt.Sprint(token)
		switch token.(type) {
		case string:
			word = strconv.Quote(word)
		case json.Number:
			if strings.ContainsAny(word, ".eE") {
				word = canonicalFloat(word)
			}
		}
		tokens = append(tokens, word)
	}
}

func readRows(t *testing.T, s *testenv.MySQL, table string, columns []column) []string {
	t.Helper()
	var expressions, lines []string
	for _, c := range columns {
		expressions = append(expressions, c.expression())
	}
	for _, row := range s.Query(t, "SELECT "+strings.Join(expressions, ", ")+" FROM "+table) {
		for i, c := range columns {
			row[i] = c.canonical(row[i])
		}
		lines = append(lines, strings.Join(row, " "))
	}
	return lines
}

// difference compares two bags of lines, and shows the first that differ.
func difference(source, target []string) string {
	surplus := map[string]int{}
	for _, line := range source {
		surplus[line]++
	}
	for _, line := range target {
		surplus[line]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	var report string
	for i, line := range slices.Sorted(maps.Keys(surplus)) {
		if i == 12 {
			return report + fmt.Sprintf("  and %d more\n", len(surplus)-i)
		}
		if n := surplus[line]; n > 0 {
			report += fmt.Sprintf("  source has %d more: %s\n", n, line)
		} else {
			report += fmt.Sprintf("  target has %d more: %s\n", -n, line)
		}
	}
	return report
}

// Every other test trusts the comparison to notice.
func TestComparisonTellsCloseValuesApart(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.exec("SET sql_mode = ''")
		for i, c := range []struct{ dataType, definition, values string }{
			{"float", "FLOAT", "(1.0000001), (1.0000002), (NULL)"},
			{"varchar", "VARCHAR(9)", "('a'), ('A'), ('a '), (''), (NULL), ('NULL')"},
			{"varchar", "VARCHAR(9) CHARSET cp932", "(X'8790'), (X'81E0')"},
			{"enum", "ENUM('', 'a')", "(''), ('unknown')"},
			{"json", "JSON", `('3'), ('3.0'), ('"3"'), ('null'), (NULL), ('[[], 1]'), ('[[1]]')`},
			{"blob", "BLOB", "(REPEAT('a', 999)), (CONCAT(REPEAT('a', 998), 'b'))"},
		} {
			r.exec(fmt.Sprintf("CREATE TABLE t%d (v %s); INSERT INTO t%[1]d VALUES %[3]s", i, c.definition, c.values))
			rows := readRows(t, r.source, fmt.Sprintf("%s.t%d", r.db, i), []column{{"v", c.dataType}})
			for j := 1; j < len(rows); j++ {
				if slices.Contains(rows[:j], rows[j]) || difference(rows[:j], rows[:j+1]) == "" {
					t.Errorf("%s: %s look like %q", c.definition, c.values, rows)
				}
			}
		}
	})
}
