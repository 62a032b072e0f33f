package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
	"github.com/segivf/segivf/internal/hidden"
)

// Reads describes a run of the IO workload.
type Reads struct {
	Rounds int // how often each path takes its turn
	// Adapt is how long an index is searched before it is timed, so that the automatic choice of
	// path, which is made once a second, has met the state of the cache.
	Adapt time.Duration
	// NoEvict times the index as it lies, in place of warm and cold.
	NoEvict bool
}

// IOResult gives the milliseconds per default Query with k = 100 for each state of the page cache,
// by read path: "auto", "mmap" and "uring".
type IOResult struct {
	Machine Machine            `json:"machine"`
	Data    Shape              `json:"data"`
	Warm    map[string]float64 `json:"warm,omitempty"`
	Cold    map[string]float64 `json:"cold,omitempty"`
	AsIs    map[string]float64 `json:"as_is,omitempty"`
	// Used is the path that the index was on, or "mixed" if that changed, by state and then by the path asked for.
	Used map[string]map[string]string `json:"used"`
	// Resident is the most fine-record pages that were left in memory before any cold query.
	Resident int `json:"resident_pages"`
}

// IO times each read path with the fine records in memory, and with them evicted before each query.
// It fails if the pages don't go, or if the paths find different rows.
func (r Runner) IO(ctx context.Context, d *Data, o Reads) (_ *IOResult, err error) {
	if o.Rounds < 1 {
		return nil, errors.New("there must be at least one round")
	}
	turns := o.Rounds * len(readPaths)
	if o.NoEvict && d.Queries/len(readPaths) < o.Rounds {
		return nil, fmt.Errorf("each of %d turns needs queries of its own, and there are %d", turns, d.Queries)
	}
	ix, err := r.build(ctx, d, nil)
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)

	result := &IOResult{Machine: ix.machine(), Data: d.Shape, Used: map[string]map[string]string{}}
	type state struct {
		name    string
		ms      *map[string]float64
		prepare func(*segivf.Query) error
	}
	states := []state{{"warm", &result.Warm, nil}, {"cold", &result.Cold, ix.evictor(&result.Resident)}}
	if o.NoEvict {
		states = []state{{"as_is", &result.AsIs, nil}}
	}
	var want [][]int
	for at, s := range states {
		*s.ms, result.Used[s.name] = map[string]float64{}, map[string]string{}
		// One index is open at a time, since a page that another has mapped can't be evicted.
		for turn := range turns {
			r.progress("Timing reads", at*turns+turn, len(states)*turns)
			path := readPaths[turn%len(readPaths)]
			ix.runner.Options.Reads = path.path
			if o.NoEvict {
				// A query that an earlier turn has run would find its pages in memory.
				ix.data = d.withQueries(d.queries[turn*(d.Queries/turns):][:d.Queries/turns])
			}
			p, err := ix.timeReads(ctx, o, s.prepare)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", s.name, path.name, err)
			}
			took := p.seconds * 1000 / float64(ix.data.Queries)
			if o.NoEvict {
				if used, ok := result.Used[s.name][path.name]; ok && used != p.reads {
					p.reads = "mixed"
				}
				(*s.ms)[path.name] += took / float64(o.Rounds)
				result.Used[s.name][path.name] = p.reads
				continue
			}
			if want == nil {
				want = p.rows
			} else if !slices.EqualFunc(want, p.rows, slices.Equal) {
				return nil, fmt.Errorf("%s, %s: the hits differ from those of the first path", s.name, path.name)
			}
			if best, ok := (*s.ms)[path.name]; !ok || took < best {
				(*s.ms)[path.name], result.Used[s.name][path.name] = took, p.reads
			}
		}
	}
	return result, nil
}

func (ix *index) timeReads(ctx context.Context, o Reads, prepare func(*segivf.Query) error) (pass, error) {
	if _, err := ix.reopen(ctx); err != nil {
		return pass{}, err
	}
	q, n, before := segivf.Query{K: depth}, min(ix.data.Queries, 5), prepare
	switch {
	case o.NoEvict:
		// The timed queries must not bring their pages in beforehand, so random rows stand in. A trace of
		// a query keeps a zero row valid under cosine.
		room, mix := make([]float32, ix.data.Dim), make([]float32, ix.data.Dim)
		before = func(q *segivf.Query) error {
			for i, value := range ix.data.vector(rand.IntN(ix.data.Rows), room) {
				mix[i] = value + q.Vector[i]/1024
			}
			q.Vector = mix
			return nil
		}
	case prepare == nil:
		if err := ix.readIn(ctx); err != nil {
			return pass{}, err
		}
		n = ix.data.Queries
	}
	for start := time.Now(); ; {
		if _, err := ix.search(ctx, q, n, before); err != nil {
			return pass{}, err
		}
		if time.Since(start) >= o.Adapt {
			return ix.search(ctx, q, ix.data.Queries, prepare)
		}
	}
}

var errResident = errors.New("the fine records' pages could not be evicted")

// evictor returns a function that drops the fine records' pages, and keeps in most the largest
// number that stayed.
func (ix *index) evictor(most *int) func(*segivf.Query) error {
	var fine int64
	for _, segment := range ix.Stats().Segments {
		fine += segment.Columns[""].FineBytes
	}
	pages := int(fine) / os.Getpagesize()
	return func(*segivf.Query) error {
		resident, err := hidden.Of(ix.Index).EvictFine()
		// The kernel keeps a large folio that reaches into the next section.
		*most = max(*most, resident)
		if err == nil && resident > pages/20+1 {
			err = fmt.Errorf("%w: %d of %d stayed in memory, so %s may not be on a disk",
				errResident, resident, pages, ix.dir)
		}
		return err
	}
}

// Page lays out the result.
func (o *IOResult) Page() report.Page {
	t := newTable("Milliseconds per query, k = 100",
		"", "auto", "mmap", "uring", "mmap over uring", "auto over the better")
	for i, took := range []map[string]float64{o.Warm, o.Cold, o.AsIs} {
		if took == nil {
			continue
		}
		row := []string{[]string{"warm", "cold", "as_is"}[i]}
		for _, path := range readPaths {
			row = append(row, fmt.Sprintf("%s (%s)", figure(took[path.name]), o.Used[row[0]][path.name]))
		}
		t.Add(append(row, times(ratio(took["mmap"], took["uring"])),
			times(ratio(took["auto"], min(took["mmap"], took["uring"]))))...)
	}
	section := o.Data.section([]string{"In brackets is the path that the index was on."}, t)
	return page("segivf: read paths", o.Machine, section,
		"The paths take turns, and a time is the mean per query of a path's fastest turn. Cold drops the fine "+
			"records' pages before each query, outside the timing, and checks with mincore that they went. As it "+
			"lies, each turn has queries of its own, and a time is the mean over a path's turns.")
}
