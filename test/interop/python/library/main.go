// Command library does through the Go library what the Python package is compared with. It prints lines of JSON.
//
//	library make INDEX FILE                 creates an index
//	library search INDEX FILE K WHERE       searches exactly
//	library get INDEX ID...
//	library time INDEX FILE K RECALL        times the queries, "singly" or in a "batch", as each line of input says
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

var ctx = context.Background()

func main() {
	verb, dir, args := os.Args[1], os.Args[2], os.Args[3:]
	if verb == "make" {
		create(dir, read(args[0]))
		return
	}
	ix := must(segivf.Open(dir, segivf.Options{ReadOnly: true, ClientIDs: true}))
	switch verb {
	case "search":
		q := segivf.Query{K: must(strconv.Atoi(args[1])), Filter: must(segivf.ParseFilter(args[2])), Exact: true}
		for _, q := range queries(q, args[0]) {
			var hits []any
			for _, h := range must(ix.Search(ctx, q)) {
				hits = append(hits, map[string]any{"id": h.ID, "score": h.Score, "fields": h.Fields})
			}
			show(map[string]any{"hits": hits})
		}
	case "get":
		for _, id := range args {
			d := must(ix.Get(ctx, id))
			show(map[string]any{"id": d.ID, "vector": d.Vector, "fields": d.Fields})
		}
	case "time":
		q := segivf.Query{K: must(strconv.Atoi(args[1])), Recall: must(strconv.ParseFloat(args[2], 64))}
		timeSearches(ix, queries(q, args[0]))
	}
}

func read(path string) (docs []segivf.Doc) {
	r := must(vecfile.Open(path, vecfile.Options{}))
	for {
		var row vecfile.Row
		err := r.Read(&row)
		if errors.Is(err, io.EOF) {
			return docs
		}
		check(err)
		docs = append(docs, segivf.Doc{ID: row.ID, Vector: row.Vector, Fields: row.Fields})
	}
}

func queries(q segivf.Query, path string) (all []segivf.Query) {
	for _, d := range read(path) {
		q.Vector, q.WithFields = d.Vector, true
		all = append(all, q)
	}
	return all
}

// create prints the seconds from the first write to the end of the commit.
func create(dir string, docs []segivf.Doc) {
	const batchRows = 1024
	ix := must(segivf.Open(dir, segivf.Options{Dim: len(docs[0].Vector)}))
	start := time.Now()
	for batch := range slices.Chunk(docs, batchRows) {
		check(ix.Upsert(ctx, batch...))
	}
	check(ix.Commit(ctx))
	show(time.Since(start).Seconds())
	check(ix.Close())
}

// timeSearches prints the seconds of each query, or of the one batch.
func timeSearches(ix *segivf.Index, singly []segivf.Query) {
	batch := slices.Clone(singly)
	for i := range batch {
		batch[i].WithFields = false
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		if input.Text() == "batch" {
			show([]float64{timed(func() { searchOnAllCores(ix, batch) })})
			continue
		}
		seconds := make([]float64, len(singly))
		for i, q := range singly {
			seconds[i] = timed(func() { must(ix.Search(ctx, q)) })
		}
		show(seconds)
	}
}

func searchOnAllCores(ix *segivf.Index, all []segivf.Query) {
	var group sync.WaitGroup
	cores := runtime.GOMAXPROCS(0)
	for share := range slices.Chunk(all, (len(all)+cores-1)/cores) {
		group.Go(func() { must(ix.SearchBatch(ctx, share)) })
	}
	group.Wait()
}

func timed(do func()) float64 {
	start := time.Now()
	do()
	return time.Since(start).Seconds()
}

func show(value any) { check(json.NewEncoder(os.Stdout).Encode(value)) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
