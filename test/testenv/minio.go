package testenv

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// MinIO is an S3 server with one empty bucket. It needs path-style addressing.
type MinIO struct {
	Endpoint             string // http://127.0.0.1:port
	Region, Bucket       string
	AccessKey, SecretKey string
}

// StartMinIO starts a server that lasts until the test ends.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	minio.Need(t)
	address, dir := FreeAddress(t), tempDir(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &MinIO{Endpoint: "http://" + address, Region: "us-east-1", Bucket: "lake", AccessKey: User, SecretKey: Password}
	must(t, os.MkdirAll(filepath.Join(dir, "data", s.Bucket), 0o755))
	cmd := minio.Command(t, "minio", "server", "--quiet", "--address", address,
		"--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	cmd.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + s.AccessKey, "MINIO_ROOT_PASSWORD=" + s.SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CI_CD=on"}
	process := Start(t, cmd)
	Eventually(t, time.Minute, func() error {
		if process.Exited() {
			t.Fatalf("MinIO did not start:\n%s", process.Output())
		}
		response, err := http.Get(s.Endpoint + "/minio/health/cluster")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("MinIO answers %s", response.Status)
		}
		return nil
	})
	return s
}

// Env returns the variables that point an AWS SDK at this server and nowhere else.
func (s *MinIO) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_REGION=" + s.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey, "AWS_SESSION_TOKEN=",
	}
}
