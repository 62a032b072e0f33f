package reader

import (
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
)

// threadCells is the least work that is worth handing to another thread.
const threadCells = 64

// reserve makes room in a pool for n more slots.
func reserve(p *simd.Pool, n int) {
	if n += p.N; n > len(p.Scores) {
		n += n / 2
		p.Scores, p.Sums, p.Slots, p.Tags = resize(p.Scores, n), resize(p.Sums, n), resize(p.Slots, n), resize(p.Tags, n)
	}
}

func (s *search) blocksOf(v *visit) []byte {
	size := s.codec.BlockSize()
	return s.parts[v.part].Blocks[int(v.cell.FirstBlock)*size:][:v.cell.Blocks()*size]
}

// scan adds the slots of one visit that beat the cut-off to a pool.
func (s *search) scan(at int, next []byte, pool *simd.Pool) {
	v := &s.visits[at]
	run := simd.Run{Blocks: s.blocksOf(v), Next: next, Cutoff: s.cutoff, First: v.cell.FirstBlock * simd.BlockSlots, Tag: uint32(at)}
	if p := &s.parts[v.part]; p.mask != nil {
		if run.Mask = p.mask.Of(v.cell); simd.BlockSlots*p.matches < p.Vectors {
			run.Next = nil // most of it will not be read
		}
	}
	s.q.Scan(&run, v.Aim)
	reserve(pool, v.cell.Blocks()*simd.BlockSlots)
	simd.Scan(&run, pool)
}

func (s *search) scanVisits(from, to int, pool *simd.Pool) {
	for at := from; at < to; at++ {
		var next []byte
		if at+1 < to {
			next = s.blocksOf(&s.visits[at+1])
		}
		s.scan(at, next, pool)
	}
}

// scanRound scans this round's visits. The cut-off holds still meanwhile, so that neither the
// order of the visits nor the number of threads changes a result.
func (s *search) scanRound() error {
	count := len(s.visits) - s.round
	threads := min(s.query.Threads, count/threadCells)
	if threads <= 1 {
		s.scanVisits(s.round, len(s.visits), &s.passed)
		return nil
	}
	pools := make([]simd.Pool, threads)
	err := parallel.For(s.ctx, threads, count, threadCells/4, func(worker, from, to int) error {
		s.scanVisits(s.round+from, s.round+to, &pools[worker])
		return nil
	})
	for _, p := range pools {
		reserve(&s.passed, p.N)
		all := &s.passed
		copy(all.Scores[all.N:], p.Scores[:p.N])
		copy(all.Sums[all.N:], p.Sums[:p.N])
		copy(all.Slots[all.N:], p.Slots[:p.N])
		copy(all.Tags[all.N:], p.Tags[:p.N])
		all.N += p.N
	}
	return err
}
