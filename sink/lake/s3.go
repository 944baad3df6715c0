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
	smithyhttp "github.com/aws/smithy-go/transport/http"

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
	// Credentials, if set, stand in for the keys. A catalog may vend them.
	Credentials aws.CredentialsProvider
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

// A request to a store that has stalled ends when the answer does not begin within
// answerTimeout, or does not end within transferTimeout.
const answerTimeout, transferTimeout = time.Minute, 10 * time.Minute

// bucket is the Store on S3 or OSS. Files pass through unnamed temporary files, which
// keeps them out of memory and lets the SDK send one again.
type bucket struct {
	client *s3.Client
	oss    bool
}

// AWS returns the SDK's settings, with ours laid over them.
func (c S3Config) AWS(ctx context.Context) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(transferTimeout).
		WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = answerTimeout })
	if c.Credentials == nil && c.AccessKeyID != "" {
		c.Credentials = credentials.NewStaticCredentialsProvider(c.AccessKeyID, c.SecretAccessKey, "")
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(client), config.WithCredentialsProvider(c.Credentials))
	if err != nil {
		return settings, fault.Fix(err, "correct the AWS environment variables or files")
	}
	settings.Region = cmp.Or(settings.Region, "us-east-1")
	return settings, nil
}

func (c S3Config) open(ctx context.Context, oss bool) (Store, error) {
	settings, err := c.AWS(ctx)
	if err != nil {
		return nil, err
	}
	return bucket{s3.NewFromConfig(settings, func(o *s3.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		if o.UsePathStyle = o.BaseEndpoint != nil && !oss; c.PathStyle != nil {
			o.UsePathStyle = *c.PathStyle
		}
		if oss { // a checksum would travel in the trailer of a chunked body, which OSS refuses
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
	}), oss}, nil
}

// openOSS fills the settings from the variables that Alibaba Cloud's own tools read.
func (c S3Config) openOSS(ctx context.Context) (Store, error) {
	c.Region = strings.TrimPrefix(cmp.Or(c.Region, os.Getenv("OSS_REGION"), os.Getenv("ALIBABA_CLOUD_REGION_ID")), "oss-")
	if c.Endpoint = cmp.Or(c.Endpoint, os.Getenv("OSS_ENDPOINT")); c.Endpoint == "" {
		if c.Region == "" {
			return nil, fault.Invalid(fault.Fix(errors.New("the region of the OSS bucket is not known"), "set OSS_REGION or `s3.region`, such as cn-hangzhou"))
		}
		c.Endpoint = "oss-" + c.Region + ".aliyuncs.com"
	}
	if !strings.Contains(c.Endpoint, "://") {
		c.Endpoint = "https://" + c.Endpoint
	}
	for _, names := range [][3]string{
		{"OSS_ACCESS_KEY_ID", "OSS_ACCESS_KEY_SECRET", "OSS_SESSION_TOKEN"},
		{"ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET", "ALIBABA_CLOUD_SECURITY_TOKEN"},
	} {
		if id := os.Getenv(names[0]); id != "" && c.AccessKeyID == "" && c.Credentials == nil {
			c.Credentials = credentials.NewStaticCredentialsProvider(id, os.Getenv(names[1]), os.Getenv(names[2]))
		}
	}
	return c.open(ctx, true)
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

func (b bucket) Ranges(ctx context.Context, url string) (Ranges, error) {
	return bucketRanges{ctx, b.client, url}, nil
}

type bucketRanges struct {
	ctx    context.Context
	client *s3.Client
	url    string
}

func (bucketRanges) Close() error { return nil }

func (r bucketRanges) ReadAt(p []byte, at int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	get := &s3.GetObjectInput{Range: aws.String(fmt.Sprintf("bytes=%d-%d", at, at+int64(len(p))-1))}
	get.Bucket, get.Key = locate(r.url)
	object, err := r.client.GetObject(r.ctx, get)
	if err != nil {
		return 0, s3Error(r.url, err)
	}
	defer object.Body.Close()
	n, err := io.ReadFull(object.Body, p)
	return n, s3Error(r.url, err)
}

func (b bucket) List(ctx context.Context, folder string) (entries []Entry, _ error) {
	list := &s3.ListObjectsV2Input{Delimiter: aws.String("/")}
	list.Bucket, list.Prefix = locate(folder + "/")
	for pages := s3.NewListObjectsV2Paginator(b.client, list); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, s3Error(folder, err)
		}
		for _, object := range page.Contents {
			entries = append(entries, Entry{strings.TrimPrefix(*object.Key, *list.Prefix), aws.ToTime(object.LastModified)})
		}
	}
	return entries, nil
}

func (b bucket) Remove(ctx context.Context, url string) error {
	name, key := locate(url)
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: name, Key: key})
	return s3Error(url, err)
}

func (b bucket) Draft(url string) (Draft, error) {
	file, err := spool()
	return bucketDraft{file, b, url}, err
}

type bucketDraft struct {
	*os.File
	bucket
	url string
}

func (d bucketDraft) Publish(ctx context.Context, exclusive bool) error {
	if _, err := d.Seek(0, io.SeekStart); err != nil {
		return err
	}
	put := &s3.PutObjectInput{Body: d.File}
	var options []func(*s3.Options)
	if put.Bucket, put.Key = locate(d.url); exclusive && d.oss {
		options = append(options, s3.WithAPIOptions(smithyhttp.SetHeaderValue("x-oss-forbid-overwrite", "true")))
	} else if exclusive {
		put.IfNoneMatch = aws.String("*")
	}
	_, err := d.client.PutObject(ctx, put, options...)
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
	case status == http.StatusPreconditionFailed, answered && api.ErrorCode() == "FileAlreadyExists":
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
