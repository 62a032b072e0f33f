package iopath

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/segivf/segivf/internal/errs"
)

// A Remote is an object of a Store whose bytes never change.
type Remote struct {
	Store Store
	Name  string // in the Store
	URL   string // names it in messages, and tells it from the objects of other stores. It holds no secret.
	Size  int64
}

const (
	// A request is made this many times before its error is returned. More would ride out longer trouble, and keep
	// a search waiting longer for its error.
	attempts = 4
	// The first retry waits so long, and each further one four times as long.
	firstPause = 5 * time.Millisecond
	// defaultStall is how long a request may bring no byte. A shorter time would give up on a store that is only busy.
	defaultStall = 5 * time.Second
)

var errStalled = errors.New("the store has stopped answering")

// download fills p from an offset of an object, and tries again after a failure. If check is not nil, it judges
// each attempt's bytes.
func (c *Cache) download(ctx context.Context, o Remote, p []byte, offset int64, check func() error) (err error) {
	for attempt, pause := 1, firstPause; len(p) > 0; attempt, pause = attempt+1, 4*pause {
		err = c.request(ctx, o, p, offset)
		if err == nil && check != nil {
			err = check()
		}
		if err == nil || ctx.Err() != nil {
			break
		}
		c.counts.failures.Add(1)
		if attempt == attempts || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// request makes one attempt at download.
func (c *Cache) request(ctx context.Context, o Remote, p []byte, offset int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := time.AfterFunc(c.config.Stall, func() { cancel(errStalled) })
	defer watch.Stop()

	c.counts.requests.Add(1)
	body, err := o.Store.Read(ctx, o.Name, offset, int64(len(p)))
	if err == nil {
		defer body.Close() //nolint:errcheck // only read
	}
	got := 0
	for err == nil && got < len(p) {
		var n int
		n, err = body.Read(p[got:])
		if n > 0 {
			got += n
			c.counts.fetched.Add(int64(n))
			watch.Reset(c.config.Stall)
		}
	}
	switch {
	case got == len(p):
		return nil
	case err == io.EOF: //nolint:errorlint // a wrapped one is a broken connection, and not the object's end
		return errs.Corrupt(o.URL, "it ends at byte %d, and should reach %d", offset+int64(got), offset+int64(len(p)))
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	return fmt.Errorf("read %s: %w", o.URL, err)
}

// A RemoteDir is a Dir whose files may be RemoteFiles, and are therefore best opened side by side.
type RemoteDir interface {
	Dir
	Remote()
}

// A RemoteFile is the File of a Remote. ReadAt and Map fetch their bytes at once, and keep none in the cache.
// Extent is the way through the cache.
type RemoteFile struct {
	cache  *Cache
	object Remote
}

// Open returns the File of an object. It makes no request, so a missing object shows when it is read.
func (c *Cache) Open(o Remote) *RemoteFile { return &RemoteFile{c, o} }

// Size implements File.
func (f *RemoteFile) Size() int64 { return f.object.Size }

// Fd implements File.
func (f *RemoteFile) Fd() uintptr { return NoFd }

// Close implements File.
func (f *RemoteFile) Close() error { return nil }

// ReadAt implements File.
func (f *RemoteFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.object.URL, Err: fs.ErrInvalid}
	}
	n := int(max(0, min(int64(len(p)), f.object.Size-offset)))
	if err := f.cache.download(f.cache.life, f.object, p[:n], offset, nil); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Map implements File.
func (f *RemoteFile) Map(offset, length int64) (*Mapping, error) {
	if err := checkRange(f.object.URL, offset, length, f.object.Size); err != nil {
		return nil, err
	}
	data := make([]byte, length)
	if _, err := f.ReadAt(data, offset); err != nil {
		return nil, err
	}
	return HeapMapping(data, nil), nil
}
