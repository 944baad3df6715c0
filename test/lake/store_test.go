//go:build unix

package lake

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"millrace/test/testenv"
)

// Two processes race on OSS, and the one that was taken over stays out.
func TestOSS(t *testing.T) {
	t.Parallel()
	f, minio := start(t), testenv.StartMinIO(t)
	oss := testenv.StartOSS(t, minio)
	f.warehouse, f.env = "oss://"+minio.Bucket, oss.Env()
	f.edit("table:", "primary_key: id\n  table:")
	oss.Versioned.Store(true)
	f.refused(1, "without versioning")
	oss.Versioned.Store(false)
	total := f.takeOver()
	f.produce(ids(0, 50)...)
	f.catchUp()
	// PyIceberg reads an oss:// path as S3 would, once its client is pointed at MinIO.
	f.env = minio.Env()
	f.expect(ids(0, total))
}

// The store fails for a while. Then it holds a decision back until another process
// has taken over, and delivers it after all.
func TestStoreFailsAndStalls(t *testing.T) {
	t.Parallel()
	f, minio := start(t), testenv.StartMinIO(t)
	target, _ := url.Parse(minio.Endpoint)
	proxy := httputil.NewSingleHostReverseProxy(target)
	var failures atomic.Int32
	var stall atomic.Bool
	stalled, release := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".parquet") && failures.Add(1) <= 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "_millrace") && strings.HasSuffix(r.URL.Path, ".json") && stall.CompareAndSwap(true, false) {
			close(stalled)
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.warehouse, f.env = "s3://"+minio.Bucket, minio.Env()
	f.edit("table:", fmt.Sprintf("s3: {endpoint: %q}\n  table:", server.URL))
	stop := f.feed()
	first := f.millrace("run")
	f.awaitCommit(first)
	stall.Store(true)
	<-stalled
	second := f.millrace("run")
	// By then the version that the first process is creating has been removed again.
	for range 3 {
		f.awaitCommit(second)
		time.Sleep(500 * time.Millisecond)
	}
	close(release)
	if first.Wait(t) != 1 || !strings.Contains(first.Output(), "taken over") {
		t.Fatalf("the first process was not fenced:\n%s", first.Output())
	}
	total := stop()
	second.Signal(syscall.SIGTERM)
	second.Succeed(t)
	f.catchUp()
	f.expect(ids(0, total))
}

// Every third commit of a REST catalog lands and answers 504, and two processes race.
func TestRESTCatalogLosesReplies(t *testing.T) {
	t.Parallel()
	f, catalog := start(t), testenv.StartCatalog(t, testenv.StartMinIO(t))
	f.edit("warehouse: ${WAREHOUSE}", fmt.Sprintf("catalog: {type: rest, uri: %q, client_id: %s, client_secret: wrong}", catalog.URI, testenv.User))
	f.refused(1, "client_secret")
	f.edit("wrong", testenv.Password)
	var commits atomic.Int32
	catalog.Intercept(func(_ string, commit func()) int {
		commit()
		if n := commits.Add(1); n%3 == 0 && n < 20 {
			return http.StatusGatewayTimeout
		}
		return 0
	})
	stop := f.feed()
	p := f.millrace("run")
	testenv.Eventually(t, time.Minute, func() error {
		if commits.Load() < 20 {
			return errors.New(p.Output())
		}
		return nil
	})
	p.Kill()
	stop()
	total := f.takeOver()
	if rows := testenv.PyIcebergTables(t, catalog.Env(), "db.events")[0].Rows; len(rows) != total || f.committed() != total {
		t.Errorf("PyIceberg reads %d rows, want %d", len(rows), total)
	}
}
