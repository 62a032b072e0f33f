package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/segivf/segivf"
)

// A model with kinds has a sparse column "s" and a multivector column "m", whose values follow from a fact's a,
// and a field "t", which follows from its n. While the model has text, a text column holds that field.

func (f fact) sparse() SparseVector {
	return SparseVector{Indices: []uint32{uint32(f.a % 7), uint32(7 + f.a%50)}, Values: []float32{float32(f.a), -1}}
}

func (f fact) multivector() [][]float32 {
	first := 1 + f.a%(poolSize-3)
	return vectorPool()[""][first:][:1+f.a%3]
}

func textOf(n int) string { return fmt.Sprintf("x%d x%d", n%5, n%7) + strings.Repeat(" y", n%4) }

// withKinds gives a fact's document its further values.
func (f fact) withKinds(d Doc) Doc {
	if f.a != 0 {
		d.Sparse = map[string]SparseVector{"s": f.sparse()}
		d.Multivectors = map[string][][]float32{"m": f.multivector()}
	}
	if f.n != 0 {
		d.Fields["t"] = textOf(f.n)
	}
	return d
}

// addKinds gives an empty rig a column of each kind.
func (r *rig) addKinds() {
	r.t.Helper()
	ok(r.t, r.AddColumn(bg, "s", Column{Kind: SparseColumn}))
	ok(r.t, r.AddColumn(bg, "m", Column{Kind: MultivectorColumn, Dim: 8, Metric: L2}))
	ok(r.t, r.toggleText(r.Index))
	r.kinds, r.text = true, true
}

// toggleText drops the text column, or adds it if the model lacks it.
func (m model) toggleText(ix *Index) error {
	if m.text {
		return ix.DropColumn(bg, "t")
	}
	return ix.AddColumn(bg, "t", Column{Kind: TextColumn, Language: "neutral"})
}

// toggleText changes a model and the history of those that may still be visible, once the index has changed.
func toggleText(ix *Index, m *model, history map[string]model) error {
	if err := m.toggleText(ix); err != nil {
		return err
	}
	m.text = !m.text
	for checkpoint, earlier := range history {
		earlier.text = m.text
		history[checkpoint] = earlier
	}
	return nil
}

func (f fact) hasKinds(d Doc) bool {
	want := f.withKinds(f.doc(d.ID))
	return reflect.DeepEqual(d.Sparse, want.Sparse) && reflect.DeepEqual(d.Multivectors, want.Multivectors) &&
		d.Fields["t"] == want.Fields["t"]
}

// kindsDiffer compares a search of each further column with a scan of the model.
func (m model) kindsDiffer(v view) error {
	if _, has := v.Columns()["t"]; has != m.text {
		return fmt.Errorf("the columns are %v", slices.Collect(maps.Keys(v.Columns())))
	}
	if !m.kinds {
		return nil
	}
	query := factOf(len(m.facts)).multivector()
	sparse, multi := map[string]float64{}, map[string]float64{}
	for id, f := range m.facts {
		if f.a%7 == 3 {
			sparse[id] = 2 * float64(f.a)
		}
		for i := 0; f.a != 0 && i < len(query); i++ {
			nearest := math.Inf(1)
			for _, x := range f.multivector() {
				nearest = min(nearest, distance(x, query[i]))
			}
			multi[id] = -math.Hypot(multi[id], nearest)
		}
	}
	err := errors.Join(
		ranksDiffer(v, Query{Sparse: SparseVector{Indices: []uint32{3}, Values: []float32{2}}}, sparse, 1),
		ranksDiffer(v, Query{Multivector: query, Exact: true}, multi, -1))
	if err != nil || !m.text {
		return err
	}
	return ranksDiffer(v, Query{Text: "x1"}, m.bm25("x1"), 1)
}

func (m model) bm25(word string) map[string]float64 {
	var texts, words float64
	counts := map[string]float64{}
	for id, f := range m.facts {
		if f.n != 0 {
			texts, words = texts+1, words+float64(2+f.n%4)
			counts[id] = float64(strings.Count(textOf(f.n), word))
		}
	}
	maps.DeleteFunc(counts, func(_ string, count float64) bool { return count == 0 })
	idf := math.Log(1 + (texts-float64(len(counts))+0.5)/(float64(len(counts))+0.5))
	for id, count := range counts {
		counts[id] = idf * count * 2.2 / (count + 1.2*(0.25+0.75*float64(2+m.facts[id].n%4)*texts/words))
	}
	return counts
}

// ranksDiffer checks that a search's scores, times a sign, are the greatest of some.
func ranksDiffer(v view, q Query, scores map[string]float64, sign float64) error {
	q.K = 20
	hits, err := v.Search(bg, q)
	best := slices.Sorted(maps.Values(scores))
	if err != nil || len(hits) != min(q.K, len(best)) {
		return errors.Join(err, fmt.Errorf("%+v gave %d hits of %d matches", q, len(hits), len(best)))
	}
	for rank, h := range hits {
		want, live := scores[h.ID]
		if !live || math.Abs(sign*float64(h.Score)-want) > 1e-3 || want < best[len(best)-1-rank]-2e-3 {
			return fmt.Errorf("%+v gave %+v at rank %d: live %v, score %v", q, h, rank, live, want)
		}
	}
	return nil
}

func TestATextColumnIsAddedWhileWritesGoOn(t *testing.T) {
	r := newRig(t, budget(256<<10))
	r.addKinds()
	r.fill(0, 1200, 0)
	for round := range 2 {
		ok(t, toggleText(r.Index, &r.model, nil))
		r.commit()
		var adding sync.WaitGroup
		var err error
		added, before := make(chan struct{}), r.model
		adding.Go(func() {
			defer close(added)
			err = before.toggleText(r.Index)
		})
		for i, done := 0, false; !done; i++ {
			r.apply(func(e *edit) { e.fill(40*i, 40*i+30, round+i); e.drop(40*i+30, 40*i+35) })
			r.refresh()
			select {
			case <-added:
				done = true
			default:
				done = i == 25
			}
		}
		adding.Wait()
		ok(t, err)
		r.text = true
		r.commit()
		r.verify()
	}
	ok(t, r.Close())
	ok(t, litter(r.fault))
}
