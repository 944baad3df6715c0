package replication

import (
	"strings"
	"testing"
)

// A scenario must leave the target equal to the source after each of its phases.
// The first phase arrives by copy. Each later one is a backlog in the binlog,
// so its early events are read when the source's schema has already moved on.
type scenario struct {
	name   string
	traits traits
	phases []string
}

func runScenarios(t *testing.T, scenarios []scenario) {
	forEach(t, []pair{mysql84, mariaDB}, func(t *testing.T, p pair) {
		for _, s := range scenarios {
			if s.traits.allow(p) {
				t.Run(s.name, func(t *testing.T) {
					t.Parallel()
					servers := p
					if s.traits&mixesEngines != 0 && p == mysql84 {
						servers = mysql80
					}
					r := servers.rig(t)
					for _, phase := range s.phases {
						// A blank line ends a batch, for statements that change how the next are read.
						r.replicate(strings.Split(phase, "\n\n")...)
					}
				})
			}
		}
	})
}

const (
	plainTable = "CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)"
	family     = `CREATE TABLE parent (id INT PRIMARY KEY, name VARCHAR(9) UNIQUE);
		CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE a_grandchild (id INT PRIMARY KEY, c INT, FOREIGN KEY (c) REFERENCES child (id) ON DELETE SET NULL);
		INSERT INTO parent VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO child VALUES (10, 1), (11, 1), (20, 2), (30, 3);
		INSERT INTO a_grandchild VALUES (100, 10), (200, 20)`
)

func TestRowChanges(t *testing.T) {
	runScenarios(t, []scenario{
		{"id 0 in an AUTO_INCREMENT column", 0, []string{
			laxMode + "; CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY); CREATE TABLE u LIKE t; INSERT INTO t VALUES (0), (5)",
			"INSERT INTO u VALUES (0), (1)"}},
		{"generated and invisible columns", 0, []string{
			`CREATE TABLE t (id INT INVISIBLE DEFAULT 0 PRIMARY KEY, a INT, g INT AS (a + 1) VIRTUAL, s INT AS (a * 2) STORED, h INT INVISIBLE, KEY (g));
			INSERT INTO t (id, a, h) VALUES (1, 4, 7)`,
			"UPDATE t SET a = 5; INSERT INTO t (id, a, h) VALUES (2, NULL, 8)"}},
		{"functional index", onlyMySQL, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a INT, KEY i ((a + 1))); INSERT INTO t VALUES (1, 1)",
			"INSERT INTO t VALUES (2, 2); ALTER TABLE t ADD b INT; UPDATE t SET b = 3"}},
		{"generated invisible primary key", onlyMySQL, []string{
			"SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (1)",
			"CREATE TABLE u (a INT); INSERT INTO u VALUES (1), (1); DELETE FROM t LIMIT 1"}},
		{"unique key on a long column", onlyMariaDB, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a TEXT UNIQUE); INSERT INTO t VALUES (1, 'a')",
			"INSERT INTO t VALUES (2, 'b'); UPDATE t SET a = 'c' WHERE id = 1"}},
		{"ON UPDATE CURRENT_TIMESTAMP is not run again", 0, []string{
			`CREATE TABLE t (id INT PRIMARY KEY, a INT, at TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6));
			INSERT INTO t (id, a) VALUES (1, 1), (2, 2)`,
			"UPDATE t SET a = 3, at = at WHERE id = 1; UPDATE t SET a = 4 WHERE id = 2"}},
		{"partial JSON updates", onlyMySQL, []string{
			`CREATE TABLE t (id INT PRIMARY KEY, j JSON, k JSON, n INT);
			INSERT INTO t VALUES (1, JSON_OBJECT('a', 1, 'b', JSON_ARRAY(1, 2, 3), 'c d', 'x', 'pad', REPEAT('p', 500)), '[1]', 0)`,
			`SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_SET(j, '$.a', 2), n = 9;
			UPDATE t SET j = JSON_REMOVE(JSON_REPLACE(j, '$.b[0]', 7, '$."c d"', 'y'), '$.b[1]'), k = '[2]';
			UPDATE t SET j = JSON_SET(JSON_REMOVE(j, '$.a'), '$.b[1]', 8)`}},
		{"compressed transactions", onlyMySQL, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a TEXT)",
			"SET binlog_transaction_compression = ON; INSERT INTO t VALUES (1, REPEAT('q', 9000))",
			"BEGIN; INSERT INTO t VALUES (2, REPEAT('r', 9000)); UPDATE t SET a = 'short' WHERE id = 1; COMMIT"}},
		{"savepoints", mixesEngines, []string{
			plainTable + "; CREATE TABLE m (id INT) ENGINE = MyISAM",
			`BEGIN; INSERT INTO t VALUES (4, 4); SAVEPOINT s; INSERT INTO t VALUES (5, 5); ROLLBACK TO s; INSERT INTO t VALUES (6, 6); COMMIT;
			BEGIN; DELETE FROM t; ROLLBACK`,
			// After a write that cannot be undone, the server logs the undone rows too.
			`BEGIN; INSERT INTO t VALUES (7, 7); SAVEPOINT s; INSERT INTO t VALUES (8, 8); INSERT INTO m VALUES (1);
			ROLLBACK TO s; INSERT INTO t VALUES (9, 9); COMMIT`}},
		{"tables without transactions", mixesEngines, []string{
			plainTable + "; CREATE TABLE m (id INT PRIMARY KEY, a INT) ENGINE = MyISAM; INSERT INTO m VALUES (1, 1)",
			"BEGIN; INSERT INTO t VALUES (4, 4); INSERT INTO m VALUES (2, 2); ROLLBACK; UPDATE m SET a = 3"}},
		{"a unique value moves from row to row", 0, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO t VALUES (5000, 7)",
			strings.Repeat("SELECT id INTO @id FROM t; DELETE FROM t; INSERT INTO t VALUES (@id * 7919 % 10007, 7);", 1000) + "DO 0"}},
		{"unique values swap", 0, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, u VARCHAR(9) UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)",
			"UPDATE t SET u = 'x' WHERE id = 1; UPDATE t SET u = 'A' WHERE id = 2; UPDATE t SET u = 'B' WHERE id = 1",
			"REPLACE INTO t VALUES (1, 'a'); INSERT INTO t VALUES (9, 'a') ON DUPLICATE KEY UPDATE u = NULL"}},
		{"keys change", 0, []string{
			plainTable,
			"UPDATE t SET id = id + 1 ORDER BY id DESC; UPDATE t SET id = 1 WHERE id = 4; UPDATE t SET id = 4 WHERE id = 2"}},
		{"keys that the collation holds equal", 0, []string{
			"CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, a INT); INSERT INTO t VALUES ('a', 1), ('e', 2), ('z', 3)",
			`UPDATE t SET k = 'A' WHERE k = 'a'; DELETE FROM t WHERE k = 'e'; INSERT INTO t VALUES ('é', 4);
			UPDATE t SET k = 'z ' WHERE k = 'z'; INSERT INTO t VALUES ('B', 5); DELETE FROM t WHERE k = 'b'; INSERT INTO t VALUES ('b', 6)`}},
		{"key on a prefix", 0, []string{
			"CREATE TABLE t (k TEXT, a INT, PRIMARY KEY (k(2))); INSERT INTO t VALUES ('abc', 1), ('xyz', 2)",
			"UPDATE t SET k = 'abd' WHERE a = 1; DELETE FROM t WHERE a = 2; INSERT INTO t VALUES ('xy', 3)"}},
		{"duplicate rows without a key", 0, []string{
			"CREATE TABLE t (a INT, b VARCHAR(9), u INT UNIQUE); INSERT INTO t (a, b) VALUES (1, 'x'), (1, 'x'), (1, 'x'), (1, 'X'), (1, 'x '), (NULL, NULL), (NULL, NULL)",
			`DELETE FROM t WHERE BINARY b = 'X'; UPDATE t SET a = 2 WHERE BINARY b = 'x' LIMIT 1; DELETE FROM t WHERE a IS NULL LIMIT 1;
			UPDATE t SET a = 3 WHERE BINARY b = 'x '; INSERT INTO t (a, b) VALUES (2, 'x')`}},
		{"cascades", 0, []string{
			family,
			"UPDATE parent SET name = 'renamed' WHERE id = 1",
			"UPDATE parent SET id = 9 WHERE id = 2; INSERT INTO parent VALUES (2, 'new'); INSERT INTO child VALUES (21, 2)",
			"INSERT INTO child VALUES (12, 1); DELETE FROM parent WHERE id = 1; INSERT INTO parent VALUES (1, 'back'); INSERT INTO child VALUES (11, 1)",
			"REPLACE INTO parent VALUES (9, 'replaced')"}},
		{"no cascade without foreign_key_checks", 0, []string{
			family,
			"SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 1; INSERT INTO child VALUES (99, 99); SET foreign_key_checks = 1; DELETE FROM parent WHERE id = 2"}},
		{"cascade within one table", 0, []string{
			`CREATE TABLE t (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE);
			INSERT INTO t VALUES (9, NULL), (5, 9), (3, 5), (1, 3), (7, NULL), (2, 7)`,
			"INSERT INTO t VALUES (0, 1); DELETE FROM t WHERE id = 5"}},
		{"triggers and views stay behind", 0, []string{
			plainTable + `; CREATE TABLE log (a INT); CREATE VIEW v AS SELECT * FROM t;
			CREATE TRIGGER logged AFTER INSERT ON t FOR EACH ROW INSERT INTO log VALUES (NEW.a)`,
			`INSERT INTO v VALUES (4, 4); CREATE TRIGGER doubled AFTER UPDATE ON t FOR EACH ROW INSERT INTO log VALUES (NEW.a);
			UPDATE t SET a = a + 1; RENAME TABLE v TO w; DROP VIEW w; DROP TRIGGER logged`}},
		{"names that need quotes", 0, []string{
			"CREATE TABLE `a b.c``d'表` (`select` INT PRIMARY KEY, `x``y?` INT, `%s\\` INT); INSERT INTO `a b.c``d'表` VALUES (1, 2, 3)",
			"ALTER TABLE `a b.c``d'表` ADD `;--` INT; UPDATE `a b.c``d'表` SET `;--` = 1; CREATE TABLE T (id INT); CREATE TABLE t (id INT); INSERT INTO T VALUES (1)"}},
	})
}

// onlineChange adds a column the way gh-ost and pt-online-schema-change do.
func onlineChange(shadow, old string) string {
	return strings.NewReplacer("shadow", shadow, "old", old).Replace(`CREATE TABLE shadow LIKE t; ALTER TABLE shadow ADD z INT;
		INSERT INTO shadow SELECT *, id * 7 FROM t; RENAME TABLE t TO old, shadow TO t; DROP TABLE old; UPDATE t SET z = 1 WHERE id = 1`)
}

func TestSchemaChanges(t *testing.T) {
	const partitioned = `CREATE TABLE t (id INT PRIMARY KEY, a INT) PARTITION BY RANGE (id)
		(PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (30));
		INSERT INTO t VALUES (1, 1), (11, 1), (21, 1)`
	runScenarios(t, []scenario{
		{"columns come, move and go", 0, []string{
			plainTable,
			`ALTER TABLE t ADD tier INT NOT NULL DEFAULT 3, ADD z CHAR(3) FIRST; INSERT INTO t VALUES ('z', 4, 4, 4);
			ALTER TABLE t CHANGE a b BIGINT UNSIGNED AFTER tier; INSERT INTO t VALUES ('y', 5, 5, 18446744073709551615);
			ALTER TABLE t DROP z, RENAME COLUMN tier TO b, RENAME COLUMN b TO tier; UPDATE t SET b = b + 1`}},
		{"ENUM labels change places", 0, []string{
			laxMode + "; CREATE TABLE t (id INT PRIMARY KEY, e ENUM('lo', 'hi'), s SET('r', 'w', 'x'))",
			"INSERT INTO t VALUES (1, 'hi', 'r,x'), (2, 'nope', ''); ALTER TABLE t MODIFY e ENUM('hi', 'lo'); INSERT INTO t VALUES (3, 'hi', 'w')"}},
		{"charsets change", 0, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b TEXT) CHARSET latin1; INSERT INTO t VALUES (1, 'é€', 'é')",
			`INSERT INTO t VALUES (2, 'ü', 'ü'); ALTER TABLE t CONVERT TO CHARSET utf8mb4; INSERT INTO t VALUES (3, '中', '😀');
			ALTER DATABASE $db CHARSET gbk; CREATE TABLE u (a VARCHAR(9)); INSERT INTO u VALUES ('中')`}},
		{"a lax session narrows a column", 0, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9)); INSERT INTO t VALUES (1, 1000, 'abcdef'), (2, NULL, NULL)",
			laxMode + "; ALTER TABLE t MODIFY a TINYINT NOT NULL, MODIFY b VARCHAR(2); INSERT INTO t VALUES (3, 3, 'c')"}},
		{"a conversion depends on the session's zone", 0, []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a DATETIME); INSERT INTO t VALUES (1, '2024-07-01 12:00:00')",
			"SET time_zone = SYSTEM; ALTER TABLE t MODIFY a TIMESTAMP NULL, ADD b TIMESTAMP NULL DEFAULT '2024-01-01 12:00:00'"}},
		{"volatile defaults", 0, []string{
			plainTable,
			"ALTER TABLE t ADD at DATETIME(6) DEFAULT NOW(6); INSERT INTO t (id) VALUES (4)",
			"ALTER TABLE t ADD u CHAR(36); ALTER TABLE t ALTER u SET DEFAULT (UUID()); INSERT INTO t (id) VALUES (5)"}},
		{"a volatile default fills old rows", onlyMariaDB, []string{plainTable, "ALTER TABLE t ADD u CHAR(36) DEFAULT (UUID())"}},
		{"a keyless table gains an AUTO_INCREMENT key", 0, []string{
			"CREATE TABLE t (a INT); INSERT INTO t VALUES (3), (1), (2), (1)",
			"DELETE FROM t WHERE a = 1 ORDER BY RAND(1) LIMIT 1; ALTER TABLE t ADD id SERIAL FIRST; UPDATE t SET a = 9 WHERE id = 2"}},
		{"keys and indexes change", 0, []string{
			plainTable,
			`ALTER TABLE t DROP PRIMARY KEY; INSERT INTO t VALUES (1, 11); UPDATE t SET a = 12 WHERE a = 11;
			ALTER TABLE t ADD PRIMARY KEY (a, id); UPDATE t SET id = 7 WHERE a = 12; CREATE UNIQUE INDEX u ON t (id);
			UPDATE t SET id = 8 WHERE id = 7; DROP INDEX u ON t; UPDATE t SET id = 1; ALTER TABLE t ADD KEY k (id), RENAME TO u`}},
		{"a foreign key comes and goes", 0, []string{
			plainTable + "; CREATE TABLE c (id INT PRIMARY KEY, p INT); INSERT INTO c VALUES (1, 1), (2, 2), (3, 3)",
			`ALTER TABLE c ADD CONSTRAINT f FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE; RENAME TABLE t TO u;
			DELETE FROM u WHERE id = 1; ALTER TABLE c DROP FOREIGN KEY f; DELETE FROM u WHERE id = 2`}},
		{"gh-ost", 0, []string{plainTable, onlineChange("_t_gho", "_t_del")}},
		{"pt-online-schema-change", 0, []string{plainTable, onlineChange("_t_new", "_t_old")}},
		{"an abandoned online change", 0, []string{plainTable,
			"CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho DROP a; INSERT INTO _t_gho VALUES (1); UPDATE t SET a = 0; DROP TABLE _t_gho"}},
		{"CREATE TABLE AS SELECT and LIKE", 0, []string{
			plainTable + "; CREATE DATABASE $db_other; CREATE TABLE $db_other.x (id INT PRIMARY KEY, b CHAR(2) CHARSET latin1 DEFAULT 'é')",
			"CREATE TABLE c AS SELECT 1 AS id; CREATE TABLE d LIKE $db_other.x; INSERT INTO d (id) VALUES (1); CREATE TABLE IF NOT EXISTS c (other INT)"}},
		{"tables swap, empty and return", 0, []string{
			plainTable + "; CREATE TABLE u LIKE t; INSERT INTO u VALUES (9, 9)",
			"RENAME TABLE t TO x, u TO t, x TO u; INSERT INTO t VALUES (1, 1)",
			"TRUNCATE t; INSERT INTO t VALUES (2, 2); DROP TABLE IF EXISTS u, missing; CREATE TABLE u (b TEXT); INSERT INTO u VALUES ('b')"}},
		{"renames into and out of the selection", 0, []string{
			plainTable + "; CREATE DATABASE $db_other; CREATE TABLE $db_other.x (id INT PRIMARY KEY); INSERT INTO $db_other.x VALUES (1), (2)",
			"RENAME TABLE $db_other.x TO x; INSERT INTO x VALUES (3)",
			"RENAME TABLE t TO $db_other.t; DELETE FROM $db_other.t WHERE id = 1; RENAME TABLE $db_other.t TO t; INSERT INTO t VALUES (4, 4)"}},
		{"the database is dropped and made again", 0, []string{
			plainTable,
			"DROP DATABASE $db; CREATE DATABASE $db CHARSET latin1; USE $db; CREATE TABLE u (a CHAR(1)); INSERT INTO u VALUES ('é')"}},
		{"partitions lose rows", 0, []string{
			partitioned,
			"ALTER TABLE t TRUNCATE PARTITION p0; INSERT INTO t VALUES (2, 2); ALTER TABLE t DROP PARTITION p1; INSERT INTO t VALUES (11, 2)",
			"ALTER TABLE t ADD PARTITION (PARTITION p3 VALUES LESS THAN MAXVALUE); UPDATE t SET id = 99 WHERE id = 2"}},
		{"a partition is exchanged", 0, []string{
			partitioned + "; CREATE TABLE u (id INT PRIMARY KEY, a INT); INSERT INTO u VALUES (5, 5)",
			"ALTER TABLE t EXCHANGE PARTITION p0 WITH TABLE u; UPDATE t SET a = 6; UPDATE u SET a = 7"}},
		{"comments and modes", 0, []string{
			plainTable,
			"# POLARX_ORIGIN_SQL=ALTER TABLE t ADD z INT\n# POLARX_TSO=1\nALTER TABLE t ADD z INT\n\n" +
				"ALTER TABLE t ADD b INT /*!99999 , ADD c INT */ /*M!100100 , ADD d INT */ /*T! , ADD e INT */\n\n" +
				"SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,REAL_AS_FLOAT'\n\n" +
				`ALTER TABLE "t" ADD "f" CHAR(3) DEFAULT 'a\', ADD g REAL; UPDATE t SET z = 1, g = 0.1`}},
		{"a statement in GBK", 0, []string{
			plainTable,
			"SET NAMES gbk\n\nALTER TABLE t ADD `\xd6\xd0` ENUM('\xbf\x5c', 'b') DEFAULT '\xbf\x5c'; INSERT INTO t (id) VALUES (4)"}},
		{"statements that change no table of ours", 0, []string{
			plainTable,
			`CREATE DATABASE $db_other; CREATE TABLE $db_other.t (g POINT NOT NULL, SPATIAL KEY (g)); ALTER TABLE $db_other.t ADD b INT;
			CREATE PROCEDURE p() DROP TABLE t; CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO TRUNCATE t;
			CREATE USER $db; GRANT SELECT ON t TO $db; DROP USER $db; ANALYZE TABLE t; OPTIMIZE TABLE t; FLUSH TABLES t;
			CREATE TEMPORARY TABLE t (b INT); INSERT INTO t VALUES (1); DROP TABLE t; DROP DATABASE $db_other; UPDATE t SET a = 0`}},
		{"MariaDB's own syntax", onlyMariaDB, []string{
			plainTable,
			`ALTER ONLINE TABLE t NOWAIT ADD COLUMN IF NOT EXISTS a INT, ADD COLUMN IF NOT EXISTS b UUID; CREATE SEQUENCE $db.s; DO NEXTVAL(s); DROP SEQUENCE s;
			SET STATEMENT max_statement_time = 60 FOR ALTER TABLE t ADD c INT AS (a + 1) PERSISTENT; UPDATE t SET a = 1;
			CREATE TABLE u (a INT); CREATE OR REPLACE TABLE u (b INET6); INSERT INTO u VALUES ('::1')`,
			"ALTER IGNORE TABLE t ADD UNIQUE (a); INSERT INTO t (id, a) VALUES (2, 2)"}},
	})
}
