package dialect

import "millrace/internal/change"

// WriterSettings lists, for a SET statement, what a session needs to store rows and
// definitions as they are.
func (d *Dialect) WriterSettings() string {
	const basic = "foreign_key_checks = 0, unique_checks = 1, max_error_count = 65535, net_write_timeout = 3600"
	const common = basic + ", explicit_defaults_for_timestamp = 1"
	switch {
	case d.Shards(): // where that is read-only
		return basic
	case d.Flavor == MariaDB:
		return common + ", check_constraint_checks = 0, max_statement_time = 0"
	case d.Version >= 80400:
		return common + ", max_execution_time = 0, restrict_fk_on_non_standard_key = 0"
	}
	return common + ", max_execution_time = 0"
}

// UpsertCanMiss reports whether the server may leave a row of the table in place,
// beside its new version, when it is upserted. The row must be deleted first.
func (d *Dialect) UpsertCanMiss(table *change.Schema) bool { return table.SQL.Sharding != "" }

func (d *Dialect) aliasesInsertedRow() bool {
	return d.Flavor == MySQL && d.Version >= 80019 && !d.Shards()
}

// OnDuplicateKey starts the assignments that make an INSERT an upsert.
func (d *Dialect) OnDuplicateKey() string {
	if d.aliasesInsertedRow() {
		return " AS _millrace_row ON DUPLICATE KEY UPDATE "
	}
	return " ON DUPLICATE KEY UPDATE "
}

// Inserted refers, in those assignments, to the new value of a quoted column.
func (d *Dialect) Inserted(column string) string {
	if d.aliasesInsertedRow() {
		return "_millrace_row." + column
	}
	return "VALUES(" + column + ")"
}
