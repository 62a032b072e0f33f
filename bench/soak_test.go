package bench

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf"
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
	check(s.run(ctx, func(h *host) error {
		check(s.load(ctx, h))
		expect(h, soakWrite{}, Faults{})

		// Each of these leaves the payload's step as it was. The point is on the last page of a scroll.
		whole := soakWrite{step: 9, ids: []int{700}}
		nudged := slices.Clone(m.vector(700, whole.step, make([]float32, d.Dim)))
		nudged[d.Dim-1] *= 1.0001
		const vectors = `{"points":[{"id":700,"vector":{%q:%s}}]}`
		for _, edit := range []struct{ method, route, body string }{
			{http.MethodPost, "payload", `{"points":[700],"payload":{"body":"q"}}`},
			{http.MethodPost, "payload", `{"points":[700],"payload":{"group":1}}`},
			{http.MethodPut, "vectors", fmt.Sprintf(vectors, "", appendVector(nil, nudged))},
			{http.MethodPut, "vectors", fmt.Sprintf(vectors, "sparse", bm25Document(m.body(700, 1)))},
			{http.MethodPost, "vectors/delete", `{"points":[700],"vector":["sparse"]}`},
		} {
			check(m.send(ctx, h, whole))
			check(h.call(ctx, edit.method, "/points/"+edit.route+"?wait=true", []byte(edit.body)))
			expect(h, whole, Faults{Altered: 1})
		}
		check(m.send(ctx, h, whole))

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

func TestSoakCountsTheErrorsThatItsServerLogs(t *testing.T) {
	d, o := smallSoak()
	s := newSoak(Runner{}, hosting{ServeOptions: o, dir: t.TempDir()}, d, &SoakResult{})
	must(0, s.create())(t)
	for _, file := range must(filepath.Glob(filepath.Join(s.dir, servedName, "*")))(t) {
		must(0, os.WriteFile(file, []byte(strings.Repeat("spoilt", 100)), 0o600))(t)
	}
	err := s.run(t.Context(), func(h *host) error { return s.load(t.Context(), h) })
	if err == nil || s.result.LoggedErrors == 0 || !strings.Contains(s.result.FirstLogged, "failed") {
		t.Errorf("%v: %+v", err, s.result)
	}
}

func TestSoakMeasuresMappingsBehindASymbolicLink(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists mappings")
	}
	ctx, link := t.Context(), filepath.Join(t.TempDir(), "link")
	must(0, os.Symlink(t.TempDir(), link))(t)
	t.Setenv("TMPDIR", link)
	d, o := smallSoak()
	var sample SoakSample
	err := o.inScratch(func(o hosting) error {
		s := newSoak(Runner{}, o, d, &SoakResult{})
		must(0, s.create())(t)
		must(0, s.run(ctx, func(h *host) error { return s.load(ctx, h) }))(t)
		// So few points stay in the log until they are merged.
		ix := must(segivf.Open(filepath.Join(s.dir, servedName), segivf.Options{}))(t)
		must(0, errors.Join(ix.Compact(ctx, 1), ix.Close()))(t)
		return s.run(ctx, func(h *host) error {
			must(0, s.model.compare(ctx, h, soakWrite{}, &Faults{}))(t)
			return sample.readProcess(ctx, h, s.dir)
		})
	})
	if err != nil || sample.Mappings == 0 {
		t.Errorf("%v: %+v", err, sample)
	}
}

// judgedSoak spoils the last third of a life that is otherwise flat, but for noise.
func judgedSoak(s SoakResult, spoil func(*SoakSample)) *SoakResult {
	s.Seconds = shortestJudged.Seconds()
	random := rand.New(rand.NewPCG(1, 1))
	for i := range soakPeriods {
		v := 20 + random.Float64()
		s.Samples = append(s.Samples, SoakSample{
			LongLife: true, Queries: Latency{v, v}, Changes: Latency{v, v}, CPU: v, Memory: v, Descriptors: v,
			Mappings: v, Goroutines: v, Files: v, Disk: v, Recall: 1, FilteredRecall: 1, AuditedRecall: 1,
			QueryWait: v, ChangeWait: v, AuditSeconds: float64(i + 1),
		})
		if i >= soakPeriods*2/3 {
			spoil(&s.Samples[i])
		}
	}
	s.Checks = s.judge()
	return &s
}

func TestAMissingMeasureDoesNotPass(t *testing.T) {
	s := judgedSoak(SoakResult{}, func(s *SoakSample) { s.Memory = 0 })
	for i := range s.Samples {
		s.Samples[i].Mappings = 0
	}
	for _, c := range s.judge() {
		if missing := c.Name == "mappings" || c.Name == "memory, MB"; missing != (c.Verdict == notMeasured) {
			t.Errorf("%+v", c)
		}
	}
}

func TestMappingsThatRiseAndFallAreFlat(t *testing.T) {
	s := judgedSoak(SoakResult{}, func(*SoakSample) {})
	for i, mappings := range []float64{22, 9, 10, 3, 10, 13, 9, 10, 3, 13, 13, 12, 22, 3, 19, 22, 21, 10} {
		s.Samples[i].Mappings = mappings
	}
	s.Checks = s.judge()
	if err := s.Err(); err != nil {
		t.Error(err)
	}
}

func TestEachCheckOfASoakCanFail(t *testing.T) {
	judged := func(f Faults, spoil func(*SoakSample)) *SoakResult { return judgedSoak(SoakResult{Faults: f}, spoil) }
	sound := func(*SoakSample) {}
	spoilt := map[string]*SoakResult{
		"errors in the server's log": judgedSoak(SoakResult{LoggedErrors: 1}, sound),
		"late periods with an audit": judged(Faults{}, func(s *SoakSample) { s.AuditSeconds = 13 }),
		"longest query wait, ms":     judged(Faults{}, func(s *SoakSample) { s.QueryWait = 1100 }),
		"longest change wait, ms":    judged(Faults{}, func(s *SoakSample) { s.ChangeWait = 2100 }),

		"points altered":           judged(Faults{Altered: 1}, sound),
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
