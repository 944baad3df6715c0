package ddl_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"millrace/ddl"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
)

func polarDBX() (*dialect.Dialect, *ddl.History) {
	d := &dialect.Dialect{Traits: dialect.TraitsOf(mysqlconn.PolarDBX), Flavor: dialect.MySQL, Version: 50629,
		Collations: dialect.NewCollations([]dialect.Collation{{ID: 45, Name: "utf8mb4_general_ci", Charset: "utf8mb4", Default: true, MaxBytes: 4}})}
	history := ddl.NewHistory(d)
	history.PutDatabase("shop", "utf8mb4_general_ci")
	return d, history
}

func TestWrappedStatements(t *testing.T) {
	d, history := polarDBX()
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
		s := ddl.Statement{Text: []byte(header + "\n# POLARX_TSO=1\n" + c.mysql), Database: "shop"}
		var effect ddl.Effect
		err := s.Unwrap()
		if err == nil && ddl.Classify(d, s).Verb != ddl.Other {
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

func TestShardingIsCarriedWithoutPlacement(t *testing.T) {
	for native, want := range map[string]string{
		"dbpartition by hash(`k`) tbpartition by MM(at) tbpartitions 12":                                                 "dbpartition by hash(`k`) tbpartition by MM(`at`) tbpartitions 12",
		"SINGLE LOCALITY = 'dn=dn-0'":                                                                                    "SINGLE",
		"BROADCAST WITH TABLEGROUP = broadcast_tg IMPLICIT":                                                              "BROADCAST",
		"PARTITION BY KEY(`k`, at)\nPARTITIONS 8 WITH TABLEGROUP = tg1 IMPLICIT":                                         "PARTITION BY KEY (`k`, `at`) PARTITIONS 8",
		"PARTITION BY HASH(k, at) PARTITIONS 8\n/* tablegroup = `tg1` */":                                                "PARTITION BY HASH (`k`, `at`) PARTITIONS 8",
		"PARTITION BY CO_HASH(k, at) PARTITIONS 4 TABLEGROUP = tg1":                                                      "PARTITION BY CO_HASH(`k`, `at`) PARTITIONS 4",
		"TTL = TTL_DEFINITION(TTL_ENABLE = 'ON', TTL_EXPR = `at` EXPIRE AFTER 3 MONTH) PARTITION BY KEY(k) PARTITIONS 2": "PARTITION BY KEY (`k`) PARTITIONS 2",
		"PARTITION BY KEY(k) PARTITIONS 2 LOCAL PARTITION BY RANGE (at) INTERVAL 1 MONTH EXPIRE AFTER 6":                 "PARTITION BY KEY (`k`) PARTITIONS 2",
	} {
		d, history := polarDBX()
		effect, err := history.Apply(ddl.Statement{Database: "shop", Text: []byte("CREATE TABLE t (k INT PRIMARY KEY, at DATE, LOCAL KEY l USING BTREE (at)) " +
			"ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 DEFAULT COLLATE = utf8mb4_general_ci " + native)})
		if err != nil || len(effect.Changes) != 1 {
			t.Errorf("%s: %+v, %v", native, effect, err)
			continue
		}
		sql, err := render.CreateTable(d, effect.Changes[0].After)
		if got := sql[strings.LastIndex(sql, "\n")+1:]; err != nil || strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(want, " ", "") {
			t.Errorf("%s: got %s, %v", native, got, err)
		}
	}
}

func TestGlobalIndexesChangeOneByOne(t *testing.T) {
	d, history := polarDBX()
	var effect ddl.Effect
	for _, text := range []string{
		"CREATE TABLE t (k INT PRIMARY KEY, a INT, GLOBAL INDEX old (a) PARTITION BY KEY(a) PARTITIONS 2) PARTITION BY KEY(k) PARTITIONS 2",
		"ALTER TABLE t DROP INDEX old, ADD b INT, ADD UNIQUE GLOBAL INDEX by_b (b) COVERING (a) PARTITION BY KEY(b) WITH TABLEGROUP = tg2 IMPLICIT",
	} {
		var err error
		if effect, err = history.Apply(ddl.Statement{Database: "shop", Text: []byte(text)}); err != nil || len(effect.Changes) != 1 {
			t.Fatalf("%s: %+v, %v", text, effect, err)
		}
	}
	got, err := render.AlterTable(d, effect.Changes[0].Before, effect.Changes[0].After)
	if want := []string{
		"ALTER TABLE `shop`.`t` DROP INDEX `old`",
		"ALTER TABLE `shop`.`t` ADD COLUMN `b` int(11) NULL",
		"ALTER TABLE `shop`.`t` ADD UNIQUE GLOBAL INDEX `by_b` (`b`) COVERING(`a`) PARTITION BY KEY(`b`)",
	}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}
