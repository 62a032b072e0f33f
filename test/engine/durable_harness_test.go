package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/reader"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
	"github.com/segivf/segivf/writer"
)

var bg = context.Background()

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sized picks the size of a test: small under -short, which runs with the race detector.
func sized(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// unraced skips, under -short, a slow test in which nothing runs at once.
func unraced(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector has nothing to find here")
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// twoColumns describes the test indexes. The column "" is stored exactly, and "b" as INT8.
func twoColumns() Options {
	return Options{Dim: 8, Metric: L2, Columns: map[string]Column{"b": {Dim: 24, Metric: Dot}}}
}

// vectorPool holds clustered vectors by column. Position 0 is nil, and those past poolSize lie far off.
var vectorPool = sync.OnceValue(func() map[string][][]float32 {
	pool, random := map[string][][]float32{}, rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		name string
		dim  int
	}{{"", 8}, {"b", 24}} {
		vectors := make([][]float32, poolSize+1)
		for i := 1; i < len(vectors); i++ {
			vectors[i] = make([]float32, c.dim)
			for j := range vectors[i] {
				vectors[i][j] = float32(random.NormFloat64() + 3*math.Sin(float64(i%20*(j+1))))
			}
		}
		for _, v := range vectors[1 : poolSize+1] {
			far := slices.Clone(v)
			far[0] += 100
			vectors = append(vectors, far)
		}
		pool[c.name] = vectors
	}
	return pool
})

const poolSize = 4096

// A fact is a document in brief: its positions in the pool, and its field "n". 0 means none.
type fact struct{ a, b, n int }

func factOf(i int) fact { return fact{1 + i%poolSize, 1 + i%poolSize, 1 + i} }

func (f fact) vector(column string) []float32 {
	if column == "" {
		return vectorPool()[""][f.a]
	}
	return vectorPool()[column][f.b]
}

func (f fact) doc(id string) Doc {
	d := Doc{ID: id, Vector: f.vector(""), Vectors: map[string][]float32{}}
	if f.b != 0 {
		d.Vectors["b"] = f.vector("b")
	}
	if f.n != 0 {
		d.Fields = map[string]any{"n": f.n}
	}
	return d
}

func distance(x, y []float32) (sum float64) {
	for i := range x {
		sum += float64(x[i]-y[i]) * float64(x[i]-y[i])
	}
	return math.Sqrt(sum)
}

func (f fact) is(d Doc, loss float64) bool {
	n, _ := d.Fields["n"].(int64)
	b := f.vector("b")
	return int(n) == f.n && slices.Equal(d.Vector, f.vector("")) &&
		len(d.Vectors["b"]) == len(b) && distance(b, d.Vectors["b"]) < 0.3*loss
}

func idOf(i int) string { return "id" + strconv.Itoa(i) }

// A model is what an index should hold.
type model struct {
	facts       map[string]fact
	checkpoint  string
	dropped     bool      // the column "b"
	kinds, text bool      // see kinds_test.go
	precision   Precision // of the column "b", unless it is the default
}

// loss is how much the column "b" rounds its vectors, over what INT8 does.
func (m model) loss() float64 {
	switch m.precision {
	case Float16:
		return 0.05
	case Int6:
		return 4
	}
	return 1
}

// columnB describes the column "b".
func (m model) columnB() Column {
	b := twoColumns().Columns["b"]
	b.Precision = m.precision
	return b
}

func (m model) clone() model {
	facts := make(map[string]fact, len(m.facts))
	maps.Copy(facts, m.facts)
	m.facts = facts
	return m
}

// toggled returns the model after toggle.
func (m model) toggled() model {
	m = m.clone()
	m.dropped = !m.dropped
	for id, f := range m.facts {
		m.facts[id] = fact{f.a, 0, f.n}
	}
	return m
}

// toggle drops the column "b", or adds it again if the model has dropped it.
func (m model) toggle(ix *Index) error {
	if m.dropped {
		return ix.AddColumn(bg, "b", m.columnB())
	}
	return ix.DropColumn(bg, "b")
}

// columns leaves out of some options the column that the model has dropped.
func (m model) columns(o *Options) {
	if m.dropped {
		o.Columns = nil
	}
}

// differs compares everything that a view holds with the model.
func (m model) differs(v view) error {
	if _, has := v.Columns()["b"]; has == m.dropped {
		return fmt.Errorf("the columns are %v", slices.Collect(maps.Keys(v.Columns())))
	}
	seen, last := 0, ""
	for d, err := range v.Scroll(bg, Scroll{WithFields: true, WithVectors: true}) {
		if err != nil {
			return err
		}
		if f, known := m.facts[d.ID]; !known || !f.is(d, m.loss()) || m.kinds && !f.hasKinds(d) || d.ID <= last {
			return fmt.Errorf("after %q came %+v; the model has %+v (%v)", last, d, f, known)
		}
		seen, last = seen+1, d.ID
	}
	count, err := v.Count(bg, Filter{})
	if got := string(v.Checkpoint()); err == nil && (seen != len(m.facts) || count != seen || got != m.checkpoint) {
		err = fmt.Errorf("scrolled %d and counted %d rows at checkpoint %q, want %d at %q",
			seen, count, got, len(m.facts), m.checkpoint)
	}
	return cmp.Or(err, m.kindsDiffer(v))
}

// searchDiffers compares a search, for rows whose n is at least least, with a scan of the model.
func (m model) searchDiffers(v view, column string, from fact, least int, exact bool) error {
	q := Query{Column: column, Vector: from.vector(column), K: 10, Exact: exact}
	if least > 0 {
		q.Filter = Gte("n", least)
	}
	hits, err := v.Search(bg, q)
	if column == "b" && m.dropped && errors.Is(err, ErrInvalid) {
		return nil
	}
	if err != nil {
		return err
	}
	sign, slack := 1.0, 1e-3
	if column == "b" {
		sign, slack = -1, 1.5*m.loss() // of dot products of about 100
	}
	costs := map[string]float64{}
	for id, f := range m.facts {
		if x := f.vector(column); x != nil && f.n >= least {
			costs[id] = 0
			if column == "" {
				costs[id] = distance(x, q.Vector)
			}
			for i := 0; column == "b" && i < len(x); i++ {
				costs[id] -= float64(x[i] * q.Vector[i])
			}
		}
	}
	best := slices.Sorted(maps.Values(costs))
	if len(hits) != min(q.K, len(best)) {
		return fmt.Errorf("column %q gave %d hits of %d matches", column, len(hits), len(best))
	}
	for rank, h := range hits {
		cost, live := costs[h.ID]
		delete(costs, h.ID)
		if !live || math.Abs(cost-sign*float64(h.Score)) > slack || exact && cost > best[rank]+2*slack {
			return fmt.Errorf("column %q gave %+v at rank %d: live %v, cost %v, best %v",
				column, h, rank, live, cost, best[rank])
		}
	}
	return nil
}

// An edit is a batch, with the model that it leads to.
type edit struct {
	Batch
	model
}

func (e *edit) put(id string, f fact) {
	d := f.doc(id)
	if e.kinds {
		d = f.withKinds(d)
	}
	e.Upsert(d)
	e.facts[id] = f
}

// fill upserts the ids from one number up to another, with facts that shift varies.
func (e *edit) fill(from, to, shift int) {
	for i := from; i < to; i++ {
		e.put(idOf(i), factOf(i+shift))
	}
}

// place upserts rows that have only a vector in the column "", from a position in the pool on.
func (e *edit) place(from, to, shift int) {
	for i := from; i < to; i++ {
		e.put(idOf(i), fact{a: 1 + i + shift})
	}
}

// pad adds rows that have only an id, which cost little.
func (e *edit) pad(from, to int) {
	for i := from; i < to; i++ {
		e.put(idOf(i), fact{})
	}
}

func (e *edit) drop(from, to int) {
	for i := from; i < to; i++ {
		e.Delete(idOf(i))
		delete(e.facts, idOf(i))
	}
}

func openIn(dir iopath.Dir, o Options) (*Index, error) {
	var at Location
	hidden.Of(&at).Dir = dir
	return at.Open(bg, o)
}

// view is what an Index and a Snapshot can both read.
type view interface {
	Search(context.Context, Query) ([]Hit, error)
	Get(context.Context, string) (Doc, error)
	Count(context.Context, Filter) (int, error)
	Scroll(context.Context, Scroll) iter.Seq2[Doc, error]
	Checkpoint() []byte
	Columns() map[string]Column
}

// withState calls do with the segments that a view sees.
func withState(v view, do func(*segment.State) error) error {
	if ix, changes := v.(interface{ Snapshot() (*Snapshot, error) }); changes {
		s, err := ix.Snapshot()
		if err != nil {
			return err
		}
		defer s.Close()
		v = s
	}
	return hidden.Of(v.(*Snapshot)).Read(bg, func(r reader.Reader) error { return do(r.State) })
}

// A rig is an index with its model. Its methods fail the test on any error.
type rig struct {
	*Index
	model
	t     testing.TB
	dir   iopath.Dir
	fault *faultdir.Dir // nil for a real directory
}

// newRig creates an index in a faultdir, and checks it for damage and leaks when the test ends.
func newRig(t testing.TB, tune ...func(*Options)) *rig {
	t.Helper()
	r := &rig{t: t, fault: faultdir.New()}
	t.Cleanup(func() {
		if !t.Failed() {
			r.mustHold(r.fault.Crash())
			ok(t, r.fault.Leaks())
		}
	})
	r.attach(r.fault, tune...)
	return r
}

func realRig(t testing.TB, path string, tune ...func(*Options)) *rig {
	t.Helper()
	r := &rig{t: t}
	r.attach(iopath.OS(path), tune...)
	return r
}

func (r *rig) attach(dir iopath.Dir, tune ...func(*Options)) {
	r.t.Helper()
	o := twoColumns()
	r.columns(&o)
	for _, f := range tune {
		f(&o)
	}
	ix, err := openIn(dir, o)
	ok(r.t, err)
	r.Index, r.dir = ix, dir
	r.t.Cleanup(func() { _ = ix.Close() }) // it may be closed already
}

func (r *rig) reopen(tune ...func(*Options)) {
	r.t.Helper()
	ok(r.t, r.Close())
	r.attach(r.dir, tune...)
}

func (r *rig) apply(do func(*edit)) {
	r.t.Helper()
	if r.facts == nil {
		r.facts = map[string]fact{}
	}
	e := edit{model: r.model}
	do(&e)
	ok(r.t, r.Write(bg, &e.Batch))
}

func (r *rig) fill(from, to, shift int) { r.apply(func(e *edit) { e.fill(from, to, shift) }) }
func (r *rig) drop(from, to int)        { r.apply(func(e *edit) { e.drop(from, to) }) }
func (r *rig) refresh()                 { r.t.Helper(); ok(r.t, r.Refresh(bg)) }
func (r *rig) commit()                  { r.t.Helper(); ok(r.t, r.Commit(bg)) }
func (r *rig) rest()                    { r.t.Helper(); ok(r.t, hidden.Of(r.Index).AwaitIdle(bg)) }

func (r *rig) toggle() {
	r.t.Helper()
	ok(r.t, r.model.toggle(r.Index))
	r.model = r.toggled()
}

func (r *rig) verify() {
	r.t.Helper()
	ok(r.t, r.differs(r))
	ok(r.t, r.searchDiffers(r, "", factOf(7), 0, true))
	ok(r.t, r.searchDiffers(r, "b", factOf(8), 0, false))
	ok(r.t, r.Check(bg))
}

// mustHold checks that a directory holds a sound index that matches the rig's model.
func (r *rig) mustHold(dir iopath.Dir) {
	r.t.Helper()
	ok(r.t, r.storedDiffers(dir))
}

func (m model) storedDiffers(dir iopath.Dir) error {
	ix, err := openIn(dir, Options{ReadOnly: true})
	if err != nil {
		return err
	}
	return cmp.Or(m.differs(ix), ix.Check(bg), ix.Close())
}

func backUp(v view, to iopath.Dir) error {
	return withState(v, func(s *segment.State) error {
		_, err := writer.Backup(bg, *s, to, 1)
		return err
	})
}

// litter reports files that the last commit does not list.
func litter(dir iopath.Dir) error {
	m, err := segment.LatestManifest(dir, "")
	if err != nil {
		return err
	}
	names, err := dir.List()
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(m.Files(), name) })
	if len(names) > 0 {
		return fmt.Errorf("files were left behind: %q", names)
	}
	return err
}

func budget(bytes int64) func(*Options) { return func(o *Options) { o.MemoryBudget = bytes } }

// holdMerges makes merges wait, once they have chosen their inputs, until release is called.
// Call release before the index closes.
func holdMerges() (tune func(*Options), started <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	start := sync.OnceFunc(func() { close(first) })
	return func(o *Options) {
		o.Events.MergeStarted = func(Event) { start(); <-released }
	}, first, sync.OnceFunc(func() { close(released) })
}
