package segment

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/iopath"
)

// aliases finds rows by the UUIDs that stand for their ids. An entry has the first 32 bits of one, and then its row.
type aliases []uint64

func aliasKey(digest [16]byte) uint64 { return uint64(binary.BigEndian.Uint32(digest[:])) << 32 }

// aliasTable reads every id the first time that it is called. Call it under Guard.
func (s *Segment) aliasTable(padded bool) aliases {
	if table := s.aliases.Load(); table != nil {
		return *table
	}
	var table aliases
	var w iopath.Wants
	w.Add(s.extent, s.ids.data)
	w.Add(s.extent, bytesOf(s.ids.ends))
	w.Await(context.Background())
	for row := range s.Rows() {
		if id := s.ID(row); pointid.NeedsAlias(string(id), padded) {
			table = append(table, aliasKey(pointid.Digest(id))|uint64(row))
		}
	}
	slices.Sort(table)
	s.aliases.Store(&table)
	return table
}

// HasAliases reports whether any row's id, deleted or not, needs an alias. padded is as for pointid.NeedsAlias, and
// is always the same for one index. Call it under Guard.
func (s *State) HasAliases(padded bool) bool {
	return slices.ContainsFunc(s.Members, func(m Member) bool { return len(m.aliasTable(padded)) > 0 })
}

// Unalias returns the id of a row, deleted or not, that has an alias. Call it under Guard.
func (s *State) Unalias(digest [16]byte, padded bool) (id string, ok bool) {
	key := aliasKey(digest)
	for _, m := range s.Members {
		table := m.aliasTable(padded)
		for at, _ := slices.BinarySearch(table, key); at < len(table) && table[at]>>32 == key>>32; at++ {
			if id := m.ID(int(uint32(table[at]))); pointid.Digest(id) == digest {
				return string(id), true
			}
		}
	}
	return "", false
}
