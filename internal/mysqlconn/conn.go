// Package mysqlconn connects to MySQL-family servers. It ties each call to a
// context, and turns failures into errors that name a remedy.
package mysqlconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"
	"unsafe"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/tlsconfig"
)

// Account is how to log in, on whichever address.
type Account struct {
	User     string            `yaml:"user,required"`
	Password string            `yaml:"password"`
	TLS      *tlsconfig.Config `yaml:"tls"`
	// System is what the section's type says that the server is.
	System System
}

// Address is "host:port". The port defaults to 3306.
type Address string

// UnmarshalText checks the address and completes it.
func (a *Address) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(string(text))
	if err != nil {
		host, port, err = net.SplitHostPort(string(text) + ":3306")
	}
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" {
		return errors.New("an address is host:port, such as 127.0.0.1:3306")
	}
	*a = Address(net.JoinHostPort(host, port))
	return nil
}

// Split returns the host and the port.
func (a Address) Split() (string, uint16) {
	host, port, _ := net.SplitHostPort(string(a))
	number, _ := strconv.ParseUint(port, 10, 16)
	return host, uint16(number)
}

const (
	connectTimeout = 10 * time.Second
	// MaxPacket is the largest packet that any server sends or accepts.
	MaxPacket = 1 << 30
)

// dialer notices a dead peer within a minute, even during a long statement.
var dialer = net.Dialer{
	Timeout:         connectTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 10 * time.Second, Count: 4},
}

// Conn is one session, for one goroutine at a time. A context that ends during a
// call closes the connection.
type Conn struct {
	// Name says which server this is, as in "source 10.0.0.1:3306".
	Name   string
	System System
	hint   string
	user   string
	client *client.Conn
	socket *socket
}

// Dial opens a session that speaks utf8mb4, in UTC, with backslash escapes and
// several statements to a call. role is the section of the file that set it up.
func Dial(ctx context.Context, role string, address Address, account Account) (*Conn, error) {
	c := &Conn{Name: role + " " + string(address), System: account.System, user: account.User}
	host, _ := address.Split()
	tlsConfig, err := account.TLS.Load(host)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", role, err)
	}
	c.socket = &socket{}
	if c.socket.Conn, err = dialer.DialContext(ctx, "tcp", string(address)); err != nil {
		return nil, explainLogin(role, address, account, err)
	}
	login, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	stop := context.AfterFunc(login, c.Close)
	c.client, err = client.ConnectWithDialer(login, "tcp", string(address), account.User, account.Password, "",
		func(context.Context, string, string) (net.Conn, error) { return c.socket, nil },
		func(conn *client.Conn) error {
			conn.SetTLSConfig(tlsConfig)
			conn.SetAttributes(map[string]string{"program_name": "millrace"})
			return errors.Join(conn.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), conn.SetCapability(mysql.CLIENT_MULTI_RESULTS))
		})
	stop()
	if err != nil {
		c.Close()
		return nil, explainLogin(role, address, account, err)
	}
	c.client.MaxAllowedPacket = MaxPacket
	err = c.Exec(ctx, sessions[c.System].settings)
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the session, and with it any open transaction. Any goroutine may call it.
func (c *Conn) Close() { _ = c.socket.Close() }

// ID is the server's number for the session.
func (c *Conn) ID() uint32 { return c.client.GetConnectionID() }

// Exec runs statements that return no rows.
func (c *Conn) Exec(ctx context.Context, sql string) error {
	_, err := c.Script(ctx, unsafe.Slice(unsafe.StringData(sql), len(sql)))
	return err
}

// BeginSnapshot starts a transaction that sees all tables as they are now.
func (c *Conn) BeginSnapshot(ctx context.Context) error {
	return c.Exec(ctx, sessions[c.System].snapshot)
}

// BecomeReader sets the session up to read a source's tables.
func (c *Conn) BecomeReader(ctx context.Context) error { return c.Exec(ctx, sessions[c.System].reader) }

// WithHint returns the same session, with a comment before each query that returns rows.
func (c *Conn) WithHint(hint string) *Conn {
	hinted := *c
	hinted.hint = hint
	return &hinted
}

// Outcome is what one statement did.
type Outcome struct {
	Affected uint64
	Warnings int
}

// Script runs statements that return no rows, separated by semicolons, in one
// round trip. It stops at the first that fails, and reports those before it.
func (c *Conn) Script(ctx context.Context, sql []byte) ([]Outcome, error) {
	defer context.AfterFunc(ctx, c.Close)()
	var outcomes []Outcome
	var failure error
	_, err := c.client.ExecuteMultiple(unsafe.String(unsafe.SliceData(sql), len(sql)), func(result *mysql.Result, err error) {
		if failure = err; err == nil {
			outcomes = append(outcomes, Outcome{result.AffectedRows, int(result.Warnings)})
		}
	})
	if err == nil {
		err = failure
	}
	return outcomes, c.Explain(ctx, err)
}

// Stream runs a query and visits each row, which is valid during the visit only.
// An error from visit closes the connection.
func (c *Conn) Stream(ctx context.Context, sql string, visit func([]mysql.FieldValue) error) error {
	defer context.AfterFunc(ctx, c.Close)()
	var result mysql.Result
	var refusal error
	err := c.client.ExecuteSelectStreaming(c.hint+sql, &result, func(row []mysql.FieldValue) error {
		refusal = visit(row)
		return refusal
	}, nil)
	if refusal != nil {
		c.Close()
		return refusal
	}
	return c.Explain(ctx, err)
}

// Rows runs a query with a small result. NULL reads as "".
func (c *Conn) Rows(ctx context.Context, sql string) ([][]string, error) {
	var rows [][]string
	err := c.Stream(ctx, sql, func(fields []mysql.FieldValue) error {
		row := make([]string, len(fields))
		for i := range fields {
			if fields[i].Type == mysql.FieldValueTypeString {
				row[i] = string(fields[i].AsString())
			} else if fields[i].Type != mysql.FieldValueTypeNull {
				row[i] = fields[i].String()
			}
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// Value runs a query and returns its first cell, or "" if it has no rows.
func (c *Conn) Value(ctx context.Context, sql string) (string, error) {
	rows, err := c.Rows(ctx, sql)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][0], nil
}

// Pairs runs a query and maps its first column to its second.
func (c *Conn) Pairs(ctx context.Context, sql string) (map[string]string, error) {
	rows, err := c.Rows(ctx, sql)
	pairs := make(map[string]string, len(rows))
	for _, row := range rows {
		pairs[row[0]] = row[1]
	}
	return pairs, err
}

// User is the name of the session's account.
func (c *Conn) User() string { return c.user }
