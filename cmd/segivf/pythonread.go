package main

import (
	"context"
	"errors"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/parent"
)

const (
	// queriesTogether trades an even spread over the cores against the size of an exact search's matrix product.
	queriesTogether = 128
	// A page of a scroll ends at this many rows, or with vectors at the second. Each page costs a call.
	pageRows, pageRowsWithVectors = 1024, 256
)

// queries returns one for each of the request's rows.
func (s *session) queries(c *call) ([]segivf.Query, error) {
	match := 0
	if c.Match != "" {
		match = slices.Index(matches, c.Match)
	}
	if match < 0 {
		return nil, invalid("match is one of %q, not %q", matches, c.Match)
	}
	queries := make([]segivf.Query, c.Rows)
	for i := range queries {
		queries[i] = segivf.Query{
			Column: c.Column, K: c.K, Filter: c.filter, Recall: c.Recall, Exact: c.Exact, Match: segivf.Match(match),
			WithFields: !c.NoFields, WithVectors: c.Vectors, OnlyFields: c.OnlyFields, OnlyVectors: c.OnlyVectors,
		}
		if c.Texts != nil {
			queries[i].Text = c.Texts[i]
		}
	}
	for i := range c.Blocks {
		b := &c.Blocks[i]
		for row := range queries {
			switch q, v := &queries[row], c.nextValue(b, row); b.Kind {
			case segivf.SparseColumn:
				q.Sparse = v.sparse()
			case segivf.MultivectorColumn:
				q.Multivector = v.multivector(b.Dim)
			default:
				q.Vector = v.numbers
			}
		}
	}
	return queries, nil
}

// inOnlyColumn runs a search. If that is refused, and the index's only dense column has a name, it takes that one.
// Looking at the columns first would cost every search a microsecond.
func (s *session) inOnlyColumn(c *call, queries []segivf.Query, search func() error) error {
	err := search()
	if !errors.Is(err, segivf.ErrInvalid) || c.Column != "" || len(c.Blocks) == 0 ||
		c.Blocks[0].Kind != segivf.DenseColumn {
		return err
	}
	name, unclear := s.columnFor(&c.Blocks[0])
	if unclear != nil {
		return unclear
	}
	if name == "" {
		return err
	}
	for i := range queries {
		queries[i].Column = name
	}
	return search()
}

func (s *session) search(ctx context.Context, c *call) error {
	queries, err := s.queries(c)
	if err != nil {
		return err
	}
	queries[0].Text = string(c.data)
	return s.inOnlyColumn(c, queries, func() error {
		hits, err := s.ix.Search(ctx, queries[0])
		for _, h := range hits {
			c.answer.Tuple(func() {
				s.putID(c.answer, h.ID)
				c.answer.Float(float64(h.Score))
				c.answer.Value(h.Fields)
				c.putVectors(segivf.Doc{
					Vector: h.Vector, Vectors: h.Vectors, Sparse: h.Sparse, Multivectors: h.Multivectors,
				})
			})
		}
		return err
	})
}

// searchBatch answers with the number of each query's hits, and then all their scores and all their ids.
func (s *session) searchBatch(ctx context.Context, c *call) error {
	queries, err := s.queries(c)
	if err != nil {
		return err
	}
	found := make([][]segivf.Hit, len(queries))
	if err := s.inOnlyColumn(c, queries, func() error { return s.searchAll(ctx, c, queries, found) }); err != nil {
		return err
	}
	var counts, numbers []int64
	var scores []float32
	for _, hits := range found {
		counts = append(counts, int64(len(hits)))
		for _, h := range hits {
			scores = append(scores, h.Score)
			if n, ok := integerID(h.ID); ok {
				numbers = append(numbers, n)
			}
		}
	}
	parent.Array(c.answer, counts)
	parent.Array(c.answer, scores)
	if len(numbers) == len(scores) && !s.textIDs.Load() {
		parent.Array(c.answer, numbers)
		return nil
	}
	c.answer.List(func() {
		for _, hits := range found {
			for _, h := range hits {
				s.putID(c.answer, h.ID)
			}
		}
	})
	return nil
}

// searchAll searches one view on all the cores.
func (s *session) searchAll(ctx context.Context, c *call, queries []segivf.Query, found [][]segivf.Hit) error {
	view, err := s.ix.Snapshot()
	if err != nil {
		return err
	}
	defer view.Close()
	cores := runtime.GOMAXPROCS(0)
	size := min(queriesTogether, (len(queries)+cores-1)/cores)
	group, together := errgroup.WithContext(ctx)
	group.SetLimit(cores)
	var done atomic.Int64
	for start := 0; start < len(queries) && together.Err() == nil; start += size {
		some := queries[start:min(start+size, len(queries))]
		group.Go(func() error {
			hits, err := view.SearchBatch(together, some)
			for i := 0; i < len(some) && errors.Is(err, segivf.ErrInvalid); i++ {
				if _, err := view.Search(ctx, some[i]); err != nil {
					return invalid("query %d: %s", start+i, message(err))
				}
			}
			copy(found[start:], hits)
			c.advance(float64(done.Add(int64(len(some)))) / float64(len(queries)))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *session) get(ctx context.Context, c *call) error {
	view, err := s.ix.Snapshot()
	if err != nil {
		return err
	}
	defer view.Close()
	for _, id := range c.ids() {
		switch d, err := view.Get(ctx, id); {
		case errors.Is(err, segivf.ErrNotFound):
			c.answer.Value(nil)
		case err != nil:
			return err
		default:
			s.putRow(c, d)
		}
	}
	return nil
}

func (s *session) count(ctx context.Context, c *call) error {
	count, err := s.ix.Count(ctx, c.filter)
	c.answer.Value(count)
	return err
}

// scroll answers with a page of rows, and then the id at which the next one starts, or None.
func (s *session) scroll(ctx context.Context, c *call) error {
	page := segivf.Scroll{
		From: string(c.data), Filter: c.filter,
		WithFields: !c.NoFields, WithVectors: c.Vectors || c.OnlyVectors != nil,
	}
	room := pageRows
	if page.WithVectors {
		room = pageRowsWithVectors
	}
	for d, err := range s.ix.Scroll(ctx, page) {
		if err != nil {
			return err
		}
		if room == 0 {
			c.answer.String(d.ID)
			return nil
		}
		s.putRow(c, d)
		room--
	}
	c.answer.Value(nil)
	return nil
}

func (s *session) stats(_ context.Context, c *call) error {
	stats, columns := s.ix.Stats(), map[string]any{}
	for name, column := range s.ix.Columns() {
		settings := map[string]any{"kind": column.Kind.String()}
		switch column.Kind {
		case segivf.TextColumn:
			settings["field"], settings["language"] = column.Field, column.Language
		case segivf.SparseColumn:
			settings["idf"] = column.IDF
		default:
			settings["dim"], settings["metric"], settings["precision"] = column.Dim, column.Metric, column.Precision
		}
		columns[name] = settings
	}
	c.answer.Value(map[string]any{
		"rows": stats.Rows, "deleted": stats.Deleted, "segments": len(stats.Segments), "bytes": stats.Bytes,
		"generation": stats.Generation, "columns": columns,
	})
	return nil
}

// integerID reads an id that is written as Python writes an int.
func integerID(id string) (int64, bool) {
	if id == "" || id[0] != '-' && (id[0] < '0' || id[0] > '9') {
		return 0, false
	}
	var room [20]byte
	n, err := strconv.ParseInt(id, 10, 64)
	return n, err == nil && string(strconv.AppendInt(room[:0], n, 10)) == id
}

func (s *session) putID(p *parent.Pickle, id string) {
	if s.textIDs.Load() || id[0] > '9' {
		p.String(id)
	} else if n, ok := integerID(id); ok {
		p.Int(n)
	} else if n, err := strconv.ParseUint(id, 10, 64); err == nil && n > math.MaxInt64 && id[0] != '0' {
		p.Value(n)
	} else {
		p.String(id)
	}
}

// putRow adds the parts of a document that the request asks for.
func (s *session) putRow(c *call, d segivf.Doc) {
	maps.DeleteFunc(d.Fields, func(name string, _ any) bool {
		return c.NoFields || c.OnlyFields != nil && !slices.Contains(c.OnlyFields, name)
	})
	c.answer.Tuple(func() {
		s.putID(c.answer, d.ID)
		c.answer.Value(d.Fields)
		c.putVectors(d)
	})
}

// putVectors adds a dict by column: a dense vector's bytes, a list of those for a multivector, and a dict for a
// sparse one.
func (c *call) putVectors(d segivf.Doc) {
	p := c.answer
	wanted := func(column string) bool {
		if !c.Vectors && !slices.Contains(c.OnlyVectors, column) {
			return false
		}
		p.String(column)
		return true
	}
	p.Dict(func() {
		if d.Vector != nil && wanted("") {
			parent.Array(p, d.Vector)
		}
		for column, vector := range d.Vectors {
			if wanted(column) {
				parent.Array(p, vector)
			}
		}
		for column, vectors := range d.Multivectors {
			if wanted(column) {
				p.List(func() {
					for _, vector := range vectors {
						parent.Array(p, vector)
					}
				})
			}
		}
		for column, sparse := range d.Sparse {
			if wanted(column) {
				p.Dict(func() {
					for i, index := range sparse.Indices {
						p.Int(int64(index))
						p.Float(float64(sparse.Values[i]))
					}
				})
			}
		}
	})
}
