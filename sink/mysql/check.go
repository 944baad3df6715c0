package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// checkWritable refuses a read-only server, unless this account may write there.
func (s *server) checkWritable(ctx context.Context) error {
	grants, err := s.Rows(ctx, "SHOW GRANTS")
	if err != nil {
		return err
	}
	for _, grant := range grants {
		for _, right := range []string{"ALL PRIVILEGES ON *.*", "SUPER", "CONNECTION_ADMIN", "READ_ONLY ADMIN"} {
			if strings.Contains(grant[0], right) {
				return nil
			}
		}
	}
	return fault.Fix(fmt.Errorf("%s is read-only", s.Name), "point sink.address at the primary, or SET GLOBAL read_only = OFF")
}

// checkRights has the server judge statements by preparing them, which runs nothing
// and covers roles and wildcard grants. Rights are checked before tables are looked for.
func (s *Sink) checkRights(ctx context.Context, to *server, table change.TableName) error {
	name := dialect.Table(table)
	for _, statement := range []string{"SELECT 1 FROM " + name, "INSERT INTO " + name + " VALUES ()", "DELETE FROM " + name} {
		err := to.Exec(ctx, "PREPARE probe FROM "+dialect.Text(statement))
		if code := mysqlconn.Code(err); code == mysql.ER_TABLEACCESS_DENIED_ERROR || code == mysql.ER_DBACCESS_DENIED_ERROR {
			return s.explainRights(err, table.Database)
		} else if err != nil && code == 0 {
			return err
		}
	}
	return nil
}

// explainRights adds the GRANT statement to an error for lack of rights.
func (s *Sink) explainRights(err error, database string) error {
	if code := mysqlconn.Code(err); code != mysql.ER_TABLEACCESS_DENIED_ERROR && code != mysql.ER_DBACCESS_DENIED_ERROR {
		return err
	}
	return fault.Fix(err, "on the sink: GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES ON %s.* TO %s",
		dialect.Name(database), dialect.Text(s.config.User))
}

// inspectExisting looks at a table that is there before the pipeline first writes
// it. It refuses one that cannot take the rows, or that holds some without leave.
func (s *Sink) inspectExisting(ctx context.Context, to *server, want *change.Schema) (exists, hasRows bool, err error) {
	actual, err := ddl.Read(ctx, to.Conn, to.dialect, want.Table)
	if actual == nil || err != nil {
		return false, false, err
	}
	refuse := func(problem, fix string) (bool, bool, error) {
		return true, false, fault.Fix(fmt.Errorf("the table %s on %s %s", want.Table, to.Name, problem), "%s", fix)
	}
	const dropIt = ", or drop the table and let Millrace create it"
	for _, column := range want.Columns {
		if actual.Find(column.Name) < 0 {
			return refuse("has no column "+column.Name, "add the column"+dropIt)
		}
	}
	if key := want.KeyNames(); len(key) > 0 && !slices.ContainsFunc(actual.SQL.Indexes, func(index change.Index) bool { return enforces(actual, index, key) }) {
		return refuse("has no primary or unique key on ("+strings.Join(key, ", ")+")", "add the key"+dropIt)
	}
	if slices.Contains([]string{"myisam", "aria", "memory", "csv", "archive", "blackhole"}, strings.ToLower(actual.SQL.Engine)) {
		return refuse("has the engine "+actual.SQL.Engine+", which cannot commit rows together with the checkpoint", "change it with ALTER TABLE ... ENGINE = InnoDB"+dropIt)
	}
	row, err := to.Value(ctx, "SELECT 1 FROM "+dialect.Table(want.Table)+" LIMIT 1")
	if row != "" && s.config.Existing != Keep && s.config.Existing != Truncate {
		return refuse("already holds rows", "set sink.existing to truncate to empty it first, or to keep to write over them; if the pipeline was renamed, give it its old name back")
	}
	return true, row != "", err
}

// enforces reports whether an index is unique over exactly the named columns.
func enforces(table *change.Schema, index change.Index, names []string) bool {
	if index.Kind != change.PrimaryIndex && index.Kind != change.UniqueIndex || len(index.Parts) != len(names) {
		return false
	}
	for _, name := range names {
		at := table.Find(name)
		if at < 0 || !slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Column == table.Columns[at].ID }) {
			return false
		}
	}
	return true
}
