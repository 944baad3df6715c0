package replication

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"millrace/test/testenv"
)

func TestKillsUnderSysbench(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		const tables, rows, kills = 2, 50_000, 20
		r := p.ownRig(t)
		sysbench := func(args ...string) *testenv.Process {
			shape := []string{fmt.Sprint("--tables=", tables), fmt.Sprint("--table-size=", rows)}
			return testenv.Start(t, r.source.Sysbench(t, r.db, append(shape, args...)...))
		}
		sysbench("prepare").Succeed(t)
		load := sysbench("--threads=4", "--rate=300", "--time=0", "run")
		copied := func() (n int) {
			for i := 1; i <= tables; i++ {
				if count, err := testenv.Query(r.target.DB, fmt.Sprintf("SELECT COUNT(*) FROM %s.sbtest%d", r.db, i)); err == nil {
					n += number(t, count[0][0])
				}
			}
			return n
		}

		duringCopy := 0
		for i := range kills {
			daemon := r.start("run")
			r.until(daemon, "SELECT 1 FROM information_schema.tables WHERE table_schema = '$db'")
			// Short lives come first, or the copy would be over before the first kill.
			time.Sleep(rand.N(time.Duration(i+1) * 40 * time.Millisecond))
			r.crash(daemon)
			if duringCopy == i && copied() < tables*rows {
				duringCopy++
			}
		}
		t.Logf("%d of %d kills came during the copy", duringCopy, kills)
		if duringCopy == 0 || load.Exited() {
			t.Fatalf("the kills missed the copy or the load:\n%s", load.Output())
		}
		load.Kill()
		testenv.Eventually(t, patience, func() error {
			return r.source.DB.QueryRow("SELECT 1 FROM information_schema.processlist WHERE db = ? HAVING COUNT(*) = 1", r.db).Scan(new(int))
		})
		r.catchUp()
		r.equalChecksums()
	})
}

func TestKillsDuringSchemaChanges(t *testing.T) {
	forEach(t, []pair{mysql84, mariaDB}, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.replicate(plainTable, "CREATE TABLE u LIKE t; CREATE TABLE made_0 (a INT)")
		// Repeating or missing any of these leaves a trace.
		const rounds = 12
		for i := 1; i <= rounds; i++ {
			r.exec(fmt.Sprintf(`RENAME TABLE t TO x, u TO t, x TO u; INSERT INTO t (id) VALUES (100 + %d);
				ALTER TABLE t ADD c%[1]d INT DEFAULT %[1]d; ALTER TABLE u ADD c%[1]d INT DEFAULT 0;
				ALTER TABLE t CHANGE a c%[1]d INT, CHANGE c%[1]d a INT; CREATE TABLE made_%[1]d AS SELECT a FROM t`, i))
		}
		for i := 1; i <= rounds; i++ {
			daemon := r.start("run")
			r.until(daemon, fmt.Sprintf("SELECT 1 FROM information_schema.tables WHERE table_schema = '$db' AND table_name = 'made_%d'", i))
			time.Sleep(rand.N(20 * time.Millisecond))
			r.crash(daemon)
		}
		r.replicate()
	})
}

func TestAFrozenProcessStaysOutAfterATakeover(t *testing.T) {
	forEach(t, []pair{mysql84, mariaDB}, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.exec(plainTable, "CREATE TABLE keyless (n INT)")
		owner := r.stream()
		stop := r.meanwhile(func(round int) string {
			return fmt.Sprintf("BEGIN; INSERT INTO keyless VALUES (%d); UPDATE t SET a = a + 1; COMMIT", round)
		})
		for range 3 {
			time.Sleep(rand.N(100 * time.Millisecond))
			frozen := owner
			frozen.Signal(syscall.SIGSTOP)
			owner = r.stream()
			frozen.Signal(syscall.SIGCONT)
			r.fails(frozen, 1)
		}
		stop()
		r.finish(owner)
	})
}

func TestTransfersNeverShowAWrongTotal(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.replicate(`CREATE TABLE current (id INT PRIMARY KEY, balance INT); CREATE TABLE savings LIKE current;
			INSERT INTO current SELECT i, 100 FROM ` + series(50) + "; INSERT INTO savings SELECT * FROM current")
		transfer := func(int) string {
			return fmt.Sprintf(`BEGIN; UPDATE current SET balance = balance - %d WHERE id = %d;
				UPDATE savings SET balance = balance + %[1]d WHERE id = %[3]d; COMMIT`, 1+rand.N(9), 1+rand.N(50), 1+rand.N(50))
		}
		daemon := r.stream()
		stops := []func(){r.meanwhile(transfer), r.meanwhile(transfer), r.meanwhile(transfer)}
		for range 3 {
			states := map[string]bool{}
			for deadline := time.Now().Add(patience); len(states) < 50; time.Sleep(time.Millisecond) {
				sums := r.target.Query(t, r.expand("SELECT (SELECT SUM(balance) FROM $db.current), (SELECT SUM(balance) FROM $db.savings)"))[0]
				if total := number(t, sums[0]) + number(t, sums[1]); total != 10_000 {
					t.Fatalf("the target shows a total of %d", total)
				}
				if r.running(daemon); time.Now().After(deadline) {
					t.Fatalf("the target went through only %d states", len(states))
				}
				states[sums[0]] = true
			}
			r.crash(daemon)
			daemon = r.start("run")
		}
		for _, stop := range stops {
			stop()
		}
		r.finish(daemon)
	})
}
