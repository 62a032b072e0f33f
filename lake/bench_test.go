package lake

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/segivf/segivf/vecfile"
)

// make bench-lake and bench-hudi write and index a table that has the rows of DATA/base.fbin in its
// columns id and emb, and then run BenchmarkSearch on it.
var (
	benchData    = flag.String("data", "", "the `folder` of the queries and their true neighbours")
	benchStore   = flag.String("store", "", "the store's `URI`")
	benchCatalog = flag.String("catalog", "", "the `URI` of the catalog of the Iceberg table db.words")
	benchHudi    = flag.String("hudi", "", "the `path` of a Hudi table whose record key is id, in place of -catalog")
	benchSingles = flag.Int("singles", 0, "time this many queries one at a time, against the batch")
)

const benchK = 100

type searchBench struct {
	config  Config
	queries [][]float32
}

func newSearchBench(b *testing.B) searchBench {
	if *benchData == "" {
		b.Skip("it needs the table that make bench-lake or make bench-hudi writes")
	}
	s := searchBench{config: Config{Table: "db.words", Catalog: *benchCatalog, Store: *benchStore,
		CacheDir: b.TempDir()}}
	if *benchHudi != "" {
		s.config.Format, s.config.Table = "hudi", *benchHudi
	}
	set, err := vecfile.Load([]string{filepath.Join(*benchData, "queries.fbin")}, vecfile.Options{Limit: 1000})
	must(b, err)
	for i := range set.Len() {
		s.queries = append(s.queries, set.Vector(i))
	}
	return s
}

func BenchmarkSearch(b *testing.B) {
	s := newSearchBench(b)
	ids := SearchOptions{Column: "emb", IDColumn: "id", RequireIndex: true}
	defaultIDs, exact := ids, ids
	defaultIDs.IDColumn, exact.Exact = "", true

	b.Run("open and query, cold cache", func(b *testing.B) { s.opening(b, ids, true) })
	s.fillCache(b, defaultIDs)
	b.Run("open and query, shards cached", func(b *testing.B) { s.opening(b, ids, false) })
	b.Run("query, with ids", func(b *testing.B) { s.single(b, ids) })
	b.Run("query, with the default ids", func(b *testing.B) { s.single(b, defaultIDs) })
	b.Run("exact scan", func(b *testing.B) { s.single(b, exact) })
	b.Run("batch", func(b *testing.B) { s.batch(b, ids) })
}

// fillCache waits for the fetching that a second query starts, which later timings would otherwise include.
func (s searchBench) fillCache(b *testing.B, o SearchOptions) {
	s.with(b, o, func(tb *Table, search func([][]float32) Answer) {
		search(s.queries[:1])
		search(s.queries[1:2])
		for read := int64(-1); read != tb.BytesRead(); time.Sleep(2 * time.Second) {
			read = tb.BytesRead()
		}
	})
}

// measure reports the median time and the mean bytes of at least five calls.
func (s searchBench) measure(b *testing.B, query func(q [][]float32) (read int64)) {
	var (
		times []time.Duration
		total int64
	)
	for len(times) < 5 || len(times) < len(s.queries) && b.Elapsed() < 3*time.Second {
		start := time.Now()
		total += query(s.queries[len(times):][:1])
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "ns/op")
	b.ReportMetric(float64(total)/float64(len(times))/(1<<20), "MiB-read/op")
}

func (s searchBench) with(b *testing.B, o SearchOptions, use func(tb *Table, search func([][]float32) Answer)) {
	tb, err := Open(b.Context(), s.config)
	must(b, err)
	defer tb.Close()
	searcher, err := tb.Searcher(b.Context(), o)
	must(b, err)
	defer searcher.Close()
	use(tb, func(queries [][]float32) Answer {
		answer, err := searcher.Search(b.Context(), queries, QueryOptions{K: benchK})
		must(b, err)
		return answer
	})
}

func (s searchBench) opening(b *testing.B, o SearchOptions, cold bool) {
	s.measure(b, func(q [][]float32) (read int64) {
		if cold {
			must(b, os.RemoveAll(s.config.CacheDir))
		}
		s.with(b, o, func(tb *Table, search func([][]float32) Answer) {
			search(q)
			read = tb.BytesRead()
		})
		return read
	})
}

func (s searchBench) single(b *testing.B, o SearchOptions) {
	s.with(b, o, func(tb *Table, search func([][]float32) Answer) {
		s.measure(b, func(q [][]float32) int64 {
			before := tb.BytesRead()
			search(q)
			return tb.BytesRead() - before
		})
	})
}

func (s searchBench) batch(b *testing.B, o SearchOptions) {
	truth, err := vecfile.ReadTruth(filepath.Join(*benchData, "truth.ibin"))
	must(b, err)
	s.with(b, o, func(_ *Table, search func([][]float32) Answer) {
		start := time.Now()
		answer := search(s.queries)
		took, found := time.Since(start), 0
		for q, hits := range answer.Hits {
			for _, id := range truth.IDs[q*truth.K:][:benchK] {
				if slices.ContainsFunc(hits, func(h Hit) bool { return h.ID == fmt.Sprint(id) }) {
					found++
				}
			}
		}
		b.ReportMetric(float64(took), "ns/op")
		b.ReportMetric(float64(answer.Shards), "shards")
		b.ReportMetric(float64(found)/float64(benchK*len(s.queries)), "recall")
		if n := min(*benchSingles, len(s.queries)); n > 0 {
			start := time.Now()
			for q := range n {
				search(s.queries[q : q+1])
			}
			alone := time.Since(start).Seconds() / float64(n)
			b.ReportMetric(alone, "s/query-alone")
			b.ReportMetric(alone*float64(len(s.queries))/took.Seconds(), "speed-up")
		}
	})
}
