package dialect

// WriterSettings continues a SET statement with what a session needs to store rows
// and definitions as they are.
func (d *Dialect) WriterSettings() string {
	if d.Flavor == MariaDB {
		return ", check_constraint_checks = 0, max_statement_time = 0"
	}
	if d.Version >= 80400 {
		return ", max_execution_time = 0, restrict_fk_on_non_standard_key = 0"
	}
	return ", max_execution_time = 0"
}

func (d *Dialect) aliasesInsertedRow() bool { return d.Flavor == MySQL && d.Version >= 80019 }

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
