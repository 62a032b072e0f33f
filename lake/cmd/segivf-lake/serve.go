package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/segivf/segivf/cmd/environment"
	"github.com/segivf/segivf/cmd/serving"
	"github.com/segivf/segivf/internal/hosted"
	"github.com/segivf/segivf/lake"
	"github.com/segivf/segivf/lake/internal/points"
	"github.com/segivf/segivf/server"
)

type serveFlags struct {
	*serving.Flags
	search  lake.SearchOptions
	points  points.Options
	noIndex bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve TABLE",
		Short: "Serve a table to Qdrant's clients, and keep its index fresh",
		Long: `Serve a table to Qdrant's clients, and keep its index fresh.

The table is a read-only collection: its rows are points, and its other columns
their payloads. SIGTERM or Ctrl-C finishes the requests in flight and exits.
Logs are JSON lines on standard error.`,
		Example: "  segivf-lake serve db.docs --catalog sqlite:///catalog.db --column emb --store indexes",
		Args:    cobra.ExactArgs(1),
	}
	flags, o := cmd.Flags(), &f.points
	f.Flags = serving.AddFlags(cmd)
	flags.VisitAll(func(flag *pflag.Flag) { environment.Offer(flag, flag.Name) })
	columnFlags(cmd, &f.search.Column, &f.search.Metric, &f.search.Snapshot)
	require(cmd, "column")
	flags.StringVar(&o.Name, "collection", "", "the collection's `name` (default: the table's)")
	flags.StringVar(&f.search.IDColumn, "id-column", "",
		"the `name` of the column of ids (default: the table's key, or FILE#POSITION)")
	flags.StringSliceVar(&o.Columns, "columns", nil,
		"the payload's `columns`, as in title,year (default: all but the id and lists of floats)")
	flags.StringSliceVar(&o.Text, "text", nil, "the `columns` of strings that can be searched by their words")
	flags.StringVar(&o.Language, "language", "english", "the texts' stop words and stemmer; neutral has neither")
	flags.StringVar(&f.search.Where, "where", "", "serve only the rows that meet this `condition`")
	flags.Float64Var(&o.Recall, "recall", 0.95, "the share of the true neighbours to aim for, unless a search says")
	flags.BoolVar(&f.search.SkipBadVectors, "skip-bad-vectors", false, skipBadUsage)
	flags.DurationVar(&o.Poll, "poll", 2*time.Second, "the time from one look for a new snapshot to the next")
	flags.DurationVar(&o.IndexEvery, "index-every", 10*time.Second, "the least time between two refreshes of the index")
	flags.BoolVar(&f.noIndex, "no-index", false, "leave the index to others: write nothing to the table or store")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if err := environment.Read(flags); err != nil {
			return err
		}
		if !(o.Recall > 0 && o.Recall <= 1) {
			return fmt.Errorf("--recall must be above 0 and at most 1, not %v", o.Recall)
		}
		o.Name = cmp.Or(o.Name, path.Base(filepath.ToSlash(args[0]))) // A Hudi table goes by its path.
		return cmp.Or(atLeast("--poll", o.Poll, time.Millisecond), atLeast("--index-every", o.IndexEvery, 0), f.Check())
	}
	return withTable(cmd, func(_ *cobra.Command, t *lake.Table, _ []string) error { return f.serve(t) })
}

func (f *serveFlags) serve(t *lake.Table) error {
	var searcher *lake.Searcher
	var collection *points.Collection
	defer func() {
		if collection != nil {
			collection.Close()
		}
		if searcher != nil {
			_ = searcher.Close() // It has only read.
		}
	}()
	f.Options.Audit = serving.Off // An audit's exact searches would read the whole table.
	f.points.Log, f.Listening = f.Options.Logger, func() { collection.Follow() }
	if !f.noIndex {
		f.points.Index = func(ctx context.Context, metric lake.Metric) error { return f.index(ctx, t, metric) }
	}
	return f.Serve(func(ctx context.Context) (_ *server.Server, err error) {
		searcher, err = t.Searcher(ctx, f.search)
		if err != nil {
			return nil, err
		}
		collection, err = points.Open(ctx, searcher, f.points)
		if err != nil {
			return nil, err
		}
		s, err := hosted.Serve(ctx, collection.Hosted(), f.Options)
		if err != nil {
			return nil, err
		}
		return s.(*server.Server), nil
	}, "collection", f.points.Name)
}

// index builds or refreshes the index that searches use, and logs what it did.
func (f *serveFlags) index(ctx context.Context, t *lake.Table, metric lake.Metric) error {
	o, start := f.search, time.Now()
	r, err := t.Index(ctx,
		lake.IndexOptions{Column: o.Column, Metric: metric, Snapshot: o.Snapshot, SkipBadVectors: o.SkipBadVectors})
	if err != nil {
		return err
	}
	level := slog.LevelInfo
	if len(r.Warnings) > 0 {
		level = slog.LevelWarn
	}
	f.Options.Logger.Log(ctx, level, "indexed", "outcome", r.Outcome, "snapshot", r.Snapshot,
		"files_read", r.FilesRead, "warnings", r.Warnings, "seconds", time.Since(start).Seconds())
	return nil
}
