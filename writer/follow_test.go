package writer

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
)

// testWriter creates an index with no column.
func testWriter(t *testing.T, dir iopath.Dir) *Writer {
	config := Config{Dir: dir, Memory: 64 << 20, Workers: 1, Clock: time.Now, Logger: slog.New(slog.DiscardHandler)}
	w, err := Open(config, func(*segment.Schema) (segment.Schema, error) {
		return segment.Schema{Index: segment.NewID()}, nil
	})
	ok(t, err)
	t.Cleanup(func() { _ = w.Close() }) // it may be closed already
	return w
}

func TestAFollowerAtRestReadsOnlyStamps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := faultdir.New()
		w := testWriter(t, dir)
		f, err := reader.Follow(dir, nil)
		ok(t, err)
		for i, commit := range []func() error{
			func() error { return w.Commit(t.Context()) }, func() error { return w.Commit(t.Context()) }, w.Close,
		} {
			ok(t, w.Write(t.Context(), Batch{Ops: []Op{{ID: segment.NewID().String()}}}))
			ok(t, commit())
			ok(t, f.Refresh(t.Context()))
			if rows := liveRows(f.Current.Peek().Members); rows != i+1 {
				t.Fatalf("the follower has %d rows after %d commits", rows, i+1)
			}
			for range 2 {
				time.Sleep(2 * iopath.StampGrain)
				ok(t, f.Refresh(t.Context()))
			}
			before := dir.Calls()
			ok(t, f.Refresh(t.Context()))
			calls := dir.Log()[before:]
			if len(calls) != 2 || calls[0].Op != faultdir.Stamp || calls[1].Op != faultdir.Stamp {
				t.Errorf("a refresh made the calls %v", calls)
			}
		}
		ok(t, f.Close())
	})
}
