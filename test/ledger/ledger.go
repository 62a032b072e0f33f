// Package ledger is a workload in numbered steps, whose state after each step is known. So a test can tell from an
// index alone which step it has reached, and whether it holds exactly that.
package ledger

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf"
)

const (
	dim = 4
	ids = 24
	// The rows of every largeEvery-th step are too large to stay in memory under the budget of Options.
	largeEvery = 4
	padding    = 40 << 10
)

// Options creates or opens the ledger's index.
func Options() segivf.Options {
	return segivf.Options{Dim: dim, Metric: segivf.L2, MemoryBudget: 2 << 20, Workers: 1, NoPin: true}
}

// A Ledger is the seed of its steps, which count from 1.
type Ledger uint64

// change returns the ids that a step writes, and the one that it deletes.
func (l Ledger) change(step int) (written []string, deleted string) {
	for _, i := range rand.New(rand.NewPCG(uint64(l), uint64(step))).Perm(ids)[:4] {
		written = append(written, strconv.Itoa(i))
	}
	return written[1:], written[0]
}

func vector(step int) []float32 { return []float32{float32(step), 1, 2, 3} }

// Write writes a step, without a commit. Writing the last step again changes nothing.
func (l Ledger) Write(ctx context.Context, ix *segivf.Index, step int) error {
	var b segivf.Batch
	written, deleted := l.change(step)
	for _, id := range written {
		fields := map[string]any{"step": step}
		if step%largeEvery == 0 {
			fields["padding"] = strings.Repeat("x", padding)
		}
		b.Upsert(segivf.Doc{ID: id, Vector: vector(step), Fields: fields})
	}
	b.Delete(deleted)
	b.SetCheckpoint([]byte(strconv.Itoa(step)))
	return ix.Write(ctx, &b)
}

// Commit writes and commits a step.
func (l Ledger) Commit(ctx context.Context, ix *segivf.Index, step int) error {
	if err := l.Write(ctx, ix, step); err != nil {
		return err
	}
	return ix.Commit(ctx)
}

// Torn is the error of an index that holds no step's state.
type Torn string

func (t Torn) Error() string { return string(t) }

// Read returns the step that an index shows.
func (l Ledger) Read(ctx context.Context, ix *segivf.Index) (step int, err error) {
	view, err := ix.Snapshot()
	if err != nil {
		return 0, err
	}
	defer view.Close()
	step, _ = strconv.Atoi(string(view.Checkpoint()))
	want, got := map[string]int{}, map[string]int{}
	for s := 1; s <= step; s++ {
		written, deleted := l.change(s)
		for _, id := range written {
			want[id] = s
		}
		delete(want, deleted)
	}
	for doc, err := range view.Scroll(ctx, segivf.Scroll{WithFields: true, WithVectors: true}) {
		if err != nil {
			return 0, err
		}
		of, _ := doc.Fields["step"].(int64)
		if _, twice := got[doc.ID]; twice || !slices.Equal(doc.Vector, vector(int(of))) {
			return 0, Torn(fmt.Sprintf("at step %d, id %s is repeated, or is %v", step, doc.ID, doc.Vector))
		}
		got[doc.ID] = int(of)
	}
	if !maps.Equal(got, want) {
		return 0, Torn(fmt.Sprintf("at step %d, the ids were written at %v, and not at %v", step, got, want))
	}
	return step, nil
}

// Stored returns the step that a new reader finds, once it has checked every byte.
func (l Ledger) Stored(ctx context.Context, at segivf.Location) (step int, err error) {
	ix, err := at.Open(ctx, segivf.Options{ReadOnly: true, NoPin: true})
	if err != nil {
		return 0, err
	}
	defer ix.Close()
	if err := ix.Check(ctx); err != nil {
		return 0, err
	}
	return l.Read(ctx, ix)
}
