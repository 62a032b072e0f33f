package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/vecfile"
)

// Multivectors is documents and queries that have several vectors each.
type Multivectors struct {
	Shape
	documents, queries [][][]float32
}

// LoadMultivectors reads a folder in which base.fbin and queries.fbin hold all the vectors end to end, and
// base.ibin and queries.ibin say how many each document and each query has. The metric is cosine.
func LoadMultivectors(folder string, maxQueries int) (*Multivectors, error) {
	documents, err := readMultivectors(filepath.Join(folder, "base"))
	if err != nil {
		return nil, err
	}
	queries, err := readMultivectors(filepath.Join(folder, "queries"))
	if err != nil {
		return nil, err
	}
	m := &Multivectors{documents: documents, queries: queries[:min(len(queries), maxQueries)]}
	m.Shape = Shape{
		Name: filepath.Base(folder), Rows: len(documents), Dim: len(documents[0][0]), Queries: len(m.queries),
		Metric: segivf.Cosine,
	}
	if dim := len(queries[0][0]); dim != m.Dim {
		return nil, fmt.Errorf("%s: the documents have %d dimensions, and the queries %d", folder, m.Dim, dim)
	}
	return m, nil
}

func readMultivectors(stem string) (all [][][]float32, err error) {
	vectors, err := vecfile.Load([]string{stem + ".fbin"}, vecfile.Options{})
	if err != nil {
		return nil, err
	}
	counts, err := vecfile.Load([]string{stem + ".ibin"}, vecfile.Options{Format: "ibin", Dim: 1})
	if err != nil {
		return nil, err
	}
	used := 0
	for _, count := range counts.Data {
		if count < 1 || int(count) > vectors.Len()-used {
			break
		}
		one := make([][]float32, int(count))
		for i := range one {
			one[i] = vectors.Vector(used + i)
		}
		all, used = append(all, one), used+len(one)
	}
	if all == nil || len(all) != counts.Len() || used != vectors.Len() {
		return nil, fmt.Errorf("%[1]s.ibin: expected counts above 0 that add up to the %d vectors of %[1]s.fbin",
			stem, vectors.Len())
	}
	return all, nil
}

// MultivectorResult sets searches by MaxSim against scoring every document.
type MultivectorResult struct {
	Machine      Machine        `json:"machine"`
	Data         Shape          `json:"data"`
	Vectors      int            `json:"vectors"`
	BuildSeconds float64        `json:"build_seconds"`
	Bytes        int64          `json:"bytes"`
	Searches     []MaxSimSearch `json:"searches"` // the first is exact
}

// MaxSimSearch is one way to search, for k = 10.
type MaxSimSearch struct {
	Setting string  `json:"setting"`
	Recall  float64 `json:"recall"`
	Millis  float64 `json:"ms_per_query"`

	query segivf.Query
}

const maxSimK = 10

// Multivector builds an index of multivectors, and times its searches at several recall targets.
func (r Runner) Multivector(ctx context.Context, m *Multivectors) (_ *MultivectorResult, err error) {
	r = r.plain()
	r.Options.Create = true
	column := segivf.Column{Kind: segivf.MultivectorColumn, Dim: m.Dim, Precision: r.Options.Precision}
	r.Options.Precision, r.Options.Coarse = 0, 0
	result, start := &MultivectorResult{Machine: thisMachine(), Data: m.Shape}, time.Now()
	ix, err := r.prepare(&Data{}, func(ix *index) error { return ix.addMultivectors(ctx, column, m.documents) })
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)
	result.BuildSeconds, result.Bytes = time.Since(start).Seconds(), ix.Stats().Bytes
	for _, d := range m.documents {
		result.Vectors += len(d)
	}
	nearest, err := r.maxSimTruth(ctx, m)
	if err != nil {
		return nil, err
	}
	result.Searches = []MaxSimSearch{{Setting: "Exact", query: segivf.Query{Exact: true}}, {Setting: "default"}}
	for _, recall := range []float64{0.8, 0.9, 0.99} {
		s := MaxSimSearch{Setting: fmt.Sprint("Recall ", recall), query: segivf.Query{Recall: recall}}
		result.Searches = append(result.Searches, s)
	}
	start = time.Now()
	for turn := 0; turn < 2 || time.Since(start) < r.Timing; turn++ {
		for i := range result.Searches {
			r.progress("Searching", i, len(result.Searches))
			if err := ix.timeMaxSim(ctx, &result.Searches[i], m.queries, nearest); err != nil {
				return nil, err
			}
		}
	}
	return result, nil
}

func (ix *index) addMultivectors(ctx context.Context, c segivf.Column, documents [][][]float32) error {
	if err := ix.AddColumn(ctx, "", c); err != nil {
		return err
	}
	const batch = 256
	for from := 0; from < len(documents); from += batch {
		ix.runner.progress("Adding rows", from, len(documents))
		var b segivf.Batch
		for row := from; row < min(from+batch, len(documents)); row++ {
			b.Upsert(segivf.Doc{ID: strconv.Itoa(row), Multivectors: map[string][][]float32{"": documents[row]}})
		}
		if err := ix.Write(ctx, &b); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context) error{
		ix.Commit, func(ctx context.Context) error { return ix.Compact(ctx, 1) }, ix.awaitIdle,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// timeMaxSim runs every query, and keeps the time if it is the least so far.
func (ix *index) timeMaxSim(ctx context.Context, s *MaxSimSearch, queries [][][]float32, nearest [][]int) error {
	q, found, wanted, start := s.query, 0, 0, time.Now()
	for i, vectors := range queries {
		q.Multivector, q.K = vectors, maxSimK
		hits, err := ix.Search(ctx, q)
		if err != nil {
			return fmt.Errorf("query %d: %w", i, err)
		}
		for _, row := range rowsOf(hits) {
			if slices.Contains(nearest[i], row) {
				found++
			}
		}
		wanted += len(nearest[i])
	}
	millis := 1000 * time.Since(start).Seconds() / float64(len(queries))
	if s.Millis == 0 || millis < s.Millis {
		s.Millis = millis
	}
	s.Recall = float64(found) / float64(wanted)
	return nil
}

// padded returns vectors at length 1, and as long as the kernels need.
func padded(vectors [][]float32) (all [][]float32) {
	for _, v := range vectors {
		wide := make([]float32, (len(v)+15)/16*16)
		copy(wide, v)
		if length := float32(math.Sqrt(float64(simd.Dot(wide, wide)))); length > 0 {
			simd.Affine(wide, wide, 1/length, make([]float32, len(wide)))
		}
		all = append(all, wide)
	}
	return all
}

// maxSimTruth returns each query's best documents, from the vectors as they were given.
func (r Runner) maxSimTruth(ctx context.Context, m *Multivectors) ([][]int, error) {
	r.progress("Finding the true neighbours", 0, 1)
	queries, scores := make([][][]float32, len(m.queries)), make([][]float32, len(m.queries))
	for q := range queries {
		queries[q], scores[q] = padded(m.queries[q]), make([]float32, m.Rows)
	}
	err := parallel.For(ctx, thisMachine().Cores, m.Rows, 64, func(_, from, to int) error {
		for row := from; row < to; row++ {
			document := padded(m.documents[row])
			for q, query := range queries {
				scores[q][row] = maxSim(query, document)
			}
		}
		return nil
	})
	nearest := make([][]int, len(queries))
	for q := range nearest {
		rows := sequence(m.Rows)
		slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(scores[q][b], scores[q][a]) })
		nearest[q] = slices.Clone(rows[:min(maxSimK, len(rows))])
	}
	return nearest, err
}

func maxSim(query, document [][]float32) (sum float32) {
	for _, q := range query {
		best := float32(-1)
		for _, v := range document {
			best = max(best, simd.Dot(q, v))
		}
		sum += best
	}
	return sum
}

// Page lays out the result.
func (m *MultivectorResult) Page() report.Page {
	t := newTable("MaxSim, k = 10", "", "recall", "ms a query", "faster than Exact")
	for _, s := range m.Searches {
		t.Add(s.Setting, share(s.Recall), figure(s.Millis), times(ratio(m.Searches[0].Millis, s.Millis)))
	}
	built := figures("Index", "vectors", strconv.Itoa(m.Vectors),
		"build s", figure(m.BuildSeconds), "MB", megabytes(m.Bytes))
	return page("segivf: multivectors", m.Machine, m.Data.section(nil, built, t),
		"Recall is against MaxSim of the float32 vectors. Exact scores every document as one INT8 matrix product. "+
			"The searches take turns on one thread, and each has the time of its fastest pass.")
}
