package graph

import (
	"math"
	"slices"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/vamana"
)

// A guide compares the rows of a graph with the vector that a walk looks for. More is better.
type guide interface {
	// estimate goes by the rows' codes, and errs upwards.
	estimate(dst []float32, rows []uint32)
	// score goes by their records.
	score(dst []float32, rows []uint32)
	// bar returns the estimate that goes with a score.
	bar(score float32) float32
	// links returns those of a row that has been scored. Any that leads past the last row ends them.
	links(row uint32) []uint32
}

// A walk is a beam search in two stages. Each row that it meets is estimated, and waits. Those whose estimates beat
// the beam are scored, best first, and the links of those whose scores beat it are followed. So codes that can't tell
// near rows apart cost time, and no recall. The zero value is ready for start.
type walk struct {
	guide guide
	// Dead rows are walked through, and stay out of the beam.
	dead  bitset.Set
	width int
	// beam has the best live rows so far, worst on top. least is the key of the estimate that a row must beat.
	beam  vamana.Heap
	least uint64

	// meetings has a low bit set for each time that a row was met.
	meetings []uint8
	// met lists those rows, of which the first so many have been estimated.
	met       []uint32
	estimated int
	// An estimated row is in one of these four: by its estimate in the first two, and by its score in the others.
	waiting                       vamana.Heap // of complements
	ruledOut, followed, outscored []uint64

	rows   []uint32
	keys   []uint64
	values []float32
}

func (w *walk) start(g guide, rows int, dead bitset.Set, width int) {
	for _, row := range w.met {
		w.meetings[row] = 0
	}
	if cap(w.meetings) < rows {
		w.meetings = make([]uint8, rows)
	}
	w.guide, w.dead, w.width, w.least, w.meetings = g, dead, width, 0, w.meetings[:rows]
	w.beam, w.met, w.estimated, w.waiting = w.beam[:0], w.met[:0], 0, w.waiting[:0]
	w.ruledOut, w.followed, w.outscored = w.ruledOut[:0], w.followed[:0], w.outscored[:0]
}

// entryStride is the gap between the rows that a walk starts from. Many entries cost only their codes, and spare the
// first steps, which each wait for memory or for the store.
func entryStride(rows int) int { return max(int(math.Sqrt(float64(rows))), 1) }

func (w *walk) meet(rows ...uint32) {
	n, meetings := len(w.met), w.meetings
	met := slices.Grow(w.met, len(rows))[:n+len(rows)]
	for _, row := range rows {
		if uint(row) >= uint(len(meetings)) {
			break
		}
		// A branch on whether the row is new would often be mispredicted.
		times := meetings[row]
		meetings[row], met[n] = times<<1|1, row
		n += int(^times & 1)
	}
	w.met = met[:n]
}

func (w *walk) metOnce(row uint32) bool { return w.meetings[row] == 1 }

// step scores up to so many rows and returns their keys, which are valid until the next step. It returns none once
// no row that has been met can beat the beam.
func (w *walk) step(most int) []uint64 {
	fresh := w.met[w.estimated:]
	w.estimated, w.values = len(w.met), resize(w.values, len(fresh))
	w.guide.estimate(w.values, fresh)
	for i, row := range fresh {
		w.queue(vamana.Key(row, w.values[i]))
	}
	w.rows, w.keys = w.rows[:0], w.keys[:0]
	for len(w.rows) < most && len(w.waiting) > 0 && ^w.waiting[0] > w.least {
		w.rows = append(w.rows, vamana.NodeOf(^w.waiting.Pop()))
	}
	w.values = resize(w.values, len(w.rows))
	w.guide.score(w.values, w.rows)
	for i, row := range w.rows {
		w.keys = append(w.keys, vamana.Key(row, w.values[i]))
	}
	return w.keys
}

func (w *walk) queue(estimate uint64) {
	if estimate > w.least {
		w.waiting.Push(^estimate)
	} else {
		w.ruledOut = append(w.ruledOut, estimate)
	}
}

// offer lets a scored row into the beam if it is live, and reports whether it is good enough for that.
func (w *walk) offer(key uint64) bool {
	if w.dead.Has(int(vamana.NodeOf(key))) {
		return len(w.beam) < w.width || key > w.beam[0]
	}
	if !w.beam.Offer(key, w.width) {
		return false
	}
	if len(w.beam) == w.width {
		w.raise(vamana.ScoreOf(w.beam[0]))
	}
	return true
}

// raise rules out the rows whose estimates can't reach a score.
func (w *walk) raise(score float32) {
	w.least = max(w.least, vamana.Key(math.MaxUint32, w.guide.bar(score)))
}

// follow meets the neighbours of those scored rows that beat the beam.
func (w *walk) follow(keys []uint64) {
	for _, key := range keys {
		if w.offer(key) {
			w.followed = append(w.followed, key)
			w.meet(w.guide.links(vamana.NodeOf(key))...)
		} else {
			w.outscored = append(w.outscored, key)
		}
	}
}

// run walks, so many rows at a step, until no row can beat the beam. It gives up once it has scored limit rows.
func (w *walk) run(stepRows, limit int) (done bool) {
	for len(w.followed)+len(w.outscored) < limit {
		keys := w.step(stepRows)
		if len(keys) == 0 {
			return true
		}
		w.follow(keys)
	}
	return false
}

// drain scores the waiting rows that may beat the beam, and follows no link.
func (w *walk) drain(stepRows int) {
	for keys := w.step(stepRows); len(keys) > 0; keys = w.step(stepRows) {
		for _, key := range keys {
			w.offer(key)
		}
	}
}

// widen gives the rows that the beam has turned away another chance, in a wider one.
func (w *walk) widen(width int) {
	w.width, w.beam, w.least = width, w.beam[:0], 0
	for _, key := range w.followed {
		w.offer(key)
	}
	// Each list is filled again no faster than it is read.
	outscored, ruledOut := w.outscored, w.ruledOut
	w.outscored, w.ruledOut = outscored[:0], ruledOut[:0]
	slices.Sort(outscored)
	slices.Reverse(outscored)
	w.follow(outscored)
	for _, estimate := range ruledOut {
		w.queue(estimate)
	}
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
