package testenv

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// OSS stands in front of MinIO and behaves as Alibaba Cloud OSS is reported to: it
// wants the bucket in the host name, refuses chunked uploads and conditional PUTs,
// and has a header of its own for creating a file only if it is absent.
type OSS struct {
	// Versioned makes the bucket ignore that header.
	Versioned atomic.Bool
	url       string
}

// StartOSS starts an emulator that lasts until the test ends.
func StartOSS(t testing.TB, minio *MinIO) *OSS {
	oss := &OSS{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, code string) {
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
		}
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Host != minio.Bucket+".oss.test":
			refuse(http.StatusForbidden, "SecondLevelDomainForbidden")
			return
		case !strings.Contains(r.Header.Get("Authorization"), "Credential="+User+"/"):
			refuse(http.StatusForbidden, "InvalidAccessKeyId")
			return
		case strings.Contains(r.Header.Get("Content-Encoding"), "aws-chunked") || r.Header.Get("X-Amz-Checksum-Crc32")+r.Header.Get("X-Amz-Trailer") != "":
			refuse(http.StatusBadRequest, "InvalidArgument") // over TLS, that checksum would be a chunked body's trailer
			return
		case r.Method == http.MethodPut && r.Header.Get("If-None-Match") != "":
			refuse(http.StatusNotImplemented, "NotImplemented")
			return
		}
		out, _ := http.NewRequestWithContext(r.Context(), r.Method, minio.Endpoint+"/"+minio.Bucket+r.URL.RequestURI(), bytes.NewReader(body))
		if r.Header.Get("X-Oss-Forbid-Overwrite") == "true" && !oss.Versioned.Load() {
			out.Header.Set("If-None-Match", "*")
		}
		if part := r.Header.Get("Range"); part != "" {
			out.Header.Set("Range", part)
		}
		out.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		signer := sigv4.NewSigner(func(o *sigv4.SignerOptions) { o.DisableURIPathEscaping = true })
		_ = signer.SignHTTP(r.Context(), aws.Credentials{AccessKeyID: minio.AccessKey, SecretAccessKey: minio.SecretKey}, out, "UNSIGNED-PAYLOAD", "s3", minio.Region, time.Now())
		response, err := http.DefaultClient.Do(out)
		if err != nil {
			refuse(http.StatusBadGateway, "InternalError")
			return
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusPreconditionFailed {
			refuse(http.StatusConflict, "FileAlreadyExists")
			return
		}
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body)
	}))
	t.Cleanup(server.Close)
	oss.url = server.URL
	return oss
}

// Env returns what a user of OSS has set. The emulator is reached as an HTTP proxy,
// so that no name has to be resolved.
func (o *OSS) Env() []string {
	return []string{
		"OSS_ENDPOINT=http://oss.test", "OSS_REGION=cn-hangzhou", "OSS_ACCESS_KEY_ID=" + User, "OSS_ACCESS_KEY_SECRET=" + Password,
		"HTTP_PROXY=" + o.url, "NO_PROXY=", "no_proxy=",
	}
}
