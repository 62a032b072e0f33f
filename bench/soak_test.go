package bench

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func smallSoak() (*Data, ServeOptions) {
	d, o := smallServe()
	d.Rows, o.Duration = 2*largeChange, 400*time.Millisecond
	return d, o
}

func TestSoak(t *testing.T) {
	d, o := smallSoak()
	s := must(Runner{}.Soak(t.Context(), d, o))(t)
	if err := s.Err(); err != nil || s.Kills != 3 || s.Queries == 0 {
		t.Errorf("%v: %+v", err, s.Page())
	}
	if last := s.Samples[len(s.Samples)-1]; last.Goroutines == 0 || last.Files == 0 || last.Disk == 0 {
		t.Errorf("%+v", last)
	}
}

// The server is sound, so here the model is kept from knowing of some writes.
func TestSoakSeesWhatDiffers(t *testing.T) {
	ctx := t.Context()
	d, o := smallSoak()
	s := newSoak(Runner{}, hosting{ServeOptions: o, dir: t.TempDir()}, d, &SoakResult{})
	m := s.model
	expect := func(h *host, cut soakWrite, want Faults) {
		t.Helper()
		var got Faults
		if err := m.compare(ctx, h, cut, &got); err != nil || got != want {
			t.Errorf("%+v and %v, want %+v", got, err, want)
		}
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(s.create())
	check(s.run(func(h *host) error {
		check(s.load(ctx, h))
		expect(h, soakWrite{}, Faults{})

		deletes := soakWrite{step: 10, ids: []int{1, 2}, deletes: true}
		expect(h, deletes, Faults{})
		check(m.send(ctx, h, deletes))
		expect(h, soakWrite{}, Faults{Lost: 2})
		expect(h, soakWrite{step: 10, ids: []int{1, 2, 3}, deletes: true}, Faults{Lost: 2, Split: 1})
		if m.findByWords(ctx, h, []int{1}) == nil {
			t.Error("a point that is gone was found by its word")
		}
		expect(h, deletes, Faults{})

		m.apply(soakWrite{step: 11, ids: []int{4}, deletes: true})
		m.apply(soakWrite{step: 12, ids: []int{5}})
		expect(h, soakWrite{}, Faults{Lost: 1, Revived: 1})
		for _, id := range []int{4, 5} {
			_, err := m.search(ctx, h, textQuery("body", m.ownWord(id, 1)))
			if err == nil || !strings.Contains(err.Error(), "is a hit as of step 1") {
				t.Errorf("the stale hit %d gave %v", id, err)
			}
		}

		check(m.send(ctx, h, soakWrite{step: 13, ids: sequence(m.churn.live)}))
		plain, filtered, err := m.recall(ctx, h, d.queries)
		if plain >= defaultRecall || filtered >= defaultRecall {
			t.Errorf("other vectors give the recalls %v and %v", plain, filtered)
		}
		return err
	}))
}

func TestEachCheckOfASoakCanFail(t *testing.T) {
	// The last third of a life that is otherwise flat, but for noise, is spoilt.
	judged := func(faults Faults, spoil func(*SoakSample)) *SoakResult {
		s, random := &SoakResult{Seconds: shortestJudged.Seconds(), Faults: faults}, rand.New(rand.NewPCG(1, 1))
		for i := range soakPeriods {
			v := 20 + random.Float64()
			s.Samples = append(s.Samples, SoakSample{
				LongLife: true, Queries: Latency{v, v}, Changes: Latency{v, v}, CPU: v, Memory: v, Descriptors: v,
				Mappings: v, Goroutines: v, Files: v, Disk: v, Recall: 1, FilteredRecall: 1, AuditedRecall: 1,
			})
			if i >= soakPeriods*2/3 {
				spoil(&s.Samples[i])
			}
		}
		s.Checks = s.judge()
		return s
	}
	sound := func(*SoakSample) {}
	spoilt := map[string]*SoakResult{
		"acknowledged points lost": judged(Faults{Lost: 1}, sound),
		"deleted points back":      judged(Faults{Revived: 1}, sound),
		"writes stored in part":    judged(Faults{Split: 1}, sound),
		"recall":                   judged(Faults{}, func(s *SoakSample) { s.Recall = 0.94 }),
		"filtered recall":          judged(Faults{}, func(s *SoakSample) { s.FilteredRecall = 0.94 }),
		"audited recall":           judged(Faults{}, func(s *SoakSample) { s.AuditedRecall = 0 }),
		"memory, MB":               judged(Faults{}, func(s *SoakSample) { s.Memory += 7 }),
		"descriptors":              judged(Faults{}, func(s *SoakSample) { s.Descriptors += 12 }),
		"mappings":                 judged(Faults{}, func(s *SoakSample) { s.Mappings += 12 }),
		"goroutines":               judged(Faults{}, func(s *SoakSample) { s.Goroutines += 12 }),
		"files":                    judged(Faults{}, func(s *SoakSample) { s.Files += 12 }),
		"disk, MB":                 judged(Faults{}, func(s *SoakSample) { s.Disk += 10 }),
		"CPU ms a request":         judged(Faults{}, func(s *SoakSample) { s.CPU *= 2 }),
		"query p50, ms":            judged(Faults{}, func(s *SoakSample) { s.Queries.P50 *= 3 }),
		"query p99, ms":            judged(Faults{}, func(s *SoakSample) { s.Queries.P99 *= 4 }),
		"change p50, ms":           judged(Faults{}, func(s *SoakSample) { s.Changes.P50 *= 4 }),
	}
	for _, c := range judged(Faults{}, sound).Checks {
		s := spoilt[c.Name]
		if s == nil {
			t.Fatalf("nothing spoils %q", c.Name)
		}
		failures := slices.DeleteFunc(slices.Clone(s.Checks), func(c Check) bool { return c.Verdict == passed })
		if c.Verdict != passed || len(failures) != 1 || failures[0].Name != c.Name || s.Err() == nil {
			t.Errorf("%+v, and once it is spoilt %+v", c, failures)
		}
	}
}
