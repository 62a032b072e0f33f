package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/segivf/segivf/internal/simd"
)

const cacheLine = 64

// Memory is what one core gets from a working set of some size.
type Memory struct {
	Bytes       int     `json:"bytes"`
	GBPerSecond float64 `json:"gb_per_second"` // read in order
	LatencyNS   float64 `json:"latency_ns"`    // of a read whose address comes from the one before
	RandomNS    float64 `json:"random_ns"`     // for each of many random reads that don't wait for one another
}

// Arithmetic is what one core's kernels do in a nanosecond, on data that is in its nearest cache.
type Arithmetic struct {
	ScannedBits float64 `json:"scanned_bits_per_ns"` // of codes, by byte shuffles
	Products    float64 `json:"products_per_ns"`     // of two bytes, summed
}

// leastNS returns the nanoseconds of the fastest call of do, of as many as fit in the span, and two at least.
func leastNS(span time.Duration, do func()) float64 {
	least := time.Duration(math.MaxInt64)
	for calls, first := 0, time.Now(); calls < 2 || time.Since(first) < span; calls++ {
		start := time.Now()
		do()
		least = min(least, time.Since(start))
	}
	return float64(max(least, 1)) // a coarse clock may not have moved
}

// measureMemory times a working set of each size.
func (r Runner) measureMemory(ctx context.Context, sizes []int) ([]Memory, error) {
	const reads = 1 << 15
	var memory []Memory
	span := r.Timing / time.Duration(6*len(sizes))
	for i, size := range sizes {
		r.progress("Timing memory", i, len(sizes))
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		data, lines := make([]byte, size), size/cacheLine
		useHugePages(data)
		for i := range lines {
			data[i*cacheLine] = 1 // pages that were never written would all be one page of zeros
		}
		var at, sum, state uint32
		m := Memory{Bytes: size}
		m.GBPerSecond = float64(size) / leastNS(span, func() { sum += uint32(bytes.IndexByte(data, 2)) })
		// Each line now names the next of one cycle through them all.
		order := rand.New(rand.NewPCG(1, 1)).Perm(lines)
		for i, line := range order {
			binary.LittleEndian.PutUint32(data[line*cacheLine:], uint32(order[(i+1)%lines]))
		}
		m.LatencyNS = leastNS(span, func() { at = follow(data, at, reads) }) / reads
		m.RandomNS = leastNS(span, func() {
			read, last := scatter(data, state, reads)
			sum, state = sum+read, last
		}) / reads
		runtime.KeepAlive(at + sum)
		memory = append(memory, m)
	}
	return memory, nil
}

// follow goes so many steps round the cycle of lines.
func follow(data []byte, line uint32, steps int) uint32 {
	for range steps {
		line = binary.LittleEndian.Uint32(data[int(line)*cacheLine:])
	}
	return line
}

// scatter sums a byte from each of so many lines, which a linear congruential generator picks.
func scatter(data []byte, state uint32, reads int) (sum, last uint32) {
	lines := uint64(len(data) / cacheLine)
	for range reads {
		state = state*1664525 + 1013904223
		sum += uint32(data[uint64(state)*lines>>32*cacheLine])
	}
	return sum, state
}

// measureArithmetic times the kernels on 24 KiB of codes and records of about dim dimensions.
func (r Runner) measureArithmetic(dim int) Arithmetic {
	const repeats, room = 64, 24 << 10
	dim = (dim + 63) / 64 * 64
	groups := dim / simd.GroupBits
	blockBytes := groups*cacheLine + simd.TermBytes
	blocks, data := max(room/blockBytes, 1), make([]byte, max(room, blockBytes, dim))
	run := simd.Run{Tables: make([]byte, groups*simd.TableBytes), Blocks: data[:blocks*blockBytes], Cutoff: 1}
	pool := simd.Pool{Scores: make([]float32, blocks*simd.BlockSlots)}
	scan := leastNS(r.Timing/20, func() {
		for range repeats {
			simd.Scan(&run, &pool)
		}
	})

	var records []*byte
	for range repeats {
		for at := 0; at+dim <= len(data); at += dim {
			records = append(records, &data[at])
		}
	}
	dots, query := make([]int32, len(records)), make([]int8, dim)
	multiply := leastNS(r.Timing/20, func() { simd.ByteDots(dots, query, records) })
	return Arithmetic{float64(repeats*blocks*simd.BlockSlots*dim) / scan, float64(len(records)*dim) / multiply}
}
