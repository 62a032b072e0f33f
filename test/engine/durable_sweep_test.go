package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/merge"
	"github.com/segivf/segivf/test/faultdir"
)

// A workload is a few steps from a prepared directory. They are kept apart, so that sweeping one
// doesn't repeat the others.
type workload struct {
	name    string
	memory  int64
	prepare func(*rig) // nil starts with no index
	run     func(*pipeline)
	needs   string // a call that shows that the workload does what it is for
	killed  bool   // it starts from a crash, and not from Close
	heavy   bool   // under -short, only some of its calls are swept
}

var workloads = []workload{
	{name: "create and commit", needs: "rename", run: func(p *pipeline) {
		p.write(func(e *edit) { e.fill(0, 5, 0) })
		p.refresh()
		p.write(func(e *edit) { e.fill(3, 9, 100) })
		p.commit()
		p.write(func(e *edit) { e.drop(0, 1) })
		p.commit()
		p.write(func(e *edit) { e.drop(0, 9) })
		p.commit()
	}},
	{name: "log", needs: "append", prepare: smallCommits(1), run: func(p *pipeline) {
		for i := range merge.Width + 1 {
			p.write(func(e *edit) { e.drop(i, i+1); e.fill(4*i+3, 4*i+9, 100*i) })
			p.commit()
		}
		p.write(func(e *edit) { e.drop(0, 30) })
		p.refresh()
		p.rollback()
		p.write(func(*edit) {})
		p.commit()
	}},
	{name: "recover a log", needs: "append", killed: true, prepare: smallCommits(3), run: func(p *pipeline) {
		p.write(func(e *edit) { e.drop(4, 6) })
		p.commit()
	}},
	{name: "roll back", needs: "remove", prepare: smallCommits(2), run: func(p *pipeline) {
		p.write(func(e *edit) { e.drop(0, 3); e.fill(20, 24, 0) })
		p.commit()
		p.rollback()
		p.write(func(e *edit) { e.fill(0, 30, 100) })
		p.refresh()
		p.rollback()
	}},
	{name: "flush and merge", needs: "remove", memory: 1, prepare: smallCommits(4), run: func(p *pipeline) {
		p.write(func(e *edit) { e.fill(18, 30, 100) })
		p.write(func(e *edit) { e.drop(0, 1); e.fill(30, 40, 0) })
		p.refresh()
		p.commit()
		p.write(func(e *edit) { e.drop(5, 25) })
		p.commit()
	}},
	{name: "compact", needs: "scratch", memory: 1, heavy: true, prepare: func(r *rig) {
		smallCommits(2)(r)
		r.apply(func(e *edit) { e.pad(100, 8400) })
	}, run: func(p *pipeline) { p.did(p.ix.Compact(bg, 1)) }},
	{name: "freeze", needs: "remove", memory: 1 << 20, heavy: true, prepare: func(r *rig) {
		r.apply(func(e *edit) { e.place(0, 1000, 0) })
	}, run: func(p *pipeline) {
		p.write(func(e *edit) { e.drop(0, 2); e.fill(2, 4, 50) })
		// The batch has enough vectors for a centre, but too few ids to be worth clustering.
		p.write(func(e *edit) {
			for i := range 1100 {
				e.put(idOf(i%10+5), fact{a: 2000 + i})
			}
		})
		p.commit()
	}},
	{name: "move a centre", needs: "remove", heavy: true, prepare: func(r *rig) {
		r.apply(func(e *edit) { e.place(0, 2100, 0) })
	}, run: func(p *pipeline) {
		p.write(func(e *edit) { e.place(0, 100, poolSize) })
		p.commit()
		p.write(func(e *edit) { e.place(100, 1900, poolSize) })
		p.commit()
	}},
	{name: "drop and add a column", needs: "remove", prepare: smallCommits(2), run: func(p *pipeline) {
		p.toggle()
		p.write(func(e *edit) { e.drop(0, 1) })
		p.commit()
		p.toggle()
		p.write(func(e *edit) { e.fill(8, 12, 100) })
		p.commit()
	}},
	{name: "every kind", needs: "append", prepare: func(r *rig) {
		r.addKinds()
		smallCommits(1)(r)
	}, run: func(p *pipeline) {
		p.write(func(e *edit) { e.drop(0, 1); e.fill(3, 8, 100) })
		p.commit()
		p.write(func(e *edit) { e.fill(7, 9, 200) })
		p.commit()
	}},
	{name: "add a text column", needs: "remove", memory: 1, prepare: func(r *rig) {
		r.addKinds()
		ok(r.t, toggleText(r.Index, &r.model, nil))
		smallCommits(2)(r)
	}, run: func(p *pipeline) {
		p.write(func(e *edit) { e.drop(0, 1); e.fill(8, 12, 100) })
		p.did(toggleText(p.ix, &p.written, p.history))
		p.commit()
	}},
	{name: "fold deletes", needs: ".del", heavy: true, prepare: func(r *rig) {
		r.apply(func(e *edit) { e.pad(0, 16500) })
		r.commit()
		r.drop(0, 4090)
	}, run: func(p *pipeline) {
		p.write(func(e *edit) { e.drop(4090, 4100) })
		p.refresh()
		p.commit()
	}},
}

func smallCommits(n int) func(*rig) {
	return func(r *rig) {
		for i := range n {
			r.fill(5*i, 5*i+5, 0)
			r.commit()
		}
	}
}

func (w workload) start(t *testing.T) (files map[string][]byte, m model) {
	if w.prepare == nil {
		return nil, m
	}
	r := newRig(t)
	w.prepare(r)
	if !w.killed {
		ok(t, r.Close())
	}
	return r.fault.Contents(), r.model
}

// A pipeline carries on after errors, and knows what it has been told is durable.
type pipeline struct {
	t       *testing.T
	dir     *faultdir.Dir
	ix      *Index
	failure error // the only one allowed
	written model
	history map[string]model // by checkpoint
	audited int              // faults when a crash was last tried

	mu      sync.Mutex
	allowed []model // the last acknowledged commit, and those tried since
}

func newPipeline(t *testing.T, files map[string][]byte, m model) *pipeline {
	return &pipeline{
		t: t, dir: faultdir.From(files), written: m,
		history: map[string]model{m.checkpoint: m}, allowed: []model{m},
	}
}

func (p *pipeline) open(w workload) bool {
	o := twoColumns()
	o.MemoryBudget = w.memory
	ix, err := openIn(p.dir, o)
	p.ix = ix
	return p.did(err)
}

// did waits for the background, so that the calls come in much the same order in every run.
func (p *pipeline) did(err error) bool {
	p.t.Helper()
	if err != nil && !errors.Is(err, p.failure) {
		p.t.Fatalf("%v\n%v", err, p.dir.Log())
	}
	if p.ix != nil {
		_ = hidden.Of(p.ix).AwaitIdle(bg) // fails only after Close
	}
	return err == nil
}

func (p *pipeline) write(do func(*edit)) {
	e := edit{model: p.written.clone()}
	do(&e)
	e.checkpoint = strconv.Itoa(len(p.history))
	e.SetCheckpoint([]byte(e.checkpoint))
	if p.did(p.ix.Write(bg, &e.Batch)) {
		p.written, p.history[e.checkpoint] = e.model, e.model
	}
}

func (p *pipeline) toggle() {
	if p.did(p.written.toggle(p.ix)) {
		p.written = p.written.toggled()
		for checkpoint, m := range p.history {
			p.history[checkpoint] = m.toggled()
		}
	}
}

func (p *pipeline) allow(models ...model) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allowed = models
}

func (p *pipeline) refresh() { p.did(p.ix.Refresh(bg)) }

func (p *pipeline) commit() bool { return p.persist(func() error { return p.ix.Commit(bg) }) }

func (p *pipeline) persist(call func() error) bool {
	p.allow(append(slices.Clone(p.allowed), p.written)...)
	err := call()
	if err == nil {
		p.allow(p.written)
	}
	p.audit()
	return p.did(err)
}

func (p *pipeline) rollback() {
	err := p.ix.Rollback(bg)
	p.written = p.allowed[0]
	if err == nil {
		p.allow(p.written)
	}
	p.audit()
	p.did(err)
}

// audit tries a crash after each of the first calls that follow a fault.
func (p *pipeline) audit() {
	p.t.Helper()
	if p.dir.Faults() > 0 && p.audited < 2 {
		p.audited++
		if err := recovers(p.dir.CrashRandom(uint64(p.dir.Calls())), p.allowed); err != nil {
			p.t.Fatalf("after a crash: %v\n%v", err, p.dir.Log())
		}
	}
}

// recovers checks that a writer finds one of the models, whole, and makes it durable.
func recovers(dir *faultdir.Dir, allowed []model) error {
	o := twoColumns()
	for _, m := range allowed {
		m.columns(&o)
	}
	ix, err := openIn(dir, o)
	if err != nil {
		return err
	}
	found, durable := string(ix.Checkpoint()), dir.Crash()
	at := slices.IndexFunc(allowed, func(m model) bool { return m.checkpoint == found })
	if at < 0 {
		return errors.Join(fmt.Errorf("found checkpoint %q, and expected %q", found, allowed[0].checkpoint), ix.Close())
	}
	if err := cmp.Or(allowed[at].differs(ix), ix.Check(bg), ix.Close(), litter(dir), dir.Leaks()); err != nil {
		return err
	}
	ix, err = openIn(durable, Options{ReadOnly: true})
	if err != nil {
		return err
	}
	if got := string(ix.Checkpoint()); got != found {
		err = fmt.Errorf("Open showed checkpoint %q, and a second crash leaves %q", found, got)
	}
	return errors.Join(err, ix.Close())
}

// stride is 1, but skips most calls of a heavy workload under -short.
func (w workload) stride() int {
	if w.heavy {
		return sized(1, 23)
	}
	return sized(1, 3)
}

func TestFailEachCall(t *testing.T) {
	for _, w := range workloads {
		files, m := w.start(t)
		for _, mode := range []string{"once", "for good", "disk full"} {
			t.Run(w.name+"/"+mode, func(t *testing.T) {
				for n := 1; ; n += w.stride() {
					p := newPipeline(t, files, m)
					dir := p.dir // which a crash replaces
					if p.fail(w, mode, n); dir.Faults() == 0 {
						break
					}
					// A full disk is first met by the next call that takes space.
					for log := p.dir.Log(); mode == "disk full" && n < len(log) && !takesSpace(log[n-1]); {
						n++
					}
				}
			})
		}
	}
}

func takesSpace(c faultdir.Call) bool {
	free := []faultdir.Op{
		faultdir.Open, faultdir.Append, faultdir.Read, faultdir.Map, faultdir.List, faultdir.Lock, faultdir.Remove,
	}
	return !slices.Contains(free, c.Op)
}

func (p *pipeline) fail(w workload, mode string, n int) {
	defer func() {
		if p.t.Failed() {
			p.t.Log("the fault was at call", n)
		}
	}()
	switch p.failure = faultdir.EIO; mode {
	case "once":
		p.dir.FailOnce(n, p.failure)
	case "disk full":
		p.failure = faultdir.ENOSPC
		fallthrough
	default:
		p.dir.FailFrom(n, p.failure)
	}
	if !p.open(w) {
		ok(p.t, p.dir.Leaks())
		if p.dir.Heal(); mode == "for good" {
			p.dir = p.dir.Crash()
		}
		ok(p.t, recovers(p.dir, p.allowed))
		return
	}
	w.run(p)
	ok(p.t, p.history[string(p.ix.Checkpoint())].differs(p.ix))
	p.audited = 2
	if mode == "for good" {
		p.persist(p.ix.Close)
		ok(p.t, recovers(p.dir.CrashRandom(uint64(n)), p.allowed))
	} else {
		for name := range p.dir.Contents() {
			if mode == "disk full" && strings.HasSuffix(name, ".tmp") {
				p.t.Errorf("%s stays on a full disk", name)
			}
		}
		p.dir.Heal()
		p.failure = nil
		p.commit()
		p.persist(p.ix.Close)
		ok(p.t, litter(p.dir))
		ok(p.t, recovers(p.dir.Crash(), p.allowed))
	}
	ok(p.t, p.dir.Leaks())
}

// A wreck is what a crash left, and the states that it may hold.
type wreck struct {
	how     string
	dir     *faultdir.Dir
	allowed []model
}

// wrecks crashes a directory in several ways before each call, and keeps the distinct results.
// It returns a function that tries the present too, stops, and gives them all.
func wrecks(dir *faultdir.Dir, lock sync.Locker, allowed func() []model) func() []wreck {
	all := map[string]wreck{}
	hook := func(c faultdir.Call) error {
		lock.Lock()
		defer lock.Unlock()
		copies := map[string]*faultdir.Dir{"crash": dir.Crash(), "kill": dir.Kill()}
		for seed := range uint64(sized(4, 1)) {
			copies[fmt.Sprint("random crash ", seed)] = dir.CrashRandom(uint64(c.N)<<8 | seed)
		}
		for how, after := range copies {
			key := fmt.Sprint(how == "kill", len(allowed()), allowed()[0].checkpoint)
			files := after.Contents()
			for _, name := range slices.Sorted(maps.Keys(files)) {
				key += fmt.Sprint(name, xxhash.Sum64(files[name]))
			}
			if _, seen := all[key]; !seen {
				all[key] = wreck{fmt.Sprintf("%s before call %d, %v", how, c.N, c), after, allowed()}
			}
		}
		return nil
	}
	dir.SetHook(hook)
	return func() []wreck {
		dir.SetHook(nil)
		_ = hook(faultdir.Call{})
		return slices.Collect(maps.Values(all))
	}
}

func TestCrashAtEachCall(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			files, m := w.start(t)
			p := newPipeline(t, files, m)
			finish := wrecks(p.dir, &p.mu, func() []model { return p.allowed })
			p.open(w)
			w.run(p)
			p.persist(p.ix.Close)
			if !strings.Contains(fmt.Sprint(p.dir.Log()), w.needs) {
				t.Errorf("no call has %q", w.needs)
			}
			for i, wreck := range finish() {
				if w.heavy && i%sized(1, 8) != 0 {
					continue
				}
				if err := recovers(wreck.dir, wreck.allowed); err != nil {
					t.Fatalf("%s: %v", wreck.how, err)
				}
			}
		})
	}
}

// A backup goes from one state to another with new segments, a merge, and deletes in a file.
func TestFailAndCrashEachCallOfBackup(t *testing.T) {
	unraced(t)
	r, first := newRig(t), faultdir.New()
	r.apply(func(e *edit) { e.pad(100, 16600) })
	r.refresh()
	smallCommits(2)(r)
	ok(t, backUp(r, first))
	before := r.clone()
	r.drop(5, 4200)
	r.fill(20000, 20005, 0)
	r.commit()
	r.rest()

	// holds compares counts and checksums, since Backup copies bytes.
	holds := func(dir *faultdir.Dir, allowed ...model) error {
		ix, err := openIn(dir, Options{ReadOnly: true})
		if err != nil {
			return err
		}
		if rows := ix.Stats().Rows; !slices.ContainsFunc(allowed, func(m model) bool { return len(m.facts) == rows }) {
			err = fmt.Errorf("it has %d rows", rows)
		}
		return errors.Join(err, ix.Check(bg), ix.Close())
	}
	finishes := func(dir *faultdir.Dir) error {
		return cmp.Or(backUp(r, dir), holds(dir.Crash(), r.model), litter(dir), dir.Leaks())
	}
	for _, files := range []map[string][]byte{nil, first.Contents()} {
		for _, plan := range []func(*faultdir.Dir, int, error){(*faultdir.Dir).FailOnce, (*faultdir.Dir).FailFrom} {
			for n, faults := 1, 1; faults > 0; n++ {
				dir := faultdir.From(files)
				plan(dir, n, faultdir.EIO)
				err := backUp(r, dir)
				faults = dir.Faults()
				dir.Heal()
				switch {
				case err == nil:
					err = holds(dir.Crash(), r.model)
				case !errors.Is(err, faultdir.EIO):
				case files == nil:
					err = nil
				case faults == 1:
					err = holds(dir, before)
				default: // it could not take its manifest away again
					err = holds(dir, before, r.model)
				}
				if err := cmp.Or(err, finishes(dir)); err != nil {
					t.Fatalf("failing call %d: %v\n%v", n, err, dir.Log())
				}
			}
		}
		dir := faultdir.From(files)
		finish := wrecks(dir, new(sync.Mutex), func() []model { return []model{before} })
		ok(t, backUp(r, dir))
		for _, wreck := range finish() {
			err := holds(wreck.dir, before, r.model)
			if files == nil && (errors.Is(err, ErrNoIndex) ||
				errors.Is(err, ErrCorrupt) && strings.Contains(err.Error(), ".manifest file is missing")) {
				err = nil
			}
			if err := cmp.Or(err, finishes(wreck.dir)); err != nil {
				t.Fatalf("%s: %v", wreck.how, err)
			}
		}
		r.mustHold(dir)
	}
}
