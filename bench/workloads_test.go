package bench

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// small has enough rows for the index to freeze its centre and cluster.
func small(t *testing.T) *Data { return must(Synthetic(6000, 24, 12, 1))(t) }

// highRecall is below what any sound index gives, and far above what the wrong truth would.
const highRecall = 0.8

func TestSearchKeepsAndReusesItsIndex(t *testing.T) {
	d, r := small(t), Runner{Keep: t.TempDir(), Commits: 2}
	first := must(r.Search(t.Context(), d))(t)
	if b := first.Build; b.Reused || b.Segments != 1 || b.RowsPerSecond <= 0 || b.BytesPerVector < float64(d.Dim) {
		t.Errorf("build: %+v", b)
	}
	for _, e := range first.Entries {
		if best := e.Points[len(e.Points)-1]; best.Recall < highRecall {
			t.Errorf("%s: %+v", e.Name, best)
		}
	}
	again := must(r.build(t.Context(), d, nil))(t)
	if err := again.Close(); err != nil || !again.built.Reused {
		t.Errorf("the kept index was not reused: %v", err)
	}
	if _, err := r.Search(t.Context(), must(Synthetic(d.Rows, d.Dim, 1, 2))(t)); err == nil ||
		!strings.Contains(err.Error(), "other rows") {
		t.Errorf("searching an index of other rows gave %v", err)
	}
}

func TestCancellingLeavesNothingBehind(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := Runner{Progress: func(task string, done, _ int) {
		if task == "Adding rows" && done > 0 {
			cancel()
		}
	}}
	if _, err := r.Search(ctx, small(t)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if left := must(os.ReadDir(scratch))(t); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestChurnKeepsTrackOfLiveRows(t *testing.T) {
	c := &churn{rows: sequence(400), live: 300, random: rand.New(rand.NewPCG(1, 1))}
	live := sequence(c.live)
	for range 20 {
		upserts, deletes := c.next(streamBatch)
		live = slices.DeleteFunc(append(live, upserts...), func(row int) bool { return slices.Contains(deletes, row) })
		live = slices.Compact(slices.Sorted(slices.Values(live)))
		if len(upserts) != streamBatch || !slices.Equal(live, slices.Sorted(slices.Values(c.rows[:c.live]))) {
			t.Fatalf("after %v and deleting %v, the live rows differ", upserts, deletes)
		}
	}
}

func TestNRT(t *testing.T) {
	d := small(t)
	result := must(Runner{}.NRT(t.Context(), d,
		Stream{Intervals: 3, Interval: 20 * time.Millisecond, CommitEvery: 2, QPS: 200}))(t)
	if len(result.Samples) != 3 {
		t.Fatalf("%d samples", len(result.Samples))
	}
	for _, s := range result.Samples {
		if s.Recall < highRecall || s.Rows != d.Rows*3/4 || s.RowsPerSecond <= 0 {
			t.Errorf("%+v", s)
		}
	}
}

func TestRefreshCountsSyncs(t *testing.T) {
	if r := must(Runner{}.Refresh(t.Context(), small(t), 10))(t); r.MedianSyncs < 1 || r.MostSyncs < r.MedianSyncs ||
		r.Commit.P99 < r.Commit.P50 {
		t.Errorf("%+v", r)
	}
}

func TestAgedIndexesAreJudgedByTheirLiveRows(t *testing.T) {
	commits := must(Runner{Commits: 2}.ManyCommits(t.Context(), small(t)))(t)
	drift := must(Runner{}.Drift(t.Context(), small(t), 2))(t)
	for _, p := range []*Pair{commits, drift} {
		for _, e := range p.Entries[2:] {
			if e.point(10).Recall < highRecall {
				t.Errorf("%s, %s: %+v", p.Title, e.Name, e.Points)
			}
		}
	}
	if drift.Data.Rows != 1000 || commits.Fresh.Segments != 1 {
		t.Errorf("%d rows drifted, and a fresh index has %d segments", drift.Data.Rows, commits.Fresh.Segments)
	}
}

func TestWarm(t *testing.T) {
	result := must(Runner{}.Warm(t.Context(), small(t)))(t)
	for rows, c := range map[int]Clustering{600: result.Flush, 6000: result.Merge} {
		if c.Rows != rows || c.ColdCells == 0 || c.WarmRecall < highRecall || c.ColdRecall < highRecall {
			t.Errorf("%+v", c)
		}
	}
}

func TestFilter(t *testing.T) {
	result := must(Runner{}.Filter(t.Context(), small(t), 10))(t)
	if len(result.Filters) != 2*len(selectivities) {
		t.Fatalf("%d filters", len(result.Filters))
	}
	for _, f := range result.Filters {
		if f.Repeated.Recall < highRecall || f.Fresh.Recall < highRecall {
			t.Errorf("%+v", f)
		}
	}
}

func TestIO(t *testing.T) {
	result, err := Runner{}.IO(t.Context(), small(t), Reads{Rounds: 1, NoEvict: runtime.GOOS != "linux"})
	if errors.Is(err, errResident) {
		t.Skip(err)
	}
	must(result, err)(t)
	for state, used := range result.Used {
		if len(used) != len(readPaths) || used["mmap"] == "" {
			t.Errorf("%s: %v", state, used)
		}
	}
	if runtime.GOOS == "linux" && (result.Warm["auto"] <= 0 || result.Cold["uring"] <= 0) {
		t.Errorf("%+v", result)
	}
}

func TestScale(t *testing.T) {
	result := must(Runner{}.Scale(t.Context(), []*Data{must(Synthetic(600, 24, 12, 1))(t), small(t)}))(t)
	less, more := result.Sizes[0], result.Sizes[1]
	if more.Build.Bytes <= less.Build.Bytes || more.BuildMultiple <= 0 ||
		runtime.GOOS == "linux" && more.PeakAnonymousBytes < 1<<20 {
		t.Errorf("%+v", result.Sizes)
	}
}

func TestAblationEndsOnTheDefaults(t *testing.T) {
	d := small(t)
	entries := must(Runner{}.Ablation(t.Context(), d))(t).Entries
	source, defaults := entries[0].Builds[0], entries[4].Builds[0]
	plain := must(Runner{}.build(t.Context(), d, nil))(t)
	var err error
	if plain.release(&err); err != nil || source.Cells >= defaults.Cells || defaults.Cells != plain.built.Cells {
		t.Errorf("%d cells at first, %d at last, and %d by default: %v",
			source.Cells, defaults.Cells, plain.built.Cells, err)
	}
	if first, last := entries[0].Cells[0].Setting, entries[len(entries)-1].Cells[0].Setting; !strings.HasPrefix(first,
		"Rerank 100") || !strings.HasPrefix(last, "Recall") {
		t.Errorf("the first setting is %q and the last %q", first, last)
	}
}

func TestLimitsCountWhatASearchReads(t *testing.T) {
	d := small(t)
	l := must(Runner{}.Limits(t.Context(), d, 1<<20))(t)
	if len(l.Memory) != 4 || l.memoryOf(20_000).Bytes != 64<<10 || l.memoryOf(1e9).Bytes != 1<<20 {
		t.Errorf("%+v", l.Memory)
	}
	for i, k := range ks {
		s := l.Searches[i]
		if rerank := s.Stages[len(s.Stages)-1]; s.K != k || s.Recall < highRecall || rerank.Bytes < float64(k*d.Dim) {
			t.Errorf("%+v", s)
		}
		for _, stage := range s.Stages[:2] {
			if stage.MemoryUS <= 0 || stage.ArithmeticUS <= 0 {
				t.Errorf("%+v", stage)
			}
		}
	}
}
