package bench

import (
	"fmt"
	"testing"

	"millrace/test/testenv"
)

// What the MySQL workloads share: sysbench's tables, and the servers' size.
const (
	database = "sbtest"
	tables   = 4
)

func tableRows() int { return scaled(250_000) }

// sysbench runs one of sysbench's commands on the tables.
func sysbench(b *testing.B, server *testenv.MySQL, args ...string) {
	shape := []string{fmt.Sprint("--tables=", tables), fmt.Sprint("--table-size=", tableRows())}
	testenv.Start(b, server.Sysbench(b, database, append(shape, args...)...)).Succeed(b)
}

// loaded returns an image of the tables, without a binlog.
func loaded(b *testing.B) testenv.Image {
	options := testenv.MySQLOptions{Flags: []string{"--skip-log-bin", "--innodb-buffer-pool-size=1G"}}
	return testenv.CachedImage(b, fmt.Sprint("sysbench-", tableRows()), options, func(s *testenv.MySQL) {
		s.Exec(b, "CREATE DATABASE "+database)
		sysbench(b, s, "--threads=2", "prepare")
	})
}

// startServer starts a server as production would run it, with the image's
// tables in memory. The replica's workers are at their best setting.
func startServer(b *testing.B, image testenv.Image) *testenv.MySQL {
	s := testenv.StartMySQL(b, testenv.MySQLOptions{Durable: true, Image: image, Flags: []string{
		"--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=2G", "--replica-parallel-workers=16",
	}})
	if image != "" {
		s.Checksums(b, database)
		for i := 1; i <= tables; i++ {
			s.Query(b, fmt.Sprintf("SELECT SUM(k) FROM %s.sbtest%d FORCE INDEX (k_%[2]d)", database, i))
		}
	}
	return s
}

// replicationFile writes a pipeline for the tables. With a GTID set, it streams
// from there into a loaded target; without, it starts with a copy.
func replicationFile(b *testing.B, source, target *testenv.MySQL, after string) string {
	login := fmt.Sprintf("type: mysql, user: %s, password: %s", testenv.User, testenv.Password)
	var start, existing string
	if after != "" {
		start, existing = fmt.Sprintf(", mode: stream, start: {gtid: %q}", after), ", existing: keep"
	}
	return testenv.WriteFile(b, "pipeline.yaml", fmt.Sprintf(
		"name: bench\nsource: {%s, address: %q, tables: [\"%s.*\"]%s}\nsink: {%[1]s, address: %[5]q%s}\n",
		login, source.Address, database, start, target.Address, existing))
}

// finish checks a target against its source, and frees the machine of it.
func finish(b *testing.B, source, target *testenv.MySQL) {
	b.Helper()
	if got, want := target.Checksums(b, database), source.Checksums(b, database); got != want {
		b.Fatalf("the target has checksums %s, the source %s", got, want)
	}
	target.Kill()
}

// replicaPeer times MySQL's own replica, from the image to the source's head, unless
// peers are off.
func replicaPeer(b *testing.B, source *testenv.MySQL, image testenv.Image) []peer {
	if !*peers {
		return nil
	}
	replica := startServer(b, image)
	took := timed(func() {
		replica.Follow(b, source)
		replica.AwaitReplica(b, source)
	})
	finish(b, source, replica)
	return []peer{{"replica, 16 workers", took}}
}
