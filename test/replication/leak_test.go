package replication

import (
	"testing"
)

func TestADDLNeverTakesAMaskOff(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"the column is renamed":   "ALTER TABLE t RENAME COLUMN phone TO mobile",
		"two columns swap names":  "ALTER TABLE t RENAME COLUMN phone TO note, RENAME COLUMN note TO phone",
		"the table is renamed":    "RENAME TABLE t TO u; CREATE TABLE t LIKE u; UPDATE u SET id = id + 10",
		"renamed during a recopy": "ALTER TABLE t ADD at TIMESTAMP DEFAULT CURRENT_TIMESTAMP; RENAME TABLE t TO u; CREATE TABLE t LIKE u",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := mysql84.rig(t)
			r.rules = "transforms: [{tables: [$db.t], mask: {field: phone, method: stars}}]"
			r.exec("CREATE TABLE t (id INT PRIMARY KEY, phone VARCHAR(20), note VARCHAR(20)); INSERT INTO t VALUES (1, 'secret', '')")
			r.catchUp()
			r.exec(statement + "; UPDATE t SET id = id + 1")
			if run := r.start("run", "--until-caught-up"); run.Wait(t) == 0 {
				t.Errorf("the pipeline went on:\n%s", run.Output())
			}
			r.keepsSecret()
		})
	}
}

func TestACopysCursorHoldsNoMaskedKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, mysql84.sharedSource(t), mysql84.ownSource(t))
	r.rules = "transforms: [{mask: {field: email, method: sha256, salt: s}}]"
	r.exec("CREATE TABLE t (email VARCHAR(40) PRIMARY KEY); INSERT INTO t SELECT CONCAT('secret', i) FROM " + series(3000))
	r.tamper("SET GLOBAL log_output = 'TABLE', general_log = ON")
	r.catchUp()
	r.want("SELECT COUNT(*) FROM $db.t", "3000")
	r.want("SELECT COUNT(*) FROM mysql.general_log WHERE argument RLIKE CONCAT('sec', 'ret|7365', '63726574')", "0")
}

// keepsSecret requires that no text column of the target's database holds "secret".
func (r *rig) keepsSecret() {
	r.t.Helper()
	for _, column := range r.target.Query(r.t, r.expand("SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = '$db' AND data_type = 'varchar'")) {
		r.want("SELECT 1 FROM $db." + column[0] + " WHERE " + column[1] + " LIKE '%secret%'")
	}
}

func TestAGeneratedColumnNeverShowsAMaskedOne(t *testing.T) {
	t.Parallel()
	r := mysql84.rig(t)
	r.exec(`CREATE TABLE t (id INT PRIMARY KEY, phone VARCHAR(20), dial VARCHAR(30) AS (CONCAT('+', PHONE)), link VARCHAR(40) AS (CONCAT('tel:', dial)));
		INSERT INTO t (id, phone) VALUES (1, 'secret')`)
	const masks = "transforms: [{mask: {field: phone, method: stars}}, {mask: {field: dial, method: stars}}"
	r.rules = masks + "]"
	r.fails(r.start("run"), 2, "phone", "link", "fix: ")
	r.rules = masks + ", {assign: {drop: [link]}}]"
	r.catchUp()
	r.want(allOfT, "1|******|*******")
}
