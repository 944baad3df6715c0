package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"millrace/internal/fault"
)

// S3Config overrides what the AWS SDK finds in its environment and files.
type S3Config struct {
	Endpoint        string `yaml:"endpoint"`
	Region          string `yaml:"region"`
	AccessKeyID     string `yaml:"access_key_id"`
	SecretAccessKey string `yaml:"secret_access_key"`
	// PathStyle puts the bucket in the path. It is on by default with an endpoint.
	PathStyle *bool `yaml:"path_style"`
}

// Validate checks the form of the settings.
func (c *S3Config) Validate() error {
	if (c.AccessKeyID == "") != (c.SecretAccessKey == "") {
		return fault.Fix(errors.New("half of a key pair is given"), "set both access_key_id and secret_access_key, or neither")
	}
	if c.Endpoint != "" && !strings.HasPrefix(c.Endpoint, "http://") && !strings.HasPrefix(c.Endpoint, "https://") {
		return fault.Fix(fmt.Errorf("%q is not a URL", c.Endpoint), "start `endpoint` with https:// or http://")
	}
	return nil
}

// transferTimeout ends a request to a store that has stalled.
const transferTimeout = 10 * time.Minute

// bucket is the Store on S3. Files pass through unnamed temporary files, which
// keeps them out of memory and lets the SDK send one again.
type bucket struct{ client *s3.Client }

func (c *S3Config) open(ctx context.Context) (Store, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(c.Region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(transferTimeout)),
	}
	if c.AccessKeyID != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(c.AccessKeyID, c.SecretAccessKey, "")))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fault.Fix(err, "correct the AWS environment variables or files")
	}
	return bucket{s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		if o.UsePathStyle = o.BaseEndpoint != nil; c.PathStyle != nil {
			o.UsePathStyle = *c.PathStyle
		}
	})}, nil
}

func locate(url string) (bucket, key *string) {
	_, rest, _ := strings.Cut(url, "://")
	name, path, _ := strings.Cut(rest, "/")
	return &name, &path
}

func spool() (*os.File, error) {
	file, err := os.CreateTemp("", "millrace-*")
	if err != nil {
		return nil, fault.Fix(err, "set TMPDIR to a folder that this user may write")
	}
	os.Remove(file.Name())
	return file, nil
}

func (b bucket) Open(ctx context.Context, url string) (*os.File, error) {
	name, key := locate(url)
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: name, Key: key})
	if err != nil {
		return nil, s3Error(url, err)
	}
	defer object.Body.Close()
	file, err := spool()
	if err != nil {
		return nil, err
	}
	if _, err = io.Copy(file, object.Body); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, s3Error(url, err)
	}
	return file, nil
}

func (b bucket) Remove(ctx context.Context, url string) error {
	name, key := locate(url)
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: name, Key: key})
	return s3Error(url, err)
}

func (b bucket) Draft(url string) (Draft, error) {
	file, err := spool()
	return bucketDraft{file, b.client, url}, err
}

type bucketDraft struct {
	*os.File
	client *s3.Client
	url    string
}

func (d bucketDraft) Publish(ctx context.Context, exclusive bool) error {
	if _, err := d.Seek(0, io.SeekStart); err != nil {
		return err
	}
	put := &s3.PutObjectInput{Body: d.File}
	if put.Bucket, put.Key = locate(d.url); exclusive {
		put.IfNoneMatch = aws.String("*")
	}
	_, err := d.client.PutObject(ctx, put)
	return s3Error(d.url, err)
}

func s3Error(url string, cause error) error {
	if cause == nil {
		return nil
	}
	err, status := fmt.Errorf("%s: %w", url, cause), 0
	if response, ok := errors.AsType[*awshttp.ResponseError](cause); ok {
		status = response.HTTPStatusCode()
	}
	switch api, answered := errors.AsType[smithy.APIError](cause); {
	case answered && api.ErrorCode() == "NoSuchKey":
		return fmt.Errorf("%s: %w", url, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%s: %w", url, fs.ErrExist)
	case status == http.StatusNotFound:
		return fault.Fix(err, "create the bucket, or correct `warehouse`")
	case status == http.StatusForbidden:
		return fault.Fix(err, "check the access key, and that it may list, get, put and delete objects there")
	case !answered || status == http.StatusConflict || status == http.StatusTooManyRequests || status >= 500 && status != http.StatusNotImplemented:
		return fault.Transient(fault.Fix(err, "check `s3.endpoint` and the credentials, and that the store is running"))
	}
	return fault.Fix(err, "check `s3.region` and `s3.endpoint`, and that the store has conditional writes")
}
