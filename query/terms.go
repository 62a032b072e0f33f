package query

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// MaxText bounds the text of a query, in bytes.
const MaxText = 1 << 20

// Terms retrieves rows from postings: texts by BM25, or sparse vectors by their dot product. It misses nothing.
type Terms struct {
	Limits
	Explain *reader.Explanation // each search adds itself to it
	// Among, unless it is zero, is the only rows that exist for the search, in its statistics too.
	Among filter.Filter
	// Corpus, unless it is zero, is the only rows that count in the statistics. The others can still be hits.
	Corpus filter.Filter

	query   *postings.Query
	columns []*segment.SchemaColumn // by field of the query
	subsets subsets                 // may be shared with the query's other retrievers

	holds bool               // whether a search leaves its searcher open for the next
	held  *postings.Searcher // that one
}

// subsets are the live rows of members that pass Among and Corpus. One remembers its statistics, which take a pass over
// its rows and postings, so a query that searches or scores many times keeps them.
type subsets map[subsetKey]*postings.Subset

type subsetKey struct {
	member int
	filter string
}

// subset returns the live rows of a member that pass a filter. Call it under Guard.
func (t *Terms) subset(ctx context.Context, r reader.Reader, member int, f filter.Filter) (*postings.Subset, error) {
	key := subsetKey{member, f.Key()}
	if known := t.subsets[key]; known != nil {
		return known, nil
	}
	match, err := r.Members[member].Match(ctx, r.Schema, f)
	if err != nil {
		return nil, err
	}
	if t.subsets == nil {
		t.subsets = subsets{}
	}
	t.subsets[key] = r.Members[member].LiveAmong(match)
	return t.subsets[key], nil
}

// hold makes the next search and those after it share their look-ups, and so the first one's filter, until release.
func (t *Terms) hold() { t.holds = true }

func (t *Terms) release() {
	if t.held != nil {
		t.held.Close()
	}
	t.holds, t.held = false, nil
}

// Words returns the retriever for some text. weights names the text columns to search, and nil stands for all.
func Words(schema segment.Schema, text string, mode postings.Mode, weights map[string]float32) (*Terms, error) {
	names := schema.Names(segment.TextKind)
	if len(weights) > 0 {
		names = slices.Sorted(maps.Keys(weights))
	}
	switch {
	case len(names) == 0:
		return nil, errs.Invalid("the query has text, and the index has no text column")
	case len(text) > MaxText:
		return nil, errs.Invalid("the query's text has %d bytes, and the limit is %d", len(text), MaxText)
	}
	t, fields := &Terms{}, make([]postings.Field, len(names))
	for i, name := range names {
		at, err := schema.NeedKind(name, segment.TextKind)
		if err != nil {
			return nil, err
		}
		t.columns = append(t.columns, &schema.Columns[at])
		fields[i] = postings.Field{Analyzer: schema.Columns[at].Text.Analyzer, Weight: 1}
		if len(weights) > 0 {
			fields[i].Weight = weights[name]
		}
	}
	var err error
	t.query, err = postings.TextQuery(text, mode, fields...)
	return t, err
}

// Sparse returns the retriever for a sparse vector.
func Sparse(schema segment.Schema, column string, indices []uint32, values []float32) (*Terms, error) {
	at, err := schema.NeedKind(column, segment.SparseKind)
	if err != nil {
		return nil, err
	}
	q, err := postings.SparseQuery(indices, values, schema.Columns[at].IDF)
	return &Terms{query: q, columns: []*segment.SchemaColumn{&schema.Columns[at]}}, err
}

// Identifiers returns the retriever for the rows that have one of the text's rare identifiers, or nil if the text has
// nothing that looks like one.
func (t *Terms) Identifiers() *Terms {
	q := t.query.Identifiers()
	if q == nil {
		return nil
	}
	return &Terms{Explain: t.Explain, Among: t.Among, Corpus: t.Corpus, query: q, columns: t.columns}
}

// search runs use under Guard, on a searcher whose parts are the set's members.
func (t *Terms) search(
	ctx context.Context, r reader.Reader, f filter.Filter, use func(*postings.Searcher) error,
) error {
	if t.held != nil {
		return r.Guard(func() error {
			t.held.Fetch(ctx)
			return use(t.held)
		})
	}
	if err := cmp.Or(t.check(ctx, r, f), reader.CheckFilter(r.Schema, t.Corpus)); err != nil {
		return err
	}
	return r.Guard(func() error {
		parts, indexes := make([]postings.Part, len(r.Members)), make([]*postings.Index, len(r.Members)*len(t.columns))
		for i, m := range r.Members {
			parts[i] = postings.Part{Rows: m.Rows(), Live: m.LiveRows(), ID: m.ID}
			if m.Remote() {
				parts[i].ID = m.Source(ctx, r.Schema).ID
			}
			parts[i].Indexes, indexes = indexes[:len(t.columns)], indexes[len(t.columns):]
			for field, c := range t.columns {
				if p := m.Postings(c.ID); p != nil {
					parts[i].Indexes[field] = p.Index
				}
			}
			if !t.Among.IsZero() {
				among, err := t.subset(ctx, r, i, t.Among)
				if err != nil {
					return err
				}
				parts[i].Live = among
			}
			if !t.Corpus.IsZero() {
				corpus, err := t.subset(ctx, r, i, Both(t.Among, t.Corpus))
				if err != nil {
					return err
				}
				parts[i].Counted = corpus
			}
			if !f.IsZero() && f.Key() != t.Among.Key() {
				match, err := m.Match(ctx, r.Schema, f)
				if err != nil {
					return err
				}
				parts[i].Allowed = match.Rows
			}
		}
		searcher, err := t.query.Over(ctx, parts)
		if err != nil {
			return err
		}
		t.held = searcher
		if !t.holds {
			defer t.release()
		}
		return use(searcher)
	})
}

func (t *Terms) appendHits(hits []reader.Hit, found []postings.Hit) []reader.Hit {
	hits = slices.Grow(hits, len(found))
	for _, h := range found {
		if t.passes(h.Score) {
			hit := reader.Hit{Member: uint32(h.Part), Row: uint32(h.Row), Score: h.Score, Similarity: h.Score}
			hits = append(hits, hit)
		}
	}
	return hits
}

// Top implements Node.
func (t *Terms) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) (hits []reader.Hit, err error) {
	if err := checkK(k); err != nil {
		return nil, err
	}
	if t.Explain != nil {
		defer t.explain(r, time.Now())
	}
	err = t.search(ctx, r, Both(t.Filter, within), func(s *postings.Searcher) error {
		found, err := s.Top(ctx, min(k, math.MaxInt32))
		hits = t.appendHits(nil, found)
		return err
	})
	return hits, err
}

// The plan of a search of postings, and why it stops.
const (
	PlanPostings    = "postings"
	StoppedPostings = "no other row can be a hit"
)

func (t *Terms) explain(r reader.Reader, start time.Time) {
	e := reader.Explanation{Plan: PlanPostings, Stopped: StoppedPostings, Searches: 1, Recall: 1}
	e.Scan = time.Since(start)
	for _, m := range r.Members {
		if slices.ContainsFunc(t.columns, func(c *segment.SchemaColumn) bool { return m.Postings(c.ID) != nil }) {
			e.Segments, e.Matches = e.Segments+1, e.Matches+m.Live()
		}
	}
	t.Explain.Add(e)
}

// Score implements Scorer.
func (t *Terms) Score(ctx context.Context, r reader.Reader, rows []reader.Hit) (hits []reader.Hit, err error) {
	err = t.search(ctx, r, t.Filter, func(s *postings.Searcher) error {
		numbers := make([]uint32, 0, 2*balancedDepth)
		for i, h := range rows {
			numbers = append(numbers, h.Row)
			if i+1 < len(rows) && rows[i+1].Member == h.Member {
				continue
			}
			found, err := s.Score(int(h.Member), numbers)
			if err != nil {
				return err
			}
			hits, numbers = t.appendHits(hits, found), numbers[:0]
		}
		return nil
	})
	return hits, err
}

// shares gives what each term adds to a hit's score.
func (t *Terms) shares(ctx context.Context, r reader.Reader, h reader.Hit) (shares []Share, err error) {
	err = t.search(ctx, r, filter.Filter{}, func(s *postings.Searcher) error {
		terms, err := s.Explain(int(h.Member), int(h.Row))
		for _, term := range terms {
			name := t.columns[term.Field].Name + ":" + term.Term
			shares = append(shares, Share{Name: name, Score: term.Score, Own: term.Score})
		}
		return err
	})
	return shares, err
}

// Highlight is where a word of the query lies in a hit.
type Highlight struct {
	Column string // the text column
	Value  int    // which of the strings that it takes from the hit, from 0
	Start  int    // in bytes of that string
	End    int
}

// Highlights returns, in order, the places of the words of some text queries in a row's fields. Call it under Guard.
func Highlights(texts []*Terms, fields []byte) (all []Highlight) {
	for _, t := range texts {
		for field, c := range t.columns {
			for i, value := range c.Text.Strings(nil, fields) {
				for _, span := range t.query.Highlights(field, value) {
					all = append(all, Highlight{c.Name, i, span[0], span[1]})
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b Highlight) int {
		return cmp.Or(cmp.Compare(a.Column, b.Column), a.Value-b.Value, a.Start-b.Start, a.End-b.End)
	})
	return slices.Compact(all)
}
