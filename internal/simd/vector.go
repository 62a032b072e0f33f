package simd

import "math"

// lanes is the number of partial sums in every float reduction.
const lanes = 32

// fold adds the partial sums by halves.
func fold(sums *[lanes]float32) float32 {
	for half := lanes / 2; half > 0; half /= 2 {
		for i := range half {
			sums[i] += sums[i+half]
		}
	}
	return sums[0]
}

// Peak returns the largest magnitude in v, of any length. It is NaN or +Inf if v holds one.
func Peak(v []float32) float32 {
	switch setFor(len(v)) {
	case AVX512:
		return peakAVX512(v)
	case AVX2:
		return peakAVX2(v)
	case NEON:
		return peakNEON(v)
	default:
		return peakPlain(v)
	}
}

func peakPlain(v []float32) float32 {
	var peak uint32
	for _, x := range v {
		peak = max(peak, math.Float32bits(x)&^(1<<31))
	}
	return math.Float32frombits(peak)
}

// Dot returns a·b. The length is a multiple of 16.
func Dot(a, b []float32) float32 {
	need(len(a)%16 == 0 && len(b) >= len(a))
	switch active {
	case AVX512:
		return dotAVX512(a, b)
	case AVX2:
		return dotAVX2(a, b)
	case NEON:
		return dotNEON(a, b)
	default:
		return dotPlain(a, b)
	}
}

func dotPlain(a, b []float32) float32 {
	var sums [lanes]float32
	for i, x := range a {
		sums[i%lanes] += float32(x * b[i])
	}
	return fold(&sums)
}

// Affine sets dst = src*mul - sub. The length is a multiple of 16, and dst may be src.
func Affine(dst, src []float32, mul float32, sub []float32) {
	need(len(dst)%16 == 0 && len(src) >= len(dst) && len(sub) >= len(dst))
	switch active {
	case AVX512:
		affineAVX512(dst, src, mul, sub)
	case AVX2:
		affineAVX2(dst, src, mul, sub)
	case NEON:
		affineNEON(dst, src, mul, sub)
	default:
		affinePlain(dst, src, mul, sub)
	}
}

func affinePlain(dst, src []float32, mul float32, sub []float32) {
	for i := range dst {
		dst[i] = float32(src[i]*mul) - sub[i]
	}
}

// Permute sets dst[i] = src[from[i]] * mul[i]. The length is a multiple of 16, and the
// caller vouches that from stays inside src.
func Permute(dst, src []float32, from []int32, mul []float32) {
	need(len(dst)%16 == 0 && len(from) >= len(dst) && len(mul) >= len(dst))
	switch active {
	case AVX512, AVX2:
		permuteAVX2(dst, src, from, mul)
	case NEON:
		permuteNEON(dst, src, from, mul)
	default:
		permutePlain(dst, src, from, mul)
	}
}

func permutePlain(dst, src []float32, from []int32, mul []float32) {
	for i := range dst {
		dst[i] = src[from[i]] * mul[i]
	}
}

// Hadamard applies the unnormalised Walsh-Hadamard transform. The length is a power of two.
func Hadamard(v []float32) {
	need(len(v)&(len(v)-1) == 0)
	switch {
	case active == AVX512 && len(v) >= 16:
		hadamardAVX512(v)
	case (active == AVX512 || active == AVX2) && len(v) >= 8:
		hadamardAVX2(v)
	case active == NEON && len(v) >= 4:
		hadamardNEON(v)
	default:
		hadamardPlain(v)
	}
}

func hadamardPlain(v []float32) {
	for stride := 1; stride < len(v); stride *= 2 {
		for at := 0; at < len(v); at += 2 * stride {
			for i := at; i < at+stride; i++ {
				v[i], v[i+stride] = v[i]+v[i+stride], v[i]-v[i+stride]
			}
		}
	}
}

// Quantise sets dst to v*mul, rounded to even, and returns the sum of the results and of
// their squares. The length is a multiple of 16, and every product rounds into ±127.
func Quantise(dst []int8, v []float32, mul float32) (sum, squares int32) {
	need(len(v)%16 == 0 && len(dst) >= len(v))
	switch active {
	case AVX512:
		return quantiseAVX512(dst, v, mul)
	case AVX2:
		return quantiseAVX2(dst, v, mul)
	case NEON:
		return quantiseNEON(dst, v, mul)
	default:
		return quantisePlain(dst, v, mul)
	}
}

func quantisePlain(dst []int8, v []float32, mul float32) (sum, squares int32) {
	for i, x := range v {
		q := int32(math.RoundToEven(float64(x * mul)))
		dst[i] = int8(q)
		sum += q
		squares += q * q
	}
	return sum, squares
}

// Bits sets bit i%8 of dst[i/8] to whether v[i] > cut, and returns the sum of those v[i].
// The length is a multiple of 16.
func Bits(dst []byte, v []float32, cut float32) float32 {
	need(len(v)%16 == 0 && len(dst) >= len(v)/8)
	switch active {
	case AVX512:
		return bitsAVX512(dst, v, cut)
	case AVX2:
		return bitsAVX2(dst, v, cut)
	case NEON:
		return bitsNEON(dst, v, cut)
	default:
		return bitsPlain(dst, v, cut)
	}
}

func bitsPlain(dst []byte, v []float32, cut float32) float32 {
	var sums [lanes]float32
	clear(dst[:len(v)/8])
	for i, x := range v {
		if x > cut {
			dst[i/8] |= 1 << (i % 8)
			sums[i%lanes] += x
		}
	}
	return fold(&sums)
}
