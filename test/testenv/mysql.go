package testenv

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Every MySQL server has this account, with all rights.
const (
	User     = "millrace"
	Password = "test-secret"
)

// MySQLOptions describe a server. The zero value is MySQL 8.4 with a row
// binlog, GTIDs and utf8mb4, small and without fsync: it survives Kill, but
// would not survive a power cut.
type MySQLOptions struct {
	Tool    *Tool    // MySQL84 (the default), MySQL80 or MariaDB
	NoGTID  bool     // file positions only; MariaDB always has GTIDs
	Durable bool     // keep the server's own durability and buffer sizes
	Flags   []string // further server flags, which override the defaults
	Zone    string   // the server's system time zone; UTC by default
	Image   Image    // the data to start with; none by default
}

// MySQL is a MySQL or MariaDB server.
type MySQL struct {
	Address string  // 127.0.0.1:Port
	Port    string  // stays the same across restarts
	DB      *sql.DB // see Open
	Options MySQLOptions

	dir     string
	id      uint32
	process *Process
}

// StartMySQL starts a server that lasts until the test ends.
func StartMySQL(t testing.TB, options MySQLOptions) *MySQL {
	t.Helper()
	s := newMySQL(t, options)
	t.Cleanup(s.remove)
	s.Start(t)
	return s
}

// An Image is a server's data at rest, binlog included.
type Image string

// CachedImage returns the named image. The first time on a machine, it starts a
// server and has fill load it, so the name must tell all that fill does.
func CachedImage(t testing.TB, name string, options MySQLOptions, fill func(*MySQL)) Image {
	t.Helper()
	dir, err := cached(name, func(dir string) error {
		s := StartMySQL(t, options)
		fill(s)
		s.Stop(t)
		return os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(s.dir, "data")))
	})
	must(t, err)
	return Image(dir)
}

var shared sync.Map // of *sharedServer

type sharedServer struct {
	sync.Mutex
	server *MySQL
}

// SharedMySQL returns the server that this package's tests share under the
// given name and options, and starts it the first time. Tests keep apart by
// each using its own Database. Main stops the server.
func SharedMySQL(t testing.TB, name string, options MySQLOptions) *MySQL {
	t.Helper()
	if options.Tool == nil {
		options.Tool = MySQL84
	}
	entry, _ := shared.LoadOrStore(fmt.Sprint(name, options), new(sharedServer))
	slot := entry.(*sharedServer)
	slot.Lock()
	defer slot.Unlock()
	if slot.server == nil {
		slot.server = newMySQL(t, options)
	}
	slot.server.Start(t)
	return slot.server
}

func stopShared() {
	for _, entry := range shared.Range {
		if s := entry.(*sharedServer).server; s != nil {
			s.remove()
		}
	}
}

func newMySQL(t testing.TB, options MySQLOptions) *MySQL {
	t.Helper()
	if options.Tool == nil {
		options.Tool = MySQL84
	}
	options.Tool.Need(t)
	s := &MySQL{Address: FreeAddress(t), Options: options, dir: tempDir(t), id: 1 + rand.Uint32N(1<<30)}
	_, s.Port, _ = net.SplitHostPort(s.Address)
	origin := string(options.Image)
	if origin == "" {
		origin = s.template(t)
	}
	data := filepath.Join(s.dir, "data")
	must(t, os.CopyFS(data, os.DirFS(filepath.Join(origin, "data"))))
	// Without this file the server makes up a UUID of its own.
	must(t, os.RemoveAll(filepath.Join(data, "auto.cnf")))
	s.DB = s.connect(t, "")
	return s
}

// IsMariaDB tells MariaDB from MySQL.
func (s *MySQL) IsMariaDB() bool { return s.Options.Tool == MariaDB }

// command prepares the server program with the flags that every use needs.
func (s *MySQL) command(t testing.TB, dir string, flags ...string) *exec.Cmd {
	program := "mysqld"
	args := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + s.dir}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	if s.IsMariaDB() {
		program = "mariadbd"
		args = append(args, "--basedir="+mariaDBBase())
	}
	return s.Options.Tool.Command(t, program, append(args, flags...)...)
}

func mariaDBBase() string {
	if MariaDB.bin != "" {
		return filepath.Join(MariaDB.bin, "..", "usr")
	}
	path, _ := exec.LookPath("mariadbd")
	return filepath.Dir(filepath.Dir(path))
}

// template returns a cached folder with an initialised data directory, which
// is many times quicker to copy than to make.
func (s *MySQL) template(t testing.TB) string {
	t.Helper()
	tool := s.Options.Tool
	account := WriteFile(t, "account.sql", fmt.Sprintf(
		"FLUSH PRIVILEGES;\nCREATE USER %s IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO %[1]s WITH GRANT OPTION;\n", User, Password))
	dir, err := cached(tool.name+"-data", func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		cmd := s.command(t, dir, "--initialize-insecure", "--init-file="+account,
			"--innodb-redo-log-capacity=8M", "--innodb-doublewrite=0", "--innodb-flush-method=nosync")
		if s.IsMariaDB() {
			cmd = tool.Command(t, "mariadb-install-db", "--no-defaults", "--basedir="+mariaDBBase(),
				"--datadir="+filepath.Join(dir, "data"), "--extra-file="+account,
				"--skip-test-db", "--skip-name-resolve", "--innodb-log-file-size=32M")
		}
		_, err := setUp("", cmd.Path, cmd.Args[1:]...)
		return err
	})
	must(t, err)
	return dir
}

func (s *MySQL) flags() []string {
	flags := []string{
		"--bind-address=127.0.0.1", "--port=" + s.Port, "--socket=" + filepath.Join(s.dir, "socket"),
		"--pid-file=" + filepath.Join(s.dir, "pid"), fmt.Sprint("--server-id=", s.id), "--skip-name-resolve",
		"--log-bin=binlog", "--relay-log=relay", "--character-set-server=utf8mb4", "--max-connections=1000",
	}
	switch {
	case s.IsMariaDB():
		flags = append(flags, "--binlog-format=ROW")
	case s.Options.NoGTID:
		flags = append(flags, "--loose-mysqlx=OFF")
	default:
		flags = append(flags, "--loose-mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	if !s.Options.Durable {
		flags = append(flags, "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync",
			"--innodb-doublewrite=0", "--innodb-use-native-aio=0")
		if s.IsMariaDB() {
			flags = append(flags, "--innodb-log-file-size=32M", "--debug-no-sync")
		} else {
			// The log threads spin, which starves everything else on a small machine.
			flags = append(flags, "--innodb-log-writer-threads=OFF", "--innodb-log-spin-cpu-pct-hwm=0")
		}
	}
	return slices.Concat(flags, s.Options.Flags)
}

// Start starts a stopped server with its current Options, and waits until it
// answers. It does nothing to a running one.
func (s *MySQL) Start(t testing.TB) {
	t.Helper()
	if s.process != nil && !s.process.Exited() {
		return
	}
	cmd := s.command(t, s.dir, s.flags()...)
	cmd.Env = append(os.Environ(), "TZ=UTC")
	if s.Options.Zone != "" {
		cmd.Env = append(cmd.Env, "TZ="+s.Options.Zone)
	}
	process, err := launch(cmd)
	must(t, err)
	s.process = process
	Eventually(t, 3*time.Minute, func() error {
		if process.Exited() {
			t.Fatalf("%s did not start:\n%s", s.Options.Tool, process.Output())
		}
		// The id proves that the answer is not from another server on this port.
		return s.DB.QueryRow("SELECT 1 FROM DUAL WHERE @@server_id = ?", s.id).Scan(new(int))
	})
}

// Stop shuts the server down cleanly.
func (s *MySQL) Stop(t testing.TB) {
	t.Helper()
	s.process.Signal(syscall.SIGTERM)
	s.process.Succeed(t)
}

// Kill crashes the server.
func (s *MySQL) Kill() { s.process.Kill() }

// Restart is Stop and then Start.
func (s *MySQL) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

// Log returns what the server has logged since it last started.
func (s *MySQL) Log() string { return s.process.Output() }

func (s *MySQL) remove() {
	if s.process != nil {
		s.Kill()
	}
	s.DB.Close()
	_ = os.RemoveAll(s.dir)
}
