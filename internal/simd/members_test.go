package simd

import (
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"
)

func TestMembers(t *testing.T) {
	const words = 3
	region := guarded(t, 1)
	set := unsafe.Slice((*uint64)(unsafe.Pointer(&region[len(region)-8*words])), words)
	onEverySet(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		clear(set)
		holds := map[uint32]bool{}
		for range 100 {
			row := random.Uint32N(64 * words)
			set[row/64], holds[row] = set[row/64]|1<<(row%64), true
		}
		rows, want, got := make([][BlockSlots]uint32, 50), make([]uint16, 50), make([]uint16, 50)
		for b := range rows {
			for i := range BlockSlots - b%2 {
				if rows[b][i] = random.Uint32N(64*words + 40); holds[rows[b][i]] {
					want[b] |= 1 << i
				}
			}
			if b%2 == 1 {
				rows[b][BlockSlots-1] = math.MaxUint32
			}
		}
		Members(got, rows, set)
		wantValues(t, "Members", got, want...)
	})
}

func BenchmarkMembers(b *testing.B) {
	rows, dst, set := make([][BlockSlots]uint32, 100), make([]uint16, 100), make([]uint64, 5000)
	for i := range BlockSlots * len(rows) {
		rows[i/BlockSlots][i%BlockSlots] = uint32(i * 7919 % (64 * len(set)))
	}
	benchSets(b, "100 blocks", func(b *testing.B) {
		for b.Loop() {
			Members(dst, rows, set)
		}
	})
}
