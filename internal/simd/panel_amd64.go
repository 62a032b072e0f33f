//go:build !purego

package simd

//go:noescape
func panelDotsAVX512(dst *int32, columns *byte, width int, records []*byte, sums *int32)

//go:noescape
func stripDotsAVX512(dst *int32, columns *byte, width int, records []*byte, sums *int32)

//go:noescape
func stripDotsAVX2(dst *int32, columns *byte, width int, records []*byte)

//go:noescape
func narrowStripDotsAVX2(dst *int32, columns *byte, width int, records []*byte, sums *int32)

//go:noescape
func siftAVX512(dst *uint64, products []Products, s *Sieve, scales, biases *float32)

//go:noescape
func siftAVX2(dst *uint64, products []Products, s *Sieve, scales, biases *float32)

//go:noescape
func byteSquaresAVX512(dst []int32, q []int8, records []*byte, f fetch, squares []int32)

//go:noescape
func byteSquaresAVX2(dst []int32, q []int8, records []*byte, f fetch, squares []int32)

func (p *Panel) dotsFast(dst []Products, records []*byte, sums []int32) {
	if active == AVX512 && p.lanes > PanelLanes-stripLanes {
		panelDotsAVX512(&dst[0][0], &p.columns[0], p.width, records, &sums[0])
		return
	}
	for lane := 0; lane < p.lanes; lane += stripLanes {
		switch {
		case active == AVX512:
			stripDotsAVX512(&dst[0][lane], &p.column(lane)[0], p.width, records, &sums[0])
		case p.raised == narrowPeak:
			narrowStripDotsAVX2(&dst[0][lane], &p.column(lane)[0], p.width, records, &sums[0])
		default:
			stripDotsAVX2(&dst[0][lane], &p.column(lane)[0], p.width, records)
		}
	}
}

func (s *Sieve) siftFast(dst []uint64, products []Products, scales, biases []float32) {
	if active == AVX512 {
		siftAVX512(&dst[0], products, s, &scales[0], &biases[0])
	} else {
		siftAVX2(&dst[0], products, s, &scales[0], &biases[0])
	}
}

func byteSquaresFast(dots []int32, q []int8, records []*byte, squares []int32) {
	if active == AVX512 {
		byteSquaresAVX512(dots, q, records, fetching(records, len(q)+4), squares)
	} else {
		byteSquaresAVX2(dots, q, records, fetching(records, len(q)+4), squares)
	}
}
