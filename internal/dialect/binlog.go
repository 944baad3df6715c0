package dialect

import "cmp"

// IdentityVariable names the variable that tells one server from another.
func (d *Dialect) IdentityVariable() string {
	if d.Flavor == MariaDB {
		return "server_id"
	}
	return cmp.Or(d.identity, "server_uuid")
}

// ExecutedQuery returns the GTIDs of the transactions in the server's history.
func (d *Dialect) ExecutedQuery() string {
	if d.Flavor == MariaDB {
		return "SELECT @@GLOBAL.gtid_binlog_pos"
	}
	return "SELECT @@GLOBAL.gtid_executed"
}

// SnapshotQuery returns, as pairs of a name and a value, the binlog position that a
// read of the session corresponds to. It is empty for a server that cannot tell.
func (d *Dialect) SnapshotQuery() string {
	if d.Flavor == MariaDB {
		return "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'"
	}
	return ""
}

// ReplicaQuery returns a row for each server that this one replicates from.
func (d *Dialect) ReplicaQuery() string {
	switch {
	case d.Flavor == MariaDB:
		return "SHOW ALL SLAVES STATUS"
	case d.Version >= 80022:
		return "SHOW REPLICA STATUS"
	}
	return "SHOW SLAVE STATUS"
}

// FlagsHoldTimestampDefaults says that a query event has the session's
// explicit_defaults_for_timestamp among its flags, not as a variable of its own.
func (d *Dialect) FlagsHoldTimestampDefaults() bool {
	return d.Flavor == MariaDB && d.Version >= 100517
}
