package testenv

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Catalog emulates an Iceberg REST catalog and AWS Glue, in memory, for tables in
// MinIO. It takes User and Password as an OAuth2 client or as SigV4 keys, and vends
// MinIO's keys.
type Catalog struct {
	URI   string
	minio *MinIO

	lock       sync.Mutex
	intercept  func(table string, commit func()) (status int)
	namespaces map[string]bool
	tables     map[string]table.Metadata
	versions   map[string]int
	glue       map[string]map[string]any
}

// StartCatalog starts a catalog that lasts until the test ends.
func StartCatalog(t testing.TB, minio *MinIO) *Catalog {
	c := &Catalog{minio: minio, namespaces: map[string]bool{}, tables: map[string]table.Metadata{}, versions: map[string]int{}, glue: map[string]map[string]any{}}
	mux := http.NewServeMux()
	handle := func(pattern string, handler func(name string, r *http.Request, body []byte) (int, any)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			status, answer := http.StatusUnauthorized, any(nil)
			if strings.HasSuffix(pattern, "tokens") || r.Header.Get("Authorization") == "Bearer granted" || signed(r, body) {
				status, answer = c.serve(pattern, r, body, handler)
			}
			if answer == nil {
				answer = map[string]any{"error": map[string]any{"message": http.StatusText(status), "type": "Exception", "code": status}}
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(answer)
		})
	}
	handle("POST /v1/oauth/tokens", func(_ string, _ *http.Request, body []byte) (int, any) {
		if !bytes.Contains(body, []byte("client_secret="+Password)) {
			return http.StatusUnauthorized, map[string]string{"error": "invalid_client"}
		}
		return http.StatusOK, map[string]any{"access_token": "granted", "token_type": "bearer", "expires_in": 3600}
	})
	handle("GET /v1/config", func(string, *http.Request, []byte) (int, any) {
		return http.StatusOK, map[string]any{"defaults": map[string]string{}, "overrides": map[string]string{"prefix": "lake"}}
	})
	handle("GET /v1/lake/namespaces/{namespace}", func(_ string, r *http.Request, _ []byte) (int, any) {
		if !c.namespaces[r.PathValue("namespace")] {
			return http.StatusNotFound, nil
		}
		return http.StatusOK, map[string]any{"namespace": []string{r.PathValue("namespace")}}
	})
	handle("POST /v1/lake/namespaces", func(_ string, _ *http.Request, body []byte) (int, any) {
		var request struct{ Namespace []string }
		if json.Unmarshal(body, &request) != nil || len(request.Namespace) != 1 {
			return http.StatusBadRequest, nil
		}
		c.namespaces[request.Namespace[0]] = true
		return http.StatusOK, json.RawMessage(body)
	})
	handle("POST /v1/lake/namespaces/{namespace}/tables", c.create)
	handle("GET "+tablePattern, func(name string, _ *http.Request, _ []byte) (int, any) { return c.describe(name) })
	handle("POST "+tablePattern, c.commit)
	handle("DELETE "+tablePattern, func(name string, _ *http.Request, _ []byte) (int, any) {
		delete(c.tables, name)
		return http.StatusNoContent, nil
	})
	handle("POST /{$}", c.serveGlue)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URI = server.URL
	return c
}

const tablePattern = "/v1/lake/namespaces/{namespace}/tables/{table}"

// Env points PyIceberg at the catalog, and gives it no keys of the store.
func (c *Catalog) Env() []string {
	return []string{"ICEBERG_REST_URI=" + c.URI, "ICEBERG_REST_CREDENTIAL=" + User + ":" + Password, "AWS_EC2_METADATA_DISABLED=true"}
}

// Intercept hands each REST commit to a function, which may carry it out. A status
// other than 0 replaces the answer.
func (c *Catalog) Intercept(intercept func(table string, commit func()) (status int)) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.intercept = intercept
}

func (c *Catalog) serve(pattern string, r *http.Request, body []byte, handler func(string, *http.Request, []byte) (int, any)) (status int, answer any) {
	name := r.PathValue("namespace") + "." + r.PathValue("table")
	run := func() {
		c.lock.Lock()
		defer c.lock.Unlock()
		status, answer = handler(name, r, body)
	}
	c.lock.Lock()
	intercept := c.intercept
	c.lock.Unlock()
	if intercept == nil || pattern != "POST "+tablePattern {
		run()
	} else if replaced := intercept(name, run); replaced != 0 {
		return replaced, nil
	}
	return status, answer
}

var signature = regexp.MustCompile(`Credential=\w+/\d+/([^/]+)/([^/]+)/aws4_request, SignedHeaders=([^,]+),`)

// signed reports whether signing the request again gives the same signature.
func signed(r *http.Request, body []byte) bool {
	scope := signature.FindStringSubmatch(r.Header.Get("Authorization"))
	at, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	if scope == nil || err != nil {
		return false
	}
	again, _ := http.NewRequestWithContext(r.Context(), r.Method, "http://"+r.Host+r.RequestURI, bytes.NewReader(body))
	for name := range strings.SplitSeq(scope[3], ";") {
		if name != "host" && name != "content-length" {
			again.Header.Set(name, r.Header.Get(name))
		}
	}
	sum := sha256.Sum256(body)
	err = sigv4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: User, SecretAccessKey: Password}, again, hex.EncodeToString(sum[:]), scope[2], scope[1], at)
	return err == nil && again.Header.Get("Authorization") == r.Header.Get("Authorization")
}

func (c *Catalog) describe(name string) (int, any) {
	metadata := c.tables[name]
	if metadata == nil {
		return http.StatusNotFound, nil
	}
	return http.StatusOK, map[string]any{
		"metadata": metadata, "metadata-location": fmt.Sprintf("%s/metadata/%d.metadata.json", metadata.Location(), c.versions[name]),
		"config": map[string]string{
			"s3.endpoint": c.minio.Endpoint, "s3.region": c.minio.Region, "s3.access-key-id": c.minio.AccessKey, "s3.secret-access-key": c.minio.SecretKey,
		},
	}
}

func (c *Catalog) create(name string, r *http.Request, body []byte) (int, any) {
	var request struct {
		Name       string
		Schema     *iceberg.Schema
		Spec       *iceberg.PartitionSpec `json:"partition-spec"`
		Properties iceberg.Properties
	}
	if err := json.Unmarshal(body, &request); err != nil || !c.namespaces[r.PathValue("namespace")] {
		return http.StatusBadRequest, nil
	}
	if name += request.Name; c.tables[name] != nil {
		return http.StatusConflict, nil
	}
	metadata, err := table.NewMetadata(request.Schema, request.Spec, table.UnsortedSortOrder, fmt.Sprintf("s3://%s/%d", c.minio.Bucket, time.Now().UnixNano()), request.Properties)
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	c.tables[name], c.versions[name] = metadata, c.versions[name]+1
	return c.describe(name)
}

func (c *Catalog) commit(name string, _ *http.Request, body []byte) (int, any) {
	var request struct {
		Requirements table.Requirements
		Updates      table.Updates
	}
	if err := json.Unmarshal(body, &request); err != nil || c.tables[name] == nil {
		return http.StatusBadRequest, fmt.Sprint(err)
	}
	for _, requirement := range request.Requirements {
		if requirement.Validate(c.tables[name]) != nil {
			return http.StatusConflict, nil
		}
	}
	metadata, err := table.UpdateTableMetadata(c.tables[name], request.Updates, "")
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	c.tables[name], c.versions[name] = metadata, c.versions[name]+1
	return c.describe(name)
}

func (c *Catalog) serveGlue(_ string, r *http.Request, body []byte) (int, any) {
	var request struct {
		DatabaseName, Name, VersionID string
		DatabaseInput                 struct{ Name string }
		TableInput                    map[string]any
	}
	refuse := func(kind string) (int, any) {
		return http.StatusBadRequest, map[string]string{"__type": kind + "Exception"}
	}
	if json.Unmarshal(body, &request) != nil || !strings.Contains(r.Header.Get("Authorization"), "/glue/") {
		return refuse("InvalidInput")
	}
	if request.TableInput != nil {
		request.Name = fmt.Sprint(request.TableInput["Name"])
	}
	name, action := strings.ToLower(request.DatabaseName+"."+request.Name), strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue.")
	switch held := c.glue[name]; {
	case action == "CreateDatabase":
		c.namespaces[request.DatabaseInput.Name] = true
	case !c.namespaces[request.DatabaseName], held == nil && action != "CreateTable":
		return refuse("EntityNotFound")
	case action == "GetTable":
		return http.StatusOK, map[string]any{"Table": held}
	case action == "DeleteTable":
		delete(c.glue, name)
	case action == "CreateTable" && held != nil:
		return refuse("AlreadyExists")
	case action == "UpdateTable" && request.VersionID != held["VersionId"]:
		return refuse("ConcurrentModification")
	default:
		c.versions[name]++
		c.glue[name], request.TableInput["VersionId"] = request.TableInput, strconv.Itoa(c.versions[name])
	}
	return http.StatusOK, struct{}{}
}

// GlueLocation returns the metadata file that Glue has for a table.
func (c *Catalog) GlueLocation(name string) string {
	c.lock.Lock()
	defer c.lock.Unlock()
	parameters, _ := c.glue[name]["Parameters"].(map[string]any)
	return fmt.Sprint(parameters["metadata_location"])
}
