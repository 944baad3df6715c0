package bench

import (
	"os"
	"testing"

	"millrace/test/testenv"
)

// BenchmarkW3 times the first copy of sysbench's tables into an empty server,
// beside mysqldump piped into mysql.
func BenchmarkW3(b *testing.B) {
	source := startServer(b, loaded(b))
	source.Exec(b, "CREATE DATABASE marker") // A server in use has a GTID.

	target := startServer(b, "")
	millrace, took := runMillrace(b, replicationFile(b, source, target, ""))
	finish(b, source, target)

	var others []peer
	if *peers {
		target := startServer(b, "")
		others = append(others, peer{"mysqldump | mysql", timed(func() { dumpInto(b, source, target) })})
		finish(b, source, target)
	}
	report(b, tables*tableRows(), "rows", millrace, took, others...)
}

func dumpInto(b *testing.B, source, target *testenv.MySQL) {
	dump := source.Client(b, "mysqldump", "--single-transaction", "--set-gtid-purged=OFF", "--databases", database)
	load := target.Client(b, "mysql")
	reader, writer, err := os.Pipe()
	if err != nil {
		b.Fatal(err)
	}
	dump.Stdout, load.Stdin = writer, reader
	dumping, loading := testenv.Start(b, dump), testenv.Start(b, load)
	reader.Close()
	writer.Close()
	loading.Succeed(b)
	dumping.Succeed(b)
}
