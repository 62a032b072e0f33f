package bucket_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/test/s3test"
)

const writtenDim = 768

func commitRows(b *testing.B, ix *segivf.Index, next *atomic.Int64, rows int) time.Duration {
	docs := make([]segivf.Doc, rows)
	for i := range docs {
		docs[i] = segivf.Doc{ID: strconv.FormatInt(next.Add(1), 10), Vector: make([]float32, writtenDim)}
		for j := range docs[i].Vector {
			docs[i].Vector[j] = rand.Float32() - 0.5
		}
	}
	start := time.Now()
	if err := ix.Upsert(b.Context(), docs...); err != nil {
		b.Error(err)
	}
	if err := ix.Commit(b.Context()); err != nil {
		b.Error(err)
	}
	return time.Since(start)
}

// writerWithRows returns an index that has a centre and cells, behind the documented delay.
func writerWithRows(b *testing.B, next *atomic.Int64) (segivf.Location, *segivf.Index) {
	at := locate(b, s3test.NewProxy(b, endpoint, s3test.Latency).URL).Join(fmt.Sprint(time.Now().UnixNano()))
	ix, err := at.Open(b.Context(), segivf.Options{Dim: writtenDim})
	ok(b, err)
	b.Cleanup(func() { ok(b, ix.Close()) })
	commitRows(b, ix, next, 5000)
	return at, ix
}

func reportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	for name, share := range map[string]float64{"median-ms": 0.5, "p99-ms": 0.99, "max-ms": 1} {
		b.ReportMetric(times[int(share*float64(len(times)-1))].Seconds()*1000, name)
	}
}

// BenchmarkAcknowledgedWrite has each caller write and commit b.N times.
func BenchmarkAcknowledgedWrite(b *testing.B) {
	for _, c := range []struct{ callers, rows int }{{1, 1}, {1, 100}, {64, 1}} {
		b.Run(fmt.Sprintf("callers=%d/rows=%d", c.callers, c.rows), func(b *testing.B) {
			var next atomic.Int64
			at, ix := writerWithRows(b, &next)
			before, start := hidden.Of(&at).Traffic(), time.Now()
			times := make([]time.Duration, c.callers*b.N)
			var callers sync.WaitGroup
			for own := range slices.Chunk(times, b.N) {
				callers.Go(func() {
					for i := range own {
						own[i] = commitRows(b, ix, &next, c.rows)
					}
				})
			}
			callers.Wait()
			rows, after := float64(len(times)*c.rows), hidden.Of(&at).Traffic()
			b.ReportMetric(rows/time.Since(start).Seconds(), "rows/s")
			b.ReportMetric(float64(after.Puts-before.Puts)/float64(len(times)), "puts/write")
			b.ReportMetric(float64(after.BytesWritten-before.BytesWritten)/rows, "B/row")
			reportTimes(b, times)
		})
	}
}

// BenchmarkWayToAReplica times a write from its start until a reader has it, which either refreshes by itself
// or waits for the write's generation.
func BenchmarkWayToAReplica(b *testing.B) {
	for _, interval := range []time.Duration{250 * time.Millisecond, 0} {
		b.Run(fmt.Sprint("interval=", interval), func(b *testing.B) {
			var next atomic.Int64
			at, ix := writerWithRows(b, &next)
			at.Cache = locate(b, endpoint).Cache
			replica, err := at.Open(b.Context(), segivf.Options{ReadOnly: true, RefreshInterval: interval})
			ok(b, err)
			defer replica.Close()
			times := make([]time.Duration, b.N)
			for i := range times {
				time.Sleep(rand.N(interval + 1))
				start := time.Now()
				commitRows(b, ix, &next, 1)
				for interval > 0 && replica.Generation() < ix.Generation() {
					time.Sleep(time.Millisecond)
				}
				ok(b, replica.WaitFor(b.Context(), ix.Generation()))
				times[i] = time.Since(start)
			}
			reportTimes(b, times)
		})
	}
}
