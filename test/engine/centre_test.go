package engine_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

const shiftDim = 48

// An embedder gives vectors at a distance of about 1 from its mean.
type embedder struct {
	*rand.Rand
	mean []float32
}

// newEmbedder returns one whose mean lies so far along an axis.
func newEmbedder(axis int, far float32) embedder {
	e := embedder{rand.New(rand.NewPCG(uint64(axis), 1)), make([]float32, shiftDim)}
	e.mean[axis] = far
	return e
}

func (e embedder) next() []float32 {
	v := slices.Clone(e.mean)
	for i := range v {
		v[i] += float32(e.NormFloat64() / math.Sqrt(shiftDim))
	}
	return v
}

// A shifting index has an INT8 column under L2, and knows its vectors and how often its centre has moved.
type shifting struct {
	*Index
	t       *testing.T
	path    string
	vectors map[string][]float32
	moves   atomic.Int64
}

func newShifting(t *testing.T, o Options) *shifting {
	s := &shifting{t: t, path: t.TempDir(), vectors: map[string][]float32{}}
	o.Dim, o.Metric = shiftDim, L2
	s.open(o)
	return s
}

func (s *shifting) open(o Options) {
	o.Events.Recentred = func(e Event) {
		if s.moves.Add(1); e.Column != "" {
			s.t.Errorf("the centre of %q moved", e.Column)
		}
	}
	ix, err := Open(s.path, o)
	ok(s.t, err)
	s.Index = ix
	s.t.Cleanup(func() { _ = ix.Close() })
}

// put writes the ids from one number up to another in batches, and refreshes after each so many rows.
func (s *shifting) put(next func() []float32, from, to, batch, refresh int) {
	var docs []Doc
	for i := from; i < to; i++ {
		s.vectors[idOf(i)] = next()
		docs = append(docs, Doc{ID: idOf(i), Vector: s.vectors[idOf(i)]})
		if len(docs) == batch || i == to-1 {
			ok(s.t, s.Upsert(bg, docs...))
			docs = nil
		}
		if (i+1-from)%refresh == 0 || i == to-1 {
			ok(s.t, s.Refresh(bg))
		}
	}
	ok(s.t, hidden.Of(s.Index).AwaitIdle(bg))
}

func (s *shifting) drop(from, to int) {
	for i := from; i < to; i++ {
		ok(s.t, s.Delete(bg, idOf(i)))
	}
	ok(s.t, errors.Join(s.Refresh(bg), hidden.Of(s.Index).AwaitIdle(bg)))
}

func (s *shifting) centre() []float32 { return s.Columns()[""].Centre }

// loss is the root mean square of how far some stored vectors lie from those that were written.
func (s *shifting) loss(from, to int) float64 {
	var squares float64
	for i := from; i < to; i++ {
		d, err := s.Get(bg, idOf(i))
		ok(s.t, err)
		squares += math.Pow(distance(d.Vector, s.vectors[d.ID]), 2)
	}
	return math.Sqrt(squares / float64(to-from))
}

// rounding is a little more than the loss of one encoding about an embedder's own mean.
const rounding = 0.0065

// expect checks the number of moves, where the centre is, and that every segment is encoded about it.
func (s *shifting) expect(moves int64, mean []float32) {
	s.t.Helper()
	if off := distance(s.centre(), mean); s.moves.Load() != moves || off > 0.3 {
		s.t.Errorf("after %d moves, the centre is %.2f off", s.moves.Load(), off)
	}
	ok(s.t, withState(s, func(state *segment.State) error {
		for _, m := range state.Members {
			if c := state.Columns[0]; !segment.SameCentre(m.Dense(c.ID).Codec, c.Codec) {
				return fmt.Errorf("a segment of %d rows has another centre", m.Live())
			}
		}
		return s.Check(bg)
	}))
}

// recall is that of default searches for 10 hits, against exact ones.
func (s *shifting) recall(next func() []float32) float64 {
	const queries = 50
	found := 0
	for range queries {
		q := Query{Vector: next(), K: 10}
		hits, err := s.Search(bg, q)
		ok(s.t, err)
		q.Exact = true
		best, err := s.Search(bg, q)
		ok(s.t, err)
		for _, h := range hits {
			if got := distance(q.Vector, s.vectors[h.ID]); math.Abs(got-float64(h.Score)) > 0.1 {
				s.t.Fatalf("%v lies %v away", h, got)
			}
			if h.Score <= best[9].Score {
				found++
			}
		}
	}
	return float64(found) / (10 * queries)
}

func TestPackedRecordsFollowTheCentre(t *testing.T) {
	for precision, most := range map[Precision]float64{Float16: 0, Int6: 6 * rounding} {
		old, s := newEmbedder(0, 3), newShifting(t, Options{Precision: precision})
		s.put(old.next, 0, 2200, 2200, 2200)
		before, err := s.Get(bg, idOf(7))
		ok(t, err)
		other := newEmbedder(1, 3)
		s.put(other.next, 100, 2200, 2100, 2100)
		ok(t, s.Compact(bg, 1))
		s.expect(1, other.mean)
		after, err := s.Get(bg, idOf(7))
		ok(t, err)
		// The old rows now lie about four times as far from the centre.
		if moved := distance(before.Vector, after.Vector); moved > 4*most || s.loss(100, 2200) > max(most, rounding) {
			t.Errorf("%v: an old row moved by %v, and the new ones lost %v", precision, moved, s.loss(100, 2200))
		}
	}
}

func TestAnotherModelOverwritesEveryRow(t *testing.T) {
	const rows = 6000
	for _, c := range []struct{ batch, refresh int }{{rows, rows}, {500, rows}, {50, 50}, {1, 300}}[sized(0, 3):] {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s, before, after := newShifting(t, Options{}), newEmbedder(0, 10), newEmbedder(1, 10)
			s.put(before.next, 0, rows, rows, rows)
			s.put(after.next, 0, rows/2, c.batch, c.refresh)
			ok(t, s.Close())
			s.open(Options{})
			if old, fresh := s.recall(before.next), s.recall(after.next); s.moves.Load() != 0 || min(old, fresh) < 0.9 {
				t.Errorf("half way, after %d moves, recall is %v and %v", s.moves.Load(), old, fresh)
			}
			s.put(after.next, rows/2, rows, c.batch, c.refresh)
			s.expect(1, after.mean)
			if loss, recall := s.loss(0, rows), s.recall(after.next); loss > rounding || recall < 0.9 {
				t.Errorf("the vectors have lost %v, and recall is %v", loss, recall)
			}
		})
	}
}

func TestFewRowsSufferFromAModelThatComesInSmallFlushes(t *testing.T) {
	unraced(t)
	const rows, early = 6000, 1500
	s, before, after := newShifting(t, Options{}), newEmbedder(0, 10), newEmbedder(1, 10)
	s.put(before.next, 0, rows, rows, rows)
	s.put(after.next, 0, rows, 5, 5)
	if loss := s.loss(early, rows); s.moves.Load() != 1 || loss > 1.5*rounding {
		t.Errorf("after %d moves, the later vectors have lost %v", s.moves.Load(), loss)
	}
}

func TestPlaceholdersComeFirst(t *testing.T) {
	unraced(t)
	for name, placeholder := range map[string]func() []float32{
		"random": newEmbedder(0, 0).next,
		"zero":   func() []float32 { return make([]float32, shiftDim) },
		"ones":   func() []float32 { return slices.Repeat([]float32{1}, shiftDim) },
	} {
		t.Run(name, func(t *testing.T) {
			s, later := newShifting(t, Options{}), newEmbedder(1, 10)
			s.put(placeholder, 0, 2100, 2100, 2100)
			s.put(later.next, 2100, 12000, 100, 3000)
			s.expect(1, later.mean)
			if loss := s.loss(2100, 12000); loss > rounding {
				t.Errorf("the vectors have lost %v", loss)
			}
		})
	}
}

func TestACentreFollowsDeletes(t *testing.T) {
	s, first, second := newShifting(t, Options{}), newEmbedder(0, 10), newEmbedder(1, 10)
	s.put(first.next, 0, 3000, 3000, 3000)
	s.put(second.next, 3000, 6000, 3000, 3000)
	s.drop(0, 2900)
	s.expect(1, second.mean)
	s.drop(2900, 6000)
	s.put(first.next, 0, 3000, 100, 100)
	s.expect(2, first.mean)
	if loss := s.loss(0, 3000); loss > rounding {
		t.Errorf("the vectors have lost %v", loss)
	}
}

func TestTwoPopulationsDoNotTakeTurns(t *testing.T) {
	unraced(t)
	for _, turn := range []int{20, 500, 2500} {
		s, both := newShifting(t, Options{}), []embedder{newEmbedder(0, 100), newEmbedder(1, 100)}
		s.put(both[0].next, 0, 2500, 2500, 2500)
		s.put(both[1].next, 2500, 5000, turn, turn)
		before := s.loss(0, 5000)
		for i := 0; i*turn < 10000; i++ {
			s.put(both[i%2].next, 5000+i*turn, 5000+(i+1)*turn, turn, turn)
		}
		if after := s.loss(0, 5000); s.moves.Load() != 0 || after != before {
			t.Errorf("turns of %d: %d moves took the loss from %v to %v", turn, s.moves.Load(), before, after)
		}
	}
}

func TestACentreStaysPutForTopicsCopiesAndOutliers(t *testing.T) {
	unraced(t)
	s, usual := newShifting(t, Options{}), newEmbedder(0, 0)
	s.put(usual.next, 0, 4000, 4000, 4000)
	for topic := range 10 {
		for range 2 { // the second time replaces the first
			s.put(newEmbedder(topic, 5).next, 4000+100*topic, 4100+100*topic, 100, 100)
		}
	}
	s.put(func() []float32 { return slices.Repeat([]float32{9}, shiftDim) }, 5000, 25000, 5000, 5000)
	s.put(newEmbedder(0, 1e9).next, 25000, 25010, 1, 1)
	s.expect(0, usual.mean)
}

func TestACentreFollowsSlowDriftInFewSteps(t *testing.T) {
	unraced(t)
	const window, batch, laps = 3000, 100, 5
	s, e := newShifting(t, Options{}), newEmbedder(0, 0)
	for at := 0; at < laps*window; at += batch {
		e.mean[0] = float32(at) / window // its spread, in each lap
		s.put(e.next, at%window, at%window+batch, batch, batch)
	}
	e.mean[0] -= 0.5
	moves, off, loss := s.moves.Load(), distance(s.centre(), e.mean), s.loss(0, window)
	if moves < 2 || moves > laps || off > 1.7 || loss > 2.5*rounding {
		t.Errorf("after %d moves, the centre is %.2f off, and the vectors have lost %v", moves, off, loss)
	}
}

func TestARollbackMovesACentreBack(t *testing.T) {
	s, before, after := newShifting(t, Options{}), newEmbedder(0, 10), newEmbedder(1, 10)
	s.put(before.next, 0, 2100, 2100, 2100)
	ok(t, s.Commit(bg))
	follower, err := Open(s.path, Options{ReadOnly: true})
	ok(t, err)
	defer follower.Close()
	s.put(after.next, 0, 2100, 2100, 2100)
	ok(t, s.Rollback(bg))
	s.expect(1, before.mean)
	s.put(after.next, 0, 2000, 2000, 2000)
	ok(t, errors.Join(s.Commit(bg), follower.Refresh(bg), follower.Check(bg)))
	s.expect(2, after.mean)
	if !slices.Equal(follower.Columns()[""].Centre, s.centre()) {
		t.Error("a follower has another centre")
	}
}

// learnt rewrites the manifest as if the centre that was given had been learnt.
func (s *shifting) learnt() {
	ok(s.t, s.Close())
	dir := iopath.OS(s.path)
	m, err := segment.LatestManifest(dir, "")
	ok(s.t, err)
	m.Schema.Columns[0].Fixed = false
	f, err := os.Create(dir.Path(m.Name))
	ok(s.t, err)
	ok(s.t, errors.Join(m.Write(f), f.Close()))
}

func TestAGivenCentreStaysAndALearntOneIsReviewedOnOpening(t *testing.T) {
	origin, e := make([]float32, shiftDim), newEmbedder(0, 10)
	s := newShifting(t, Options{NoCentre: true})
	s.put(e.next, 0, 2500, 500, 2500)
	ok(t, s.Close())
	s.open(Options{})
	ok(t, s.CompactWith(bg, CompactOptions{Recentre: true}))
	s.expect(0, origin)

	s.learnt()
	s.open(Options{NoCentre: true})
	ok(t, hidden.Of(s.Index).AwaitIdle(bg))
	s.expect(0, origin)
	before := s.loss(0, 2500)

	s.learnt()
	s.open(Options{})
	ok(t, hidden.Of(s.Index).AwaitIdle(bg))
	s.expect(1, e.mean)
	if after := s.loss(0, 2500); after > math.Hypot(before, rounding) {
		t.Errorf("the loss went from %v to %v", before, after)
	}
}

func TestCompactMovesACentreWhenAsked(t *testing.T) {
	s, before, after := newShifting(t, Options{}), newEmbedder(0, 0), newEmbedder(1, 0.6)
	s.put(before.next, 0, 2500, 2500, 2500)
	s.put(after.next, 0, 2500, 2500, 2500)
	ok(t, s.Compact(bg, 1))
	s.expect(0, before.mean)
	ok(t, s.CompactWith(bg, CompactOptions{Recentre: true}))
	once := s.loss(0, 2500)
	ok(t, s.CompactWith(bg, CompactOptions{Recentre: true}))
	s.expect(1, after.mean)
	if twice := s.loss(0, 2500); twice != once || once > 1.6*rounding {
		t.Errorf("the vectors lost %v, and then %v", once, twice)
	}
}

// The first release's manifest doesn't say whether a centre was given.
func TestAnOldIndexOpensWithItsCentreAfterAMove(t *testing.T) {
	docs := docsNear("far", 3000, 100)
	for i, d := range docs {
		docs[i] = Doc{ID: d.ID, Vector: d.Vector[:3]}
	}
	for _, given := range []bool{true, false} {
		path := t.TempDir()
		ok(t, os.CopyFS(path, os.DirFS("../../testdata/frozen/v1/indexes/deletes-file")))
		ix, err := Open(path, Options{NoCentre: given})
		ok(t, err)
		ok(t, errors.Join(ix.Upsert(bg, docs...), ix.Refresh(bg), ix.Rollback(bg), ix.Upsert(bg, docs...), ix.Close()))
		if _, err := Open(path, Options{Centre: []float32{1, 2, 3}}); !errors.Is(err, ErrInvalid) {
			t.Errorf("another centre gave %v", err)
		}
		ix, err = Open(path, Options{NoCentre: true})
		ok(t, err)
		if centre := ix.Columns()[""].Centre; (centre[0] == 0) != given {
			t.Errorf("given %v, the centre is %v", given, centre)
		}
		ok(t, ix.Close())
	}
}
