package answers_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

var everyMetric = []segivf.Metric{segivf.Cosine, segivf.Dot, segivf.L2}

func perMetric(t *testing.T, test func(*testing.T, segivf.Metric)) {
	for _, metric := range everyMetric {
		t.Run(metric.String(), func(t *testing.T) { test(t, metric) })
	}
}

// perMetricIfLong is perMetric, with only L2 under -short.
func perMetricIfLong(t *testing.T, test func(*testing.T, segivf.Metric)) {
	if testing.Short() {
		test(t, segivf.L2)
		return
	}
	perMetric(t, test)
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("heavy, and on one goroutine")
	}
}

// cloud draws vectors about some centres, or about the origin if it has none.
type cloud struct {
	*rand.Rand
	dim     int
	centres [][]float32
	noise   float64
}

func newCloud(t *testing.T, seed uint64, dim, clusters int, noise float64) *cloud {
	t.Logf("seed %d", seed)
	c := &cloud{Rand: rand.New(rand.NewPCG(seed, uint64(dim))), dim: dim, noise: noise}
	for range clusters {
		c.centres = append(c.centres, c.near(nil, 1))
	}
	return c
}

func (c *cloud) near(centre []float32, noise float64) []float32 {
	v := make([]float32, c.dim)
	copy(v, centre)
	for i := range v {
		v[i] += float32(noise * c.NormFloat64())
	}
	return v
}

// draw puts vector i in cluster i modulo their number.
func (c *cloud) draw(n int) [][]float32 {
	vectors := make([][]float32, n)
	for i := range vectors {
		var centre []float32
		if len(c.centres) > 0 {
			centre = c.centres[i%len(c.centres)]
		}
		vectors[i] = c.near(centre, c.noise)
	}
	return vectors
}

// stretched changes the vectors to v*scale + shift.
func stretched(vectors [][]float32, scale, shift float64) [][]float32 {
	for _, v := range vectors {
		for i, x := range v {
			v[i] = float32(float64(x)*scale + shift)
		}
	}
	return vectors
}

// trueScore is the score of two vectors, in float64.
func trueScore(metric segivf.Metric, a, b []float32) float64 {
	var dot, aa, bb float64
	if metric == segivf.L1 {
		for i, x := range a {
			aa += math.Abs(float64(x) - float64(b[i]))
		}
		return aa
	}
	if metric == segivf.L2 {
		for i, x := range a {
			d := float64(x) - float64(b[i])
			aa += d * d
		}
		return math.Sqrt(aa)
	}
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		dot, aa, bb = dot+x*y, aa+x*x, bb+y*y
	}
	if metric == segivf.Dot || bb == 0 {
		return dot
	}
	return dot / math.Sqrt(aa*bb)
}

// similarityOf orders scores so that more is better.
func similarityOf(metric segivf.Metric, score float64) float64 {
	if metric == segivf.L2 || metric == segivf.L1 {
		return -score
	}
	return score
}

func hitIDs(hits []segivf.Hit) string {
	ids := make([]string, len(hits))
	for i, h := range hits {
		ids[i] = h.ID
	}
	return strings.Join(ids, " ")
}

// corpus is an index, beside the documents that it should hold.
type corpus struct {
	*segivf.Index
	t     *testing.T
	dir   string
	docs  map[string]segivf.Doc
	added int
	state string
}

func newCorpus(t *testing.T, o segivf.Options) *corpus {
	t.Helper()
	c := &corpus{t: t, dir: t.TempDir(), docs: map[string]segivf.Doc{}}
	var err error
	c.Index, err = segivf.Open(c.dir, o)
	c.ok(err)
	t.Cleanup(func() { c.ok(c.Close()) })
	return c
}

func (c *corpus) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", c.state, err)
	}
}

func (c *corpus) errorf(format string, args ...any) {
	c.t.Helper()
	c.t.Errorf("%s: %s", c.state, fmt.Sprintf(format, args...))
}

func (c *corpus) put(docs ...segivf.Doc) {
	c.t.Helper()
	c.ok(c.Upsert(c.t.Context(), docs...))
	for _, d := range docs {
		c.docs[d.ID] = d
	}
}

func numberedID(n int) string { return fmt.Sprintf("%06d", n) }

// add numbers the vectors on from the last ones, in their ids and in the field n.
func (c *corpus) add(vectors [][]float32) {
	c.t.Helper()
	c.addWith(vectors, func(n int) map[string]any { return map[string]any{"n": n} })
}

func (c *corpus) addWith(vectors [][]float32, fields func(n int) map[string]any) {
	c.t.Helper()
	docs := make([]segivf.Doc, len(vectors))
	for i, v := range vectors {
		docs[i] = segivf.Doc{ID: numberedID(c.added), Vector: v, Fields: fields(c.added)}
		c.added++
	}
	c.put(docs...)
}

func (c *corpus) remove(ids ...string) {
	c.t.Helper()
	c.ok(c.Delete(c.t.Context(), ids...))
	for _, id := range ids {
		delete(c.docs, id)
	}
}

func (c *corpus) refresh() {
	c.t.Helper()
	c.state = "refreshed"
	c.ok(c.Refresh(c.t.Context()))
}

func (c *corpus) compact() {
	c.t.Helper()
	c.state = "merged"
	c.ok(c.Compact(c.t.Context(), 1))
}

func (c *corpus) reopen(o segivf.Options) {
	c.t.Helper()
	c.state = "reopened"
	c.ok(c.Close())
	ix, err := segivf.Open(c.dir, o)
	c.ok(err)
	c.Index = ix
}

// inEveryState runs a test on the index refreshed, committed, merged and reopened.
func (c *corpus) inEveryState(test func()) {
	c.t.Helper()
	c.refresh()
	test()
	c.state = "committed"
	c.ok(c.Commit(c.t.Context()))
	test()
	c.compact()
	test()
	c.reopen(segivf.Options{})
	c.ok(c.Check(c.t.Context()))
	test()
}

// search also checks that the hits are live, distinct, in range and in order.
func (c *corpus) search(q segivf.Query) []segivf.Hit {
	c.t.Helper()
	hits, err := c.Search(c.t.Context(), q)
	c.ok(err)
	metric, seen := c.Columns()[q.Column].Metric, map[string]bool{}
	for i, h := range hits {
		score := float64(h.Score)
		if _, live := c.docs[h.ID]; !live || seen[h.ID] {
			c.t.Fatalf("%s: hit %d, %q, is deleted or repeated", c.state, i, h.ID)
		}
		seen[h.ID] = true
		if math.IsNaN(score) || math.IsInf(score, 0) || metric == segivf.L2 && math.Signbit(score) ||
			metric == segivf.Cosine && math.Abs(score) > 1 {
			c.t.Fatalf("%s: %q scores %v under %v", c.state, h.ID, score, metric)
		}
		if i == 0 {
			continue
		}
		before := similarityOf(metric, float64(hits[i-1].Score))
		if cmp.Or(cmp.Compare(similarityOf(metric, score), before), cmp.Compare(hits[i-1].ID, h.ID)) > 0 {
			c.t.Fatalf("%s: %v comes before %v", c.state, hits[i-1], h)
		}
	}
	return hits
}

func (c *corpus) wantHits(q segivf.Query, want string) {
	c.t.Helper()
	if got := hitIDs(c.search(q)); got != want {
		c.errorf("found %q, want %q", got, want)
	}
}

// wantMatches checks that Count, Scroll and Search all give a filter these ids, which are in order.
func (c *corpus) wantMatches(f segivf.Filter, want ...string) {
	c.t.Helper()
	var scrolled, found []string
	for d, err := range c.Scroll(c.t.Context(), segivf.Scroll{Filter: f}) {
		c.ok(err)
		scrolled = append(scrolled, d.ID)
	}
	ones := slices.Repeat([]float32{1}, c.Columns()[""].Dim)
	for _, h := range c.search(segivf.Query{Vector: ones, K: math.MaxInt, Filter: f}) {
		found = append(found, h.ID)
	}
	slices.Sort(found)
	count, err := c.Count(c.t.Context(), f)
	c.ok(err)
	if count != len(want) || !slices.Equal(scrolled, want) || !slices.Equal(found, want) {
		c.errorf("counted %d, scrolled %.200s and found %.200s; want %.200s",
			count, fmt.Sprint(scrolled), fmt.Sprint(found), fmt.Sprint(want))
	}
}

func columnOf(d segivf.Doc, column string) []float32 {
	if column == "" {
		return d.Vector
	}
	return d.Vectors[column]
}

// exam is some queries, with the result of a float64 scan for each.
type exam struct {
	*corpus
	base         segivf.Query
	metric       segivf.Metric
	keep         func(segivf.Doc) bool
	queries      [][]float32
	similarities [][]float64 // of all the matches, best first
}

func (c *corpus) exam(queries [][]float32) *exam {
	return c.examWhere(queries, segivf.Query{}, func(segivf.Doc) bool { return true })
}

// examWhere takes the column and the filter from base. keep says what the filter means.
func (c *corpus) examWhere(queries [][]float32, base segivf.Query, keep func(segivf.Doc) bool) *exam {
	e := &exam{corpus: c, base: base, metric: c.Columns()[base.Column].Metric, keep: keep, queries: queries}
	var matches [][]float32
	for _, d := range c.docs {
		if v := columnOf(d, base.Column); v != nil && keep(d) {
			matches = append(matches, v)
		}
	}
	for _, q := range queries {
		similarities := make([]float64, len(matches))
		for i, v := range matches {
			similarities[i] = similarityOf(e.metric, trueScore(e.metric, q, v))
		}
		slices.Sort(similarities)
		slices.Reverse(similarities)
		e.similarities = append(e.similarities, similarities)
	}
	return e
}

// recall runs q with each vector. A row that ties with the k-th, as far as float32 can tell, is a hit.
func (e *exam) recall(q segivf.Query) float64 {
	e.t.Helper()
	q.Column, q.Filter = e.base.Column, e.base.Filter
	var found, wanted int
	for i, similarities := range e.similarities {
		q.Vector = e.queries[i]
		hits, k := e.search(q), min(q.K, len(similarities))
		if wanted += k; len(hits) != k {
			e.t.Fatalf("%s: query %d has %d hits, want %d", e.state, i, len(hits), k)
		}
		for _, h := range hits {
			v := columnOf(e.docs[h.ID], q.Column)
			if v == nil || !e.keep(e.docs[h.ID]) {
				e.t.Fatalf("%s: %q does not match", e.state, h.ID)
			}
			last := similarities[k-1]
			if similarityOf(e.metric, trueScore(e.metric, q.Vector, v)) >= last-3e-7*math.Abs(last) {
				found++
			}
		}
	}
	if wanted == 0 {
		return 1
	}
	return float64(found) / float64(wanted)
}

func (e *exam) wantRecall(q segivf.Query, least float64) {
	e.t.Helper()
	if got := e.recall(q); got < least {
		e.errorf("recall@%d is %.3f among %d rows, want %.3f (Recall %v, Probes %d, Rerank %d, Exact %v)",
			q.K, got, len(e.similarities[0]), least, q.Recall, q.Probes, q.Rerank, q.Exact)
	}
}

func (e *exam) wantDefaultRecall() {
	e.t.Helper()
	e.wantRecall(segivf.Query{K: 10}, 0.9)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
