package bench

import (
	"fmt"
	"strings"
	"testing"

	"millrace/test/testenv"
)

// BenchmarkW1 times the catch-up on a backlog of sysbench transactions, from a
// loaded and warm target, beside MySQL's own replica.
func BenchmarkW1(b *testing.B) {
	const changesPerTransaction = 4
	transactions := scaled(100_000)
	before := loaded(b)
	options := testenv.MySQLOptions{Image: before, Flags: []string{"--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=512M"}}
	name := fmt.Sprintf("sysbench-%d-backlog-%d", tableRows(), transactions)
	backlog := testenv.CachedImage(b, name, options, func(s *testenv.MySQL) {
		s.Exec(b, "CREATE DATABASE marker") // The first GTID, after which the backlog starts.
		sysbench(b, s, "--threads=8", "--time=0", fmt.Sprint("--events=", transactions), "run")
	})
	source := testenv.StartMySQL(b, testenv.MySQLOptions{Image: backlog})
	uuid, _, _ := strings.Cut(source.Value(b, "SELECT @@gtid_executed"), ":")

	target := startServer(b, before)
	millrace, took := runMillrace(b, replicationFile(b, source, target, uuid+":1"))
	finish(b, source, target)

	report(b, transactions*changesPerTransaction, "changes", millrace, took, replicaPeer(b, source, before)...)
}
