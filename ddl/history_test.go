package ddl_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

func paperDialect(flavor dialect.Flavor, version int) *dialect.Dialect {
	return &dialect.Dialect{Flavor: flavor, Version: version, Collations: dialect.NewCollations([]dialect.Collation{
		{ID: 8, Name: "latin1_swedish_ci", Charset: "latin1", Default: true, MaxBytes: 1},
		{ID: 28, Name: "gbk_chinese_ci", Charset: "gbk", Default: true, MaxBytes: 2},
		{ID: 33, Name: "utf8mb3_general_ci", Charset: "utf8mb3", Default: true, MaxBytes: 3},
		{ID: 45, Name: "utf8mb4_general_ci", Charset: "utf8mb4", Default: true, MaxBytes: 4},
		{ID: 46, Name: "utf8mb4_bin", Charset: "utf8mb4", MaxBytes: 4},
		{ID: 63, Name: "binary", Charset: "binary", Default: true, MaxBytes: 1},
	})}
}

var paperMySQL, paperMariaDB = paperDialect(dialect.MySQL, 80402), paperDialect(dialect.MariaDB, 101114)

const strict = 1 << 21

func statement(text string) ddl.Statement {
	return ddl.Statement{Text: []byte(text), Database: "d", SQLMode: strict}
}

func historyOf(t *testing.T, d *dialect.Dialect, statements ...string) *ddl.History {
	t.Helper()
	h := ddl.NewHistory(d)
	h.PutDatabase("d", "utf8mb4_general_ci")
	for _, text := range statements {
		if effect, err := h.Apply(statement(text)); err != nil || effect.Unknown != nil {
			t.Fatalf("%s: %v %v", text, err, effect.Unknown)
		}
	}
	return h
}

func TestClassify(t *testing.T) {
	for verb, cases := range map[ddl.Verb]map[string]string{
		ddl.Begin:      {"BEGIN": "[]", "/* x */ start transaction": "[]"},
		ddl.Commit:     {"COMMIT": "[]"},
		ddl.Rollback:   {"ROLLBACK": "[]"},
		ddl.Savepoint:  {"SAVEPOINT `s``1`": "s`1[]"},
		ddl.RollbackTo: {"ROLLBACK TO `s`": "s[]", "rollback to savepoint s": "s[]", "ROLLBACK TO savepoint": "savepoint[]"},
		ddl.XAStart:    {"XA START X'78',X'',1": "X'78',X'',1[]"},
		ddl.XAEnd:      {"XA END X'78',X'',1": "X'78',X'',1[]"},
		ddl.XACommit:   {"XA COMMIT X'78',X'',1 ONE PHASE": "X'78',X'',1[]"},
		ddl.XARollback: {"XA ROLLBACK X'78',X'',1": "X'78',X'',1[]"},
		ddl.DML: {
			"insert ignore into t values ('never closed": "[d.t]", "REPLACE INTO `p`.`sums` SELECT * FROM t": "[p.sums]",
			"update low_priority t a join e.u on f(a.x, 1), v set x = 1": "[d.t e.u d.v]", "update (select 1) s join t set x = 1": "[]",
			"delete from t where a in (select a from u)": "[d.t]", "delete a from t a, u": "[d.t d.u]", "delete from a, b using t a join u b": "[d.t d.u]",
			"delete from t join u using (a)": "[d.t d.u]", "LOAD DATA INFILE 'f' REPLACE INTO TABLE `t`": "[d.t]", "SELECT `d`.`f`(1)": "[]",
			"create table t (select 1)": "[d.t]", "create or replace table t as table u": "[d.t]", "create table t as values (1)": "[d.t]",
			"with c as (select 1) update t set a = 1": "[]", "set statement x = 1 for delete from t": "[d.t]", "analyze delete from t": "[d.t]",
		},
		ddl.Schema: {
			"create table t(a int) START TRANSACTION": "[]", "truncate t": "[]", "/*!40000 ALTER TABLE t DISABLE KEYS */": "[]", "frobnicate t": "[]",
			"create table t(`select` int comment 'select')": "[]", "create spatial index i on t(a)": "[]", "drop database d": "[]",
		},
		ddl.Other: {
			"": "[]", "# only a comment": "[]", "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`": "[]", "grant select on *.* to u": "[]",
			"CREATE DEFINER=`a`@`%` PROCEDURE p() drop table t": "[]", "rename user a to b": "[]", "analyze table t": "[]", "create sequence s": "[]",
		},
	} {
		for text, want := range cases {
			class := ddl.Classify(paperMariaDB, statement(text))
			if got := class.Name + fmt.Sprint(class.Tables); class.Verb != verb || got != want {
				t.Errorf("%s: verb %d with %s, want %d with %s", text, class.Verb, got, verb, want)
			}
		}
	}
}

// summary spells an effect: "!" marks an unrepeatable change and "?" an unknown table.
func summary(effect ddl.Effect) string {
	var parts []string
	for _, c := range effect.Changes {
		s := c.After
		if s == nil {
			s = c.Before
		}
		parts = append(parts, s.Table.Name+fmt.Sprint(ddl.KindsOf(c))+map[bool]string{true: "!"}[c.Unrepeatable])
	}
	for _, u := range effect.Unknown {
		parts = append(parts, u.Table.Name+"?")
	}
	return strings.Join(parts, " ")
}

func TestEffects(t *testing.T) {
	for text, want := range map[string]string{
		"alter table t add z int not null default 3, add y text first":                         "t[add_column]",
		"alter table t add z datetime default '2020-01-01 00:00:00'":                           "t[add_column]",
		"alter table t add z timestamp null, add y text default ('x')":                         "t[add_column]",
		"alter table t add z datetime default now()":                                           "t[add_column]!",
		"alter table t add z datetime default '2020-01-01 00:00:00.6'":                         "t[add_column]!",
		"alter table t add z datetime default '2020-01-01 0:0:0+02:00'":                        "t[add_column]!",
		"alter table t add z timestamp default '2020-01-01'":                                   "t[add_column]!",
		"alter table t add z char(36) default (uuid())":                                        "t[add_column]!",
		"alter table t add z int as (a + 1)":                                                   "t[add_column]!",
		"alter table t add z json not null":                                                    "t[add_column]!",
		"alter table t add z serial":                                                           "t[add_column index]!",
		"alter table t modify a bigint, modify s text":                                         "t[modify_column]",
		"alter table t modify a int not null":                                                  "t[modify_column]",
		"alter table t modify e enum('y', 'z', 'x')":                                           "t[modify_column]",
		"alter table t modify e enum('x')":                                                     "t[modify_column]!",
		"alter table t modify a int unsigned":                                                  "t[modify_column]!",
		"alter table t modify s varchar(8)":                                                    "t[modify_column]!",
		"alter table t modify s char(20)":                                                      "t[modify_column]!",
		"alter table t convert to charset latin1":                                              "t[modify_column]!",
		"alter table t modify a int first":                                                     "t[modify_column]",
		"alter table t drop a":                                                                 "t[drop_column]",
		"alter table t rename column a to b":                                                   "t[rename_column]",
		"alter table t change id k int":                                                        "t[rename_column] c[index]",
		"alter table t charset latin1, comment 'x'":                                            "t[index]",
		"drop index a on t":                                                                    "t[index]",
		"alter table t force":                                                                  "",
		"alter ignore table t add unique(a)":                                                   "t[index]!",
		"alter table t engine = blackhole":                                                     "t[index]!",
		"alter table t import tablespace":                                                      "t[partition]!",
		"alter table r add partition (partition z values in (3))":                              "r[partition]",
		"alter table r truncate partition p":                                                   "r[partition]!",
		"alter table r drop partition p":                                                       "r[partition]!",
		"alter table r exchange partition p with table c":                                      "r[partition]! c[partition]!",
		"alter table x exchange partition p with table c":                                      "c[partition]! x?",
		"rename table c to x, r to c":                                                          "x[rename_table] c[rename_table]",
		"rename table t to x":                                                                  "x[rename_table] c[index]",
		"rename table r to old, x to y, y to r":                                                "old[rename_table] r?",
		"create or replace table r(a int)":                                                     "r[drop_table] r[create_table]",
		"create table if not exists r(a int)":                                                  "",
		"truncate table r":                                                                     "r[truncate_table]",
		"drop table if exists x, r":                                                            "r[drop_table]",
		"drop database d":                                                                      "c[drop_table] r[drop_table] t[drop_table]",
		"create table x like y":                                                                "x?",
		"create table e.x(a int)":                                                              "x?",
		"create table e.x(a int) charset latin1":                                               "x[create_table]",
		"CREATE TABLE x(a enum('?')) START TRANSACTION":                                        "x?",
		"create table x(v vector(3))":                                                          "x[create_table]",
		"create table x(a whatever)":                                                           "x?",
		"alter table x add a int, rename to y":                                                 "y?",
		"alter table r frobnicate, rename to y":                                                "y?",
		"alter table r drop nothing":                                                           "r?",
		"alter table r add b int unheard of":                                                   "r?",
		"# POLARX_ORIGIN_SQL=ALTER TABLE r ADD z INT\n# POLARX_TSO=1\nALTER TABLE r ADD z INT": "r[add_column]",
		"create table x(k bigint auto_increment by group primary key) dbpartition by hash(k) tbpartitions 2": "x[create_table]",
		"create table x(a int) broadcast": "x[create_table]",
		"create table x(a int, global index g(a) partition by key(a), local key l(a)) partition by key(a) partitions 16": "x[create_table]",
		"create database e mode = 'auto'": "",
	} {
		h := historyOf(t, paperMySQL, "create table t(id int primary key, a int check (a > 0), s varchar(9), e enum('x', 'y'), key(a), key(s(3), a))",
			"create table c(p int, foreign key (p) references t(id))",
			"create table r(a int) partition by list(a) (partition p values in (1), partition q values in (2))")
		tables, stored := h.Tables(), checkpoint.Encode(h.Tables())
		effect, err := h.Apply(statement(text))
		if got := summary(effect); err != nil || got != want {
			t.Errorf("%s: %s (%v %v), want %s", text, got, err, effect.Unknown, want)
		}
		for _, u := range effect.Unknown {
			if h.Table(u.Table) != nil {
				t.Errorf("%s: the history still has %s", text, u.Table)
			}
		}
		if checkpoint.Encode(tables) != stored {
			t.Errorf("%s changed a schema that was shared", text)
		}
	}
}

func TestColumnTypesAndKeys(t *testing.T) {
	h := historyOf(t, paperMariaDB, "create table t(a bool, b year, c int unsigned, d serial, e bit(3), f enum('x') charset gbk, g char(1) charset gbk, "+
		"h text charset binary, i point, j uuid, k json, l decimal(5,2), m time(3), n int not null unique)")
	s := h.Table(change.TableName{Database: "d", Name: "t"})
	var got []string
	for _, c := range s.Columns {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s%s %d.%d", c.Type, c.Encoding, c.Precision, c.Scale), " 0.0"))
	}
	want := "int,int,long,unsigned long,unsigned long,string,stringgbk,bytes,bytes,string,string,decimal 5.2,time 0.3,int"
	if strings.Join(got, ",") != want || !slices.Equal(s.Key, []int{3}) {
		t.Errorf("types %q with key %v", got, s.Key)
	}
}

func TestMarksHoldOnlyWhatChanged(t *testing.T) {
	h := historyOf(t, paperMySQL, "create table t(a int)", "create table u(a int)")
	h.Marks()
	_, err := h.Apply(statement("rename table t to `e.f`.v"))
	must(t, err)
	marks := h.Marks()
	if keys := slices.Sorted(maps.Keys(marks)); !slices.Equal(keys, []string{"schema/d.t", "schema/e%2Ef.v"}) || marks["schema/d.t"] != "" || h.Marks() != nil {
		t.Errorf("marks %q", marks)
	}
}

func TestErrorsQuoteNoLiteral(t *testing.T) {
	for _, text := range []string{"'secret'", "drop table 'secret'", "alter table t add 'secret", "rename table t to 12345"} {
		_, err := historyOf(t, paperMySQL).Apply(statement(text))
		if err == nil || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "12345") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// TestMangledStatements passes unless the parser or the renderer panics or hangs,
// or a statement that fails changes the history.
func TestMangledStatements(t *testing.T) {
	lines := statementLines(t)
	numbers := slices.Sorted(maps.Keys(lines))
	random := rand.New(rand.NewPCG(1, 2))
	words := regexp.MustCompile(`\w+|\W`)
	pick := func() string { return lines[numbers[random.IntN(len(numbers))]] }
	for range 3000 * *seeds {
		d := []*dialect.Dialect{paperMySQL, paperMariaDB}[random.IntN(2)]
		h, donor := historyOf(t, d), words.FindAllString(pick(), -1)
		for text := range strings.SplitSeq(pick(), " ;; ") {
			parts := words.FindAllString(text, -1)
			for n := random.IntN(3); n > 0 && len(parts) > 0; n-- {
				at, from := random.IntN(len(parts)), random.IntN(len(donor))
				parts = slices.Replace(parts, at, min(at+random.IntN(4), len(parts)), donor[from:min(from+random.IntN(4), len(donor))]...)
			}
			s := ddl.Statement{Text: []byte(strings.Join(parts, "")), Database: "d", SQLMode: random.Uint64() & random.Uint64() & random.Uint64(), ClientCollation: []int{0, 8, 28, 63}[random.IntN(4)]}
			playMangled(t, d, h, s)
		}
	}
}

func playMangled(t *testing.T, d *dialect.Dialect, h *ddl.History, s ddl.Statement) {
	defer func() {
		if r := recover(); r != nil {
			t.Fatalf("%s: %v\n%s", s.Text, r, debug.Stack())
		}
	}()
	ddl.Classify(d, s)
	h.Marks()
	effect, err := h.Apply(s)
	if err != nil && h.Marks() != nil {
		t.Errorf("%s failed and changed the history", s.Text)
	}
	for _, c := range effect.Changes {
		ddl.KindsOf(c)
		if c.Action == change.Alter {
			_, _ = render.AlterTable(paperMySQL, c.Before, c.After)
		} else if c.After != nil {
			_, _ = render.CreateTable(paperMariaDB, c.After)
		}
	}
}
