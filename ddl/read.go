package ddl

import (
	"context"
	"fmt"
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
	if d.UnenforcedKeys {
		return ReadColumns(ctx, conn, d, name)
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
	return parseShown(ctx, conn, d, name, rows[0][1])
}

// ReadColumns defines a view or a table by its columns alone. It returns nil if there
// is no such thing.
func ReadColumns(ctx context.Context, conn *mysqlconn.Conn, d *dialect.Dialect, name change.TableName) (*change.Schema, error) {
	rows, err := conn.Rows(ctx, "SELECT COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = "+
		dialect.Text(name.Database)+" AND TABLE_NAME = "+dialect.Text(name.Name)+" ORDER BY ORDINAL_POSITION")
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	columns := make([]string, len(rows))
	for i, row := range rows {
		if columns[i] = dialect.Name(row[0]) + " " + row[1]; row[2] != "" {
			columns[i] += " COLLATE " + row[2]
		}
		if row[3] == "NO" {
			columns[i] += " NOT NULL"
		}
	}
	return parseShown(ctx, conn, d, name, "CREATE TABLE "+dialect.Table(name)+" ("+strings.Join(columns, ", ")+") CHARSET = utf8mb4")
}

func parseShown(ctx context.Context, conn *mysqlconn.Conn, d *dialect.Dialect, name change.TableName, text string) (*change.Schema, error) {
	p := newParser(d, Statement{Text: []byte(text), Database: name.Database})
	p.shown = true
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
