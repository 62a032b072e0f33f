package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/segivf/segivf"
)

// keptGeneration is what one generation of a backup must say of itself.
type keptGeneration struct {
	Generation uint64
	Rows       int
	Digest     string // of every id and its fields
	Hits       []hit  // of a search, which shows that the vectors are kept too
}

const generationsKept = 3

// freezeBackup makes one more backup than it keeps, so that one has been dropped.
func freezeBackup(dir string, at home) error {
	scratch, err := os.MkdirTemp("", "freeze")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	ctx, random := context.Background(), rand.New(rand.NewPCG(6, 6))
	k := kind{columns: map[string]segivf.Column{"": {Dim: dim}}}
	ix, err := segivf.Open(scratch, segivf.Options{Columns: k.columns})
	if err != nil {
		return err
	}
	const rowsEach = 20
	for round := range generationsKept + 1 {
		var b segivf.Batch
		for row := range rowsEach {
			b.Upsert(k.doc(random, round*rowsEach+row))
		}
		b.Delete(rowID(round))
		err = errors.Join(err, ix.Write(ctx, &b), ix.Commit(ctx))
		_, failure := ix.BackupTo(ctx, at(dir), generationsKept)
		err = errors.Join(err, failure)
	}
	if err := errors.Join(err, ix.Close(), os.RemoveAll(filepath.Join(dir, "LOCK"))); err != nil {
		return err
	}
	kept, err := askBackup(ctx, at(dir))
	return errors.Join(err, save(dir, kept))
}

func askBackup(ctx context.Context, at segivf.Location) (kept []keptGeneration, err error) {
	backups, err := at.Backups(ctx)
	if err != nil {
		return nil, err
	}
	for _, backup := range backups {
		ix, err := at.OpenBackup(ctx, backup.Generation, segivf.Options{})
		if err != nil {
			return nil, err
		}
		sum, err := digest(ctx, ix, segivf.Filter{})
		hits, failure := ix.Search(ctx, segivf.Query{Vector: slices.Repeat([]float32{1}, dim), K: hitsWanted})
		if err := errors.Join(err, failure, ix.Check(ctx), ix.Close()); err != nil {
			return nil, err
		}
		kept = append(kept, keptGeneration{backup.Generation, backup.Rows, sum, recorded(hits)})
	}
	return kept, nil
}
