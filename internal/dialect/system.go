package dialect

import (
	"fmt"
	"regexp"
	"strings"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// Traits are how a system differs from MySQL, whatever its version. They are zero for
// MySQL and MariaDB.
type Traits struct {
	// Product is the system's name in a message.
	Product string
	// SystemDatabases are hidden besides MySQL's own.
	SystemDatabases []string
	// NoBinlog says that tables can only be copied.
	NoBinlog bool
	// ClockQuery returns a fresh TSO. It is set for a binlog that is built after the
	// commits, from those of many nodes, and is ordered by such timestamps. A row is
	// visible there before its event is logged, and no statement locks a table.
	ClockQuery string
	// ShardHint, given a table, a group and a physical table, sends a query to one shard.
	// It is set for the systems that shard.
	ShardHint string
	// UnenforcedKeys says that a key proves nothing, so definitions are read without.
	UnenforcedKeys bool
	// identity stands in for server_uuid, which a cluster has one of for each node.
	identity string
}

var traits = map[mysqlconn.System]Traits{
	mysqlconn.PolarDBX: {
		Product: "PolarDB-X", SystemDatabases: []string{"polardbx", "metadb", "__cdc__"}, ClockQuery: "SELECT TSO_TIMESTAMP()", identity: "server_id",
		ShardHint: `/*+TDDL:SCAN(TABLE="%[1]s",REAL_TABLE=("%[3]s"),NODE="%[2]s")*/`,
	},
	mysqlconn.DRDS: {
		Product: "DRDS", NoBinlog: true, identity: "version",
		ShardHint: `/*+TDDL({'type':'direct','vtab':'%s','dbid':'%s','realtabs':['%s']})*/`,
	},
	mysqlconn.GBase8a: {Product: "GBase 8a", SystemDatabases: []string{"gbase", "gclusterdb", "gctmpdb"}, NoBinlog: true, UnenforcedKeys: true, identity: "version"},
}

// TraitsOf returns what is known of a system without asking a server.
func TraitsOf(system mysqlconn.System) Traits { return traits[system] }

// Shards reports whether tables are split over nodes, by clauses of the system's own.
func (t Traits) Shards() bool { return t.ShardHint != "" }

// Stamped reports whether the binlog is ordered by the timestamps of ClockQuery.
func (t Traits) Stamped() bool { return t.ClockQuery != "" }

// IsCluster reports whether the server's global variables are only those of some node.
func (t Traits) IsCluster() bool { return t.identity != "" }

// checkSystem holds the type in the pipeline file against the server's version, which
// does not tell PolarDB-X from DRDS.
func checkSystem(conn *mysqlconn.Conn, version string) error {
	role, _, _ := strings.Cut(conn.Name, " ")
	switch shards, declared := strings.Contains(version, "-TDDL-") || strings.Contains(version, "-PXC-"), traits[conn.System]; {
	case shards && !declared.Shards():
		return fault.Fix(fmt.Errorf("%s is PolarDB-X (%s)", conn.Name, version), "set %s.type to polardbx, or to drds for PolarDB-X 1.0", role)
	case !shards && declared.Shards():
		return fault.Fix(fmt.Errorf("%s is not a distributed %s (%s)", conn.Name, declared.Product, version), "set %s.type to mysql, as for the Standard Edition", role)
	}
	return nil
}

// DatabaseMode returns the option with which a database can hold a table's sharding.
func (d *Dialect) DatabaseMode(table *change.SQLTable) string {
	if !d.Stamped() {
		return ""
	}
	if table != nil && inDRDSMode(table.Sharding) {
		return " MODE = 'drds'"
	}
	return " MODE = 'auto'"
}

// Holds reports whether the server can split a table or an index by a sharding clause.
// Only PolarDB-X has the AUTO mode, whose clauses are PARTITION BY and SINGLE.
func (d *Dialect) Holds(sharding string) bool {
	return d.Stamped() || d.Shards() && (inDRDSMode(sharding) || strings.EqualFold(sharding, "BROADCAST"))
}

var inDRDSMode = regexp.MustCompile(`(?i)\b[DT]BPARTITION BY\b`).MatchString

// LockHolder returns the session in a result of IS_USED_LOCK, before which PolarDB-X
// puts its node.
func LockHolder(result string) string { return result[strings.LastIndex(result, ":")+1:] }
