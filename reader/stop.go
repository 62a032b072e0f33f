package reader

import "math"

// progress is how far a search has got.
type progress struct {
	allMatches     int // in all parts
	scored         int // matches of the parts that are not scanned
	cells          int // of all tables
	rounds, probes int
	depthSoFar     float32 // the cells scanned, as the evidence counts them
	dead           int     // scanned slots that have proved to be deleted
	work           work
	drained        bool    // no slot or row waits for its turn
	odds           float64 // the log odds of a miss, as last estimated
	stop           string  // why it ended
}

// A round multiplies the cells scanned by a factor within these. Small rounds overshoot the target less, and
// large ones spend less on choosing.
const (
	minGrowth = 1.3
	maxGrowth = 3
)

// oddsSlope is how fast the log odds of a miss usually fall with the logarithm of the cells scanned.
const oddsSlope = 5

// dearGrowth is the power of its likely growth that a search must be able to afford where cells are dear.
// There the wrong choice costs several times an exact search, and elsewhere little.
const dearGrowth = 1.6

// drainWithin is how near to its goal a search scores all that waits, to judge by the full evidence.
const drainWithin = 1

// nextRound returns how many cells the next round should have, or 0 if the search is over.
func (s *search) nextRound() (int, error) {
	s.rate()
	n := max(s.firstRoundSize(), (maxGrowth-1)*s.probes)
	switch left := s.query.Probes - s.probes; {
	case left > 0:
		return min(n, left), nil
	case s.query.Probes > 0 && s.enough():
		s.stop = StoppedAtProbes
		return 0, nil
	case s.query.Probes > 0: // past them for want of hits, so go gently
		return 1 + s.probes/4, nil
	case s.rounds == 0:
		return n, nil
	case s.effort.evidence == 0: // every cell is wanted
		return s.unlessExact(n, math.Inf(1))
	case s.bar == lowest:
		return s.unlessExact(n, maxGrowth)
	}
	return s.roundForTarget()
}

// roundForTarget applies the stop rule.
func (s *search) roundForTarget() (int, error) {
	e := s.evidence()
	if e.missOdds() <= s.effort.goal+drainWithin && s.effort.shortlist == 0 {
		// The slots that still wait may hold hits from the last cells, or the second copies of known ones.
		if s.cheaperExact(1) {
			return 0, s.turnExact()
		}
		s.times.end(routing)
		if err := s.drain(); err != nil {
			return 0, err
		}
		s.rate()
		e = s.evidence()
	}
	s.odds = e.missOdds()
	if s.odds <= s.effort.goal {
		s.stop = StoppedAtTarget
		return 0, nil
	}
	growth := math.Exp((s.odds - s.effort.goal) / oddsSlope)
	n := math.Ceil(float64(s.probes+1) * (min(max(growth, minGrowth), maxGrowth) - 1))
	if s.cellsAreDear() {
		growth = math.Pow(growth, dearGrowth)
	}
	return s.unlessExact(int(n), min(growth, e.mostGrowth()))
}

// unlessExact returns n, unless scoring every match costs less than going on to so many times the cells.
func (s *search) unlessExact(n int, growth float64) (int, error) {
	if s.cheaperExact(growth) {
		return 0, s.turnExact()
	}
	return n, nil
}

// turnExact gives up on the cells, and scores every match.
func (s *search) turnExact() error {
	s.times.end(routing)
	s.stop, s.drained = StoppedExact, true
	s.best.reset(s.k, 0, s.threshold)
	for i := range s.parts {
		s.parts[i].direct = true
	}
	return scoreDirectParts(s)
}
