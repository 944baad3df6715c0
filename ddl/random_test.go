package ddl_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

var (
	seeds     = flag.Int("seeds", 2, "the number of random DDL sequences for each server")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first sequence")
)

// grammar expands <symbols> at random. Servers refuse much of what it makes.
var grammar = map[string][]string{
	"statement": {"alter table <table> <clause>", "alter table <table> <clause>", "alter table <table> <clause>, <clause>",
		"alter table <table> <clause>, <clause>", "alter table <table> <clause>, <clause>, <clause>", "<rare>"},
	"rare": {"<create>", "<create>", "create table <table> like <table>", "rename table t to w, u to t, w to u", "alter table <table> <clause>, rename <table>",
		"create <kind> index <name> on <table> (<parts>)", "drop index <name> on <table>", "alter table <table> convert to character set <charset>"},
	"create": {"create table <table> (a <column>, b <column>, c int, d <column>, <constraint>) <option>"},
	"clause": {"add <name> <column> <place>", "add <name> <column> <place>", "drop <name>", "modify <name> <column> <place>", "change <name> <name> <column> <place>",
		"rename column <name> to <name>", "add <constraint>", "add <constraint>", "drop index <name>", "drop primary key", "rename index <name> to <name>",
		"alter <name> set default '1'", "alter <name> drop default", "drop foreign key t_ibfk_1", "drop constraint <name>", "<option>"},
	"column": {"<type> <attribute>"},
	"type": {"int", "int", "int", "bigint", "tinyint unsigned", "decimal(5,2)", "decimal(9,3)", "float", "double", "varchar(8)", "varchar(40)", "varchar(900)", "char(5)",
		"varchar(8) charset <charset>", "text", "tinytext", "varbinary(9)", "blob", "enum('1','x')", "enum('x','y','1')", "set('1','x')", "datetime", "datetime(3)",
		"timestamp", "date", "json", "bit(9)", "year"},
	"attribute":  {"", "", "", "not null", "not null", "null", "default '1'", "not null default 1", "unique", "comment 'c'", "invisible", "as (c + 1)", "as (c + 1) stored", "check (c > -9)", "key"},
	"place":      {"", "", "first", "after <name>"},
	"constraint": {"<kind> key (<parts>)", "<kind> key <name> (<parts>)", "primary key (<parts>)", "<label> check (<name> != 2001)", "<label> foreign key (<name>) references p (id) <action>"},
	"label":      {"", "", "constraint <name>"},
	"action":     {"", "on delete no action"},
	"kind":       {"", "", "unique"},
	"parts":      {"<part>", "<part>", "<part>, <part>"},
	"part":       {"<name>", "<name>", "<name>", "<name> desc", "<name>(5)"},
	"option":     {"comment 'x'", "charset <charset>", "engine innodb"},
	"charset":    {"latin1", "utf8mb3", "utf8mb4", "gbk"},
	"table":      {"t", "t", "t", "u"},
	"name":       {"a", "b", "c", "d", "e", "f"},
}

func expand(random *rand.Rand, text string) string {
	for {
		before, rest, _ := strings.Cut(text, "<")
		symbol, after, found := strings.Cut(rest, ">")
		if !found {
			return text
		}
		choices := grammar[symbol]
		text = before + choices[random.IntN(len(choices))] + after
	}
}

func TestRandomDDL(t *testing.T) {
	eachSource(t, func(t *testing.T, f *follower) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(strconv.Itoa(seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				r := f.begin(t)
				must(t, r.run("create table p (id int primary key)"))
				must(t, r.run("insert into p values (0), (1)"))
				for range 1000 {
					if r.run(expand(random, "<create>")) == nil {
						break
					}
				}
				for accepted, tries := 0, 0; accepted < 20 && tries < 1000 && !t.Failed(); tries++ {
					if r.run(expand(random, "<statement>")) == nil {
						accepted++
						r.compareRows()
						r.compare(true)
					}
				}
			})
		}
	})
}

// compareRows holds the targets' rows against the source's, unless the last
// statement was marked unrepeatable. It then gives each table an equal row again.
func (r *trial) compareRows() {
	for _, s := range r.history.Tables() {
		if s.Table.Name == "p" {
			continue
		}
		for _, target := range r.targets {
			if !r.unrepeatable {
				r.equal("the rows of "+s.Table.Name, target.rows(r.t, routed(s)), r.rows(r.t, s))
			}
		}
		r.refill(s)
	}
}

func (s *server) rows(t *testing.T, schema *change.Schema) (rows []string) {
	var cells []string
	for _, c := range schema.Columns {
		cells = append(cells, "HEX(CONCAT("+dialect.Name(c.Name)+"))")
	}
	for _, row := range s.Query(t, "SELECT "+strings.Join(cells, ", ")+" FROM "+dialect.Table(schema.Table)) {
		rows = append(rows, fmt.Sprint(row))
	}
	return rows
}

func (r *trial) refill(s *change.Schema) {
	samples := map[change.Type]string{change.Date: "'2020-02-03'", change.DateTime: "'2020-02-03 04:05:06'", change.Timestamp: "'2020-02-03 04:05:06'"}
	must(r.t, r.conn.Exec(r.t.Context(), "DELETE FROM "+dialect.Table(s.Table)))
	var cells []string
	for _, c := range s.Columns {
		if c.SQL.Generated == "" {
			cells = append(cells, dialect.Name(c.Name)+" = "+cmp.Or(samples[c.Type], "'1'"))
		}
	}
	_ = r.conn.Exec(r.t.Context(), "INSERT INTO "+dialect.Table(s.Table)+" SET "+strings.Join(cells, ", ")) // a check may refuse it
	stored := r.Query(r.t, "SELECT "+strings.Join(s.Names(), ", ")+" FROM "+dialect.Table(s.Table))
	for _, target := range r.targets {
		copied := routed(s)
		must(r.t, target.conn.Exec(r.t.Context(), "DELETE FROM "+dialect.Table(copied.Table)))
		for _, row := range stored {
			cells = cells[:0]
			for i, c := range s.Columns {
				if !render.Generated(target.dialect, copied, i) {
					cells = append(cells, dialect.Name(c.Name)+" = "+strings.Replace(dialect.Text(row[i]), "'<null>'", "NULL", 1))
				}
			}
			must(r.t, target.conn.Exec(r.t.Context(), "INSERT INTO "+dialect.Table(copied.Table)+" SET "+strings.Join(cells, ", ")))
		}
	}
}
