package replication

import (
	"fmt"
	"os"
	"testing"
	"time"

	"millrace/test/testenv"
)

// sized picks the full size of a test only on request.
func sized(small, full int) int {
	if os.Getenv("MILLRACE_TEST_FULL") != "" {
		return full
	}
	return small
}

var scalePatience = time.Duration(sized(1, 15)) * patience

func TestAHugeTransactionNeedsLittleMemory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name           string
		rows, rowBytes int
	}{
		{"small rows", sized(64<<10, 2<<20), 1 << 10},
		{"large rows", sized(64, 4400), 1 << 20}, // In full, the binlog file passes 4 GiB.
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, mysql80.ownSource(t), mysql80.ownSource(t))
			r.replicate("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, b LONGBLOB)")
			r.exec("BEGIN")
			const statements = 8
			for range statements {
				r.exec(fmt.Sprintf("INSERT INTO t (b) SELECT REPEAT(MD5(i), %d) FROM %s", c.rowBytes/32, series(c.rows/statements)))
			}
			r.exec("COMMIT; INSERT INTO t (b) VALUES ('after')")

			daemon := r.start("run")
			dirty := r.target.Session(t, r.db)
			testenv.Exec(t, dirty, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
			testenv.Eventually(t, scalePatience, func() error {
				r.running(daemon)
				return dirty.QueryRowContext(t.Context(), "SELECT 1 FROM t WHERE id > ? LIMIT 1", c.rows/4).Scan(new(int))
			})
			r.crash(daemon)
			r.want(fmt.Sprintf("SELECT COUNT(*) = 0 OR COUNT(*) >= %d FROM $db.t", c.rows), "1")

			again := r.start("run", "--until-caught-up")
			again.Timeout = scalePatience
			peak := max(daemon.PeakRSS(), again.Succeed(t).PeakRSS()) >> 20
			t.Logf("%d MiB in one transaction took %d MiB of memory", c.rows*c.rowBytes>>20, peak)
			if peak >= 400 {
				t.Errorf("peak memory %d MiB, want under 400", peak)
			}
			r.equalChecksums()
		})
	}
}

// The cost of a commit is taken as the bytes that it adds to the target's
// binlog, which unlike its time does not depend on the machine.
func TestACommitCostsNoMoreWithManyTables(t *testing.T) {
	t.Parallel()
	source, target := mysql84.ownSource(t), mysql84.ownSource(t)
	cost := func(tables int) int {
		r := newRig(t, source, target)
		for i := range tables {
			r.exec(fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, a INT); INSERT INTO t%[1]d VALUES (1, %[1]d)", i))
		}
		first := r.start("run", "--until-caught-up")
		first.Timeout = scalePatience
		first.Succeed(t)
		daemon := r.stream()
		const commits = 20
		_, before := head(t, target)
		for range commits {
			r.await(daemon)
		}
		_, after := head(t, target)
		for i := range tables {
			r.exec(fmt.Sprintf("UPDATE t%d SET a = a + 1", i))
		}
		r.finish(daemon)
		return (after - before) / commits
	}
	tables := sized(100, 2000)
	few, many := cost(2), cost(tables)
	t.Logf("a commit logs %d bytes with 2 tables and %d with %d", few, many, tables)
	if many > few*3/2 {
		t.Error("the cost grows with the tables")
	}
}
