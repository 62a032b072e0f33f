// Package s3store is the iopath.Store for S3, and for the stores that speak its protocol. An object's name is
// BUCKET/KEY. No error holds a secret, and nothing is logged.
//
// The package may change between releases. Programs use package bucket.
package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/segivf/segivf/internal/retry"
	"github.com/segivf/segivf/iopath"
)

// Store is an iopath.MeteredStore and an iopath.PartStore.
type Store struct {
	client   *s3.Client
	meter    *meter
	partSize int64
}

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

func (s *Store) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	bucket, key := split(name)
	get := func(done int64) (*s3.GetObjectOutput, error) {
		in := &s3.GetObjectInput{Bucket: bucket, Key: key}
		if n != iopath.ToEnd {
			in.Range = new(fmt.Sprintf("bytes=%d-%d", offset+done, offset+n-1))
		} else if offset+done > 0 {
			in.Range = new(fmt.Sprintf("bytes=%d-", offset+done))
		}
		out, err := s.client.GetObject(ctx, in)
		return out, explained(err)
	}
	first, err := get(0)
	if err != nil {
		return nil, err
	}
	return &download{get: get, reply: first}, nil
}

// resumes is how often a download goes on after its connection broke or stalled
// in the middle of a body, which the SDK's own retries don't cover.
const resumes = 3

// download reads a range, and asks again for the rest of it after a failure.
type download struct {
	get      func(done int64) (*s3.GetObjectOutput, error)
	reply    *s3.GetObjectOutput
	done     int64
	failures int
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.reply.Body.Read(p)
	d.done += int64(n)
	if err == nil || errors.Is(err, io.EOF) || d.failures == resumes {
		return n, err
	}
	d.failures++
	next, err := d.get(d.done)
	if err != nil {
		return n, err
	}
	if aws.ToString(next.ETag) != aws.ToString(d.reply.ETag) {
		return n, errors.Join(errors.New("it was replaced while it was read"), next.Body.Close())
	}
	_ = d.Close() // only read
	d.reply = next
	return n, nil
}

func (d *download) Close() error { return d.reply.Body.Close() }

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
		if _, err := body.Seek(0, io.SeekStart); err != nil {
			return err
		}
		in := &s3.PutObjectInput{Bucket: bucket, Key: key, Body: body, IfNoneMatch: ifNoneMatch}
		_, err := s.client.PutObject(ctx, in)
		return explained(err)
	})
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
			if key := aws.ToString(o.Key); !strings.HasSuffix(key, "/") {
				name, modified := strings.TrimPrefix(key, *prefix), aws.ToTime(o.LastModified)
				objects = append(objects, iopath.Object{Name: name, Size: aws.ToInt64(o.Size), Modified: modified})
			}
		}
		for _, p := range page.CommonPrefixes {
			objects = append(objects, iopath.Object{Name: strings.TrimPrefix(aws.ToString(p.Prefix), *prefix)})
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

func (s *Store) Remove(ctx context.Context, name string) error {
	bucket, key := split(name)
	return retry.While(ctx, errBusy, func() error {
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
		return explained(err)
	})
}
