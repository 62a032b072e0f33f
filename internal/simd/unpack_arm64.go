//go:build !purego

package simd

//go:noescape
func widenHalvesNEON(dst []byte, q, records []*byte, f fetch)

//go:noescape
func widenBytesNEON(dst []byte, q, records []*byte, f fetch)

//go:noescape
func widenLevelsNEON(dst []byte, q, records []*byte, f fetch, levels *Levels, groups, stride int)

func widenHalvesFast(dst []byte, records []*byte, n int) {
	widenHalvesNEON(dst, nil, records, fetching(records, 2*n))
}

func widenBytesFast(dst []byte, records []*byte, n int) {
	widenBytesNEON(dst, nil, records, fetching(records, n))
}

func widenLevelsFast(dst []byte, signs, records []*byte, levels *Levels, groups, stride int) {
	widenLevelsNEON(dst, signs, records, fetching(records, LevelBytes*groups+4), levels, groups, stride)
}
