package replication

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestVerifyNamesAndRepairsDifferences(t *testing.T) {
	forEach(t, eachPair, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.replicate(`CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), f FLOAT); CREATE TABLE keyless (a INT);
			INSERT INTO keyless VALUES (1), (1), (2); INSERT INTO t SELECT 700000 + i, 'a', 1.0000001 FROM ` + series(5000))
		r.succeeds("verify")
		r.tamper(`DELETE FROM $db.t WHERE id = 700001; UPDATE $db.t SET a = 'A' WHERE id = 702000; UPDATE $db.t SET a = NULL WHERE id = 703000;
			UPDATE $db.t SET f = 1.0000002 WHERE id = 704000; INSERT INTO $db.t (id) VALUES (999999); INSERT INTO $db.keyless VALUES (2), (2)`)
		verify := r.start("verify")
		r.fails(verify, 1)
		r.mentions(verify.Stdout(), "700001", "702000", "703000", "704000", "999999", "keyless")
		if strings.Contains(verify.Stdout(), "702001") {
			t.Errorf("an equal row is named:\n%s", verify.Stdout())
		}
		r.succeeds("verify", "--repair")
		r.equal()
		r.succeeds("verify")
	})
}

func TestVerifyRaisesNoFalseAlarmUnderWrites(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t SELECT i, 0 FROM " + series(5000))
		r.catchUp()
		daemon := r.stream()
		stop := r.meanwhile(func(round int) string {
			return fmt.Sprintf("UPDATE t SET a = a + 1 WHERE id IN (1, %d); DELETE FROM t WHERE id = %d; INSERT INTO t VALUES (%d, 0)",
				10+rand.N(5000), 10+rand.N(5000), 5000+round)
		})
		for range 3 {
			r.succeeds("verify")
		}
		r.tamper("DELETE FROM $db.t WHERE id = 2")
		r.fails(r.start("verify"), 1)
		r.succeeds("verify", "--repair")
		stop()
		r.finish(daemon)
	})
}

func TestVerifyAndShowGoThroughProcessorsAndRoutes(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.rules = maskPhones + "\n" + `routes: [{from: "$db.*", to: "$db_copy.*"}]`
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, phone VARCHAR(20)); INSERT INTO t VALUES (41, '15550001')")
	r.catchUp()
	r.succeeds("verify")
	r.tamper("UPDATE $db_copy.t SET phone = 'wrong'")
	verify := r.start("verify")
	r.fails(verify, 1, "41")
	repair := r.start("verify", "--repair").Succeed(t)
	if output := verify.Output() + repair.Output(); strings.Contains(output, "15550001") {
		t.Errorf("a masked value is shown:\n%s", output)
	}
	shown := r.succeeds("show", "$db_copy.t", "--format", "json")
	if canonicalJSON(strings.TrimSpace(shown)) != canonicalJSON(`{"id": 41, "phone": "1******1"}`) {
		t.Errorf("show prints %s", shown)
	}
}

func TestRecopy(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		const damage = "DELETE FROM $db.t WHERE id = 1; UPDATE $db.t SET a = 0; INSERT INTO $db.t VALUES (9, 9)"
		r := p.rig(t)
		r.replicate(plainTable, "CREATE TABLE keyless AS SELECT a FROM t", family)
		r.tamper(damage + "; INSERT INTO $db.keyless VALUES (10); UPDATE $db.parent SET name = 'x' WHERE id = 1")
		r.succeeds("recopy", "$db.t", "$db.keyless", "$db.parent")
		r.replicate()

		daemon := r.stream()
		r.tamper(damage)
		r.succeeds("recopy", "$db.t")
		r.until(daemon, "SELECT 1 FROM $db.t HAVING SUM(a) = 60 AND COUNT(*) = 3")
		r.finish(daemon)

		if typo := r.start("recopy", "$db.missing"); typo.Wait(t) == 0 {
			t.Error("recopy accepts a table that the pipeline does not have")
		}
	})
}

func TestSkipDDLPassesOneFailedRule(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.rules = "ddl: {truncate_table: fail}"
		r.replicate(plainTable)
		r.exec("INSERT INTO t VALUES (4, 40); TRUNCATE t; INSERT INTO t VALUES (5, 50); TRUNCATE t; INSERT INTO t VALUES (6, 60)")
		for _, last := range []string{"4", "5"} {
			r.stops("$db.t", "skip-ddl")
			r.want("SELECT MIN(id), MAX(id) FROM $db.t", "1|"+last)
			r.succeeds("skip-ddl")
		}
		r.catchUp()
		r.want("SELECT COUNT(*) FROM $db.t", "6")
		r.mentions(r.succeeds("status"), "$db.t", "truncate", "skip")
	})
}

func TestAnEditedFileIsNoticed(t *testing.T) {
	t.Parallel()
	for flag, rows := range map[string][]string{
		"--recopy":        {"1|1**4", "2|5**8"},
		"--accept-change": {"1|1234", "2|5**8"},
	} {
		t.Run(flag, func(t *testing.T) {
			r := mysql84.rig(t)
			r.replicate("CREATE TABLE t (id INT PRIMARY KEY, phone VARCHAR(9)); INSERT INTO t VALUES (1, '1234')")
			r.rules = "# Only a comment."
			r.replicate()
			r.rules = maskPhones
			r.exec("INSERT INTO t VALUES (2, '5678')")
			r.stops("$db.t", "--recopy", "--accept-change")
			r.want(allOfT, "1|1234")
			r.catchUp(flag)
			r.catchUp()
			r.want(allOfT, rows...)
		})
	}
}

// A table that also holds other rows cannot be built anew, so a copy writes over it.
func TestARecopyOverRowsThatMustStay(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.rules = "routes: [{from: $db.t_*, to: $db.t}]\ndml: [{tables: [$db.soft], soft_delete: true}]"
	r.exec(`CREATE TABLE t_0 (id INT PRIMARY KEY, a INT); CREATE TABLE t_1 LIKE t_0; CREATE TABLE soft LIKE t_0;
		INSERT INTO t_0 VALUES (1, 1), (2, 2); INSERT INTO t_1 VALUES (1, 11); INSERT INTO soft VALUES (1, 1), (2, 2), (3, 3)`)
	r.catchUp()
	r.exec("DELETE FROM soft WHERE id = 1; SET sql_log_bin = 0; DELETE FROM t_0 WHERE id = 1; UPDATE t_0 SET a = 0; DELETE FROM soft WHERE id = 2; SET sql_log_bin = 1")
	r.catchUp()
	r.fails(r.start("verify"), 1, "extra", "changed")
	r.succeeds("verify", "--repair")
	r.want(allOfT, "1|11", "2|0")
	r.want("SELECT * FROM $db.soft ORDER BY id", "1|1|1", "2|2|1", "3|3|0")
}

func TestVerifyWaitsOutCascades(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.exec(family + "; INSERT INTO parent SELECT 100 + i, i FROM " + series(9000) + "; INSERT INTO child SELECT id, id FROM parent WHERE id > 100")
	r.exec("INSERT INTO a_grandchild SELECT 1000 + id, id FROM child")
	r.catchUp()
	daemon := r.stream()
	stop := r.meanwhile(func(round int) string { return fmt.Sprint("DELETE FROM parent WHERE id = ", 100+round) })
	r.succeeds("verify")
	r.tamper("DELETE FROM $db.a_grandchild WHERE id = 200")
	r.fails(r.start("verify"), 1, "differs in 1 row", "id=200")
	r.succeeds("verify", "--repair")
	stop()
	r.finish(daemon)
}
