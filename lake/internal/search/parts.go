package search

// How a scheduler shares out a search. Each shard is a part, and so is each group of files to scan. A batch is probed
// in two rounds, and Route says which of its queries each part takes in each.

import (
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/generation"
)

// Region marks a part that is one shard of a layer. It lacks the layer's files, which are many and the same for all
// those parts: Join adds them.
type Region struct {
	// Unmasked is the layer's, as generation.Generation.Unmasked gives it.
	Unmasked int64 `json:"unmasked"`
}

// Routes is what Route needs of a plan.
type Routes struct {
	// Index has the shards, which are the first parts, and no files.
	Index *generation.Generation `json:"index"`
	Parts int                    `json:"parts"`
}

// Split returns plans that between them probe what p does: one for each shard, and at most scans for the files to
// scan. It applies the filter to the files of layers, which every region would otherwise read.
func (p *Plan) Split(ctx context.Context, scans int) ([]*Plan, Routes, error) {
	if err := p.filterLayers(ctx); err != nil {
		return nil, Routes{}, err
	}
	parts := []*Plan{}
	add := func(scan []generation.Covered, shards ...generation.Shard) *Plan {
		part := *p
		part.Index, part.Scan = p.Index.Part(shards...), scan
		parts = append(parts, &part)
		return &part
	}
	unmasked := p.Index.Unmasked()
	for _, s := range p.Index.Shards {
		if part := add(nil, s); s.Layer != "" {
			part.Index.Files, part.Where, part.Region = nil, nil, &Region{unmasked[s.Layer]}
		}
	}
	for scan := range slices.Chunk(p.Scan, max((len(p.Scan)+scans-1)/scans, 1)) {
		add(scan)
	}
	routes := Routes{p.Index.Part(), len(parts)}
	routes.Index.Shards = p.Index.Shards
	return parts, routes, nil
}

// filterLayers treats the rows of layers that the filter rejects as deleted.
func (p *Plan) filterLayers(ctx context.Context) error {
	layers := p.Index.Unmasked()
	inLayer := func(f generation.Covered) bool { _, ok := layers[f.Shard]; return ok }
	layered := *p
	layered.Index, layered.Scan = new(*p.Index), nil
	layered.Index.Files = slices.DeleteFunc(slices.Clone(p.Index.Files), func(f generation.Covered) bool {
		return !inLayer(f)
	})
	s := New(&layered)
	err := s.applyWhere(ctx)
	p.Index.Files = append(slices.DeleteFunc(p.Index.Files, inLayer), s.plan.Index.Files...)
	p.Index.Mask()
	return err
}

// ForFinish returns p without the bulk that only probes need, but with what Join does.
func (p *Plan) ForFinish() *Plan {
	light, layers := *p, p.Index.Unmasked()
	light.Index, light.Scan = p.Index.Part(), slices.Concat(p.Index.Files, p.Scan)
	for i, f := range light.Scan {
		light.Scan[i].Ball = nil
		if _, layered := layers[f.Shard]; !layered {
			light.Scan[i].Deleted = generation.Bitmap{}
		}
	}
	return &light
}

// Join gives a part that is a region its layer's files, from what ForFinish returned.
func (p *Plan) Join(whole *Plan) error {
	if p.Region == nil {
		return nil
	}
	if whole == nil || len(p.Index.Shards) != 1 {
		return fmt.Errorf("the probe of a region of column %q lacks the whole plan", p.Column.Name)
	}
	p.Index.Files = filesIn(&generation.Generation{Files: whole.Scan}, map[string]bool{p.Index.Shards[0].Layer: true})
	return nil
}

// Route returns, for each part, the positions of the queries that it is to be probed with. first is nil for the
// first round, and for the second has all the probes of the first.
func (r Routes) Route(queries []Query, first []Probed, o Options) ([][]int, error) {
	if err := o.Complete(); err != nil {
		return nil, err
	}
	o.K = deepest(queries, o.K)
	c, err := codec.New(r.Index.Spec, r.Index.Centre)
	if err != nil && len(r.Index.Shards) > 0 {
		return nil, err
	}
	seen := make([][]Sighting, len(queries))
	for _, p := range first {
		if err := gather(seen, p.Sightings, p.Queries); err != nil {
			return nil, err
		}
	}
	routes, router := make([][]int, r.Parts), newRouter(c, r.Index.Shards)
	always := router.always
	for part := len(r.Index.Shards); part < r.Parts; part++ {
		always = append(always, part)
	}
	for q, query := range queries {
		var parts []int
		if first == nil {
			parts = slices.Clone(always)
		}
		for _, l := range router.layers {
			if !query.hasVector() {
				break
			}
			outlook, err := router.outlook(l, query.Vector)
			if err != nil {
				return nil, fmt.Errorf("query %d: %w", q, err)
			}
			regions := outlook.first
			if first != nil {
				regions = outlook.further(seen[q], o)
			}
			parts = append(parts, shardsOf(regions)...)
		}
		for _, part := range parts {
			routes[part] = append(routes[part], q)
		}
	}
	return routes, nil
}

// gather adds a probe's lists to those of a batch. queries is the probe's Queries.
func gather[T any](batch, probe [][]T, queries []int) error {
	for i, list := range probe {
		q := i
		if i < len(queries) {
			q = queries[i]
		}
		if q < 0 || q >= len(batch) {
			return fmt.Errorf("a probe answers query %d of %d", q, len(batch))
		}
		batch[q] = append(batch[q], list...)
	}
	return nil
}
