package query

import (
	"context"
	"slices"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// Nearest retrieves the rows that are nearest to a vector. Top sets its K.
type Nearest reader.Query

func (n *Nearest) search(k int, within filter.Filter) reader.Query {
	q := reader.Query(*n)
	q.K, q.Filter = k, Both(q.Filter, within)
	return q
}

// Top implements Node.
func (n *Nearest) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	var hits []reader.Hit
	err := r.Search(ctx, []reader.Query{n.search(k, within)}, func(_ int, found []reader.Hit) error {
		hits = slices.Clone(found)
		return nil
	})
	return hits, err
}

// scoring is the working memory of Score.
type scoring struct {
	codec.Query
	records, signs []*byte
	similarities   []float32
	unpacker       codec.Unpacker
}

// score sets dst to the similarities of some rows of one segment, whose records have been fetched. Call it under Guard.
func (s *scoring) score(dst []float32, d *segment.Dense, rows []reader.Hit) {
	run := scoredAtOnce
	if d.Codec.Packs() {
		run = min(run, reader.UnpackedRun(d.Codec))
	}
	for some := range slices.Chunk(rows, run) {
		s.records, s.signs = s.records[:0], s.signs[:0]
		for _, h := range some {
			s.records = append(s.records, d.Stored(int(h.Row)))
			if d.Codec.NeedsSigns() {
				s.signs = append(s.signs, d.Signs(int(h.Row)))
			}
		}
		records := s.records
		if d.Codec.Packs() {
			records = s.unpacker.Unpack(d.Codec, records, s.signs)
		}
		s.Similarities(dst[:len(some)], records)
		dst = dst[len(some):]
	}
}

// scoreOutside is score for rows whose vectors lie outside the segments. The codec is a raw one.
func (s *scoring) scoreOutside(
	ctx context.Context, r reader.Reader, c *codec.Codec, dst []float32, rows []reader.Hit,
) error {
	var scratch codec.Scratch
	record := make([]byte, c.RecordSize)
	s.records = append(s.records[:0], &record[0])
	for i, h := range rows {
		vector, err := r.Outside.Vector(ctx, int(h.Member), int(h.Row))
		if err != nil {
			return err
		}
		clear(record)
		if err := c.Encode(&scratch, vector, record, nil); err != nil {
			return err
		}
		s.Similarities(dst[i:i+1], s.records)
	}
	return nil
}

var scorings = sync.Pool{New: func() any { return new(scoring) }}

// Score implements Scorer.
func (n *Nearest) Score(ctx context.Context, r reader.Reader, rows []reader.Hit) ([]reader.Hit, error) {
	at, err := r.NeedKind(n.Column, segment.DenseKind)
	if err != nil {
		return nil, err
	}
	column, limits := &r.Columns[at], Limits{Filter: n.Filter}
	by, q := column.Codec, scorings.Get().(*scoring)
	defer func() {
		clear(q.records[:cap(q.records)])
		clear(q.signs[:cap(q.signs)])
		scorings.Put(q)
	}()
	if n.Threshold != nil {
		limits.Threshold = new(by.Score(*n.Threshold))
	}
	if err := q.Prepare(by, n.Vector); err != nil {
		return nil, err
	}
	hits, err := limits.admitted(ctx, r, rows, column.ID)
	if err != nil {
		return nil, err
	}
	q.similarities = slices.Grow(q.similarities[:0], len(hits))[:len(hits)]
	similarities := q.similarities
	err = r.Guard(func() error {
		if r.Outside != nil {
			return q.scoreOutside(ctx, r, by, similarities, hits)
		}
		r.FetchRecords(ctx, hits, column.ID)
		for from, to := 0, 0; from < len(hits); from = to {
			d := r.Members[hits[from].Member].Dense(column.ID)
			for to < len(hits) && hits[to].Member == hits[from].Member {
				to++
			}
			if !segment.SameCentre(d.Codec, by) {
				by = d.Codec
				if err := q.Prepare(by, n.Vector); err != nil {
					return err
				}
			}
			q.score(similarities[from:to], d, hits[from:to])
		}
		return nil
	})
	for i, similarity := range similarities {
		hits[i].Score, hits[i].Similarity = by.Score(similarity), similarity
	}
	return slices.DeleteFunc(hits, func(h reader.Hit) bool { return !limits.passes(h.Similarity) }), err
}

// MaxSim retrieves the rows of a multivector column that are nearest to several vectors. Nearest has no Vector.
type MaxSim struct {
	Nearest
	Vectors [][]float32
}

// Top implements Node.
func (m *MaxSim) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	return r.SearchMaxSim(ctx, m.search(k, within), m.Vectors)
}

// Score implements Scorer.
func (m *MaxSim) Score(ctx context.Context, r reader.Reader, rows []reader.Hit) ([]reader.Hit, error) {
	return r.ScoreMaxSim(ctx, reader.Query(m.Nearest), m.Vectors, rows)
}
