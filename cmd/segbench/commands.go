package main

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/bench"
	"github.com/segivf/segivf/iopath"
)

func nrtCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "nrt",
		Short:   "Stream adds, overwrites and deletes beside searches",
		Example: "  segbench nrt data/words --rate 10000 --report nrt.html",
	}, 1000)
	var s bench.Stream
	w.Flags().IntVar(&s.Intervals, "intervals", 15, "stream for this many refreshes")
	w.Flags().DurationVar(&s.Interval, "interval", time.Second, "time between refreshes")
	w.Flags().IntVar(&s.CommitEvery, "commit-every", 5, "commit at every so many refreshes, or never for 0")
	w.Flags().Float64Var(&s.Rate, "rate", 0, "rows to write a second (default: as many as the index takes)")
	w.Flags().Float64Var(&s.QPS, "qps", 500, "searches a second")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) { return r.NRT(ctx, d, s) })
}

func refreshCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "refresh",
		Short:   "Time small refreshes and one-row commits on a full index, and count syncs",
		Example: "  segbench refresh data/words",
	}, 1).loaded()
	rounds := w.Flags().Int("rounds", 500, "upserts of 100 rows to time")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Refresh(ctx, d, *rounds)
	})
}

func commitsCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "commits",
		Short:   "Set an index loaded in many commits against a compacted one",
		Example: "  segbench commits data/words",
	}, 1000).timed(5 * time.Second)
	w.Flags().IntVar(&w.runner.Commits, "commits", 10, "commit this many times during the load")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.ManyCommits(ctx, d)
	})
}

func driftCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "drift",
		Short:   "Replace every row five times, topic by topic, and set the index against a fresh one",
		Example: "  segbench drift data/words",
	}, 1000).timed(3 * time.Second)
	steps := w.Flags().Int("commits", 10, "commits in each replacement")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Drift(ctx, d, *steps)
	})
}

func warmCommand() *cobra.Command {
	return newWorkload(&cobra.Command{
		Use:     "warm",
		Short:   "Set the clustering of a warm flush and a warm merge against a cold start",
		Example: "  segbench warm data/words",
	}, 1000).run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) { return r.Warm(ctx, d) })
}

func filterCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "filter",
		Short:   "Sweep the selectivity of filters, independent of the vectors and correlated with them",
		Example: "  segbench filter data/words -k 100",
	}, 200).timed(5 * time.Second).kept().loaded()
	k := w.Flags().IntP("k", "k", 10, "hits per query: 10 or 100")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Filter(ctx, d, *k)
	})
}

func recallCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:   "recall",
		Short: "Set the recall reached against the recall asked, under filters, deletes and unlike queries",
		Example: `  segbench recall data/gloss --second data/words --report recall.html
  segbench recall data/fashion --metric dot --cases far-filter,deleted`,
	}, 400).timed(time.Second)
	var o bench.Cases
	w.Flags().StringSliceVar(&o.Names, "cases", nil,
		"run only these `names`, of "+strings.Join(bench.CaseNames(), ", "))
	w.Flags().IntVar(&o.Rows, "max-rows", 40_000, "use at most this many rows, evenly spaced")
	second := w.Flags().String("second", "",
		"`folder` or HDF5 file of the other data set in the mixed case (default: synthetic data)")
	w.Flags().DurationVar(&o.Audit, "audit", 30*time.Second,
		"measure the live audit for this long in the plain case, or not at all for 0")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (_ result, err error) {
		if *second != "" {
			if err := iopath.CheckPath(*second); err != nil {
				return nil, err
			}
			o.Second, err = bench.Load(bench.Source{Path: *second, MaxQueries: d.Queries})
			if err != nil {
				return nil, err
			}
		}
		return r.Recall(ctx, d, o)
	})
}

func ioCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:   "io",
		Short: "Time mapped reads, io_uring and the automatic choice, with a warm and a cold cache",
		Long: `Time mapped reads, io_uring and the automatic choice, with a warm and a cold cache.

Cold needs Linux, and an index on a disk: if TMPDIR is in memory, give --index.`,
		Example: `  segbench io data/words --json
  segbench io data/words --index /mnt/ssd/words --no-evict`,
	}, 100).kept().loaded()
	w.Flag("reads").Hidden = true
	var o bench.Reads
	w.Flags().IntVar(&o.Rounds, "rounds", 2, "turns that each path takes")
	w.Flags().DurationVar(&o.Adapt, "adapt", 1200*time.Millisecond,
		"search for this long before each turn, so that the automatic choice can be made")
	w.Flags().BoolVar(&o.NoEvict, "no-evict", false,
		"time the index as it lies, as under a memory limit of your own, and share 1000 queries among the turns")
	w.PreRun = func(*cobra.Command, []string) {
		if o.NoEvict && !w.Flags().Changed("max-queries") {
			w.source.MaxQueries = 1000
		}
	}
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		if w.Flags().Changed("reads") {
			return nil, errors.New("--reads doesn't apply: io times every path")
		}
		return r.IO(ctx, d, o)
	})
}

func ablationCommand() *cobra.Command {
	return newWorkload(&cobra.Command{
		Use:     "ablation",
		Short:   "Start from the SegmentIVF proposal's settings, and make segivf's changes one by one",
		Example: "  segbench ablation data/fashion --markdown ablation.md",
	}, 500).timed(10 * time.Second).run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Ablation(ctx, d)
	})
}

func limitsCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "limits",
		Short:   "Measure this machine's memory and arithmetic, and set each stage of a search beside them",
		Example: "  segbench limits data/terms",
	}, 1000).timed(10 * time.Second).kept()
	largest := w.Flags().Int("working-set", 256<<20, "the most `bytes` over which memory is timed")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Limits(ctx, d, *largest)
	})
}

func scaleCommand() *cobra.Command {
	w := newCommand(&cobra.Command{
		Use:     "scale",
		Short:   "Stream synthetic data of any size, and measure memory, disk and time",
		Example: "  segbench scale --rows 1000000 --dim 1024\n  segbench scale --rows 1000000,10000000 --dim 256",
		Args:    cobra.NoArgs,
	}, 100).seeded().timed(3 * time.Second).kept().loaded()
	sizes := w.Flags().IntSlice("rows", []int{30_000, 300_000}, "the sizes to build")
	dim := w.Flags().Int("dim", syntheticDim, "dimension")
	return w.runWith(func(ctx context.Context, _ []string) (result, error) {
		var sets []*bench.Data
		for _, rows := range *sizes {
			data, err := bench.Synthetic(rows, *dim, w.source.MaxQueries, w.seed)
			if err != nil {
				return nil, err
			}
			sets = append(sets, data)
		}
		return w.runner.Scale(ctx, sets)
	})
}

func compareCommand() *cobra.Command {
	w := newCommand(&cobra.Command{
		Use:   "compare FOLDER...",
		Short: "Time segivf beside the saved indexes of other libraries",
		Long: `Time segivf beside the saved indexes of other libraries.

"make compare" installs the peers, builds their indexes, and runs this command. Its parts are:

  speed       the time at a recall of 0.95, and of a default Query; it is always measured
  curves      also at 0.90, and along a curve
  batch       SearchBatch beside single searches
  precisions  the other precisions
  avx2        segivf and the fastest peers, held to AVX2
  exact       an exact batch, beside FAISS's flat index
  filters     a new filter for each query, beside the peers that have filters`,
		Example: "  make compare SETS=fashion PEERS='faiss hnswlib'",
		Args:    cobra.MinimumNArgs(1),
	}, 1000).timed(40 * time.Second).kept()
	names := w.Flags().StringArray("peer", nil, "`name` of a peer; repeat it for each")
	python := w.Flags().String("python", "python3", "the Python in which the peers are installed")
	script := w.Flags().String("script", "bench/peers/peers.py", "the program that searches a peer's index")
	indexes := w.Flags().String("indexes", "peers", "`folder` of the peers' indexes, by data set")
	parts := w.Flags().StringSlice("parts", bench.ComparedParts(), "`names` of the parts to measure")
	return w.runWith(func(ctx context.Context, folders []string) (result, error) {
		if err := iopath.CheckPath(*indexes); err != nil {
			return nil, err
		}
		comparison, err := bench.NewComparison(*parts)
		if err != nil {
			return nil, err
		}
		for _, folder := range folders {
			data, err := w.data([]string{folder})
			if err != nil {
				return nil, err
			}
			var peers []bench.Peer
			home := filepath.Join(*indexes, data.Name)
			for _, name := range *names {
				peers = append(peers, bench.Peer{
					Command: []string{*python, *script, "serve", name, folder, home},
					Sweeps:  filepath.Join(home, name, "sweeps.json"),
				})
			}
			runner := w.runner
			if runner.Keep != "" {
				runner.Keep = filepath.Join(runner.Keep, data.Name)
			}
			if err := runner.Compare(ctx, comparison, data, peers); err != nil {
				return nil, err
			}
			// A later set's failure then leaves the files with this one's figures.
			if err := w.output.write(io.Discard, comparison); err != nil {
				return nil, err
			}
		}
		return comparison, nil
	})
}
