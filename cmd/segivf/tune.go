package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/vecfile"
)

// A trial is one way to search, and how it has done so far.
type trial struct {
	Setting string  `json:"setting"` // as flags of the search command
	Recall  float64 `json:"recall"`
	Millis  float64 `json:"ms_per_query"`

	target float64
	found  int
	spent  time.Duration
}

type tuner struct {
	*querier
	exact   trial
	trials  []trial // the default, and then by rising effort
	queries int
}

func tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune INDEX QUERYFILE",
		Short: "Measure recall on your own queries, and say what to set",
		Long: `Measure recall on your own queries, and say what to set.

Each setting is compared with an exact search of the index, and a hit that ties
with a true neighbour counts as one. The index isn't changed.`,
		Example: "  segivf tune my-index queries.npy --recall 0.98",
		Args:    arguments(2, 2),
	}
	t := &tuner{querier: newQuerier(cmd, 500), exact: trial{Setting: "--exact"}, trials: []trial{{Setting: "default"}}}
	goal := cmd.Flags().Float64("recall", 0.95, "the recall that you need")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")

	return onIndex(cmd, reading, func(ix *segivf.Index, args []string) error {
		if err := cmp.Or(checkRecall(*goal), t.prepare(ix)); err != nil {
			return err
		}
		targets := []float64{0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, min(*goal, 0.999)}
		slices.Sort(targets)
		for _, target := range slices.Compact(targets) {
			t.trials = append(t.trials, trial{Setting: fmt.Sprint("--recall ", target), target: target})
		}
		if err := t.each(args[0], t.measure); err != nil {
			return err
		}
		if t.exact.found == 0 {
			return fmt.Errorf("%s: its %s found no rows, so there is nothing to measure",
				args[0], report.Count(t.queries, "query"))
		}
		return t.print(*goal, *asJSON)
	})
}

func (t *tuner) measure(name string, rows []vecfile.Row) error {
	run := func(tr *trial) ([][]segivf.Hit, error) {
		q := t.template
		q.Recall, q.Exact = tr.target, tr == &t.exact
		start := time.Now()
		hits, err := t.search(q, name, rows)
		tr.spent += time.Since(start)
		return hits, err
	}
	truth, err := run(&t.exact)
	if err != nil {
		return err
	}
	// Without this, the first trial would pay for paging in the codes.
	if _, err := run(new(trial)); err != nil {
		return err
	}
	for _, hits := range truth {
		t.exact.found += len(hits)
	}
	for i := range t.trials {
		results, err := run(&t.trials[i])
		if err != nil {
			return err
		}
		for q, hits := range results {
			t.trials[i].found += trueHits(hits, truth[q], t.column.Metric)
		}
	}
	t.queries += len(rows)
	return nil
}

// trueHits counts the hits that are as good as the last true neighbour.
func trueHits(hits, truth []segivf.Hit, metric segivf.Metric) (n int) {
	isDistance := metric == segivf.L2 || metric == segivf.L1
	for _, hit := range hits[:min(len(hits), len(truth))] {
		if last := truth[len(truth)-1].Score; hit.Score == last || (hit.Score < last) == isDistance {
			n++
		}
	}
	return n
}

func (t *tuner) print(goal float64, asJSON bool) error {
	all := append(slices.Clone(t.trials), t.exact)
	for i := range all {
		all[i].Recall = float64(all[i].found) / float64(t.exact.found)
		all[i].Millis = all[i].spent.Seconds() * 1000 / float64(t.queries)
	}
	// Effort, unlike time, is the same on every run. Exact search always qualifies.
	usual, best := all[0], all[1+slices.IndexFunc(all[1:], func(tr trial) bool { return tr.Recall >= goal })]
	if usual.Recall >= goal && usual.Recall <= best.Recall {
		best = usual
	}
	out := t.cmd.OutOrStdout()
	if asJSON {
		return report.JSON(out, map[string]any{
			"queries": t.queries, "k": t.template.K, "goal": goal, "trials": all, "best": best,
		})
	}
	table := report.NewTable(out, "SETTING", fmt.Sprint("RECALL@", t.template.K), "MS/QUERY")
	for _, tr := range all {
		table.Row(tr.Setting, fmt.Sprintf("%.4f", tr.Recall), fmt.Sprintf("%.3f", tr.Millis))
	}
	advice := fmt.Sprintf("search with %s (Query.Recall in Go)", best.Setting)
	switch best.Setting {
	case usual.Setting:
		advice = "set nothing"
	case t.exact.Setting:
		advice = "search with --exact (Query.Exact in Go)"
	}
	table.Row()
	table.Row(fmt.Sprintf("For recall %v, %s: it reached %.4f on %s.",
		goal, advice, best.Recall, report.Count(t.queries, "query")))
	return table.Flush()
}
