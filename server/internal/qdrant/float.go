package qdrant

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// powersOfTen are those that a float64 holds exactly.
var powersOfTen = [...]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
	1e20, 1e21, 1e22,
}

// quickFloat reads the number at the start of text, and returns it with its length. It gives
// what strconv.ParseFloat would, several times faster. It declines, with a length of 0, anything but a number of the
// plain kind that fills vectors.
//
// It divides the digits by a power of ten as float64s, which errs by under two units in the last place. Rounding that
// to a float32 is right unless it lies as near to halfway between two.
func quickFloat(text []byte) (x float32, length int) {
	if len(text) == 0 {
		return 0, 0
	}
	sign := 0
	if text[0] == '-' {
		sign = 1
	}
	digits, point := int64(0), sign+1
	if sign == len(text) || text[sign] != '0' {
		digits, point = readDigits(text, sign, 0)
	}
	end, places := point, 0
	if point+1 < len(text) && text[point] == '.' && text[point+1]-'0' <= 9 {
		digits, end = readDigits(text, point+1, digits)
		places = end - point - 1
	}
	if point == sign || places >= len(powersOfTen) || end < len(text) && text[end] > ',' { // more, as an exponent is
		return 0, 0
	}
	wide := math.Float64bits(float64(digits) / powersOfTen[places])
	const dropped, halfway, margin = 1<<29 - 1, 1 << 28, 4 // of the bits that a float32 lacks
	if wide&dropped-(halfway-margin) <= 2*margin {
		return 0, 0
	}
	return float32(math.Float64frombits(wide | uint64(sign)<<63)), end
}

var shifts = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// readDigits appends to n the digits from text[at] on, while it stays under 1e18, and returns where they end. It takes
// up to eight at a time, since a CPU can't foresee where a loop over single ones will stop.
func readDigits(text []byte, at int, n int64) (int64, int) {
	const ones = 0x0101010101010101
	for at+8 <= len(text) {
		eight := binary.LittleEndian.Uint64(text[at:]) - '0'*ones
		others := (eight | (eight + (0x80-10)*ones)) & (0x80 * ones) // bytes below '0' or above '9'
		count := bits.TrailingZeros64(others) / 8
		if n >= 1e10*shifts[8-count] {
			break
		}
		// Neighbours join into pairs, fours, and then the eight.
		eight <<= 64 - 8*count
		eight = (eight*10 + eight>>8) & 0x00ff00ff00ff00ff
		eight = (eight*100 + eight>>16) & 0x0000ffff0000ffff
		eight = (eight*10000 + eight>>32) & 0xffffffff
		n, at = n*shifts[count]+int64(eight), at+count
		if others != 0 {
			return n, at
		}
	}
	for at < len(text) && text[at]-'0' <= 9 && n < 1e17 {
		n, at = n*10+int64(text[at]-'0'), at+1
	}
	return n, at
}
