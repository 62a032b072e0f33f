package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/google/uuid"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

const someUUID = "550e8400-e29b-41d4-a716-446655440000"

func aliasOf(id string) string { return uuid.NewSHA1(uuid.NameSpaceURL, []byte("segivf:"+id)).String() }

// indexOfIDs stores a row for each id, whose vector and field "at" are its position.
func indexOfIDs(t *testing.T, collection bool, ids []string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	ix, err := Open(dir, Options{Dim: 1, Metric: L2})
	ok(t, err)
	var b Batch
	for i, id := range ids {
		b.Upsert(Doc{ID: id, Vector: []float32{float32(i)}, Fields: map[string]any{"at": i}})
	}
	if collection {
		b.SetCheckpoint([]byte(`{"segivf_collection":1}`))
	}
	ok(t, errors.Join(ix.Write(bg, &b), ix.Close()))
	return dir
}

func scrolled(t *testing.T, ix *Index, s Scroll) (ids []string) {
	t.Helper()
	for d, err := range ix.Scroll(bg, s) {
		ok(t, err)
		ids = append(ids, d.ID)
	}
	return ids
}

func asStored(dir string) (*Index, error)  { return Open(dir, Options{}) }
func forPeople(dir string) (*Index, error) { return Open(dir, Options{ClientIDs: true}) }

func asPoints(dir string) (*Index, error) {
	ix, err := asStored(dir)
	if err == nil {
		hidden.Of(ix).UsePointIDs()
	}
	return ix, err
}

func TestEveryMethodSpellsIDsInTheIndexsForm(t *testing.T) {
	const zero, ten = "00000000000000000000", "00000000000000000010"
	padded := []string{zero, ten, "007", "doc-1", "uuid:" + someUUID}
	plain := []string{"0", "007", "10", "18446744073709551616", someUUID, "doc-1"}
	alias := func(id string) string { return "uuid:" + aliasOf(id) }
	for name, c := range map[string]struct {
		collection    bool
		open          func(dir string) (*Index, error)
		stored, shown []string
	}{
		"a collection, as stored":  {true, asStored, padded, padded},
		"a collection, for people": {true, forPeople, padded, []string{"0", "10", "007", "doc-1", someUUID}},
		"a collection, as points": {true, asPoints, padded,
			[]string{zero, ten, alias("007"), alias("doc-1"), padded[4]}},
		"an index, for people": {false, forPeople, plain, plain},
		"an index, as points": {false, asPoints, plain,
			[]string{zero, alias("007"), ten, alias(plain[3]), "uuid:" + someUUID, alias("doc-1")}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := indexOfIDs(t, c.collection, c.stored)
			ix, err := c.open(dir)
			ok(t, err)
			for i, id := range c.shown {
				d, err := ix.Get(bg, id)
				ok(t, err)
				q := Query{Vector: []float32{0}, K: 9, Filter: And(Not(IDs("absent")), IDs(id))}
				hits, err := ix.SearchBatch(bg, []Query{q, {K: 9, From: []Query{q, q}}})
				ok(t, err)
				n, err := ix.Count(bg, Not(IDs(id)))
				ok(t, err)
				if d.ID != id || d.Fields["at"] != int64(i) || len(hits[0]) != 1 || hits[0][0].ID != id ||
					len(hits[1]) != 1 || hits[1][0].ID != id || n != len(c.shown)-1 {
					t.Errorf("%s gives %+v, %+v and a count of %d", id, d, hits, n)
				}
				isID := MatchID(id, func(seen string) bool { return seen == id })
				if got := scrolled(t, ix, Scroll{Filter: isID}); !slices.Equal(got, []string{id}) {
					t.Errorf("a test for %s passes %q", id, got)
				}
				if got := scrolled(t, ix, Scroll{From: id}); !slices.Equal(got, c.shown[i:]) {
					t.Errorf("a scroll from %s gives %q", id, got)
				}
				ok(t, ix.Upsert(bg, d))
			}
			var b Batch
			b.Delete(c.shown[0])
			b.DeleteWhere(IDs(c.shown[1]))
			ok(t, errors.Join(ix.Write(bg, &b), ix.Close()))

			ix, err = Open(dir, Options{ReadOnly: true})
			ok(t, err)
			defer ix.Close()
			if got := scrolled(t, ix, Scroll{Filter: Not(Exists("segivf_id"))}); !slices.Equal(got, c.stored[2:]) {
				t.Errorf("the index is left with %q", got)
			}
		})
	}
}

func TestOneCallRespellsAFilterOnce(t *testing.T) {
	const rows, repeats = 1000, 50
	ids, padded := make([]string, rows), make([]string, rows)
	for i := range ids {
		ids[i], padded[i] = strconv.Itoa(i), fmt.Sprintf("%020d", i)
	}
	ix, err := Open(indexOfIDs(t, true, padded), Options{ClientIDs: true, ReadOnly: true})
	ok(t, err)
	defer ix.Close()
	all := IDs(ids...)
	rescore := func(c Candidate) (float32, error) {
		matches, err := c.Matches(all)
		if !matches {
			t.Errorf("%s does not match", c.ID)
		}
		return 0, err
	}
	for name, queries := range map[string][]Query{
		"a batch":     slices.Repeat([]Query{{Vector: []float32{0}, K: 1, Filter: all}}, repeats),
		"a rescoring": {{From: []Query{{Vector: []float32{0}, K: repeats}}, Rescore: rescore, K: 1}},
	} {
		allocations := testing.AllocsPerRun(1, func() {
			hits, err := ix.SearchBatch(bg, queries)
			if err != nil || hits[0][0].ID != "0" {
				t.Errorf("%s gives %v, %v", name, hits, err)
			}
		})
		if allocations > rows*repeats/4 { // padding an id takes one
			t.Errorf("%s makes %v allocations", name, allocations)
		}
	}
}

func TestAnAliasCarriesItsIDToAnotherIndex(t *testing.T) {
	from, err := asPoints(indexOfIDs(t, false, []string{"a", "b", "c"}))
	ok(t, err)
	defer from.Close()
	dir := indexOfIDs(t, true, nil)
	to, err := asPoints(dir)
	ok(t, err)
	d, err := from.Get(bg, "uuid:"+aliasOf("b"))
	ok(t, errors.Join(err, to.Upsert(bg, d), to.Close()))

	to, err = Open(dir, Options{ClientIDs: true})
	ok(t, err)
	defer to.Close()
	for _, id := range []string{"b", aliasOf("b")} {
		if got, err := to.Get(bg, id); got.ID != "b" || !maps.Equal(got.Fields, map[string]any{"at": int64(1)}) {
			t.Errorf("%s gives %+v, %v", id, got, err)
		}
	}

	ok(t, errors.Join(from.Delete(bg, d.ID), from.Compact(bg, 1)))
	for _, err := range from.Scroll(bg, Scroll{From: d.ID}) {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("a scroll from an alias that has gone gives %v", err)
		}
	}
}

func TestAnErrorNamesTheIDAsItWasGiven(t *testing.T) {
	ix, err := Open(indexOfIDs(t, true, nil), Options{ClientIDs: true})
	ok(t, err)
	defer ix.Close()
	err = ix.Upsert(bg, Doc{ID: "7", Vector: []float32{1, 2}})
	if row, _ := errors.AsType[*RowError](err); row == nil || row.ID != "7" {
		t.Errorf("got %v", err)
	}
}

func TestSettingsAreKeptApartFromTheCheckpoint(t *testing.T) {
	dir := indexOfIDs(t, true, []string{"a"})
	ix, err := Open(dir, Options{})
	ok(t, err)
	set := hidden.Of(ix).SetSettings
	ok(t, errors.Join(set(bg, `{"a":1}`), ix.Commit(bg), set(bg, `{}`), ix.Rollback(bg)))
	if err := set(bg, "\xff"); !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v", err)
	}
	backup := t.TempDir()
	ok(t, errors.Join(ix.Delete(bg, "a"), ix.Commit(bg), ix.Backup(bg, backup), ix.Close()))
	for _, dir := range []string{dir, backup} {
		ix, err := Open(dir, Options{ReadOnly: true})
		ok(t, err)
		if got := hidden.Of(ix).Settings() + string(ix.Checkpoint()); got != `{"a":1}{"segivf_collection":1}` {
			t.Errorf("got %s", got)
		}
		ok(t, ix.Close())
	}
}

func TestOnlyChosenFieldsAndVectorsComeBack(t *testing.T) {
	ix, err := Open(t.TempDir(), Options{Dim: 1, Metric: L2, Columns: map[string]Column{"b": {Dim: 1, Metric: L2}}})
	ok(t, err)
	defer ix.Close()
	b := map[string][]float32{"b": {2}}
	d := Doc{ID: "a", Vector: []float32{1}, Vectors: b, Fields: map[string]any{"x": "1", "y": "2", "z": "3"}}
	ok(t, errors.Join(ix.Upsert(bg, d), ix.Refresh(bg)))
	fields, vectors := []string{"z", "x", "absent"}, []string{"b"}

	hits, err := ix.Search(bg, Query{Vector: []float32{1}, K: 1, OnlyFields: fields, OnlyVectors: vectors})
	ok(t, err)
	if !reflect.DeepEqual(hits, []Hit{{ID: "a", Vectors: b, Fields: map[string]any{"x": "1", "z": "3"}}}) {
		t.Errorf("got %+v", hits)
	}
	_, err = ix.Search(bg, Query{Vector: []float32{1}, K: 1, OnlyVectors: []string{"c"}})
	if !errors.Is(err, ErrInvalid) {
		t.Errorf("an unknown column gives %v", err)
	}
}
