package testenv

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestServersKeepCommitsAcrossACrash(t *testing.T) {
	for tool, version := range map[*Tool]string{MySQL84: "8.4.", MySQL80: "8.0.", MariaDB: "MariaDB"} {
		t.Run(tool.name, func(t *testing.T) {
			t.Parallel()
			s := StartMySQL(t, MySQLOptions{Tool: tool})
			if got := s.Value(t, "SELECT VERSION()"); !strings.Contains(got, version) {
				t.Errorf("version %s, want %s", got, version)
			}
			db := s.Database(t)
			Start(t, s.Sysbench(t, db, "--table-size=100", "prepare")).Succeed(t)
			before := s.Checksums(t, db)
			s.Kill()
			s.Start(t)
			if after := s.Checksums(t, db); after != before || after == "" {
				t.Errorf("checksums %q, want %q", after, before)
			}
		})
	}
}

func TestMinIOAnswersThroughAProxyUntilItIsRepointed(t *testing.T) {
	t.Parallel()
	proxy := StartProxy(t, strings.TrimPrefix(StartMinIO(t).Endpoint, "http://"))
	url := "http://" + proxy.Address + "/minio/health/live"
	response, err := http.Get(url)
	must(t, err)
	response.Body.Close()
	proxy.Point("")
	if response, err := http.Get(url); err == nil {
		response.Body.Close()
		t.Error("the proxy still forwards")
	}
}

func TestProcessReportsOutputAndStatus(t *testing.T) {
	p := Start(t, exec.Command("sh", "-c", "echo out; echo err >&2; exit 3"))
	if status := p.Wait(t); status != 3 || p.Stdout() != "out\n" || p.Stderr() != "err\n" {
		t.Errorf("status %d, stdout %q, stderr %q", status, p.Stdout(), p.Stderr())
	}
}

func TestCacheBuildsOnceAndDiscardsAnInterruptedBuild(t *testing.T) {
	t.Setenv("MILLRACE_TEST_CACHE", t.TempDir())
	_, err := cached("tool", func(dir string) error {
		return errors.Join(os.MkdirAll(filepath.Join(dir, "half"), 0o755), errors.New("interrupted"))
	})
	if err == nil {
		t.Fatal("a failed build was accepted")
	}
	var builders sync.WaitGroup
	for range 8 {
		builders.Go(func() {
			// Mkdir fails on what a failed or a second build would leave.
			if dir, err := cached("tool", func(dir string) error { return os.Mkdir(dir, 0o755) }); err != nil {
				t.Error(err)
			} else if exists(filepath.Join(dir, "half")) {
				t.Error("the interrupted build was kept")
			}
		})
	}
	builders.Wait()
}
