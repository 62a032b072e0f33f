package service

import (
	"context"
	"fmt"
	"go/build"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a service whose collection c has vectors of size 1, under Dot.
type fixture struct {
	*Service
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	s, err := Open(t.Context(), segivf.Location{Path: t.TempDir()}, Options{
		MaxOpen: 1, OpenMemory: 1 << 30, CloseAfter: time.Hour, EditStep: 1 << 20,
		Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	f := fixture{s, t}
	columns := map[string]segivf.Column{"": {Dim: 1, Metric: segivf.Dot, Precision: segivf.Float32}}
	must(t, f.call().Create(columns, Config{}))
	return f
}

func (f fixture) call() *Call {
	c := f.Begin(f.t.Context(), "c", func(int) error { return nil })
	f.t.Cleanup(c.End)
	return c
}

// collection returns the open collection.
func (f fixture) collection() *collection {
	c := f.call()
	must(f.t, c.find())
	return c.collection
}

// point returns a point whose id and only coordinate are n.
func point(n int, payload Payload) Point {
	id, _ := NumberID(fmt.Sprint(n))
	return Point{ID: id, Vectors: Vectors{"": {Dense: []float32{float32(n)}}}, Payload: payload}
}

func (f fixture) upsert(points ...Point) {
	if _, err := f.call().Update(Upsert{Points: points}); err != nil {
		f.t.Error(err)
	}
}

func (f fixture) collect(points Points) (all []Point) {
	must(f.t, points(func(p Point) error {
		all = append(all, p)
		return nil
	}))
	return all
}

func TestTheServiceKnowsNoProtocol(t *testing.T) {
	own, err := build.ImportDir(".", 0)
	must(t, err)
	for _, path := range own.Imports {
		if strings.HasPrefix(path, "net") || strings.HasSuffix(path, "/qdrant") || strings.Contains(path, "grpc") {
			t.Error("it imports", path)
		}
	}
}

func TestConcurrentWritesShareACommit(t *testing.T) {
	const clients = 16
	f := newFixture(t)
	col := f.collection()
	// The scheduler may run one round's calls one after another, but not every round's.
	for round := range 100 {
		before := col.index.Stats().Commits
		var writers sync.WaitGroup
		col.writing.Lock()
		for i := range clients {
			writers.Go(func() { f.upsert(point(round*clients+i, nil)) })
		}
		runtime.Gosched()
		col.writing.Unlock()
		writers.Wait()
		if n, err := f.call().Count(nil); err != nil || n != (round+1)*clients {
			t.Fatal(n, err)
		}
		if col.index.Stats().Commits-before < clients {
			return
		}
	}
	t.Error("every write had a commit of its own")
}

func TestPointsMayExpireDuringAnEditByFilter(t *testing.T) {
	const points, lasting = 200, 1 << 32
	var seconds atomic.Int64
	f := newFixture(t)
	f.EditStep = 4 << 10
	f.Engine.Clock = func() time.Time { return time.Unix(seconds.Add(1), 0) } // so that some point is always due
	must(t, f.call().Configure(Config{Metadata: Payload{expiryKey: "until"}}))
	all := Selector{Filter: everything{}}
	for _, edit := range []Operation{
		MergePayload{Selector: all, Payload: Payload{"seen": true}}, DeleteVectors{all, []string{""}},
	} {
		batch, now := []Point{point(points, Payload{"until": int64(lasting)})}, seconds.Load()
		for i := range points {
			batch = append(batch, point(i, Payload{"until": now + int64(points-i)}))
		}
		f.upsert(batch...)
		_, err := f.call().Update(edit)
		must(t, err)
		doc, err := f.collection().index.Get(t.Context(), string(batch[0].ID))
		if _, merges := edit.(MergePayload); err != nil || (doc.Fields["seen"] == true) != merges ||
			(doc.Vector != nil) != merges {
			t.Errorf("after a %T, the last point is %+v (%v)", edit, doc, err)
		}
	}
}

type everything struct{}

func (everything) Tests() []Test { return nil }

func (everything) Compile(map[string]segivf.Column, Indexes, Spend) (segivf.Filter, error) {
	return segivf.And(), nil
}

func TestStatsHaveACollectionThatIsClosing(t *testing.T) {
	f := newFixture(t)
	call := f.call()
	_, err := call.Update(Upsert{Points: []Point{point(1, nil)}})
	must(t, err)
	f.mu.Lock()
	f.closeSoon(call.collection)
	f.mu.Unlock()
	for _, when := range []string{"before", "after"} {
		if rows := f.Stats(t.Context()).Collections["c"].Rows; rows != 1 {
			t.Errorf("%s its last call has ended, it has %d points", when, rows)
		}
		call.End()
	}
}

var one = Example{Vector: Vector{Dense: []float32{1}}}

func nearestOne(limit int) Stage { return Stage{Query: Nearest{To: one}, Limit: limit} }

func TestACanceledCallStopsItsSearch(t *testing.T) {
	f := newFixture(t)
	f.upsert(point(1, nil))
	ctx, cancel := context.WithCancel(t.Context())
	c := f.Begin(ctx, "c", func(int) error { return nil })
	defer c.End()
	searches := []search{{Search: Search{Stage: nearestOne(1)}}}
	must(t, c.read())
	must(t, c.plan(&searches[0]))
	cancel()
	if err := c.run(searches); err == nil || c.Describe(err).Kind != Canceled {
		t.Error(err)
	}
}

func TestASlowSearchIsLoggedThoughItsClientHasGone(t *testing.T) {
	var log strings.Builder
	f := newFixture(t)
	f.SlowQuery, f.Logger = time.Nanosecond, slog.New(slog.NewTextHandler(&log, nil))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := f.Begin(ctx, "c", func(int) error {
		cancel()
		time.Sleep(20 * time.Millisecond) // a tick of the coarsest clock
		return nil
	})
	defer c.End()
	_, err := c.Search(Search{Stage: nearestOne(1)})
	if err == nil || !strings.Contains(log.String(), `error="context canceled"`) {
		t.Error(err, log.String())
	}
}

// Hits that were carried out of the engine need no snapshot, and the others give the same points.
func TestASearchTakesOnePassUnlessItsPointsAreLarge(t *testing.T) {
	f := newFixture(t)
	f.upsert(point(1, Payload{"a": "x", "b": "y"}), point(2, nil), point(3, Payload{"a": "z"}))
	view := View{Select([]Path{{{"a", byName}}}, false), VectorView{On: true}}
	for _, s := range []Search{
		{Stage: nearestOne(2), Offset: 1, View: view},
		{Stage: Stage{Query: Nearest{To: one, MMR: &MMR{Diversity: 1}}, Limit: 3}, View: view},
		{Stage: Stage{Limit: 2}, Offset: 1, View: view},
	} {
		f.collection().measure() // after which only a write would have it measured again
		c := f.call()
		carried, err := c.Search(s)
		must(t, err)
		must(t, c.snapshot.Close())
		f.collection().pointBytes.Store(carriedBytes)
		fetched, err := f.call().Search(s)
		must(t, err)
		a, b := f.collect(carried[0].Hits), f.collect(fetched[0].Hits)
		if len(a) != s.Limit || a[0].Vectors[""].IsZero() || fmt.Sprint(a) != fmt.Sprint(b) {
			t.Errorf("carried %v\nfetched %v", a, b)
		}
	}
}

func TestTheRecallThatASearchAimsAt(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		collection, search Target
		want               float64
	}{
		{Target{}, Target{}, 0.95},
		{Target{}, Target{EF: 8}, 0.95},
		{Target{}, Target{EF: 200}, 0.975},
		{Target{}, Target{Recall: 0.8, EF: 200}, 0.8},
		{Target{EF: 16}, Target{}, 0.95},
		{Target{EF: 500}, Target{EF: 200}, 0.99},
		{Target{EF: 500}, Target{EF: 1000}, 0.995},
		{Target{Recall: 0.8, EF: 500}, Target{}, 0.8},
		{Target{Recall: 0.8}, Target{EF: 50}, 0.9},
		{Target{Recall: 0.999}, Target{EF: 500}, 0.999},
		{Target{Recall: 0.999}, Target{Recall: 0.9}, 0.9},
	} {
		must(t, f.call().Configure(Config{Recall: &c.collection.Recall, EF: &c.collection.EF}))
		call, s := f.call(), search{Search: Search{Stage: nearestOne(1)}}
		s.Target = c.search
		must(t, call.read())
		must(t, call.plan(&s))
		if math.Abs(s.query.Recall-c.want) > 1e-9 {
			t.Errorf("%+v: got %v", c, s.query.Recall)
		}
	}
}

func TestOnlyStringsAndIntegersNameGroups(t *testing.T) {
	f := newFixture(t)
	for n, key := range []any{
		"a", int64(1), "a", []any{"b", "a", "b"}, int64(1), "a",
		1.0, true, nil, []any{"a", 2.5}, []any{int64(1), nil}, []any{"a", []any{"a"}}, []any{"c", map[string]any{}},
	} {
		f.upsert(point(n, Payload{"k": key}))
	}
	for want, s := range map[string]Search{
		"a: 5 3; 1: 4 1; b: 3": {Stage: nearestOne(9)},
		"a: 5 3":               {Stage: nearestOne(1)},
		"a: 0 2; 1: 1 4; b: 3": {Stage: Stage{Limit: 9}},
		"a: 0 2; 1: 1 4":       {Stage: Stage{Limit: 2}},
	} {
		s.GroupBy, s.GroupSize = Path{{"k", byName}}, 2
		results, err := f.call().Search(s)
		must(t, err)
		var groups []string
		for _, g := range results[0].Groups {
			text := fmt.Sprint(g.Key, ":")
			for _, p := range f.collect(g.Hits) {
				text += " " + p.ID.String()
			}
			groups = append(groups, text)
		}
		if got := strings.Join(groups, "; "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNamesHaveFoldersOfTheirOwn(t *testing.T) {
	var folders []string
	for _, name := range []string{"docs", "Docs", folderOf("Docs"), "nul", "...", scratchPrefix + "1", "é"} {
		folder := folderOf(name)
		wellFormed := plainName.MatchString(folder) || hashedFolder.MatchString(folder)
		if !wellFormed || slices.Contains(folders, folder) || folder == "nul" {
			t.Errorf("%q has the folder %q", name, folder)
		}
		folders = append(folders, folder)
	}
}

// U+0364 is alphabetic only since Unicode 16, so the first release stored a key that has it in quotes.
func TestAStoredIndexKeepsItsKey(t *testing.T) {
	s, err := stored{text: `{"segivf_collection":1,"payload_schema":{"\"u\u0364\"":{"type":"text"}}}`}.read()
	if err != nil || len(s.Indexes) != 1 || s.Indexes["u\u0364"].Type != "text" {
		t.Error(s, err)
	}
}
