package binlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// server is one address of the source, with a session for short queries.
type server struct {
	*mysqlconn.Conn
	config    *Config
	address   mysqlconn.Address
	dialect   *dialect.Dialect
	variables map[string]string
	// isTarget says that the pipeline writes to this same server.
	isTarget bool
}

var variableNames = []string{
	"log_bin", "binlog_format", "binlog_row_image", "log_slave_updates", "gtid_mode", "server_uuid", "server_id", "implicit_primary_key",
	"rpl_semi_sync_master_enabled", "rpl_semi_sync_master_timeout", "rpl_semi_sync_source_enabled", "rpl_semi_sync_source_timeout",
}

// connect returns the first server that answers and that accept agrees to.
func (s *Source) connect(ctx context.Context, accept func(*server) error) (*server, error) {
	var failures []error
	for _, address := range s.config.Addresses {
		from := &server{config: &s.config, address: address}
		var err error
		if from.Conn, err = from.dial(ctx); err == nil {
			if err = from.inspect(ctx); err == nil {
				err = accept(from)
			}
			if err == nil {
				return from, nil
			}
			from.Close()
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (s *server) dial(ctx context.Context) (*mysqlconn.Conn, error) {
	conn, err := mysqlconn.Dial(ctx, "source", s.address, s.config.Account)
	if err != nil {
		return nil, err
	}
	if err = conn.BecomeReader(ctx); err == nil && !dialect.TraitsOf(conn.System).IsCluster() {
		// While one of our sessions holds a table, another may queue behind a DDL that
		// waits for it, and so do all writers. The server sees no deadlock in that.
		err = conn.Exec(ctx, "SET lock_wait_timeout = 2")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialSame opens another session, and makes sure that the address still leads to
// this server: positions mean nothing on another.
func (s *server) dialSame(ctx context.Context) (*mysqlconn.Conn, error) {
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	identity, err := conn.Value(ctx, "SELECT @@"+s.dialect.IdentityVariable())
	if err == nil && identity != s.identity() {
		err = fault.Transient(fmt.Errorf("%s now leads to another server", s.Name))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (s *server) inspect(ctx context.Context) (err error) {
	if s.dialect, err = dialect.Detect(ctx, s.Conn); err != nil {
		return err
	}
	if s.dialect.SplitLog = s.config.StreamGroup != ""; s.dialect.IsCluster() {
		name := s.dialect.IdentityVariable()
		s.variables = map[string]string{"log_bin": "ON", "binlog_format": "ROW", "binlog_row_image": "FULL"} // as any binlog of its own is
		s.variables[name], err = s.Value(ctx, "SELECT @@"+name)
		return err
	}
	s.variables, err = s.Pairs(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('"+strings.Join(variableNames, "', '")+"')")
	return err
}

// findTarget tells whether the sink is this server, under whatever address, by a
// named lock that one session takes and the other looks for.
func (s *server) findTarget(ctx context.Context) error {
	target := s.config.Target
	if target == nil || s.dialect.NoBinlog { // nothing is read back from there
		return nil
	}
	conn, err := mysqlconn.Dial(ctx, "sink", target.Address, target.Account)
	if err != nil {
		return err
	}
	defer conn.Close()
	lock := dialect.Text("millrace." + rand.Text())
	if _, err := conn.Value(ctx, "SELECT GET_LOCK("+lock+", 0)"); err != nil {
		return err
	}
	holder, err := s.Value(ctx, "SELECT IS_USED_LOCK("+lock+")")
	s.isTarget = holder != ""
	return err
}

func (s *server) identity() string { return s.variables[s.dialect.IdentityVariable()] }

func (s *server) hasGTIDs() bool {
	return s.dialect.Flavor == dialect.MariaDB || s.variables["gtid_mode"] == "ON"
}

func (s *server) parseGTIDs(text string) (mysql.GTIDSet, error) {
	set, err := mysql.ParseGTIDSet(string(s.dialect.Flavor), text)
	if err != nil {
		return nil, fault.Fix(fmt.Errorf("%q is not a GTID set of %s: %w", text, s.Name, err), "point source.address at the server that it is from")
	}
	return set, nil
}

// executed returns the GTIDs of the transactions that the server has committed.
func (s *server) executed(ctx context.Context, conn *mysqlconn.Conn) (mysql.GTIDSet, error) {
	text, err := conn.Value(ctx, s.dialect.ExecutedQuery())
	if err != nil {
		return nil, err
	}
	return s.parseGTIDs(text)
}

// head returns a place that the binlog has reached or will. Every row that a session can
// see is logged before it. A pipeline that only copies has no use for it, and gets zero.
func (s *server) head(ctx context.Context, conn *mysqlconn.Conn) (coordinates, error) {
	if s.config.Mode == CopyOnly {
		return coordinates{}, nil
	}
	if s.dialect.Stamped() {
		now, err := s.now(ctx, conn)
		return coordinates{tso: now}, err
	}
	return s.logEnd(ctx, conn)
}

// logEnd returns how far the binlog is written.
func (s *server) logEnd(ctx context.Context, conn *mysqlconn.Conn) (coordinates, error) {
	rows, err := conn.Rows(ctx, s.dialect.HeadQuery)
	if err != nil {
		return coordinates{}, s.explainRights(err, "REPLICATION CLIENT ON *.*")
	}
	if len(rows) == 0 {
		return coordinates{}, s.binlogOff()
	}
	offset, err := strconv.ParseInt(rows[0][1], 10, 64)
	return coordinates{File: rows[0][0], Offset: offset}, err
}

// files lists the binlog, oldest file first, each with its size.
func (s *server) files(ctx context.Context) ([]coordinates, error) {
	rows, err := s.Rows(ctx, "SHOW BINARY LOGS")
	files := make([]coordinates, len(rows))
	for i, row := range rows {
		files[i].File = row[0]
		files[i].Offset, _ = strconv.ParseInt(row[1], 10, 64)
	}
	if err == nil && len(files) == 0 {
		err = s.binlogOff()
	}
	return files, s.explainRights(err, "REPLICATION CLIENT ON *.*")
}

var denials = []int{
	mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR,
	mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
}

// explainRights adds the GRANT statement to an error for lack of rights.
func (s *server) explainRights(err error, right string) error {
	if !slices.Contains(denials, mysqlconn.Code(err)) {
		return err
	}
	return fault.Fix(err, "on the source: GRANT %s TO %s", right, dialect.Text(s.config.User))
}

var systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema"}

func (s *server) isSystem(database string) bool {
	return slices.Contains(systemDatabases, database) || slices.Contains(s.dialect.SystemDatabases, database)
}

// spellsOut reports whether the pipeline file names a table in full.
func (s *server) spellsOut(name change.TableName) bool {
	return slices.ContainsFunc(s.config.Tables, func(p change.Pattern) bool { return p.String() == name.String() })
}

// copiesView reports whether a name is to be read even if it is a view's.
func (s *server) copiesView(name change.TableName) bool {
	return s.dialect.NoBinlog && s.spellsOut(name)
}

// selects reports whether the pipeline file asks for a table.
func (s *server) selects(table change.TableName) bool {
	return s.config.Tables.Selects(table) && !isOwn(table) && !s.isSystem(table.Database) &&
		(!s.isTarget || !s.config.Target.Writes(table))
}

func isOwn(table change.TableName) bool { return strings.HasPrefix(table.Name, change.OwnTablePrefix) }

// checkLoop refuses a table that the pipeline would write onto itself.
func (s *server) checkLoop(table change.TableName) error {
	if s.isTarget && s.config.Target.Of(table) == table {
		return fault.Fix(fmt.Errorf("the source and the sink are the same server, and %s would be written onto itself", table),
			`add a route such as {from: "%s.*", to: "%[1]s_copy.*"}, or correct sink.address`, table.Database)
	}
	return nil
}
