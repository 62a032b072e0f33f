package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// stall is how long a server may keep silent before the request is tried again.
const stall = time.Minute

type s3Backend struct {
	// client is made on first use, so that local tables need no AWS settings.
	client func() (*s3.Client, error)
}

func newS3(properties map[string]string) *s3Backend {
	return &s3Backend{sync.OnceValues(func() (*s3.Client, error) {
		cfg, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(
			awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = stall })))
		if err != nil {
			return nil, err
		}
		return s3.NewFromConfig(cfg, func(o *s3.Options) {
			o.Region = cmp.Or(properties["s3.region"], o.Region, "us-east-1")
			if endpoint := properties["s3.endpoint"]; endpoint != "" {
				o.BaseEndpoint = &endpoint
			}
			if key := properties["s3.access-key-id"]; key != "" {
				o.Credentials = credentials.NewStaticCredentialsProvider(key, properties["s3.secret-access-key"], properties["s3.session-token"])
			}
			o.UsePathStyle = o.BaseEndpoint != nil
			// Many S3 servers refuse the SDK's trailing checksums, and blobs carry their own.
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}), nil
	})}
}

// call runs one request, and gives its failure the standard library's meaning.
func (b *s3Backend) call(name string, request func(c *s3.Client, bucket, key *string) error) error {
	c, err := b.client()
	if err != nil {
		return err
	}
	bucket, key, _ := strings.Cut(name, "/")
	err = request(c, &bucket, &key)
	if e, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		switch e.HTTPStatusCode() {
		case http.StatusNotFound:
			return fmt.Errorf("%w (%w)", fs.ErrNotExist, e.Err)
		case http.StatusPreconditionFailed, http.StatusConflict:
			return fmt.Errorf("%w (%w)", fs.ErrExist, e.Err)
		}
	}
	return err
}

func (b *s3Backend) size(ctx context.Context, name string) (size int64, err error) {
	err = b.call(name, func(c *s3.Client, bucket, key *string) error {
		out, err := c.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: key})
		if err == nil {
			size = aws.ToInt64(out.ContentLength)
		}
		return err
	})
	return size, err
}

func (b *s3Backend) get(ctx context.Context, name string, offset, n int64) (body io.ReadCloser, err error) {
	err = b.call(name, func(c *s3.Client, bucket, key *string) error {
		in := &s3.GetObjectInput{Bucket: bucket, Key: key}
		if n >= 0 {
			in.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+n-1))
		}
		out, err := c.GetObject(ctx, in)
		if err == nil {
			body = out.Body
		}
		return err
	})
	return body, err
}

func (b *s3Backend) put(ctx context.Context, name string, body io.ReadSeeker, onlyNew bool) error {
	return b.call(name, func(c *s3.Client, bucket, key *string) error {
		in := &s3.PutObjectInput{Bucket: bucket, Key: key, Body: body}
		if onlyNew {
			in.IfNoneMatch = aws.String("*")
		}
		_, err := c.PutObject(ctx, in)
		return err
	})
}

func (b *s3Backend) list(ctx context.Context, folder string) (objects []Object, err error) {
	err = b.call(strings.TrimSuffix(folder, "/")+"/", func(c *s3.Client, bucket, prefix *string) error {
		pages := s3.NewListObjectsV2Paginator(c, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: prefix})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, o := range page.Contents {
				if key := aws.ToString(o.Key); !strings.HasSuffix(key, "/") {
					objects = append(objects, Object{strings.TrimPrefix(key, *prefix), aws.ToInt64(o.Size), aws.ToTime(o.LastModified)})
				}
			}
		}
		return nil
	})
	return objects, err
}

func (b *s3Backend) remove(ctx context.Context, name string) error {
	return b.call(name, func(c *s3.Client, bucket, key *string) error {
		_, err := c.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
		return err
	})
}
