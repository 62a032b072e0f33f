package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/vecfile"
)

// A querier makes queries of a file's rows, for search and tune.
type querier struct {
	cmd      *cobra.Command
	file     vecfile.Options
	template segivf.Query
	ix       *segivf.Index
	column   column

	text textQuery

	explain      bool
	explanations []segivf.Explanation // of the last search's rows, if explain is set
}

func newQuerier(cmd *cobra.Command, limit int64) *querier {
	q := &querier{cmd: cmd, file: vecfile.Options{Queries: true, SkipFields: true}}
	cmd.Flags().IntVarP(&q.template.K, "k", "k", 10, "hits per query")
	whereFlag(cmd, &q.template.Filter)
	columnFlag(cmd, &q.template.Column)
	fileFlags(cmd, &q.file, limit)
	return q
}

func (q *querier) prepare(ix *segivf.Index) (err error) {
	q.ix = ix
	if q.file.Text != nil && q.template.Column == "" && len(columnsOf(ix, segivf.DenseColumn)) == 0 {
		q.file.VectorColumn = vecfile.NoVectors
	} else if q.text.queries == nil {
		q.column, err = chooseColumn(ix, q.template.Column)
	}
	if err != nil && len(ix.Columns()) > 0 && len(ix.Columns()) == len(columnsOf(ix, segivf.TextColumn)) {
		err = fmt.Errorf("%w; segivf search finds its texts with --query or --text", err)
	}
	q.template.Column, q.file.Dim = q.column.name, q.column.Dim
	return cmp.Or(atLeast("-k", q.template.K, 1), err)
}

// each gives the rows of a file to use, some at a time, with the file's name.
func (q *querier) each(path string, use func(name string, rows []vecfile.Row) error) error {
	const mostHits = 1 << 18 // the hits of one call are in memory together
	return readFile(q.cmd, path, q.file, path == pipe, func(b batch) error {
		for _, notice := range b.notices {
			note(q.cmd, "%s", notice)
		}
		if err := q.text.checkField(b); err != nil {
			return err
		}
		for rows := range slices.Chunk(b.rows, max(mostHits/q.template.K, 1)) {
			if err := use(b.Name, rows); err != nil {
				return err
			}
		}
		return nil
	})
}

// search runs the template on each row. Its error names the row at fault.
func (q *querier) search(template segivf.Query, name string, rows []vecfile.Row) ([][]segivf.Hit, error) {
	queries := make([]segivf.Query, len(rows))
	if q.explain {
		q.explanations = make([]segivf.Explanation, len(rows))
	}
	for i, row := range rows {
		queries[i] = template
		if len(row.Vector) > 0 {
			queries[i].Vector = row.Vector
		}
		if err := q.text.fill(&queries[i], row); err != nil {
			return nil, fmt.Errorf("%s: %v: %w", name, row.Place, err)
		}
		if q.explain {
			queries[i].Explain = &q.explanations[i]
		}
	}
	hits, err := q.ix.SearchBatch(q.cmd.Context(), queries)
	for i := 0; i < len(rows) && errors.Is(err, segivf.ErrInvalid); i++ {
		if _, err := q.ix.Search(q.cmd.Context(), queries[i]); err != nil {
			return nil, fmt.Errorf("%s: %v: %w", name, rows[i].Place, err)
		}
	}
	return hits, err
}

func searchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search INDEX QUERYFILE",
		Short: "Find the best rows for each vector or text in a file, for some words, or near a stored row",
		Long: `Find the nearest rows to each vector in a file, or with --id to a stored row.

The file may have any format that add reads; - is JSON Lines from a pipe. The
score is the cosine similarity, the dot product or the distance, best first.

--query ranks by words instead, with BM25. --text takes the words from a field
of each row in the file, and a row that has a vector too is a hybrid query.`,
		Example: `  segivf search my-index queries.npy -k 5
  segivf search my-index queries.npy --where "lang = 'en' and year >= 2020" --json
  segivf search my-index --id 7 --fields
  segivf search articles --query "connection reset by peer"
  segivf search articles docs.jsonl --text body --json`,
		Args: arguments(1, 2),
	}
	q, flags := newQuerier(cmd, 0), cmd.Flags()
	q.text.addFlags(cmd)
	var ids []string
	var printer report.HitPrinter
	flags.StringArrayVar(&ids, "id", nil, "search by the vector of this stored row, instead of a file; may be repeated")
	flags.Float64Var(&q.template.Recall, "recall", 0, "the share of the true neighbours to aim for, such as 0.99")
	flags.BoolVar(&q.template.Exact, "exact", false, "score every row")
	flags.IntVar(&q.template.Probes, "probes", 0, "scan this many cells, rather than aim for a recall")
	flags.IntVar(&q.template.Rerank, "rerank", 0, "rescore this many candidates, rather than as many as are needed")
	flags.BoolVar(&printer.Fields, "fields", false, "show each hit's fields")
	flags.BoolVar(&printer.JSON, "json", false, "print a line of JSON per query")
	flags.BoolVar(&q.explain, "explain", false, "show each search's plan, work and times, and why it stopped")

	return onIndex(cmd, reading, func(ix *segivf.Index, args []string) error {
		switch t := q.template; {
		case min(len(ids), 1)+len(args)+min(len(q.text.queries), 1) != 1:
			return errors.New("give either a file of queries or --id, or else --query; see segivf search --help")
		case len(ids) > 0 && q.text.field != "":
			return errors.New("--text goes with a file of queries or with --query, and not with --id")
		case flags.Changed("recall") && checkRecall(t.Recall) != nil:
			return checkRecall(t.Recall)
		case t.Probes < 0 || t.Rerank < 0:
			return errors.New("--probes and --rerank can't be negative")
		}
		if err := q.text.prepare(q, ix); err != nil {
			return err
		}
		if err := q.prepare(ix); err != nil {
			return err
		}
		printer.Out, q.template.WithFields = cmd.OutOrStdout(), printer.Fields
		answer := func(name string, rows []vecfile.Row) error {
			results, err := q.search(q.template, name, rows)
			if err != nil {
				return err
			}
			return q.printHits(&printer, rows, results)
		}
		if len(args) > 0 {
			err := q.each(args[0], answer)
			if errors.Is(err, fs.ErrNotExist) && len(columnsOf(ix, segivf.TextColumn)) > 0 {
				return fmt.Errorf("%w; to search for words, give them with --query", err)
			}
			return err
		}
		if q.text.queries != nil {
			return answer("--query", q.text.rows())
		}
		rows, err := q.storedRows(ids)
		if err != nil {
			return err
		}
		return answer("--id", rows)
	})
}

func (q *querier) storedRows(ids []string) ([]vecfile.Row, error) {
	rows := make([]vecfile.Row, len(ids))
	for i, id := range ids {
		doc, err := getDoc(q.cmd, q.ix, id)
		if err != nil {
			return nil, err
		}
		rows[i] = vecfile.Row{Place: vecfile.Place{Number: int64(i)}, ID: id, Vector: q.column.vectorOf(doc)}
		if rows[i].Vector == nil {
			return nil, fmt.Errorf("the row %q has no vector in the column %q", id, q.column.name)
		}
	}
	return rows, nil
}

func (q *querier) printHits(printer *report.HitPrinter, rows []vecfile.Row, results [][]segivf.Hit) error {
	for i, found := range results {
		hits := make([]report.Hit, len(found))
		for j, hit := range found {
			hits[j] = report.Hit{ID: hit.ID, Score: hit.Score, Fields: hit.Fields}
			if hit.Shares != nil {
				hits[j].Shares = hit.Shares
			}
		}
		var account fmt.Stringer
		if q.explain {
			account = explained{q.explanations[i], found}
		}
		if err := printer.PrintExplained(int(rows[i].Number), rows[i].ID, hits, account); err != nil {
			return err
		}
	}
	return printer.Flush()
}
