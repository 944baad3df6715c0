package replication

import (
	"fmt"
	"testing"
)

// large fills t with more than one batch holds.
func large(from int) string {
	return fmt.Sprintf("INSERT INTO t SELECT %d + i, REPEAT('x', 20000) FROM %s", from, series(1000))
}

const textTable = "CREATE TABLE t (id INT PRIMARY KEY, a TEXT)"

func TestRareEvents(t *testing.T) {
	runScenarios(t, []scenario{
		{"a large transaction rolls back to a savepoint", mixesEngines, []string{
			textTable + "; CREATE TABLE log (id INT) ENGINE = MyISAM",
			"BEGIN; " + large(0) + "; SAVEPOINT s; " + large(1000) + "; INSERT INTO log VALUES (1); ROLLBACK TO s; INSERT INTO t VALUES (0, ''); COMMIT"}},
		{"an XA transaction larger than its cache", 0, []string{
			textTable, "XA START '$db'; " + large(0) + "; XA END '$db'; XA PREPARE '$db'; XA COMMIT '$db'",
			"XA START '$db'; " + large(1000) + "; XA END '$db'; XA COMMIT '$db' ONE PHASE"}},
		{"system versioning", onlyMariaDB, []string{
			`CREATE TABLE t (id INT PRIMARY KEY, a INT) WITH SYSTEM VERSIONING; INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); UPDATE t SET a = 0 WHERE id = 1`,
			"UPDATE t SET a = 9 WHERE id < 3; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 22); DELETE FROM t WHERE id = 3; DELETE HISTORY FROM t"}},
		{"compressed columns and long unique keys", onlyMariaDB, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a TEXT COMPRESSED, b VARCHAR(999) COMPRESSED, u TEXT, UNIQUE (u))",
			"INSERT INTO t VALUES (1, REPEAT('a', 5000), REPEAT('b', 900), 'x'), (2, 'short', '', 'y'); UPDATE t SET u = 'z' WHERE id = 1"}},
	})
}

func TestMariaDBsCompressedBinlog(t *testing.T) {
	t.Parallel()
	r := mariaDB.ownRig(t, "--log-bin-compress", "--log-bin-compress-min-len=10")
	r.replicate(textTable)
	r.replicate("INSERT INTO t VALUES (1, REPEAT('a', 500)), (2, 'b'); ALTER TABLE t ADD a_long_name INT DEFAULT 3; UPDATE t SET a = REPEAT('c', 400); DELETE FROM t WHERE id = 2")
}
