package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"millrace/test/testenv"
)

// BenchmarkW4 times the catch-up of Iceberg tables on W1's backlog, beside MySQL's own
// replica. The time includes building the key index from the tables.
func BenchmarkW4(b *testing.B) {
	const changesPerTransaction = 4
	testenv.PyIceberg.Need(b)
	transactions, before := scaled(100_000), loaded(b)
	source := startServer(b, before)
	source.Exec(b, "CREATE DATABASE marker") // A server in use has a GTID.
	file := lakeFile(b, source)
	runMillrace(b, file)
	source.Exec(b, "SET GLOBAL innodb_flush_log_at_trx_commit = 0, GLOBAL sync_binlog = 0")
	sysbench(b, source, "--threads=8", "--time=0", fmt.Sprint("--events=", transactions), "run")
	awaitIdle(b, source)

	millrace, took := runMillrace(b, file)
	checkLake(b, source, file)

	report(b, transactions*changesPerTransaction, "changes", millrace, took, replicaPeer(b, source, before)...)
}

// awaitIdle restarts a server, which ends the flushing and purging after a load.
func awaitIdle(b *testing.B, server *testenv.MySQL) {
	server.Exec(b, "SET GLOBAL innodb_fast_shutdown = 0")
	server.Restart(b)
}

// lakeFile writes a pipeline from sysbench's tables into a folder beside it.
func lakeFile(b *testing.B, source *testenv.MySQL) string {
	return testenv.WriteFile(b, "pipeline.yaml", fmt.Sprintf(
		"name: bench\nsource: {type: mysql, user: %s, password: %s, address: %q, tables: [\"%s.*\"]}\nsink: {type: iceberg, warehouse: lake}\n",
		testenv.User, testenv.Password, source.Address, database))
}

const lakeChecksums = `
import sys, zlib
from pyiceberg.table import StaticTable
for location in sys.argv[1:]:
    rows = StaticTable.from_metadata(location).scan().to_arrow()
    print(len(rows), sum(zlib.crc32("|".join(map(str, row)).encode()) for row in zip(*rows.to_pydict().values())))
`

// checkLake compares what PyIceberg reads with the source.
func checkLake(b *testing.B, source *testenv.MySQL, file string) {
	args, want := []string{"-c", lakeChecksums}, ""
	for i := 1; i <= tables; i++ {
		args = append(args, filepath.Join(filepath.Dir(file), "lake", database, fmt.Sprint("sbtest", i)))
		want += strings.Join(source.Query(b, fmt.Sprintf("SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, k, c, pad))) FROM %s.sbtest%d", database, i))[0], " ") + "\n"
	}
	if got := testenv.PyIceberg.Output(b, "python3", args...); got != want {
		b.Fatalf("PyIceberg finds the counts and checksums\n%sand the source has\n%s", got, want)
	}
}
