// Package dialect holds, as one value, how a MySQL-family server differs from
// the others, and spells SQL for it.
package dialect

import (
	"context"
	"fmt"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// Flavor is a family of servers, under go-mysql's name for it.
type Flavor string

// The flavors.
const (
	MySQL   Flavor = "mysql"
	MariaDB Flavor = "mariadb"
)

// Dialect describes one server.
type Dialect struct {
	Traits
	Flavor Flavor
	// Version is the number that versioned comments use: 80402 for 8.4.2.
	Version int
	// FoldsNames says that the server stores table names in lower case.
	FoldsNames bool
	// HeadQuery returns the binlog's current file and position.
	HeadQuery  string
	Collations *Collations
	// SplitLog says that the binlog is read from streams that keep the order of changes
	// by primary key only. No other unique index then holds at every moment.
	SplitLog bool
}

// Detect asks a server what it is.
func Detect(ctx context.Context, conn *mysqlconn.Conn) (*Dialect, error) {
	rows, err := conn.Rows(ctx, "SELECT VERSION(), @@lower_case_table_names")
	if err != nil {
		return nil, err
	}
	version := rows[0][0]
	if err := checkSystem(conn, version); err != nil {
		return nil, err
	}
	var major, minor, patch int
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return nil, fault.Fix(fmt.Errorf("%s has the unknown version %q", conn.Name, version), "use MySQL 8 or MariaDB 10.5 or later")
	}
	d := &Dialect{Traits: traits[conn.System], Flavor: MySQL, Version: major*10000 + minor*100 + patch, FoldsNames: rows[0][1] != "0", HeadQuery: "SHOW MASTER STATUS"}
	if strings.Contains(version, "MariaDB") {
		d.Flavor = MariaDB
	} else if d.UnenforcedKeys { // its numbers are its own, and its SQL is an old MySQL's
		d.Version = 50100
	} else if d.Version >= 80200 && !d.IsCluster() {
		d.HeadQuery = "SHOW BINARY LOG STATUS"
	}
	d.Collations, err = loadCollations(ctx, conn, d)
	return d, err
}
