package simd

// Members sets bit i of dst[b] if a bit set holds rows[b][i]. It holds no row past its end, and is not empty.
func Members(dst []uint16, rows [][BlockSlots]uint32, set []uint64) {
	need(len(rows) >= len(dst) && len(set) > 0)
	if len(dst) == 0 || membersFast(dst, rows, set) {
		return
	}
	for b := range dst {
		var lanes uint64
		for i := BlockSlots - 1; i >= 0; i-- {
			lanes <<= 1
			if row := rows[b][i]; int(row/64) < len(set) {
				lanes |= set[row/64] >> (row % 64) & 1
			}
		}
		dst[b] = uint16(lanes)
	}
}
