package lake

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/segivf/segivf/test/s3test"
)

// BenchmarkWarmQuery times queries one at a time, on a searcher that has answered them all before.
func BenchmarkWarmQuery(b *testing.B) {
	s := newSearchBench(b)
	s.with(b, SearchOptions{Column: "emb", RequireIndex: true}, func(tb *Table, search func([][]float32) Answer) {
		search(s.queries)
		b.ResetTimer()
		s.measure(b, func(q [][]float32) int64 {
			before := tb.BytesRead()
			search(q)
			return tb.BytesRead() - before
		})
	})
}

// BenchmarkFirstQuery opens a searcher and runs one query with nothing cached. The table is local, and the store's
// folder is served as a bucket with S3's delay.
func BenchmarkFirstQuery(b *testing.B) {
	const queries = 7
	s := newSearchBench(b)
	files := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(*benchStore))))
	defer files.Close()
	proxy := s3test.NewProxy(b, files.URL, s3test.Latency)
	s3test.Setenv(b, proxy.URL)
	s.config.Store, s.config.CacheBytes = "s3://"+filepath.Base(*benchStore), -1
	start := time.Now()
	for q := range queries {
		s.with(b, SearchOptions{Column: "emb", RequireIndex: true}, func(_ *Table, search func([][]float32) Answer) {
			search(s.queries[q : q+1])
		})
	}
	b.ReportMetric(float64(time.Since(start))/queries, "ns/op")
	// Requests that start within one delay of each other can't have waited for each other.
	var last time.Time
	rounds, requests := 0, proxy.Requests()
	for _, r := range requests {
		if r.Start.Sub(last) >= s3test.Latency {
			rounds, last = rounds+1, r.Start
		}
	}
	b.ReportMetric(float64(rounds)/queries, "round-trips/op")
	b.ReportMetric(float64(len(requests))/queries, "requests/op")
	b.ReportMetric(float64(proxy.BytesSent())/queries/(1<<20), "MiB-read/op")
}
