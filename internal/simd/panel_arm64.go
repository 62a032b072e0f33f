//go:build !purego

package simd

//go:noescape
func stripDotsNEON(dst *int32, columns *byte, width int, records []*byte)

//go:noescape
func siftNEON(dst *uint64, products []Products, s *Sieve, scales, biases *float32)

//go:noescape
func byteSquaresNEON(dst []int32, q []int8, records []*byte, f fetch, squares []int32)

func (p *Panel) dotsFast(dst []Products, records []*byte, _ []int32) {
	for lane := 0; lane < p.lanes; lane += stripLanes {
		stripDotsNEON(&dst[0][lane], &p.column(lane)[0], p.width, records)
	}
}

func (s *Sieve) siftFast(dst []uint64, products []Products, scales, biases []float32) {
	siftNEON(&dst[0], products, s, &scales[0], &biases[0])
}

func byteSquaresFast(dots []int32, q []int8, records []*byte, squares []int32) {
	byteSquaresNEON(dots, q, records, fetching(records, len(q)+4), squares)
}
