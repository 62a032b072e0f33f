package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/segivf/segivf/iopath"
)

func (s *Store) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	get := func(done int64) (*s3.GetObjectOutput, error) {
		if n == iopath.ToEnd {
			return s.get(ctx, name, offset+done, n)
		}
		return s.get(ctx, name, offset+done, n-done)
	}
	first, err := get(0)
	if errors.Is(err, errPastEnd) {
		return http.NoBody, nil
	} else if err != nil {
		return nil, err
	}
	return &download{get: get, reply: first, size: n}, nil
}

// get asks for a range. HTTP lets a server or a proxy ignore that and send the whole object, so the answer must say
// where it starts.
func (s *Store) get(ctx context.Context, name string, offset, n int64) (*s3.GetObjectOutput, error) {
	bucket, key := split(name)
	in := &s3.GetObjectInput{Bucket: bucket, Key: key}
	if n != iopath.ToEnd {
		in.Range = new(fmt.Sprintf("bytes=%d-%d", offset, offset+n-1))
	} else if offset > 0 {
		in.Range = new(fmt.Sprintf("bytes=%d-", offset))
	}
	out, err := s.client.GetObject(ctx, in)
	if err != nil {
		return nil, explained(err)
	}
	if offset > 0 && !strings.HasPrefix(aws.ToString(out.ContentRange), fmt.Sprintf("bytes %d-", offset)) {
		_ = out.Body.Close() // unread
		return nil, errors.New("the store did not send the range that was asked for")
	}
	return out, nil
}

// resumes is how often a download goes on after its connection broke or stalled
// in the middle of a body, which the SDK's own retries don't cover.
const resumes = 3

// download reads a range, and asks again for the rest of it after a failure.
type download struct {
	get        func(done int64) (*s3.GetObjectOutput, error)
	reply      *s3.GetObjectOutput
	size, done int64 // size may be ToEnd
	failures   int
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.reply.Body.Read(p)
	if left := d.size - d.done; d.size != iopath.ToEnd && int64(n) >= left {
		d.done = d.size
		return int(left), io.EOF
	}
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
