package codec

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/errs"
)

// Limits on one row's value, and on a query.
const (
	MaxSparse      = 1 << 16 // indices of a sparse vector
	MaxMultivector = 1 << 13 // vectors of a multivector
	// MaxSparseValue keeps a score, which sums products of two values and an IDF, within float32.
	MaxSparseValue = 1e15
)

// Sparse is a vector that lists only some of its values. The others are zero.
type Sparse struct {
	Indices []uint32  `json:"indices"` // distinct, in any order
	Values  []float32 `json:"values"`  // one for each index
}

// SparseRecord is an encoded sparse vector: for each index, in ascending order, the index and its value.
type SparseRecord []byte

const sparseEntry = 8

// Encode checks the vector, and returns its record.
func (v Sparse) Encode() (SparseRecord, error) {
	if len(v.Indices) != len(v.Values) {
		return nil, errs.Invalid("the sparse vector has %d indices and %d values", len(v.Indices), len(v.Values))
	}
	if len(v.Indices) > MaxSparse {
		return nil, errs.Invalid("the sparse vector has %d values, and the limit is %d", len(v.Indices), MaxSparse)
	}
	entries := make([]uint64, len(v.Indices))
	for i, x := range v.Values {
		if !(x >= -MaxSparseValue && x <= MaxSparseValue) {
			return nil, errs.Invalid("the sparse vector has %v at index %d, and the limit is ±%g",
				x, v.Indices[i], MaxSparseValue)
		}
		entries[i] = uint64(v.Indices[i])<<32 | uint64(math.Float32bits(x))
	}
	slices.Sort(entries)
	record := make([]byte, 0, sparseEntry*len(entries))
	for i, entry := range entries {
		if i > 0 && entry>>32 == entries[i-1]>>32 {
			return nil, errs.Invalid("the sparse vector has the index %d twice", entry>>32)
		}
		record = binary.LittleEndian.AppendUint32(record, uint32(entry>>32))
		record = binary.LittleEndian.AppendUint32(record, uint32(entry))
	}
	return record, nil
}

// AppendTo appends the record's indices and values to v.
func (r SparseRecord) AppendTo(v Sparse) Sparse {
	n := len(r) / sparseEntry
	v.Indices, v.Values = slices.Grow(v.Indices, n), slices.Grow(v.Values, n)
	for ; len(r) >= sparseEntry; r = r[sparseEntry:] {
		v.Indices, v.Values = append(v.Indices, binary.LittleEndian.Uint32(r)), append(v.Values, floatAt(r[4:]))
	}
	return v
}
