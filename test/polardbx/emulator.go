// Package polardbx emulates PolarDB-X, DRDS and GBase 8a: a MySQL-protocol server in
// front of a real MySQL, with those systems' awkward behaviour. It shares no code
// with the product, and understands only the SQL that the suites and the product send.
package polardbx

import (
	"context"
	"net"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"millrace/test/testenv"
)

// System is what is emulated, as the version that it reports.
type System string

// The systems.
const (
	PolarDBX System = "8.0.32-TDDL-5.4.19-20251031"
	DRDS     System = "5.7.25-TDDL-5.4.12-16444832"
	GBase8a  System = "8.6.2.43-R33.132743"
)

// Options describe an emulator.
type Options struct {
	System System
	// Streams is the number of streams of a multi-stream binlog, beside the global one.
	Streams int
	// HiddenKey appends the hidden key to the logged rows of keyless tables.
	HiddenKey bool
	// NoBinlog spares the work of rewriting a binlog that nothing reads.
	NoBinlog bool
}

// maxPacket is the longest command that the systems take.
const maxPacket = 16 << 20

// Emulator is one cluster.
type Emulator struct {
	// MySQL reaches it as a client does. It cannot be stopped or restarted.
	*testenv.MySQL
	options  Options
	backend  *testenv.MySQL
	accounts *server.InMemoryAuthenticationHandler
	log      *binlog

	mu         sync.Mutex
	passwords  map[string]string
	faults     []fault
	statements []string
	autoMode   map[string]bool // by database
}

type fault struct {
	when  *regexp.Regexp
	err   *mysql.MyError // nil for an empty result
	first func()         // if set, it runs and the statement goes on
}

// Start starts an emulator that lasts until the test ends. Emulators that name the
// same cluster share its data.
func Start(t testing.TB, cluster string, options Options) *Emulator {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	e := &Emulator{
		options: options, accounts: server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD), passwords: map[string]string{}, autoMode: map[string]bool{},
		backend: testenv.SharedMySQL(t, cluster, testenv.MySQLOptions{Flags: []string{"--binlog-row-metadata=FULL", "--binlog-rows-query-log-events"}}),
	}
	e.Admit(t, testenv.User, testenv.Password)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		listener.Close()
		running.Wait()
	})
	if options.System == PolarDBX && !options.NoBinlog {
		e.log = startBinlog(ctx, t, e, &running)
	}
	protocol := server.NewServer(string(options.System), mysql.DEFAULT_COLLATION_ID, mysql.AUTH_NATIVE_PASSWORD, nil, nil)
	protocol.MaxAllowedPacket = maxPacket
	if err := protocol.SetCapability(mysql.CLIENT_MULTI_STATEMENTS); err != nil {
		t.Fatal(err)
	}
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { e.serve(ctx, protocol, socket) })
		}
	})
	e.MySQL = Reach(t, listener.Addr().String())
	return e
}

// Reach returns a client's view of a cluster, emulated or real, that has the account
// of package testenv.
func Reach(t testing.TB, address string) *testenv.MySQL {
	cluster := &testenv.MySQL{Address: address}
	cluster.DB = cluster.Open(t, "")
	return cluster
}

// Admit lets in an account that CREATE USER has made.
func (e *Emulator) Admit(t testing.TB, user, password string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.passwords[user] = password
	if err := e.accounts.AddUser(user, password); err != nil {
		t.Fatal(err)
	}
}

// Fail has the next statement that matches a pattern fail. A dump counts as the
// statement "DUMP". With the code 0 the statement returns no rows instead.
func (e *Emulator) Fail(pattern string, code uint16, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := fault{when: regexp.MustCompile(pattern)}
	if code != 0 {
		f.err = &mysql.MyError{Code: code, State: "HY000", Message: text}
	}
	e.faults = append(e.faults, f)
}

// Before has the next statement that matches a pattern wait for a function.
func (e *Emulator) Before(pattern string, first func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults = append(e.faults, fault{when: regexp.MustCompile(pattern), first: first})
}

// Pending counts the failures that no statement has met yet.
func (e *Emulator) Pending() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.faults)
}

// Seen returns the beginnings of the statements that have matched a pattern.
func (e *Emulator) Seen(pattern string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(e.statements), func(statement string) bool { return !wanted.MatchString(statement) })
}

// note records a statement, and returns the failure that it is to meet, if any.
func (e *Emulator) note(statement string) *fault {
	statement = string([]byte(statement[:min(len(statement), 1000)]))
	e.mu.Lock()
	defer e.mu.Unlock()
	e.statements = append(e.statements, statement)
	for i, f := range e.faults {
		if f.when.MatchString(statement) {
			e.faults = slices.Delete(e.faults, i, i+1)
			return &f
		}
	}
	return nil
}
