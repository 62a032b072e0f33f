package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/segivf/segivf"
)

// Above 16, so that Int8 applies, and no power of two, so that the rotation has uneven blocks.
const dim = 20

// A kind is the recipe of one index.
type kind struct {
	name    string
	columns map[string]segivf.Column
	commits []int // the rows of each; a segment of over 1,024 has several cells
	bare    bool  // few rows have fields
	moved   int   // rows that the last commit overwrites with far vectors; 32 get a second centre
	purge   int   // rows to delete at once; 4,096 get a file of their own
}

func kinds() []kind {
	one := func(c segivf.Column) map[string]segivf.Column { return map[string]segivf.Column{"": c} }
	centre := slices.Repeat([]float32{0.1}, dim)
	all := []kind{
		{name: "learnt-centre", columns: one(segivf.Column{Dim: dim}), commits: []int{2100, 40, 10}},
		{name: "no-centre-yet", columns: one(segivf.Column{Dim: dim}), commits: []int{70, 20, 10}},
		{name: "deletes-file", columns: one(segivf.Column{Dim: 3, Metric: segivf.L2, NoCentre: true}),
			commits: []int{4400, 10}, bare: true, purge: 4100},
	}
	exact := segivf.Column{Dim: dim, Metric: segivf.L2, Precision: segivf.Float32}
	all = append(all, kind{name: "two-centres", columns: one(exact), commits: []int{2100, 10}, bare: true, moved: 100})
	// Cells depend on the code and the metric, and every pair has a column here.
	named := map[string]segivf.Column{}
	precisions := []segivf.Precision{segivf.Int8, segivf.Float32}
	for _, coarse := range []segivf.Coarse{segivf.Nitrox2, segivf.Hamming, segivf.RaBitQ} {
		for _, metric := range []segivf.Metric{segivf.Cosine, segivf.Dot, segivf.L2} {
			c := segivf.Column{Dim: dim, Metric: metric, Coarse: coarse, Centre: centre}
			for _, c.Precision = range precisions {
				name := fmt.Sprintf("%v-%v-%v", coarse, c.Precision, metric)
				all = append(all, kind{name: name, columns: one(c), commits: []int{70, 20, 10}})
			}
			c.Precision = precisions[len(named)%2]
			named[fmt.Sprintf("%v-%v", coarse, metric)] = c
		}
	}
	packed := map[string]segivf.Column{
		"float16": {Dim: dim, Metric: segivf.L2, Precision: segivf.Float16, Centre: centre},
		"int6":    {Dim: dim, Precision: segivf.Int6, Centre: centre},
	}
	all = append(all, kind{name: "packed-records", columns: packed, commits: []int{1100, 20, 10}})
	bytes := segivf.Column{Dim: dim, Metric: segivf.L1, Precision: segivf.Uint8, NoCentre: true}
	all = append(all, kind{name: "uint8-l1", columns: one(bytes), commits: []int{1100, 20, 10}})
	// It has a prefix, and enough rows that a search scans their codes.
	wide := segivf.Column{Dim: 1153, NoCentre: true}
	all = append(all, kind{name: "wide-prefix", columns: one(wide), commits: []int{250, 10}})
	return append(all, kind{name: "named-columns", columns: named, commits: []int{1100, 20, 10}})
}

// vector returns a point of one of 12 clusters.
func vector(random *rand.Rand, dim int) []float32 {
	cluster := rand.New(rand.NewPCG(random.Uint64N(12), 1))
	v := make([]float32, dim)
	for i := range v {
		v[i] = float32(cluster.IntN(129)+random.IntN(129)-112) / 128
	}
	return v
}

func rowID(row int) string { return fmt.Sprint("r", row) }

func (k kind) doc(random *rand.Rand, row int) segivf.Doc {
	d := segivf.Doc{ID: rowID(row), Vectors: map[string][]float32{}}
	for i, name := range slices.Sorted(maps.Keys(k.columns)) {
		if name == "" {
			d.Vector = vector(random, k.columns[name].Dim)
		} else if row%40 != i { // some rows lack a column
			d.Vectors[name] = vector(random, k.columns[name].Dim)
		}
	}
	if k.columns[""].Precision == segivf.Uint8 {
		for i, x := range d.Vector {
			d.Vector[i] = float32(uint8(max(x, 0) * 128))
		}
	}
	if k.bare && row%20 != 0 {
		return d
	}
	d.Fields = map[string]any{"lang": []string{"en", "fr", "ελ"}[row%3], "year": 1990 + row%35}
	if row%10 == 0 {
		maps.Copy(d.Fields, map[string]any{
			"price": float64(row%50) + 0.5, "sold": row%4 == 0, "note": nil, "serial": uint64(1)<<63 + uint64(row),
			"tags":   []any{"all", fmt.Sprint("t", row%3)},
			"author": map[string]any{"name": fmt.Sprint("Author ", row%7)},
			"when":   time.Date(2024, 1, 1+row%90, 12, 0, 0, 0, time.UTC),
		})
	}
	if row%100 == 20 {
		d.Fields["text"] = fmt.Sprintf("%0140d is long enough to be indexed by its hash", row)
	}
	return d
}

// freeze builds the index elsewhere, and backs it up to dir before any merge can tidy it.
func (k kind) freeze(dir string) (err error) {
	scratch, err := os.MkdirTemp("", "freeze")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	ctx, done := context.WithTimeout(context.Background(), time.Minute)
	hold := segivf.Events{MergeStarted: func(segivf.Event) { <-ctx.Done() }}
	ix, err := segivf.Open(scratch, segivf.Options{Columns: k.columns, Events: hold})
	defer func() {
		if done(); ix != nil {
			err = errors.Join(err, ix.Close())
		}
	}()
	if err != nil {
		return err
	}

	random, docs, rows := rand.New(rand.NewPCG(7, 7)), map[string]segivf.Doc{}, 0
	for commit, size := range k.commits {
		var b segivf.Batch
		upsert := func(row int) {
			docs[rowID(row)] = k.doc(random, row)
			b.Upsert(docs[rowID(row)])
		}
		if commit > 0 {
			for _, row := range append(random.Perm(rows)[:k.purge], commit, rows-1) {
				delete(docs, rowID(row))
				b.Delete(rowID(row))
			}
			upsert(10 * commit)
		}
		for row := 100; commit == len(k.commits)-1 && row < 100+k.moved; row++ {
			d := k.doc(random, row)
			d.Vector[0] += 20
			docs[d.ID] = d
			b.Upsert(d)
		}
		for range size {
			upsert(rows)
			rows++
		}
		b.SetCheckpoint(fmt.Append([]byte{0, 255}, "offset ", rows))
		if err := errors.Join(ix.Write(ctx, &b), ix.Commit(ctx)); err != nil {
			return err
		}
	}
	// The file of deletes is written in the background.
	for found := []string(nil); ; time.Sleep(10 * time.Millisecond) {
		if err := ix.Backup(ctx, dir); err != nil {
			return err
		}
		found, _ = filepath.Glob(filepath.Join(dir, "*.del"))
		if k.purge == 0 || found != nil {
			break
		}
	}
	a, err := k.answers(ctx, ix, docs, random)
	if err != nil {
		return err
	}
	return errors.Join(save(dir, a), os.Remove(filepath.Join(dir, "LOCK")))
}
