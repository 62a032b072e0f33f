package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/bench"
)

func multivectorCommand() *cobra.Command {
	w := newCommand(&cobra.Command{
		Use:   "multivector FOLDER",
		Short: "Set searches by MaxSim against scoring every document",
		Long: `Set searches by MaxSim against scoring every document.

In FOLDER, base.fbin and queries.fbin hold all the vectors end to end, and base.ibin and
queries.ibin say how many each document and each query has. "make multivector" writes one.`,
		Example: "  segbench multivector data/tokens",
		Args:    cobra.ExactArgs(1),
	}, 300).timed(20 * time.Second)
	w.Flag("coarse").Hidden, w.Flag("no-centre").Hidden = true, true
	return w.runWith(func(ctx context.Context, folder []string) (result, error) {
		data, err := bench.LoadMultivectors(folder[0], w.source.MaxQueries)
		if err != nil {
			return nil, err
		}
		w.runner.Options.NoCentre = false
		return w.runner.Multivector(ctx, data)
	})
}
