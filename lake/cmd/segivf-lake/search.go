package main

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/lake"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/vecfile"
)

// headroom is how much a search may allocate before garbage is first collected. A heap that grew from nothing would be
// collected ten times for one query, in a quarter of the command's time.
const headroom = 64 << 20

func searchCommand() *cobra.Command {
	var (
		o       lake.SearchOptions
		query   lake.QueryOptions
		asked   = querySource{file: vecfile.Options{Queries: true}}
		columns []string
	)
	cmd := &cobra.Command{
		Use:     "search TABLE QUERYFILE",
		Short:   "Find the best rows for each vector or text of a file, or for some words",
		Example: "  segivf-lake search db.docs queries.npy --catalog sqlite:///catalog.db --column emb --store indexes",
		Args:    cobra.RangeArgs(1, 2),
	}
	columnFlags(cmd, &o.Column, &o.Metric, &o.Snapshot)
	flags := cmd.Flags()
	flags.IntVarP(&query.K, "k", "k", 10, "hits for each query")
	flags.StringVar(&o.IDColumn, "id-column", "",
		"the `name` of the column that identifies a hit (default: the table's key, or FILE#POSITION)")
	flags.StringVar(&o.Where, "where", "",
		"only rows that meet this `condition`, such as \"lang = 'en' and year >= 2020\"")
	flags.Float64Var(&query.Recall, "recall", 0.95, "the share of the true neighbours to aim for")
	flags.IntVar(&query.Refine, "refine", 2, "with int8 shards, rerank this many times k rows from the table")
	flags.BoolVar(&o.Exact, "exact", false, "scan the table, and use no shard")
	flags.IntVar(&query.MaxFiles, "max-files", 0,
		"in a scan, read only this many files for a query: those with the nearest centroids")
	flags.BoolVar(&o.RequireIndex, "require-index", false,
		"fail if the index is missing or damaged, where the default is to scan")
	flags.StringSliceVar(&columns, "columns", nil, "give each hit's values in these `columns`, as in title,year")
	flags.BoolVar(&o.SkipBadVectors, "skip-bad-vectors", false, skipBadUsage)
	flags.StringVar(&o.TextColumn, "in", "", "the `name` of the column of strings that words are searched in")
	flags.StringVar(&o.Language, "language", "", languageUsage)
	asked.addFlags(cmd)
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		var recall error
		if !(query.Recall > 0 && query.Recall <= 1) {
			recall = fmt.Errorf("--recall must be above 0 and at most 1, not %v", query.Recall)
		}
		return cmp.Or(atLeast("-k", query.K, 1), atLeast("--refine", query.Refine, 1), recall,
			atLeast("--max-files", query.MaxFiles, 0), asked.check(&o, args[1:]))
	}
	return onTable(cmd, func(cmd *cobra.Command, t *lake.Table, args []string) error {
		ballast := make([]byte, headroom) // never touched, so it takes no memory
		defer runtime.KeepAlive(ballast)
		queries, labels, err := asked.read(cmd, args)
		if err != nil {
			return err
		}
		s, err := t.Searcher(cmd.Context(), o)
		if err != nil {
			return err
		}
		defer s.Close()
		answer, err := s.Find(cmd.Context(), queries, query, columns...)
		if err != nil {
			return err
		}
		warn(cmd, answer.Warnings)
		note(cmd, "%s; read %s", describeSearch(answer), report.Bytes(t.BytesRead()))
		return printHits(cmd, labels, answer)
	})
}

// printHits takes the queries' labels, which may be empty.
func printHits(cmd *cobra.Command, labels []string, answer lake.Answer) error {
	printer := report.HitPrinter{Out: cmd.OutOrStdout(), JSON: wantsJSON(cmd), Fields: answer.Fields != nil}
	for query, found := range answer.Hits {
		hits := make([]report.Hit, len(found))
		for i, hit := range found {
			hits[i] = report.Hit{ID: hit.ID, Score: hit.Score}
			if printer.Fields {
				hits[i].Fields = datafile.ForJSON(answer.Fields[query][i], false).(map[string]any)
			}
		}
		if err := printer.Print(query, labels[query], hits); err != nil {
			return err
		}
	}
	return printer.Flush()
}

func describeSearch(r lake.Answer) string {
	index := "no index"
	if r.IndexSnapshot != "" {
		index = fmt.Sprintf("%s from the index of snapshot %s", report.Count(r.Shards, "shard"), r.IndexSnapshot)
	}
	if r.ShardVisits < r.Shards*len(r.Hits) {
		index += fmt.Sprintf(" (%.1f for a query)", float64(r.ShardVisits)/float64(len(r.Hits)))
	}
	return fmt.Sprintf("searched snapshot %q by %s: %s, %s scanned, %d pruned%s",
		r.Snapshot, r.Method, index, dataFiles(r.FilesScanned), r.FilesPruned, describeBad(r.BadVectors))
}
