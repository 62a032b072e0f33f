package search

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/fieldindex"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
)

// identity is equal for two filters only if they are read alike, from any file.
func (w *Where) identity() string {
	text, _ := json.Marshal(w) // Plans travel as JSON.
	return string(text)
}

// eachRow gives visit what a filter sees of each row of a file. The row is valid only during the call.
func (s *Searcher) eachRow(ctx context.Context, w *Where, file generation.File, visit func(uint32, filter.Row)) error {
	data, err := s.open(ctx, file)
	if err != nil {
		return err
	}
	// A struct that is read whole brings its members.
	operands := slices.DeleteFunc(slices.Clone(w.Columns), func(inner Operand) bool {
		return slices.ContainsFunc(w.Columns, func(o Operand) bool {
			return len(o.Path) < len(inner.Path) && slices.Equal(o.Path, inner.Path[:len(o.Path)])
		})
	})
	var wanted []datafile.Column
	for _, o := range operands {
		wanted = append(wanted, file.Stored(o.Column))
	}
	if w.ID != nil {
		wanted = append(wanted, file.Stored(*w.ID))
	}
	values, err := data.Columns(ctx, wanted...)
	if err != nil {
		return err
	}
	var row filter.Row
	columns := map[string]any{}
	for position := range uint32(data.Rows()) {
		for i, o := range operands {
			o.set(columns, values[i][position])
		}
		row.Fields, err = fields.Append(row.Fields[:0], columns)
		if w.ID != nil && err == nil {
			var id string
			id, err = text(values[len(operands)][position])
			row.ID = append(row.ID[:0], id...)
		}
		if err != nil {
			return fmt.Errorf("data file %s: row %d: %w", file.Path, position, err)
		}
		visit(position, row)
	}
	return nil
}

// applyWhere treats the rows that the plan's filter rejects as deleted.
func (s *Searcher) applyWhere(ctx context.Context) error {
	w := s.plan.Where
	if w == nil {
		return nil
	}
	f, identity, index := w.filter(), w.identity(), *s.plan.Index
	files := slices.Concat(index.Files, s.plan.Scan)
	none := make([]bool, len(files))
	err := parallel.For(ctx, runtime.GOMAXPROCS(0), len(files), 1, func(_, i, _ int) error {
		file := &files[i].File
		if truth, err := w.partial(f, file.Constants); truth == filter.Yes || err != nil {
			return err
		}
		rejected, err := remember(s.kept.memory, "rejected", file.Path+identity, func() (*roaring.Bitmap, int, error) {
			rejected := roaring.New()
			err := s.eachRow(ctx, w, *file, func(position uint32, row filter.Row) {
				if !f.Matches(row) {
					rejected.Add(position)
				}
			})
			rejected.RunOptimize()
			return rejected, int(rejected.GetSizeInBytes()), err
		})
		if err != nil {
			return err
		}
		rows, err := s.rowsOf(ctx, *file)
		file.Deleted = generation.NewBitmap(roaring.Or(rejected, file.Deleted.Get()))
		none[i] = file.Deleted.Len() == rows
		return err
	})
	covered := len(index.Files)
	index.Files, s.plan.Index, s.plan.Scan = nil, &index, nil
	for i, file := range files {
		switch {
		case none[i]:
		case i < covered:
			index.Files = append(index.Files, file)
		default:
			s.plan.Scan = append(s.plan.Scan, file)
		}
	}
	index.Mask()
	return err
}

// rowsOf counts a file's rows, deleted or not.
func (s *Searcher) rowsOf(ctx context.Context, f generation.File) (int64, error) {
	if f.Rows > 0 {
		return f.Rows, nil
	}
	data, err := s.open(ctx, f)
	if err != nil {
		return 0, err
	}
	return data.Rows(), nil
}

// blobs are byte strings that lie end to end.
type blobs struct {
	data []byte
	ends []int
}

func (b *blobs) add(blob []byte) {
	b.data = append(b.data, blob...)
	b.ends = append(b.ends, len(b.data))
}

func (b *blobs) at(i int) []byte {
	if i == 0 {
		return b.data[:b.ends[0]]
	}
	return b.data[b.ends[i-1]:b.ends[i]]
}

func (b *blobs) size() int { return cap(b.data) + 8*cap(b.ends) }

// indexedRows is some columns of a file with the engine's field index, which answers any number of filters on them.
// It is a fieldindex.Source whose rows are the file's positions.
type indexedRows struct {
	fields, ids blobs
	index       []byte
	// byID has the rows in the order of their ids. It is nil unless those were read, and are distinct.
	byID []uint32
}

// indexingBytes bounds the heap for sorting one file's values, of which more would be spent to save little time.
const indexingBytes = 32 << 20

func (s *Searcher) indexRows(ctx context.Context, w *Where, file generation.File) (*indexedRows, int, error) {
	r := &indexedRows{}
	err := s.eachRow(ctx, w, file, func(position uint32, row filter.Row) {
		r.fields.add(row.Fields)
		if w.ID != nil {
			r.ids.add(row.ID)
			r.byID = append(r.byID, position)
		}
	})
	if err != nil {
		return nil, 0, err
	}
	slices.SortFunc(r.byID, func(a, b uint32) int { return bytes.Compare(r.ID(int(a)), r.ID(int(b))) })
	same := func(a, b uint32) bool { return bytes.Equal(r.ID(int(a)), r.ID(int(b))) }
	if len(slices.CompactFunc(r.byID, same)) < r.Rows() {
		r.byID = nil
	}
	var index bytes.Buffer
	scratch := func(size int64) ([]byte, error) { return make([]byte, size), nil }
	err = fieldindex.Write(ctx, &index, r.Rows(), r.Fields, indexingBytes, scratch)
	r.index = index.Bytes()
	return r, r.fields.size() + r.ids.size() + cap(r.index) + 4*cap(r.byID), err
}

// matching returns the positions of the rows that pass a filter.
func (r *indexedRows) matching(ctx context.Context, f filter.Filter) (bitset.Set, error) {
	if r.byID != nil || !f.HasIDs() {
		return fieldindex.Select(ctx, f, r)
	}
	// The engine finds only one row for an id.
	passing := make(bitset.Set, bitset.Words(r.Rows()))
	for row := range r.Rows() {
		if f.Matches(filter.Row{ID: r.ID(row), Fields: r.Fields(row)}) {
			passing.Add(row)
		}
	}
	return passing, ctx.Err()
}

func (r *indexedRows) Rows() int                { return len(r.fields.ends) }
func (r *indexedRows) ID(row int) []byte        { return r.ids.at(row) }
func (r *indexedRows) Fields(row int) []byte    { return r.fields.at(row) }
func (r *indexedRows) FieldIndex() []byte       { return r.index }
func (r *indexedRows) Presence(string) []uint64 { return nil }

func (r *indexedRows) Find(id string) (row int, ok bool) {
	at, ok := slices.BinarySearchFunc(r.byID, []byte(id), func(row uint32, id []byte) int {
		return bytes.Compare(r.ID(int(row)), id)
	})
	if !ok {
		return 0, false
	}
	return int(r.byID[at]), true
}
