// Package storage finds the iopath.Store that a URI lies in.
//
// A URI is a local path, file:///path or s3://bucket/key (also s3a and s3n).
// As in table metadata, nothing in it is percent-encoded.
package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// Client has the methods of an iopath.Store, for URIs. It is safe for
// concurrent use, and every error names its object.
type Client struct {
	// Addressing is what another process needs, beside the user's properties, to
	// reach the same buckets. It holds any keys that a catalog has vended.
	Addressing map[string]string
	Grants     *Grants

	properties map[string]string
	// stores holds, by signer, a function that returns the iopath.Store.
	stores sync.Map
	read   atomic.Int64
}

// requests is how many small reads are worth having in flight, to hide their latency.
// It is a common size for an S3 client's pool, and was not tuned.
const requests = 16

// Each calls request for each of a list's items, several at once, until one fails.
func Each[T any](ctx context.Context, list []T, request func(i int, item T) error) error {
	return parallel.For(ctx, requests, len(list), 1, func(_, i, _ int) error { return request(i, list[i]) })
}

// New returns a client. S3 is configured by the AWS SDK's environment variables
// and files, and over those by Iceberg's s3.* properties.
func New(properties map[string]string) *Client {
	return &Client{Addressing: Addressing(properties), Grants: new(Grants), properties: properties}
}

// NewVended is New for the properties that an Iceberg catalog has added to. Store and renew are those of Grants.
func NewVended(properties map[string]string, store string, renew func(context.Context) ([]Grant, error)) *Client {
	c := New(properties)
	c.Grants = &Grants{Store: store, Renew: renew}
	_ = json.Unmarshal([]byte(properties[grantsProperty]), &c.Grants.held) // Without grants, the user's keys serve.
	return c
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
	switch {
	case err != nil:
		return "", err
	case remote:
		return "s3://" + strings.TrimSuffix(name, "/"), nil
	case strings.HasSuffix(uri, "://"+name) && filepath.IsLocal(name) && !strings.HasPrefix(name, "./"):
		return "", fmt.Errorf("%s names a host: write file:///PATH with three slashes, or a plain path", uri)
	}
	name, err = filepath.Abs(name)
	return filepath.ToSlash(name), err
}

func parse(uri string) (name string, remote bool, err error) {
	scheme, rest, _ := strings.Cut(uri, ":")
	if iopath.CheckPath(uri) == nil && !strings.HasPrefix(uri, "file:") {
		return uri, false, nil
	}
	name, slashes := strings.CutPrefix(rest, "//")
	switch strings.ToLower(scheme) {
	case "file":
		if strings.HasPrefix(rest, "//localhost/") {
			name = strings.TrimPrefix(name, "localhost")
		}
		if len(name) > 1 && name[0] == '/' && filepath.VolumeName(name[1:]) != "" {
			name = name[1:]
		}
		return name, false, nil
	case "s3", "s3a", "s3n":
		if !slashes || name == "" || name[0] == '/' {
			return "", false, errors.New("an S3 address is written s3://BUCKET/FOLDER")
		}
		return name, true, nil
	}
	return "", false, fmt.Errorf("storage %q is not supported: use a local path, file:// or s3://", scheme)
}

// with runs op on the store of uri, and names uri in its error.
func (c *Client) with(verb, uri string, op func(s iopath.Store, name string) error) error {
	store := iopath.LocalStore()
	name, remote, err := parse(uri)
	if remote {
		store, err = c.s3(name)
	}
	if err == nil {
		err = op(store, name)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, uri, err)
	}
	return nil
}

// Size returns an object's length.
func (c *Client) Size(ctx context.Context, uri string) (size int64, err error) {
	err = c.with("find", uri, func(s iopath.Store, name string) (err error) {
		size, err = s.Size(ctx, name)
		return err
	})
	return size, err
}

// readRange passes a range to consume, which says how much of it was read.
func (c *Client) readRange(ctx context.Context, uri string, offset, n int64, consume consumer) error {
	if n == 0 {
		return nil
	}
	return c.with("read", uri, func(s iopath.Store, name string) error {
		body, err := s.Read(ctx, name, offset, n)
		if err != nil {
			return err
		}
		defer body.Close()
		got, err := consume(body)
		c.read.Add(got)
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	})
}

type consumer func(body io.Reader) (int64, error)

// ReadAll returns a whole object.
func (c *Client) ReadAll(ctx context.Context, uri string) ([]byte, error) {
	var data bytes.Buffer
	err := c.readRange(ctx, uri, 0, iopath.ToEnd, data.ReadFrom)
	return data.Bytes(), err
}

// ReadJSON decodes a whole object.
func (c *Client) ReadJSON(ctx context.Context, uri string, into any) error {
	data, err := c.ReadAll(ctx, uri)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return errs.Corrupt(uri, "%v", err)
	}
	return nil
}

// Lost reports whether err means that an object is missing or damaged, and not merely out of reach for now.
func Lost(err error) bool { return errors.Is(err, errs.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) }

// Copy writes n bytes of an object, from offset on, to w.
func (c *Client) Copy(ctx context.Context, w io.Writer, uri string, offset, n int64) error {
	return c.readRange(ctx, uri, offset, n, func(body io.Reader) (int64, error) { return io.CopyN(w, body, n) })
}

// Reader returns random access to an object of known size. It holds nothing
// open, and each read is one request under ctx.
func (c *Client) Reader(ctx context.Context, uri string, size int64) *io.SectionReader {
	return io.NewSectionReader(readerAt(func(p []byte, offset int64) error {
		return c.readRange(ctx, uri, offset, int64(len(p)), func(body io.Reader) (int64, error) {
			n, err := io.ReadFull(body, p)
			return int64(n), err
		})
	}), 0, size)
}

// Remote returns the start of an object that never changes, for reading through a cache.
func (c *Client) Remote(uri string, size int64) (object iopath.Remote, err error) {
	err = c.with("read", uri, func(s iopath.Store, name string) error {
		url, err := Canonical(uri)
		object = iopath.Remote{Store: countedStore{s, &c.read}, Name: name, URL: url, Size: size}
		return err
	})
	return object, err
}

// countedStore adds up the bytes that are read from it.
type countedStore struct {
	iopath.Store
	read *atomic.Int64
}

func (s countedStore) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	body, err := s.Store.Read(ctx, name, offset, n)
	if err != nil {
		return nil, err
	}
	return iopath.Counted(body, s.read), nil
}

type readerAt func(p []byte, offset int64) error

func (read readerAt) ReadAt(p []byte, offset int64) (int, error) {
	if err := read(p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Put stores body durably.
func (c *Client) Put(ctx context.Context, uri string, body io.ReadSeeker) error {
	return c.with("write", uri, func(s iopath.Store, name string) error { return s.Put(ctx, name, body) })
}

// PutNew is Put, but fails with fs.ErrExist if there is such an object.
func (c *Client) PutNew(ctx context.Context, uri string, body io.ReadSeeker) error {
	return c.with("create", uri, func(s iopath.Store, name string) error { return s.PutNew(ctx, name, body) })
}

// List returns every object under a folder, at any depth.
func (c *Client) List(ctx context.Context, folder string) (objects []iopath.Object, err error) {
	err = c.with("list", folder, func(s iopath.Store, name string) (err error) {
		objects, err = s.List(ctx, name)
		return err
	})
	return objects, err
}

// Remove deletes an object, if it is there.
func (c *Client) Remove(ctx context.Context, uri string) error {
	return c.with("remove", uri, func(s iopath.Store, name string) error { return s.Remove(ctx, name) })
}
