package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

// asInput blames the caller for an error of the commands' own code, unless it is known to have another cause.
func asInput(err error) error {
	_, ofSystem := errors.AsType[*fs.PathError](err)
	if err == nil || ofSystem || errorKind(err) != "Error" {
		return err
	}
	return badInput{err}
}

// columnFor returns the name of a block's column.
func (s *session) columnFor(b *block) (string, error) {
	if b.Column != nil {
		return *b.Column, nil
	}
	names := slices.Sorted(maps.Keys(columnsOf(s.ix, b.Kind)))
	switch {
	case len(names) == 0:
		return "", invalid("the index has no %v column", b.Kind)
	case len(names) > 1 && names[0] != "":
		return "", invalid("the index has the %v columns %q, so name one", b.Kind, names)
	}
	return names[0], nil
}

func (s *session) upsert(ctx context.Context, c *call) error {
	if len(c.Blocks) != 1 || c.Blocks[0].Column != nil || c.Blocks[0].Kind != segivf.DenseColumn {
		return s.writeDocs(ctx, c)
	}
	// The first vectors give an index its dense column.
	s.shaping.Lock()
	if len(columnsOf(s.ix, segivf.DenseColumn)) > 0 {
		s.shaping.Unlock()
		return s.writeDocs(ctx, c)
	}
	defer s.shaping.Unlock()
	column := s.wanted
	column.Dim = c.Blocks[0].Dim
	if err := s.ix.AddColumn(ctx, "", column); err != nil {
		return err
	}
	if err := s.writeDocs(ctx, c); err != nil {
		return errors.Join(err, s.ix.DropColumn(context.WithoutCancel(ctx), ""))
	}
	return nil
}

func (s *session) writeDocs(ctx context.Context, c *call) error {
	docs := make([]segivf.Doc, c.Rows)
	for i := range c.Blocks {
		b := &c.Blocks[i]
		name, err := s.columnFor(b)
		if err != nil {
			return err
		}
		for row := range docs {
			b.give(&docs[row], name, c.nextValue(b, row))
		}
	}
	none := map[string][]float32{}
	for row, id := range c.ids() {
		d := &docs[row]
		d.ID = id
		if c.Values != nil {
			d.Fields = c.Values[row]
		}
		if d.Vector == nil && d.Vectors == nil {
			d.Vectors = none
		}
	}
	var change segivf.Batch
	change.Upsert(docs...)
	if !s.pending() {
		rows, err := s.ix.Count(ctx, segivf.Filter{})
		if err != nil {
			return err
		}
		numbers := newNumbering(s.ix, rows)
		numbers.noteIDs(c.TextIDs, &change)
	}
	return s.write(ctx, &change)
}

// give puts a row's value in its document.
func (b *block) give(d *segivf.Doc, column string, v value) {
	switch {
	case len(v.numbers) == 0:
	case b.Kind == segivf.SparseColumn:
		d.Sparse = with(d.Sparse, column, v.sparse())
	case b.Kind == segivf.MultivectorColumn:
		d.Multivectors = with(d.Multivectors, column, v.multivector(b.Dim))
	case column == "":
		d.Vector = v.numbers
	default:
		d.Vectors = with(d.Vectors, column, v.numbers)
	}
}

func with[V any](m map[string]V, key string, v V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = v
	return m
}

func (s *session) write(ctx context.Context, change *segivf.Batch) error {
	err := s.ix.Write(ctx, change)
	if err == nil {
		s.written.Add(1)
	}
	return err
}

func (s *session) delete(ctx context.Context, c *call) error {
	var change segivf.Batch
	if c.Where != nil {
		change.DeleteWhere(c.filter)
	} else {
		change.Delete(c.ids()...)
	}
	return s.write(ctx, &change)
}

// add loads files as the command does, but commits nothing.
func (s *session) add(ctx context.Context, c *call) error {
	return s.writing(ctx, allWriters, func() error {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		s.stopAdd.Store(&stop)
		a := s.adder(ctx, c)
		columns, pending := len(s.ix.Columns()), s.pending()
		err := s.load(a, c, pending)
		changed := a.added > 0 || len(s.ix.Columns()) > columns
		if changed {
			s.written.Add(1)
		}
		if err == nil {
			c.answer.Value(a.added)
			return nil
		}
		err = cmp.Or(context.Cause(ctx), asInput(err))
		if c.Name != "" {
			err = renamed{err, c.Paths[0], c.Name}
		}
		if !changed {
			return err
		}
		failure := s.discard(ctx)
		if s.lost = pending || failure != nil; s.lost {
			return errors.Join(err, failure, errLostWrites)
		}
		return err
	})
}

// adder returns one whose notes go to Python's log.
func (s *session) adder(ctx context.Context, c *call) *adder {
	a := &adder{cmd: new(cobra.Command), dir: s.path, ix: s.ix, wanted: s.wanted, columnName: c.Column}
	a.cmd.SetContext(ctx)
	a.cmd.SetErr(io.Discard)
	a.file = vecfile.Options{IDColumn: c.IDColumn, VectorColumn: c.VectorColumn, Format: c.Format, Packed: c.Packed}
	a.texts.columns = columnsOf(s.ix, segivf.TextColumn)
	a.file.Strings = fieldsOf(a.texts.columns)
	if len(columnsOf(s.ix, segivf.DenseColumn)) == 0 || c.VectorColumn == vecfile.NoVectors {
		a.file.Text = a.file.Strings
	}
	a.watch = func(b batch, done float64) {
		c.advance(done)
		for _, notice := range b.notices {
			if c.Name != "" {
				notice = strings.ReplaceAll(notice, c.Paths[0], c.Name)
			}
			if b.err == nil {
				c.tell("info", notice)
			} else {
				c.tell("warning", notice)
			}
		}
	}
	return a
}

func (s *session) load(a *adder, c *call, pending bool) error {
	if err := vecfile.CheckParts(c.Paths); err != nil {
		return err
	}
	if pending {
		if err := s.prepareToJoin(a, c); err != nil {
			return err
		}
	}
	if err := a.adopt(); err != nil {
		return err
	}
	a.numbers.empty = a.numbers.empty && !pending
	if a.numbers.empty {
		a.texts.unseen = slices.Sorted(maps.Keys(a.texts.columns))
	}
	if err := a.loadFiles(c.Paths); err != nil || a.added == 0 {
		return err
	}
	for _, name := range a.texts.unseen {
		c.tell("warning", fmt.Sprintf("no row has a string in %s; the first has the fields %q", name, a.texts.fields))
	}
	return nil
}

// prepareToJoin readies an add for an index with uncommitted writes. A rollback can't spare those, so it seeks the
// files' faults before any row is written. Numbering must see those writes too.
func (s *session) prepareToJoin(a *adder, c *call) error {
	numbered := false
	for _, path := range c.Paths {
		if stat, err := os.Stat(path); err != nil || !stat.Mode().IsRegular() {
			numbered = true
			continue // it can be read only once, or loading will say what is wrong
		}
		if err := readFile(a.cmd, path, a.file, false, func(b batch) error {
			numbered = numbered || b.IDColumn == ""
			return nil
		}); err != nil {
			return err
		}
	}
	if numbered {
		return s.refresh(a.cmd.Context(), c)
	}
	return nil
}

// renamed is an error about a temporary file, under the name of what it was made from.
type renamed struct {
	error
	path, name string
}

func (r renamed) Error() string { return strings.ReplaceAll(fmt.Sprint(r.error), r.path, r.name) }
func (r renamed) Unwrap() error { return r.error }
