package examples

import (
	"fmt"

	"github.com/segivf/segivf"
)

func Example_hybrid() {
	v, q := ones(2), ones(2)
	inScratch(func(dir string) error {
		ix, err := segivf.Open(dir, segivf.Options{Dim: 2, Columns: map[string]segivf.Column{
			"body": {Kind: segivf.TextColumn},
		}})
		check(err)
		err = ix.Upsert(ctx, segivf.Doc{ID: "a", Vector: v, Fields: map[string]any{"body": "Connection reset by peer"}})
		check(err)
		err = ix.Commit(ctx)
		check(err)
		byWords, err := ix.Search(ctx, segivf.Query{Text: "connections", K: 10})
		check(err)
		hybrid, err := ix.Search(ctx, segivf.Query{Vector: q, Text: "connections", K: 10})
		check(err)
		fmt.Printf("%.2f %.2f\n", byWords[0].Score, hybrid[0].Score)
		return ix.Close()
	})
	// Output: 0.29 2.00
}

func Example_readmeHybrid() {
	q := ones(2)
	withIndex(func(ix *segivf.Index) (err error) {
		for i, body := range []string{"All is well", "The peer has reset the connection"} {
			check(ix.Upsert(ctx, segivf.Doc{ID: fmt.Sprint(i), Vector: q, Fields: map[string]any{"body": body}}))
		}
		check(ix.Commit(ctx))
		err = ix.AddColumn(ctx, "body", segivf.Column{Kind: segivf.TextColumn}) // the words of the field "body"
		check(err)
		hits, err := ix.Search(ctx, segivf.Query{Vector: q, Text: "connection reset by peer", K: 10})
		fmt.Println(hits[0].ID, hits[1].ID)
		return err
	})
	// Output: 1 0
}

// withTexts runs a block on an index of two documents with a title, a body and vectors.
func withTexts(block func(ix *segivf.Index) error) {
	withIndex(func(ix *segivf.Index) error {
		check(ix.AddColumn(ctx, "tokens", segivf.Column{Kind: segivf.MultivectorColumn, Dim: 2}))
		for i, body := range []string{"Connection reset by peer", "Reset your spam"} {
			check(ix.Upsert(ctx, segivf.Doc{
				ID: fmt.Sprint(i), Vector: ones(2), Fields: map[string]any{"title": "Errors", "body": body},
				Multivectors: map[string][][]float32{"tokens": {{1, float32(i)}}},
			}))
		}
		check(ix.AddColumn(ctx, "title", segivf.Column{Kind: segivf.TextColumn}))
		check(ix.AddColumn(ctx, "body", segivf.Column{Kind: segivf.TextColumn}))
		check(ix.Refresh(ctx))
		return block(ix)
	})
}

func Example_textQuery() {
	withTexts(func(ix *segivf.Index) error {
		hits, err := ix.Search(ctx, segivf.Query{
			Text: "reset peers", TextColumns: map[string]float32{"title": 3, "body": 1}, K: 10,
			Filter: segivf.Not(segivf.HasWords("body", "spam", segivf.AnyWord)), WithHighlights: true,
		})
		fmt.Println(len(hits), hits[0].Highlights)
		return err
	})
	// Output: 1 [{body 0 11 16} {body 0 20 24}]
}

func Example_sparse() {
	withIndex(func(ix *segivf.Index) (err error) {
		err = ix.AddColumn(ctx, "splade", segivf.Column{Kind: segivf.SparseColumn})
		check(err)
		weights := segivf.SparseVector{Indices: []uint32{7, 2054}, Values: []float32{0.5, 1.25}}
		err = ix.Upsert(ctx, segivf.Doc{ID: "a", Sparse: map[string]segivf.SparseVector{"splade": weights}})
		check(err)
		err = ix.Refresh(ctx)
		check(err)
		hits, err := ix.Search(ctx, segivf.Query{Sparse: weights, K: 10})
		fmt.Println(hits[0].ID, hits[0].Score)
		return err
	})
	// Output: a 1.8125
}

func Example_queriesOfQueries() {
	q, tokens := ones(2), [][]float32{{1, 1}, {0, 1}}
	withTexts(func(ix *segivf.Index) error {
		candidates := segivf.Query{Fusion: segivf.RRF, K: 100, From: []segivf.Query{
			{Vector: q, K: 200},
			{Text: "connection reset", K: 200, Weight: 2},
		}}
		hits, err := ix.Search(ctx, segivf.Query{Multivector: tokens, From: []segivf.Query{candidates}, K: 10})
		fmt.Printf("%s %.2f\n", hits[0].ID, hits[0].Score)
		return err
	})
	// Output: 1 1.71
}
