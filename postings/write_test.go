package postings

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/segivf/segivf/internal/errs"
)

// A merge of indexes and new rows, in little memory, writes what a build from the surviving documents does.
func TestMergeEqualsBuild(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	records := randomRecords(t, r, 24_000, true)
	for _, field := range []int{0, 2} {
		kind := columnKinds[field]
		var all, fresh [][]byte
		inputs, documents := make([]Input, 3), make([][][]byte, 3)
		for _, document := range column(records, field) {
			from, row := r.IntN(12), uint32(len(all))
			switch {
			case from >= len(inputs):
				all, fresh = append(all, document), append(fresh, document)
				continue
			case r.IntN(4) == 0:
				row = Dropped
			default:
				all, fresh = append(all, document), append(fresh, nil)
			}
			inputs[from].Rows, documents[from] = append(inputs[from].Rows, row), append(documents[from], document)
		}
		for i := range inputs {
			inputs[i].Index = indexOf(t, kind, documents[i])
		}
		merged := written(t, Job{
			Kind: kind, Rows: len(all), Inputs: inputs, Document: func(row int) []byte { return fresh[row] },
		})
		if !bytes.Equal(merged, encoded(t, kind, all)) {
			t.Errorf("kind %d: the merge differs from the build", kind)
		}
		x, err := Open("merged", merged, kind, len(all))
		ok(t, err)
		ok(t, x.Verify(t.Context()))
	}
}

func TestWriteReportsFailures(t *testing.T) {
	documents := column(randomRecords(t, rand.New(rand.NewPCG(1, 2)), 50, false), 0)
	job := Job{Kind: Text, Rows: 50, Document: func(row int) []byte { return documents[row] }, Alloc: onHeap}
	_, closed := io.Pipe()
	ok(t, closed.Close())
	if err := Write(t.Context(), closed, job); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("to a closed pipe: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Write(ctx, io.Discard, job); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
	documents[7] = []byte{1, 0, 0, 9, 'a'}
	if err := Write(t.Context(), io.Discard, job); !errors.Is(err, errs.ErrInvalid) {
		t.Errorf("of a document that is cut short: %v", err)
	}
}

// Whatever the bytes, every use ends, with rows in range or with an error that says so.
func TestDamageIsSurvived(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	whole := segmentOf(t, randomRecords(t, r, 1200, true))
	rows, noticed := make([]uint32, len(whole.records)), 0
	for i := range rows {
		rows[i] = uint32(i)
	}
	sound := [3][]byte{0: encoded(t, Text, column(whole.records, 0)), 2: encoded(t, Sparse, column(whole.records, 2))}
	const trials = 400
	for trial := range trials {
		field := trial % 2 * 2
		data := slices.Clone(sound[field])
		for range 1 << r.IntN(8) {
			// The common terms come first, and have the longest lists.
			data[r.IntN(len(data)>>r.IntN(3))] = []byte{0, 0xFF, 32, byte(r.Uint32())}[r.IntN(4)]
		}
		x, err := Open("damaged", data, columnKinds[field], len(rows))
		if err == nil {
			damaged := *whole
			damaged.indexes[field] = x
			err = errors.Join(x.Verify(t.Context()), useAll(t, r, &damaged, field, rows))
		}
		if err != nil && !errors.Is(err, errs.ErrCorrupt) {
			t.Fatalf("trial %d: %v", trial, err)
		}
		if err != nil {
			noticed++
		}
	}
	// Many a byte is a weight or a position, for which any value will do.
	if noticed < trials/2 {
		t.Errorf("damage was noticed in only %d of %d trials", noticed, trials)
	}
}

func useAll(t *testing.T, r *rand.Rand, segment *testSegment, field int, rows []uint32) error {
	inputs := []Input{{segment.indexes[field], rows}}
	merge := Job{Kind: columnKinds[field], Rows: len(rows), Inputs: inputs, Alloc: onHeap}
	all := []error{Write(t.Context(), io.Discard, merge)}
	segment.live = Except(segment.where(func(*record) bool { return r.IntN(50) == 0 }))
	for len(all) < 12 {
		q := randomQuestion(r, true)
		if (q.vector != nil) != (field == 2) {
			continue
		}
		s, err := q.over(t, []*testSegment{segment}, nil)
		all = append(all, err)
		if err != nil {
			continue
		}
		hits, topErr := s.Top(t.Context(), 10)
		if slices.ContainsFunc(hits, func(h Hit) bool { return h.Row >= len(rows) }) {
			t.Fatalf("a hit is out of range: %v", hits)
		}
		_, scoreErr := s.Score(0, rows)
		_, matchErr := s.Matches(t.Context(), 0)
		s.Close()
		all = append(all, errors.Join(topErr, scoreErr, matchErr))
	}
	return errors.Join(all...)
}

// Gaps between rows can be wide enough to overflow when they are summed, which takes a slower check.
func TestFarRows(t *testing.T) {
	const rows = 1<<(safeGapWidth+1) + 5
	document, err := AppendSparse(nil, []uint32{7}, []float32{2})
	ok(t, err)
	input := Input{indexOf(t, Sparse, [][]byte{document, document}), []uint32{3, rows - 1}}
	x, err := Open("far", written(t, Job{Kind: Sparse, Rows: rows, Inputs: []Input{input}}), Sparse, rows)
	ok(t, err)
	q, err := SparseQuery([]uint32{7}, []float32{3}, false)
	ok(t, err)
	s, err := q.Over(context.Background(), []Part{{Rows: rows, Indexes: []*Index{x}}})
	ok(t, err)
	defer s.Close()
	if hits, err := s.Top(t.Context(), 5); err != nil || !slices.Equal(hits, []Hit{{0, 3, 6}, {0, rows - 1, 6}}) {
		t.Errorf("got %v, %v", hits, err)
	}
}
