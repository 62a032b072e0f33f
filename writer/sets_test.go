package writer

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
)

// testSets returns the sets of a new index that has had its first commit, and an edit that adds a segment.
func testSets(t *testing.T) (*sets, *faultdir.Dir, func(*segment.State) error) {
	f, dir := testFiles(t)
	s := &sets{current: new(segment.Current), files: f, account: testAccount(), now: time.Now}
	schema := segment.Schema{Index: segment.NewID()}
	_, err := s.load(func(*segment.Schema) (segment.Schema, error) { return schema, nil })
	ok(t, err)
	t.Cleanup(s.close)
	_, err = s.finish(t.Context(), s.begin(pending))
	ok(t, err)
	return s, dir, func(state *segment.State) error {
		state.Members = append(state.Members, testMember(t, schema, segment.NewID().String(), 3))
		return nil
	}
}

func (s *sets) expect(t *testing.T, rows int, want lag) {
	t.Helper()
	if got := liveRows(s.current.Peek().Members); got != rows || s.lag() != want {
		t.Fatalf("%d rows and the lag %+v, want %d and %+v", got, s.lag(), rows, want)
	}
}

func TestOnlyAUsersChangeWaitsForACommit(t *testing.T) {
	s, _, add := testSets(t)
	ok(t, s.maintain(t.Context(), add))
	s.expect(t, 3, lag{upkeep: true})
	ok(t, s.change(add))
	if event, err := s.finish(t.Context(), s.begin(onlyUpkeep)); event != nil || err != nil {
		t.Fatalf("upkeep committed %+v: %v", event, err)
	}
	s.expect(t, 6, lag{writes: true})
	held := s.account.segments.Load()
	_, err := s.finish(t.Context(), s.begin(pending))
	ok(t, err)
	s.expect(t, 6, lag{})
	if left := s.account.segments.Load(); held == 0 || left != 0 {
		t.Errorf("segments took %d bytes of the heap before the commit, and %d after", held, left)
	}
	ok(t, s.change(add))
	s.rollBack(0)
	s.expect(t, 6, lag{})
}

func TestFailedAndCancelledEditsPublishNothing(t *testing.T) {
	s, _, add := testSets(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	failing := func(state *segment.State) error { return errors.Join(add(state), io.EOF) }
	if s.maintain(ctx, add) == nil || s.change(failing) == nil {
		t.Error("an edit succeeded")
	}
	s.expect(t, 0, lag{})
}

func TestAFailedCommitIsInDoubtOnceItHasAName(t *testing.T) {
	for op, doubt := range map[faultdir.Op]bool{faultdir.Sync: false, faultdir.Rename: true, faultdir.SyncDir: true} {
		s, dir, add := testSets(t)
		ok(t, s.change(add))
		dir.SetHook(func(c faultdir.Call) error { return map[faultdir.Op]error{op: faultdir.EIO}[c.Op] })
		if _, err := s.finish(t.Context(), s.begin(pending)); !errors.Is(err, faultdir.EIO) {
			t.Fatalf("failing %s gave %v", op, err)
		}
		s.expect(t, 3, lag{writes: true, doubt: doubt})
		s.files.sweep()
		if names := listing(dir); len(names) != 1 {
			t.Errorf("failing %s left %q", op, names)
		}
	}
}
