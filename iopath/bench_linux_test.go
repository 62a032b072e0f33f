package iopath

import (
	"context"
	"testing"
	"time"
	"unsafe"
)

var sink byte

func touch(size int) func(int, []*byte) {
	return func(_ int, records []*byte) {
		for _, record := range records {
			for b, at := unsafe.Slice(record, size), 0; at < size; at += 64 {
				sink += b[at]
			}
		}
	}
}

// BenchmarkShortlist reads 300 scattered records of 320 bytes by each path in
// turn, so that all paths meet the same noise. Cold evicts the fine section
// before every read, outside the timing.
func BenchmarkShortlist(b *testing.B) {
	needRing(b)
	needDisk(b)
	const records, size = 300, 320
	c := newColumn(b, 300_000, 300_000*size)
	for _, state := range []string{"warm", "cold"} {
		b.Run(state, func(b *testing.B) {
			if state == "cold" {
				c.mustEvict(b)
			}
			noRing := newMachine(unlimited)
			noRing.rings.open = func() (*ring, error) { return nil, errRefused }
			paths := []struct {
				name  string
				reads *Reads
				tier  *Tier
				spent time.Duration
			}{
				{name: "mmap", reads: NewReads(Config{Path: Mapped})},
				{name: "uring", reads: NewReads(Config{Path: Ring})},
				{name: "prefetch", reads: noRing.newReads(Config{Path: Ring})},
				{name: "auto", reads: NewReads(Config{})},
			}
			for i := range paths {
				b.Cleanup(paths[i].reads.Close)
				paths[i].tier = c.addTo(b, paths[i].reads).tier
			}
			var batch Batch
			seed := uint64(0)
			for b.Loop() {
				for i := range paths {
					p := &paths[i]
					seed++
					c.tier = p.tier
					s := pick(seed, records, size, c)
					if state == "cold" {
						c.mustEvict(b)
					}
					start := time.Now()
					check(b, p.reads.Fetch(context.Background(), &batch, s.tiers, s.records, size, touch(size)))
					p.spent += time.Since(start)
				}
			}
			b.ReportMetric(0, "ns/op")
			for _, p := range paths {
				b.ReportMetric(p.spent.Seconds()*1e6/float64(b.N), p.name+"-µs")
			}
			b.ReportMetric(float64(paths[0].spent)/float64(paths[1].spent), "mmap/uring")
		})
	}
}
