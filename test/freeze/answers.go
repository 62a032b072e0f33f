package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/segivf/segivf"
)

// answers are what an index must say of itself.
type answers struct {
	Checkpoint []byte
	Columns    map[string]segivf.Column
	Rows       int
	Digest     string         // of every id and its fields
	Counts     map[string]int // by filter
	Docs       []stored
	Searches   []search
}

type stored struct {
	ID      string
	Fields  string // as describe gives them
	Vectors map[string][]float32
}

type search struct {
	Column string
	Vector []float32
	Where  string
	Hits   []hit // the exact ones
	// Narrow is how many of them a narrow search found. That rests on the cells and the coarse codes.
	Narrow int
}

type hit struct {
	ID    string
	Score float32
}

const hitsWanted = 5

func recorded(hits []segivf.Hit) (kept []hit) {
	for _, h := range hits {
		kept = append(kept, hit{h.ID, h.Score})
	}
	return kept
}

var filters = []string{
	"lang = 'ελ'", "year BETWEEN 2000 AND 2009", "price < 20.75", "sold = TRUE", "tags = 't1'", "tags IS NULL",
	"author.name LIKE 'Author%'", "author.name ILIKE '%OR 3'", "when >= '2024-02-01'", "serial > 9223372036854775838",
	fmt.Sprintf("text = '%0140d is long enough to be indexed by its hash'", 20), "lang != 'en' AND NOT year < 2015",
}

// describe prints a value with its Go types, and its maps in order.
func describe(fields map[string]any) string {
	text := ""
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		text += fmt.Sprintf("%s=%T(%[2]v) ", name, fields[name])
	}
	return text
}

func vectorsOf(d segivf.Doc) map[string][]float32 {
	if d.Vector != nil {
		return map[string][]float32{"": d.Vector}
	}
	return d.Vectors
}

func digest(ctx context.Context, ix *segivf.Index, f segivf.Filter) (string, error) {
	sum := sha256.New()
	for d, err := range ix.Scroll(ctx, segivf.Scroll{Filter: f, WithFields: true}) {
		if err != nil {
			return "", err
		}
		fmt.Fprintln(sum, d.ID, describe(d.Fields))
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

// query returns the search, among the documents that match only.
func (s search) query(only segivf.Filter) segivf.Query {
	q := segivf.Query{Column: s.Column, Vector: s.Vector, K: hitsWanted, Filter: only}
	if s.Where != "" {
		f, _ := segivf.ParseFilter(s.Where) // it carries its error
		q.Filter = segivf.And(only, f)
	}
	return q
}

func narrow(q segivf.Query) segivf.Query {
	q.Probes, q.Rerank = 6, 2*hitsWanted
	return q
}

// found counts the exact hits among some others.
func (s search) found(hits []segivf.Hit) (n int) {
	for _, h := range hits {
		if slices.ContainsFunc(s.Hits, func(exact hit) bool { return exact.ID == h.ID }) {
			n++
		}
	}
	return n
}

// answers asks the index, and refuses what disagrees with the documents that it was given.
func (k kind) answers(
	ctx context.Context, ix *segivf.Index, docs map[string]segivf.Doc, random *rand.Rand,
) (a answers, err error) {
	a = answers{Checkpoint: ix.Checkpoint(), Columns: ix.Columns(), Rows: len(docs), Counts: map[string]int{}}
	a.Digest, err = digest(ctx, ix, segivf.Filter{})
	if err != nil {
		return a, err
	}
	for _, text := range filters {
		f, _ := segivf.ParseFilter(text)
		a.Counts[text], err = ix.Count(ctx, f)
		if err != nil {
			return a, err
		}
	}
	ids := slices.Sorted(maps.Keys(docs))
	for _, id := range []string{ids[0], ids[len(ids)/2], rowID(10)} {
		d, err := ix.Get(ctx, id)
		if err != nil {
			return a, err
		}
		a.Docs = append(a.Docs, stored{id, describe(d.Fields), vectorsOf(d)})
	}
	for _, name := range slices.Sorted(maps.Keys(a.Columns)) {
		for _, where := range []string{"", "", "", "", "", "", filters[0], filters[1]} {
			s := search{Column: name, Vector: vector(random, a.Columns[name].Dim), Where: where}
			q := s.query(segivf.Filter{})
			few, err := ix.Search(ctx, narrow(q))
			if err != nil {
				return a, err
			}
			q.Exact = true
			hits, err := ix.Search(ctx, q)
			if err != nil {
				return a, err
			}
			for _, h := range hits {
				want := score(a.Columns[name].Metric, s.Vector, vectorsOf(docs[h.ID])[name])
				if !near(float64(h.Score), want, 0.02) {
					return a, fmt.Errorf("%s scores %v, not %v", h.ID, h.Score, want)
				}
			}
			s.Hits = recorded(hits)
			s.Narrow = s.found(few)
			a.Searches = append(a.Searches, s)
		}
	}
	return a, nil
}

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*max(1, math.Abs(b)) }

func score(metric segivf.Metric, q, v []float32) float64 {
	var qq, qv, vv, l1 float64
	for i := range v {
		x, y := float64(q[i]), float64(v[i])
		qq, qv, vv, l1 = qq+x*x, qv+x*y, vv+y*y, l1+math.Abs(x-y)
	}
	return map[segivf.Metric]float64{
		segivf.Cosine: qv / math.Sqrt(qq*vv), segivf.Dot: qv, segivf.L2: math.Sqrt(qq - 2*qv + vv), segivf.L1: l1,
	}[metric]
}
