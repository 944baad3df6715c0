package kafka

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/test/testenv"
)

func TestFromAnUnknownTopicToATable(t *testing.T) {
	r := start(t, "iceberg", "", "", "")
	r.produce(0, `{"id":1,"ts":1798761600000,"user":{"mail":"ann@example.com"}}`, `{"id":2,"ts":1798761601000,"user":{"mail":"bob@example.com"}}`)
	must(0, os.Remove(r.file))
	r.contains(r.millrace("init", "--source", "kafka://"+r.brokers+"/"+topic, "--sink", r.path("lake")).Succeed(t).Stderr(), "user_mail looks like an e-mail address")
	r.refused("exists", "init", "--source", "kafka://"+r.brokers+"/"+topic)
	r.edit(`# - mask: {field: user_mail, method: sha256, salt: "${SALT}"}`, "- mask: {field: user_mail, method: stars, before: '@'}\n  - filter: id != 2")
	r.edit("analytics.shop_events", "db.events")
	r.produce(0, `{"id":"x"}`)

	r.contains(r.output("sample", "--limit", "1"), topic+"/0:0", "(hidden)")
	r.contains(r.output("sample", "--reveal", "--from", "1h", "--format", "json"), "bob@example.com", `"offset":2`)
	if got := r.output("sample", "--from", time.Now().Add(time.Hour).Format(time.RFC3339)); got != "" {
		t.Errorf("the future holds %s", got)
	}
	r.contains(r.output("simulate"), "»***@example.com", "(filtered out)", "CREATE TABLE db.events", "__value__.user.mail", "dirty: "+topic+" at "+topic+"/0:2", "does not fit the type long")
	if _, err := os.Stat(r.path("lake")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a simulation made the warehouse: %v", err)
	}
	r.refused("itself writes", "simulate", "--into", r.path("lake"))
	for range 2 {
		r.contains(r.output("simulate", "--into", r.path("sandbox")), "1 row written")
	}
	if got := testenv.PyIcebergTables(t, nil, r.path("sandbox/db/events"))[0].Rows; len(got) != 1 {
		t.Errorf("the sandbox holds %v", got)
	}
	r.edit("# dirty:", "dirty:")
	r.catchUp()
	r.expect("1|2027-01-01 00:00:00.000000|***@example.com")
}

const secret = "13800138000"

func TestASecretIsFoundNowhere(t *testing.T) {
	inEachSink(t, func(t *testing.T, sink string) {
		r := start(t, sink, "group: g", `transforms:
  - parse_json: {new_keys: fail, fields: {id: long, phone: {path: user.phone, type: string}, at: date}}
  - filter: id < 100 || int(phone) * 9223372036854775807 > 0
  - assign: {set: {copy: upper(phone)}}
  - mask: {field: phone, method: sha256, salt: pepper}
  - assign: {drop: copy}`, "primary_key: id")
		user := `"user":{"phone":"` + secret + `"}`
		r.produce(0, `{"id":1,`+user+`}`)
		r.produce(0, `{"id":2,`+user, `{"id":"`+secret+`x",`+user+`}`, `{"id":3,"at":"`+secret+`",`+user+`}`, `{"id":100,`+user+`}`, `{"id":4,"`+secret+`":1}`,
			`"`+secret+`"`, `{"id":5,`+user+",\"\xff\":1}", `{`+user+`,"id":`+strings.Repeat("[", 20_000), secret+"\t")
		seen := r.output("sample", "-v") + r.output("simulate", "-v") + r.output("simulate", "--format", "json") + r.output("check")
		if r.mirrored() != 0 {
			t.Error("a preview moved the group")
		}
		seen += r.refused("cannot be processed", "run", "-v", "--until-caught-up") + r.output("status")
		r.edit("sink:", "dirty: {limit: 2, to: ./dirty}\nsink:")
		seen += r.stops("the limit") + r.output("status")
		r.edit("limit: 2", "limit: 99")
		seen += r.catchUp("-v") + r.output("dirty list") + r.output("dirty list", "--format", "json") + r.refused("9 records could not", "dirty replay", "-v")
		r.expect(fmt.Sprintf("1|%x|-", sha256.Sum256([]byte("pepper"+secret))))
		r.contains(r.output("sample", "--reveal"), secret)

		for _, mistake := range [][3]string{
			{"field: phone", "field: phoen", "no field"}, {"- mask:", "- tables: other\n    mask:", "matches no table"},
			{"new_keys: fail", "new_keys: fail, keep: true", "holds the JSON"},
		} {
			r.edit(mistake[0], mistake[1])
			seen += r.stops(mistake[2]) + r.refused(mistake[2], "simulate") + r.output("sample")
			r.edit(mistake[1], mistake[0])
		}
		if r.server != nil {
			seen += fmt.Sprint(r.server.Query(t, "SELECT * FROM "+r.db+"._millrace_state"))
		}
		_ = filepath.WalkDir(r.path("lake"), func(path string, _ fs.DirEntry, _ error) error {
			text, _ := os.ReadFile(path) // a folder has none
			seen += string(text)
			return nil
		})
		if at := strings.Index(seen, secret); at >= 0 {
			t.Errorf("the secret shows: %s", seen[max(at-300, 0):at+len(secret)])
		}
	})
}

func TestToolsOnADatabase(t *testing.T) {
	r := start(t, "mysql", "", "", "")
	from, sandbox, since := r.server.Database(t), r.server.Database(t), time.Now().Add(-time.Second).Format(time.RFC3339)
	r.server.Exec(t, "CREATE TABLE "+from+".events (id INT PRIMARY KEY, phone VARCHAR(11), age TEXT)",
		"INSERT INTO "+from+".events VALUES (1, '"+secret+"', '1'), (2, '"+secret+"', 'x')", "UPDATE "+from+".events SET age = '2' WHERE id = 1")
	must(0, os.WriteFile(r.file, fmt.Appendf(nil, `name: people
source: {type: mysql, %[1]s, tables: %[2]s.*}
transforms:
  - {tables: %[2]s.events, mask: {field: phone, method: md5, salt: a}}
  - assign: {set: {age: {expr: age, type: int}}}
routes: {from: %[2]s.*, to: %[3]s.*}
dirty: {limit: 1, to: ./dirty}
sink: {type: mysql, %[1]s, state_schema: %[3]s}
`, r.account(), from, r.db), 0o600))
	rows, events, simulated := r.output("sample", "--table", from+".events"), r.output("sample", "--from", since), r.output("simulate", "--into", sandbox)
	r.contains(rows, "copy", "(hidden)")
	r.contains(events, "insert", "update")
	r.contains(simulated, "`phone` varchar(32)", "1 dirty", "1 row written")
	if got := r.server.Value(t, "SELECT age FROM "+sandbox+".events"); got != "2" {
		t.Errorf("the sandbox holds %s", got)
	}
	seen := rows + events + simulated + r.catchUp()
	r.edit("type: int", "type: string")
	r.output("dirty replay")
	r.catchUp()
	const masked = "MD5('a" + secret + "')"
	digest := r.server.Value(t, "SELECT "+masked)
	r.expect("1|"+digest+"|2", "2|"+digest+"|x")

	// A mask follows no renamed column or table, so the pipeline must stop.
	for _, rename := range [][2]string{
		{"ALTER TABLE %s.events RENAME COLUMN phone TO tel", "ALTER TABLE %s.events RENAME COLUMN tel TO phone"},
		{"RENAME TABLE %s.events TO %[1]s.other", "RENAME TABLE %s.other TO %[1]s.events"},
	} {
		r.server.Exec(t, fmt.Sprintf(rename[0], from), fmt.Sprintf(rename[1], from))
		seen += r.stops("RENAME")
		r.output("recopy")
		r.catchUp()
	}
	if r.expect("1|"+digest+"|2", "2|"+digest+"|x"); strings.Contains(seen, secret) {
		t.Errorf("the secret shows:\n%s", seen)
	}
}
