//go:build !purego

package simd

// Constants that the assembly loads.
//
//nolint:unused // The linter does not read assembly.
var (
	// laneNumbers counts from 0 to 15.
	laneNumbers = [16]uint32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

	// transposed is the order that transposes a 4 by 4 matrix.
	transposed = [16]byte{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}

	// packOrder lists, for each mask of 8 lanes, the lanes that are set.
	packOrder = func() (order [256][8]byte) {
		for mask := range order {
			n := 0
			for lane := range byte(8) {
				if mask>>lane&1 != 0 {
					order[mask][n] = lane
					n++
				}
			}
		}
		return order
	}()

	// laneBits has bit i set in byte i.
	laneBits = [8]byte{1, 2, 4, 8, 16, 32, 64, 128}

	// spreadBytes is the order that repeats each of 8 bytes 8 times.
	spreadBytes = [8]uint64{
		0x0000000000000000, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303,
		0x0404040404040404, 0x0505050505050505, 0x0606060606060606, 0x0707070707070707,
	}

	// strideSigns has, for strides of 1, 2, 4 and 8, -1 in the upper lane of each pair.
	strideSigns = [4][16]float32{
		{1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
		{1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
		{1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
		{1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1},
	}
)
