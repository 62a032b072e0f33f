package segivf_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

type keyed struct {
	Key uint16 `segivf:"id"`
}

type embedding []float32

type article struct {
	keyed
	Vector embedding           `json:"v" segivf:"vector"`
	Title  []float32           `segivf:"vector,title"`
	Terms  segivf.SparseVector `segivf:"vector,terms"`
	Tokens [][]float32         `segivf:"vector,tokens"`
	Score  float64             `segivf:"score"`

	Lang   string    `json:"lang"`
	Views  uint64    `json:"views,omitzero"`
	Posted time.Time `json:"posted"`
	Tags   []string
	Secret string `json:"-"`
}

func TestStructsComeBackAsTheyWent(t *testing.T) {
	ix, err := segivf.Open(t.TempDir(), segivf.Options{Dim: 2, Metric: segivf.Dot, Columns: map[string]segivf.Column{
		"title": {Dim: 1, Metric: segivf.L2}, "terms": {Kind: segivf.SparseColumn},
		"tokens": {Kind: segivf.MultivectorColumn, Dim: 2, Metric: segivf.Dot},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer ix.Close()
	full := article{
		keyed: keyed{7}, Vector: embedding{1, 2}, Title: []float32{3}, Tokens: [][]float32{{1, 0}, {0, 1}},
		Terms: segivf.SparseVector{Indices: []uint32{4}, Values: []float32{5}},
		Lang:  "en", Views: 1<<64 - 1, Posted: time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC), Tags: []string{"a"},
	}
	given, bare := full, article{keyed: keyed{8}}
	given.Score, given.Secret = 9, "unstored"
	docs, err := segivf.Docs(&given, &bare)
	if err := errors.Join(err, ix.Upsert(t.Context(), docs...), ix.Refresh(t.Context())); err != nil {
		t.Fatal(err)
	}
	if len(docs[0].Fields) != 4 || given.Vector == nil {
		t.Errorf("the fields are %v, and the struct is now %+v", docs[0].Fields, given)
	}

	got := given
	d, err := ix.Get(t.Context(), "8")
	if err := errors.Join(err, d.Decode(&got)); err != nil || !reflect.DeepEqual(got, bare) {
		t.Errorf("got %+v, %v", got, err)
	}
	q := segivf.Query{Vector: []float32{1, 1}, K: 9, WithFields: true, WithVectors: true}
	q.Filter = segivf.Eq("lang", "en")
	hits, err := ix.Search(t.Context(), q)
	if err != nil || len(hits) != 1 {
		t.Fatal(hits, err)
	}
	full.Score = 3
	if err := hits[0].Decode(&got); err != nil || !reflect.DeepEqual(got, full) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFieldMayBeNamedLikeATaggedOne(t *testing.T) {
	type review struct {
		ID      int     `segivf:"id"`
		Score   float32 `segivf:"score"`
		Product string  `json:"id"`
		Stars   int     `json:"score"`
		Grade   string  `json:"Score"`
	}
	given, got := review{ID: 1, Product: "tea", Stars: 4, Grade: "B"}, review{}
	docs, err := segivf.Docs(given)
	if err != nil {
		t.Fatal(err)
	}
	if err := docs[0].Decode(&got); err != nil || got != given {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestStructsThatDoNotFitAreNamed(t *testing.T) {
	docs := func(v any) error {
		_, err := segivf.Docs(v)
		return err
	}
	kept := article{Lang: "en"}
	for want, err := range map[string]error{
		"neither a struct": docs((*article)(nil)),
		"needs a field":    docs(struct{ ID string }{"a"}),
		".V, a []float64": docs(struct {
			V []float64 `segivf:"vector"`
		}{}),
		"two fields": docs(struct {
			A, B string `segivf:"id"`
		}{}),
		"embedded pointer":       docs(struct{ *keyed }{&keyed{1}}),
		"pointer to a struct":    segivf.Doc{}.Decode(kept),
		"not *segivf_test.keyed": segivf.Doc{}.Decode((*keyed)(nil)),
		"out of range":           segivf.Doc{ID: "70000"}.Decode(&kept),
		"lang of type string":    segivf.Doc{ID: "1", Fields: map[string]any{"lang": 1}}.Decode(&kept),
	} {
		if !errors.Is(err, segivf.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if kept.Lang != "en" {
		t.Errorf("a failed Decode left %+v", kept)
	}
}
