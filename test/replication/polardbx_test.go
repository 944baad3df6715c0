package replication

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/test/polardbx"
	"millrace/test/testenv"
)

// A cluster is a PolarDB-X, a DRDS or a GBase 8a.
type cluster struct {
	*testenv.MySQL
	kind string
	// emulator is nil for a real cluster.
	emulator *polardbx.Emulator
}

var systems = map[string]polardbx.System{"polardbx": polardbx.PolarDBX, "drds": polardbx.DRDS, "gbase8a": polardbx.GBase8a}

// startCluster returns the real cluster that a variable such as
// MILLRACE_TEST_POLARDBX_SOURCE names, or else an emulator.
func startCluster(t *testing.T, kind, role string, options polardbx.Options) cluster {
	if address := os.Getenv(strings.ToUpper("MILLRACE_TEST_" + kind + "_" + role)); address != "" {
		return cluster{MySQL: polardbx.Reach(t, address), kind: kind}
	}
	options.System, options.NoBinlog = systems[kind], role == "target"
	emulator := polardbx.Start(t, "cluster "+role, options)
	return cluster{emulator.MySQL, kind, emulator}
}

// emulated is for tests that must cause faults, or see statements.
func (c cluster) emulated(t *testing.T) *polardbx.Emulator {
	if c.emulator == nil {
		t.Skip("this needs the emulator")
	}
	return c.emulator
}

// clusterRig returns a rig between two kinds of server, with the source's database in a mode.
func clusterRig(t *testing.T, from, mode, to string, options polardbx.Options) (r *rig, source, target cluster) {
	source, target = startCluster(t, from, "source", options), cluster{MySQL: mysql84.sharedTarget(t), kind: to}
	if to != "mysql" {
		target = startCluster(t, to, "target", polardbx.Options{})
	}
	r = newRig(t, source.MySQL, target.MySQL)
	if mode != "" {
		r.exec("DROP DATABASE $db", "CREATE DATABASE $db MODE = '"+mode+"'", "USE $db")
	}
	r.from["type"], r.to["type"] = from, to
	if options.Streams > 0 {
		r.from["stream_group"] = "group1"
	}
	if to == "gbase8a" {
		r.to["commit_every"] = "20ms"
	}
	return r, source, target
}

func polarRig(t *testing.T, options polardbx.Options) (*rig, cluster) {
	r, source, _ := clusterRig(t, "polardbx", "auto", "mysql", options)
	return r, source
}

// forEachBinlog runs a test on the global binlog, and on a multi-stream one.
func forEachBinlog(t *testing.T, test func(*testing.T, polardbx.Options)) {
	t.Parallel()
	for name, streams := range map[string]int{"global": 0, "multi-stream": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, polardbx.Options{Streams: streams, HiddenKey: true})
		})
	}
}

// sameRows catches up and requires equal rows, in tables that may be defined otherwise.
func (r *rig) sameRows(statements ...string) {
	r.t.Helper()
	r.exec(statements...)
	r.catchUp()
	columns := map[string][]column{}
	for _, row := range r.source.Query(r.t, "SELECT table_name, column_name, data_type "+ofColumns+" ORDER BY ordinal_position", r.db, r.db) {
		columns[row[0]] = append(columns[row[0]], column{row[1], row[2]})
	}
	for table, list := range columns {
		name := r.db + "." + quote(table)
		if diff := difference(readRows(r.t, r.source, name, list), readRows(r.t, r.target, name, list)); diff != "" {
			r.t.Fatalf("the rows of %s %v differ:\n%s", name, list, diff)
		}
	}
}

func (r *rig) targetDefinition(table string) string {
	return r.target.Query(r.t, "SHOW CREATE TABLE "+r.db+"."+table)[0][1]
}

func TestPolarDBXPrivateSyntaxGivesPlainTables(t *testing.T) {
	t.Parallel()
	for mode, clause := range map[string]string{"auto": "PARTITION BY KEY(%s) PARTITIONS 3", "drds": "DBPARTITION BY HASH(%s)"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r, _, _ := clusterRig(t, "polardbx", mode, "mysql", polardbx.Options{})
			r.exec(shardedTable("copied", clause), "INSERT INTO copied (v) VALUES (1), (2), (3)")
			r.replicate()
			r.replicate(shardedTable("logged", clause), "INSERT INTO logged (v) VALUES (1)", "CREATE SEQUENCE s", "CREATE VIEW seen AS SELECT 1",
				"ALTER TABLE copied ADD z INT", "ALTER TABLE logged\nADD z INT", "UPDATE copied SET z = v WHERE v > 1")
			for _, table := range []string{"copied", "logged"} {
				if definition := r.targetDefinition(table); strings.Contains(definition, "PARTITION") {
					t.Errorf("not a plain table:\n%s", definition)
				}
			}
		})
	}
}

func shardedTable(name, clause string) string {
	return fmt.Sprintf("CREATE TABLE %s (k BIGINT NOT NULL AUTO_INCREMENT BY GROUP, v INT, PRIMARY KEY (k), GLOBAL INDEX by_v (v) %s) %s",
		name, fmt.Sprintf(clause, "v"), fmt.Sprintf(clause, "k"))
}

const rangedTable = "CREATE TABLE ranged (id INT PRIMARY KEY) PARTITION BY RANGE (id) " +
	"(PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (30))"

func TestPolarDBXPartitionsThatLoseRows(t *testing.T) {
	forEachBinlog(t, func(t *testing.T, options polardbx.Options) {
		r, _ := polarRig(t, options)
		r.replicate(rangedTable, "INSERT INTO ranged SELECT i FROM "+series(29))
		r.replicate("ALTER TABLE ranged DROP PARTITION p0", "ALTER TABLE ranged ADD PARTITION (PARTITION p3 VALUES LESS THAN (40))", "INSERT INTO ranged VALUES (35)")
		r.replicate("ALTER TABLE ranged TRUNCATE PARTITION p2")
		r.want("SELECT COUNT(*) FROM $db.ranged", "11")
	})
}

func TestPolarDBXAppliesDDLOnceAndTransactionsWhole(t *testing.T) {
	forEachBinlog(t, func(t *testing.T, options polardbx.Options) {
		r, _ := polarRig(t, options)
		r.from["tables"] = `["$db*.*"]`
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t SELECT i, 0 FROM "+series(40))
		r.catchUp()
		daemon := r.stream()
		stop := r.meanwhile(func(round int) string {
			return fmt.Sprintf("BEGIN; UPDATE t SET v = v + 1 WHERE id = %d; UPDATE t SET v = v - 1 WHERE id = %d; COMMIT", 1+round%40, 1+round*7%40)
		})
		r.exec("ALTER TABLE t ADD a INT", "CREATE DATABASE $db_more", "CREATE TABLE $db_more.u (id INT PRIMARY KEY)", "INSERT INTO $db_more.u VALUES (1), (2), (3)", "ALTER TABLE t CHANGE a b INT")
		for range 30 {
			r.want("SELECT SUM(v) FROM $db.t", "0")
			time.Sleep(10 * time.Millisecond)
		}
		stop()
		r.finish(daemon)
		r.equalDatabase("$db_more", "$db_more")
		if got := strings.Count(r.succeeds("position show"), "binlog."); got != max(options.Streams, 1) {
			t.Errorf("the position names %d streams", got)
		}
	})
}

func TestShardedSourcesAreCopiedByShard(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"polardbx", "drds"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r, source, _ := clusterRig(t, kind, "", "mysql", polardbx.Options{})
			emulator := source.emulated(t)
			r.exec("CREATE TABLE split (id INT PRIMARY KEY, v INT) DBPARTITION BY HASH(id)", "INSERT INTO split SELECT i, i FROM "+series(5000),
				"CREATE TABLE bag (v INT NOT NULL) DBPARTITION BY HASH(v)", "INSERT INTO bag SELECT i % 7 FROM "+series(50),
				"CREATE TABLE everywhere (v INT) BROADCAST", "INSERT INTO everywhere VALUES (1), (1), (2)")
			emulator.Fail("^SHOW TOPOLOGY FROM .*split", 0, "")
			r.fails(r.start("check"), 1, "no shards of $db.split", "GRANT SELECT ON `$db`.* TO 'millrace'")
			r.replicate()
			reads := emulator.Seen("^(/\\*.*\\*/)?SELECT `id`, `v` FROM")
			if len(reads) < 6 || slices.ContainsFunc(reads, func(read string) bool {
				return !strings.HasPrefix(read, "/*+TDDL") || !strings.Contains(read, " LIMIT ")
			}) {
				t.Errorf("not short queries by shard: %q", reads)
			}
			if reads := emulator.Seen("^/\\*.*bag"); len(reads) != 3 {
				t.Errorf("not one query for each shard: %q", reads)
			}
		})
	}
}

func TestPolarDBXCopiesUnderWritesAndKills(t *testing.T) {
	forEachBinlog(t, func(t *testing.T, options polardbx.Options) {
		r, _ := polarRig(t, options)
		r.exec("CREATE TABLE t (id INT NOT NULL, region INT NOT NULL, pad CHAR(200), PRIMARY KEY (id)) PARTITION BY KEY(region) PARTITIONS 3",
			"INSERT INTO t SELECT i, i % 11, i FROM "+series(30000))
		stop := r.meanwhile(func(round int) string {
			return fmt.Sprint("UPDATE t SET region = region + 1 WHERE id = ", round*7919%30000)
		})
		daemon := r.start("run")
		r.until(daemon, "SELECT 1 FROM $db.t LIMIT 1")
		r.crash(daemon)
		r.catchUp()
		stop()
		r.sameRows()
	})
}

func TestShardsThatChangeDuringACopy(t *testing.T) {
	t.Parallel()
	r, source := polarRig(t, polardbx.Options{})
	emulator := source.emulated(t)
	r.from["mode"] = "copy"
	r.exec("CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (3000))",
		"INSERT INTO t SELECT i FROM "+series(2999))
	// Rows that are still to be read move into a shard that is done.
	emulator.Before("_p1.* WHERE ", func() {
		_, err := source.DB.Exec(r.expand("ALTER TABLE $db.t REORGANIZE PARTITION p0, p1 INTO (PARTITION p0 VALUES LESS THAN (2000), PARTITION p2 VALUES LESS THAN (2500), PARTITION p1 VALUES LESS THAN (3000))"))
		if err != nil {
			t.Error(err)
		}
	})
	if r.replicate(); emulator.Pending() > 0 {
		t.Error("the shards did not change")
	}
}

func TestPolarDBXPositions(t *testing.T) {
	t.Parallel()
	r, source := polarRig(t, polardbx.Options{})
	source.emulated(t)
	r.from["tables"] = `["$db.*", "polardbx.*"]`
	r.replicate("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE DATABASE IF NOT EXISTS polardbx", "CREATE TABLE polardbx.$db (id INT PRIMARY KEY)")
	r.want("SHOW DATABASES LIKE 'polardbx'")
	before := r.succeeds("position show")
	if r.catchUp(); r.succeeds("position show") == before {
		t.Error("heartbeats do not advance the position")
	}

	r.replicate("INSERT INTO t VALUES (1)")
	for _, start := range [][]string{{"--position", regexp.MustCompile(`binlog\.\d+:\d+`).FindString(before)}, {"--time", "2001-01-01T00:00:00Z"}} {
		r.tamper("DELETE FROM $db.t")
		r.succeeds("position set", start...)
		r.sameRows()
	}
}

func TestCopyOnlySources(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"drds", "gbase8a"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r, _, _ := clusterRig(t, kind, "", "mysql", polardbx.Options{})
			r.from["tables"] = `["$db.*", "$db.named"]`
			r.exec("CREATE TABLE t (id INT NOT NULL, name VARCHAR(9), price DECIMAL(6,2), at DATETIME, PRIMARY KEY (id))",
				"INSERT INTO t VALUES (1, '中文', 1.5, '2024-02-29 01:02:03'), (2, NULL, NULL, NULL)",
				"CREATE VIEW named AS SELECT id * 2 AS twice, name FROM t", "CREATE VIEW unnamed AS SELECT 1")
			if kind == "gbase8a" {
				r.exec("INSERT INTO t (id, name) VALUES (2, 'again')")
			}
			r.sameRows()
			r.want("SHOW TABLES FROM $db", "named", "t")
			r.want("SELECT twice, name FROM $db.named WHERE twice = 2", "2|中文")
			r.from["mode"] = "stream"
			r.fails(r.start("check"), 2, "no binlog", "mode")
		})
	}
}

func TestPolarDBXTellsAGapFromAnOutage(t *testing.T) {
	forEachBinlog(t, func(t *testing.T, options polardbx.Options) {
		r, source := polarRig(t, options)
		emulator := source.emulated(t)
		r.replicate("CREATE TABLE t (id INT PRIMARY KEY)")
		proxy := testenv.StartProxy(t, source.Address)
		r.from["address"] = proxy.Address
		daemon := r.stream()
		emulator.Fail("DUMP", 1236, "please try later...")
		emulator.Fail("DUMP", 1236, "please try later...")
		proxy.Cut()
		r.finish(daemon)
		r.mentions(daemon.Output(), "please try later")
		emulator.Purge()
		r.stops("gap", "millrace recopy")
		r.succeeds("recopy")
		r.replicate("INSERT INTO t VALUES (1)")
	})
}

func TestPolarDBXSkipsTTLDeletesOnRequest(t *testing.T) {
	forEachBinlog(t, func(t *testing.T, options polardbx.Options) {
		r, source := polarRig(t, options)
		source.emulated(t)
		r.replicate("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3), (4)")
		r.replicate("DELETE /* TTL */ FROM t WHERE id = 1")
		r.from["skip_ttl_deletes"] = "true"
		r.exec("DELETE /* TTL */ FROM t WHERE id = 2", "DELETE FROM t WHERE id = 3")
		r.catchUp()
		r.want("SELECT id FROM $db.t ORDER BY id", "2", "4")
	})
}

func TestPolarDBXKeylessTables(t *testing.T) {
	t.Parallel()
	r, _ := polarRig(t, polardbx.Options{HiddenKey: true})
	r.exec("CREATE TABLE t (a INT, b INT)", "INSERT INTO t VALUES (1, 1), (1, 1)")
	r.fails(r.start("check"), 1, "$db.t", "add a primary key")
	r.replicate()
	r.replicate("INSERT INTO t VALUES (2, NULL)", "UPDATE t SET b = 5 WHERE a = 1 LIMIT 1")

	stop := r.meanwhile(func(int) string { return "INSERT INTO t VALUES (3, 3)" })
	r.succeeds("recopy", "$db.t")
	r.stops("$db.t", "nothing writes to it")
	stop()
	r.replicate()
}

func TestPolarDBXChecks(t *testing.T) {
	t.Parallel()
	r, source := polarRig(t, polardbx.Options{})
	emulator := source.emulated(t)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r.succeeds("check")

	r.from["type"] = "mysql"
	r.fails(r.start("check"), 1, "is PolarDB-X", "set source.type to polardbx")
	r.from["type"], r.from["stream_group"] = "polardbx", "group1"
	r.fails(r.start("check"), 1, "multi stream is not support", "remove source.stream_group")
	delete(r.from, "stream_group")

	r.exec("CREATE USER $db IDENTIFIED BY '"+testenv.Password+"'", "GRANT INSERT ON $db.* TO $db")
	emulator.Admit(t, r.db, testenv.Password)
	r.from["user"] = "$db"
	r.fails(r.start("check"), 1, "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO '$db'", "GRANT SELECT ON `$db`.`t` TO '$db'")
	r.from["user"] = testenv.User

	emulator.Fail("SCAN", 4614, "[17a3][10.0.0.1:8527][db]ERR-CODE: [PXC-4614][ERR_EXECUTE_ON_MYSQL] XResult stream fetch result timeout")
	r.stops("SET GLOBAL socket_timeout")
	emulator.Fail("SCAN", 5008, "[17a3][10.0.0.1:8527][db]ERR-CODE: [PXC-5008][ERR_TRANS_TERMINATED] Current transaction was killed or timeout")
	r.mentions(r.start("run", "--until-caught-up").Succeed(t).Output(), "SET GLOBAL max_trx_duration")

	r.exec("SET ENABLE_FOREIGN_KEY = true", "CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE)")
	r.stops("$db.child has a foreign key with an action")
}
