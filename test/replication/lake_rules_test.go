package replication

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/test/testenv"
)

func TestLakeCascades(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, mysql84)
	r.exec(family, `CREATE TABLE city (name VARCHAR(9) CHARSET latin1 PRIMARY KEY);
		CREATE TABLE street (name VARCHAR(9) CHARSET latin1 PRIMARY KEY, length BIGINT UNSIGNED, walk TIME, city VARCHAR(9) CHARSET latin1,
			FOREIGN KEY (city) REFERENCES city (name) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE house (street VARCHAR(9) CHARSET latin1, FOREIGN KEY (street) REFERENCES street (name) ON DELETE CASCADE);
		INSERT INTO city VALUES ('Bern'), ('Genève'); INSERT INTO street VALUES ('Rhône', 1, '1:00', 'Genève'), ('Aare', 2, NULL, 'BERN ');
		INSERT INTO house VALUES ('Rhône'), ('Rhône'), ('aare')`)
	r.catchUp()
	r.replicate(`UPDATE parent SET id = 9 WHERE id = 2; INSERT INTO parent VALUES (2, 'new'); INSERT INTO child VALUES (21, 2), (12, 1);
		DELETE FROM parent WHERE id = 1; INSERT INTO parent VALUES (1, 'back'); INSERT INTO child VALUES (11, 1);
		UPDATE city SET name = 'bern' WHERE name = 'Bern'; DELETE FROM city WHERE name = 'Genève'`)
	r.exec("INSERT INTO city VALUES ('Zürich'); INSERT INTO street VALUES ('Limmat', 3, NULL, 'ZÜRICH'); DELETE FROM city WHERE name = 'Zürich'")
	r.stops("latin1_swedish_ci", "recopy")
	r.succeeds("recopy", "$db.street", "$db.house")
	r.replicate()
}

func TestLakeRules(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, mysql84)
	r.rules = `routes: [{from: "$db.shard*", to: $db.merged}]
dml: [{tables: [$db.soft], soft_delete: true}, {tables: [$db.log], change_log: true}]`
	r.to["tables"] = `[{match: $db.t, partition_by: [a, "bucket(2, id)"]}]`
	r.exec(plainTable)
	tables := []string{"soft", "log", "shard1", "shard2"}
	for _, table := range tables {
		r.exec(fmt.Sprintf("CREATE TABLE %s LIKE t; INSERT INTO %[1]s SELECT * FROM t", table))
	}
	r.catchUp()
	for _, table := range append(tables, "t") {
		r.exec(fmt.Sprintf("UPDATE %s SET a = 11 WHERE id = 1; DELETE FROM %[1]s WHERE id = 2", table))
	}
	r.exec("TRUNCATE shard2; ALTER TABLE t RENAME COLUMN a TO b; UPDATE t SET id = 4, b = NULL WHERE id = 3")
	r.catchUp()
	r.want("t", "id b", "1|11", "4|"+testenv.Null)
	r.want("soft", "id a _deleted", "1|11|0", "2|20|1", "3|30|0")
	r.want("merged", "id a", "1|11", "3|30")
	r.want("log", "_seq id a", "1|1|10", "2|2|20", "3|3|30", "4|1|11", "5|2|20")
	r.mentions(r.succeeds("show", "$db.log"), "update", "delete")
	r.succeeds("verify")
}

func TestLakeRepairAndNewMask(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, mysql84)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT INTO t VALUES (1, 'topsecret'), (2, 'b'); CREATE TABLE gone (id INT); INSERT INTO gone VALUES (1)",
		"CREATE TABLE shard1 LIKE t; CREATE TABLE shard2 LIKE t; INSERT INTO shard1 VALUES (1, 'topsecret'); INSERT INTO shard2 VALUES (1, 'topsecret')")
	r.rules = `routes: [{from: "$db.shard*", to: $db.merged}]`
	r.catchUp()
	r.exec("SET sql_log_bin = 0; DELETE FROM t WHERE id = 2; SET sql_log_bin = 1; DROP TABLE gone")
	r.catchUp()
	r.fails(r.start("verify"), 1, "id=2")
	daemon := r.start("run")
	r.succeeds("verify", "--repair")
	r.crash(daemon)
	r.want("t", "id", "1")
	r.succeeds("verify")
	files := func(table, pattern string) []string {
		found, _ := filepath.Glob(filepath.Join(r.location(table), pattern))
		return found
	}
	if len(files("gone", "metadata/v*")) > 0 || len(files("gone", "data/*")) != 1 {
		t.Errorf("the dropped table has the files %v", files("gone", "*/*"))
	}

	r.rules += "\ntransforms: [{mask: {field: s, method: stars}}]"
	r.catchUp("--recopy")
	r.want("t", "s", strings.Repeat("2A", 9))
	r.want("merged", "s", strings.Repeat("2A", 9), strings.Repeat("2A", 9))
	for _, path := range append(files("t", "*/*"), files("merged", "*/*")...) { // a Parquet footer has the bounds in plain text
		if content, _ := os.ReadFile(path); strings.Contains(string(content), "topsecret") {
			t.Errorf("%s is not masked", path)
		}
	}
}

func TestLakeTakesManyTablesAndPartitions(t *testing.T) {
	t.Parallel()
	r, tables := newLakeRig(t, mysql84), setting(t, "MILLRACE_TEST_TABLES", 20)
	r.to["partition_by"], r.to["commit_every"] = "'bucket(16, id)'", "10s"
	r.exec("CREATE TABLE idle (id INT PRIMARY KEY, s TEXT); INSERT INTO idle SELECT i, REPEAT(MD5(i), 30) FROM " + series(1000))
	r.catchUp()
	for i := range tables {
		r.exec(fmt.Sprintf("CREATE TABLE t%d LIKE idle", i))
	}
	for i := range tables {
		r.exec(fmt.Sprintf("INSERT INTO t%d SELECT * FROM idle; UPDATE t%[1]d SET id = -id WHERE id %% 10 = 0", i))
	}
	run := r.start("run", "--until-caught-up").Succeed(t)
	if t.Logf("%d tables took %d MiB", tables, run.PeakRSS()>>20); run.PeakRSS() > 512<<20 {
		t.Error("that is over 512 MiB")
	}
	r.succeeds("verify")
	if snapshots, _ := filepath.Glob(r.location("idle") + "/metadata/snap-*"); len(snapshots) != 1 {
		t.Errorf("the idle table has %d snapshots", len(snapshots))
	}
}

func TestLakeCatalogs(t *testing.T) {
	t.Parallel()
	minio := testenv.StartMinIO(t)
	catalog := testenv.StartCatalog(t, minio)
	for _, kind := range []string{"sql", "glue", "rest with SigV4"} {
		t.Run(kind, func(t *testing.T) {
			r := newLakeRig(t, mysql84)
			r.use(minio)
			switch kind {
			case "sql":
				db := r.source.Database(t)
				r.to["catalog"] = fmt.Sprintf("{type: sql, address: %q, user: %s, password: %s, database: %s}", r.source.Address, testenv.User, testenv.Password, db)
				r.find = func(table string) string {
					return r.source.Value(t, "SELECT metadata_location FROM "+db+".iceberg_tables WHERE table_namespace = ? AND table_name = ?", r.db, table)
				}
			case "glue":
				r.to["catalog"] = fmt.Sprintf("{type: glue, uri: %q}", catalog.URI)
				r.find = func(table string) string { return catalog.GlueLocation(r.db + "." + table) }
			default:
				r.to["catalog"] = fmt.Sprintf("{type: rest, uri: %q, sigv4: DlfNext, region: cn-hangzhou}", catalog.URI)
				r.env, r.find = catalog.Env(), func(table string) string { return r.db + "." + table }
			}
			r.exec(plainTable)
			r.catchUp()
			r.replicate("UPDATE t SET a = 0 WHERE id = 1; RENAME TABLE t TO u; CREATE TABLE t (b TEXT); ALTER TABLE u ADD c INT DEFAULT 7; DELETE FROM u WHERE id = 2")
		})
	}
}

func TestLakeSetsImpossibleDatesAside(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, mysql84)
	r.exec(laxMode, "CREATE TABLE t (id INT PRIMARY KEY, d DATE NOT NULL); INSERT INTO t VALUES (1, '0000-00-00')")
	r.mentions(r.start("run", "--until-caught-up").Succeed(t).Output(), "zero dates", "count=1")
	r.exec("INSERT INTO t VALUES (2, '2021-07-00'), (3, '2021-07-01')")
	r.stops("zero month or day")
	r.rules = "dirty: {limit: 1, to: ./dirty}"
	r.catchUp()
	r.want("t", "id d", "1|"+testenv.Null, "3|2021-07-01")
	r.exec("UPDATE t SET d = '2021-07-02' WHERE id = 2")
	r.replicate()
}
