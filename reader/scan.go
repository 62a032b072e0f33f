package reader

import (
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
)

// threadCells is the least work that is worth handing to another thread.
const threadCells = 64

// reserve makes room in a pool for n more slots.
func reserve(p *simd.Pool, n int) {
	n += p.N
	if n > len(p.Scores) {
		n += n / 2
		p.Scores, p.Sums = resize(p.Scores, n), resize(p.Sums, n)
		p.Slots, p.Tags = resize(p.Slots, n), resize(p.Tags, n)
	}
}

func (s *search) blocksOf(v *visit) []byte {
	size := s.codec.BlockSize()
	return s.parts[v.part].Blocks[int(v.cell.FirstBlock)*size:][:v.cell.Blocks()*size]
}

// firstBlocks returns what to fetch ahead of a visit: its blocks, as far as the first ones with a match lie together.
func (s *search) firstBlocks(v *visit) []byte {
	blocks, p := s.blocksOf(v), &s.parts[v.part]
	if p.mask == nil {
		return blocks
	}
	mask, from := p.mask.Of(v.cell), 0
	for from < len(mask) && mask[from] == 0 {
		from++
	}
	to := from
	for to < len(mask) && mask[to] != 0 {
		to++
	}
	return blocks[from*s.codec.BlockSize() : to*s.codec.BlockSize()]
}

// scan adds the slots of one visit that beat the cut-off to a pool.
func (s *search) scan(at int, next []byte, pool *simd.Pool) {
	v := &s.visits[at]
	p := &s.parts[v.part]
	run := simd.Run{
		Blocks: s.blocksOf(v), Next: next, Cutoff: s.cutoff + p.frame.offset,
		First: v.cell.FirstBlock * simd.BlockSlots, Tag: uint32(at),
	}
	if p.mask != nil {
		run.Mask = p.mask.Of(v.cell)
	}
	p.frame.Scan(&run, v.Aim)
	reserve(pool, v.cell.Blocks()*simd.BlockSlots)
	from := pool.N
	simd.Scan(&run, pool)
	if p.frame.offset != 0 {
		for i := from; i < pool.N; i++ {
			pool.Scores[i] -= p.frame.offset
		}
	}
}

func (s *search) scanVisits(from, to int, pool *simd.Pool) {
	for at := from; at < to; at++ {
		var next []byte
		if at+1 < to {
			next = s.firstBlocks(&s.visits[at+1])
		}
		s.scan(at, next, pool)
	}
}

// scanRound scans this round's visits. The cut-off holds still meanwhile, so that neither the
// order of the visits nor the number of threads changes a result.
func (s *search) scanRound() error {
	defer s.times.end(scanning)
	if s.remote() {
		if err := s.fetchRound(); err != nil {
			return err
		}
	}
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
