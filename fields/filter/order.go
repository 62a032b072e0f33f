package filter

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/segivf/segivf/fields"
)

// numberKeySize is the length of a number's key, with its class, when no zeros are trimmed.
const numberKeySize = 11

// Visit calls visit for each value that Eq would test at the path.
func (p Path) Visit(encoded []byte, visit func(fields.Value)) {
	walk(fields.Root(encoded), p.Elements(), 0, func(v fields.Value) bool {
		visit(v)
		return false
	})
}

// Canonical changes the key of a whole float into that of the integer, so that equal values have one key.
func Canonical(key []byte) []byte {
	if len(key) != numberKeySize || key[0] != ClassNumber {
		return key
	}
	key[numberKeySize-1] &^= 1
	return trimZeros(key, 1)
}

// ValueOf returns the bool, number, string or time.Time that has a key. A whole number is an int64 or a uint64, if
// it fits one.
func ValueOf(key []byte) any {
	var body [maxBody]byte
	copy(body[:], key[1:])
	first := binary.BigEndian.Uint64(body[:])
	switch key[0] {
	case ClassBool:
		return len(key) > 1
	case ClassString:
		return string(key[1:])
	case ClassTime:
		return time.Unix(int64(first^1<<63), int64(binary.BigEndian.Uint32(body[8:]))).UTC()
	}
	floor, rest := math.Float64frombits(first&^(1<<63)), binary.BigEndian.Uint16(body[8:])>>1
	if first>>63 == 0 {
		floor = -math.Float64frombits(1<<63 - first)
	}
	switch {
	case floor != math.Trunc(floor) || floor < math.MinInt64 || floor >= 1<<64:
		return floor
	case floor < 1<<63:
		return int64(floor) + int64(rest)
	default:
		return uint64(floor) + uint64(rest)
	}
}

// Onward returns the keys of the numbers, or of the times, that come from start on, and start's own canonical key.
// With no start, it returns those of all numbers and times.
func Onward(start any, descending bool) (spans []Span, key string, err error) {
	if start == nil {
		return []Span{Classes(ClassNumber, ClassNumber), Classes(ClassTime, ClassTime)}, "", nil
	}
	equal, err := Bounds{Gte: start, Lte: start}.span()
	if err != nil || equal.Lo[0] == ClassString {
		return nil, "", errors.New("an order starts from a number or a time")
	}
	span := Classes(equal.Lo[0], equal.Lo[0])
	if descending {
		span.Hi = equal.Hi
	} else {
		span.Lo = equal.Lo
	}
	return []Span{span}, equal.Lo, nil
}
