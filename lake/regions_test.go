package lake

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/table"
)

// near returns a vector that lies near a space of four dimensions, so that it has neighbours in few regions.
func (f *fake) near() []float32 {
	v := f.vector()
	for i := range v[4:] {
		v[4+i] *= 0.1
	}
	return v
}

// shuffled writes files of so many rows each.
func (f *fake) shuffled(files, each int, vector func() []float32) (list []table.File) {
	for range files {
		rows := make([]fakeRow, each)
		for i := range rows {
			f.nextID++
			rows[i] = fakeRow{f.nextID, vector()}
		}
		list = append(list, f.fileOf(rows...))
	}
	return list
}

func (f *fake) index(tb *Table, o IndexOptions) IndexReport {
	f.Helper()
	o.Column = cmp.Or(o.Column, "v")
	r, err := tb.Index(f.Context(), o)
	must(f.T, err)
	return r
}

func (f *fake) generation(tb *Table) (generation.Store, *generation.Generation) {
	p := f.pointers[len(f.pointers)-1]
	g, err := tb.store(p.Index).Get(f.Context(), p.Generation)
	must(f.T, err)
	return tb.store(p.Index), g
}

// measure returns the recall of 60 queries for ten hits, and the shards that each visited.
func (f *fake) measure(tb *Table, o SearchOptions, recall float64, vector func() []float32) (got, visits float64) {
	queries := make([][]float32, 60)
	for i := range queries {
		queries[i] = vector()
	}
	var answers [2]Answer
	for i := range answers {
		o.Column, o.Exact = "v", i == 1
		s, err := tb.Searcher(f.Context(), o)
		must(f.T, err)
		answers[i], err = s.Search(f.Context(), queries, QueryOptions{Recall: recall})
		must(f.T, errors.Join(err, s.Close()))
	}
	for q, hits := range answers[1].Hits {
		for _, hit := range hits {
			if slices.Contains(answers[0].Hits[q], hit) {
				got += 1 / float64(len(hits)*len(queries))
			}
		}
	}
	return got, float64(answers[0].ShardVisits) / float64(len(queries))
}

func TestAQueryVisitsTheRegionsThatItsRecallNeeds(t *testing.T) {
	for _, metric := range metrics {
		f, tb := newFake(t, 1)
		f.commit(f.shuffled(4, 3000, f.near)...)
		r := f.index(tb, IndexOptions{Metric: metric, ShardRows: 500})
		_, g := f.generation(tb)
		for _, s := range g.Shards {
			if s.Rows < 250 || s.Rows > 800 {
				t.Errorf("%v: a region has %d rows", metric, s.Rows)
			}
		}
		recall, visits := f.measure(tb, SearchOptions{}, 0.95, f.near)
		if r.Shards < 20 || r.Rows != 12000 || recall < 0.95 || 3*visits > float64(r.Shards) {
			t.Errorf("%v: recall %v from %v shards of %+v", metric, recall, visits, r)
		}
		// A filter, or deletes, that leave few rows spread the hits over more regions.
		recall, filtered := f.measure(tb, SearchOptions{Where: "id < 400"}, 0.95, f.near)
		if recall < 0.95 || filtered < 1.5*visits {
			t.Errorf("%v: under a filter, recall %v from %v shards", metric, recall, filtered)
		}
		files := f.current()
		for i, file := range files {
			dead := roaring.New()
			for position, row := range f.rows[file.Path] {
				if row.Vector[0] < 1.5 {
					dead.AddInt(position)
				}
			}
			files[i].Deletes = deletes{dead}
		}
		f.commit(files...)
		if recall, _ := f.measure(tb, SearchOptions{}, 0.95, f.near); recall < 0.95 {
			t.Errorf("%v: with one side of the space deleted, recall %v", metric, recall)
		}
	}
}

func TestRowsWithoutStructureTakeMoreRegions(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.shuffled(4, 3000, f.vector)...)
	r := f.index(tb, IndexOptions{ShardRows: 500})
	last := 0.0
	for _, wanted := range []float64{0.7, 0.95, 0.99, 1} {
		recall, visits := f.measure(tb, SearchOptions{}, wanted, f.vector)
		if recall < wanted-1e-9 || visits <= last || (visits == float64(r.Shards)) != (wanted == 1) {
			t.Errorf("for %v: recall %v from %v shards of %d", wanted, recall, visits, r.Shards)
		}
		last = visits
	}
}

func TestRowsAroundAHugeClusterAreFound(t *testing.T) {
	f, tb := newFake(t, 3)
	centre := f.near()
	f.commit(f.shuffled(4, 1500, func() []float32 {
		v := f.near()
		if f.random.IntN(25) > 0 {
			for i := range v {
				v[i] = centre[i] + 0.02*v[i]
			}
		}
		return v
	})...)
	f.index(tb, IndexOptions{Metric: L2, ShardRows: 300})
	// These queries are unlike nearly all rows. By the regions' shares alone, they find about 0.85 of their hits.
	if recall, _ := f.measure(tb, SearchOptions{}, 0.95, f.near); recall < 0.92 {
		t.Errorf("around the cluster, recall %v", recall)
	}
}

func TestOneQueryReadsOnlyItsRegions(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.shuffled(4, 2000, f.near)...)
	f.index(tb, IndexOptions{ShardRows: 500})
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v"})
	must(t, err)
	defer s.Close()
	answer, err := s.Search(t.Context(), [][]float32{f.near()}, QueryOptions{})
	must(t, err)
	if cached := glob(t, tb.cache.Dir, "*.ranges"); len(cached) != answer.Shards || len(cached) > 8 {
		t.Errorf("%+v, and the cache has %v", answer.SearchReport, cached)
	}
}

func TestFreshFilesAreSortedFromTheirShards(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.shuffled(2, 2000, f.near)...)
	f.index(tb, IndexOptions{ShardRows: 200})
	before := glob(t, tb.folder, "*", "shard-*")
	for i := range 3 {
		f.commit(append(f.current(), f.shuffled(1, 300, f.near)...)...)
		r := f.index(tb, IndexOptions{})
		if sorts := i == 2; r.FilesRead != 1 || sorts != (r.ShardsMerged == 2) || sorts != (r.ShardsWritten > 3) {
			t.Errorf("append %d: %+v", i, r)
		}
	}
	store, g := f.generation(tb)
	layers := map[string]bool{}
	for _, s := range g.Shards {
		layers[s.Layer] = true
		before = slices.DeleteFunc(before, func(path string) bool { return path == store.URI(s.File) })
	}
	if len(layers) != 2 || layers[""] || len(before) > 0 {
		t.Errorf("the layers are %v, and the first has lost %v", layers, before)
	}
	f.check(tb, SearchOptions{Metric: Cosine, RequireIndex: true}, f.live(f.history.Current, nil))
}

func TestPartitionsShareNoRegionUnlessAsked(t *testing.T) {
	f, tb := newFake(t, 1)
	files := f.shuffled(3, 1000, f.near)
	for i := range files {
		files[i].Partition = files[i].Path
	}
	f.commit(files...)
	live := f.live("1", func(_, part int64) bool { return part == 1 })
	cases := map[Regions][2]int{RegionsByPartition: {5, 15}, RegionsByTable: {15, 15}, RegionsNone: {1, 3}}
	for regions, want := range cases {
		r := f.index(tb, IndexOptions{ShardRows: 200, Regions: regions, Rebuild: true})
		searched := f.check(tb, SearchOptions{Metric: Cosine, Where: "part = 1"}, live)
		if got := [2]int{searched.Shards, r.Shards}; got != want {
			t.Errorf("regions %s: a partition's shards and all are %v", regions, got)
		}
	}
	if _, err := tb.Index(t.Context(), IndexOptions{Column: "v", Regions: "all"}); err == nil {
		t.Error("an unknown choice of regions was taken")
	}
}

func TestTinyShardsFollowFilesUnlessRegionsAreAskedFor(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.shuffled(2, 200, f.near)...)
	if r := f.index(tb, IndexOptions{ShardRows: 6}); r.Shards != 2 {
		t.Errorf("%+v", r)
	}
	if r := f.index(tb, IndexOptions{ShardRows: 100, Regions: RegionsByPartition}); r.Shards != 4 {
		t.Errorf("%+v", r)
	}
}

func TestAChoiceOfRegionsIsKeptThoughItSortsNothing(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.shuffled(1, 200, f.near)...)
	f.index(tb, IndexOptions{ShardRows: 100})
	for _, want := range []Outcome{Refreshed, UpToDate} {
		if r := f.index(tb, IndexOptions{Regions: RegionsNone}); r.Outcome != want || r.ShardsWritten != 0 {
			t.Errorf("%+v", r)
		}
	}
	f.commit(append(f.current(), f.shuffled(1, 400, f.near)...)...)
	if r := f.index(tb, IndexOptions{}); r.Shards != 2 {
		t.Errorf("%+v", r)
	}
}

func TestASortPassesOverVectorsThatWereSkipped(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.fileOf(fakeRow{-1, []float32{1, 2}}, fakeRow{-2, f.near()}, fakeRow{-3, f.near()}))
	f.index(tb, IndexOptions{ShardRows: 100, SkipBadVectors: true})
	f.commit(append(f.current(), f.shuffled(1, 398, f.near)...)...)
	if r := f.index(tb, IndexOptions{}); r.ShardsMerged != 1 || r.Rows != 400 || r.BadVectors != 1 {
		t.Errorf("%+v", r)
	}
}

func TestDuplicatesAndZerosKeepShardsBounded(t *testing.T) {
	f, tb := newFake(t, 1)
	one := f.vector()
	same, zero := func() []float32 { return one }, func() []float32 { return make([]float32, fakeDim) }
	f.commit(slices.Concat(f.shuffled(1, 900, zero), f.shuffled(1, 900, same), f.shuffled(1, 600, f.near))...)
	f.index(tb, IndexOptions{ShardRows: 200})
	_, g := f.generation(tb)
	for _, s := range g.Shards {
		if s.Rows > 400 {
			t.Errorf("a shard has %d rows", s.Rows)
		}
	}
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v"})
	must(t, err)
	defer s.Close()
	for _, k := range []int{900, 2400} {
		answer, err := s.Search(t.Context(), [][]float32{one}, QueryOptions{K: k})
		if err != nil || len(answer.Hits[0]) != k || answer.Hits[0][899].Score < 0.9999 {
			t.Errorf("%d hits of %d: %v", len(answer.Hits[0]), k, err)
		}
	}
}

func TestALostRegionIsScannedAndRepaired(t *testing.T) {
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		must(t, err)
		data[len(data)/2] ^= 1
		return os.WriteFile(path, data, 0o600)
	}
	for _, damage := range []func(string) error{os.Remove, flip} {
		f, tb := newFake(t, 1)
		f.commit(f.shuffled(2, 600, f.near)...)
		f.index(tb, IndexOptions{ShardRows: 200})
		must(t, damage(glob(t, tb.folder, "*", "shard-*")[0]))
		r := f.check(tb, SearchOptions{Metric: Cosine}, f.live("1", nil))
		if r.Method != ByScan || len(r.Warnings) != 1 {
			t.Errorf("%+v", r)
		}
		hits := f.searchInParts(tb, "", [][]float32{f.near()}, 5000, nil)[0]
		if len(hits) != 1200 {
			t.Errorf("the parts find %d rows", len(hits))
		}
		// So many new rows take the old layer in.
		f.commit(append(f.current(), f.shuffled(1, 900, f.near)...)...)
		if r := f.index(tb, IndexOptions{}); r.FilesRead != 3 || len(r.Warnings) != 1 {
			t.Errorf("the repair: %+v", r)
		}
		f.check(tb, SearchOptions{Metric: Cosine, RequireIndex: true}, f.live("2", nil))
	}
}

// travelled returns a copy that has been through JSON.
func travelled[T any](t *testing.T, value T) (copied T) {
	data, err := json.Marshal(value)
	must(t, err)
	must(t, json.Unmarshal(data, &copied))
	return copied
}

// searchInParts does what a scheduler would, and adds up in visits, unless it is nil, the queries of every probe.
func (f *fake) searchInParts(tb *Table, where string, vectors [][]float32, k int, visits *int) [][]search.Hit {
	var queries []search.Query
	for _, vector := range vectors {
		queries = append(queries, search.Query{Vector: vector})
	}
	ctx, o := f.Context(), search.Options{K: k}
	plan, _, err := tb.planSearch(ctx, SearchOptions{Column: "v", Where: where})
	must(f.T, err)
	parts, routes, err := plan.Split(ctx, 2)
	must(f.T, err)
	whole := travelled(f.T, plan.ForFinish())
	whole.Files = plan.Files
	var probes []search.Probed
	for range 2 {
		chosen, err := travelled(f.T, routes).Route(queries, probes, o)
		must(f.T, err)
		for i, positions := range chosen {
			if positions == nil {
				continue
			}
			var some []search.Query
			for _, q := range positions {
				some = append(some, queries[q])
			}
			part := travelled(f.T, parts[i])
			part.Files = plan.Files
			must(f.T, part.Join(whole))
			s := search.New(part)
			must(f.T, s.Load(ctx))
			p, err := s.Probe(ctx, some, o)
			must(f.T, err)
			s.Close()
			p.Queries = positions
			probes = append(probes, travelled(f.T, p))
			if visits != nil {
				*visits += len(some)
			}
		}
	}
	hits, err := search.New(whole).Finish(ctx, queries, probes, o)
	must(f.T, err)
	return hits
}

func TestAPartGetsOnlyTheQueriesThatNeedIt(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.shuffled(4, 2000, f.near)...)
	r := f.index(tb, IndexOptions{ShardRows: 400})
	f.commit(append(f.current()[1:], f.shuffled(1, 50, f.near)...)...)
	live := f.live("2", func(id, _ int64) bool { return id > 3000 })
	ids := slices.Sorted(maps.Keys(live))[:40]
	var queries [][]float32
	for _, id := range ids {
		queries = append(queries, live[id])
	}
	visits := 0
	for q, hits := range f.searchInParts(tb, "id > 3000", queries, 10, &visits) {
		dead := slices.ContainsFunc(hits, func(h search.Hit) bool { return live[h.ID] == nil })
		if len(hits) != 10 || hits[0].ID != ids[q] || dead {
			t.Errorf("row %s finds %v", ids[q], hits)
		}
	}
	if visits > len(queries)*r.Shards/2 {
		t.Errorf("%d queries made %d visits to %d shards", len(queries), visits, r.Shards)
	}
}
