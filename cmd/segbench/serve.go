package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/bench"
)

func serveCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:   "serve",
		Short: "Time upserts and queries through the server, and then overload it",
		Long: `Time upserts and queries through the server, and then overload it.

--workload chooses another measurement:
  writes       small upserts, and queries beside a steady writer
  collections  many small collections under 1,024 descriptors, and their idle replica
  memory       peak memory under a paced load with bursts of overload
  kills        acknowledged points that are lost when the server is killed under load
  soak         mixed traffic with kills; it fails on a loss, a logged error, a stall, growth or low recall`,
		Example: "  segbench serve data/words\n  segbench serve data/words --workload memory --duration 10m",
	}, 1000)
	indexFlags := []string{
		"coarse", "precision", "no-centre", "cell-factor", "spill", "spill-margin", "memory-budget", "workers",
		"no-pin", "reads",
	}
	for _, name := range indexFlags {
		w.Flag(name).Hidden = true
	}
	var o bench.ServeOptions
	flags := w.Flags()
	const workloads = "requests, writes, collections, memory, kills or soak"
	name := flags.String("workload", "requests", "`name`: "+workloads)
	flags.IntVar(&o.Connections, "connections", 256, "connections of the mixed load, or of a burst")
	flags.DurationVar(&o.Duration, "duration", time.Minute, "length of the load, or of the replica's idling")
	flags.IntVar(&o.Collections, "collections", 10_000, "collections of that workload")
	flags.IntVar(&o.MemoryMiB, "memory", 256, "the server's memory in that workload, in `MiB`")
	flags.IntVar(&o.Kills, "kills", 100, "kills of that workload")
	program := flags.String("server", "", "segivf `program` to measure (default: the server in this one)")
	w.AddCommand(&cobra.Command{
		Use:                "host-process DIR",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return bench.Host(args, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	})
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		if i := slices.IndexFunc(indexFlags, w.Flags().Changed); i >= 0 {
			return nil, fmt.Errorf("--%s doesn't apply: the server chooses its own index options", indexFlags[i])
		}
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		o.Host = []string{self, "serve", "host-process"}
		if *program != "" {
			o.Host = []string{*program, "serve"}
		}
		switch *name {
		case "requests":
			return r.Serve(ctx, d, o)
		case "writes":
			return r.ServeWrites(ctx, d, o)
		case "collections":
			return r.ServeCollections(ctx, d, o)
		case "memory":
			return r.ServeMemory(ctx, d, o)
		case "kills":
			return r.ServeKills(ctx, d, o)
		case "soak":
			return r.Soak(ctx, d, o)
		}
		return nil, fmt.Errorf("--workload is %q, but must be %s", *name, workloads)
	})
}
