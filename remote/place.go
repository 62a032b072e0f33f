package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// A Place is a folder of a store.
type Place struct {
	Store iopath.Store
	Path  string // in the Store
	URL   string // what messages call it
}

// In returns a folder or an object within the place.
func (p Place) In(name string) Place { return Place{p.Store, p.Path + "/" + name, p.URL + "/" + name} }

// failed names the place in an error, which may be nil.
func (p Place) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", verb, p.URL, err)
}

func (p Place) read(ctx context.Context) ([]byte, error) {
	body, err := p.Store.Read(ctx, p.Path, 0, iopath.ToEnd)
	if err != nil {
		return nil, p.failed("read", err)
	}
	defer body.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(body)
	return data, p.failed("read", err)
}

func (p Place) exists(ctx context.Context) (bool, error) {
	_, err := p.Store.Size(ctx, p.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, p.failed("find", err)
}

func (p Place) put(ctx context.Context, body io.ReadSeeker) error {
	return p.failed("write", p.Store.Put(ctx, p.Path, body))
}

func (p Place) putNew(ctx context.Context, data []byte) error {
	return p.failed("create", p.Store.PutNew(ctx, p.Path, bytes.NewReader(data)))
}

func (p Place) remove(ctx context.Context) error {
	return p.failed("remove", p.Store.Remove(ctx, p.Path))
}

// create makes an object whose bytes no other writer would give it. If it is not won, rival has the bytes of the
// object that was there, unless that has gone again. After an error, the object may yet appear.
func (p Place) create(ctx context.Context, data []byte) (won bool, rival []byte, err error) {
	err = p.putNew(ctx, data)
	if err == nil || errors.Is(err, fs.ErrPermission) {
		return err == nil, nil, err
	}
	// A put that failed may have succeeded, and then its own retry finds the name taken.
	found, unread := p.read(ctx)
	switch taken := errors.Is(err, fs.ErrExist); {
	case unread == nil:
		return bytes.Equal(found, data), found, nil
	case taken && errors.Is(unread, fs.ErrNotExist):
		return false, nil, nil
	case taken:
		return false, nil, unread
	}
	return false, nil, err
}

// checkConditions refuses a store that lets PutNew replace an object. It leaves an object behind, so that the next
// check takes one request.
func (p Place) checkConditions(ctx context.Context) error {
	probe := p.In(probeObject)
	for range 2 {
		switch err := probe.putNew(ctx, []byte("segivf tests that a conditional put cannot replace this.\n")); {
		case errors.Is(err, fs.ErrExist):
			return nil
		case err != nil && !errors.Is(err, errors.ErrUnsupported):
			return err
		}
	}
	_ = probe.remove(ctx) // it does no harm where it stays
	return fmt.Errorf("cannot write to %s: its store lacks conditional puts (If-None-Match), which keep writers apart",
		p.URL)
}

// A position is where a folder of numbered objects ends. An empty object is a fence.
type position struct {
	head   uint64 // the highest number that is not a fence, or 0
	top    uint64 // the highest number
	fences uint64 // above the head
	// stamp tells the head from one that had its number before someone emptied the folder.
	stamp iopath.Stamp
}

// firstPage covers the head and the fences above it, unless a takeover is under way.
const firstPage = 8

func (p Place) position(ctx context.Context) (position, error) {
	for limit := firstPage; ; limit *= firstPage {
		objects, err := p.Store.Entries(ctx, p.Path, limit)
		if err != nil {
			return position{}, p.failed("list", err)
		}
		var at position
		for _, o := range objects {
			number := numberOf(o.Name)
			if number == 0 {
				continue
			}
			at.top = max(at.top, number)
			if o.Size > 0 {
				at.head, at.stamp = number, iopath.Stamp{Size: o.Size, Modified: o.Modified.UnixNano()}
				return at, nil
			}
			at.fences++
		}
		if len(objects) < limit {
			return at, nil
		}
	}
}

// each makes n requests, as many at once as a chain has commits, until one fails.
func each(ctx context.Context, n int, request func(i int) error) error {
	return parallel.For(ctx, maxChain, n, 1, func(_, i, _ int) error { return request(i) })
}

// Indexes returns the sorted names of the folders directly in the place that hold an index.
// It takes two requests for each folder.
func (p Place) Indexes(ctx context.Context) (names []string, err error) {
	entries, err := p.Store.Entries(ctx, p.Path, 0)
	if err != nil {
		return nil, p.failed("list", err)
	}
	holds := make([]bool, len(entries))
	err = each(ctx, len(entries), func(i int) (err error) {
		if name, folder := strings.CutSuffix(entries[i].Name, "/"); folder && name != "" {
			holds[i], err = p.In(name).holdsIndex(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, e := range entries {
		if holds[i] {
			names = append(names, strings.TrimSuffix(e.Name, "/"))
		}
	}
	slices.Sort(names)
	return names, nil
}

func (p Place) holdsIndex(ctx context.Context) (bool, error) {
	at, err := p.In(commitsFolder).position(ctx)
	if err != nil || at.head == 0 {
		return false, err
	}
	head, err := p.readCommit(ctx, at.head)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errs.ErrCorrupt) {
		return true, nil // it is being written to, or opening it will say what is wrong
	}
	return err == nil && (head.Base != head.Number || head.Manifest != ""), err
}
