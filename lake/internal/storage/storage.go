// Package storage reads and writes whole objects and byte ranges, on the local
// file system and on S3.
//
// A URI is a local path, file:///path or s3://bucket/key (also s3a and s3n).
// As in table metadata, nothing in it is percent-encoded.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// Client is safe for concurrent use. A missing object is fs.ErrNotExist, and
// every error names its object.
type Client struct {
	s3   backend
	read atomic.Int64
}

// Requests is how many small reads are worth having in flight, to hide their latency.
const Requests = 16

// Object describes a stored object.
type Object struct {
	// URI starts with the folder as the caller of List spelt it.
	URI      string
	Size     int64
	Modified time.Time
}

// backend takes a local path, or bucket/key.
type backend interface {
	size(ctx context.Context, name string) (int64, error)
	// get reads to the end if n is negative.
	get(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error)
	put(ctx context.Context, name string, body io.ReadSeeker, onlyNew bool) error
	// list gives URIs relative to folder.
	list(ctx context.Context, folder string) ([]Object, error)
	remove(ctx context.Context, name string) error
}

// New returns a client. S3 is configured by the AWS SDK's environment variables
// and files, and over those by Iceberg's properties s3.endpoint, s3.region,
// s3.access-key-id, s3.secret-access-key and s3.session-token.
func New(properties map[string]string) *Client {
	return &Client{s3: newS3(properties)}
}

// BytesRead returns how many bytes the client has read so far.
func (c *Client) BytesRead() int64 { return c.read.Load() }

// Join appends slash-separated names to a folder's URI.
func Join(folder string, names ...string) string {
	return strings.TrimSuffix(folder, "/") + "/" + strings.Join(names, "/")
}

// Canonical returns one spelling for all URIs of an object: an absolute local
// path with forward slashes, or s3://bucket/key.
func Canonical(uri string) (string, error) {
	name, remote, err := parse(uri)
	if err != nil {
		return "", fmt.Errorf("%s: %w", uri, err)
	}
	if remote {
		return "s3://" + strings.TrimSuffix(name, "/"), nil
	}
	name, err = filepath.Abs(name)
	return filepath.ToSlash(name), err
}

func parse(uri string) (name string, remote bool, err error) {
	if path, ok := strings.CutPrefix(uri, "file:"); ok {
		path = strings.TrimPrefix(path, "//")
		if len(path) > 1 && path[0] == '/' && filepath.VolumeName(path[1:]) != "" {
			path = path[1:]
		}
		return path, false, nil
	}
	scheme, rest, ok := strings.Cut(uri, "://")
	switch {
	case !ok:
		return uri, false, nil
	case scheme == "s3" || scheme == "s3a" || scheme == "s3n":
		return rest, true, nil
	}
	return "", false, fmt.Errorf("storage %q is not supported: use a local path, file:// or s3://", scheme)
}

// with runs op on the backend of uri, and names uri in its error.
func (c *Client) with(verb, uri string, op func(b backend, name string) error) error {
	name, remote, err := parse(uri)
	switch {
	case err != nil:
	case remote:
		err = op(c.s3, name)
	default:
		err = op(local{}, name)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, uri, err)
	}
	return nil
}

// Size returns an object's length.
func (c *Client) Size(ctx context.Context, uri string) (size int64, err error) {
	err = c.with("find", uri, func(b backend, name string) (err error) {
		size, err = b.size(ctx, name)
		return err
	})
	return size, err
}

// ReadAll returns a whole object.
func (c *Client) ReadAll(ctx context.Context, uri string) (data []byte, err error) {
	err = c.with("read", uri, func(b backend, name string) error {
		body, err := b.get(ctx, name, 0, -1)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(body)
		c.read.Add(int64(len(data)))
		return err
	})
	return data, err
}

// resumes is how often a read goes on after its connection broke in the middle
// of a body, which the SDK's own retries don't cover.
const resumes = 3

// readRange passes the unread rest of a byte range to consume until all n bytes are read.
func (c *Client) readRange(ctx context.Context, uri string, offset, n int64, consume func(body io.Reader, done int64) (int64, error)) error {
	return c.with("read", uri, func(b backend, name string) error {
		for done, try := int64(0), 0; done < n; try++ {
			body, err := b.get(ctx, name, offset+done, n-done)
			if err != nil {
				return err
			}
			got, err := consume(body, done)
			_ = body.Close() // only read
			c.read.Add(got)
			done += got
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			if err != nil && (try == resumes || b != c.s3) {
				return err
			}
		}
		return nil
	})
}

// Copy writes n bytes of an object, from offset on, to w.
func (c *Client) Copy(ctx context.Context, w io.Writer, uri string, offset, n int64) error {
	return c.readRange(ctx, uri, offset, n, func(body io.Reader, done int64) (int64, error) {
		return io.CopyN(w, body, n-done)
	})
}

// Reader returns random access to an object of known size. It holds nothing
// open, and each read is one request under ctx.
func (c *Client) Reader(ctx context.Context, uri string, size int64) *io.SectionReader {
	return io.NewSectionReader(readerAt(func(p []byte, offset int64) error {
		return c.readRange(ctx, uri, offset, int64(len(p)), func(body io.Reader, done int64) (int64, error) {
			n, err := io.ReadFull(body, p[done:])
			return int64(n), err
		})
	}), 0, size)
}

type readerAt func(p []byte, offset int64) error

func (read readerAt) ReadAt(p []byte, offset int64) (int, error) {
	if err := read(p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Put stores body durably. A reader sees the old object or the new one, whole.
func (c *Client) Put(ctx context.Context, uri string, body io.ReadSeeker) error {
	return c.with("write", uri, func(b backend, name string) error { return b.put(ctx, name, body, false) })
}

// PutNew is Put on the condition that the object doesn't exist. If it does,
// the error is fs.ErrExist.
func (c *Client) PutNew(ctx context.Context, uri string, body io.ReadSeeker) error {
	return c.with("create", uri, func(b backend, name string) error { return b.put(ctx, name, body, true) })
}

// List returns every object under a folder, at any depth. A missing folder is
// empty. An unfinished local Put shows as an object whose name ends in ".tmp".
func (c *Client) List(ctx context.Context, folder string) (objects []Object, err error) {
	err = c.with("list", folder, func(b backend, name string) (err error) {
		objects, err = b.list(ctx, name)
		return err
	})
	for i := range objects {
		objects[i].URI = Join(folder, objects[i].URI)
	}
	return objects, err
}

// Remove deletes an object. One that has already gone is not an error.
func (c *Client) Remove(ctx context.Context, uri string) error {
	return c.with("remove", uri, func(b backend, name string) error { return b.remove(ctx, name) })
}
