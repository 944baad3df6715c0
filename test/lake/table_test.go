package lake

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/test/testenv"
)

func TestTypesAndPartitions(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.edit("{id: long}", `{b: boolean, i: int, l: long, f: float, d: double, n: "decimal(38,2)", m: "decimal(5,2)", w: "decimal(50,0)",
      s: string, y: bytes, day: date, dt: datetime, ts: timestamp, "j.son": json}`)
	f.edit("table:", "partition_by: [b, s, m, day, hour(ts), month(dt), 'bucket(4, n)', 'truncate(10, i)']\n  table:")
	f.produce(`{}`, `{"b":true,"i":-2147483640,"l":9007199254740993,"f":0.5,"d":0.1,"n":-123456789012345678901234567890123456.78,"m":-1.5,"w":1e45,
		"s":"../北 京","y":"aGk=","day":"1969-12-31","dt":"0001-01-01 00:00:00.000001","ts":"1969-12-31T23:59:59.5Z","j.son":[1]}`)
	f.catchUp()
	full := `{"b":true,"i":-2147483640,"l":9007199254740993,"f":0.5,"d":0.1,"n":"-123456789012345678901234567890123456.78","m":"-1.50","w":"1` + strings.Repeat("0", 45) +
		`","s":"../北 京","y":"b'hi'","day":"1969-12-31","dt":"0001-01-01 00:00:00.000001","ts":"1969-12-31 23:59:59.500000+00:00","j.son":"[1]"}`
	f.expect([]string{full, `{"b":null,"i":null,"l":null,"f":null,"d":null,"n":null,"m":null,"w":null,"s":null,"y":null,"day":null,"dt":null,"ts":null,"j.son":null}`})
	f.expect([]string{full}, "s = '../北 京' and m = -1.50 and n = -123456789012345678901234567890123456.78 and day = '1969-12-31' and i < 0 and ts < '1970-01-01T00:00:00+00:00'")
	shown := f.millrace("show", "db.events", "--format", "json").Succeed(t).Stdout()
	if !strings.Contains(shown, `"n":-123456789012345678901234567890123456.78,"m":-1.50`) || !strings.Contains(shown, `"day":"1969-12-31","dt":"0001-01-01 00:00:00.000001"`) {
		t.Errorf("show prints %s", shown)
	}
}

func TestManyPartitions(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.edit("commit_every: 20ms", "partition_by: 'bucket(300, id)'")
	f.produce(ids(0, 5000)...)
	f.catchUp()
	f.expect(ids(0, 5000))
	f.expect(ids(77, 78), "id = 77")
	f.catchUp()
	if files, snapshots := f.files("data/*"), f.files("metadata/snap-*"); files != 300 || snapshots != 1 {
		t.Errorf("got %d files and %d snapshots, want 300 and 1", files, snapshots)
	}
}

func TestEditedPipeline(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.produce(`{"id":1,"v":5}`)
	f.catchUp()
	f.edit("name: events", "name: renamed")
	f.refused(1, "--accept-change")
	f.catchUp("--accept-change")

	f.produce(`{"id":2,"v":6}`)
	f.edit("id: long", "id: long, v: long")
	f.refused(1, "--recopy")
	f.catchUp("--accept-change")
	f.expect([]string{`{"id":1,"v":null}`, `{"id":2,"v":6}`})

	f.edit("v: long", "v: string")
	f.edit("table:", "partition_by: v\n  table:")
	f.catchUp("--recopy")
	f.catchUp()
	f.expect([]string{`{"id":1,"v":"5"}`, `{"id":2,"v":"6"}`})

	f.produce(`{"id":2,"v":7}`)
	f.edit("table:", "primary_key: id\n  table:")
	f.refused(1, "--recopy")
	f.catchUp("--accept-change")
	f.catchUp()
	f.expect([]string{`{"id":1,"v":"5"}`, `{"id":2,"v":"7"}`})
}

func TestMistakesLoseNothing(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.produce(`{"id":0}`, `secret`, `{"id":1}`, "\xff", `{"id":2}`)
	for _, c := range []struct {
		right, wrong string
		status       int
		want         string
	}{
		{"${BROKER}", testenv.FreeAddress(t), 1, "check `brokers`"},
		{"topic: events", "topic: evnets", 1, `the topic "evnets" does not exist`},
		{"commit_every", "comit_every", 2, `did you mean "commit_every"`},
		{"commit_every: 20ms", "primary_key: idd", 2, `there is no field "idd"`},
		{"commit_every: 20ms", "partition_by: day(id)", 2, "does not apply"},
	} {
		f.edit(c.right, c.wrong)
		f.refused(c.status, c.want)
		f.edit(c.wrong, c.right)
	}
	if output := f.refused(1, "add a `dirty` section"); strings.Contains(output, "secret") {
		t.Errorf("the error shows the record:\n%s", output)
	}
	f.edit("sink:", "dirty: {limit: 1, to: ./dirty}\nsink:")
	f.refused(1, "raise `dirty.limit`")
	f.edit("limit: 1", "limit: 2")
	f.catchUp()
	f.expect(ids(0, 3))
	if kept, _ := filepath.Glob(filepath.Join(filepath.Dir(f.file), "dirty/events/*.json")); len(kept) != 2 {
		t.Errorf("set aside %v, want 2 records", kept)
	}
}

// The replies to the first commits of the table, and of its state table, are lost.
func TestCommitLandsButItsReplyIsLost(t *testing.T) {
	t.Parallel()
	f, minio := start(t), testenv.StartMinIO(t)
	target, _ := url.Parse(minio.Endpoint)
	var lost atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Request.Method == http.MethodPut && r.StatusCode == http.StatusOK && regexp.MustCompile(`v[1-4]\.metadata`).MatchString(r.Request.URL.Path) {
			r.StatusCode = http.StatusGatewayTimeout
			lost.Add(1)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	f.warehouse, f.env = "s3://"+minio.Bucket, minio.Env()
	f.edit("commit_every: 20ms", fmt.Sprintf("s3: {endpoint: %q}", server.URL))
	f.produce(ids(0, 100)...)
	f.catchUp()
	f.expect(ids(0, 100))
	if lost.Load() < 7 {
		t.Errorf("%d replies were lost, want 7", lost.Load())
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	demo := func() string {
		return testenv.Start(t, testenv.Millrace(t, "demo", "--dir", folder, "--for", "300ms")).Succeed(t).Stdout()
	}
	if rows := demo(); !strings.Contains(rows, "138****") || strings.Contains(rows, "@") {
		t.Errorf("the rows are not masked:\n%s", rows)
	}
	demo()
	edit(t, filepath.Join(folder, "pipeline.yaml"), `kind != "ping"`, "id < 10")
	demo()
	if rows := read(t, nil, filepath.Join(folder, "lake/analytics/events")); len(rows) != 10 {
		t.Errorf("the edited demo left %d rows, want 10", len(rows))
	}
}

// commitAsAnotherEngine adds a version whose metadata differs by one replacement.
func (f *fixture) commitAsAnotherEngine(old, replacement string) {
	path := func(version int) string {
		return fmt.Sprintf("%s/db/events/metadata/v%d.metadata.json", f.warehouse, version)
	}
	newest := 1
	for f.files(fmt.Sprintf("metadata/v%d.metadata.json", newest+1)) > 0 {
		newest++
	}
	text, err := os.ReadFile(path(newest))
	if err != nil || !strings.Contains(string(text), old) {
		f.Fatalf("the metadata has no %q: %v", old, err)
	}
	draft := testenv.WriteFile(f, "next.json", strings.Replace(string(text), old, replacement, 1))
	if err := os.Link(draft, path(newest+1)); err != nil {
		f.Fatal(err)
	}
}

func TestTableOfAnotherEngine(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.edit("id: long", "extra: string, id: long")
	f.catchUp()
	f.commitAsAnotherEngine(`"millrace.commit"`, `"other.state"`)
	f.commitAsAnotherEngine(`"millrace.created"`, `"other.created"`)
	if err := os.RemoveAll(f.warehouse + "/_millrace"); err != nil {
		t.Fatal(err)
	}
	f.edit("extra: string, id: long", "id: string")
	f.refused(1, `its column "id" is a long`)
	f.edit("id: string", "id: int")

	running := f.millrace("run")
	for n := 1; n <= 2; n++ {
		f.produce(ids(n, n+1)...)
		testenv.Eventually(t, time.Minute, func() error {
			if f.committed() < n {
				return errors.New(running.Output())
			}
			return nil
		})
		f.commitAsAnotherEngine(fmt.Sprintf(`"%s.state"`, []string{"other", "theirs"}[n-1]), `"theirs.state"`)
	}
	f.expect([]string{`{"extra":null,"id":1}`, `{"extra":null,"id":2}`})
}
