package points

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segment"
)

// version is one snapshot as a collection. Its parts are the members of a set, whose vectors it finds in the table.
type version struct {
	Snapshot
	*layout
	parts []*part
	dead  []bitset.Set // of each part
	// live has the snapshot's files, and homes those of them that a part has, by their paths.
	live  map[string]generation.Covered
	homes map[string]home
	// hidden counts the live rows that are no points, since a later row has the same id.
	hidden int
	state  segment.State

	users  atomic.Int64
	masks  masks
	log    *slog.Logger
	warned sync.Once
}

// home is one of the files of one of a version's parts.
type home struct{ part, file int }

// newVersion takes over the snapshot, and reads the files that the last version lacks.
// The caller releases the set.
func newVersion(ctx context.Context, s Snapshot, o Options, last *version) (*segment.Set, error) {
	v := &version{Snapshot: s, live: map[string]generation.Covered{}, homes: map[string]home{}, log: o.Log}
	v.users.Store(1)
	defer v.Release()
	for _, f := range s.Files() {
		v.live[f.Path] = f
	}
	var err error
	v.layout, err = layoutOf(ctx, s, o, last.layout)
	if err != nil {
		return nil, err
	}
	for _, p := range last.parts {
		if dead, serves := p.deadIn(v.live); serves && v.layout == last.layout {
			p.Retain()
			v.add(p, dead)
		}
	}
	if err := v.readOtherFiles(ctx); err != nil {
		return nil, err
	}
	v.hideRepeats()

	v.state = segment.State{Schema: v.schema(), Outside: v, Generation: last.state.Generation + 1}
	for i, p := range v.parts {
		var dead []uint32
		for row := range v.dead[i].All() {
			dead = append(dead, uint32(row))
		}
		member := segment.Member{Segment: p.Segment, Deletes: segment.Deletes{}.With(dead...)}
		v.state.Members = append(v.state.Members, member)
	}
	v.state.Checkpoint, err = v.settings(o)
	if err != nil {
		return nil, err
	}
	return segment.NewSet(v.state), nil
}

// add takes over a reference on a part.
func (v *version) add(p *part, dead bitset.Set) {
	for i, f := range p.files {
		v.homes[f.Path] = home{len(v.parts), i}
	}
	v.parts, v.dead = append(v.parts, p), append(v.dead, dead)
}

// readOtherFiles makes parts of the files that none has.
func (v *version) readOtherFiles(ctx context.Context) error {
	files, loads, total, err := v.homeless(ctx)
	if err != nil {
		return err
	}
	// The newest parts are read again with them, as long as they are no larger. That keeps small parts few.
	kept := len(v.parts)
	for ; kept > 0 && !v.parts[kept-1].load.full() && v.parts[kept-1].load.rows <= total.rows; kept-- {
		total = total.with(v.parts[kept-1].load)
		v.parts[kept-1].Release()
	}
	if kept < len(v.parts) {
		maps.DeleteFunc(v.homes, func(_ string, h home) bool { return h.part >= kept })
		v.parts, v.dead = v.parts[:kept], v.dead[:kept]
		return v.readOtherFiles(ctx)
	}
	for len(files) > 0 {
		n, size := 0, load{}
		for ; n < len(files) && !size.full(); n++ {
			size = size.with(loads[n])
		}
		p, err := v.newPart(ctx, v.Snapshot, files[:n], v.parts)
		if err != nil {
			return err
		}
		if p != nil {
			p.load = size
			v.add(p, make(bitset.Set, bitset.Words(p.Rows())))
		}
		files, loads = files[n:], loads[n:]
	}
	return nil
}

// homeless returns the files that no part has, oldest first, with their sizes.
func (v *version) homeless(ctx context.Context) (files []generation.Covered, loads []load, total load, err error) {
	for path, f := range v.live {
		if _, ok := v.homes[path]; !ok {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b generation.Covered) int {
		return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), strings.Compare(a.Path, b.Path))
	})
	loads = make([]load, len(files))
	err = storage.Each(ctx, files, func(i int, f generation.Covered) error {
		data, err := v.Open(ctx, f.File)
		if err == nil {
			loads[i] = load{data.Rows() - f.Deleted.Len(), f.Size}
		}
		return err
	})
	for _, l := range loads {
		total = total.with(l)
	}
	return files, loads, total, err
}

// hideRepeats leaves each id live in only one part, as a set needs.
func (v *version) hideRepeats() {
	for i, p := range v.parts {
		v.hidden += p.hidden
		for _, row := range p.repeats {
			id := string(p.ID(int(row)))
			for j := 0; j < i && !v.dead[i].Has(int(row)); j++ {
				q := v.parts[j]
				other, found := q.Find(id)
				if !found || v.dead[j].Has(other) {
					continue
				}
				v.hidden++
				if compareAges(p, p.places[row], q, q.places[other]) > 0 {
					v.dead[j].Add(other)
				} else {
					v.dead[i].Add(int(row))
				}
			}
		}
	}
}

// settings returns those of the collection, as docs/formats/server.md has them.
func (v *version) settings(o Options) ([]byte, error) {
	return json.Marshal(struct {
		Format   int            `json:"segivf_collection"`
		Target   map[string]any `json:"target"`
		Metadata map[string]any `json:"metadata"`
	}{1, map[string]any{"recall": o.Recall}, map[string]any{
		"table": v.Plan().Table, "snapshot": v.ID, "index_snapshot": v.IndexSnapshot,
	}})
}

// Retain implements segment.Outside.
func (v *version) Retain() { v.users.Add(1) }

// Release implements segment.Outside.
func (v *version) Release() {
	if v.users.Add(-1) > 0 {
		return
	}
	for _, p := range v.parts {
		p.Release()
	}
	v.Done()
}
