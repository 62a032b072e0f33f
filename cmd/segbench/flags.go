package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/vecfile"
)

// A workload is a command, and the values of the flags that commands share.
type workload struct {
	*cobra.Command
	runner bench.Runner
	source bench.Source
	output output
	seed   uint64
}

// The size of the synthetic data, unless flags say otherwise.
const (
	syntheticRows    = 50_000
	syntheticDim     = 128
	syntheticQueries = 200
)

// newCommand gives a command the flags for its index and its output.
func newCommand(cmd *cobra.Command, queries int) *workload {
	w := &workload{Command: cmd}
	f, o := cmd.Flags(), &w.runner.Options
	f.IntVar(&w.source.MaxQueries, "max-queries", queries, "use at most this many queries")
	f.TextVar(&o.Coarse, "coarse", segivf.Nitrox2, "coarse `code`: nitrox2, hamming or rabitq, which int6 implies")
	f.TextVar(&o.Precision, "precision", segivf.Int8, "`type` of the fine records: int8, float32, float16 or int6")
	f.BoolVar(&o.NoCentre, "no-centre", false, "don't subtract a centre from the vectors")
	f.Float64Var(&o.Layout.CellFactor, "cell-factor", 0,
		"cells in a segment, over the square root of its rows (default: the index's)")
	f.IntVar(&o.Layout.Spill, "spill", 0, "spill copies of each row, or -1 for none (default: the index's)")
	f.Float64Var(&o.Layout.SpillMargin, "spill-margin", 0,
		"how much farther than a row's own cell a spill cell may be (default: the index's)")
	f.Int64Var(&o.MemoryBudget, "memory-budget", 0, "the writer's memory budget in `bytes` (default: the index's)")
	f.IntVar(&o.Workers, "workers", 0, "threads that build segments (default: every core)")
	f.BoolVar(&o.NoPin, "no-pin", false, "search the coarse codes where they are mapped")
	const readsUsage = "`path` by which fine records are read: auto, mmap or uring (default auto)"
	f.Func("reads", readsUsage, func(name string) (err error) {
		o.Reads, err = bench.ParseReadPath(name)
		return err
	})
	w.output.addFlags(f)
	f.SortFlags = false
	return w
}

// newWorkload is newCommand for a command that takes one data set.
func newWorkload(cmd *cobra.Command, queries int) *workload {
	cmd.Use, cmd.Args = cmd.Use+" [DATA]", cobra.MaximumNArgs(1)
	w := newCommand(cmd, queries)
	f, s := cmd.Flags(), &w.source
	f.StringArrayVar(&s.Base, "base", nil, "`file` of rows; repeat it for each part")
	f.StringVar(&s.Queries, "queries", "", "`file` of queries")
	f.StringVar(&s.Truth, "truth", "", "`file` of true neighbours")
	f.Func("metric", "`name`: cosine, dot or l2 (default: the data's own, or cosine)", func(name string) error {
		return s.Metric.UnmarshalText([]byte(name))
	})
	f.Int64Var(&s.File.Limit, "rows", 0, "use only the first so many rows (synthetic default 50000)")
	// The readers' errors advise --limit, which is segivf's name for it.
	f.Int64Var(&s.File.Limit, "limit", 0, "the same as --rows")
	f.IntVar(&s.File.Dim, "dim", 0, "dimension, for files that don't say (synthetic default 128)")
	f.StringVar(&s.File.Format, "format", "",
		"the files' format, if their names don't say: "+strings.Join(vecfile.Formats(), ", "))
	f.StringVar(&s.File.IDColumn, "id-column", "", "`column` of the ids that the truth names")
	f.StringVar(&s.File.VectorColumn, "vector-column", "", "`column` of the vectors")
	return w.seeded()
}

func (w *workload) seeded() *workload {
	w.Flags().Uint64Var(&w.seed, "seed", 1, "seed of the synthetic data")
	return w
}

func (w *workload) timed(timing time.Duration) *workload {
	w.Flags().DurationVar(&w.runner.Timing, "timing", timing,
		"time searches for about this long, and each at least twice")
	return w
}

func (w *workload) kept() *workload {
	w.Flags().StringVar(&w.runner.Keep, "index", "",
		"keep the index in this `folder`, or search the one that an earlier run kept there")
	return w
}

func (w *workload) loaded() *workload {
	w.Flags().IntVar(&w.runner.Commits, "commits", 1, "commit this many times during the load")
	w.Flags().BoolVar(&w.runner.NoCompact, "no-compact", false, "search the segments that the load leaves")
	return w
}

// run makes the command load its data, measure it, and write the result.
func (w *workload) run(measure func(context.Context, bench.Runner, *bench.Data) (result, error)) *cobra.Command {
	return w.runWith(func(ctx context.Context, args []string) (result, error) {
		data, err := w.data(args)
		if err != nil {
			return nil, err
		}
		return measure(ctx, w.runner, data)
	})
}

func (w *workload) runWith(measure func(ctx context.Context, args []string) (result, error)) *cobra.Command {
	w.RunE = func(cmd *cobra.Command, args []string) error {
		if o := &w.runner.Options; !cmd.Flags().Changed("coarse") {
			o.Coarse = codec.CoarseFor(o.Precision, o.Coarse)
		}
		o, s := w.output, w.source
		named := []string{w.runner.Keep, s.Queries, s.Truth, o.save, o.html, o.markdown, o.plot}
		for _, path := range slices.Concat(args, s.Base, named) {
			if err := iopath.CheckPath(path); err != nil {
				return err
			}
		}
		if err := w.output.check(); err != nil {
			return err
		}
		if w.source.MaxQueries < 1 {
			return fmt.Errorf("--max-queries is %d, and must be at least 1", w.source.MaxQueries)
		}
		if w.runner.Commits < 0 {
			return fmt.Errorf("--commits is %d, and can't be negative", w.runner.Commits)
		}
		p := &progress{to: cmd.ErrOrStderr()}
		w.runner.Progress = p.update
		r, err := measure(cmd.Context(), args)
		p.end()
		if err != nil {
			return err
		}
		err = w.output.write(cmd.OutOrStdout(), r)
		if judged, ok := r.(interface{ Err() error }); ok {
			return errors.Join(err, judged.Err())
		}
		return err
	}
	return w.Command
}

func (w *workload) data(args []string) (*bench.Data, error) {
	s := w.source
	if s.File.Limit < 0 || s.File.Dim < 0 {
		return nil, errors.New("--rows and --dim can't be negative")
	}
	if len(args) > 0 {
		s.Path = args[0]
	}
	if s.Path != "" || s.Base != nil || s.Queries != "" || s.Truth != "" {
		w.runner.Progress("Reading vectors", 0, 1)
		return bench.Load(s)
	}
	if !w.Flags().Changed("max-queries") {
		s.MaxQueries = min(s.MaxQueries, syntheticQueries)
	}
	rows, dim := cmp.Or(int(s.File.Limit), syntheticRows), cmp.Or(s.File.Dim, syntheticDim)
	data, err := bench.Synthetic(rows, dim, s.MaxQueries, w.seed)
	if err == nil {
		data.Metric = cmp.Or(s.Metric, data.Metric)
	}
	return data, err
}
