package replication

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/test/polardbx"
	"millrace/test/testenv"
)

// TestClustersUnderKills runs the random workload from PolarDB-X into each dialect.
func TestClustersUnderKills(t *testing.T) {
	t.Parallel()
	cases := []struct {
		streams int
		sink    string
	}{{0, "mysql"}, {3, "mysql"}, {0, "polardbx"}, {2, "drds"}, {0, "gbase8a"}}
	first := setting(t, "MILLRACE_TEST_SEED", 0)
	for seed := first; seed < first+setting(t, "MILLRACE_TEST_SEEDS", len(cases)); seed++ {
		c := cases[seed%len(cases)]
		t.Run(fmt.Sprintf("seed %d with %d streams to %s", seed, c.streams, c.sink), func(t *testing.T) {
			t.Parallel()
			r, _, _ := clusterRig(t, "polardbx", "auto", c.sink, polardbx.Options{Streams: c.streams, HiddenKey: seed%2 == 0})
			killAtRandom(r, seed)
			if c.sink != "gbase8a" {
				r.succeeds("verify")
			}
		})
	}
}

// gbaseTypes are the types whose values read the same after GBase 8a's mapping.
func gbaseTypes(types []columnType) []columnType {
	return slices.DeleteFunc(types, func(c columnType) bool {
		name, _, _ := strings.Cut(strings.Fields(c.sql)[0], "(")
		return strings.Contains(c.sql, "CHARSET") || strings.Contains(c.sql, "CHARACTER") || strings.Contains(c.sql, "ZEROFILL") ||
			!slices.Contains(strings.Fields("TINYINT SMALLINT MEDIUMINT INT BIGINT DECIMAL CHAR VARCHAR TEXT VARBINARY BLOB DATE TIME"), name)
	})
}

func killAtRandom(r *rig, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	types, keyedOnly := typesFor(mysql84), r.to["type"] == "gbase8a"
	if keyedOnly {
		types = gbaseTypes(types)
	}
	var history []string
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("the source ran:\n%s", strings.Join(history, "\n"))
		}
	})
	refused := 0
	w := &workload{Rand: random, types: types, run: func(statement string) bool {
		if keyedOnly && strings.Contains(statement, " (n INT") && !strings.Contains(statement, "PRIMARY KEY") {
			return false
		}
		_, err := r.session.ExecContext(r.t.Context(), statement)
		if history = append(history, fmt.Sprintf("%.600s; -- %v", statement, err)); err != nil {
			refused++
		}
		return err == nil
	}}
	proxies := []*testenv.Proxy{testenv.StartProxy(r.t, r.source.Address), testenv.StartProxy(r.t, r.target.Address)}
	r.from["address"], r.to["address"] = proxies[0].Address, proxies[1].Address
	w.run(laxMode)
	w.begin()
	daemon := r.start("run")
	for round := range 6 {
		if round%2 == 1 {
			r.await(daemon)
		}
		for range 15 {
			w.step()
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		if round == 3 {
			pick(random, proxies...).Cut()
			continue
		}
		r.crash(daemon)
		daemon = r.start("run")
	}
	r.await(daemon)
	r.crash(daemon)
	r.sameRows()
	if refused > len(history)/3 {
		r.t.Errorf("the source refused %d of %d statements, so the seed proves little", refused, len(history))
	}
}

func TestShardedSinks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ sink, mode, clause, shown string }{
		{"polardbx", "auto", "PARTITION BY KEY(%s) PARTITIONS 3", "PARTITION BY KEY (`k`) PARTITIONS 3"},
		{"polardbx", "drds", "DBPARTITION BY HASH(%s)", "DBPARTITION BY HASH"},
		{"drds", "drds", "DBPARTITION BY HASH(%s)", "DBPARTITION BY HASH"},
	} {
		t.Run(c.sink+" "+c.mode, func(t *testing.T) {
			t.Parallel()
			r, _, target := clusterRig(t, "polardbx", c.mode, c.sink, polardbx.Options{})
			r.sameRows(shardedTable("copied", c.clause))
			r.sameRows(shardedTable("logged", c.clause))
			for _, table := range []string{"copied", "logged"} {
				r.mentions(r.targetDefinition(table), "GLOBAL INDEX `by_v`", c.shown)
			}
			if c.mode == "auto" {
				r.sameRows(rangedTable, "INSERT INTO ranged VALUES (5)", "ALTER TABLE ranged ADD PARTITION (PARTITION p3 VALUES LESS THAN (40))", "INSERT INTO ranged VALUES (35)")
				r.mentions(r.targetDefinition("ranged"), "p3")
				r.sameRows("ALTER TABLE ranged DROP PARTITION p0")
			}

			r.sameRows("INSERT INTO copied (v) VALUES (1)", "RENAME TABLE copied TO swap, logged TO copied, swap TO logged")
			frozen := r.stream()
			frozen.Signal(syscall.SIGSTOP) // its successor must end its session

			// The source logs a plain update, and the target splits by the column that changes.
			r.tamper("CREATE TABLE $db.moved (id INT NOT NULL, region INT NOT NULL, body LONGBLOB, PRIMARY KEY (id)) " + fmt.Sprintf(c.clause, "region"))
			r.sameRows("CREATE TABLE moved (id INT PRIMARY KEY, region INT NOT NULL, body LONGBLOB)", "INSERT INTO moved SELECT i, i, NULL FROM "+series(20))
			r.sameRows("UPDATE moved SET region = region + 1 WHERE id > 0")

			emulator := target.emulated(t)
			emulator.Fail("^INSERT INTO .*moved", 3009, "[17a3][10.0.0.1:8527][db]ERR-CODE: [TDDL-5012][ERR_TRANS_PREEMPTED_BY_DDL] preempted")
			emulator.Fail("^INSERT INTO .*moved", 4614, "[17a3][10.0.0.1:8527][db]ERR-CODE: [PXC-4614][ERR_EXECUTE_ON_MYSQL] Lock wait timeout exceeded; try restarting transaction")
			emulator.Fail("^COMMIT", 5006, "commit failed")
			size := 9
			if c.sink == "drds" {
				size = 9_000_000 // more than a packet, once it is quoted
			}
			r.sameRows(fmt.Sprintf("UPDATE moved SET body = REPEAT('''', %d) WHERE id = 1", size))
			if emulator.Pending() > 0 {
				t.Error("not every failure was met")
			}
			emulator.Fail("^INSERT INTO .*moved", 9309, "[17a3][10.0.0.1:8527][db]ERR-CODE: [PXC-9309][ERR_PARTITION_NO_FOUND] no partition")
			r.exec("INSERT INTO moved VALUES (99, 99, NULL)")
			r.stops("9309")
		})
	}
}

func TestGBaseSinkReplaysWithoutDuplicates(t *testing.T) {
	t.Parallel()
	r, _, target := clusterRig(t, "polardbx", "auto", "gbase8a", polardbx.Options{})
	emulator := target.emulated(t)
	r.sameRows("CREATE TABLE keyed (id INT, name VARCHAR(5) COLLATE utf8mb4_0900_bin, v BIGINT UNSIGNED, PRIMARY KEY (id, name))", "CREATE TABLE appended (v INT)",
		"INSERT INTO keyed VALUES (-2147483648, 'a', 18446744073709551615), (1, 'a', 1), (1, 'a ', 2)")

	// The rows are stored, and their checkpoint is not.
	r.exec("BEGIN", "INSERT INTO appended VALUES (1), (1)", "INSERT INTO keyed VALUES (2, 'b', 2)", "UPDATE keyed SET id = 3 WHERE v = 1", "COMMIT")
	r.to["commit_every"] = "1h"
	emulator.Fail("^INSERT INTO .*journal.*sink/commits", 1114, "The table is full")
	r.stops("1114")
	r.want("SELECT COUNT(*) FROM $db.appended", "2")
	r.sameRows()

	r.exec("ALTER TABLE keyed ADD j JSON, ADD e ENUM('x', 'y') NOT NULL DEFAULT 'y', ADD b BIT(9), ADD at TIMESTAMP(3) NULL, ADD f FLOAT, ADD l CHAR(2) CHARSET latin1",
		`UPDATE keyed SET j = '{"a": 1}', b = 300, at = '2024-01-02 03:04:05.678', f = 0.5, l = 'é' WHERE id = 2`)
	r.catchUp()
	r.want("SELECT j, e, b, at, f, l FROM $db.keyed WHERE id = 2", `{"a": 1}|y|300|2024-01-02 03:04:05.678000|0.5|é`)
	r.succeeds("verify")

	r.exec("DELETE FROM appended WHERE v = 1 LIMIT 1")
	r.stops("$db.appended", "primary key")
}
