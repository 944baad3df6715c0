package replication

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// Cascades are in no event, and reach rows on both sides of a copy's cursor.
func TestCascadesDuringTheCopy(t *testing.T) {
	const rows = 20_000
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.rig(t)
		r.exec(`CREATE TABLE root (id INT PRIMARY KEY);
			CREATE TABLE middle (id INT PRIMARY KEY, r INT, FOREIGN KEY (r) REFERENCES root (id) ON DELETE CASCADE ON UPDATE CASCADE);
			CREATE TABLE leaf (id INT PRIMARY KEY, m INT, FOREIGN KEY (m) REFERENCES middle (id) ON DELETE SET NULL);
			CREATE TABLE joined (r INT, n INT, PRIMARY KEY (r, n), FOREIGN KEY (r) REFERENCES root (id) ON DELETE CASCADE ON UPDATE CASCADE);
			CREATE TABLE keyless (m INT, FOREIGN KEY (m) REFERENCES middle (id) ON DELETE CASCADE);
			CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
			SET foreign_key_checks = 0`)
		for table, values := range map[string]string{
			"root": "i", "middle": "i, 1 + i * 7 % N", "leaf": "i, 1 + i * 11 % N", "joined": "i, 1", "keyless": "1 + i * 13 % N",
			"tree": "i, IF(i > N - 2000, NULL, i + 2000)", // ten levels, whose roots are copied last
		} {
			r.exec(fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s, (SELECT %d N) size", table, values, series(rows), rows))
		}
		stop := r.meanwhile(func(round int) string {
			return fmt.Sprintf("DELETE FROM root WHERE id = %d; UPDATE root SET id = %d WHERE id = %d; DELETE FROM tree WHERE id = %d; DO SLEEP(0.01)",
				rand.N(rows), -round, rand.N(rows), rows-rand.N(4000))
		})
		daemon := r.start("run")
		time.Sleep(200*time.Millisecond + rand.N(500*time.Millisecond))
		r.crash(daemon)
		if p.noGTID { // Without a lock, only a quiet moment lets the last tables finish.
			daemon = r.start("run")
			time.Sleep(4 * time.Second)
			r.crash(daemon)
		} else {
			r.catchUp()
		}
		stop()
		r.replicate()
	})
}

func TestCascadesUnderRules(t *testing.T) {
	const change = "DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 7 WHERE id = 2"
	runRuleCases(t, []ruleCase{
		{"soft delete", "dml: [{tables: [$db.child], soft_delete: true}]", family, change, [][]string{
			{"SELECT * FROM $db.child ORDER BY id", "10|1|1", "11|1|1", "20|7|0", "30|3|0"},
			{"SELECT id FROM $db.a_grandchild WHERE c IS NULL", "100"}}},
		{"change log", "dml: [{tables: [$db.child], change_log: true}]", family + "; DROP TABLE a_grandchild", change, [][]string{
			{"SELECT _op, p FROM $db.child WHERE _op <> 'copy' ORDER BY _seq", "cascade_delete|1", "cascade_from|2", "cascade_to|7"}}},
		{"a hashed foreign key", `transforms: [{tables: [$db.note], mask: {field: author, method: sha256, salt: s}}]`,
			family + `; CREATE TABLE note (id INT PRIMARY KEY, author VARCHAR(9), FOREIGN KEY (author) REFERENCES parent (name) ON DELETE CASCADE ON UPDATE CASCADE);
			INSERT INTO note VALUES (1, 'a'), (2, 'b')`, change + "; UPDATE parent SET name = 'z' WHERE name = 'b'",
			[][]string{{"SELECT id, author = SHA2('sz', 256) FROM $db.note", "2|1"}}},
	})
}

func TestACascadeThatCannotBeFollowedIsRefused(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.exec(family)
	r.from["tables"] = `["$db.*", "!$db.child"]`
	r.fails(r.start("check"), 1, "$db.child", "$db.a_grandchild", "fix: ")
	r.from["tables"], r.rules = `["$db.*"]`, "transforms: [{tables: [$db.child], filter: id > 10}]"
	r.fails(r.start("check"), 1, "$db.child", "filter", "fix: ")
}
