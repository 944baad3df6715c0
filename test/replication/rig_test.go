// Package replication tests MySQL-to-MySQL pipelines from the outside: real
// servers, the real binary, and no code in common with the product.
package replication

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// patience bounds every wait, so that a hang fails its own test.
var patience = 90 * time.Second

// A pair names the kinds of two servers.
type pair struct {
	source, target *testenv.Tool
	noGTID         bool
}

var (
	mysql84        = pair{source: testenv.MySQL84, target: testenv.MySQL84}
	mysql80        = pair{source: testenv.MySQL80, target: testenv.MySQL84, noGTID: true}
	mariaDB        = pair{source: testenv.MariaDB, target: testenv.MariaDB}
	mysqlToMariaDB = pair{source: testenv.MySQL84, target: testenv.MariaDB}
	mariaDBToMySQL = pair{source: testenv.MariaDB, target: testenv.MySQL80}

	// eachSource has one pair for each way to tell a position.
	eachSource = []pair{mysql84, mysql80, mariaDB}
	eachPair   = []pair{mysql84, mysql80, mariaDB, mysqlToMariaDB, mariaDBToMySQL}
)

func (p pair) String() string {
	name := fmt.Sprint(p.source, "_to_", p.target)
	if p.noGTID {
		name += "_no_GTID"
	}
	return name
}

// awkwardMode changes how SQL is read and how values are shown and accepted.
// The shared servers have it, and zones of their own, as their defaults.
const awkwardMode = "--sql-mode=ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"

func (p pair) sharedSource(t *testing.T) *testenv.MySQL {
	return testenv.SharedMySQL(t, "source", testenv.MySQLOptions{
		Tool: p.source, NoGTID: p.noGTID, Zone: "Europe/Berlin", Flags: []string{awkwardMode}})
}

func (p pair) sharedTarget(t *testing.T) *testenv.MySQL {
	return testenv.SharedMySQL(t, "target", testenv.MySQLOptions{
		Tool: p.target, Zone: "America/St_Johns", Flags: []string{awkwardMode}})
}

// ownSource is for tests that would disturb the others on a shared server.
func (p pair) ownSource(t *testing.T, flags ...string) *testenv.MySQL {
	return testenv.StartMySQL(t, testenv.MySQLOptions{Tool: p.source, NoGTID: p.noGTID, Flags: flags})
}

// rig returns a rig on the shared servers.
func (p pair) rig(t *testing.T) *rig { return newRig(t, p.sharedSource(t), p.sharedTarget(t)) }

// ownRig returns a rig with a source of its own.
func (p pair) ownRig(t *testing.T, flags ...string) *rig {
	return newRig(t, p.ownSource(t, flags...), p.sharedTarget(t))
}

// forEach runs test for each pair, in parallel.
func forEach(t *testing.T, pairs []pair, test func(*testing.T, pair)) {
	t.Parallel()
	for _, p := range pairs {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// A rig is one pipeline with a database of its own. In all the SQL, settings
// and arguments that it is given, $db stands for that database's name.
type rig struct {
	t              *testing.T
	source, target *testenv.MySQL
	db             string
	session        *sql.Conn // on the source

	// The pipeline file is written from these before every command.
	from, to settings // the keys under source and sink
	rules    string   // further top-level keys
	dir      string

	beats int
}

// settings map keys to YAML values.
type settings map[string]string

func newRig(t *testing.T, source, target *testenv.MySQL) *rig {
	r := &rig{t: t, source: source, target: target, db: source.Database(t), dir: t.TempDir()}
	r.session = source.Session(t, r.db)
	login := func(s *testenv.MySQL) settings {
		return settings{"type": "mysql", "address": s.Address, "user": testenv.User, "password": testenv.Password}
	}
	r.from, r.to = login(source), login(target)
	r.from["tables"] = `["$db.*"]`
	return r
}

func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "$db", r.db) }

// exec runs statements in the rig's session on the source.
func (r *rig) exec(statements ...string) {
	r.t.Helper()
	for _, statement := range statements {
		testenv.Exec(r.t, r.session, r.expand(statement))
	}
}

// tamper runs statements on the target.
func (r *rig) tamper(statements string) {
	r.t.Helper()
	r.target.Exec(r.t, r.expand(statements))
}

// series is a derived table whose column i counts from 1 to n.
func series(n int) string {
	const digit = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, tables := "1", []string{}
	for place := 1; place == 1 || place < n; place *= 10 {
		sum += fmt.Sprintf(" + %d * d%[1]d.d", place)
		tables = append(tables, fmt.Sprintf("%s d%d", digit, place))
	}
	return fmt.Sprintf("(SELECT %s i FROM %s HAVING i <= %d) series", sum, strings.Join(tables, ", "), n)
}

func (s settings) String() string {
	var lines []string
	for key, value := range s {
		lines = append(lines, "  "+key+": "+value+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// start starts a command, such as "position show", on the pipeline file.
func (r *rig) start(command string, args ...string) *testenv.Process {
	r.t.Helper()
	// A new file each time, since an earlier process may still be reading its own.
	file, err := os.CreateTemp(r.dir, "*.yaml")
	r.must(err)
	defer file.Close()
	_, err = file.WriteString(r.expand(fmt.Sprintf("name: $db\nsource:\n%s%s\nsink:\n%s", r.from, r.rules, r.to)))
	r.must(err)
	words := append(strings.Fields(command), file.Name())
	for _, arg := range args {
		words = append(words, r.expand(arg))
	}
	cmd := testenv.Millrace(r.t, words...)
	cmd.Env = append(cmd.Env, "TZ=Asia/Shanghai")
	p := testenv.Start(r.t, cmd)
	p.Timeout = patience
	return p
}

// succeeds runs a command that must succeed, and returns its standard output.
func (r *rig) succeeds(command string, args ...string) string {
	r.t.Helper()
	return r.start(command, args...).Succeed(r.t).Stdout()
}

func (r *rig) catchUp(flags ...string) {
	r.t.Helper()
	r.succeeds("run", append(flags, "--until-caught-up")...)
}

// replicate runs statements on the source, catches up, and requires an equal target.
func (r *rig) replicate(statements ...string) {
	r.t.Helper()
	r.exec(statements...)
	r.catchUp()
	r.equal()
}

// stops requires a run to fail with a remedy and with the given words.
func (r *rig) stops(words ...string) {
	r.t.Helper()
	r.fails(r.start("run", "--until-caught-up"), 1, append(words, "\n  fix: ")...)
}

// fails requires a process to exit with status, having printed the words.
func (r *rig) fails(p *testenv.Process, status int, words ...string) {
	r.t.Helper()
	if got := p.Wait(r.t); got != status {
		r.t.Fatalf("exit status %d, want %d:\n%s", got, status, p.Output())
	}
	r.mentions(p.Output(), words...)
}

// mentions requires text to hold each word, in any case.
func (r *rig) mentions(text string, words ...string) {
	r.t.Helper()
	for _, word := range words {
		if word = r.expand(word); !strings.Contains(strings.ToLower(text), strings.ToLower(word)) {
			r.t.Errorf("no mention of %q in:\n%s", word, text)
		}
	}
}

// want requires a query on the target to give rows such as "1|a", in that order.
func (r *rig) want(query string, rows ...string) {
	r.t.Helper()
	var got []string
	for _, row := range r.target.Query(r.t, r.expand(query)) {
		got = append(got, strings.Join(row, "|"))
	}
	if !slices.Equal(got, rows) {
		r.t.Fatalf("%s\n got %q\nwant %q", r.expand(query), got, rows)
	}
}

// await waits until a running pipeline has applied all that the source has
// committed, by passing a heartbeat through it.
func (r *rig) await(daemon *testenv.Process) {
	r.t.Helper()
	if r.beats++; r.beats == 1 {
		r.exec("CREATE TABLE $db.heartbeat (id INT PRIMARY KEY, n INT)")
	}
	r.exec(fmt.Sprintf("REPLACE INTO $db.heartbeat VALUES (1, %d)", r.beats))
	r.until(daemon, fmt.Sprint("SELECT 1 FROM $db.heartbeat WHERE n = ", r.beats))
}

// until waits for a query on the target to find a row, while the daemon runs.
func (r *rig) until(daemon *testenv.Process, query string) {
	r.t.Helper()
	testenv.Eventually(r.t, patience, func() error {
		r.running(daemon)
		if err := r.target.DB.QueryRow(r.expand(query)).Scan(new(string)); err != nil {
			return fmt.Errorf("%s: %w\n%s", r.expand(query), err, daemon.Output())
		}
		return nil
	})
}

func (r *rig) running(daemon *testenv.Process) {
	r.t.Helper()
	if daemon.Exited() {
		r.t.Fatalf("the pipeline stopped with status %d:\n%s", daemon.Wait(r.t), daemon.Output())
	}
}

// stream starts the daemon and waits until it has caught up.
func (r *rig) stream() *testenv.Process {
	r.t.Helper()
	daemon := r.start("run")
	r.await(daemon)
	return daemon
}

// crash kills a daemon, which must still be running.
func (r *rig) crash(daemon *testenv.Process) {
	r.t.Helper()
	r.running(daemon)
	daemon.Kill()
}

// finish lets a daemon catch up, stops it, and requires an equal target.
func (r *rig) finish(daemon *testenv.Process) {
	r.t.Helper()
	r.await(daemon)
	daemon.Signal(syscall.SIGTERM)
	daemon.Succeed(r.t)
	r.replicate() // The heartbeat may have overtaken a copy.
}

// meanwhile runs the statements that work gives, round after round, in a session
// of its own on the source. The returned function stops it.
func (r *rig) meanwhile(work func(round int) string) (stop func()) {
	session := r.source.Session(r.t, r.db)
	stopping, result := make(chan struct{}), make(chan error, 1)
	go func() {
		for round := 1; ; round++ {
			select {
			case <-stopping:
				result <- nil
				return
			case <-time.After(2 * time.Millisecond):
			}
			if _, err := session.ExecContext(r.t.Context(), r.expand(work(round))); err != nil {
				result <- err
				return
			}
		}
	}()
	return func() {
		r.t.Helper()
		close(stopping)
		r.must(<-result)
	}
}

// head returns the end of a server's binlog.
func head(t *testing.T, s *testenv.MySQL) (file string, offset int) {
	t.Helper()
	logs := s.Query(t, "SHOW BINARY LOGS")
	last := logs[len(logs)-1]
	return last[0], number(t, last[1])
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// setting reads a number from the environment.
func setting(t *testing.T, name string, otherwise int) int {
	return number(t, cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
