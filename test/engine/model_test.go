package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/test/faultdir"
)

// modelSeed returns SEGIVF_SEED, or else a new seed. If the test fails, it says how to run it again.
func modelSeed(t *testing.T) uint64 {
	seed := rand.Uint64()
	if text := os.Getenv("SEGIVF_SEED"); text != "" {
		given, err := strconv.ParseUint(text, 10, 64)
		ok(t, err)
		seed = given
	}
	replay := fmt.Sprintf("SEGIVF_SEED=%d go test ./test/engine -short=%t -run '^%s$'", seed, testing.Short(), t.Name())
	fmt.Println(replay) // unlike the test's log, this survives a panic in the background or a time-out
	return seed
}

// A walk does random things to an index. Each batch has a checkpoint of its own, which says what
// any view must hold.
type walk struct {
	*rig
	*rand.Rand
	ids, batches int
	memory       int64
	far          int // added to the new positions in the column ""
	committed    model
	history      map[string]model // the states that may be visible

	snapshots         map[*Snapshot]model
	follower, replica *Index
	backup            *faultdir.Dir
}

func (w *walk) fact() fact {
	f := fact{w.far + 1 + w.IntN(poolSize), 1 + w.IntN(poolSize), 1 + w.IntN(1000)}
	switch w.IntN(8) {
	case 0:
		f.a = 0
	case 1, 2:
		f.b = 0
	case 3:
		f.n = 0
	}
	if w.dropped {
		f.b = 0
	}
	return f
}

func addToN(fields map[string]any) error {
	n, _ := fields["n"].(int64)
	fields["n"] = n + 1
	return nil
}

// edit is addToN, with the text that goes with the new n if the model has kinds.
func (w *walk) edit(fields map[string]any) error {
	err := addToN(fields)
	if w.kinds {
		fields["t"] = textOf(int(fields["n"].(int64)))
	}
	return err
}

// change adds one operation to a batch, and reports whether the batch can still succeed.
func (w *walk) change(e *edit) bool {
	at, low := w.IntN(w.ids), 1+w.IntN(1000)
	id, band := idOf(at), Range("n", Bounds{Gte: low, Lt: low + 10})
	old, found := e.facts[id]
	switch kind := w.IntN(100); {
	case kind < 50:
		e.put(id, w.fact())
	case kind < 53:
		for i := range w.IntN(min(w.ids, 1500)) {
			e.put(idOf((at+i)%w.ids), w.fact())
		}
	case kind < 73:
		e.drop(at, at+1)
	case kind < 75:
		e.drop(at, at+w.IntN(w.ids/8))
	case kind < 78:
		e.DeleteWhere(band)
		maps.DeleteFunc(e.facts, func(_ string, f fact) bool { return f.n >= low && f.n < low+10 })
	case kind < 82:
		e.EditWhere(band, w.edit)
		for id, f := range e.facts {
			if f.n >= low && f.n < low+10 {
				e.facts[id] = fact{f.a, f.b, f.n + 1}
			}
		}
	case kind < 91:
		e.Edit(id, w.edit)
		e.facts[id] = fact{old.a, old.b, old.n + 1}
		return found
	case kind < 99:
		old.b = w.fact().b
		e.SetVectors(id, map[string][]float32{"b": old.vector("b")})
		e.facts[id] = old
		return found && !w.dropped
	default:
		e.Upsert(Doc{ID: id, Vector: make([]float32, 3)})
		return false
	}
	return true
}

func (w *walk) write() {
	w.batches++
	e, sound := edit{model: w.clone()}, true
	for range 1 + w.IntN(6) {
		sound = w.change(&e) && sound
	}
	e.checkpoint = strconv.Itoa(w.batches)
	e.SetCheckpoint([]byte(e.checkpoint))
	switch err := w.Write(bg, &e.Batch); {
	case sound:
		ok(w.t, err)
		w.model, w.history[e.checkpoint] = e.model, e.model
	case !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrInvalid):
		w.t.Fatalf("a bad batch gave %v", err)
	}
}

// visible returns the model of what the index shows, which the memory budget may have advanced.
func (w *walk) visible() model {
	m, known := w.history[string(w.Checkpoint())]
	if !known {
		w.t.Fatalf("checkpoint %q is visible", w.Checkpoint())
	}
	return m
}

func (w *walk) shown() { w.history = map[string]model{w.checkpoint: w.model} }

func (w *walk) follow(ix **Index, dir *faultdir.Dir, want model) {
	if *ix == nil {
		opened, err := openIn(dir, Options{ReadOnly: true})
		ok(w.t, err)
		*ix = opened
		w.t.Cleanup(func() { ok(w.t, opened.Close()) })
	}
	ok(w.t, (*ix).Refresh(bg))
	ok(w.t, want.differs((*ix)))
}

func (w *walk) step() {
	switch kind := w.IntN(200); {
	case kind < 100:
		w.write()
	case kind < 130:
		w.refresh()
		w.shown()
	case kind < 145:
		w.commit()
		w.committed = w.model
		w.shown()
	case kind < 149:
		ok(w.t, w.Rollback(bg))
		w.model = w.committed
		w.shown()
	case kind < 151:
		ok(w.t, w.Compact(bg, 1+w.IntN(3)))
		w.shown()
	case kind < 153:
		w.reopen(budget(w.memory))
		w.committed = w.model
		w.shown()
	case kind < 156:
		ok(w.t, w.committed.storedDiffers(w.fault.CrashRandom(w.Uint64())))
	case kind < 159:
		w.follow(&w.follower, w.fault, w.committed)
	case kind < 162:
		ok(w.t, backUp(w, w.backup))
		w.follow(&w.replica, w.backup, w.visible())
	case kind < 165:
		s, err := w.Snapshot()
		ok(w.t, err)
		w.snapshots[s] = w.visible()
		if len(w.snapshots) > 2 {
			w.closeSnapshots()
		}
	case kind < 166 || kind < 170 && w.dropped:
		w.toggle()
		for checkpoint, m := range w.history {
			w.history[checkpoint] = m.toggled()
		}
	case kind < 171:
		ok(w.t, w.visible().differs(w))
	case kind < 174:
		w.far = poolSize - w.far
	case kind < 177 && w.kinds:
		ok(w.t, toggleText(w.Index, &w.model, w.history))
	case kind < 185:
		id := idOf(w.IntN(w.ids))
		f, found := w.visible().facts[id]
		if d, err := w.Get(bg, id); found != (err == nil) || found && !f.is(d, w.loss()) {
			w.t.Fatalf("Get(%q) = %+v, %v; want %+v (%v)", id, d, err, f, found)
		}
	default:
		column, least := []string{"", "b"}[w.IntN(2)], w.IntN(2)*w.IntN(1010)
		ok(w.t, w.visible().searchDiffers(w, column, factOf(w.IntN(poolSize)), least, w.IntN(2) == 0))
	}
}

func (w *walk) closeSnapshots() {
	for s, want := range w.snapshots {
		ok(w.t, want.differs(s))
		ok(w.t, s.Close())
	}
	clear(w.snapshots)
}

func TestModel(t *testing.T) {
	seed := modelSeed(t)
	for i, c := range []struct {
		name       string
		ids, steps int
		memory     int64
		kinds      bool
	}{
		{"raw", 60, sized(3000, 1000), 1, false},
		{"in memory", 3500, sized(450, 100), 0, false},
		{"in files", 3500, sized(450, 200), 64 << 10, false},
		{"with files of deletes", 24000, sized(200, 40), 0, false},
		{"of every kind", 60, sized(1000, 300), 0, true},
		{"of every kind in files", 1200, sized(200, 60), 64 << 10, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			empty := model{precision: []Precision{Int8, Float16, Int6}[(seed+uint64(i))%3]}
			withB := func(o *Options) { o.Columns["b"] = empty.columnB() }
			w := &walk{
				rig: newRig(t, budget(c.memory), withB), Rand: rand.New(rand.NewPCG(seed, uint64(i))),
				ids: c.ids, memory: c.memory,
			}
			w.model = empty
			w.snapshots, w.backup = map[*Snapshot]model{}, faultdir.New()
			w.fault.SetWindows(i%2 == 1)
			if c.kinds {
				w.addKinds()
			}
			if c.ids > 20000 {
				w.apply(func(e *edit) { e.pad(0, c.ids) })
				w.commit()
				w.drop(0, 4200)
			}
			w.commit()
			w.committed = w.model
			w.shown()
			for range c.steps {
				w.step()
			}
			w.commit()
			w.verify()
			w.closeSnapshots()
			ok(t, errors.Join(backUp(w, w.backup), w.storedDiffers(w.backup), litter(w.backup)))
		})
	}
}

// Each writer owns some ids, and each of its batches gives one of its groups a higher n throughout.
// So a view is sound if every group is whole, and holds a batch if its n has been reached.
func TestModelWithConcurrentWriters(t *testing.T) {
	const writers, groups, size = 4, 30, 25
	seed, r := modelSeed(t), newRig(t, budget(256<<10))
	member := func(writer, group, i int) string { return idOf((writer*groups+group)*size + i) }
	reached := func(v view, writer, group, least int) error {
		ids := make([]string, size)
		for i := range ids {
			ids[i] = member(writer, group, i)
		}
		rows := map[int64]int{}
		for d, err := range v.Scroll(bg, Scroll{Filter: IDs(ids...), WithFields: true}) {
			if err != nil {
				return err
			}
			rows[d.Fields["n"].(int64)]++
		}
		for n, count := range rows {
			if count == size && int(n) >= least {
				return nil
			}
		}
		if len(rows) == 0 && least == 0 {
			return nil
		}
		return fmt.Errorf("group %d of writer %d has these rows by n: %v; want %d of one n from %d",
			group, writer, rows, size, least)
	}
	stored := func(dir *faultdir.Dir, writer, group, least int) error {
		ix, err := openIn(dir, Options{ReadOnly: true})
		if err != nil {
			return err
		}
		return errors.Join(reached(ix, writer, group, least), ix.Close())
	}

	var (
		writing, watching sync.WaitGroup
		done              atomic.Bool
		written           [writers]map[string]fact
	)
	for writer := range writers {
		writing.Go(func() {
			random, facts := rand.New(rand.NewPCG(seed, uint64(writer))), map[string]fact{}
			written[writer] = facts
			for n := 1; n <= sized(100, 50) && !t.Failed(); n++ {
				e, group := edit{model: model{facts: facts}}, random.IntN(groups)
				for i := range size {
					e.Delete(member(writer, group, i))
					e.put(member(writer, group, i), fact{1 + random.IntN(poolSize), 1 + random.IntN(poolSize), n})
				}
				err := r.Write(bg, &e.Batch)
				switch kind := random.IntN(40); {
				case kind < 10:
					err = errors.Join(err, r.Refresh(bg), reached(r, writer, group, n))
				case kind < 14:
					err = errors.Join(err, r.Commit(bg),
						stored(r.fault.Crash(), writer, group, n), stored(r.fault, writer, group, n))
				case kind < 15:
					err = errors.Join(err, r.Compact(bg, 2))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	watching.Go(func() {
		random, backup := rand.New(rand.NewPCG(seed, writers)), faultdir.New()
		for !done.Load() && !t.Failed() {
			writer, group := random.IntN(writers), random.IntN(groups)
			_, err := r.Search(bg, Query{Vector: factOf(group).vector(""), K: 10})
			err = errors.Join(err, reached(r, writer, group, 0))
			if r.Stats().Rows%size != 0 {
				t.Error("a part of a batch is visible")
			}
			if random.IntN(50) == 0 {
				err = errors.Join(err, r.Check(bg), backUp(r, backup), stored(backup, writer, group, 0))
			}
			if err != nil {
				t.Error(err)
			}
		}
	})
	writing.Wait()
	done.Store(true)
	watching.Wait()
	r.model = r.clone()
	for _, facts := range written {
		maps.Copy(r.facts, facts)
	}
	r.commit()
	r.verify()
	ok(t, r.Close())
	ok(t, litter(r.fault))
}
