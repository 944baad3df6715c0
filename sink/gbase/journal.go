package gbase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// journal keeps a checkpoint as rows that are only ever added, one statement for each
// commit. An entry's newest row counts, and the row with no name holds the format.
type journal struct {
	*mysqlconn.Conn
	pipeline  string
	table     change.TableName
	maxPacket int
	state     checkpoint.State
	// rewritten holds the entries that may have superseded rows.
	rewritten checkpoint.Entries
}

// tidyEvery is the number of commits after which superseded rows are removed.
const tidyEvery = 64

func (j *journal) rows() string {
	return " FROM " + dialect.Table(j.table) + " WHERE pipeline = " + dialect.Text(j.pipeline)
}

func isMissing(err error) bool {
	return slices.Contains([]int{mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR}, mysqlconn.Code(err))
}

func versionOf(row []string) (v checkpoint.Version) {
	v.Epoch, _ = strconv.ParseInt(row[0], 10, 64)
	v.Counter, _ = strconv.ParseInt(row[1], 10, 64)
	return v
}

func (j *journal) load(ctx context.Context) error {
	j.state, j.rewritten = checkpoint.State{Entries: checkpoint.Entries{}}, checkpoint.Entries{}
	rows, err := j.Rows(ctx, "SELECT epoch, counter, name, content"+j.rows()+" ORDER BY epoch, counter")
	if isMissing(err) {
		return nil
	}
	for _, row := range rows {
		j.state.Version = versionOf(row)
		j.state.Entries.Apply(checkpoint.Entries{row[2]: row[3]})
	}
	format, _ := strconv.Atoi(j.state.Entries[""])
	delete(j.state.Entries, "")
	return errors.Join(err, checkpoint.CheckFormat(format))
}

// checkOwner fails if the stored version is not the session's.
func (j *journal) checkOwner(ctx context.Context) error {
	rows, err := j.Rows(ctx, "SELECT epoch, counter"+j.rows()+" ORDER BY epoch DESC, counter DESC LIMIT 1")
	if err != nil || len(rows) == 0 {
		return err
	}
	return j.state.Expect(versionOf(rows[0]))
}

func (j *journal) append(ctx context.Context, next checkpoint.Version, update checkpoint.Entries) error {
	if j.state.Epoch == 0 {
		for _, statement := range []string{createDatabase(j.table), "CREATE TABLE IF NOT EXISTS " + dialect.Table(j.table) +
			" (pipeline VARCHAR(64), epoch BIGINT, counter BIGINT, name VARCHAR(1024), content LONGBLOB)" + tableOptions} {
			if err := j.Exec(ctx, statement); err != nil {
				return j.explain(err, j.table)
			}
		}
	}
	if err := j.checkOwner(ctx); err != nil {
		return err
	}
	entries := checkpoint.Entries{"": strconv.Itoa(checkpoint.Format)}
	entries.Merge(update)
	j.rewritten.Merge(entries)
	tidies := next.Counter%tidyEvery == 0
	if tidies {
		entries, j.rewritten = j.rewritten, checkpoint.Entries{}
	}
	var names, values []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		names = append(names, dialect.Text(name))
		values = append(values, fmt.Sprintf("(%s, %d, %d, %s, %s)", dialect.Text(j.pipeline), next.Epoch, next.Counter, dialect.Text(name), dialect.Text(entries[name])))
	}
	if err := j.Exec(ctx, "INSERT INTO "+dialect.Table(j.table)+" VALUES "+strings.Join(values, ", ")); err != nil {
		return j.explain(err, j.table)
	}
	j.state.Version = next
	if j.state.Entries.Apply(update); !tidies {
		return nil
	}
	return j.Exec(ctx, fmt.Sprintf("DELETE%s AND counter < %d AND name IN (%s)", j.rows(), next.Counter, strings.Join(names, ", ")))
}

// explain adds the remedy to the error of a statement, and takes any value out of it.
func (j *journal) explain(err error, table change.TableName) error {
	server, refused := errors.AsType[*mysql.MyError](err)
	switch {
	case !refused || fault.IsTransient(err):
		return err
	case server.Code == mysql.ER_TABLEACCESS_DENIED_ERROR || server.Code == mysql.ER_DBACCESS_DENIED_ERROR:
		return fault.Fix(err, "on the sink: GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER ON %s.* TO %s", dialect.Name(table.Database), dialect.Text(j.User()))
	}
	return fault.Fix(fmt.Errorf("%s refused a statement on %s: error %d: %s", j.Name, table, server.Code, mysqlconn.Redact(server.Message)),
		"remove the cause and run again, or run `millrace recopy` on the source table")
}
