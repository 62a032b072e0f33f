package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/vecfile"
)

// An adder is one run of the add command.
type adder struct {
	cmd        *cobra.Command
	file       vecfile.Options
	wanted     segivf.Column
	columnName string
	budgetMiB  int64
	follow     bool
	key        string // of a server
	texts      texts
	kinds      kinds

	locator  *locator
	dir      string
	ix       *segivf.Index // nil until there is an index
	unmake   func() error  // removes the index, if this run made it
	column   column        // has no dimension until the index has a column
	numbers  numbering
	bar      *progress
	added    int
	bare     int // rows among those that have no vector
	previous int // rows in the index before the run

	watch func(b batch, done float64) // if not nil, hears of each batch, and of the share of all files that is read
}

func addCommand() *cobra.Command {
	a := new(adder)
	a.cmd = &cobra.Command{
		Use:   "add INDEX FILE...",
		Short: "Add the rows of files to an index, which is created if need be",
		Long: `Add the rows of files to an index, which is created if need be.

Columns other than the id and the vector become fields. Rows without ids are
numbered from 0, and later files continue the count. A row replaces any other
with its id. The file - is JSON Lines from a pipe.

--text makes a field searchable by its words, also in the rows that are already
there. Rows then need no vectors, and the command needs no file.

A run is all or nothing, also on Ctrl-C, unless it has --follow.

While a server holds the index, give its URL: http://HOST:PORT/collections/NAME.
Rows are then committed as they are sent.`,
		Example: `  segivf add my-index embeddings.parquet
  segivf add by-distance vectors.npy --metric l2
  segivf add articles docs.jsonl --text body
  segivf add my-index - --follow < new.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments(2-min(len(a.texts.names), 1), unlimited)(cmd, args)
		},
		ValidArgsFunction: completeIndex,
		RunE: func(_ *cobra.Command, args []string) error {
			err := a.run(args[0], args[1:])
			if errors.Is(err, vecfile.ErrNoVectors) {
				return fmt.Errorf("%w; to index words without vectors, give --text FIELD", err)
			}
			return err
		},
	}
	choiceFlag(a.cmd, &a.wanted.Metric, "metric", "how a new index scores (default cosine)",
		"cosine", "dot", "l2", "l1")
	choiceFlag(a.cmd, &a.wanted.Precision, "precision", "how a new index stores vectors (default int8)",
		"int8", "float32", "float16", "int6", "uint8")
	choiceFlag(a.cmd, &a.wanted.Coarse, "coarse", "the code that a new index scans (default nitrox2; rabitq for int6)",
		"nitrox2", "hamming", "rabitq")
	fileFlags(a.cmd, &a.file, 0)
	columnFlag(a.cmd, &a.columnName)
	roleFlags(a.cmd)
	a.locator = locatorFlags(a.cmd, writing)
	a.texts.addFlags(a.cmd)
	a.kinds.addFlags(a.cmd)
	flags := a.cmd.Flags()
	flags.IntVar(&a.file.Dim, "dim", 0, "the dimension, which a luceneutil .vec file doesn't record")
	flags.BoolVar(&a.file.SkipFields, "no-fields", false, "store only ids and vectors")
	flags.Int64Var(&a.budgetMiB, "memory", 0, "the MiB that building may use, if not the library's default")
	flags.BoolVar(&a.follow, "follow", false, "commit rows from the pipe as they arrive")
	flags.StringVar(&a.key, "api-key", "", "the `key` of the server, if INDEX is a URL")
	return a.cmd
}

func (a *adder) run(dir string, paths []string) error {
	switch {
	case a.follow && (!slices.Equal(paths, []string{pipe}) || cmp.Or(a.file.Format, "jsonl") != "jsonl"):
		return errors.New("--follow reads JSON Lines from a pipe, so give - as the only file")
	case len(a.texts.names) > 0 && a.file.SkipFields:
		return errors.New("--text searches a stored field, so it can't go with --no-fields")
	case len(a.texts.names) == 0 && a.texts.language != "":
		return errors.New("--language goes with --text")
	case a.budgetMiB < 0 || a.budgetMiB > 1<<30:
		return fmt.Errorf("--memory must be a number of MiB, not %d", a.budgetMiB)
	}
	if stat, err := os.Stat(dir); err == nil && !stat.IsDir() {
		return fmt.Errorf("%s is a file, and the index's directory comes first; usage: %s", dir, a.cmd.UseLine())
	}
	if err := vecfile.CheckParts(paths); err != nil {
		return err
	}
	if isServer(dir) {
		return a.upload(dir, paths)
	}
	a.dir = dir
	defer a.locator.close()
	if err := a.open(segivf.Options{}); err != nil && (len(paths) == 0 || !errors.Is(err, segivf.ErrNoIndex)) {
		return a.fail(err)
	}
	if err := a.texts.prepare(a.ix, dir); err != nil {
		return a.fail(err)
	}
	a.file.Text = fieldsOf(a.texts.columns)
	if a.ix != nil {
		a.file.Strings = fieldsOf(columnsOf(a.ix, segivf.TextColumn))
	}
	if err := a.prepareKinds(); err != nil {
		return a.fail(err)
	}
	start := time.Now()
	if err := a.addFiles(paths); err != nil {
		return a.fail(err)
	}
	total, err := a.ix.Count(context.WithoutCancel(a.cmd.Context()), segivf.Filter{})
	earlier := "the earlier row"
	if len(a.ix.Columns())-len(columnsOf(a.ix, segivf.TextColumn)) > 1 {
		earlier += ", whose vectors in other columns went with it"
	}
	expires := a.ix.Expiry() != "" // the count then says nothing about repeated ids
	holds := a.describeColumns()
	if err := errors.Join(err, a.ix.Close()); err != nil {
		return err
	}
	if a.bare > 0 && a.column.Dim > 0 {
		note(a.cmd, "%s had no vector", report.Count(a.bare, "row"))
	}
	if replaced := a.added - (total - a.previous); replaced > 0 && !expires {
		note(a.cmd, "%s repeated an id, and replaced %s", report.Count(replaced, "row"), earlier)
	}
	note(a.cmd, "added %s in %.1f s; %s holds %s (%s)", report.Count(a.added, "row"),
		time.Since(start).Seconds(), dir, report.Count(total, "row"), holds)
	return nil
}

// describeColumns says what the rows can be found by.
func (a *adder) describeColumns() string {
	var all []string
	if a.column.Dim > 0 {
		all = append(all, fmt.Sprintf("%d dimensions, %v", a.column.Dim, a.column.Metric))
	}
	texts := columnsOf(a.ix, segivf.TextColumn)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		all = append(all, fmt.Sprintf("%s text in %s", texts[name].Language, name))
	}
	for _, kind := range []segivf.Kind{segivf.SparseColumn, segivf.MultivectorColumn} {
		for _, name := range slices.Sorted(maps.Keys(columnsOf(a.ix, kind))) {
			all = append(all, fmt.Sprintf("the %v column %s", kind, name))
		}
	}
	return strings.Join(all, "; ")
}

// fail leaves things as they were at the last commit, or before the run.
func (a *adder) fail(cause error) error {
	if a.ix != nil {
		cause = abandon(a.cmd, a.ix, cause)
	}
	if a.unmake != nil {
		return errors.Join(cause, a.unmake())
	}
	return cause
}

// open opens the index, or creates the one that o describes.
func (a *adder) open(o segivf.Options) (err error) {
	o.MemoryBudget = a.budgetMiB << 20
	o.NoPin = true // nothing searches, and pinned codes would grow with the file
	o.ClientIDs = true
	a.ix, err = a.locator.open(a.cmd.Context(), a.dir, o)
	if errors.Is(err, segivf.ErrLocked) {
		return suggestTakeOver(fmt.Errorf("%w; if that is a server, give the collection's URL", err), a.dir)
	} else if err != nil {
		return err
	}
	if err := setRoles(a.cmd, a.ix); err != nil {
		return err
	}
	return a.adopt()
}

// adopt learns what the open index holds.
func (a *adder) adopt() (err error) {
	a.previous, err = a.ix.Count(a.cmd.Context(), segivf.Filter{})
	if err != nil {
		return err
	}
	a.numbers = newNumbering(a.ix, a.previous)
	if len(columnsOf(a.ix, segivf.DenseColumn)) == 0 {
		return nil // The first file gives it one.
	}
	return a.useColumn()
}

// useColumn finds the column to fill, and checks it against the flags.
func (a *adder) useColumn() (err error) {
	a.column, err = chooseColumn(a.ix, a.columnName)
	return cmp.Or(err,
		agree(a.dir, "metric", a.column.Metric, a.wanted.Metric),
		agree(a.dir, "precision", a.column.Precision, a.wanted.Precision),
		agree(a.dir, "coarse", a.column.Coarse, a.wanted.Coarse))
}

func agree[T ~uint8](dir, flag string, stored, wanted T) error {
	if wanted != 0 && wanted != stored {
		return fmt.Errorf("%s was created with --%s %v, which can't be changed to %v", dir, flag, stored, wanted)
	}
	return nil
}

// admit checks a file against the index's column, or creates a column to suit it.
func (a *adder) admit(info vecfile.Info) error {
	if info.Dim == 0 || a.column.Dim != 0 {
		return a.fits(info)
	}
	c, err := a.columnFor(info)
	if err != nil {
		return err
	}
	err = a.create(a.columnName, c)
	if err == nil {
		err = a.useColumn()
	}
	if errors.Is(err, segivf.ErrInvalid) {
		return fmt.Errorf("%s: %w", info.Name, err)
	}
	return err
}

func (a *adder) fits(info vecfile.Info) error {
	if info.Dim == 0 || info.Dim == a.column.Dim {
		return nil
	}
	return fmt.Errorf("%s: row 0: expected %d dimensions as in %s, found %d", info.Name, a.column.Dim, a.dir, info.Dim)
}

// columnFor returns the column that the flags and a file ask for.
func (a *adder) columnFor(info vecfile.Info) (c segivf.Column, err error) {
	c = a.wanted
	c.Dim = info.Dim
	if c.Metric == 0 && info.Metric != "" {
		err = c.Metric.UnmarshalText([]byte(info.Metric))
	}
	return c, err
}

// create makes an index of one column, or gives the column to the index that there is.
func (a *adder) create(name string, c segivf.Column) error {
	if a.ix == nil {
		a.unmake = a.locator.unmaker(a.dir)
		return a.open(segivf.Options{Columns: map[string]segivf.Column{name: c}})
	}
	return a.ix.AddColumn(a.cmd.Context(), name, c)
}

func (a *adder) addFiles(paths []string) error {
	defer func() { a.bar.clear() }()
	if err := a.loadFiles(paths); err != nil {
		return err
	}
	if err := a.checkKinds(); err != nil {
		return err
	}
	if err := a.texts.check(a.cmd, a.ix, a.added); err != nil {
		return err
	}
	if a.column.Dim == 0 && a.file.Text == nil {
		return fmt.Errorf("%s: there are no rows, so there is no dimension to create an index with", paths[0])
	}
	if a.follow && a.added > 0 {
		return nil
	}
	a.bar.describe("building")
	return a.ix.Commit(a.cmd.Context())
}

// loadFiles writes the files' rows, and leaves the last commit to its caller.
func (a *adder) loadFiles(paths []string) error {
	sizes, err := a.survey(paths, a.admit)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(a.texts.missing)) {
		if err := a.create(name, a.texts.missing[name]); err != nil {
			return err
		}
	}
	a.bar = newProgress(a.cmd, sizes)
	return a.eachFile(paths, func(i int, o vecfile.Options) error { return a.addFile(i, paths[i], o) })
}

// survey admits each file, and returns their sizes. A fault in the last one's header shouldn't wait for all the others.
func (a *adder) survey(paths []string, admit func(vecfile.Info) error) (sizes []int64, err error) {
	sizes = make([]int64, len(paths))
	for i, path := range paths {
		if stat, err := os.Stat(path); path == pipe || err == nil && !stat.Mode().IsRegular() && !stat.IsDir() {
			continue
		} else if err == nil {
			sizes[i] = stat.Size()
		}
		r, err := vecfile.Open(path, a.file)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(admit(r.Info()), r.Close(), a.cmd.Context().Err()); err != nil {
			return nil, err
		}
	}
	return sizes, nil
}

// eachFile calls add with each file's number and options, until --limit is reached.
func (a *adder) eachFile(paths []string, add func(i int, o vecfile.Options) error) error {
	for i := range paths {
		o := a.file
		if o.Limit > 0 {
			o.Limit -= int64(a.added)
			if o.Limit == 0 {
				break
			}
		}
		if err := add(i, o); err != nil {
			return err
		}
	}
	return nil
}

func (a *adder) addFile(i int, path string, o vecfile.Options) error {
	ctx := a.cmd.Context()
	if a.follow { // however it ends, the rows before that point are kept
		ctx = context.WithoutCancel(ctx)
	}
	name, committed := "", time.Now()
	a.numbers.runs = nil
	err := readFile(a.cmd, path, o, a.follow, func(b batch) error {
		if err := a.admit(b.Info); err != nil {
			return err
		}
		for _, notice := range b.notices {
			a.bar.note("%s", notice)
		}
		err := a.write(ctx, b)
		if done := a.bar.advance(i, b.progress, a.added); a.watch != nil {
			a.watch(b, done)
		}
		// Rows that follow are committed whenever the pipe pauses, and each second while it doesn't.
		if err == nil && a.follow && (b.idle || time.Since(committed) > time.Second) {
			err, committed = a.keepAdded(ctx), time.Now()
		}
		name = b.Name
		return err
	})
	if a.follow && name != "" {
		if err := a.keepAdded(ctx); err != nil {
			return err
		}
		if errors.Is(err, context.Canceled) {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("%w; %s before it stayed in the index", err, report.Count(a.added, "row"))
		}
	}
	for _, run := range a.numbers.runs {
		if err == nil {
			a.bar.note("%s: numbered the rows %d to %d", name, run.first, run.last)
		}
	}
	return err
}

// keepAdded commits the rows so far, so that a later failure leaves them.
func (a *adder) keepAdded(ctx context.Context) error {
	if a.added == 0 {
		return nil
	}
	err := a.ix.Commit(ctx)
	if err == nil {
		a.unmake = nil
	}
	return err
}

func (a *adder) write(ctx context.Context, b batch) error {
	if len(b.rows) == 0 {
		return nil
	}
	others, err := a.takeAllKinds(b)
	if err != nil {
		return err
	}
	if a.ix == nil {
		return a.checkKinds() // no row has brought anything to create it with
	}
	var change segivf.Batch
	if err := a.numbers.assign(ctx, b.rows, &change); err != nil {
		return err
	}
	for i, row := range b.rows {
		doc := a.column.doc(row.ID, row.Vector, row.Fields)
		doc.Sparse, doc.Multivectors = others[i].Sparse, others[i].Multivectors
		change.Upsert(doc)
		a.texts.observe(b.Info, row)
		if len(row.Vector) == 0 {
			a.bare++
		}
	}
	err = a.ix.Write(ctx, &change)
	if bad, ok := errors.AsType[*segivf.RowError](err); ok && bad.Row < len(b.rows) {
		return fmt.Errorf("%s: %v: %w", b.Name, b.rows[bad.Row].Place, bad.Err)
	}
	if err == nil {
		a.added += len(b.rows)
	}
	return err
}
