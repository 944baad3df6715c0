package ddl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// beyondCatalog holds the character sets with characters that a server's catalog
// cannot show: it puts "?" for each that takes four bytes in UTF-8.
var beyondCatalog = sqltext.Words("utf8mb4 utf16 utf16le utf32 gb18030 binary")

// labelReader finds the true members of one ENUM or SET.
type labelReader struct {
	conn  *mysqlconn.Conn
	table change.TableName
	sql   *change.SQLColumn
	// doubtful holds the positions of the members that may not be what they seem.
	doubtful map[int]bool
}

func doubtfulLabels(sql *change.SQLColumn) map[int]bool {
	doubtful := map[int]bool{}
	for i, label := range sql.Labels {
		if beyondCatalog[sql.Charset] && strings.Contains(label, "?") {
			doubtful[i] = true
		}
	}
	return doubtful
}

func recoverLabels(ctx context.Context, conn *mysqlconn.Conn, d *dialect.Dialect, table change.TableName, sql *change.SQLColumn) error {
	r := labelReader{conn, table, sql, doubtfulLabels(sql)}
	if len(r.doubtful) == 0 {
		return nil
	}
	shown := slices.Clone(sql.Labels)
	var err error
	if d.Grammar().AnchoredVariables {
		err = r.askVariable(ctx)
	} else if err = r.read(ctx, "SELECT DISTINCT CAST(v AS UNSIGNED), v FROM (SELECT %[2]s AS v FROM %[1]s LIMIT 100000) sample"); err == nil && len(r.doubtful) > 0 {
		err = r.askTemporaryTable(ctx)
	}
	if fault.IsTransient(err) || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	if err == nil && len(r.doubtful) > 0 {
		err = fmt.Errorf("%s does not show them", conn.Name)
	}
	if err != nil {
		err = fmt.Errorf(`cannot tell the members of column %q of table %s, where "?" may stand for another character: %w`, sql.Name, table, err)
		if mysqlconn.Code(err) == mysql.ER_DBACCESS_DENIED_ERROR {
			return fault.Fix(err, "grant the source's account CREATE TEMPORARY TABLES on %s.*", dialect.Name(table.Database))
		}
		return fault.Fix(err, "define the column again at the source, or leave the table out of source.tables")
	}
	if at := slices.IndexFunc(shown, func(label string) bool { return dialect.Text(label) == sql.Default }); at >= 0 {
		sql.Default = dialect.Text(sql.Labels[at])
	} else if strings.Contains(sql.Default, "?") {
		sql.Default = ""
	}
	return nil
}

// askTemporaryTable is MySQL's one way to show a member that no row holds. The
// table is the session's own, and is not logged.
func (r *labelReader) askTemporaryTable(ctx context.Context) error {
	model := r.table
	r.table.Name = "_millrace_members"
	temporary, column := dialect.Table(r.table), dialect.Name(r.sql.Name)
	var values []string
	for i := range r.doubtful {
		values = append(values, "("+strconv.FormatUint(r.number(i), 10)+")")
	}
	err := r.conn.Exec(ctx, "CREATE TEMPORARY TABLE "+temporary+" SELECT "+column+" FROM "+dialect.Table(model)+" LIMIT 0")
	if err != nil {
		return err
	}
	if err = r.conn.Exec(ctx, "INSERT INTO "+temporary+" ("+column+") VALUES "+strings.Join(values, ", ")); err == nil {
		err = r.read(ctx, "SELECT CAST(%[2]s AS UNSIGNED), %[2]s FROM %[1]s")
	}
	return cmp.Or(err, r.conn.Exec(ctx, "DROP TEMPORARY TABLE "+temporary))
}

func (r *labelReader) number(position int) uint64 {
	if r.sql.Type == "set" {
		return 1 << position
	}
	return uint64(position + 1)
}

// askVariable has MariaDB store each member's number in a variable of the column's type.
func (r *labelReader) askVariable(ctx context.Context) error {
	for _, i := range slices.Sorted(maps.Keys(r.doubtful)) {
		err := r.conn.Exec(ctx, fmt.Sprintf("BEGIN NOT ATOMIC DECLARE v TYPE OF %s.%s DEFAULT %d; SET @member = CONCAT(v); END",
			dialect.Table(r.table), dialect.Name(r.sql.Name), r.number(i)))
		if err != nil {
			return err
		}
		label, err := r.conn.Value(ctx, "SELECT @member")
		if err != nil {
			return err
		}
		r.learn(i, label)
	}
	return nil
}

// read learns from a query for values as number and text. Its arguments are the
// table and the column.
func (r *labelReader) read(ctx context.Context, query string) error {
	rows, err := r.conn.Rows(ctx, fmt.Sprintf(query, dialect.Table(r.table), dialect.Name(r.sql.Name)))
	for _, row := range rows {
		n, _ := strconv.ParseUint(row[0], 10, 64)
		if r.sql.Type == "enum" {
			r.learn(int(n)-1, row[1])
		} else if members := strings.Split(row[1], ","); len(members) == bits.OnesCount64(n) {
			for _, member := range members {
				r.learn(bits.TrailingZeros64(n), member)
				n &= n - 1
			}
		}
	}
	return err
}

func (r *labelReader) learn(position int, label string) {
	if r.doubtful[position] && utf8.ValidString(label) {
		r.sql.Labels[position] = label
		delete(r.doubtful, position)
	}
}
