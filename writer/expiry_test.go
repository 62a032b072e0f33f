package writer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
)

func TestExpiredRowsLeaveTheDiskThoughNobodyWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := faultdir.New()
		w := testWriter(t, dir)
		var b Batch
		for i := range 4000 {
			at := time.Now().Add(time.Duration(1+i/2000) * time.Hour)
			b.Ops = append(b.Ops, Op{ID: segment.NewID().String(), Fields: map[string]any{"at": at}})
		}
		ok(t, w.Write(t.Context(), b))
		ok(t, w.Alter(t.Context(), func(schema *segment.Schema) error {
			schema.Expiry = "at"
			return nil
		}))
		ok(t, w.Commit(t.Context()))
		full := dir.Used()
		time.Sleep(time.Hour + 2*segment.ExpiryHorizon)
		half := dir.Used()
		time.Sleep(time.Hour)
		if half > full*2/3 || half < full/3 || len(listing(dir)) != 1 {
			t.Errorf("%d bytes, then %d, and then the files %q", full, half, listing(dir))
		}
	})
}
