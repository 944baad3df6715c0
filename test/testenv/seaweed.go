package testenv

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

var seaweedFS = &Tool{name: "seaweedfs-4.18", probe: []string{"weed", "version"}, version: ` 4\.18 `, conda: []string{"seaweedfs=4.18"}}

// StartSeaweedFS starts a real Iceberg REST catalog with its own S3 server. They last
// until the test ends.
func StartSeaweedFS(t testing.TB) (catalogURI string, store *MinIO) {
	t.Helper()
	seaweedFS.Need(t)
	dir, ports := tempDir(t), map[string]string{}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	args := []string{"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-filer", "-s3"}
	for _, name := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port", "s3.port.grpc", "s3.port.iceberg"} {
		_, ports[name], _ = net.SplitHostPort(FreeAddress(t))
		args = append(args, "-"+name+"="+ports[name])
	}
	server := seaweedFS.Command(t, "weed", args...)
	server.Dir, server.Env = dir, []string{"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=" + User, "AWS_SECRET_ACCESS_KEY=" + Password}
	process := Start(t, server)
	catalogURI = "http://127.0.0.1:" + ports["s3.port.iceberg"]
	Eventually(t, time.Minute, func() error {
		response, err := http.Get(catalogURI + "/v1/config")
		if err != nil {
			return fmt.Errorf("%w\n%s", err, process.Output())
		}
		return response.Body.Close()
	})
	store = &MinIO{Endpoint: "http://127.0.0.1:" + ports["s3.port"], Region: "us-east-1", Bucket: "warehouse", AccessKey: User, SecretKey: Password}
	shell := seaweedFS.Command(t, "weed", "shell", "-master=127.0.0.1:"+ports["master.port"]+"."+ports["master.port.grpc"])
	shell.Dir, shell.Env, shell.Stdin = dir, server.Env, strings.NewReader("s3tables.bucket -create -name warehouse -account 000000000000\n")
	Start(t, shell).Succeed(t)
	return catalogURI, store
}
