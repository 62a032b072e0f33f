package reader

// Candidates for MaxSim come from the cells, as in WARP (Scheerer and others, 2025). Each of the query's vectors
// scans its nearest cells. A row gains whatever its best vector there has above the median of the slots scanned,
// and the rows that have gained most are scored.

import (
	"cmp"
	"math"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/segment"
)

// StoppedFruitless is why a search of multivectors stops.
const StoppedFruitless = "further candidates bring no hits"

// These hold at the default recall. "segbench multivector" shows what they give.
const (
	// Each vector scans this many cells, times the root of their number. Twice as many find 1% more of the hits,
	// and take a third longer.
	probesPerRoot = 0.2
	// The rows that are scored, beyond K, before any is known to be a hit.
	firstCandidates = 40
	// Scoring goes on to this many times the place, among the candidates, of the deepest hit so far.
	candidatesPerHit = 2
	// About so many slots are scanned in the time that a record takes to score.
	slotsPerRecord = 8
)

// candidates is the memory for finding the rows of a part that are worth scoring.
type candidates struct {
	cellScores []float32 // for each of a panel's vectors, the estimate of each centroid
	picks      []uint32
	keys       []uint64
	passed     simd.Pool

	tallies []rowGain // by row; zero between searches
	touched []uint32  // the rows whose tallies are not
	gains   []float32 // of those, in that order; lowest once scored
}

// rowGain is what a row has gained.
type rowGain struct {
	sum, last float32 // in all, and from the last vector that met it
	vector    int32   // that one, counted from 1; or else rowScored
}

const rowScored = -1

func (s *maxSim) recall() float64 { return cmp.Or(s.query.Recall, DefaultRecall) }

// effort is 1 at the default recall, and grows as fewer hits may be missed.
func (s *maxSim) effort() float64 { return math.Sqrt((1 - DefaultRecall) / max(1-s.recall(), 1e-6)) }

// probes returns the number of a part's cells that each of the query's vectors scans.
func (s *maxSim) probes(p multiPart) int {
	if s.query.Probes > 0 {
		return s.query.Probes
	}
	const usualK = 10
	depth := float64(max(min(s.query.K, p.matches), usualK)) / usualK
	thinned := float64(p.present) / float64(p.matches)
	return int(math.Ceil(probesPerRoot * s.effort() * math.Sqrt(float64(len(p.Vectors.Cells))*depth) * thinned))
}

// cellsPay reports whether a scan costs well under what scoring every match of a part does.
func (s *maxSim) cellsPay(p multiPart, probes int) bool {
	cells, perRow := float64(len(p.Vectors.Cells)), float64(p.Vectors.Vectors)/float64(p.present)
	slots := float64(len(s.vectors)) * float64(probes) * float64(p.Vectors.Slots) / cells
	scored := candidatesPerHit * (float64(s.query.K) + firstCandidates) * perRow
	return 2*(cells+slots/slotsPerRecord)+scored < perRow*float64(p.matches)
}

// search scores the best rows of a part.
func (s *maxSim) search(p multiPart) error {
	s.work.Segments++
	s.work.Matches += p.matches
	cells, probes := len(p.Vectors.Cells), s.probes(p)
	if s.query.Exact || probes >= cells || s.query.Probes == 0 && !s.cellsPay(p, probes) {
		return s.scoreRest(p, func(int) bool { return false })
	}

	s.tallies, s.touched = resize(s.tallies, p.member.Rows()), s.touched[:0]
	for panel := range s.panels {
		s.rateCells(p, panel)
		s.times.end(routing)
		blocks := p.Vectors.Coarse().Blocks
		if p.member.Remote() {
			s.fetchCells(p, blocks, len(s.lanes(panel)), probes)
		}
		for lane := range s.lanes(panel) {
			s.scanFor(p, blocks, panel*simd.PanelLanes+lane, s.cellScores[lane*cells:][:cells], probes)
		}
		s.times.end(scanning)
		if err := s.ctx.Err(); err != nil {
			return err
		}
	}
	err := s.scoreCandidates(p)
	for _, row := range s.touched {
		s.tallies[row] = rowGain{}
	}
	return err
}

// biasOf is what a centroid's estimate has beside its dot product with the query.
func (s *maxSim) biasOf(cell *segment.Cell) float32 {
	if s.column.Codec.Metric == codec.Dot {
		return 0
	}
	return -cell.Square / 2
}

// rateCells compares the vectors of a panel with every centroid.
func (s *maxSim) rateCells(p multiPart, panel int) {
	cells, lanes := p.Vectors.Cells, s.lanes(panel)
	centroids, size := p.Vectors.Coarse().Centroids, s.column.Codec.PointSize()
	p.Extent().Need(s.ctx, centroids)
	s.cellScores = resize(s.cellScores, len(lanes)*len(cells))
	var scales, biases [recordGroup]float32
	for from := 0; from < len(cells); from += recordGroup {
		group := cells[from:min(from+recordGroup, len(cells))]
		s.records = s.records[:0]
		for i := range group {
			s.records = append(s.records, &centroids[(from+i)*size])
			scales[i], biases[i] = group[i].Scale, s.biasOf(&group[i])
		}
		products := s.multiply(panel, s.records)
		for lane := range lanes {
			scores, scale := s.cellScores[lane*len(cells)+from:][:len(products)], lanes[lane].Scale
			for i := range scores {
				scores[i] = float32(float32(products[i][lane%simd.PanelLanes])*scales[i]*scale) + biases[i]
			}
		}
	}
}

// scanFor adds to the rows' tallies what they gain from one of the query's vectors.
func (s *maxSim) scanFor(p multiPart, blocks []byte, vector int, cellScores []float32, probes int) {
	floor, count := lift(cellScores, lowest, probes, 0)
	s.picks = resize(s.picks, count+simd.BlockSlots)
	s.picks = s.picks[:simd.Above(s.picks, cellScores, floor)]

	q, size := &s.vectors[vector], s.column.Codec.BlockSize()
	blocksOf := func(at uint32) []byte {
		cell := &p.Vectors.Cells[at]
		return blocks[int(cell.FirstBlock)*size:][:cell.Blocks()*size]
	}
	s.passed.N = 0
	for i, at := range s.picks {
		cell := &p.Vectors.Cells[at]
		run := simd.Run{Blocks: blocksOf(at), Cutoff: lowest, First: uint32(cell.FirstSlot())}
		if i+1 < len(s.picks) {
			run.Next = blocksOf(s.picks[i+1])
		}
		q.Scan(&run, q.Aim(codec.Approach{Dot: cellScores[at] - s.biasOf(cell), Square: cell.Square}, 0, 0))
		reserve(&s.passed, cell.Blocks()*simd.BlockSlots)
		simd.Scan(&run, &s.passed)
		s.work.Rows += int(cell.Slots)
	}
	s.work.Cells += len(s.picks)

	scores := s.passed.Scores[:s.passed.N]
	floor, count = lift(scores, lowest, len(scores)/2, len(scores)/32)
	s.picks = resize(s.picks, count+simd.BlockSlots)
	s.work.Refined += count
	slotRows, tallies := p.SlotRows, s.tallies
	for _, i := range s.picks[:simd.Above(s.picks, scores, floor)] {
		row, gain := slotRows[s.passed.Slots[i]], scores[i]-floor
		if int(row) >= len(tallies) { // only damage leads here
			continue
		}
		t := &tallies[row]
		if t.vector == 0 {
			s.touched = append(s.touched, row)
		}
		if t.vector != int32(vector+1) {
			t.vector, t.last = int32(vector+1), 0
		}
		if gain > t.last {
			t.sum, t.last = t.sum+(gain-t.last), gain
		}
	}
}

// scoreCandidates scores rows in the order of their gains, until the hits have stopped coming.
func (s *maxSim) scoreCandidates(p multiPart) error {
	s.gains = resize(s.gains, len(s.touched))
	for i, row := range s.touched {
		s.gains[i] = lowest
		if sum := s.tallies[row].sum; sum <= highest && p.admits(int(row)) {
			s.gains[i] = sum
		}
	}
	k := min(s.query.K, p.matches)
	wanted := max(s.query.Rerank, k)
	if s.query.Rerank == 0 {
		wanted = k + int(firstCandidates*s.effort())
	}
	var similarities []float32 // of the rows that have been scored, in that order
	for len(similarities) < wanted {
		s.nextCandidates(wanted - len(similarities))
		if len(s.rows) == 0 && len(similarities) >= k && s.query.Rerank > 0 {
			break
		}
		if len(s.rows) == 0 {
			return s.scoreRest(p, func(row int) bool { return s.tallies[row].vector == rowScored })
		}
		s.times.end(refining)
		if err := s.score(p, s.rows); err != nil {
			return err
		}
		s.work.Rounds++
		s.tighten()
		similarities = append(similarities, s.similarities...)
		for at, similarity := range similarities {
			if similarity >= s.floor && s.query.Rerank == 0 {
				wanted = max(wanted, int(candidatesPerHit*max(s.effort(), 1)*float64(at+1)))
			}
		}
	}
	return nil
}

// nextCandidates puts in s.rows about the n rows that have gained most and are still to be scored, best first.
func (s *maxSim) nextCandidates(n int) {
	floor, count := lift(s.gains, lowest, n, n/8)
	s.picks = resize(s.picks, count+simd.BlockSlots)
	s.picks = s.picks[:simd.Above(s.picks, s.gains, floor)]
	s.scales = s.scales[:0]
	for _, at := range s.picks {
		s.scales, s.gains[at] = append(s.scales, s.gains[at]), lowest
	}
	s.keys, s.rows = ranking(s.keys, s.scales), s.rows[:0]
	for _, key := range s.keys {
		row := s.touched[s.picks[uint32(key)]]
		s.rows, s.tallies[row].vector = append(s.rows, row), rowScored
	}
}
