package ddl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// Read fetches a base table's current definition. It returns nil if there is no
// such table, or if the name is a view's or a sequence's. The session must have
// the settings that mysqlconn.Dial gave it.
func Read(ctx context.Context, conn *mysqlconn.Conn, d *dialect.Dialect, name change.TableName) (*change.Schema, error) {
	name = foldTable(d, name)
	kind, err := conn.Value(ctx, "SELECT TABLE_TYPE FROM information_schema.TABLES WHERE TABLE_SCHEMA = "+dialect.Text(name.Database)+
		" AND TABLE_NAME = "+dialect.Text(name.Name))
	if err != nil || strings.HasSuffix(kind, "VIEW") || kind == "SEQUENCE" {
		return nil, err
	}
	if d.Grammar().GeneratedKeys {
		if err := conn.Exec(ctx, "SET show_gipk_in_create_table_and_information_schema = ON"); err != nil {
			return nil, err
		}
	}
	rows, err := conn.Rows(ctx, "SHOW CREATE TABLE "+dialect.Table(name))
	if code := mysqlconn.Code(err); code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the definition of table %s: %w", name, err)
	}
	if len(rows) != 1 || len(rows[0]) < 2 {
		return nil, fmt.Errorf("%s gave no definition of table %s", conn.Name, name)
	}
	p := newParser(d, Statement{Text: []byte(rows[0][1]), Database: name.Database})
	p.expect("create table", "create partition table")
	p.tableName()
	s := p.tableBody(name, "")
	if p.err != nil {
		return nil, fault.Fix(fmt.Errorf("cannot understand the definition of table %s: %w", name, p.err), "leave the table out of source.tables")
	}
	for i := range s.Columns {
		if err := recoverLabels(ctx, conn, d, name, s.Columns[i].SQL); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// recoverLabels mends the members of an ENUM or SET, in which SHOW CREATE TABLE
// puts "?" for each character beyond three bytes. It has the server store each
// member's number in a value of the column's type, and reads no row.
func recoverLabels(ctx context.Context, conn *mysqlconn.Conn, d *dialect.Dialect, table change.TableName, sql *change.SQLColumn) error {
	if !slices.ContainsFunc(sql.Labels, func(label string) bool { return strings.Contains(label, "?") }) {
		return nil
	}
	shown := slices.Clone(sql.Labels)
	for i, label := range shown {
		if !strings.Contains(label, "?") {
			continue
		}
		number := uint64(i + 1)
		if sql.Type == "set" {
			number = 1 << i
		}
		query := "WITH RECURSIVE m (n, v) AS (SELECT 0, t.%[2]s FROM (SELECT 1) one LEFT JOIN %[1]s t ON FALSE UNION ALL SELECT 1, %[3]d FROM m WHERE n = 0) " +
			"SELECT v FROM m WHERE n = 1"
		if d.Grammar().AnchoredVariables {
			query = "BEGIN NOT ATOMIC DECLARE v TYPE OF %[1]s.%[2]s DEFAULT %[3]d; SELECT v; END"
		}
		whole, err := conn.Value(ctx, fmt.Sprintf(query, dialect.Table(table), dialect.Name(sql.Name), number))
		if err == nil && strings.ReplaceAll(label, "?", "") != strings.Map(withinThreeBytes, whole) {
			err = fault.Fix(fmt.Errorf("%s shows it only in part", conn.Name), "make the column a VARCHAR, or leave the table out of source.tables")
		}
		if err != nil {
			return fmt.Errorf("cannot read member %d of column %q of table %s: %w", i+1, sql.Name, table, err)
		}
		sql.Labels[i] = whole
	}
	if at := slices.IndexFunc(shown, func(label string) bool { return dialect.Text(label) == sql.Default }); at >= 0 {
		sql.Default = dialect.Text(sql.Labels[at])
	} else if strings.Contains(sql.Default, "?") {
		sql.Default = ""
	}
	return nil
}

func withinThreeBytes(r rune) rune {
	if r == '?' || r > 0xFFFF {
		return -1
	}
	return r
}
