package replication

import (
	"strings"
	"testing"
	"time"
)

// A ruleCase copies before, streams after, and then has expectations of the
// target: each a query followed by its rows.
type ruleCase struct {
	name, rules, before, after string
	want                       [][]string
}

func runRuleCases(t *testing.T, cases []ruleCase) {
	t.Parallel()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := mysql84.rig(t)
			r.rules = c.rules
			for _, statements := range []string{c.before, c.after} {
				r.exec(statements)
				r.catchUp()
			}
			for _, want := range c.want {
				r.want(want[0], want[1:]...)
			}
		})
	}
}

const allOfT = "SELECT * FROM $db.t ORDER BY id"

func TestDDLRules(t *testing.T) {
	runRuleCases(t, []ruleCase{
		{"add_column ignored", "ddl: {add_column: ignore}", plainTable,
			"ALTER TABLE t ADD z INT FIRST; INSERT INTO t VALUES (0, 4, 40); UPDATE t SET z = 1, a = 11 WHERE id = 1",
			[][]string{{allOfT, "1|11", "2|20", "3|30", "4|40"}}},
		{"drop_column ignored", "ddl: {drop_column: ignore}", plainTable + "; ALTER TABLE t MODIFY a INT NOT NULL, ADD b INT",
			"ALTER TABLE t DROP a; INSERT INTO t VALUES (4, 4); UPDATE t SET b = 1 WHERE id = 1",
			[][]string{{"SELECT * FROM $db.t WHERE id < 3 ORDER BY id", "1|10|1", "2|20|<null>"}, {"SELECT b FROM $db.t WHERE id = 4", "4"}}},
		{"rename_column ignored", "ddl: {rename_column: ignore}", plainTable,
			"ALTER TABLE t RENAME COLUMN a TO b; UPDATE t SET b = 11 WHERE id = 1",
			[][]string{{"SELECT a FROM $db.t ORDER BY id", "11", "20", "30"}}},
		{"modify_column ignored", "ddl: {modify_column: ignore}", plainTable,
			"ALTER TABLE t MODIFY a TINYINT FIRST; INSERT INTO t VALUES (-4, 4)",
			[][]string{{allOfT, "1|10", "2|20", "3|30", "4|-4"},
				{"SELECT data_type FROM information_schema.columns WHERE table_schema = '$db' AND column_name = 'a'", "int"}}},
		{"one kind of a mixed ALTER ignored", "ddl: {drop_column: ignore}", plainTable,
			"ALTER TABLE t DROP a, ADD b INT DEFAULT 7; DELETE FROM t WHERE id > 1",
			[][]string{{"SELECT id, a, b FROM $db.t", "1|10|7"}}},
		{"index ignored", "ddl: {index: ignore}", plainTable + "; CREATE UNIQUE INDEX u ON t (a)",
			"CREATE INDEX k ON t (a, id); DROP INDEX u ON t; UPDATE t SET a = 1",
			[][]string{{allOfT, "1|1", "2|1", "3|1"},
				{"SELECT 1 FROM information_schema.statistics WHERE table_schema = '$db' AND index_name = 'k'"}}},
		{"partition ignored", "ddl: {partition: ignore}", plainTable + "; ALTER TABLE t PARTITION BY HASH (id) PARTITIONS 2",
			"ALTER TABLE t TRUNCATE PARTITION p1; INSERT INTO t VALUES (1, 11)",
			[][]string{{allOfT, "1|11", "2|20", "3|30"}}},
		{"create_table ignored", "ddl: {create_table: ignore}", plainTable,
			"CREATE TABLE u LIKE t; INSERT INTO u VALUES (1, 1); DELETE FROM t WHERE id > 1",
			[][]string{{"SHOW TABLES FROM $db", "t"}, {allOfT, "1|10"}}},
		{"rename_table ignored", "ddl: {rename_table: ignore}", plainTable,
			"RENAME TABLE t TO u; DELETE FROM u WHERE id > 1",
			[][]string{{"SHOW TABLES FROM $db", "t"}, {allOfT, "1|10"}}},
		{"truncate_table ignored for some tables", `ddl: {tables: {"$db.audit_*": {truncate_table: ignore}}}`,
			plainTable + "; CREATE TABLE audit_1 LIKE t; INSERT INTO audit_1 VALUES (1, 1), (2, 2)",
			"TRUNCATE t; TRUNCATE audit_1; INSERT INTO audit_1 VALUES (2, 22), (3, 3)",
			[][]string{{allOfT}, {"SELECT * FROM $db.audit_1 ORDER BY id", "1|1", "2|22", "3|3"}}},
		{"drop_table covers DROP DATABASE", "ddl: {drop_table: alert}", plainTable, "DROP DATABASE $db",
			[][]string{{allOfT, "1|10", "2|20", "3|30"}}},
	})
}

func TestAKeptTableIsRenamedAsideWhenItIsCreatedAgain(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.rules = "ddl: {drop_table: alert}"
	r.replicate(plainTable)
	r.exec("DROP TABLE t")
	r.mentions(r.start("run", "--until-caught-up").Succeed(t).Stderr(), "$db.t", "drop")
	r.mentions(r.succeeds("status"), "$db.t", "drop", "alert")
	r.exec("CREATE TABLE t (id CHAR(3) PRIMARY KEY); INSERT INTO t VALUES ('new')")
	r.catchUp()
	r.want(allOfT, "new")
	aside := r.target.Value(t, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_name <> 't'", r.db)
	r.want("SELECT a FROM $db."+quote(aside)+" ORDER BY id", "10", "20", "30")
}

func TestDMLRules(t *testing.T) {
	const changes = "INSERT INTO t VALUES (4, 40); UPDATE t SET a = 11 WHERE id = 1; DELETE FROM t WHERE id = 2"
	const unique = plainTable + "; CREATE UNIQUE INDEX u ON t (a)"
	runRuleCases(t, []ruleCase{
		{"ignore inserts", `dml: [{tables: [$db.t], ignore: [insert]}]`, plainTable, changes,
			[][]string{{allOfT, "1|11", "3|30"}}},
		{"ignore updates", `dml: [{tables: [$db.t], ignore: [update]}]`, plainTable, changes,
			[][]string{{allOfT, "1|10", "3|30", "4|40"}}},
		{"ignore deletes", `dml: [{tables: [$db.t], ignore: [delete]}]`, unique + "; CREATE TABLE other AS SELECT * FROM t",
			changes + "; INSERT INTO t VALUES (5, 20); DELETE FROM other; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 33)",
			[][]string{{allOfT, "1|11", "2|20", "3|33", "4|40", "5|20"}, {"SELECT * FROM $db.other"}}},
		{"soft delete", `dml: [{tables: [$db.t], soft_delete: true}]`, unique,
			changes + "; INSERT INTO t VALUES (5, 20); DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 33)",
			[][]string{{"SELECT id, a, _deleted FROM $db.t ORDER BY id", "1|11|0", "2|20|1", "3|33|0", "4|40|0", "5|20|0"}}},
		{"soft delete by cascade", `dml: [{tables: [$db.child], soft_delete: true}]`, family, "DELETE FROM parent WHERE id = 1",
			[][]string{{"SELECT id, _deleted FROM $db.child ORDER BY id", "10|1", "11|1", "20|0", "30|0"}}},
		{"change log", `dml: [{tables: [$db.t], change_log: true}]`, unique,
			"SET timestamp = 1700000000; " + changes + "; UPDATE t SET a = 12 WHERE id = 1",
			[][]string{
				{"SELECT _op, id, a FROM $db.t ORDER BY _seq", "copy|1|10", "copy|2|20", "copy|3|30",
					"insert|4|40", "update|1|11", "delete|2|20", "update|1|12"},
				{"SELECT COUNT(*) FROM $db.t WHERE _op <> 'copy' AND _time >= '2023-11-14'", "4"}}},
	})
}

func TestARowLeavesAndEntersAFilter(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.rules = "transforms: [{filter: qty > 0}]"
	for _, step := range [][]string{
		{"CREATE TABLE t (id INT PRIMARY KEY, qty INT); INSERT INTO t VALUES (2, 0)"},
		{"INSERT INTO t VALUES (1, 5)", "1|5"},
		{"UPDATE t SET qty = 0"},
		{"UPDATE t SET qty = 8 WHERE id = 1", "1|8"},
	} {
		r.exec(step[0])
		r.catchUp()
		r.want(allOfT, step[1:]...)
	}
}

const maskPhones = "transforms: [{tables: [$db.t], mask: {field: phone, method: stars, keep_first: 1, keep_last: 1}}]"

func TestMasks(t *testing.T) {
	const people = "CREATE TABLE t (id INT PRIMARY KEY, phone VARCHAR(9) CHARSET gbk); INSERT INTO t VALUES (1, '中文电话')"
	runRuleCases(t, []ruleCase{
		{"work on characters", maskPhones, people, "INSERT INTO t VALUES (2, '表1234功')",
			[][]string{{allOfT, "1|中**话", "2|表****功"}}},
		{"survive a change to their column", maskPhones, people,
			laxMode + "; ALTER TABLE t MODIFY phone VARCHAR(3); INSERT INTO t VALUES (2, 'abc')",
			[][]string{{allOfT, "1|中*电", "2|a*c"}}},
	})
}

func TestRoutes(t *testing.T) {
	const (
		merge  = `routes: [{from: "$db.t_*", to: $db.t}]`
		origin = `routes: [{from: "$db.t_*", to: $db.t, origin: true}]`
		shards = `CREATE TABLE t_0 (id INT PRIMARY KEY, a INT UNIQUE); CREATE TABLE t_1 LIKE t_0;
			INSERT INTO t_0 VALUES (1, 10); INSERT INTO t_1 VALUES (2, 10)`
		withOrigin = "SELECT _source_database = '$db', _source_table, id, a FROM $db.t ORDER BY 2, 3"
	)
	runRuleCases(t, []ruleCase{
		{"a star repeats", `routes: [{from: "$db.*", to: "$db_copy.new_*"}]`, family,
			"ALTER TABLE child ADD b INT DEFAULT 1; RENAME TABLE child TO kid; DELETE FROM parent WHERE id < 3",
			[][]string{{"SELECT * FROM $db_copy.new_kid", "30|3|1"}, {"SHOW DATABASES LIKE '$db'"}}},
		{"shards merge", merge, shards,
			"CREATE TABLE t_2 LIKE t_0; INSERT INTO t_2 VALUES (3, 10); BEGIN; DELETE FROM t_0; INSERT INTO t_1 VALUES (1, 11); COMMIT",
			[][]string{{allOfT, "1|11", "2|10", "3|10"}, {"SHOW TABLES FROM $db", "t"}}},
		{"shards gain a column one by one", merge, shards,
			`ALTER TABLE t_0 ADD b INT NOT NULL DEFAULT 5; INSERT INTO t_0 VALUES (3, 3, 3); INSERT INTO t_1 VALUES (4, 4);
			ALTER TABLE t_1 ADD b INT NOT NULL DEFAULT 5; INSERT INTO t_1 VALUES (6, 6, 6)`,
			[][]string{{allOfT, "1|10|5", "2|10|5", "3|3|3", "4|4|5", "6|6|6"}}},
		{"shards lose a column one by one", merge, shards,
			"ALTER TABLE t_0 DROP a; INSERT INTO t_0 VALUES (3); INSERT INTO t_1 VALUES (4, 4)",
			[][]string{{"SELECT id FROM $db.t ORDER BY id", "1", "2", "3", "4"}, {"SELECT a FROM $db.t WHERE id IN (2, 4) ORDER BY id", "10", "4"}}},
		{"a shard never takes another's rows with it", merge, shards, "TRUNCATE t_0; DROP TABLE t_0; INSERT INTO t_1 VALUES (3, 3)",
			[][]string{{"SELECT * FROM $db.t WHERE id > 1 ORDER BY id", "2|10", "3|3"}}},
		{"origin keeps equal keys apart", origin, shards + ", (1, 1)", "UPDATE t_0 SET a = 11; INSERT INTO t_0 VALUES (2, 2); DELETE FROM t_1 WHERE id = 2",
			[][]string{{withOrigin, "1|t_0|1|11", "1|t_0|2|2", "1|t_1|1|1"}}},
		{"origin lets a shard be emptied", origin, shards, "TRUNCATE t_0; INSERT INTO t_0 VALUES (2, 2)",
			[][]string{{withOrigin, "1|t_0|2|2", "1|t_1|2|10"}}},
	})
}

func TestANewDatabaseIsFollowed(t *testing.T) {
	forEach(t, []pair{mysql84, mariaDB}, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.from["tables"] = `["$db*.*"]`
		r.replicate(plainTable)
		r.replicate("CREATE DATABASE $db_new CHARSET latin1; USE $db_new", strings.Replace(plainTable, "a INT", "a CHAR(2)", 1))
		r.equalDatabase("$db_new", "$db_new")
		r.replicate("DROP DATABASE $db_new")
		r.want("SELECT 1 FROM information_schema.tables WHERE table_schema = '$db_new'")
	})
}

func TestOneServerAsSourceAndSinkHasNoFeedback(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		server := p.ownSource(t)
		r := newRig(t, server, server)
		r.exec(plainTable)
		r.fails(r.start("check"), 1, "$db.t") // Without a route, each table is its own target.
		// The selection takes in the target and the pipeline's own state.
		r.from["tables"], r.rules = `["*.*"]`, `routes: [{from: "$db.*", to: "$db_copy.*"}]`
		daemon := r.start("run")
		r.until(daemon, "SELECT 1 FROM $db_copy.t WHERE id = 3")
		r.exec("ALTER TABLE t ADD b INT; INSERT INTO t VALUES (4, 4, 4)")
		r.until(daemon, "SELECT 1 FROM $db_copy.t WHERE id = 4")
		r.equalDatabase("$db", "$db_copy")
		// A checkpoint that caused the next one would log far more than this.
		_, before := head(t, server)
		time.Sleep(time.Second)
		if _, after := head(t, server); after-before > 10_000 {
			t.Errorf("the idle pipeline logged %d bytes in a second", after-before)
		}
		r.running(daemon)
	})
}
