package binlog

import (
	"bytes"
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/ddl"
	"millrace/internal/dialect"
	"millrace/source/binlog/rows"
)

func isQuery(kind replication.EventType) bool {
	return kind == replication.QUERY_EVENT || kind == replication.MARIADB_QUERY_COMPRESSED_EVENT || kind == replication.EXECUTE_LOAD_QUERY_EVENT
}

// parseQuery reads a statement with its session. The text is the event's memory.
func parseQuery(d *dialect.Dialect, e *event) (s ddl.Statement, err error) {
	header := 13
	if e.kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		header += 13
	}
	if len(e.body) < header {
		return s, rows.ErrDamaged
	}
	database := header + int(binary.LittleEndian.Uint16(e.body[11:]))
	text := database + int(e.body[8]) + 1
	if len(e.body) < text {
		return s, rows.ErrDamaged
	}
	if s.Text = e.body[text:]; string(s.Text) == "BEGIN" {
		return s, nil
	}
	if e.kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		if s.Text, err = mysql.DecompressMariadbData(s.Text); err != nil {
			return s, rows.ErrDamaged
		}
	}
	s.Database = string(e.body[database : text-1])
	readSession(d, &s, e.body[header:database])
	if d.Stamped() && s.Unwrap() != nil {
		return s, rows.ErrDamaged
	}
	return s, nil
}

// The status variables of a query event.
const (
	varFlags, varSQLMode, varAutoIncrement, varCharsets, varTimeZone, varCatalog = 0, 1, 3, 4, 5, 6
	varInvoker, varDatabases, varExplicitDefaults, varUTF8MB4Collation           = 11, 12, 16, 18
)

// variableSizes gives the length of each status variable that has a fixed one.
var variableSizes = map[byte]int{
	varFlags: 4, varSQLMode: 8, varAutoIncrement: 4, varCharsets: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3,
	varExplicitDefaults: 1, 17: 8, varUTF8MB4Collation: 2, 19: 1, 20: 1, 128: 3, 129: 8,
}

// readSession reads status variables, as a replica does: up to the first that it
// does not know. Servers write new ones last.
func readSession(d *dialect.Dialect, s *ddl.Statement, variables []byte) {
	for len(variables) > 1 {
		code, value := variables[0], variables[1:]
		size, fixed := variableSizes[code]
		if !fixed {
			size = variableSize(code, value)
		}
		if size == 0 || size > len(value) {
			return
		}
		switch code {
		case varFlags:
			const explicitDefaults = 1 << 24
			s.ImplicitTimestampDefaults = d.FlagsHoldTimestampDefaults() && binary.LittleEndian.Uint32(value)&explicitDefaults == 0
		case varSQLMode:
			s.SQLMode = binary.LittleEndian.Uint64(value)
		case varCharsets:
			s.ClientCollation, s.ServerCollation = int(binary.LittleEndian.Uint16(value)), int(binary.LittleEndian.Uint16(value[4:]))
		case varExplicitDefaults:
			s.ImplicitTimestampDefaults = value[0] == 0
		case varUTF8MB4Collation:
			s.UTF8MB4Collation = int(binary.LittleEndian.Uint16(value))
		}
		variables = value[size:]
	}
}

func variableSize(code byte, value []byte) int {
	size := 1 + int(value[0])
	switch code {
	case varTimeZone, varCatalog:
		return size
	case varInvoker: // a user and a host
		if size < len(value) {
			return size + 1 + int(value[size])
		}
	case varDatabases: // a count, and that many names unless it stands for too many
		const tooMany = 254
		size = 1
		for range int(value[0]) % tooMany {
			size += bytes.IndexByte(value[size:], 0) + 1
		}
		return size
	}
	return 0
}
