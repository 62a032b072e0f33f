package reader

import (
	"math"
	"math/bits"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// ref is a row of a part.
type ref struct{ part, row uint32 }

// shortlist is the distinct live rows whose whole coarse code has been scored.
type shortlist struct {
	rows      []ref
	estimates []float32 // lowest once reranked
	places    []int32   // a hash table of positions in rows, counted from 1, to drop spill copies
	batch     []ref
}

func (l *shortlist) reset() {
	l.rows, l.estimates = l.rows[:0], l.estimates[:0]
	l.places = resize(l.places, 256)
	clear(l.places)
}

func (l *shortlist) place(r ref) *int32 {
	mask := uint64(len(l.places) - 1)
	at := (uint64(r.part)<<32 | uint64(r.row)) * 0x9e3779b97f4a7c15 >> bits.LeadingZeros64(mask)
	for l.places[at] != 0 && l.rows[l.places[at]-1] != r {
		at = (at + 1) & mask
	}
	return &l.places[at]
}

// makeRoom keeps the hash table sparse, for n more rows.
func (l *shortlist) makeRoom(n int) {
	if n = 3 * (len(l.rows) + n); n <= len(l.places) {
		return
	}
	l.places = resize(l.places, 2<<bits.Len(uint(n)))
	clear(l.places)
	for i, r := range l.rows {
		*l.place(r) = int32(i + 1)
	}
}

// add lists a row. Of a row's copies the best estimate counts, whatever their order.
func (l *shortlist) add(r ref, estimate float32) {
	if place := l.place(r); *place == 0 {
		l.rows, l.estimates = append(l.rows, r), append(l.estimates, estimate)
		*place = int32(len(l.rows))
	} else if old := &l.estimates[*place-1]; *old != lowest && estimate > *old {
		*old = estimate
	}
}

// refineChunk is how many tails are fetched together. They stay in the nearest cache until used.
const refineChunk = 128

// refine moves about the n best slots that passed the scan to the shortlist.
func (s *search) refine(n int) (count int, err error) {
	picks := s.pick(s.passed.Scores[:s.passed.N], s.cutoff, n, min(n/4, math.MaxInt-n))
	for chunk := range slices.Chunk(picks, refineChunk) {
		if err := s.refineSlots(chunk); err != nil {
			return 0, err
		}
	}
	return len(picks), nil
}

// refineSlots reads the slots' tails, for the row and the rest of the code. It drops the rows
// that are deleted or don't match.
func (s *search) refineSlots(picks []uint32) error {
	var (
		tails     [refineChunk]*byte
		estimates [refineChunk]float32
		owners    [refineChunk]uint32
	)
	passed, size := &s.passed, s.codec.TailSize()
	for i, at := range picks {
		owners[i] = s.visits[passed.Tags[at]].part
		tails[i] = &s.parts[owners[i]].Tails[int(passed.Slots[at])*size]
		estimates[i], passed.Scores[at] = passed.Scores[at], lowest
	}
	simd.Prefetch(tails[:len(picks)])
	if s.codec.Refines() {
		var dots [refineChunk]int32
		s.q.TailDots(dots[:len(picks)], tails[:len(picks)])
		for i, at := range picks {
			estimates[i] = s.q.Refine(&s.visits[passed.Tags[at]].Aim, tails[i], passed.Sums[at], dots[i])
		}
	}
	var kept [refineChunk + simd.BlockSlots]uint32
	n := simd.Above(kept[:], estimates[:len(picks)], s.listing)
	s.makeRoom(n)
	for _, i := range kept[:n] {
		p, row := &s.parts[owners[i]], codec.TailRow(tails[i])
		switch {
		case int(row) >= p.member.Rows():
			return errs.Corrupt(p.member.Path(), "slot %d names row %d", passed.Slots[picks[i]], row)
		case p.admits(int(row)):
			s.admitted++
			s.add(ref{owners[i], row}, estimates[i])
		default:
			s.rejected++
		}
	}
	return nil
}

// rerankBest gives their final scores to about the n best rows of the shortlist.
func (s *search) rerankBest(n, spare int) (count int, err error) {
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

// settle ends a round. It does just enough with the best slots to raise the cut-off, and leaves
// the others, since later rounds may rule them out.
func (s *search) settle() error {
	k := max(s.k, crowdRows)
	for n := 2*max(k, s.effort.shortlist) + 8; ; n *= 2 {
		refined, err := s.refine(n)
		if err != nil {
			return err
		}
		// Only exact scores can say where to stop: the best of many estimates are mostly too high.
		if s.effort.shortlist == 0 || s.query.Probes == 0 {
			if _, err := s.rerankBest(k, k/8); err != nil {
				return err
			}
		}
		if s.raise(); refined < n || s.cutoff > lowest && s.passed.N <= maxPassed {
			if refined < n && s.passed.N > maxPassed {
				s.passed.N = 0
			}
			return nil
		}
	}
}

// drain reranks the shortlist: a fixed number of rows, or until the error bound rules out the rest.
func (s *search) drain() error {
	if _, err := s.refine(math.MaxInt); err != nil {
		return err
	}
	if s.effort.shortlist > 0 {
		_, err := s.rerankBest(s.effort.shortlist, 0)
		return err
	}
	for n := s.k + 8; ; n *= 2 {
		if count, err := s.rerankBest(n, n/2); err != nil || count < n {
			return err
		}
		s.raise()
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
	s.bar = s.q.Estimate(s.floor)
	if n := s.effort.shortlist; n > 0 {
		if s.query.Probes > 0 {
			s.bar = max(s.bar, nth(s.estimates, lowest, s.k))
		}
		s.cutoff = below(nth(s.estimates, lowest, n))
		s.listing = s.cutoff
		return
	}
	// The usual allowance counts on most hits lying well above the bar. Where they crowd within the
	// codes' error of it, as near-duplicates and tight clusters do, the cut-offs must keep further off.
	var gap float32
	if s.edge > lowest {
		gap = s.q.Estimate(s.middle) - s.q.Estimate(s.edge)
	}
	allowance := func(err float32) float32 {
		if !(err > 0 && err < highest) {
			return 0
		}
		crowding := err / (err + 3*gap)
		crowding *= crowding
		return crowdErrors * crowding * crowding * err
	}
	s.cutoff, s.listing = s.bar-allowance(s.errors[0]), s.bar-allowance(s.errors[1])
}

// enough reports whether the search has k rows.
func (s *search) enough() bool {
	return len(s.merits) >= s.k || len(s.rows) >= s.k && s.effort.shortlist > 0
}
