package reader

import (
	"context"
	"fmt"
	"slices"
)

// groupSize is how many queries of a batch advance together. More of them share more scans, until
// their working memory leaves the cache.
var GroupSize = 256

// appointment is one query's visit to a cell.
type appointment struct {
	search *search
	visit  int
}

// SearchBatch gives each query the hits that Search would, through emit, in no particular order.
// The queries' rounds advance together, and a round reads each cell once for all that want it.
func (r Reader) SearchBatch(ctx context.Context, queries []Query, emit func(query int, hits []Hit) error) error {
	group := make([]*search, min(len(queries), GroupSize))
	for i := range group {
		group[i] = searches.Get().(*search)
		defer group[i].recycle()
	}
	var b batch
	return r.Guard(func() error {
		for first := 0; first < len(queries); first += len(group) {
			running := slices.Clone(group[:min(len(group), len(queries)-first)])
			for i, s := range running {
				if err := s.start(ctx, r, &queries[first+i]); err != nil {
					return fmt.Errorf("query %d: %w", first+i, err)
				}
			}
			if err := b.run(running, func(i int, hits []Hit) error { return emit(first+i, hits) }); err != nil {
				return err
			}
		}
		return nil
	})
}

type batch struct {
	appointments []appointment
	keys         []uint64 // a cell's identity, and then a position in appointments
}

const appointmentBits = 26

// run takes started searches to their end. It sets each to nil as that one finishes.
func (b *batch) run(running []*search, emit func(int, []Hit) error) error {
	for first, left := true, len(running); left > 0; first = false {
		b.appointments, b.keys = b.appointments[:0], b.keys[:0]
		for i, s := range running {
			if s == nil {
				continue
			}
			if !first {
				if err := s.settle(); err != nil {
					return err
				}
			}
			more, err := s.route()
			if err == nil && !more {
				err = s.finish(func(hits []Hit) error { return emit(i, hits) })
				running[i], left = nil, left-1
			}
			if err != nil {
				return err
			}
			for at := s.round; more && at < len(s.visits); at++ {
				v := &s.visits[at]
				cell := uint64(s.parts[v.part].index)<<28 | uint64(v.cell.FirstBlock)
				b.keys = append(b.keys, cell<<appointmentBits|uint64(len(b.appointments)))
				b.appointments = append(b.appointments, appointment{s, at})
			}
		}
		b.scan()
	}
	return nil
}

func (b *batch) scan() {
	slices.Sort(b.keys)
	at := func(i int) appointment { return b.appointments[b.keys[i]&(1<<appointmentBits-1)] }
	for i := range b.keys {
		var next []byte
		if i+1 < len(b.keys) && b.keys[i+1]>>appointmentBits != b.keys[i]>>appointmentBits {
			a := at(i + 1)
			next = a.search.blocksOf(&a.search.visits[a.visit])
		}
		a := at(i)
		a.search.scan(a.visit, next, &a.search.passed)
	}
}
