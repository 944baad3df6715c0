package iceberg

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"millrace/internal/fault"
)

// service is a catalog's JSON API. It sends each request once: a commit that was
// sent again could be refused for its own success.
type service struct {
	client *http.Client
	// signAs, if set, is the service's name in a SigV4 signature.
	signAs string
	aws    aws.Config
}

// serviceTimeout ends a call to a catalog that has stalled.
const serviceTimeout = time.Minute

// refusal is an answer that is not a success.
type refusal struct {
	status int
	body   []byte
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the catalog answers %d %s: %.500s", r.status, http.StatusText(r.status), bytes.TrimSpace(r.body))
}

// call sends in and decodes the answer into out. Either may be nil.
func (s *service) call(ctx context.Context, method, url string, header http.Header, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if request.Header = header; s.signAs != "" {
		keys, err := s.aws.Credentials.Retrieve(ctx)
		if err != nil {
			return fault.Transient(fault.Fix(err, "set `s3.access_key_id` and `s3.secret_access_key`, or the AWS environment variables"))
		}
		sum := sha256.Sum256(body)
		header.Set("X-Amz-Content-Sha256", hex.EncodeToString(sum[:]))
		if err := sigv4.NewSigner().SignHTTP(ctx, keys, request, hex.EncodeToString(sum[:]), s.signAs, s.aws.Region, time.Now()); err != nil {
			return err
		}
	}
	response, err := s.client.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return fault.Transient(fault.Fix(err, "check `catalog.uri`, and that the catalog is running"))
	}
	switch refused := (&refusal{response.StatusCode, body}); {
	case refused.status >= 500 || refused.status == http.StatusTooManyRequests || bytes.Contains(body, []byte("ThrottlingException")) && refused.status == http.StatusBadRequest:
		return fault.Transient(refused)
	case refused.status >= 300:
		return fault.Fix(refused, "check the settings under `catalog`, and that its user may create, change and drop tables")
	case out == nil:
		return nil
	}
	if err := json.Unmarshal(body, out); err != nil {
		return fault.Fix(fmt.Errorf("the answer of %s cannot be read: %w", url, err), "check `catalog.uri`")
	}
	return nil
}
