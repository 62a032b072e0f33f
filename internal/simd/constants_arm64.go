//go:build !purego

package simd

// Constants that the assembly loads.
//
//nolint:unused // The linter does not read assembly.
var (
	// laneNumbers counts from 0 to 3.
	laneNumbers = [4]uint32{0, 1, 2, 3}

	// strideSigns has, for strides of 1 and 2, -1 in the upper lane of each pair.
	strideSigns = [2][4]float32{{1, -1, 1, -1}, {1, 1, -1, -1}}

	// lastBytes, read from byte n, is a mask of the last n of 16 bytes.
	lastBytes = [4]int64{0, 0, -1, -1}

	// packOrder lists, for each mask of 4 lanes, the bytes of the lanes that are set.
	packOrder = func() (order [16][16]byte) {
		for mask := range order {
			n := 0
			for b := range byte(16) {
				if mask>>(b/4)&1 != 0 {
					order[mask][n] = b
					n++
				}
			}
		}
		return order
	}()
)
