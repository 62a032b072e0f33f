package reader

import (
	"math"
	"slices"

	"github.com/segivf/segivf/internal/simd"
)

// order maps a float to an integer with the same order.
func order(x float32) uint32 {
	bits := math.Float32bits(x)
	return bits ^ (uint32(int32(bits)>>31) | 1<<31)
}

func unorder(key uint32) float32 {
	return math.Float32frombits(key ^ (uint32(int32(^key)>>31) | 1<<31))
}

// below returns the float just below x.
func below(x float32) float32 { return math.Nextafter32(x, lowest) }

// shortScores is the number up to which comparing every pair finds the n-th best sooner than a search does.
const shortScores = 48

// lift raises floor until from n to n+spare scores are above it, or more where scores tie. It
// searches with a counting kernel, which costs far less than partitioning.
func lift(scores []float32, floor float32, n, spare int) (lifted float32, count int) {
	least, high, count := simd.Range(scores, floor)
	if count <= n+spare {
		return floor, count
	}
	if len(scores) <= shortScores {
		last, count := nthOfShort(scores, n)
		return below(last), count
	}
	// The best scores thin out about exponentially, so it interpolates the logarithm of their number.
	low, wanted := below(least), log2(float32(n+spare/2))
	aboveLow, aboveHigh := log2(float32(count)), float32(-1)
	for step := 0; count > n+spare; step++ {
		share := (aboveLow - wanted) / (aboveLow - aboveHigh)
		share = float32(0.8*share) + 0.1
		middle := float32(low*(1-share)) + float32(high*share)
		if step > 10 || !(middle > low && middle < high) { // scores of very different sizes
			from := order(low + 0) // of the two zeros, the later
			middle = unorder(from + (order(high)-from)/2)
			if !(middle > low && middle < high) {
				break
			}
		}
		if above := simd.CountAbove(scores, middle); above >= n {
			low, count, aboveLow = middle, above, log2(float32(above))
		} else {
			high, aboveHigh = middle, log2(float32(above)+0.5)
		}
	}
	return low, count
}

// log2 is a piecewise linear logarithm, read from the bits of a float.
func log2(x float32) float32 { return float32(int32(math.Float32bits(x)-127<<23)) / (1 << 23) }

// nthOfShort returns the n-th best of n to shortScores scores, and how many are at least as good.
func nthOfShort(scores []float32, n int) (last float32, count int) {
	var ranks [shortScores + simd.BlockSlots]uint32
	simd.Ranks(ranks[:], scores)
	var worst uint32 // a rank, and then a position
	for i, rank := range ranks[:len(scores)] {
		within := uint32(int32(rank-uint32(n)) >> 31)
		worst = max(worst, (rank<<8|uint32(i))&within)
		count += int(within & 1)
	}
	return scores[worst&0xff], count
}

// nth returns the n-th best score, or lowest if there are fewer.
func nth(scores []float32, n int) float32 {
	if n <= len(scores) && len(scores) <= shortScores {
		last, _ := nthOfShort(scores, n)
		return last + 0
	}
	floor, count := lift(scores, lowest, n, 0)
	if count < n {
		return lowest
	}
	least, _, _ := simd.Range(scores, floor)
	return least
}

// pick returns the positions of about the n best scores above floor, in place of picks.
func pick(picks []uint32, scores []float32, floor float32, n, spare int) []uint32 {
	floor, count := lift(scores, floor, n, spare)
	picks = resize(picks, count+simd.BlockSlots)
	return picks[:simd.Above(picks, scores, floor)]
}

// pick returns positions that are valid until the next pick.
func (s *search) pick(scores []float32, floor float32, n, spare int) []uint32 {
	s.picks = pick(s.picks, scores, floor, n, spare)
	return s.picks
}

// fewScores is the number up to which counting the better scores for each one beats sorting.
const fewScores = 256

// ranking returns the positions of the scores, best first, each in the low half of a key. No score is NaN.
func ranking(keys []uint64, scores []float32) []uint64 {
	keys = resize(keys, len(scores))
	if len(scores) > fewScores {
		for i, score := range scores {
			keys[i] = uint64(^order(score))<<32 | uint64(i)
		}
		slices.Sort(keys)
		return keys
	}
	var (
		ranks [fewScores + simd.BlockSlots]uint32
		ties  [fewScores]uint8
	)
	simd.Ranks(ranks[:], scores)
	for i, better := range ranks[:len(scores)] {
		keys[better+uint32(ties[better])] = uint64(i)
		ties[better]++
	}
	return keys
}
