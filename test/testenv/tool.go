package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// A Tool is a set of programs that are installed together.
type Tool struct {
	name    string   // also its folder in the cache
	probe   []string // a command that tells whether PATH has the tool...
	version string   // ...by printing something that matches this
	conda   []string // conda-forge packages
	debian  []string // or else Debian packages

	once sync.Once
	bin  string // empty when the programs are on PATH
	err  error
}

// The tools, each with the programs that tests use.
var (
	// MySQL84 has mysqld, mysql and mysqldump.
	MySQL84 = &Tool{name: "mysql-8.4", probe: []string{"mysqld", "--version"}, version: `Ver 8\.4\.`,
		conda: []string{"mysql-server=8.4", "mysql-client=8.4"}}
	// MySQL80 has mysqld.
	MySQL80 = &Tool{name: "mysql-8.0", probe: []string{"mysqld", "--version"}, version: `Ver 8\.0\.`,
		conda: []string{"mysql-server=8.0.33"}}
	// MariaDB has mariadbd.
	MariaDB = &Tool{name: "mariadb", probe: []string{"mariadbd", "--version"}, version: `Ver 10\.11\.`,
		debian: []string{"mariadb-server-core", "mariadb-client-core"}}
	// Sysbench has sysbench.
	Sysbench = &Tool{name: "sysbench", probe: []string{"sysbench", "--version"}, version: `sysbench 1\.`,
		debian: []string{"sysbench"}}
	// PyIceberg has python3, with pyiceberg and pyarrow.
	PyIceberg = &Tool{name: "pyiceberg-0.11", version: `^0\.11\.`,
		probe: []string{"python3", "-c", "import pyarrow, pyiceberg; print(pyiceberg.__version__)"},
		conda: []string{"python=3.13", "pyiceberg=0.11", "pyarrow"}}
	// DuckDB has duckdb.
	DuckDB = &Tool{name: "duckdb-1.5", probe: []string{"duckdb", "--version"}, version: `^v1\.5\.`,
		conda: []string{"duckdb-cli=1.5"}}

	minio = &Tool{name: "minio", probe: []string{"minio", "--version"}, version: `RELEASE\.202[5-9]`,
		conda: []string{"minio-server"}}
)

func (tool *Tool) String() string { return tool.name }

// Need skips the test unless the tool is there or can be installed.
func (tool *Tool) Need(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skipf("needs %s", tool)
	}
	tool.once.Do(func() { tool.bin, tool.err = tool.locate() })
	if tool.err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s cannot be had: %v", tool, tool.err)
	}
	must(t, tool.recordSkip())
	t.Skipf("%s cannot be had: %v", tool, tool.err)
}

// Command prepares one of the tool's programs.
func (tool *Tool) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	tool.Need(t)
	return exec.Command(filepath.Join(tool.bin, program), args...)
}

// Output runs one of the tool's programs, which must succeed, and returns its
// standard output.
func (tool *Tool) Output(t testing.TB, program string, args ...string) string {
	t.Helper()
	return Start(t, tool.Command(t, program, args...)).Succeed(t).Stdout()
}

func (tool *Tool) locate() (bin string, err error) {
	out, err := exec.Command(tool.probe[0], tool.probe[1:]...).Output()
	if err == nil && regexp.MustCompile(tool.version).Match(out) {
		return "", nil
	}
	dir, err := cached(tool.name, func(dir string) error {
		if tool.conda != nil {
			return installConda(dir, tool.conda)
		}
		return installDebian(dir, tool.debian)
	})
	return filepath.Join(dir, "bin"), err
}

// recordSkip adds the suite to the list that `make test` prints at its end.
func (tool *Tool) recordSkip() error {
	path := os.Getenv("MILLRACE_TEST_SKIPS")
	if path == "" {
		return nil
	}
	suite, err := os.Getwd()
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	reason, _, _ := strings.Cut(tool.err.Error(), "\n")
	_, err = fmt.Fprintf(f, "%s: needs %s (%s)\n", suite, tool, reason)
	return err
}
