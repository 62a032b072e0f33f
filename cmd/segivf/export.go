package main

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/vecfile"
)

type exporter struct {
	cmd    *cobra.Command
	ix     *segivf.Index
	column column
	filter segivf.Filter
	format string

	schema  vecfile.Schema
	rows    int
	numbers *roaring64.Bitmap // the ids, if all of them are numbers
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export INDEX FILE",
		Short: "Write rows to a Parquet, npy or JSON Lines file",
		Long: `Write rows to a Parquet, npy or JSON Lines file, in the order of their ids.

The file - is JSON Lines on standard output. NAME.npy holds only vectors, so
their ids go to NAME.ids.json. An int8 index gives vectors close to those that
were added, and a float32 index gives them exactly.`,
		Example: `  segivf export my-index all.parquet
  segivf export my-index - --where "lang = 'en'"`,
		Args: arguments(2, 2),
	}
	e := &exporter{cmd: cmd}
	whereFlag(cmd, &e.filter)
	columnFlag(cmd, &e.column.name)
	formatFlag(cmd, &e.format, vecfile.WriteFormats)
	force := cmd.Flags().Bool("force", false, "replace the file if it exists")
	return onIndex(cmd, reading, func(ix *segivf.Index, args []string) error {
		e.ix = ix
		return e.run(args[0], *force)
	})
}

func (e *exporter) run(path string, force bool) error {
	extension := filepath.Ext(path)
	e.format = strings.ToLower(cmp.Or(e.format, strings.TrimPrefix(extension, ".")))
	if path == pipe && e.format == "" || e.format == "ndjson" {
		e.format = "jsonl"
	}
	if !slices.Contains(vecfile.WriteFormats, e.format) {
		return fmt.Errorf("%s: expected a name that ends in .parquet, .npy or .jsonl, or one of those as --format",
			path)
	}
	paths := []string{path}
	if e.format == "npy" {
		paths = append(paths, strings.TrimSuffix(path, extension)+".ids.json")
	}
	for _, p := range paths {
		if _, err := os.Lstat(p); err == nil && !force && path != pipe {
			return fmt.Errorf("%s exists; --force replaces it", p)
		}
	}
	// An index with no dense column still has ids and fields to write.
	if len(columnsOf(e.ix, segivf.DenseColumn)) > 0 || e.column.name != "" || e.format == "npy" {
		if err := e.keepToColumn(); err != nil {
			return err
		}
	}
	if err := e.survey(); err != nil {
		return err
	}
	if path == pipe {
		return e.writeRows(e.cmd.OutOrStdout())
	}
	if err := writeFiles(paths, e.writeRows, e.writeIDs); err != nil {
		return err
	}
	note(e.cmd, "wrote %s to %s", report.Count(e.rows, "row"), strings.Join(paths, " and "))
	return nil
}

// keepToColumn finds the column to write, and leaves out the rows that have no vector in it. They stay if a
// column of another kind may find them, unless the file is npy.
func (e *exporter) keepToColumn() (err error) {
	e.column, err = chooseColumn(e.ix, e.column.name)
	if err != nil || e.format != "npy" && len(columnsOf(e.ix, segivf.DenseColumn)) < len(e.ix.Columns()) {
		return err
	}
	hasVector := segivf.HasVector(e.column.name)
	without, err := e.ix.Count(e.cmd.Context(), both(e.filter, segivf.Not(hasVector)))
	if without > 0 {
		note(e.cmd, "left out %s with no vector in the column %q", report.Count(without, "row"), e.column.name)
	}
	e.filter = both(e.filter, hasVector)
	return err
}

// survey learns what must be known before the first row is written.
func (e *exporter) survey() error {
	e.numbers = roaring64.New()
	others := len(columnsOf(e.ix, segivf.SparseColumn)) + len(columnsOf(e.ix, segivf.MultivectorColumn))
	scroll := segivf.Scroll{Filter: e.filter, WithFields: e.format == "parquet"}
	scroll.WithVectors = scroll.WithFields && others > 0
	for doc, err := range e.ix.Scroll(e.cmd.Context(), scroll) {
		if err != nil {
			return err
		}
		e.rows++
		e.schema.Observe(&vecfile.Row{Fields: exportedFields(doc)})
		if id, ok := numericID(doc.ID); !ok {
			e.numbers = nil
		} else if e.numbers != nil {
			e.numbers.Add(id)
		}
	}
	return nil
}

// docs gives the rows by number if their ids are numbers, so that rows which
// add numbered come out in their first order.
func (e *exporter) docs(whole bool) iter.Seq2[segivf.Doc, error] {
	ctx := e.cmd.Context()
	if e.numbers == nil {
		return e.ix.Scroll(ctx, segivf.Scroll{Filter: e.filter, WithFields: whole, WithVectors: whole})
	}
	return func(yield func(segivf.Doc, error) bool) {
		for id := range roaring64.Values(e.numbers) {
			doc, err := segivf.Doc{ID: strconv.FormatUint(id, 10)}, ctx.Err()
			if err == nil && whole {
				doc, err = e.ix.Get(ctx, doc.ID)
			}
			if !yield(doc, err) {
				return
			}
		}
	}
}

func (e *exporter) writeRows(out io.Writer) error {
	w, err := vecfile.NewWriter(out, e.format, e.column.Dim, e.schema)
	if err != nil {
		return err
	}
	for doc, err := range e.docs(true) {
		if err == nil {
			err = w.Write(&vecfile.Row{ID: doc.ID, Vector: e.column.vectorOf(doc), Fields: exportedFields(doc)})
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}

// writeIDs writes a JSON array.
func (e *exporter) writeIDs(out io.Writer) error {
	buffer, separator := bufio.NewWriter(out), " "
	_, _ = buffer.WriteString("[\n") // Flush reports any error
	for doc, err := range e.docs(false) {
		_, _ = buffer.WriteString(separator)
		if err := cmp.Or(err, report.JSON(buffer, doc.ID)); err != nil {
			return err
		}
		separator = ","
	}
	_, _ = buffer.WriteString("]\n")
	return buffer.Flush()
}

// writeFiles fills each path with the matching function. No file appears until all are complete.
func writeFiles(paths []string, writers ...func(io.Writer) error) error {
	suffix := "." + rand.Text()[:8] + ".partial"
	defer func() {
		for _, path := range paths {
			_ = os.Remove(path + suffix) // gone already, unless something failed
		}
	}()
	for i, path := range paths {
		f, err := os.Create(path + suffix)
		if err != nil {
			return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
		}
		if err := cmp.Or(writers[i](f), f.Sync(), f.Close()); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for _, path := range paths {
		if err := iopath.Rename(path+suffix, path); err != nil {
			return err
		}
	}
	return iopath.SyncDir(filepath.Dir(paths[0]))
}
