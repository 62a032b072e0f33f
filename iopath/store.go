package iopath

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

// A Store holds objects that are written whole and read by range, as an object
// store does. A name is a path with forward slashes, and a folder is only a
// prefix of names. A missing object is fs.ErrNotExist. Errors needn't name the
// object. A Store is safe for concurrent use.
//
// LocalStore is the driver for a file system. A driver that needs an SDK lies
// outside the engine, so that programs that embed the engine don't compile it.
type Store interface {
	// Size returns an object's length.
	Size(ctx context.Context, name string) (int64, error)
	// Read opens n bytes from offset on, or fewer if the object ends first. n is
	// above 0, or ToEnd.
	Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error)
	// Put stores all of body durably. A reader sees the old object or the new one, whole.
	Put(ctx context.Context, name string, body io.ReadSeeker) error
	// PutNew is Put, but fails with fs.ErrExist if there is such an object.
	PutNew(ctx context.Context, name string, body io.ReadSeeker) error
	// List returns every object under a folder, at any depth. A missing folder is
	// empty. An unfinished Put may show as an object whose name ends in ".tmp".
	List(ctx context.Context, folder string) ([]Object, error)
	// Entries returns what lies directly in a folder, in the order of names: all of it, or the first limit entries
	// if limit is above 0. A subfolder's name ends in a slash.
	Entries(ctx context.Context, folder string, limit int) ([]Object, error)
	// Remove deletes an object. One that has already gone is not an error.
	Remove(ctx context.Context, name string) error
}

// ToEnd is the length of a read of all the rest of an object.
const ToEnd = -1

// Object is an entry of a Store's listing.
type Object struct {
	// Name is relative to the folder that was listed.
	Name     string
	Size     int64
	Modified time.Time
}

// Traffic counts the requests that a Store has sent, with their retries.
type Traffic struct {
	Gets, Heads, Puts, Lists, Deletes int64 // each step of an upload in parts is a put
	Failures                          int64 // those of them that got no answer, or an error of the server's own
	BytesRead, BytesWritten           int64
}

// A MeteredStore counts its requests.
type MeteredStore interface {
	Store
	Traffic() Traffic
}

// A PartStore uploads large objects in parts, which stay behind, unlisted, if the process dies.
type PartStore interface {
	Store
	// AbortUploads frees the parts of the unfinished objects under a folder whose relative names are chosen.
	AbortUploads(ctx context.Context, folder string, chosen func(name string) bool) error
}

// Counted returns a body that adds the bytes read from it to count.
func Counted(body io.ReadCloser, count *atomic.Int64) io.ReadCloser { return countedBody{body, count} }

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}
