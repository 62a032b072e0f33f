package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/segivf/segivf"
)

const (
	smallIndex = "/disk/small" // it fits in the guest's memory
	largeIndex = "/disk/large" // it doesn't

	queries = 200
	// pause follows each search, and leaves the guest's one processor to the neighbours too.
	pause = 10 * time.Millisecond
)

// A phase is some seconds of searches of the small index, while something else goes on.
type phase struct {
	name    string
	seconds int
	// start returns what ends the squeeze. It is nil in a phase that has none.
	start func(context.Context) (stop func() error, err error)
	// reason, unless it is empty, must be given for the path at some moment.
	reason string
}

var phases = []phase{
	{name: "the cache warms", seconds: 25},
	{"another process reads the large index's file, in bursts", 45, neighbour("read"), "memory is under pressure"},
	{name: "it ends", seconds: 30},
	{"another process takes the memory", 15, neighbour("allocate"), "the open indexes exceed the memory left"},
	{name: "it ends", seconds: 30},
	{"this process opens the large index too", 15, searchLarge, "the open indexes exceed the memory left"},
	{name: "it closes it", seconds: 30},
}

func runPhases(ctx context.Context) error {
	s, err := newSearcher(ctx, smallIndex)
	if err != nil {
		return err
	}
	table := "| Phase | Seconds | Highest PSI, % | Switches | The last, after | Path at the end |\n" +
		"|---|---|---|---|---|---|\n"
	var failures error
	switches := int64(1) // an index opens on the mapped path, and at once finds the cache cold
	for _, p := range phases {
		seen, err := p.run(ctx, s, switches)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		table += fmt.Sprintf("| %s | %d | %.1f | %d | %d s | %s |\n",
			p.name, p.seconds, seen.pressure, seen.switches, seen.lastSwitch, seen.path)
		want := "mmap"
		if p.start != nil {
			want = "uring"
		}
		if seen.path != want || seen.switches != 1 || p.reason != "" && !slices.Contains(seen.reasons, p.reason) {
			failures = errors.Join(failures, fmt.Errorf("%s: want one switch to %s, and saw %+v", p.name, want, seen))
		}
		switches += seen.switches
	}
	fmt.Print(table)
	return errors.Join(failures, s.Close())
}

// seen is what happened in a phase.
type seen struct {
	pressure   float64 // the highest
	switches   int64
	lastSwitch int // in seconds from the start
	path       string
	reasons    []string
}

func (p phase) run(ctx context.Context, s *searcher, switchesBefore int64) (seen seen, err error) {
	fmt.Println("==", p.name)
	if p.start != nil {
		stop, failed := p.start(ctx)
		if failed != nil {
			return seen, failed
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	for second := 1; second <= p.seconds; second++ {
		searches, err := s.searchFor(ctx, time.Second)
		if err != nil {
			return seen, err
		}
		pressure, available, err := memory()
		if err != nil {
			return seen, err
		}
		reads := s.Stats().Reads
		fmt.Printf("%3d s  PSI %5.1f%%  %3d MB available  %3d searches  %s: %s\n",
			second, pressure, available>>20, searches, reads.Path, reads.Reason)
		if switches := reads.Switches - switchesBefore; switches != seen.switches {
			seen.switches, seen.lastSwitch = switches, second
		}
		seen.pressure, seen.path = max(seen.pressure, pressure), reads.Path
		seen.reasons = slices.Compact(append(seen.reasons, reads.Reason))
	}
	return seen, nil
}

// memory reads PSI's "some avg10", and the bytes available.
func memory() (pressure float64, available int, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0, err
	}
	psi, err := proc.PSIStatsForResource("memory")
	if err != nil {
		return 0, 0, err
	}
	info, err := proc.Meminfo()
	if err != nil {
		return 0, 0, err
	}
	return psi.Some.Avg10, int(*info.MemAvailableBytes), nil
}

// A searcher goes round the same queries, and checks that each always has the same hits.
type searcher struct {
	*segivf.Index
	vectors [queries][]float32
	hits    [queries][]segivf.Hit
	next    int
}

func newSearcher(ctx context.Context, dir string) (*searcher, error) {
	ix, err := segivf.Open(dir, segivf.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	s := &searcher{Index: ix}
	for i := range s.vectors {
		doc, err := ix.Get(ctx, strconv.Itoa(i))
		if err != nil {
			return nil, errors.Join(err, ix.Close())
		}
		s.vectors[i] = doc.Vector
	}
	return s, nil
}

func (s *searcher) searchFor(ctx context.Context, span time.Duration) (searches int, err error) {
	for start := time.Now(); time.Since(start) < span; searches++ {
		hits, err := s.Search(ctx, segivf.Query{Vector: s.vectors[s.next], K: 10})
		if err != nil {
			return 0, err
		}
		same := func(a, b segivf.Hit) bool { return a.ID == b.ID && a.Score == b.Score }
		if before := s.hits[s.next]; before != nil && !slices.EqualFunc(hits, before, same) {
			return 0, fmt.Errorf("query %d found %v, and earlier %v", s.next, hits, before)
		}
		s.hits[s.next], s.next = hits, (s.next+1)%queries
		time.Sleep(pause)
	}
	return searches, nil
}
