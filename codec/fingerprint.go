package codec

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/simd"
)

// A Fingerprint is a hash that a row shares with a query for its own vector, and hardly ever with another.
type Fingerprint uint64

// Fingerprint returns that of a fine record. It holds for the vector that was encoded, and for the one that
// Decode gives.
func (c *Codec) Fingerprint(record []byte) Fingerprint {
	if c.floats {
		return Fingerprint(xxhash.Sum64(record[:4*c.Dim]))
	}
	return Fingerprint(xxhash.Sum64(record[:c.Width]))
}

// Fingerprint returns the one that the query's record would have, except under dot. v is what Prepare was given.
func (q *Query) Fingerprint(v []float32) Fingerprint {
	c, spare := q.codec, q.scratch.spare
	switch {
	case c.halves:
		roundToHalves(spare, v)
		return c.Fingerprint(bytesOf(spare))
	case c.floats:
		return c.Fingerprint(bytesOf(v))
	case c.leveled:
		roundToLevels(bytesOf(spare), q.Bytes[:c.Width])
		return c.Fingerprint(bytesOf(spare))
	}
	return c.Fingerprint(bytesOf(q.Bytes))
}

func bytesOf[T int8 | float32](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&v[0])), len(v)*int(unsafe.Sizeof(v[0])))
}

// SlotFingerprint returns a weaker one, for the coarse code in one lane of a block. It hashes the bias and the
// first 32 bits of the first plane, and holds only for the vector that was encoded.
func SlotFingerprint(block []byte, lane int) Fingerprint {
	var bits uint32
	for i := range 4 {
		bits |= uint32(block[simd.BlockSlots*i+lane]) << (8 * i)
	}
	return codeFingerprint(binary.LittleEndian.Uint32(block[len(block)-64+4*lane:]), bits)
}

// SlotFingerprint returns the one that the query's coarse code would have.
func (q *Query) SlotFingerprint() Fingerprint {
	c := q.codec
	var cut float32
	if c.Coarse != RaBitQ {
		cut = -c.levelCut(q.Length)
	}
	var plane [8]byte
	simd.Bits(plane[:], q.scratch.rotated[:64], cut)
	bits := binary.LittleEndian.Uint32(plane[:]) & (1<<min(c.Dim, 32) - 1)
	return codeFingerprint(math.Float32bits(-q.shift), bits)
}

func codeFingerprint(bias, bits uint32) Fingerprint {
	var key [8]byte
	binary.LittleEndian.PutUint64(key[:], uint64(bias)<<32|uint64(bits))
	return Fingerprint(xxhash.Sum64(key[:]))
}
