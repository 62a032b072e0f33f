package reader

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// ref is a row of a part.
type ref uint64

func refTo(part, row uint32) ref { return ref(part)<<32 | ref(row) }
func (r ref) part() uint32       { return uint32(r >> 32) }
func (r ref) row() uint32        { return uint32(r) }

// shortlist is the distinct live rows whose whole coarse code has been scored. Position 0 holds no row.
type shortlist struct {
	rows      []ref
	estimates []float32 // lowest once reranked
	finals    []float32 // their similarities; lowest until reranked, or if too low to keep
	seen      []sighting
	places    []uint32 // a hash table of positions in rows, to drop spill copies
	batch     []ref
}

// sighting is the first and the last visit that showed a row. They differ if two of its copies were scanned.
type sighting struct{ first, last uint32 }

func (l *shortlist) reset(k int) {
	l.seen, l.finals = append(l.seen[:0], sighting{}), append(l.finals[:0], lowest)
	l.rows, l.estimates, l.places = append(l.rows[:0], 0), append(l.estimates[:0], lowest), l.places[:0]
	l.makeRoom(4 * min(k, 1024))
}

// place returns the entry of the hash table that has r's position, or is to get it. An empty entry
// seems to lead to r too, so that the loop ends in the same way for new rows and for copies.
func place(places []uint32, rows []ref, r ref) *uint32 {
	mask := uint64(len(places) - 1)
	at := uint64(r) * 0x9e3779b97f4a7c15 >> 32 & mask
	for rows[0] = r; rows[places[at]] != r; {
		at = (at + 1) & mask
	}
	return &places[at]
}

// reranked reports whether a row has had its final score.
func (l *shortlist) reranked(r ref) bool {
	at := *place(l.places, l.rows, r)
	return at > 0 && l.estimates[at] == lowest
}

// makeRoom keeps the hash table sparse, for n more rows.
func (l *shortlist) makeRoom(n int) {
	n = 4 * (len(l.rows) + n)
	if n <= len(l.places) {
		return
	}
	l.places = resize(l.places, 2<<bits.Len(uint(n)))
	clear(l.places)
	for i := 1; i < len(l.rows); i++ {
		*place(l.places, l.rows, l.rows[i]) = uint32(i)
	}
}

// add lists some rows. Of a row's copies the best estimate counts, whatever their order.
// No branch depends on which are copies, since that can't be predicted.
func (l *shortlist) add(more []ref, their []float32, visits []uint32) {
	l.makeRoom(len(more))
	n, reranked, room := uint32(len(l.rows)), order(lowest), len(l.rows)+len(more)
	l.finals = resize(l.finals, room)
	for i := range l.finals[n:] {
		l.finals[int(n)+i] = lowest
	}
	places, rows, estimates, seen := l.places, resize(l.rows, room), resize(l.estimates, room), resize(l.seen, room)
	for i, r := range more {
		entry := place(places, rows, r)
		isNew := (*entry - 1) >> 31
		rows[n], estimates[n], seen[n] = r, their[i], sighting{visits[i], visits[i]}
		*entry |= n * isNew
		n += isNew
		sight := &seen[*entry]
		sight.first, sight.last = min(sight.first, visits[i]), max(sight.last, visits[i])
		listed := &estimates[*entry]
		best := max(order(*listed), order(their[i]))
		if order(*listed) == reranked {
			best = reranked
		}
		*listed = unorder(best)
	}
	l.rows, l.estimates, l.seen, l.finals = rows[:n], estimates[:n], seen[:n], l.finals[:n]
}

// refineChunk is how many tails are fetched together. They stay in the nearest cache until used.
const refineChunk = 128

// refine moves about the n best slots that passed the scan to the shortlist. It returns how many it took,
// and how many of those were deleted.
func (s *search) refine(n int) (count, dead int, err error) {
	defer s.times.end(refining)
	picks := s.pick(s.passed.Scores[:s.passed.N], s.cutoff, n, min(n/4, math.MaxInt-n))
	s.work.refined += len(picks)
	for rest := picks; len(rest) > 0; {
		chunk := s.oneFrame(rest[:min(len(rest), refineChunk)])
		rejected, err := s.refineSlots(chunk)
		if err != nil {
			return 0, 0, err
		}
		rest, dead = rest[len(chunk):], dead+rejected
	}
	s.dead += dead
	return len(picks), dead, nil
}

func (s *search) frameOfSlot(at uint32) *frame {
	return s.parts[s.visits[s.passed.Tags[at]].part].frame
}

// oneFrame returns the slots up to the first that has another frame.
func (s *search) oneFrame(picks []uint32) []uint32 {
	for i := 1; len(s.frames) > 1 && i < len(picks); i++ {
		if s.frameOfSlot(picks[i]) != s.frameOfSlot(picks[0]) {
			return picks[:i]
		}
	}
	return picks
}

// refineSlots reads the tails of slots of one frame, for the row and the rest of the code. It drops the
// rows that are deleted, and counts them.
func (s *search) refineSlots(picks []uint32) (dead int, err error) {
	var (
		tails     [refineChunk]*byte
		visits    [refineChunk]*visit
		estimates [refineChunk]float32
		sums      [refineChunk]int32
	)
	passed, size := s.passed, s.codec.TailSize()
	for i, at := range picks {
		v := &s.visits[passed.Tags[at]]
		visits[i], tails[i] = v, (*byte)(unsafe.Add(unsafe.Pointer(v.tails), int(passed.Slots[at])*size))
		estimates[i], sums[i], passed.Scores[at] = passed.Scores[at], passed.Sums[at], lowest
	}
	simd.Prefetch(tails[:len(picks)])
	if s.codec.Refines() {
		var dots [refineChunk]int32
		f := s.frameOfSlot(picks[0])
		f.TailDots(dots[:len(picks)], tails[:len(picks)])
		for i, tail := range tails[:len(picks)] {
			estimates[i] = f.Refine(&visits[i].Aim, tail, sums[i], dots[i]) - f.offset
		}
	}
	var (
		kept     [refineChunk + simd.BlockSlots]uint32
		rows     [refineChunk]ref
		tags     [refineChunk]uint32
		admitted int
	)
	n := simd.Above(kept[:], estimates[:len(picks)], s.listing)
	for _, i := range kept[:n] {
		owner, row := visits[i].part, codec.TailRow(tails[i])
		if p := &s.parts[owner]; row >= p.unchecked {
			if int(row) >= p.member.Rows() {
				return 0, errs.Corrupt(p.member.Path(), "slot %d names row %d", passed.Slots[picks[i]], row)
			}
			if !p.admits(int(row)) {
				continue
			}
		}
		rows[admitted], estimates[admitted], tags[admitted] = refTo(owner, row), estimates[i], passed.Tags[picks[i]]
		admitted++
	}
	s.add(rows[:admitted], estimates[:admitted], tags[:admitted])
	return n - admitted, nil
}

// rerankBest gives their final scores to about the n best rows of the shortlist.
func (s *search) rerankBest(n, spare int) (count int, err error) {
	defer s.times.end(reranking)
	s.batch = s.batch[:0]
	for _, at := range s.pick(s.estimates, s.listing, n, spare) {
		s.batch, s.estimates[at] = append(s.batch, s.rows[at]), lowest
	}
	for piece := range slices.Chunk(s.batch, 1<<14) {
		if err := s.rerank(piece); err != nil {
			return 0, err
		}
	}
	return len(s.batch), nil
}

// maxPassed bounds the slots that wait to be refined.
const maxPassed = 1 << 16

// endRound does just enough with the best slots to raise the cut-off, and leaves the others, since later
// rounds may rule them out.
func (s *search) endRound() error {
	s.times.resume()
	k := max(s.depth(), crowdRows)
	for n := 2*max(k, s.effort.shortlist) + 8; ; n *= 2 {
		refined, dead, err := s.refine(n)
		if err != nil {
			return err
		}
		// Only exact scores can say where to stop: the best of many estimates are mostly too high.
		if s.effort.shortlist == 0 || s.query.Probes == 0 {
			if _, err := s.rerankBest(k, k/8); err != nil {
				return err
			}
		}
		if err := s.learnStraightness(); err != nil {
			return err
		}
		s.raise()
		if refined < n {
			s.passed.N = 0
			return nil
		}
		if s.cutoff > lowest && s.passed.N <= maxPassed && 2*dead < refined {
			return nil
		}
	}
}

// drain reranks the shortlist: a fixed number of rows, or until the error bound rules out the rest.
func (s *search) drain() error {
	if s.drained {
		return nil
	}
	s.drained = true
	if _, _, err := s.refine(math.MaxInt); err != nil {
		return err
	}
	s.passed.N = 0
	if s.effort.shortlist > 0 {
		_, err := s.rerankBest(s.effort.shortlist, 0)
		return err
	}
	for n := s.depth() + 8; ; n *= 2 {
		count, err := s.rerankBest(n, n/2)
		if err == nil {
			err = s.learnStraightness()
		}
		s.raise()
		if err != nil || count < n {
			return err
		}
	}
}

// crowdErrors is the further allowance, in standard errors, where the best rows all but tie.
const crowdErrors = 2.4

// raise lifts the bar and the cut-offs to what is known by now.
func (s *search) raise() {
	s.tighten()
	if s.codec.Raw() {
		return
	}
	s.bar = s.estimate(s.floor)
	if n := s.effort.shortlist; n > 0 {
		if s.query.Probes > 0 {
			s.bar = max(s.bar, nth(s.estimates, s.k))
		}
		s.cutoff = below(nth(s.estimates, n))
		s.listing = s.cutoff
		return
	}
	// The usual allowance counts on most hits lying well above the bar. Where they crowd within the
	// codes' error of it, as near-duplicates and tight clusters do, the cut-offs must keep further off.
	var gap float32
	if s.edge > lowest {
		gap = s.estimate(s.middle) - s.estimate(s.edge)
	}
	allowance := func(err float32) float32 {
		if !(err > 0 && err < highest) {
			return 0
		}
		crowding := err / (err + 3*gap)
		crowding *= crowding
		return crowdErrors * crowding * crowding * err
	}
	least := s.frames[0].Estimate(s.floor * s.straight.most)
	s.cutoff, s.listing = least-allowance(s.errors[0]), least-allowance(s.errors[1])
}

// enough reports whether the search has k rows.
func (s *search) enough() bool {
	return len(s.similarities) >= s.k || len(s.rows) > s.k && s.effort.shortlist > 0
}
