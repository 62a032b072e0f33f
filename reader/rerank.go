package reader

import (
	"slices"
	"unsafe"

	"github.com/segivf/segivf/internal/simd"
)

// best collects the rows whose exact similarity is, or was, among the best.
type best struct {
	k, least     int     // the hits wanted, and the rows to keep even if they are no hits
	threshold    float32 // the least similarity of a hit
	floor        float32 // the least that is still worth finding
	edge, middle float32 // those of the last and the middle one of the rows kept
	straight     straightness
	similarities []float32
	owners       []ref
	judged, kept int // rows that the last tighten set out to keep, and kept with their ties

	recordReader
	sorted []Hit
}

// crowdRows is the fewest of the best rows from which to judge how closely they crowd.
const crowdRows = 8

func (b *best) reset(k, least int, threshold float32) {
	b.k, b.least, b.threshold = k, least, threshold
	b.similarities, b.owners, b.kept = b.similarities[:0], b.owners[:0], 0
	b.floor, b.edge, b.middle, b.straight = lowest, lowest, lowest, straightness{1, 1}
	if least == 0 {
		b.floor = threshold
	}
}

// depth is the most rows that have to be found.
func (b *best) depth() int { return max(b.k, b.least) }

// tighten raises the floor to the last of the rows that have to be found, and drops the rows below the edge.
// Ties stay.
func (b *best) tighten() {
	hits := b.k
	if b.threshold > lowest {
		hits = min(hits, simd.CountAbove(b.similarities, below(b.threshold)))
	}
	depth := max(hits, b.least, 1)
	if len(b.similarities) < depth || len(b.similarities) == b.kept {
		return
	}
	n := min(max(depth, crowdRows), len(b.similarities))
	similarities, owners, edge, kept := b.similarities, b.owners, nth(b.similarities, n), 0
	for i, similarity := range similarities {
		similarities[kept], owners[kept] = similarity, owners[i]
		if similarity >= edge {
			kept++
		}
	}
	b.similarities, b.owners, b.edge, b.judged, b.kept = similarities[:kept], owners[:kept], edge, n, kept
	b.middle, _ = lift(b.similarities, lowest, (n+1)/2, n/8)
	b.middle, b.floor = max(b.middle, b.edge), b.edge
	if n > depth {
		b.floor = nth(b.similarities, depth)
	}
	if hits < b.k {
		b.floor = min(b.floor, b.threshold)
	}
}

// rerank scores the fine records of some rows, which may lie in any of the parts. It may reorder them.
func (s *search) rerank(rows []ref) error {
	s.work.records += len(rows)
	if s.remote() {
		s.fetchReranked(rows)
	}
	if len(s.frames) == 1 {
		return s.rerankIn(s.frames[0], rows)
	}
	slices.Sort(rows)
	for len(rows) > 0 {
		n, _ := slices.BinarySearch(rows, refTo(rows[0].part()+1, 0))
		if err := s.rerankIn(s.parts[rows[0].part()].frame, rows[:n]); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

// rerankIn scores rows of one frame, as one batch.
func (s *search) rerankIn(f *frame, rows []ref) error {
	s.scores = resize(s.scores, len(rows))
	err := s.readRecords(f.codec, rows, UnpackedRun(f.codec), func(from int, records []*byte) {
		f.Similarities(s.scores[from:], records)
	})
	if err != nil {
		return err
	}
	s.picks = resize(s.picks, len(rows)+simd.BlockSlots)
	for _, i := range s.picks[:simd.Above(s.picks, s.scores, below(s.floor))] {
		s.similarities, s.owners = append(s.similarities, s.scores[i]), append(s.owners, rows[i])
		s.finals[*place(s.places, s.rows, rows[i])] = s.scores[i]
	}
	s.finals[0] = lowest // where the rows that are not listed went
	if len(s.similarities) > 2*max(s.k, s.kept)+1024 {
		s.tighten()
	}
	return s.ctx.Err()
}

// scoreUnrouted scores the rows of a scanned part that routing might not lead to: zero vectors, which have
// no cell, and those that equal the query.
func (s *search) scoreUnrouted(at int) error {
	p := &s.parts[at]
	if p.direct {
		return nil
	}
	if p.Zeros != nil && s.floor <= 0 {
		if err := scoreRows([]*search{s}, at, p.Zeros); err != nil {
			return err
		}
	}
	s.batch, s.picks = s.batch[:0], p.Twins(s.ctx, s.picks[:0], &p.frame.Query, s.query.Vector)
	for _, row := range s.picks {
		r := refTo(uint32(at), row)
		if int(row) < p.member.Rows() && p.admits(int(row)) && p.owns(row) &&
			!s.reranked(r) && !slices.Contains(s.batch, r) {
			s.batch = append(s.batch, r)
		}
	}
	if len(s.batch) == 0 {
		return nil
	}
	return s.rerank(s.batch)
}

// hits returns the k best rows in order, with ties by id.
func (s *search) hits() []Hit {
	s.tighten()
	if s.remote() {
		s.fetchIDs()
	}
	// The caller reads the ids next, and they come from memory while the hits are sorted.
	s.records = resize(s.records, len(s.owners))
	for i, r := range s.owners {
		s.records[i] = unsafe.SliceData(s.parts[r.part()].member.ID(int(r.row())))
	}
	simd.Prefetch(s.records)
	s.keys, s.sorted = ranking(s.keys, s.similarities), s.sorted[:0]
	for _, key := range s.keys {
		r := s.owners[uint32(key)]
		similarity := s.similarities[uint32(key)]
		if similarity < s.threshold {
			break
		}
		s.sorted = append(s.sorted, Hit{s.parts[r.part()].index, r.row(), s.codec.Score(similarity), similarity})
	}
	for from, to := 0, 1; from < min(s.k, len(s.sorted)); from, to = to, to+1 {
		for to < len(s.sorted) && s.sorted[to].Score == s.sorted[from].Score {
			to++
		}
		if to-from > 1 {
			slices.SortFunc(s.sorted[from:to], func(a, b Hit) int { return s.CompareIDs(s.ctx, a, b) })
		}
	}
	return s.sorted[:min(s.k, len(s.sorted))]
}
