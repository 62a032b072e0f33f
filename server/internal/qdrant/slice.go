package qdrant

import (
	"encoding/binary"
	"fmt"

	"github.com/dchest/siphash"
	"github.com/google/uuid"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

// slice is one of the equal parts into which a hash divides all ids.
type slice struct {
	Total uint32  `json:"total"`
	Index *uint32 `json:"index"`
}

func (c *compiler) slice(s *slice) segivf.Filter {
	if s.Total == 0 || s.Index == nil {
		return c.fail(invalid("a slice needs an index, and a total of 1 or more"))
	}
	total, index := uint64(s.Total), uint64(*s.Index)
	if index >= total {
		return c.fail(service.Violation("slice.index", "value %d invalid, must be less than the total", index))
	}
	return segivf.MatchID(fmt.Sprintf("qdrant slice %d of %d", index, total), func(id string) bool {
		return sliceHash(service.ID(id))%total == index
	})
}

// sliceHash is the hash that Qdrant's API defines: SipHash-2-4, with a key of zeros, of a number's 8 bytes from the
// lowest or of a UUID's 16.
func sliceHash(id service.ID) uint64 {
	if n, ok := id.Number(); ok {
		return siphash.Hash(0, 0, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), n))
	}
	u, _ := uuid.Parse(id.String())
	return siphash.Hash(0, 0, u[:])
}
