package ddl_test

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
	"millrace/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var tools = map[string]*testenv.Tool{"mysql84": testenv.MySQL84, "mysql80": testenv.MySQL80, "mariadb": testenv.MariaDB}

// server is a real server, with a session of the product's kind.
type server struct {
	*testenv.MySQL
	conn    *mysqlconn.Conn
	dialect *dialect.Dialect
}

func connect(t *testing.T, name string, flags ...string) *server {
	t.Helper()
	s := &server{MySQL: testenv.SharedMySQL(t, name+strings.Join(flags, ""), testenv.MySQLOptions{Tool: tools[name], Flags: flags})}
	var err error
	s.conn, err = mysqlconn.Dial(t.Context(), "test", mysqlconn.Address(s.Address), mysqlconn.Account{User: testenv.User, Password: testenv.Password})
	must(t, err)
	t.Cleanup(s.conn.Close)
	s.dialect, err = dialect.Detect(t.Context(), s.conn)
	must(t, err)
	must(t, s.conn.Exec(t.Context(), "SET foreign_key_checks = 0, sql_log_bin = 0 /*!80400 , restrict_fk_on_non_standard_key = 0 */"))
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// follower keeps a history from a server's binlog, and plays it on targets.
type follower struct {
	*server
	targets []*server
	stream  *replication.BinlogStreamer
	reached int
}

func follow(t *testing.T, source *server, targets ...*server) *follower {
	t.Helper()
	head := source.Query(t, source.dialect.HeadQuery)[0]
	position, _ := strconv.Atoi(head[1])
	host, port := mysqlconn.Address(source.Address).Split()
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 4242, Flavor: string(source.dialect.Flavor), Host: host, Port: port, User: testenv.User, Password: testenv.Password,
		Logger: slog.New(slog.DiscardHandler), RowsEventDecodeFunc: func(*replication.RowsEvent, []byte) error { return nil },
	})
	t.Cleanup(syncer.Close)
	stream, err := syncer.StartSync(mysql.Position{Name: head[0], Pos: uint32(position)})
	must(t, err)
	return &follower{source, targets, stream, position}
}

// trial is a run of statements in a database of its own.
type trial struct {
	*follower
	t        *testing.T
	database string
	session  *sql.Conn
	history  *ddl.History
	stored   checkpoint.Entries
	log      []string
	compared map[*change.Schema]bool
	// unrepeatable says that a change of the last statement was marked so.
	unrepeatable bool
}

var trials int

func (f *follower) begin(t *testing.T) *trial {
	trials++
	r := &trial{follower: f, t: t, database: fmt.Sprintf("ddl%03d", trials), history: ddl.NewHistory(f.dialect), stored: checkpoint.Entries{},
		compared: map[*change.Schema]bool{}}
	r.session = f.Session(t, "")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("after:\n" + strings.Join(r.log, ";\n"))
		}
	})
	must(t, r.run("create database {db} charset utf8mb4"))
	must(t, r.run("use {db}"))
	return r
}

// run returns the source's refusal of a statement, or else plays what it logged.
func (r *trial) run(statement string) error {
	// The second byte of the GBK character is a backslash.
	statement = strings.NewReplacer("{db}", r.database, "{gbk}", "\xd6\xd0\x95\x5c", "{latin1}", "\xe9\xe8").Replace(statement)
	if _, err := r.session.ExecContext(r.t.Context(), statement); err != nil {
		return err
	}
	r.log, r.unrepeatable = append(r.log, statement), false
	head := r.Query(r.t, r.dialect.HeadQuery)[0]
	inTransaction := false
	for position, _ := strconv.Atoi(head[1]); r.reached < position; {
		event, err := r.stream.GetEvent(r.t.Context())
		must(r.t, err)
		r.reached = max(r.reached, int(event.Header.LogPos))
		switch e := event.Event.(type) {
		case *replication.MariadbGTIDEvent:
			inTransaction = !e.IsStandalone()
		case *replication.QueryEvent:
			s := statementOf(e, r.IsMariaDB())
			s.InTransaction = inTransaction
			r.play(s)
		case *replication.TableMapEvent:
			s := r.history.Table(change.TableName{Database: string(e.Schema), Name: string(e.Table)})
			if s != nil && len(s.Columns)+ddl.HiddenColumns(r.dialect, s) != int(e.ColumnCount) {
				r.t.Errorf("%s has %d columns and %d hidden ones, but %d in the binlog", s.Table, len(s.Columns), ddl.HiddenColumns(r.dialect, s), e.ColumnCount)
			}
		}
	}
	return nil
}

// statementOf reads the status variables that bear on DDL.
func statementOf(e *replication.QueryEvent, mariaDB bool) ddl.Statement {
	s := ddl.Statement{Text: e.Query, Database: string(e.Schema)}
	sizes := map[byte]int{0: 4, 1: 8, 3: 4, 4: 6, 7: 2, 8: 2, 9: 8, 13: 3, 16: 1, 17: 8, 18: 2, 19: 1, 20: 1, 128: 3, 129: 8, 130: 1}
	for vars := e.StatusVars; len(vars) > 1; {
		code, value := vars[0], vars[1:]
		size := sizes[code]
		switch code {
		case 0:
			s.ImplicitTimestampDefaults = mariaDB && binary.LittleEndian.Uint32(value)&(1<<24) == 0
		case 1:
			s.SQLMode = binary.LittleEndian.Uint64(value)
		case 4:
			s.ClientCollation, s.ServerCollation = int(binary.LittleEndian.Uint16(value)), int(binary.LittleEndian.Uint16(value[4:]))
		case 5, 6:
			size = 1 + int(value[0])
		case 11:
			size = 2 + int(value[0]) + int(value[1+value[0]])
		case 12:
			size = 1
			for n := 0; n < int(value[0]) && value[0] != 254; n++ {
				size += bytes.IndexByte(value[size:], 0) + 1
			}
		case 16:
			s.ImplicitTimestampDefaults = value[0] == 0
		case 18:
			s.UTF8MB4Collation = int(binary.LittleEndian.Uint16(value))
		}
		vars = value[size:]
	}
	return s
}

func (r *trial) play(s ddl.Statement) {
	if verb := ddl.Classify(r.dialect, s).Verb; verb != ddl.Schema {
		if verb == ddl.DML {
			r.t.Errorf("taken for DML: %s", s.Text)
		}
		return
	}
	effect, err := r.history.Apply(s)
	if err != nil || len(effect.Unknown) > 0 {
		r.t.Fatalf("%s: %v %v", s.Text, err, effect.Unknown)
	}
	for _, c := range effect.Changes {
		r.unrepeatable = r.unrepeatable || c.Unrepeatable
		for _, target := range r.targets {
			r.repeat(target, c)
		}
	}
	r.stored.Apply(r.history.Marks())
	loaded := ddl.NewHistory(r.dialect)
	must(r.t, loaded.Load(r.stored))
	if !reflect.DeepEqual(loaded.Tables(), r.history.Tables()) {
		r.t.Errorf("the stored history differs after %s", s.Text)
	}
}

// routed moves a table to the database that stands for its own on a target.
func routed(s *change.Schema) *change.Schema {
	s = s.Clone()
	s.Table.Database, s.SQL = "copy_"+s.Table.Database, new(*s.SQL)
	s.SQL.ForeignKeys = slices.Clone(s.SQL.ForeignKeys)
	for i := range s.SQL.ForeignKeys {
		s.SQL.ForeignKeys[i].Parent.Database = "copy_" + s.SQL.ForeignKeys[i].Parent.Database
	}
	return s
}

// repeat does to a target what a sink would.
func (r *trial) repeat(target *server, c change.TableChange) {
	var statements []string
	if c.After != nil {
		statements = append(statements, "CREATE DATABASE IF NOT EXISTS "+dialect.Name(routed(c.After).Table.Database))
	}
	switch c.Action {
	case change.Create:
		create, err := render.CreateTable(target.dialect, routed(c.After))
		must(r.t, err)
		statements = append(statements, create)
	case change.Drop:
		statements = append(statements, "DROP TABLE "+dialect.Table(routed(c.Before).Table))
	case change.Alter:
		before, after := routed(c.Before), routed(c.After)
		if before.Table != after.Table {
			statements = append(statements, "RENAME TABLE "+dialect.Table(before.Table)+" TO "+dialect.Table(after.Table))
		}
		if c.Unrepeatable {
			statements = append(statements, "TRUNCATE "+dialect.Table(after.Table))
		}
		alters, err := render.AlterTable(target.dialect, before, after)
		must(r.t, err)
		statements = append(statements, alters...)
	}
	for _, statement := range statements {
		if err := target.conn.Exec(r.t.Context(), statement); err != nil {
			r.t.Fatalf("%s target: %v\n%s", target.dialect.Flavor, err, statement)
		}
	}
}
