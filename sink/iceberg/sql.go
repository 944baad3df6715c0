package iceberg

import (
	"context"
	"fmt"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// sqlCatalog keeps the pointers in a MySQL-family database, in the tables that
// Iceberg's JDBC catalog and PyIceberg's SQL catalog use.
type sqlCatalog struct {
	settings *Catalog
	name     string

	lock sync.Mutex
	conn *mysqlconn.Conn // nil after an error
}

// Three columns of 255 characters fit a key at four bytes each.
const sqlTables = `CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
	metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
	PRIMARY KEY (catalog_name, table_namespace, table_name)) CHARSET utf8mb4 COLLATE utf8mb4_bin;
CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
	PRIMARY KEY (catalog_name, namespace, property_key)) CHARSET utf8mb4 COLLATE utf8mb4_bin`

// run returns the rows of a script's last statement.
func (c *sqlCatalog) run(ctx context.Context, statements ...string) (rows [][]string, err error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.conn == nil {
		account := mysqlconn.Account{User: c.settings.User, Password: c.settings.Password, TLS: c.settings.TLS}
		if c.conn, err = mysqlconn.Dial(ctx, "sink.catalog", c.settings.Address, account); err != nil {
			return nil, err
		}
		statements = append([]string{"USE " + dialect.Name(c.settings.Database)}, statements...)
	}
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	last := len(statements) - 1
	for _, statement := range statements[:last] {
		if err == nil {
			err = c.conn.Exec(ctx, statement)
		}
	}
	if err == nil {
		rows, err = c.conn.Rows(ctx, statements[last])
	}
	if err != nil {
		c.conn.Close()
		c.conn = nil
	}
	return rows, stalled(ctx, err)
}

func (c *sqlCatalog) where(name change.TableName) string {
	return fmt.Sprintf(" WHERE catalog_name = %s AND table_namespace = %s AND table_name = %s", dialect.Text(c.name), dialect.Text(name.Database), dialect.Text(name.Name))
}

func (c *sqlCatalog) get(ctx context.Context, name change.TableName) (string, error) {
	rows, err := c.run(ctx, "SELECT metadata_location FROM iceberg_tables"+c.where(name))
	if len(rows) > 0 {
		return rows[0][0], nil
	} else if mysqlconn.Code(err) == mysql.ER_NO_SUCH_TABLE {
		return "", nil
	}
	return "", err
}

func (c *sqlCatalog) swap(ctx context.Context, old string, next *version) error {
	const changed = "SELECT ROW_COUNT()"
	statement := fmt.Sprintf("UPDATE iceberg_tables SET metadata_location = %s, previous_metadata_location = %s%s AND metadata_location = %[2]s",
		dialect.Text(next.path), dialect.Text(old), c.where(next.name))
	if old == "" {
		statement = fmt.Sprintf("INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES (%s, %s, %s, %s)",
			dialect.Text(c.name), dialect.Text(next.name.Database), dialect.Text(next.name.Name), dialect.Text(next.path))
	}
	const strict = "SET sql_mode = 'STRICT_ALL_TABLES'" // a path must not be cut short
	rows, err := c.run(ctx, strict, statement, changed)
	if mysqlconn.Code(err) == mysql.ER_NO_SUCH_TABLE {
		rows, err = c.run(ctx, sqlTables, strict, statement, changed)
	}
	if mysqlconn.Code(err) == mysql.ER_DUP_ENTRY || err == nil && rows[0][0] != "1" {
		return errConflict
	}
	return err
}

func (c *sqlCatalog) remove(ctx context.Context, v *version) error {
	_, err := c.run(ctx, "DELETE FROM iceberg_tables"+c.where(v.name)+" AND metadata_location = "+dialect.Text(v.path), "SELECT 1")
	return err
}

// stalled lets the pipeline try again after a call that took too long.
func stalled(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fault.Transient(err)
	}
	return err
}
