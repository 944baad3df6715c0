package polardbx

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
)

// session is one client, with a session of its own on the backend.
type session struct {
	server.EmptyHandler
	*Emulator
	ctx      context.Context
	socket   net.Conn
	front    *server.Conn
	back     *client.Conn
	database string

	knowsChecksums, keepsForeignKeys bool
}

func (e *Emulator) serve(ctx context.Context, protocol *server.Server, socket net.Conn) {
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	s := &session{Emulator: e, ctx: ctx, socket: socket}
	var err error
	if s.front, err = protocol.NewCustomizedConn(socket, e.accounts, s); err != nil {
		return
	}
	e.mu.Lock()
	password := e.passwords[s.front.GetUser()]
	e.mu.Unlock()
	if s.back, err = client.Connect(e.backend.Address, s.front.GetUser(), password, s.database); err != nil {
		return
	}
	s.back.MaxAllowedPacket = 1 << 30
	defer s.back.Close()
	for s.front.HandleCommand() == nil && !s.front.Closed() {
	}
}

// UseDB implements server.Handler.
func (s *session) UseDB(name string) error {
	if s.database = strings.Clone(name); s.back == nil {
		return nil
	}
	return s.back.UseDB(name)
}

// HandleMultiQuery implements server.MultiResultHandler.
func (s *session) HandleMultiQuery(script string, more func(*mysql.Result) error) (result *mysql.Result, err error) {
	for i, statement := range split(script) {
		if i > 0 {
			if err := more(result); err != nil {
				return nil, err
			}
		}
		if result, err = s.answer(statement); err != nil {
			if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
				return nil, s.respell(refusal)
			}
			s.socket.Close()
			return nil, err
		}
		s.front.SetWarnings(result.Warnings)
	}
	return result, nil
}

// split cuts a script at the semicolons outside quotes.
func split(script string) (statements []string) {
	var quote byte
	start := 0
	for i := 0; i <= len(script); i++ {
		switch {
		case i == len(script) || quote == 0 && script[i] == ';':
			if statement := strings.TrimSpace(script[start:i]); statement != "" {
				statements = append(statements, statement)
			}
			start = i + 1
		case quote == '\'' && script[i] == '\\':
			i++
		case quote == 0 && (script[i] == '\'' || script[i] == '`'):
			quote = script[i]
		case quote == script[i]:
			quote = 0
		}
	}
	return statements
}

// A rule answers the statements that begin with its pattern.
type rule struct {
	pattern *regexp.Regexp
	answer  func(s *session, match []string) (*mysql.Result, error)
}

func on(pattern string, answer func(*session, []string) (*mysql.Result, error)) rule {
	return rule{regexp.MustCompile(`(?is)^(?:` + pattern + `)`), answer}
}

func done(*session, []string) (*mysql.Result, error) { return &mysql.Result{}, nil }

func refuse(code uint16, text string) func(*session, []string) (*mysql.Result, error) {
	return func(*session, []string) (*mysql.Result, error) { return nil, mysql.NewError(code, text) }
}

var everywhere = []rule{
	on(`SELECT VERSION\(\)(.*)`, func(s *session, m []string) (*mysql.Result, error) {
		return s.back.Execute(fmt.Sprintf("SELECT '%s'%s", s.options.System, m[1]))
	}),
	on(`SELECT @@max_allowed_packet$`, func(*session, []string) (*mysql.Result, error) { return table("limit", []any{maxPacket}) }),
	on("USE `?([^`]+)`?$", func(s *session, m []string) (*mysql.Result, error) { return &mysql.Result{}, s.UseDB(m[1]) }),
	on(`SET [^']*\b(show_gipk\w*|restrict_fk\w*)`, refuse(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, "Unknown system variable")),
}

var sharded = []rule{
	on(`SET .*\bexplicit_defaults_for_timestamp\b`, refuse(mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR, "Variable 'explicit_defaults_for_timestamp' is a read only variable")),
	on(`SET .*18446744073709551615`, refuse(mysql.ER_WRONG_TYPE_FOR_VAR, "Incorrect argument type to variable 'sql_select_limit'")),
	on(`SET ENABLE_FOREIGN_KEY = true`, func(s *session, m []string) (*mysql.Result, error) { s.keepsForeignKeys = true; return done(s, m) }),
	on(`LOCK TABLES|UNLOCK TABLES|FLUSH TABLES`, done),
	on(`START TRANSACTION WITH CONSISTENT SNAPSHOT`, func(s *session, _ []string) (*mysql.Result, error) { return s.back.Execute("BEGIN") }),
	on(`SHOW BINARY LOG STATUS|EXPLAIN .*FORMAT|INSERT .*\) AS \w+ ON DUPLICATE`, func(s *session, _ []string) (*mysql.Result, error) {
		return nil, s.coded(4500, "ERR_PARSER", "syntax error")
	}),
	on(`DELETE FROM \S+$`, func(s *session, _ []string) (*mysql.Result, error) {
		return nil, s.coded(4620, "ERR_FORBID_EXECUTE_DML_ALL", "Forbid execute DELETE ALL or UPDATE ALL sql")
	}),
	on(`SELECT (IS_USED_LOCK.*)`, func(s *session, m []string) (*mysql.Result, error) {
		return s.back.Execute("SELECT CONCAT('1:', " + m[1] + ")")
	}),
	on(`SHOW TOPOLOGY FROM (\S+)`, (*session).showTopology),
	on(`SHOW RULE FROM (\S+)`, (*session).showRule),
	on(`SHOW CREATE TABLE (.+)`, (*session).showCreate),
	on(`(?:CREATE|ALTER|DROP|RENAME|TRUNCATE) .*`, (*session).define),
}

var rules = map[System][]rule{
	PolarDBX: append([]rule{
		on(`/\*\+TDDL:SCAN\(TABLE="(?:.+?)",REAL_TABLE=\("(.+?)"\),NODE="(.+?)"\)\*/(.* FROM )(\S+)(.*)`, (*session).readShard),
		on(`SET TRANSACTION_POLICY = TSO`, done),
		on(`SET @master_binlog_checksum`, func(s *session, m []string) (*mysql.Result, error) { s.knowsChecksums = true; return done(s, m) }),
		on(`SELECT TSO_TIMESTAMP\(\)`, (*session).timestamp),
		on(`SHOW (MASTER STATUS|BINARY LOGS|BINARY STREAMS)(?: WITH '(.+)')?`, (*session).showLog),
	}, sharded...),
	DRDS: append([]rule{
		on(`/\*\+TDDL\(\{'type':'direct','vtab':'.+?','dbid':'(.+?)','realtabs':\['(.+?)'\]\}\)\*/(.* FROM )(\S+)(.*)`, func(s *session, m []string) (*mysql.Result, error) {
			m[1], m[2] = m[2], m[1]
			return s.readShard(m)
		}),
		on(`SHOW (MASTER|BINARY)|SELECT TSO_|SET TRANSACTION_POLICY`, refuse(4998, "ERR-CODE: [TDDL-4998][ERR_NOT_SUPPORT] not support yet!")),
	}, sharded...),
	GBase8a: {
		on(`SET .*\b(sql_safe_updates|max_execution_time|explicit_defaults\w*|foreign_key_checks)\b`, refuse(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, "Unknown system variable")),
		on(`REPLACE|INSERT IGNORE|INSERT .*\)[\w ]* ON DUPLICATE KEY|SELECT .* FOR UPDATE$|SELECT (GET|IS_USED)_LOCK|SHOW (MASTER|BINARY)|SET (SESSION )?TRANSACTION|START TRANSACTION WITH`,
			refuse(mysql.ER_PARSE_ERROR, "You have an error in your SQL syntax")),
		on("(CREATE|ALTER) TABLE .*` (json|enum|set|bit|binary|varbinary|year|geometry|\\w+(\\(\\d+\\))? unsigned)\\b", refuse(mysql.ER_NOT_SUPPORTED_YET, "unsupported data type")),
		on(`BEGIN|START TRANSACTION|COMMIT|ROLLBACK`, done),
		on(`CREATE TABLE .*`, func(s *session, m []string) (*mysql.Result, error) {
			return s.back.Execute(keys.ReplaceAllString(m[0], ""))
		}),
	},
}

// keys are accepted by GBase 8a, and not enforced.
var keys = regexp.MustCompile(`(?i),\s*(PRIMARY KEY|UNIQUE KEY \S+) \([^)]*\)| PRIMARY KEY| DISTRIBUTED BY ?\([^)]*\)`)

var holdsRows = regexp.MustCompile(`^(INSERT|REPLACE|DELETE|UPDATE|SET @)`)

func (s *session) answer(statement string) (*mysql.Result, error) {
	switch f := s.note(statement); {
	case f == nil:
	case f.first != nil:
		f.first()
	case f.err != nil:
		return nil, f.err
	default:
		return table("ID")
	}
	abridged := statement
	if long := 4 << 10; len(statement) > long && holdsRows.MatchString(statement[:20]) { // patterns are slow, and only refuse these
		abridged = statement[:100] + statement[len(statement)-long/2:]
	}
	for _, list := range [][]rule{everywhere, rules[s.options.System]} {
		for _, r := range list {
			if match := r.pattern.FindStringSubmatch(abridged); match != nil {
				return r.answer(s, match)
			}
		}
	}
	return s.back.Execute(statement)
}

// respell gives an error of the backend the number and the text that the system has for it.
func (s *session) respell(err *mysql.MyError) error {
	switch {
	case s.options.System == GBase8a:
	case err.Code == mysql.ER_NO_SUCH_TABLE:
		return s.coded(4006, "ERR_TABLE_NOT_EXIST", err.Message)
	case err.Code == mysql.ER_TABLEACCESS_DENIED_ERROR:
		return s.coded(5108, "ERR_CHECK_PRIVILEGE_FAILED_ON_TABLE", err.Message)
	}
	return err
}

// coded returns one of PolarDB-X's own errors.
func (s *session) coded(code uint16, name, text string) error {
	prefix := map[System]string{PolarDBX: "PXC", DRDS: "TDDL"}[s.options.System]
	return mysql.NewError(code, fmt.Sprintf("[17a3c5e1c2001000][127.0.0.1:8527][%s]ERR-CODE: [%s-%d][%s] %s", s.database, prefix, code, name, text))
}

// table returns a result with the columns that a line names.
func table(columns string, rows ...[]any) (*mysql.Result, error) {
	set, err := mysql.BuildSimpleTextResultset(strings.Fields(columns), rows)
	return mysql.NewResult(set), err
}
