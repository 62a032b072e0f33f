package main

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/segivf/segivf"
)

func TestFrozenKindsOfColumn(t *testing.T) {
	eachFrozen(t, "kinds", func(t *testing.T, dir string, want kindAnswers) {
		ix, err := segivf.Open(dir, segivf.Options{})
		ok(t, err)
		defer ix.Close()
		if s := ix.Stats(); len(s.Segments) != 2 || s.Deleted == 0 {
			t.Errorf("%d deletes in %d segments", s.Deleted, len(s.Segments))
		}
		same := func(a, b float32) bool { return near(float64(a), float64(b), rounding) }
		for _, state := range []string{"as frozen", "merged"} {
			ok(t, ix.Check(t.Context()))
			got, err := askKinds(t.Context(), ix, want.Searches)
			ok(t, err)
			gotFields, _ := json.Marshal(got.Doc.Fields)
			wantFields, _ := json.Marshal(want.Doc.Fields)
			sameVector := func(a, b []float32) bool { return slices.EqualFunc(a, b, same) }
			if !reflect.DeepEqual(got.Columns, want.Columns) || !maps.Equal(got.Phrases, want.Phrases) ||
				string(gotFields) != string(wantFields) || !reflect.DeepEqual(got.Doc.Sparse, want.Doc.Sparse) ||
				!slices.EqualFunc(got.Doc.Multivectors["tokens"], want.Doc.Multivectors["tokens"], sameVector) {
				t.Errorf("%s: got %+v, want %+v", state, got, want)
			}
			for i, s := range want.Searches {
				hits := got.Searches[i].Hits
				if !sameHits(hits, s.Hits) {
					t.Errorf("%s: got %v, want %+v", state, hits, s)
				}
			}
			ok(t, ix.Compact(t.Context(), 1))
		}
	})
}
