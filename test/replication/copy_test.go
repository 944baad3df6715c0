package replication

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"millrace/test/testenv"
)

func TestCopyOfAnyKeyUnderWritesAndKills(t *testing.T) {
	const rows = 20_000
	const word = "CONCAT(ELT(1 + i % 6, 'a', 'B', 'c', 'D', 'é', 'Z'), i)"
	shapes := []struct{ name, columns, key string }{
		{"text", "k VARCHAR(20) PRIMARY KEY", word},
		{"composite", "j ENUM('z', 'a', 'm'), k VARCHAR(20) CHARSET latin1, PRIMARY KEY (j, k DESC)", "1 + i % 3, " + word},
		{"bytes", "k BINARY(16) PRIMARY KEY", "UNHEX(MD5(i))"},
		{"skewed", "k BIGINT UNSIGNED PRIMARY KEY", "IF(i % 100, i, 18446744073709551615 - i * 1000000000)"},
		{"keyless", "k INT", "i % 10"},
	}
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		for _, s := range shapes {
			r.exec(fmt.Sprintf("CREATE TABLE by_%s (%s, n INT, v INT, KEY (n)); INSERT INTO by_%[1]s SELECT %[3]s, i, 0 FROM %s",
				s.name, s.columns, s.key, series(rows)))
		}
		stop := r.meanwhile(func(round int) string {
			s := shapes[round%len(shapes)]
			return fmt.Sprintf(`UPDATE by_%s SET v = v + 1 WHERE n = %d; DELETE FROM by_%[1]s WHERE n = %[3]d;
				INSERT INTO by_%[1]s SELECT %[4]s, i, 0 FROM (SELECT %d i) one`, s.name, rand.N(rows), rand.N(rows), s.key, rows+round)
		})
		for range 4 {
			daemon := r.start("run")
			time.Sleep(100*time.Millisecond + rand.N(300*time.Millisecond))
			r.crash(daemon)
		}
		r.catchUp()
		stop()
		r.replicate()
	})
}

// A source that waits for a semi-synchronous replica has written the event, but
// does not show the row yet.
func TestCopyFindsARowWhoseEventCameBeforeItWasVisible(t *testing.T) {
	forEach(t, []pair{mysql84, mysql80}, func(t *testing.T, p pair) {
		r := p.ownRig(t, "--plugin-load-add=semisync_source.so")
		r.exec(plainTable, "SET GLOBAL rpl_semi_sync_source_timeout = 2000, GLOBAL rpl_semi_sync_source_enabled = ON")
		committed := make(chan error)
		go func() {
			_, err := r.session.ExecContext(t.Context(), "INSERT INTO t VALUES (4, 40)")
			committed <- err
		}()
		testenv.Eventually(t, patience, func() error {
			return r.source.DB.QueryRow("SELECT 1 FROM information_schema.processlist WHERE state LIKE '%semi-sync%'").Scan(new(int))
		})
		daemon := r.start("run")
		r.must(<-committed)
		r.finish(daemon)
	})
}

func TestATableAddedLaterIsCopied(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.from["tables"] = `["$db.*", "!$db.late*"]`
		r.exec(plainTable, "CREATE TABLE late LIKE t; INSERT INTO late SELECT * FROM t; CREATE TABLE late_keyless AS SELECT a FROM t")
		r.catchUp()
		r.want("SHOW TABLES FROM $db", "t")
		r.exec("INSERT INTO late_keyless VALUES (1); ALTER TABLE late ADD b INT; UPDATE late SET b = 1; DELETE FROM t WHERE id = 1")
		r.from["tables"] = `["$db.*"]`
		r.replicate()
		r.replicate("INSERT INTO late_keyless VALUES (1); DELETE FROM late WHERE id = 2")
	})
}

func TestATargetThatHoldsRows(t *testing.T) {
	t.Parallel()
	for existing, rows := range map[string][]string{
		"keep":     {"1|10", "2|20", "3|30", "9|9"},
		"truncate": {"1|10", "2|20", "3|30"},
	} {
		t.Run(existing, func(t *testing.T) {
			r := mysql84.rig(t)
			r.exec(plainTable)
			r.tamper("CREATE DATABASE $db; CREATE TABLE $db.t (id INT PRIMARY KEY, a INT); INSERT INTO $db.t VALUES (1, 0), (9, 9)")
			r.fails(r.start("check"), 1, "$db.t", "existing")
			r.stops("$db.t", "existing")
			r.want("SELECT * FROM $db.t ORDER BY id", "1|0", "9|9")
			r.to["existing"] = existing
			for range 2 {
				r.catchUp()
				r.want("SELECT * FROM $db.t ORDER BY id", rows...)
			}
		})
	}
}

func TestTheSourceAccountNeedsThreeRights(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.exec(family, "CREATE USER $db IDENTIFIED BY 'p#ss'; GRANT SELECT ON $db.* TO $db; GRANT REPLICATION CLIENT ON *.* TO $db")
		r.from["user"], r.from["password"] = "$db", `"p#ss"`
		r.fails(r.start("check"), 1, "REPLICATION SLAVE")
		r.exec("GRANT REPLICATION SLAVE ON *.* TO $db")
		r.succeeds("check")
		r.replicate()
		r.replicate("ALTER TABLE child ADD b INT; DELETE FROM parent WHERE id = 1")
		r.succeeds("verify")
	})
}

func TestATableThatIsTakenOutStaysAndIsCopiedWhenItReturns(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.replicate(plainTable, "CREATE TABLE u LIKE t")
	r.from["tables"] = `["$db.u"]`
	r.exec("DELETE FROM t WHERE id = 1")
	r.catchUp()
	r.want("SELECT COUNT(*) FROM $db.t", "3")
	r.mentions(r.succeeds("verify"), "no longer selected")
	r.from["tables"] = `["$db.*"]`
	r.replicate()
}

// A snapshot keeps DDL waiting, and writers wait behind the DDL.
func TestAKeylessCopyNeverHoldsADDLUpForGood(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.exec("CREATE TABLE t (a INT); INSERT INTO t SELECT i FROM " + series(100))
		stop := r.meanwhile(func(round int) string {
			return fmt.Sprintf("SET lock_wait_timeout = 30; ALTER TABLE t ALTER a SET DEFAULT %d; DO SLEEP(0.02)", round)
		})
		daemon := r.start("run")
		time.Sleep(3 * time.Second)
		stop()
		r.finish(daemon)
	})
}
