package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/segivf/segivf"
)

// kindAnswers are what an index with text, sparse and multivector columns must say of itself.
type kindAnswers struct {
	Columns  map[string]segivf.Column
	Doc      segivf.Doc
	Phrases  map[string]int // how many documents HasPhrase finds
	Searches []kindSearch
}

type kindSearch struct {
	Text        string
	Match       segivf.Match
	Sparse      segivf.SparseVector
	Multivector [][]float32
	Hits        []hit
}

// query scans a few cells for a multivector, so that its hits rest on them.
func (s kindSearch) query() segivf.Query {
	return segivf.Query{
		Text: s.Text, Match: s.Match, Sparse: s.Sparse, Multivector: s.Multivector,
		K: hitsWanted, Probes: 8, Rerank: 60,
	}
}

// vocabulary has words of each form that an analyser treats in its own way.
var vocabulary = strings.Fields(
	"the running runs Häuser café ERR_CONN_RESET v1.2.3 東京都 soft\u00adware peer reset of 42")

func kindDoc(random *rand.Rand, row int) segivf.Doc {
	words := make([]string, 1+random.IntN(9))
	for i := range words {
		words[i] = vocabulary[random.IntN(len(vocabulary))]
	}
	d := segivf.Doc{ID: rowID(row), Fields: map[string]any{"body": strings.Join(words, " "), "tags": words[:row%2]}}
	d.Multivectors = map[string][][]float32{"tokens": nil}
	for range row % 6 {
		d.Multivectors["tokens"] = append(d.Multivectors["tokens"], vector(random, dim))
	}
	if row%9 != 0 {
		indices := []uint32{random.Uint32N(2), 2 + random.Uint32N(40), 1<<32 - 1}
		d.Sparse = map[string]segivf.SparseVector{"weights": {Indices: indices, Values: vector(random, len(indices))}}
	}
	return d
}

// freezeKinds writes an index with a column of each kind but dense, in two segments.
func freezeKinds(dir string) error {
	ctx, random := context.Background(), rand.New(rand.NewPCG(9, 9))
	options := segivf.Options{Columns: map[string]segivf.Column{
		"body": {Kind: segivf.TextColumn}, "labels": {Kind: segivf.TextColumn, Field: "tags", Language: "german"},
		"weights": {Kind: segivf.SparseColumn, IDF: true}, "tokens": {Kind: segivf.MultivectorColumn, Dim: dim},
	}}
	for _, rows := range [][2]int{{0, 700}, {690, 720}} {
		ix, err := segivf.Open(dir, options)
		if err != nil {
			return err
		}
		var b segivf.Batch
		for row := rows[0]; row < rows[1]; row++ {
			b.Upsert(kindDoc(random, row))
		}
		if err := errors.Join(ix.Write(ctx, &b), ix.Close()); err != nil {
			return err
		}
	}
	searches := []kindSearch{
		{Text: "run haus"}, {Text: "cafe v1.2.3 京都", Match: segivf.AllWords},
		{Text: "reset of peers", Match: segivf.Phrase},
		{Sparse: segivf.SparseVector{Indices: []uint32{1, 7, 1<<32 - 1}, Values: []float32{1, 2, -0.5}}},
		{Multivector: [][]float32{vector(random, dim), vector(random, dim)}},
	}
	ix, err := segivf.Open(dir, segivf.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	a, err := askKinds(ctx, ix, searches)
	return errors.Join(err, ix.Close(), save(dir, a), os.Remove(filepath.Join(dir, "LOCK")))
}

func askKinds(ctx context.Context, ix *segivf.Index, searches []kindSearch) (a kindAnswers, err error) {
	a = kindAnswers{Columns: ix.Columns(), Phrases: map[string]int{}}
	a.Doc, err = ix.Get(ctx, rowID(5))
	if err != nil {
		return a, err
	}
	for _, phrase := range []string{"ware peer", "conn reset"} {
		a.Phrases[phrase], err = ix.Count(ctx, segivf.HasPhrase("body", phrase))
		if err != nil {
			return a, err
		}
	}
	for _, s := range searches {
		hits, err := ix.Search(ctx, s.query())
		if err != nil || len(hits) != hitsWanted {
			return a, errors.Join(err, fmt.Errorf("%+v has %d hits", s, len(hits)))
		}
		s.Hits = recorded(hits)
		a.Searches = append(a.Searches, s)
	}
	return a, nil
}
