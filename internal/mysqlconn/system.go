package mysqlconn

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/fault"
)

// System is a product that speaks MySQL's protocol, by its `type` in a pipeline file.
type System string

// The systems. MySQL stands for MariaDB too.
const (
	MySQL    System = ""
	PolarDBX System = "polardbx"
	DRDS     System = "drds"
	GBase8a  System = "gbase8a"
)

const (
	basicSettings = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1"
	// PolarDB-X reads the limit as a signed number.
	fullSettings = basicSettings + ", sql_quote_show_create = 1, sql_select_limit = 9223372036854775807, sql_safe_updates = 0, sql_auto_is_null = 0, wait_timeout = 2147483"
	// A full pipeline stops reading, for as long as a DDL takes on the target.
	patientReader = "SET net_write_timeout = 86400, sql_mode = 'ALLOW_INVALID_DATES'"
	currentReader = patientReader + "; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
	repeatable    = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
)

// sessions holds the statements that set up any session, then one that reads a source,
// and those that begin a snapshot.
var sessions = map[System]struct{ settings, reader, snapshot string }{
	MySQL: {fullSettings, currentReader, repeatable + "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"},
	// Only the TSO policy reads all shards as of one moment: that of the first read.
	PolarDBX: {fullSettings, currentReader, "SET TRANSACTION_POLICY = TSO; " + repeatable + "BEGIN"},
	DRDS:     {basicSettings, currentReader, "BEGIN"},
	GBase8a:  {basicSettings, patientReader, "BEGIN"},
}

// ownError finds the number and the name in an error that PolarDB-X or DRDS made. The
// number on the wire may be the same, or a generic one.
var ownError = regexp.MustCompile(`^(?:\[[^\]]*\] ?)*ERR-CODE: \[(?:PXC|TDDL)-(\d+)\]\[(\w+)\]`)

// shardedPassing holds their numbers for a deadlock, a transaction that was ended or
// whose commit is in doubt, a node or a pool that is not ready, and throttling.
var shardedPassing = []int{4100, 4101, 4102, 4103, 4104, 4106, 4200, 4610, 5006, 5008, 5009, 5010, 5012, 5016, 9201, 10001, 10002, 10003, 10004}

// passingTexts come from a data node under any number, or from a binlog service that is away.
var passingTexts = []string{
	"Lock wait timeout exceeded", "Deadlock found when trying to get lock", "Query execution was interrupted", "Communications link failure", "please try later",
}

// mysqlCodes translates the errors that callers act on.
var mysqlCodes = map[string]uint16{
	"ERR_TABLE_NOT_EXIST": mysql.ER_NO_SUCH_TABLE, "ERR_UNKNOWN_DATABASE": mysql.ER_BAD_DB_ERROR,
	"ERR_CHECK_PRIVILEGE_FAILED": mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, "ERR_CHECK_PRIVILEGE_FAILED_ON_DB": mysql.ER_DBACCESS_DENIED_ERROR,
	"ERR_CHECK_PRIVILEGE_FAILED_ON_TABLE": mysql.ER_TABLEACCESS_DENIED_ERROR,
}

// explainSharded classifies err, which wraps the error of a PolarDB-X or a DRDS.
func explainSharded(err error, server *mysql.MyError) error {
	number := int(server.Code)
	if match := ownError.FindStringSubmatch(server.Message); match != nil {
		number, _ = strconv.Atoi(match[1])
		if code, known := mysqlCodes[match[2]]; known {
			server.Code = code
		}
	}
	says := func(text string) bool { return strings.Contains(server.Message, text) }
	switch {
	case says("Duplicate entry") || says(" value"): // the rest of the text is a row's
	case says("XResult stream fetch result timeout"):
		return fault.Fix(err, "one shard took longer to read than socket_timeout allows: SET GLOBAL socket_timeout = 36000000, or give the table a primary key so that it is read in short queries")
	case number == 5008:
		return fault.Transient(fault.Fix(err, "if this recurs after hours of reading one table: SET GLOBAL max_trx_duration = 100000, or give the table a primary key so that it is read in short queries"))
	case slices.Contains(shardedPassing, number) || slices.ContainsFunc(passingTexts, says):
		return fault.Transient(err)
	}
	return err
}
