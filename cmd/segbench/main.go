// Segbench measures segivf on synthetic data or on your own.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/bench"
)

func main() {
	// A signal cancels the workload, which then removes its temporary indexes.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "segbench:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:   "segbench",
		Short: "Build an index, reopen it, and measure recall against speed",
		Long: `Build an index, reopen it, and measure recall against speed.

DATA is a folder of base.fbin, queries.fbin, truth.ibin and metric, or an ann-benchmarks
HDF5 file. Other files go in --base, --queries and --truth. A missing truth is computed.
With no data, segbench makes synthetic data, and loads it in two commits.
Indexes are built under TMPDIR, and removed.

Results go to standard output, and progress to standard error.`,
		Example: `  segbench
  segbench data/words --report words.html
  segbench --base sift_base.fvecs --queries sift_query.fvecs --truth sift_groundtruth.ivecs --metric l2`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}, 1000).timed(2 * time.Second).kept().loaded()
	root := w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		if d.Synthetic && !w.Flags().Changed("commits") {
			r.Commits = 2 // so that there is a merge to time
		}
		return r.Search(ctx, d)
	})
	root.AddCommand(
		nrtCommand(), refreshCommand(), commitsCommand(), driftCommand(), warmCommand(), filterCommand(),
		writesCommand(), tenantsCommand(),
		recallCommand(), ioCommand(), scaleCommand(), ablationCommand(), compareCommand(), serveCommand(),
		textCommand(), sparseCommand(), hybridCommand(), relevanceCommand(),
		multivectorCommand(), limitsCommand(), rangesCommand(),
	)
	return root
}
