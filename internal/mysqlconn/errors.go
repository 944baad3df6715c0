package mysqlconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/fault"
)

// Code returns the server's number for an error, or 0 if no server sent it.
func Code(err error) int {
	if server, ok := errors.AsType[*mysql.MyError](err); ok {
		return int(server.Code)
	}
	return 0
}

// passing holds the server errors that a later attempt may not meet.
var passing = map[int]bool{
	mysql.ER_CON_COUNT_ERROR: true, mysql.ER_SERVER_SHUTDOWN: true, mysql.ER_TOO_MANY_USER_CONNECTIONS: true,
	mysql.ER_LOCK_WAIT_TIMEOUT: true, mysql.ER_LOCK_DEADLOCK: true, mysql.ER_QUERY_INTERRUPTED: true,
	mysql.ER_NET_READ_ERROR: true, mysql.ER_NET_READ_INTERRUPTED: true,
	mysql.ER_NET_ERROR_ON_WRITE: true, mysql.ER_NET_WRITE_INTERRUPTED: true,
	mysql.ER_TABLE_DEF_CHANGED: true, mysql.ER_ERROR_DURING_COMMIT: true,
	1927: true, // MariaDB: the connection was killed
	3169: true, // MySQL: the session was killed
	4031: true, // MySQL: disconnected for inactivity
}

// Explain names the server in an error of this session, or of another to the
// same server, and marks it if it may pass.
func (c *Conn) Explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	server, ok := errors.AsType[*mysql.MyError](err)
	if !ok {
		return fault.Transient(fault.Fix(fmt.Errorf("%s: the connection was lost: %w", c.Name, err), "check the server and the network"))
	}
	err = fmt.Errorf("%s: %w", c.Name, server)
	if passing[int(server.Code)] {
		return fault.Transient(err)
	}
	if c.System == PolarDBX || c.System == DRDS {
		return explainSharded(err, server)
	}
	return err
}

func explainLogin(role string, address Address, account Account, err error) error {
	server, fromServer := errors.AsType[*mysql.MyError](err)
	if fromServer {
		err = server
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	described := fmt.Errorf("cannot connect to %s %s: %w", role, address, err)
	switch {
	case Code(err) == mysql.ER_ACCESS_DENIED_ERROR:
		return fault.Fix(described, "check %[1]s.user and %[1]s.password, and that the account %[2]q may connect from this host", role, account.User)
	case Code(err) == 3159: // require_secure_transport
		return fault.Fix(described, "set %s.tls", role)
	case badCertificate || strings.Contains(err.Error(), "x509:"):
		return fault.Fix(described, "set %[1]s.tls.ca to the authority that signed the server's certificate, and %[1]s.tls.server_name to the name in it", role)
	case strings.Contains(err.Error(), "does not support TLS"):
		return fault.Fix(described, "turn TLS on in the server, or remove %s.tls", role)
	case fromServer && !passing[Code(err)]:
		return fault.Fix(described, "check the account %q on that server", account.User)
	}
	return fault.Transient(fault.Fix(described, "check %s.address, and that the server is running and reachable from here", role))
}

// named finds the parts of a server's message that are names, not values.
var named = regexp.MustCompile("(?i)for (column|key|field) ('[^']*'|`[^ ]*`)( at row \\d+)?$|^(column|field) '[^']*' [a-z' ]+$")

// Redact returns what may be shown of a server's message about a statement that
// held rows: servers quote the value that they refuse.
func Redact(message string) string {
	quote := strings.IndexAny(message, "'`\"(")
	if quote < 0 {
		return message
	}
	at := named.FindStringIndex(message)
	switch {
	case at == nil:
		return message[:quote] + "..."
	case at[0] <= quote:
		return message
	}
	return message[:quote] + "... " + message[at[0]:]
}
