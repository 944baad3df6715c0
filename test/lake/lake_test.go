// Package lake tests Kafka -> processors -> Iceberg through the binary, with
// PyIceberg as the judge.
package lake

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/demo"
	"millrace/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a broker, a warehouse and a pipeline file between them.
type fixture struct {
	*testing.T
	broker          *demo.Broker
	file, warehouse string
	env             []string
	fed             int // records that feed has produced
}

const template = `name: events
source: {type: kafka, brokers: ["${BROKER}"], topic: events}
transforms:
  - parse_json: {fields: {id: long}}
sink:
  type: iceberg
  warehouse: ${WAREHOUSE}
  table: db.events
  commit_every: 20ms
`

func start(t *testing.T) *fixture {
	testenv.PyIceberg.Need(t)
	broker, err := demo.Start("events")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	return &fixture{T: t, broker: broker, file: testenv.WriteFile(t, "pipeline.yaml", template), warehouse: t.TempDir()}
}

// inEachStore runs a test on a folder and on MinIO.
func inEachStore(t *testing.T, test func(*fixture)) {
	t.Run("folder", func(t *testing.T) { t.Parallel(); test(start(t)) })
	t.Run("minio", func(t *testing.T) {
		t.Parallel()
		f, minio := start(t), testenv.StartMinIO(t)
		f.warehouse, f.env = "s3://"+minio.Bucket+"/lake", minio.Env()
		test(f)
	})
}

func edit(t *testing.T, path, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(text), old) {
		t.Fatalf("%s has no %q: %v", path, old, err)
	}
	if err := os.WriteFile(path, []byte(strings.Replace(string(text), old, replacement, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) edit(old, replacement string) { f.Helper(); edit(f.T, f.file, old, replacement) }

func (f *fixture) produce(values ...string) {
	records := make([][]byte, len(values))
	for i, value := range values {
		records[i] = []byte(value)
	}
	if err := f.broker.Produce(records); err != nil {
		f.Error(err)
	}
}

// ids returns records, and so rows, with the IDs from first up to end.
func ids(first, end int) (rows []string) {
	for id := first; id < end; id++ {
		rows = append(rows, fmt.Sprintf(`{"id":%d}`, id))
	}
	return rows
}

func (f *fixture) millrace(command string, args ...string) *testenv.Process {
	cmd := testenv.Millrace(f, append([]string{command, f.file}, args...)...)
	cmd.Env = append(append(cmd.Env, "BROKER="+f.broker.Address, "WAREHOUSE="+f.warehouse), f.env...)
	return testenv.Start(f, cmd)
}

func (f *fixture) catchUp(flags ...string) {
	f.Helper()
	f.millrace("run", append(flags, "--until-caught-up")...).Succeed(f)
}

// refused expects a run to end with one error that has a fix, and returns its output.
func (f *fixture) refused(status int, want string) string {
	f.Helper()
	p := f.millrace("run", "--until-caught-up")
	got, output := p.Wait(f), p.Output()
	if got != status || !strings.Contains(output, want) || !strings.Contains(output, "fix:") || strings.Count("\n"+output, "\nerror:") != 1 {
		f.Fatalf("want status %d and one error with %q, got %d:\n%s", status, want, got, output)
	}
	return output
}

// read returns the rows that PyIceberg finds, in order.
func read(t *testing.T, env []string, args ...string) []string {
	t.Helper()
	cmd := testenv.PyIceberg.Command(t, "python3", append([]string{"read.py"}, args...)...)
	cmd.Env = append(cmd.Environ(), env...)
	return slices.Sorted(strings.FieldsFuncSeq(testenv.Start(t, cmd).Succeed(t).Stdout(), func(r rune) bool { return r == '\n' }))
}

func (f *fixture) expect(want []string, filter ...string) {
	f.Helper()
	got := read(f.T, f.env, append([]string{f.warehouse + "/db/events"}, filter...)...)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		f.Fatalf("PyIceberg reads %d rows, want %d\n got %.1000s\nwant %.1000s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (f *fixture) files(pattern string) int {
	found, _ := filepath.Glob(filepath.Join(f.warehouse, "db/events", pattern))
	return len(found)
}

func (f *fixture) committed() int {
	p := f.millrace("show", "db.events", "--format", "json")
	p.Wait(f) // it fails until there is a table
	return strings.Count(p.Stdout(), "\n")
}
