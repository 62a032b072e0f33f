package writer

import (
	"context"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/segbuild"
	"github.com/segivf/segivf/segment"
)

// schemaFor returns the schema to encode some ops with, after freezing any centre that is due.
func (w *Writer) schemaFor(ctx context.Context, ops []Op) (segment.Schema, error) {
	for {
		w.mu.Lock()
		schema, column := w.state().Schema, w.due(ops)
		w.mu.Unlock()
		if column < 0 {
			return schema, nil
		}
		// A batch that will be refused must not shape the centre.
		var scratch codec.Scratch
		for i := range ops {
			v := ops[i].vector(schema.Columns[column].Name)
			if ops[i].validate(schema) != nil || v != nil && schema.Columns[column].Codec.Validate(&scratch, v) != nil {
				return schema, nil
			}
		}
		if err := w.freeze(ctx, ops); err != nil {
			return schema, err
		}
	}
}

// due returns a raw column that has enough vectors with those of the ops, or -1. The caller holds mu.
func (w *Writer) due(ops []Op) int {
	for column, c := range w.state().Columns {
		if !c.Codec.Raw() {
			continue
		}
		vectors := 0
		for _, m := range w.state().Members {
			if stored := m.Columns[column]; stored != nil {
				vectors += min(stored.Vectors, m.Live())
			}
		}
		for _, b := range w.buffers() {
			vectors += b.vectors[column]
		}
		for i := 0; i < len(ops) && vectors < codec.CentreRows; i++ {
			if ops[i].vector(c.Name) != nil {
				vectors++
			}
		}
		if vectors >= codec.CentreRows {
			return column
		}
	}
	return -1
}

// freeze gives a column that is due its centre, and encodes the column's raw rows. The centre and
// the encoded rows become current together. Meanwhile no flush, rollback or merge changes a segment.
func (w *Writer) freeze(ctx context.Context, ops []Op) error {
	if err := w.flushing.enter(ctx); err != nil {
		return err
	}
	defer w.flushing.leave()
	defer w.sweep()
	w.mu.Lock()
	defer w.mu.Unlock()
	set, column := w.state(), w.due(ops)
	if column < 0 {
		return nil
	}
	set.Retain()
	defer set.Release()
	next, raw := set.Clone(), set.Columns[column].Codec
	err := set.Guard(func() (err error) {
		next.Columns[column].Codec, err = raw.WithCentre(w.sample(column, ops))
		return err
	})
	if err != nil {
		return err
	}
	w.freezing = true
	w.cancelMerges()
	defer func() {
		w.freezing = false
		w.schedule()
		w.signal()
	}()

	// The vectors are few, but their segments may be large, with other columns.
	w.mu.Unlock()
	var built []segment.Member
	for _, m := range set.Members {
		if err != nil || m.Columns[column] == nil || m.Live() == 0 {
			continue
		}
		var s *segment.Segment
		if s, _, err = w.build(ctx, segbuild.Job{Schema: next.Schema, Inputs: []segment.Member{m}, Workers: w.Workers}); err == nil {
			defer s.Release()
			built = append(built, segment.Member{Segment: s})
		}
	}
	w.mu.Lock()
	if err == nil {
		err = w.recode(column, raw, next.Columns[column].Codec)
	}
	if err != nil {
		for _, m := range built {
			w.discard(m.Segment)
		}
		return err
	}
	state := w.state().Clone()
	state.Columns[column].Codec = next.Columns[column].Codec
	state.Members = append(slices.DeleteFunc(state.Members, func(m segment.Member) bool { return m.Columns[column] != nil }), built...)
	w.visible.changes++
	w.publish(state)
	return nil
}

// sample returns a raw column's vectors, and some thousands from all over the ops.
func (w *Writer) sample(column int, ops []Op) (vectors [][]float32) {
	c := w.state().Columns[column]
	for _, m := range w.state().Members {
		for row := 0; m.Columns[column] != nil && row < m.Rows(); row++ {
			if record := m.Record(column, row); record != nil && !m.Deletes.Has(row) {
				vectors = append(vectors, c.Codec.Decode(record))
			}
		}
	}
	for _, b := range w.buffers() {
		for _, row := range b.live().Sort() {
			if row.Vectors[column] != nil {
				vectors = append(vectors, c.Codec.Decode(row.Vectors[column]))
			}
		}
	}
	var incoming [][]float32
	for i := range ops {
		if v := ops[i].vector(c.Name); v != nil {
			incoming = append(incoming, v)
		}
	}
	for i := 0; i < len(incoming); i += 1 + len(incoming)/(2*codec.CentreRows) {
		vectors = append(vectors, incoming[i])
	}
	return vectors
}

// recode encodes the raw vectors of the buffered rows, all or none.
func (w *Writer) recode(column int, raw, to *codec.Codec) error {
	var scratch codec.Scratch
	recoded := map[*buffer][]*segbuild.Row{}
	for _, b := range w.buffers() {
		for _, old := range b.live() {
			if old.Vectors[column] == nil {
				continue
			}
			row := &segbuild.Row{ID: old.ID, Fields: old.Fields, Vectors: slices.Clone(old.Vectors)}
			row.Vectors[column] = make([]byte, segbuild.EncodedSize(to))
			if err := segbuild.Encode(to, &scratch, raw.Decode(old.Vectors[column]), row.Vectors[column]); err != nil {
				return err
			}
			recoded[b] = append(recoded[b], row)
		}
	}
	for b, rows := range recoded {
		for _, row := range rows {
			b.put(row.ID, row)
		}
	}
	return nil
}
