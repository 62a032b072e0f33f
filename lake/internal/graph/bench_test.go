package graph

import (
	"flag"
	"runtime"
	"testing"
	"time"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/vecfile"
)

var benchBase = flag.String("base", "", "a `file` of vectors")

// BenchmarkInsert times how one thread encodes and inserts the last twentieth of a file's vectors, under cosine.
func BenchmarkInsert(b *testing.B) {
	if *benchBase == "" {
		b.Skip("make bench-lake PARTS=graph gives it a file")
	}
	set, err := vecfile.Load([]string{*benchBase}, vecfile.Options{})
	must(b, err)
	vectors := make([][]float32, set.Len())
	for i := range vectors {
		vectors[i] = set.Vector(i)
	}
	f, old := newFixture(b, specOf(codec.Cosine, len(vectors[0])), vectors), len(vectors)-len(vectors)/20
	builder := NewBuilder(f.codec, len(vectors))
	insert := func(vectors [][]float32) {
		must(b, builder.Add(b.Context(), f.encode(vectors)))
		must(b, builder.Link(b.Context()))
	}
	insert(vectors[:old])
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	start := time.Now()
	insert(vectors[old:])
	b.ReportMetric(float64(time.Since(start))/float64(len(vectors)-old), "ns/op")
}
