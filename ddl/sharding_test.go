package ddl

import (
	"encoding/base64"
	"strings"
	"testing"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
)

func TestWrappedStatements(t *testing.T) {
	d := &dialect.Dialect{Traits: dialect.TraitsOf(mysqlconn.PolarDBX), Flavor: dialect.MySQL, Version: 50629,
		Collations: dialect.NewCollations([]dialect.Collation{{ID: 45, Name: "utf8mb4_general_ci", Charset: "utf8mb4", Default: true, MaxBytes: 4}})}
	history := NewHistory(d)
	history.PutDatabase("shop", "utf8mb4_general_ci")
	const ranges = "PARTITION BY RANGE (`k`) (PARTITION `p0` VALUES LESS THAN (10), PARTITION `p1` VALUES LESS THAN (20))"
	for _, c := range []struct {
		native, mysql string
		changes       int
		recopies      bool
		sharding      string
	}{
		{"CREATE TABLE t (k BIGINT AUTO_INCREMENT BY GROUP PRIMARY KEY)\nDBPARTITION BY HASH(k)", "CREATE TABLE t (k BIGINT AUTO_INCREMENT PRIMARY KEY)", 1, false, "DBPARTITION BY HASH(`k`)"},
		{"ALTER TABLE t ADD z INT", "ALTER TABLE t ADD z INT", 1, false, "DBPARTITION BY HASH(`k`)"},
		{"ALTER TABLE t ADD y INT, SOMETHING NEW", "ALTER TABLE t ADD y INT", 1, false, "DBPARTITION BY HASH(`k`)"},
		{"ALTER TABLE t ADD g INT AS (z + 1)", "ALTER TABLE t ADD g INT", 1, true, "DBPARTITION BY HASH(`k`)"},
		{"ALTER TABLE t " + ranges, "", 1, false, ranges},
		{"ALTER TABLE t SPLIT PARTITION p1", "", 0, false, ranges},
		{"CALL trigger_sync_point_trx()", "", 0, false, ranges},
		{"CREATE CLUSTERED COLUMNAR INDEX c ON t (z)", "", 0, false, ranges},
		{"ALTER TABLE t MODIFY PARTITION p1 DROP VALUES (3)", "", 1, true, ranges},
		{"ALTER TABLEGROUP tg1 TRUNCATE PARTITION p1", "", 1, true, ranges},
		{"ALTER TABLE t DROP PARTITION p0", "", 1, true, "PARTITION BY RANGE (`k`) (PARTITION `p1` VALUES LESS THAN (20))"},
	} {
		header := "# POLARX_ORIGIN_SQL=" + c.native
		if strings.Contains(c.native, "\n") {
			header = "# POLARX_ORIGIN_SQL_ENCODE=BASE64\n# POLARX_ORIGIN_SQL=" + base64.StdEncoding.EncodeToString([]byte(c.native))
		}
		s := Statement{Text: []byte(header + "\n# POLARX_TSO=1\n" + c.mysql), Database: "shop"}
		var effect Effect
		err := s.Unwrap()
		if err == nil && Classify(d, s).Verb != Other {
			effect, err = history.Apply(s)
		}
		if err != nil || len(effect.Unknown) > 0 || len(effect.Changes) != c.changes || c.changes > 0 && effect.Changes[0].Unrepeatable != c.recopies {
			t.Fatalf("%s: %+v, %v", c.native, effect, err)
		}
		table := history.Table(change.TableName{Database: "shop", Name: "t"}).SQL
		if squeeze := strings.NewReplacer(" ", "", "\n", "").Replace; squeeze(table.Sharding) != squeeze(c.sharding) || table.Partitioning != "" {
			t.Errorf("%s: split by %q, partitioned by %q", c.native, table.Sharding, table.Partitioning)
		}
	}
}
