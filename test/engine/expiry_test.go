package engine_test

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/test/faultdir"
)

// A clock gives the Unix time that a test has set, in nanoseconds.
type clock struct{ atomic.Int64 }

func (c *clock) tune(o *Options) { o.Clock = func() time.Time { return time.Unix(0, c.Load()) } }

// reach moves the clock, and takes from a model the facts whose n, as Unix seconds, has come.
func (c *clock) reach(seconds int, m model) {
	c.Store(int64(seconds) * 1e9)
	for id, f := range m.facts {
		if f.n != 0 && f.n <= seconds {
			delete(m.facts, id)
		}
	}
}

func TestExpiredRowsLeaveEveryAnswer(t *testing.T) {
	var c clock
	r := &rig{t: t, fault: faultdir.New()}
	r.attach(r.fault, c.tune, func(o *Options) { o.Expiry = "n" })
	r.apply(func(e *edit) { e.fill(0, 2100, 0); e.place(5000, 5010, -5000) })
	r.reopen(c.tune)
	o := Options{ReadOnly: true}
	c.tune(&o)
	follower, err := openIn(r.fault, o)
	ok(t, err)
	snapshot, err := r.Snapshot()
	ok(t, err)
	first := r.clone()
	for round, seconds := range []int{0, 1, 2, 59, 61, 62, 700, 1500, 2099, 9000} {
		if round%2 == 0 { // one of these has expired already, and takes an older row with it
			r.apply(func(e *edit) { e.fill(2000+round, 2003+round, seconds-2001-round) })
			r.commit()
			ok(t, follower.Refresh(bg))
		}
		c.reach(seconds, r.model)
		for _, v := range []view{r, follower} {
			ok(t, errors.Join(r.differs(v), r.searchDiffers(v, "", factOf(seconds), 0, true),
				r.searchDiffers(v, "b", factOf(seconds), 1, false)))
			if _, err := v.Get(bg, idOf(seconds-1)); !errors.Is(err, ErrNotFound) {
				t.Fatalf("at %d s, Get gave %v", seconds, err)
			}
		}
		if rows := r.Stats().Rows; rows != len(r.facts) {
			t.Fatalf("at %d s, Stats counts %d rows of %d", seconds, rows, len(r.facts))
		}
	}
	ok(t, errors.Join(first.differs(snapshot), snapshot.Close(), follower.Close()))
	r.rest()
	// Merges leave a segment alone while under a quarter of its rows are deleted.
	if s := r.Stats(); 3*s.Deleted >= s.Rows || r.fault.Used() > 20_000 {
		t.Errorf("%d bytes are left, in %+v", r.fault.Used(), s.Segments)
	}
	ok(t, r.SetExpiry(bg, ""))
	c.Store(0)
	r.reopen(c.tune)
	r.verify()
}

func TestWhichValuesExpireAndWhen(t *testing.T) {
	var c clock
	r := newRig(t, c.tune)
	at := time.Unix(1_800_000_000, 500_000_000)
	lasting := map[string]any{
		"text": "soon", "null": nil, "true": true, "object": map[string]any{"at": 1}, "milliseconds": at.UnixMilli(),
		"huge": math.MaxFloat64, "unsigned": uint64(math.MaxUint64), "far": "9999-01-01",
	}
	past := map[string]any{"zero": 0, "negative": -math.MaxFloat64, "date": "0001-01-01", "whole": at.Unix()}
	due := map[string]any{
		"time": at, "zone": at.In(time.FixedZone("", 3600)), "float": 1_800_000_000.5,
		"several": []any{"9999-01-01", at, at.Unix() + 5},
	}
	for _, values := range []map[string]any{lasting, past, due} {
		for id, value := range values {
			fields := map[string]any{"meta": map[string]any{"until": value}}
			ok(t, r.Upsert(bg, Doc{ID: id, Vectors: map[string][]float32{}, Fields: fields}))
		}
	}
	r.commit()
	expect := func(want int) {
		t.Helper()
		if count, err := r.Count(bg, Filter{}); err != nil || count != want {
			t.Errorf("%d rows, want %d (%v)", count, want, err)
		}
	}
	c.Store(at.UnixNano() - 1)
	ok(t, r.SetExpiry(bg, "meta.until"))
	expect(len(lasting) + len(due))
	c.Add(1)
	expect(len(lasting))
	ok(t, r.Rollback(bg))
	expect(len(lasting) + len(past) + len(due))
	r.apply(func(e *edit) { e.DeleteWhere(And()) })
}

func TestAnExpiredRowCannotBeEdited(t *testing.T) {
	var c clock
	r := newRig(t, c.tune, func(o *Options) { o.Expiry = "n" })
	r.fill(0, 2, 0)
	r.commit()
	r.fill(2, 4, 0) // which stay in the buffer
	c.reach(4, r.model)
	for i := range 4 {
		var b Batch
		b.Edit(idOf(i), addToN)
		if err := r.Write(bg, &b); !errors.Is(err, ErrNotFound) {
			t.Errorf("editing row %d gave %v", i, err)
		}
	}
	r.apply(func(e *edit) { e.EditWhere(And(), func(fields map[string]any) error { clear(fields); return nil }) })
	r.commit()
	r.verify()
}

func TestABatchCanSkipTheRowsThatHaveExpired(t *testing.T) {
	var c clock
	r := newRig(t, c.tune, func(o *Options) { o.Expiry = "n" })
	r.apply(func(e *edit) { e.fill(0, 2, 0); e.put(idOf(2), fact{a: 3, b: 3}) })
	r.commit()
	c.reach(2, r.model)
	r.apply(func(e *edit) {
		e.Edit(idOf(0), addToN)
		e.SetVectors(idOf(1), map[string][]float32{"b": nil})
		e.SetVectors(idOf(2), map[string][]float32{"b": nil})
		e.SkipAbsent()
		e.facts[idOf(2)] = fact{a: 3}
	})
	r.commit()
	r.verify()
}

func TestExpiredRowsInTheBufferStayGoneWithoutTheField(t *testing.T) {
	var c clock
	r := newRig(t, c.tune, func(o *Options) { o.Expiry = "n" })
	r.fill(0, 4, 0)
	c.reach(2, r.model)
	ok(t, r.SetExpiry(bg, ""))
	c.Store(9e9)
	r.commit()
	r.verify()
}

func TestDamageThatStopsExpiryLeavesTheCheckpointAndTheColumns(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file can't be truncated")
	}
	var c clock
	r := realRig(t, t.TempDir(), c.tune, func(o *Options) { o.Expiry = "n" })
	r.apply(func(e *edit) { e.fill(0, 2100, 0); e.SetCheckpoint([]byte("kept")) })
	r.reopen(c.tune)
	r.rest()
	name := r.Stats().Segments[0].File
	ok(t, os.Truncate(r.dir.Path(name), 0))
	c.Store(1000e9)
	if _, err := r.Count(bg, Filter{}); !errors.Is(err, ErrCorrupt) || !names(err, name) {
		t.Errorf("Count gave %v", err)
	}
	if string(r.Checkpoint()) != "kept" || len(r.Columns()) != 2 || r.Expiry() != "n" {
		t.Errorf("the checkpoint is %q, the columns %v, and the field %q", r.Checkpoint(), r.Columns(), r.Expiry())
	}
}

func TestRolesAreCheckedAndStored(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Tenant = "a" })
	r.reopen(func(o *Options) { o.Expiry = "b" })
	crashed := r.fault.Crash()
	_, contradicted := openIn(crashed, Options{ReadOnly: true, Tenant: "c"})
	_, malformed := openIn(crashed, Options{Expiry: "b["})
	for i, err := range []error{contradicted, malformed, r.SetTenant(bg, "a..b"), r.SetExpiry(bg, "\xff")} {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("case %d gave %v", i, err)
		}
	}
	ix, err := openIn(crashed, Options{ReadOnly: true})
	ok(t, err)
	got := []string{ix.Tenant(), ix.Expiry(), r.Tenant(), r.Expiry()}
	if !slices.Equal(got, []string{"a", "b", "a", "b"}) {
		t.Errorf("the fields are %q", got)
	}
	ok(t, errors.Join(ix.Close(), crashed.Leaks()))
}
