package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/demo"
	"millrace/test/testenv"
)

// BenchmarkW6 times the first copy of sysbench's tables into Iceberg, beside the
// mysql client writing them to a file.
func BenchmarkW6(b *testing.B) {
	testenv.PyIceberg.Need(b)
	source := startServer(b, loaded(b))
	source.Exec(b, "CREATE DATABASE marker") // A server in use has a GTID.
	file := lakeFile(b, source)
	millrace, took := runMillrace(b, file)

	out, err := os.Create(filepath.Join(b.TempDir(), "rows.tsv"))
	if err != nil {
		b.Fatal(err)
	}
	defer out.Close()
	var queries string
	for i := 1; i <= tables; i++ {
		queries += fmt.Sprintf("SELECT * FROM %s.sbtest%d;", database, i)
	}
	client := source.Client(b, "mysql", "--quick", "--batch", "--execute", queries)
	client.Stdout = out
	peerTook := timed(func() { testenv.Start(b, client).Succeed(b) })
	checkLake(b, source, file)
	report(b, tables*tableRows(), "rows", millrace, took, peer{"mysql --quick", peerTook})
}

const manyKeysPipeline = `name: keys
source: {type: kafka, brokers: [%q], topic: keys}
transforms: [{parse_json: {fields: {id: long, v: long}}}]
sink: {type: iceberg, warehouse: lake, table: db.keys, primary_key: id}
`

const countAndSum = `
import sys, pyarrow.compute
from pyiceberg.table import StaticTable
rows = StaticTable.from_metadata(sys.argv[1]).scan(selected_fields=("v",)).to_arrow()
print(len(rows), pyarrow.compute.sum(rows["v"]))
`

// BenchmarkManyKeys measures the memory that a table of 20 million keys takes: while
// it is loaded, and while a new process indexes it and updates a tenth of it.
func BenchmarkManyKeys(b *testing.B) {
	testenv.PyIceberg.Need(b)
	broker, err := demo.Start("keys")
	if err != nil {
		b.Fatal(err)
	}
	defer broker.Close()
	file, keys := testenv.WriteFile(b, "pipeline.yaml", fmt.Sprintf(manyKeysPipeline, broker.Address)), scaled(20_000_000)
	produce := func(count, step, v int) {
		const chunk = 50_000
		for first := 0; first < count; first += chunk {
			var records [][]byte
			for i := first; i < min(count, first+chunk); i++ {
				records = append(records, fmt.Appendf(nil, `{"id":%d,"v":%d}`, i*step, v))
			}
			if err := broker.Produce(records); err != nil {
				b.Fatal(err)
			}
		}
	}
	produce(keys, 1, 0)
	loading, loadTook := runMillrace(b, file)
	produce(keys/10, 10, 1)
	updating, took := runMillrace(b, file)
	got := testenv.PyIceberg.Output(b, "python3", "-c", countAndSum, filepath.Join(filepath.Dir(file), "lake/db/keys"))
	if want := fmt.Sprint(keys, keys/10); strings.TrimSpace(got) != want {
		b.Fatalf("PyIceberg finds the count and sum %s, want %s", got, want)
	}
	report(b, keys, "inserts", loading, loadTook)
	report(b, keys/10, "updates", updating, took)
}
