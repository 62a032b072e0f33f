package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/bench"
)

const textsHelp = `

FOLDER has corpus.jsonl and queries.jsonl, whose rows have an id and a text, as in BEIR.
"make compare-text" writes such folders, installs the peers, and runs this command.`

// newFolderCommand gives a command that takes one folder the flags for its queries and its output.
func newFolderCommand(use, short, more string) *workload {
	w := &workload{Command: &cobra.Command{
		Use: use + " FOLDER", Short: short, Long: short + "." + more, Args: cobra.ExactArgs(1),
	}}
	w.Flags().IntVar(&w.source.MaxQueries, "max-queries", 1000, "use at most this many queries of each kind")
	w.output.addFlags(w.Flags())
	w.Flags().SortFlags = false
	return w
}

// raced adds the flags for timing beside peers, and returns a function that gives their commands.
func (w *workload) raced(peers string) func(folder string) [][]string {
	w.timed(10 * time.Second)
	names := w.Flags().StringArray("peer", nil, "`name` of a peer to run too: "+peers)
	python := w.Flags().String("python", "python3", "the Python in which the peers are installed")
	script := w.Flags().String("script", "bench/peers/textpeers.py", "the program that runs a peer")
	return func(folder string) (commands [][]string) {
		for _, name := range *names {
			commands = append(commands, []string{*python, *script, name, folder})
		}
		return commands
	}
}

// runOnTexts adds the flag for the language, and makes the command load its texts and measure them.
func (w *workload) runOnTexts(
	language string, measure func(ctx context.Context, t *bench.Texts, language string) (result, error),
) *cobra.Command {
	w.Flags().StringVar(&language, "language", language, "the text column's `language`")
	return w.runWith(func(ctx context.Context, args []string) (result, error) {
		texts, err := bench.LoadTexts(args[0])
		if err != nil {
			return nil, err
		}
		return measure(ctx, texts, language)
	})
}

func textCommand() *cobra.Command {
	w := newFolderCommand("text", "Time indexing, and queries for any word, all words and a phrase", textsHelp)
	peers := w.raced("lucene or tantivy")
	return w.runOnTexts("neutral", func(ctx context.Context, t *bench.Texts, language string) (result, error) {
		return w.runner.Text(ctx, t, language, w.source.MaxQueries, peers(w.Flags().Arg(0)))
	})
}

func hybridCommand() *cobra.Command {
	w := newFolderCommand("hybrid", "Time queries by text, by vector and by both",
		textsHelp+"\nThe texts' vectors are in base.fbin and queries.fbin.")
	peers := w.raced("lancedb")
	return w.runOnTexts("english", func(ctx context.Context, t *bench.Texts, language string) (result, error) {
		return w.runner.Hybrid(ctx, t, language, w.source.MaxQueries, peers(w.Flags().Arg(0)))
	})
}

func relevanceCommand() *cobra.Command {
	w := newFolderCommand("relevance", "Measure nDCG@10 against people's judgements", textsHelp+`
The judgements are in qrels.tsv or qrels/test.tsv. With base.fbin and queries.fbin,
dense and hybrid queries are measured too.`)
	return w.runOnTexts("english", func(ctx context.Context, t *bench.Texts, language string) (result, error) {
		return w.runner.Relevance(ctx, t, language, w.source.MaxQueries)
	})
}

func sparseCommand() *cobra.Command {
	w := newFolderCommand("sparse", "Time queries of sparse vectors", `

FOLDER has base.csr and queries.csr, as in big-ann-benchmarks. A file named idf turns IDF on.`)
	peers := w.raced("qdrant")
	return w.runWith(func(ctx context.Context, args []string) (result, error) {
		return w.runner.Sparse(ctx, args[0], w.source.MaxQueries, peers(args[0]))
	})
}
