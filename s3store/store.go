// Package s3store is the iopath.Store for S3, and for the stores that speak its protocol. An object's name is
// BUCKET/KEY. No error holds a secret, and nothing is logged.
//
// The package may change between releases. Programs use package bucket.
package s3store

import (
	"context"
	"crypto/fips140"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/segivf/segivf/internal/retry"
	"github.com/segivf/segivf/iopath"
)

// Store is an iopath.MeteredStore and an iopath.PartStore.
type Store struct {
	client   *s3.Client
	meter    *meter
	partSize int64
}

// IsAddress reports whether a text is meant as a place in a bucket, and not as a path.
func IsAddress(text string) bool { return strings.HasPrefix(strings.ToLower(text), "s3:/") }

func split(name string) (bucket, key *string) {
	before, after, _ := strings.Cut(name, "/")
	return &before, &after
}

func (s *Store) Size(ctx context.Context, name string) (int64, error) {
	bucket, key := split(name)
	out, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: key})
	if err != nil {
		return 0, explained(err)
	}
	return aws.ToInt64(out.ContentLength), nil
}

func (s *Store) Put(ctx context.Context, name string, body io.ReadSeeker) error {
	return s.put(ctx, name, body, nil)
}

func (s *Store) PutNew(ctx context.Context, name string, body io.ReadSeeker) error {
	return s.put(ctx, name, body, new("*"))
}

func (s *Store) put(ctx context.Context, name string, body io.ReadSeeker, ifNoneMatch *string) error {
	size, err := body.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	bucket, key := split(name)
	return retry.While(ctx, errBusy, func() error {
		if size > 2*s.partSize {
			return s.putParts(ctx, name, readerAt(body), size, ifNoneMatch)
		}
		sum, err := contentMD5(body)
		if err != nil {
			return err
		}
		in := &s3.PutObjectInput{Bucket: bucket, Key: key, Body: body, ContentMD5: sum, IfNoneMatch: ifNoneMatch}
		_, err = s.client.PutObject(ctx, in)
		return explained(err)
	})
}

// contentMD5 returns the one checksum that every store verifies before it acknowledges a put. A bucket with Object Lock
// refuses a put that has none. The body is left at its start.
func contentMD5(body io.ReadSeeker) (*string, error) {
	if _, err := body.Seek(0, io.SeekStart); err != nil || fips140.Enabled() { // which may forbid MD5
		return nil, err
	}
	sum := md5.New()
	if _, err := io.Copy(sum, body); err != nil {
		return nil, err
	}
	_, err := body.Seek(0, io.SeekStart)
	return new(base64.StdEncoding.EncodeToString(sum.Sum(nil))), err
}

func splitFolder(folder string) (bucket, prefix *string) {
	return split(strings.TrimSuffix(folder, "/") + "/")
}

func (s *Store) List(ctx context.Context, folder string) ([]iopath.Object, error) {
	return s.list(ctx, folder, nil, 0)
}

func (s *Store) Entries(ctx context.Context, folder string, limit int) ([]iopath.Object, error) {
	return s.list(ctx, folder, new("/"), limit)
}

// pageSize is the most entries that S3 gives in one answer.
const pageSize = 1000

func (s *Store) list(ctx context.Context, folder string, delimiter *string, limit int) ([]iopath.Object, error) {
	bucket, prefix := splitFolder(folder)
	in := &s3.ListObjectsV2Input{Bucket: bucket, Prefix: prefix, Delimiter: delimiter}
	in.EncodingType = types.EncodingTypeUrl // since XML cannot hold every key
	if limit > 0 {
		in.MaxKeys = new(int32(min(limit, pageSize)))
	}
	var objects []iopath.Object
	for pages := s3.NewListObjectsV2Paginator(s.client, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explained(err)
		}
		for _, o := range page.Contents {
			if key := decodeKey(o.Key, page.EncodingType); !strings.HasSuffix(key, "/") {
				name, modified := strings.TrimPrefix(key, *prefix), aws.ToTime(o.LastModified)
				objects = append(objects, iopath.Object{Name: name, Size: aws.ToInt64(o.Size), Modified: modified})
			}
		}
		for _, p := range page.CommonPrefixes {
			name := strings.TrimPrefix(decodeKey(p.Prefix, page.EncodingType), *prefix)
			objects = append(objects, iopath.Object{Name: name})
		}
		if limit > 0 && len(objects) >= limit {
			break
		}
	}
	slices.SortFunc(objects, func(a, b iopath.Object) int { return strings.Compare(a.Name, b.Name) })
	if limit > 0 && len(objects) > limit {
		return objects[:limit], nil
	}
	return objects, nil
}

// decodeKey returns a key of a listing. A store that doesn't say that it has encoded them has not.
func decodeKey(listed *string, encoding types.EncodingType) string {
	key := aws.ToString(listed)
	if decoded, err := url.QueryUnescape(key); err == nil && encoding == types.EncodingTypeUrl {
		return decoded
	}
	return key
}

func (s *Store) Remove(ctx context.Context, name string) error {
	bucket, key := split(name)
	return retry.While(ctx, errBusy, func() error {
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
		if err := explained(err); !errors.Is(err, fs.ErrNotExist) { // which some stores say, though S3 doesn't
			return err
		}
		return nil
	})
}
