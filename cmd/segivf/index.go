package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
)

type access bool

const (
	reading access = true // takes no lock, so it works beside a writer
	writing access = false
)

// onIndex makes cmd open the index that its first argument names, and give the
// other arguments to run.
func onIndex(cmd *cobra.Command, a access, run func(ix *segivf.Index, args []string) error) *cobra.Command {
	return locatorFlags(cmd, a).onIndex(cmd, a, run)
}

func (p *locator) onIndex(cmd *cobra.Command, a access, run func(*segivf.Index, []string) error) *cobra.Command {
	cmd.ValidArgsFunction = completeIndex
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		defer p.close()
		// One command is too short to repay the copy that pinning makes.
		o := segivf.Options{ReadOnly: a == reading, NoPin: true, ClientIDs: true}
		ix, err := p.open(cmd.Context(), args[0], o)
		if err != nil {
			return suggestTakeOver(err, args[0])
		}
		err = noteUnknownFields(cmd, ix)
		if err == nil {
			err = run(ix, args[1:])
		}
		if err != nil && a == writing {
			return abandon(cmd, ix, err)
		}
		return errors.Join(err, ix.Close())
	}
	return cmd
}

// noteUnknownFields says which fields of the command's --where no row has.
func noteUnknownFields(cmd *cobra.Command, ix *segivf.Index) error {
	where := cmd.Flags().Lookup("where")
	if where == nil {
		return nil
	}
	notices, err := ix.FilterNotices(cmd.Context(), *where.Value.(condition).filter)
	for _, notice := range notices {
		note(cmd, "--where: %s", notice)
	}
	return err
}

// abandon closes a writer without its uncommitted changes, and returns cause.
func abandon(cmd *cobra.Command, ix *segivf.Index, cause error) error {
	if err := ix.Rollback(context.WithoutCancel(cmd.Context())); err != nil {
		// Close would commit. Exiting without it leaves the last commit.
		return fmt.Errorf("%w; then, in rolling back: %w", cause, err)
	}
	return errors.Join(cause, ix.Close())
}

// A column is one of an index's dense columns.
type column struct {
	name string
	segivf.Column
}

// columnsOf returns the index's columns of one kind.
func columnsOf(ix *segivf.Index, kind segivf.Kind) map[string]segivf.Column {
	columns := ix.Columns()
	maps.DeleteFunc(columns, func(_ string, c segivf.Column) bool { return c.Kind != kind })
	return columns
}

// chooseColumn returns the named dense column, or the only one if none is named.
func chooseColumn(ix *segivf.Index, name string) (column, error) {
	if kind := ix.Columns()[name].Kind; name != "" && kind != segivf.DenseColumn {
		return column{}, fmt.Errorf("%q is a %v column, and --column names a dense one", name, kind)
	}
	return chooseAmong(columnsOf(ix, segivf.DenseColumn), name)
}

func chooseAmong(columns map[string]segivf.Column, name string) (column, error) {
	names := slices.Sorted(maps.Keys(columns))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	switch c, ok := columns[name]; {
	case ok:
		return column{name, c}, nil
	case len(names) == 0:
		return column{}, errors.New("the index has no vector column")
	case name != "":
		return column{}, fmt.Errorf("the index has no vector column %q; choose with --column: %q", name, names)
	}
	return column{}, fmt.Errorf("choose one of the index's vector columns with --column: %q", names)
}

func (c column) vectorOf(doc segivf.Doc) []float32 {
	if c.name == "" {
		return doc.Vector
	}
	return doc.Vectors[c.name]
}

func (c column) doc(id string, vector []float32, fields map[string]any) segivf.Doc {
	if len(vector) == 0 {
		return segivf.Doc{ID: id, Vectors: map[string][]float32{}, Fields: fields}
	}
	if c.name == "" {
		return segivf.Doc{ID: id, Vector: vector, Fields: fields}
	}
	return segivf.Doc{ID: id, Vectors: map[string][]float32{c.name: vector}, Fields: fields}
}

// getDoc is Get with the id in its error.
func getDoc(cmd *cobra.Command, ix *segivf.Index, id string) (segivf.Doc, error) {
	doc, err := ix.Get(cmd.Context(), id)
	if errors.Is(err, segivf.ErrNotFound) {
		err = fmt.Errorf("no row has the id %q", id)
	}
	return doc, err
}
