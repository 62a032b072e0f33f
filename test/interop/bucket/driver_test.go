package bucket_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/s3store"
	"github.com/segivf/segivf/test/s3test"
)

func TestEntriesAreOneLevel(t *testing.T) {
	ctx, store, under := t.Context(), s3test.Store(t, endpoint), folder(t)
	for _, name := range []string{"flat/3", "flat/0", "flat/2", "flat/1", "z"} {
		ok(t, store.Put(ctx, under+"/"+name, strings.NewReader("")))
	}
	if all, err := store.List(ctx, under); err != nil || len(all) != 5 {
		t.Errorf("listed %v, %v", all, err)
	}
	for inner, want := range map[string][]string{"": {"flat/", "z"}, "/flat": {"0", "1", "2"}, "/none": nil} {
		entries, err := store.Entries(ctx, under+inner, 3)
		named := func(o iopath.Object, name string) bool { return o.Name == name }
		if err != nil || !slices.EqualFunc(entries, want, named) {
			t.Errorf("the entries of %q are %v, %v", inner, entries, err)
		}
	}
}

func TestOddKeysAreListedAsTheyWerePut(t *testing.T) {
	ctx, store, under := t.Context(), s3test.Store(t, endpoint), folder(t)+"/é +%41"
	const odd = "a b+c%2F=é&"
	ok(t, store.Put(ctx, under+"/"+odd, strings.NewReader("")))
	ok(t, store.Put(ctx, under+"/z"+odd+"/inner", strings.NewReader("")))
	entries, err := store.Entries(ctx, under, 0)
	if len(entries) != 2 || entries[0].Name != odd || entries[1].Name != "z"+odd+"/" {
		t.Errorf("the entries are %v, %v", entries, err)
	}
}

func TestALargeObjectGoesInParts(t *testing.T) {
	const partSize = 5 << 20 // the least that S3 takes
	ctx, proxy, name := t.Context(), s3test.NewProxy(t, endpoint, 0), folder(t)+"/large"
	config := s3store.Config{Endpoint: proxy.URL, Key: s3test.Key, Secret: s3test.Secret}
	config.PartSize, config.Backoff = partSize, time.Millisecond
	store, err := s3store.New(ctx, config)
	ok(t, err)
	data := make([]byte, 2*partSize+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	unfinished := func() (names []string) {
		ok(t, store.AbortUploads(ctx, folder(t), func(name string) bool {
			names = append(names, name)
			return true
		}))
		return names
	}
	failing := func(kinds ...string) {
		proxy.SetFaults(func(r s3test.Request) s3test.Fault {
			if slices.Contains(kinds, r.Kind) {
				return s3test.Fail
			}
			return s3test.None
		})
	}

	failing("PUT")
	if err := store.Put(ctx, name, bytes.NewReader(data)); err == nil || unfinished() != nil {
		t.Errorf("an upload whose parts failed gave %v, or was not aborted", err)
	}
	failing("PUT", "DELETE")
	err = store.Put(ctx, name, bytes.NewReader(data))
	failing()
	if left := unfinished(); err == nil || !slices.Equal(left, []string{"large"}) || unfinished() != nil {
		t.Errorf("an upload that could not be aborted gave %v, and left %q", err, left)
	}

	before, earlier := store.Traffic(), len(proxy.Requests())
	ok(t, store.PutNew(ctx, name, struct{ io.ReadSeeker }{bytes.NewReader(data)}))
	// A busy store may refuse a part, which is then sent again. Each request has a query of its own.
	requests := proxy.Requests()[earlier:]
	distinct := map[string]bool{}
	for _, r := range requests {
		distinct[r.Query] = true
	}
	if puts := store.Traffic().Puts - before.Puts; len(distinct) != 5 || puts != int64(len(requests)) {
		t.Errorf("three parts took %d puts: %v", puts, requests)
	}
	body, err := store.Read(ctx, name, 0, iopath.ToEnd)
	ok(t, err)
	defer body.Close()
	if stored, err := io.ReadAll(body); err != nil || !bytes.Equal(stored, data) {
		t.Errorf("%d other bytes came back: %v", len(stored), err)
	}
	after := store.Traffic()
	if min(after.BytesRead-before.BytesRead, after.BytesWritten-before.BytesWritten) < int64(len(data)) {
		t.Errorf("the counts went from %+v to %+v", before, after)
	}
	sent := after.Gets + after.Heads + after.Puts + after.Lists + after.Deletes
	if sent != int64(len(proxy.Requests())) {
		t.Errorf("the driver counts %d requests, and the proxy %d", sent, len(proxy.Requests()))
	}
}

func TestPutNewMeetsAnObject(t *testing.T) {
	ctx, proxy, name := t.Context(), s3test.NewProxy(t, endpoint, 0), folder(t)+"/one"
	store := s3test.Store(t, proxy.URL)
	ok(t, store.PutNew(ctx, name, strings.NewReader("first")))
	if err := store.PutNew(ctx, name, strings.NewReader("second")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second PutNew: %v", err)
	}
}
