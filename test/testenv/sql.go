package testenv

import (
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// Null is how Query shows NULL.
const Null = "<null>"

// A Querier is a *sql.DB, *sql.Conn or *sql.Tx.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Open returns connections to a database, which close when the test ends. They
// accept several statements at once, and are strict and in UTC whatever the
// server's settings.
func (s *MySQL) Open(t testing.TB, database string) *sql.DB {
	t.Helper()
	db := s.connect(t, database)
	t.Cleanup(func() { db.Close() })
	return db
}

// Session returns one connection, for statements that depend on each other.
func (s *MySQL) Session(t testing.TB, database string) *sql.Conn {
	t.Helper()
	conn, err := s.Open(t, database).Conn(context.Background())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (s *MySQL) connect(t testing.TB, database string) *sql.DB {
	t.Helper()
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", s.Address, database
	config.User, config.Passwd = User, Password
	config.MultiStatements, config.InterpolateParams = true, true
	config.MaxAllowedPacket = 1 << 30
	config.Params = map[string]string{"time_zone": "'+00:00'", "sql_mode": "'STRICT_TRANS_TABLES,NO_ENGINE_SUBSTITUTION'"}
	config.Logger = new(mysql.NopLogger)
	connector, err := mysql.NewConnector(config)
	must(t, err)
	return sql.OpenDB(connector)
}

var databases atomic.Int64

// Database creates a database whose name no other test of the package has.
func (s *MySQL) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("db%04d", databases.Add(1))
	s.Exec(t, "CREATE DATABASE "+name)
	return name
}

// Exec runs statements that must succeed. Each may get another connection.
func (s *MySQL) Exec(t testing.TB, statements ...string) {
	t.Helper()
	Exec(t, s.DB, statements...)
}

// Query returns the rows of a query that must succeed, as text.
func (s *MySQL) Query(t testing.TB, query string, args ...any) [][]string {
	t.Helper()
	rows, err := Query(s.DB, query, args...)
	must(t, err)
	return rows
}

// Value returns the first cell of a query's result.
func (s *MySQL) Value(t testing.TB, query string, args ...any) string {
	t.Helper()
	rows := s.Query(t, query, args...)
	if len(rows) == 0 {
		t.Fatalf("%s: no rows", query)
	}
	return rows[0][0]
}

// Exec runs statements that must succeed.
func Exec(t testing.TB, db Querier, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(context.Background(), statement); err != nil {
			t.Fatalf("%.500s: %v", statement, err)
		}
	}
}

// Query returns the rows of a query as text.
func Query(db Querier, query string, args ...any) ([][]string, error) {
	rows, err := db.QueryContext(context.Background(), query, args...)
	if err != nil {
		return nil, fmt.Errorf("%.500s: %w", query, err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells := make([]sql.NullString, len(columns))
	targets := make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	var result [][]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = Null
			if cell.Valid {
				row[i] = cell.String
			}
		}
		result = append(result, row)
	}
	return result, rows.Err()
}

// Client prepares mysql or mysqldump, connected to the server.
func (s *MySQL) Client(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	login := []string{"--no-defaults", "--host=127.0.0.1", "--port=" + s.Port, "--user=" + User,
		"--password=" + Password, "--ssl-mode=DISABLED", "--get-server-public-key"}
	return MySQL84.Command(t, program, append(login, args...)...)
}

// Sysbench prepares sysbench's oltp_write_only on a database. The last
// argument is its command: prepare or run.
func (s *MySQL) Sysbench(t testing.TB, database string, args ...string) *exec.Cmd {
	t.Helper()
	login := []string{"oltp_write_only", "--db-driver=mysql", "--mysql-host=127.0.0.1", "--mysql-port=" + s.Port,
		"--mysql-user=" + User, "--mysql-password=" + Password, "--mysql-db=" + database, "--rand-type=uniform"}
	return Sysbench.Command(t, "sysbench", append(login, args...)...)
}

// Checksums returns CHECKSUM TABLE for each table of a database, as one text.
// It is comparable between servers of the same version.
func (s *MySQL) Checksums(t testing.TB, database string) string {
	t.Helper()
	var sums []string
	for _, table := range s.Query(t, "SHOW TABLES FROM "+database) {
		sum := s.Query(t, fmt.Sprintf("CHECKSUM TABLE %s.`%s`", database, table[0]))
		sums = append(sums, table[0]+"="+sum[0][1])
	}
	return strings.Join(sums, " ")
}

// Follow makes a MySQL server a replica of source, by GTID.
func (s *MySQL) Follow(t testing.TB, source *MySQL) {
	t.Helper()
	s.Exec(t, fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT=%s, SOURCE_USER='%s',
		SOURCE_PASSWORD='%s', SOURCE_AUTO_POSITION=1, GET_SOURCE_PUBLIC_KEY=1`, source.Port, User, Password), "START REPLICA")
}

// AwaitReplica waits until the server has applied all that source has committed.
func (s *MySQL) AwaitReplica(t testing.TB, source *MySQL) {
	t.Helper()
	if s.Value(t, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 600)", source.Value(t, "SELECT @@gtid_executed")) != "0" {
		t.Fatalf("the replica did not catch up:\n%s", s.Log())
	}
}
