package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/segivf/segivf"
)

// liveAnswers are those of an index with tenants, an expiry and a log.
type liveAnswers struct {
	Query      []float32
	Rows       int
	Checkpoint string
	Hits       [][]hit // by tenant
}

const liveTenants = 5

// liveOwner gives tenant 0 under half of the rows, but over 1,024, so that it has several cells of its own.
func liveOwner(row int) int {
	if row/10%20 < 9 {
		return 0
	}
	return 1 + row/10%(liveTenants-1)
}

// liveClock is a time at which a tenth of the rows have expired.
func liveClock() time.Time { return time.Unix(1, 0) }

// freezeLive copies an index while its writer is open, as a crash would leave it.
func freezeLive(dir string, at home) error {
	scratch, err := os.MkdirTemp("", "freeze")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	ctx, random := context.Background(), rand.New(rand.NewPCG(5, 5))
	early := func() time.Time { return time.Unix(0, 0) }
	options := segivf.Options{Dim: dim, NoCentre: true, Tenant: "owner", Expiry: "until", Clock: early}
	ix, err := at(scratch).Open(ctx, options)
	if err != nil {
		return err
	}
	if at(scratch).TakeOver { // which leaves a fence
		defer ix.Close()
		ix, err = at(scratch).Open(ctx, options)
		if err != nil {
			return err
		}
	}
	for i, rows := range [][2]int{{0, 2400}, {2390, 2410}, {2405, 2420}} {
		var b segivf.Batch
		for row := rows[0]; row < rows[1]; row++ {
			fields := map[string]any{"owner": liveOwner(row), "until": 1 + row%10}
			b.Upsert(segivf.Doc{ID: rowID(row), Vector: vector(random, dim), Fields: fields})
		}
		b.Delete(rowID(1 + i))
		b.SetCheckpoint(fmt.Append(nil, i))
		err = errors.Join(err, ix.Write(ctx, &b))
		if i == 0 { // which ends in a manifest
			err = errors.Join(err, ix.Compact(ctx, 1))
		}
		err = errors.Join(err, ix.Commit(ctx))
	}
	err = errors.Join(err, os.CopyFS(dir, os.DirFS(scratch)), ix.Close(), os.RemoveAll(filepath.Join(dir, "LOCK")))
	if err != nil {
		return err
	}
	a, err := askLive(ctx, at(dir), vector(random, dim))
	return errors.Join(err, save(dir, a))
}

func askLive(ctx context.Context, at segivf.Location, query []float32) (a liveAnswers, err error) {
	ix, err := at.Open(ctx, segivf.Options{ReadOnly: true, Clock: liveClock})
	if err != nil {
		return a, err
	}
	a = liveAnswers{query, ix.Stats().Rows, string(ix.Checkpoint()), make([][]hit, liveTenants)}
	for tenant := range a.Hits {
		q := segivf.Query{Vector: query, K: hitsWanted, Filter: segivf.Eq("owner", tenant), Probes: 3, Rerank: 20}
		q.Explain = new(segivf.Explanation)
		hits, failure := ix.Search(ctx, q)
		err = errors.Join(err, failure)
		if work := q.Explain; tenant == 0 && (work.Rows == 0 || work.Rows >= work.Matches) {
			err = errors.Join(err, fmt.Errorf("the large tenant's hits don't rest on its cells: %v", work))
		}
		a.Hits[tenant] = recorded(hits)
	}
	return a, errors.Join(err, ix.Check(ctx), ix.Close())
}
