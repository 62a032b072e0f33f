// Package faultstore is an iopath.Store in memory, whose requests a test can count, hold back and spoil.
package faultstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/segivf/segivf/iopath"
)

// ErrInjected is the error of a request that was made to fail.
var ErrInjected = errors.New("the request timed out, by the test's choice")

// A Fault is what happens to a request.
type Fault int

// The faults.
const (
	None      Fault = iota
	Fail            // it has no effect, and fails
	LoseReply       // it has its effect, and fails
	Repeat          // it has its effect twice, and the second answer is given, as after a driver's own retry
	Late            // it fails, and has its effect at Deliver
	Echo            // it has its effect, and again at Deliver
)

// A Request is one call of a Store.
type Request struct {
	Number int    // counts one client's from 0
	Op     string // the method's name
	Name   string
}

// Changes reports whether the request can alter the store.
func (r Request) Changes() bool { return r.Op == "Put" || r.Op == "PutNew" || r.Op == "Remove" }

type object struct {
	data     []byte
	modified time.Time
}

type shared struct {
	mu      sync.Mutex
	objects map[string]object
	late    []func() error
}

// A Store is one client of some objects.
type Store struct {
	*shared
	requests []Request
	choose   func(Request) Fault
}

// New returns the first client of an empty store.
func New() *Store { return &Store{shared: &shared{objects: map[string]object{}}} }

// Client returns another client of the same objects, with its own requests and faults.
func (s *Store) Client() *Store { return &Store{shared: s.shared} }

// SetFaults has choose decide on each of this client's requests; nil ends the faults. It may be called on several
// goroutines at once, and may block in order to hold a request back.
func (s *Store) SetFaults(choose func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choose = choose
}

// Requests returns all that this client has made.
func (s *Store) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Deliver lets the requests of all clients that are still on their way have their effect.
func (s *Store) Deliver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, effect := range s.late {
		_ = effect() // no one is listening
	}
	s.late = nil
}

// Objects returns the contents by name, without a request.
func (s *Store) Objects() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string][]byte{}
	for name, o := range s.objects {
		all[name] = o.data
	}
	return all
}

// do makes a request, whose effect runs under the lock.
func (s *Store) do(ctx context.Context, op, name string, effect func() error) error {
	s.mu.Lock()
	request, choose, fault := Request{len(s.requests), op, name}, s.choose, None
	s.requests = append(s.requests, request)
	s.mu.Unlock()
	if choose != nil {
		fault = choose(request)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.Changes() && (fault == Late || fault == Echo) {
		s.late = append(s.late, effect)
	}
	if fault == LoseReply || fault == Repeat {
		_ = effect()
	}
	if fault == Fail || fault == LoseReply || fault == Late {
		return ErrInjected
	}
	return effect()
}

func (s *Store) get(ctx context.Context, op, name string) (data []byte, err error) {
	err = s.do(ctx, op, name, func() error {
		o, found := s.objects[name]
		if !found {
			return fs.ErrNotExist
		}
		data = o.data
		return nil
	})
	return data, err
}

func (s *Store) Size(ctx context.Context, name string) (int64, error) {
	data, err := s.get(ctx, "Size", name)
	return int64(len(data)), err
}

func (s *Store) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	data, err := s.get(ctx, "Read", name)
	if err != nil {
		return nil, err
	}
	if n == iopath.ToEnd {
		n = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, n)), nil
}

func (s *Store) Put(ctx context.Context, name string, body io.ReadSeeker) error {
	return s.put(ctx, "Put", name, body)
}

func (s *Store) PutNew(ctx context.Context, name string, body io.ReadSeeker) error {
	return s.put(ctx, "PutNew", name, body)
}

func (s *Store) put(ctx context.Context, op, name string, body io.Reader) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return s.do(ctx, op, name, func() error {
		if _, taken := s.objects[name]; taken && op == "PutNew" {
			return fs.ErrExist
		}
		s.objects[name] = object{data, time.Now()}
		return nil
	})
}

func (s *Store) List(ctx context.Context, folder string) ([]iopath.Object, error) {
	return s.list(ctx, "List", folder)
}

func (s *Store) Entries(ctx context.Context, folder string, limit int) ([]iopath.Object, error) {
	objects, err := s.list(ctx, "Entries", folder)
	for i, o := range objects {
		if inner, _, deeper := strings.Cut(o.Name, "/"); deeper {
			objects[i] = iopath.Object{Name: inner + "/"}
		}
	}
	objects = slices.Compact(objects)
	if limit > 0 {
		objects = objects[:min(limit, len(objects))]
	}
	return objects, err
}

func (s *Store) list(ctx context.Context, op, folder string) (objects []iopath.Object, err error) {
	err = s.do(ctx, op, folder, func() error {
		objects = nil
		for _, name := range slices.Sorted(maps.Keys(s.objects)) {
			if inner, under := strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/"); under {
				o := s.objects[name]
				objects = append(objects, iopath.Object{Name: inner, Size: int64(len(o.data)), Modified: o.modified})
			}
		}
		return nil
	})
	return objects, err
}

func (s *Store) Remove(ctx context.Context, name string) error {
	return s.do(ctx, "Remove", name, func() error {
		delete(s.objects, name)
		return nil
	})
}
