//go:build !purego

package simd

//go:noescape
func widenHalvesAVX2(dst []byte, q, records []*byte, f fetch)

//go:noescape
func widenBytesAVX2(dst []byte, q, records []*byte, f fetch)

//go:noescape
func widenLevelsAVX2(dst []byte, q, records []*byte, f fetch, levels *Levels, groups, stride int)

//go:noescape
func widenLevelsAVX512(dst []byte, q, records []*byte, f fetch, levels *Levels, groups, stride int)

// Every processor with AVX2 and FMA has F16C.
func widenHalvesFast(dst []byte, records []*byte, n int) {
	widenHalvesAVX2(dst, nil, records, fetching(records, 2*n))
}

func widenBytesFast(dst []byte, records []*byte, n int) {
	widenBytesAVX2(dst, nil, records, fetching(records, n))
}

func widenLevelsFast(dst []byte, signs, records []*byte, levels *Levels, groups, stride int) {
	f := fetching(records, LevelBytes*groups+4)
	if active == AVX512 && groups > 1 {
		widenLevelsAVX512(dst, signs, records, f, levels, groups, stride)
	} else {
		widenLevelsAVX2(dst, signs, records, f, levels, groups, stride)
	}
}

// Constants that the assembly loads.
//
//nolint:unused // The linter does not read assembly.
var (
	// nibbleShifts brings the low halves of bytes to one 128-bit lane, and the high halves to the next.
	nibbleShifts = [8]uint64{0, 0, 4, 4, 0, 0, 4, 4}
	// evenWords picks the first 64 bits of each 128-bit lane of two registers.
	evenWords = [8]uint64{0, 2, 4, 6, 8, 10, 12, 14}
	// spreadFirsts repeats the first of each 8 bytes 8 times.
	spreadFirsts = [2]uint64{0, 0x0808080808080808}
)
