package postings

import (
	"context"
	"encoding/binary"
	"sort"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/text"
)

// OpenRemote is Open for data that may lie in an extent. A search then fetches what it reads, so only a Searcher may
// use the index, and only under a hold.
func OpenRemote(ctx context.Context, e *iopath.Extent, path string, data []byte, kind Kind, rows int) (*Index, error) {
	e.Need(ctx, data[max(0, len(data)-trailerSize):])
	x, err := Open(path, data, kind, rows)
	if err == nil {
		x.extent = e
	}
	return x, err
}

// maxGroupBytes bounds a group's entries, with what comes before them.
const maxGroupBytes = binary.MaxVarintLen64 + 1 + groupSize*(2+text.MaxTermBytes+2*binary.MaxVarintLen64+2)

// entriesOf returns bytes that hold a group's entries.
func (x *Index) entriesOf(group int) []byte {
	rest := x.data[min(x.groups[group].offset, uint64(len(x.data))):]
	return rest[:min(len(rest), maxGroupBytes)]
}

// wantGroups asks for the groups in which a look-up will most likely end.
func (x *Index) wantGroups(w *iopath.Wants, term []byte) {
	key := keyOf(term)
	after := sort.Search(len(x.groups), func(i int) bool { return x.groups[i].key > key })
	if after > 0 {
		w.Add(x.extent, x.entriesOf(after-1))
	}
	if after > 1 && x.groups[after-1].key == key {
		w.Add(x.extent, x.entriesOf(after-2))
	}
}

// Fetch fetches what the searcher reads of remote indexes. Over calls it, and so must whoever goes on under another
// hold. It takes up to three rounds: the lengths with the dictionary's index, the terms' groups, and their lists.
func (s *Searcher) Fetch(ctx context.Context) {
	var w iopath.Wants
	each := func(want func(x *Index, term []byte)) {
		for _, p := range s.parts {
			for i := range s.query.terms {
				t := &s.query.terms[i]
				if t.field < len(p.Indexes) && p.Indexes[t.field] != nil && p.Indexes[t.field].extent != nil {
					want(p.Indexes[t.field], s.query.term(t))
				}
			}
		}
		w.Await(ctx)
	}
	remote := false
	for _, p := range s.parts {
		for _, x := range p.Indexes {
			if x != nil && x.extent != nil {
				remote = true
				w.Add(x.extent, bytesOf(x.groups))
				w.Add(x.extent, bytesOf(x.lengths))
			}
		}
	}
	if !remote {
		return
	}
	w.Await(ctx)
	each(func(x *Index, term []byte) { x.wantGroups(&w, term) })
	each(func(x *Index, term []byte) {
		if l, err := x.lookUp(ctx, term); err == nil { // the search itself reports damage
			w.Add(x.extent, x.data[l.start:l.end])
		}
	})
}
