package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/bench"
)

func writesCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "writes",
		Short:   "Set small commits against bare appends, in time and in bytes, and search beside them",
		Example: "  segbench writes --rows 1000000 --dim 32",
	}, 1000).timed(10 * time.Second)
	var o bench.Writes
	w.Flags().IntVar(&o.SmallRows, "small-rows", 10_000, "rows of the small index")
	w.Flags().IntVar(&o.Rounds, "rounds", 1000, "commits to time, of each kind")
	w.Flags().IntVar(&o.Upserts, "upserts", 20_000, "one-row commits whose bytes are counted")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Writes(ctx, d, o)
	})
}

func tenantsCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:     "tenants",
		Short:   "Set a search of one tenant among many against an index of that tenant alone",
		Example: "  segbench tenants --rows 1000000 --tenants 2000,20",
	}, 200).timed(3 * time.Second).kept().loaded()
	counts := w.Flags().IntSlice("tenants", []int{100}, "the numbers of tenants to build an index for")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		return r.Tenants(ctx, d, *counts)
	})
}
