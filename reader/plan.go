package reader

import (
	"cmp"
	"errors"
	"math"
	"math/bits"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/segment"
)

// frame is the query as the codes about one centre see it. A column has several centres while merges
// move it to a new one.
type frame struct {
	codec.Query
	codec  *codec.Codec
	offset float32 // of its estimates over those of the first frame, in which the search compares all
}

// frameFor returns the frame for a codec, and prepares it if it is new.
func (s *search) frameFor(c *codec.Codec) (*frame, error) {
	for _, f := range s.frames {
		if segment.SameCentre(f.codec, c) {
			return f, nil
		}
	}
	at := len(s.frames)
	s.frames = resize(s.frames, at+1)
	if s.frames[at] == nil {
		s.frames[at] = new(frame)
	}
	f := s.frames[at]
	err := f.Prepare(c, s.query.Vector)
	f.codec, f.offset = c, 0
	if at > 0 {
		f.offset = f.Estimate(0) - s.frames[0].Estimate(0)
	}
	return f, err
}

// part is one segment's share of a search.
type part struct {
	*segment.Dense
	segment.Coarse
	frame   *frame
	member  *segment.Member
	index   uint32            // of the member
	match   *segment.Match    // nil without a filter
	rows    []uint32          // of the filter's tenant, whose cells these are; match is then the rest of the filter
	mask    *segment.SlotMask // of the match
	matches int               // about how many rows could be hits
	direct  bool              // its rows are scored one by one, with no scan
	next    int               // the next part with the same table, or -1

	unchecked uint32 // rows below this may be hits: all of them, or none if any is deleted or filtered out
}

// admits reports whether a row may be a hit.
func (p *part) admits(row int) bool {
	return (p.match == nil || p.match.Rows.Has(row)) && !p.member.Deletes.Has(row)
}

// matchingSlots counts the slots of a cell that pass the filter.
func (p *part) matchingSlots(cell *segment.Cell) (n int) {
	if p.mask == nil {
		return int(cell.Slots)
	}
	for _, slots := range p.mask.Of(cell) {
		n += bits.OnesCount16(slots)
	}
	return n
}

// CheckFilter refuses a filter that is malformed, or names a column that the index lacks.
func CheckFilter(schema segment.Schema, f filter.Filter) error {
	if _, unfetched := errors.AsType[*parallel.Aborted](f.Err()); unfetched || errors.Is(f.Err(), errs.ErrCorrupt) {
		return f.Err() // from looking up its ids, and no fault of the caller's
	}
	if err := f.Err(); err != nil {
		return errs.Invalid("filter: %w", err)
	}
	for _, name := range f.Columns() {
		if _, err := schema.Need(name); err != nil {
			return err
		}
	}
	return schema.CheckWords(f)
}

// plan evaluates the filter, sets the effort, and chooses each segment's path.
func (s *search) plan() error {
	if err := s.findParts(); err != nil {
		return err
	}
	var vectors, cells int
	for i := range s.parts {
		p := &s.parts[i]
		s.allMatches, vectors, cells = s.allMatches+p.matches, vectors+p.Vectors, cells+len(p.Cells)
	}
	s.query.K = max(1, min(s.query.K, s.allMatches))
	s.query.Rerank = min(s.query.Rerank, vectors)
	s.effort = effortFor(&s.query, s.codec, cells)

	s.chooseDirect()
	scans := false
	for i := range s.parts {
		p := &s.parts[i]
		if p.direct {
			continue
		}
		scans, p.Coarse = true, p.Dense.Coarse()
		if p.match != nil {
			p.mask = p.member.SlotMask(s.ctx, p.match, p.Dense)
		}
	}
	if !scans {
		s.effort.evidence = 0
	}
	s.effort.evidence = min(s.effort.evidence, s.allMatches)
	return s.ctx.Err()
}

// findParts lists the segments that have a row that could be a hit.
func (s *search) findParts() (err error) {
	filtered := !s.query.Filter.IsZero()
	if filtered {
		if err := CheckFilter(s.Schema, s.query.Filter); err != nil {
			return err
		}
	}
	tenant, ofTenant := s.TenantOf(s.query.Filter)
	s.parts = s.parts[:0]
	for i := range s.Members {
		m := &s.Members[i]
		p := part{Dense: m.Dense(s.Columns[s.column].ID), member: m, index: uint32(i), next: -1}
		if p.Dense == nil {
			continue
		}
		p.matches = min(p.Vectors, m.Live())
		narrowed := false
		if ofTenant {
			narrowed, err = s.narrow(&p, &tenant)
			if err != nil {
				return err
			}
		}
		if filtered && !narrowed {
			p.match, err = m.Match(s.ctx, s.Schema, s.query.Filter)
			if err != nil {
				return err
			}
			p.matches = min(p.matches, p.match.Count)
		} else if p.match == nil && m.Live() == m.Rows() {
			p.unchecked = uint32(m.Rows())
		}
		if p.matches == 0 {
			continue
		}
		p.frame, err = s.frameFor(p.Codec)
		if err != nil {
			return err
		}
		s.parts = append(s.parts, p)
	}
	return nil
}

// effort is how hard a search tries.
type effort struct {
	miss          float64 // the share of the true hits that may be missed
	goal          float64 // the log odds of a miss at which the stop rule ends the search
	evidence      int     // the fewest best rows that the stop rule goes by; 0 if Probes takes its place
	first, second float32 // standard errors allowed for, in the scan and after it
	shortlist     int     // the number of rows to rerank; 0 leaves that to the error bound
}

// SegmentIVF's rerank budget, for Hamming distances, which have no error bound.
const (
	hammingRows   = 100
	hammingPerHit = 7
)

// exhaustiveFrom is the recall target from which every cell is scanned.
const exhaustiveFrom = 0.9995

func effortFor(q *Query, c *codec.Codec, cells int) effort {
	recall := cmp.Or(q.Recall, DefaultRecall)
	e := effort{miss: max(1-recall, 1e-6), goal: math.Inf(-1)}
	if q.Probes == 0 && recall < exhaustiveFrom {
		e.goal, e.evidence = math.Log(e.miss/(1-e.miss)), evidenceRows
	}

	// Below the default target, fewer cells save more time for the same loss than a smaller allowance does.
	codesMiss := min(e.miss, 0.05+0.1*(e.miss-0.05))
	if q.Recall == 0 && q.Probes > 0 {
		// The codes should lose less as more cells are scanned than real embeddings usually take.
		usual := math.Sqrt(float64(cells) * float64(q.K) / 40)
		codesMiss = min(max(e.miss*usual/float64(q.Probes), 0.002), 0.1)
	}
	// Most true neighbours lie well above the cut-off, so the codes lose far less than that.
	e.first = float32(math.Sqrt2 * math.Erfinv(1-2*codesMiss))
	e.second = e.first

	e.shortlist = q.Rerank
	if e.shortlist == 0 && c.Coarse == codec.Hamming {
		e.shortlist = max(hammingRows, hammingPerHit*q.K)
	}
	if e.shortlist > 0 {
		e.shortlist, e.second = max(e.shortlist, q.K), 0
		if !c.Refines() {
			e.first = 0
		}
	}
	return e
}
