package server

import (
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

func TestThePartsFitInTheWhole(t *testing.T) {
	for _, memory := range []int64{leastMemory, 100 * mib, 1024 * mib, 2048 * mib, 1 << 40} {
		for _, descriptors := range []int{256, 1024, 65_536, math.MaxInt32} {
			l, err := divide(Options{Memory: memory}, memory, descriptors)
			must(t, err)
			bytes := l.requests + l.writes + l.open + l.cache + int64(l.connections)*connectionCost
			files := spareFiles + l.files + l.connections + collectionFiles*l.maxOpen
			starved := l.cache < memory/8 || min(l.files, l.connections, l.maxOpen) < 8
			if bytes != memory || files > descriptors || starved {
				t.Errorf("%d bytes and %d descriptors: %+v", memory, descriptors, l)
			}
			if memory >= 2048*mib && (l.requests != 512*mib || l.writes != 512*mib) {
				t.Errorf("%d bytes leave less than the defaults: %+v", memory, l)
			}
		}
	}
}

func TestAPartThatIsGivenIsKept(t *testing.T) {
	o := Options{RequestMemory: 900 * mib, CollectionMemory: 300 * mib}
	l, err := divide(o, 256*mib, 1024)
	if err != nil || l.requests != o.RequestMemory || l.writes < o.CollectionMemory || l.memory < 1200*mib {
		t.Errorf("without Memory: %+v, %v", l, err)
	}
	for want, memory := range map[string]int64{"needs 1280 MiB": 256 * mib, "at least 64 MiB": mib, "negative": -1} {
		o.Memory, o.MaxConnections = memory, 512
		if _, err := Open(t.TempDir(), o); !errors.Is(err, segivf.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheHeapLimitIsWithinTheBudget(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{Memory: 2048 * mib})
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for before, want := range map[int64]int64{math.MaxInt64: 1664 * mib, 1024 * mib: 1024 * mib} {
		debug.SetMemoryLimit(before)
		f.limits.cache = 512 * mib
		undo := f.LimitHeap()
		during := debug.SetMemoryLimit(-1)
		undo()
		if after := debug.SetMemoryLimit(-1); during != want || after != before {
			t.Errorf("a limit of %d became %d, and then %d", before, during, after)
		}
	}
}

func TestWritesAreRefusedBeforeReads(t *testing.T) {
	f := filled(t, Options{Memory: leastMemory})
	// This stands for writes that wait for the disk.
	waiting, err := f.budget.AdmitWrite(t.Context(), f.limits.requests-6*mib)
	must(t, err)
	const upsert = `{"points":[{"id":7,"vector":[1,1]}]}`
	w := httptest.NewRecorder()
	f.ServeHTTP(w, request("PUT C/points", strings.NewReader(upsert)))
	if w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") == "" {
		t.Error(w.Code, w.Header())
	}
	f.expect("POST C/points/count", `{}`, `{"count":3}`)
	waiting.Release()
	f.ok("PUT C/points", upsert)
}

func TestAnEditByFilterIsCounted(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{RequestMemory: 16 * mib})
	f.ok("PUT C", lineConfig)
	f.ok("PUT C/points", numberedPoints(0, 3000))
	const edit = `{"filter":{},"payload":{"done":true}}`
	w := &peakRecorder{httptest.NewRecorder(), f, 0}
	f.ServeHTTP(w, request("POST C/points/payload", strings.NewReader(edit)))
	if w.Code != http.StatusOK || w.held < 4*mib || w.held > 5*mib {
		t.Errorf("status %d, with %d bytes set aside for steps of 4 MiB", w.Code, w.held)
	}
	f.expect("POST C/points/count", `{"filter":{"must":{"key":"done","match":{"value":true}}}}`, `{"count":3000}`)
}
