// Package kafka tests topics, processors and their tools through the binary.
// librdkafka produces the records, and MySQL and PyIceberg judge the result.
package kafka

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a cluster with the topic "shop.events", a sink, and a file between them.
type rig struct {
	*testing.T
	cluster *kfake.Cluster
	brokers string
	client  *kgo.Client
	file    string
	// server and db are set if the sink is MySQL.
	server *testenv.MySQL
	db     string
}

const topic = "shop.events"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start writes a pipeline with more keys for its source and sink, and other sections.
func start(t *testing.T, sink, sourceKeys, sections, sinkKeys string) *rig {
	testenv.Kcat.Need(t)
	t.Parallel()
	r := &rig{T: t}
	r.cluster = must(kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(6, topic), kfake.SeedTopics(2, "rejects"), kfake.GroupMinSessionTimeout(time.Second)))
	t.Cleanup(r.cluster.Close)
	r.brokers = r.cluster.ListenAddrs()[0]
	r.client = must(kgo.NewClient(kgo.SeedBrokers(r.brokers), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner())))
	t.Cleanup(r.client.Close)
	to := "type: iceberg, warehouse: ./lake, commit_every: 100ms, table: db.events"
	if sink != "iceberg" {
		r.server = testenv.SharedMySQL(t, sink, testenv.MySQLOptions{Tool: map[string]*testenv.Tool{"mysql": testenv.MySQL84, "mariadb": testenv.MariaDB}[sink]})
		r.db = r.server.Database(t)
		to = fmt.Sprintf("type: mysql, %s, state_schema: %s, table: %[2]s.events", r.account(), r.db)
	}
	r.file = testenv.WriteFile(t, "pipeline.yaml", fmt.Sprintf("name: events\nsource: {type: kafka, brokers: [%q], topic: %s, %s}\n%s\nsink: {%s, %s}\n",
		r.brokers, topic, sourceKeys, sections, to, sinkKeys))
	return r
}

func (r *rig) account() string {
	return fmt.Sprintf("address: %q, user: %s, password: %q", r.server.Address, testenv.User, testenv.Password)
}

func inEachSink(t *testing.T, test func(t *testing.T, sink string)) {
	t.Parallel()
	for _, sink := range []string{"iceberg", "mysql"} {
		t.Run(sink, func(t *testing.T) { test(t, sink) })
	}
}

func (r *rig) path(name string) string { return filepath.Join(filepath.Dir(r.file), name) }

func (r *rig) edit(old, replacement string) {
	r.Helper()
	text := string(must(os.ReadFile(r.file)))
	if !strings.Contains(text, old) {
		r.Fatalf("the file has no %q", old)
	}
	must(0, os.WriteFile(r.file, []byte(strings.Replace(text, old, replacement, 1)), 0o600))
}

// produce sends "value" or "key\tvalue" lines to a partition. "key\t" is a tombstone.
func (r *rig) produce(partition int, lines ...string) {
	r.Helper()
	r.produceWith(partition, nil, lines...)
}

func (r *rig) produceWith(partition int, flags []string, lines ...string) {
	r.Helper()
	input := testenv.WriteFile(r, "records", strings.Join(lines, "\n")+"\n")
	args := []string{"-P", "-b", r.brokers, "-t", topic, "-p", fmt.Sprint(partition), "-K", "\t", "-Z", "-l"}
	testenv.Kcat.Output(r, "kcat", append(append(args, flags...), input)...)
}

func (r *rig) request(request kmsg.Request) kmsg.Response {
	return must(r.client.Request(r.Context(), request))
}

// millrace starts a command, such as "dirty list", on the file.
func (r *rig) millrace(command string, flags ...string) *testenv.Process {
	return testenv.Start(r, testenv.Millrace(r, slices.Concat(strings.Fields(command), []string{r.file}, flags)...))
}

func (r *rig) output(command string, flags ...string) string {
	r.Helper()
	return r.millrace(command, flags...).Succeed(r).Stdout()
}

func (r *rig) catchUp(flags ...string) string {
	r.Helper()
	return r.millrace("run", append(flags, "--until-caught-up")...).Succeed(r).Output()
}

// refused expects a command to fail with a message and a fix, and returns its output.
func (r *rig) refused(want, command string, flags ...string) string {
	r.Helper()
	p := r.millrace(command, flags...)
	if status := p.Wait(r); status == 0 || !strings.Contains(p.Output(), want) || !strings.Contains(p.Output(), "fix:") {
		r.Fatalf("want an error with %q, got status %d:\n%s", want, status, p.Output())
	}
	return p.Output()
}

func (r *rig) stops(want string) string {
	r.Helper()
	return r.refused(want, "run", "--until-caught-up")
}

func (r *rig) contains(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// numbers names the columns whose digits are not text in hex, as PyIceberg's is.
var numbers = []string{"id", "n", "big", "next"}

// rows returns the target's rows, sorted, with | between cells.
func (r *rig) rows() (rows []string) {
	r.Helper()
	var cells [][]string
	if r.server != nil {
		cells = r.server.Query(r, "SELECT * FROM "+r.db+".events")
	} else {
		table := testenv.PyIcebergTables(r, nil, r.path("lake/db/events"))[0]
		for _, row := range table.Rows {
			for i, cell := range row {
				if text, err := hex.DecodeString(cell); err == nil && !slices.Contains(numbers, table.Columns[i]) {
					row[i] = string(text)
				}
			}
		}
		cells = table.Rows
	}
	for _, row := range cells {
		rows = append(rows, strings.ReplaceAll(strings.Join(row, "|"), testenv.Null, "-"))
	}
	return slices.Sorted(slices.Values(rows))
}

func (r *rig) expect(want ...string) {
	r.Helper()
	if got := r.rows(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("got %d rows, want %d\n got %.600s\nwant %.600s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

// ids returns records with the IDs from first up to end, and the rows that they make.
func ids(first, end int) (records, rows []string) {
	for id := first; id < end; id++ {
		records, rows = append(records, fmt.Sprintf(`{"id":%d}`, id)), append(rows, fmt.Sprint(id))
	}
	return records, rows
}
