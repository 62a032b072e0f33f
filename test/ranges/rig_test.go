package ranges_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// A meddler sees each request's bytes, and returns what the store is to give in their place.
type meddler func(ctx context.Context, data []byte) (io.Reader, error)

// store is the file system as a Store, with a meddler.
type store struct {
	iopath.Store
	meddler atomic.Pointer[meddler]
}

func (s *store) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	body, err := s.Store.Read(ctx, name, offset, n)
	meddle := s.meddler.Load()
	if err != nil || meddle == nil {
		return body, err
	}
	data := bytes.NewBuffer(make([]byte, 0, n+bytes.MinRead))
	if _, err := data.ReadFrom(body); errors.Join(err, body.Close()) != nil {
		return nil, err
	}
	given, err := (*meddle)(ctx, data.Bytes())
	return io.NopCloser(given), err
}

// A rig is a directory whose segments and deletes are read as a store's objects are.
type rig struct {
	iopath.LogDir
	store *store
	cache *iopath.Cache
}

// newRig reads through a new cache. Unless that has a folder, it gets an empty one.
func newRig(t *testing.T, dir string, config iopath.CacheConfig) *rig {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	cache, err := iopath.OpenCache(config)
	ok(t, err)
	t.Cleanup(cache.Close)
	return &rig{iopath.OS(dir).(iopath.LogDir), &store{Store: iopath.LocalStore()}, cache}
}

func (r *rig) Remote() {}

func (r *rig) Open(name string) (iopath.File, error) {
	if !strings.HasSuffix(name, segment.SegmentFile) && !strings.HasSuffix(name, segment.DeletesFile) {
		return r.LogDir.Open(name)
	}
	info, err := os.Stat(r.Path(name))
	if err != nil {
		return nil, err
	}
	return r.cache.Open(iopath.Remote{Store: r.store, Name: r.Path(name), URL: r.Path(name), Size: info.Size()}), nil
}

func (r *rig) meddle(m meddler) { r.store.meddler.Store(&m) }

func (r *rig) stopMeddling() { r.store.meddler.Store(nil) }

func (r *rig) open(t *testing.T, o Options) *Index {
	t.Helper()
	var at Location
	hidden.Of(&at).Dir = r
	ix, err := at.Open(t.Context(), o)
	ok(t, err)
	t.Cleanup(func() { _ = ix.Close() })
	return ix
}

var readOnly = Options{ReadOnly: true}

func openLocal(t *testing.T, dir string, o Options) *Index {
	ix, err := Open(dir, o)
	ok(t, err)
	t.Cleanup(func() { _ = ix.Close() })
	return ix
}

// agrees runs a read on a remote index, and returns its error. Any answer must be the local index's.
func (r read) agrees(ctx context.Context, t *testing.T, remote, local *Index) error {
	t.Helper()
	got, err := r.run(ctx, remote)
	if err != nil {
		return err
	}
	if want, err := r.run(bg, local); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s gives\n%.300v, and on a disk\n%.300v (error %v)", r.name, got, want, err)
	}
	return nil
}

func allAgree(t *testing.T, seed uint64, remote, local *Index) {
	t.Helper()
	for _, r := range reads(seed) {
		if err := r.agrees(bg, t, remote, local); err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
	}
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	ok(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}
