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
// the encoded rows become current together. It happens once, to few rows, so it holds mu throughout.
func (w *Writer) freeze(ctx context.Context, ops []Op) error {
	if err := w.flushing.enter(ctx); err != nil {
		return err
	}
	defer w.flushing.leave()
	defer w.sweep()
	w.mu.Lock()
	defer w.mu.Unlock()
	column := w.due(ops)
	if column < 0 {
		return nil
	}
	state := w.state().Clone()
	raw := state.Columns[column].Codec
	err := state.Guard(func() (err error) {
		state.Columns[column].Codec, err = raw.WithCentre(w.sample(column, ops))
		return err
	})
	if err != nil {
		return err
	}
	recoded, err := w.recode(column, raw, state.Columns[column].Codec)
	if err != nil {
		return err
	}

	job := segbuild.Job{Schema: state.Schema, Workers: w.Workers}
	state.Members = slices.DeleteFunc(state.Members, func(m segment.Member) bool {
		if m.Columns[column] != nil && m.Live() > 0 {
			job.Inputs = append(job.Inputs, m)
		}
		return m.Columns[column] != nil
	})
	if job.Inputs != nil {
		built, _, err := w.build(ctx, job)
		if err != nil {
			return err
		}
		defer built.Release()
		state.Members = append(state.Members, segment.Member{Segment: built})
	}
	w.cancelMerges()
	for b, rows := range recoded {
		for _, row := range rows {
			b.put(row.ID, row)
		}
	}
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

// recode returns copies of the buffered rows that have a raw vector, with that vector encoded.
func (w *Writer) recode(column int, raw, to *codec.Codec) (map[*buffer][]*segbuild.Row, error) {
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
				return nil, err
			}
			recoded[b] = append(recoded[b], row)
		}
	}
	return recoded, nil
}
