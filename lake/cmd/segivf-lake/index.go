package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/lake"
)

func indexCommand() *cobra.Command {
	var o lake.IndexOptions
	cmd := &cobra.Command{
		Use:     "index TABLE",
		Short:   "Build an index of a column, or refresh it",
		Example: "  segivf-lake index db.docs --catalog sqlite:///catalog.db --column embedding --store indexes",
		Args:    cobra.ExactArgs(1),
	}
	columnFlags(cmd, &o.Column, &o.Metric, &o.Snapshot)
	flags := cmd.Flags()
	flags.Var(choice{&o.Precision}, "precision",
		"float32; or float16, int8 or int6, for smaller shards that rerank from the table "+
			"(default: float32; int8 for Hudi)")
	flags.Var(choice{&o.Coarse}, "coarse", "nitrox2 or rabitq (default: nitrox2; rabitq for Hudi and int6)")
	flags.StringVar((*string)(&o.Kind), "kind", "",
		"shards; graph for shards that are Vamana graphs; or files for a centroid per data file (default: shards)")
	flags.BoolVar(&o.Rebuild, "rebuild", false, "read the whole table, and reuse no shard")
	flags.BoolVar(&o.Verify, "verify", false, "read every shard, and make the damaged ones again")
	flags.Int64Var(&o.ShardRows, "shard-rows", 0, "the rows of a full shard (default: 512 MiB of vectors)")
	flags.StringVar((*string)(&o.Regions), "regions", "",
		"sort rows into regions within each `partition` (the default), across the whole table, or none")
	flags.BoolVar(&o.SkipBadVectors, "skip-bad-vectors", false, skipBadUsage)
	text := flags.String("text", "", "index the words of this `column` of strings, in place of --column")
	flags.StringVar(&o.Language, "language", "", languageUsage)
	cmd.MarkFlagsMutuallyExclusive("text", "column")
	cmd.MarkFlagsMutuallyExclusive("text", "kind")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *text == "" && !flags.Changed("column") {
			return errors.New(`the flag "column" or "text" is required`)
		}
		if o.Kind != "" && o.Kind != lake.KindShards && o.Kind != lake.KindFiles && o.Kind != lake.KindGraph {
			return fmt.Errorf("--kind must be shards, graph or files, not %q", o.Kind)
		}
		regions := []lake.Regions{"", lake.RegionsByPartition, lake.RegionsByTable, lake.RegionsNone}
		if !slices.Contains(regions, o.Regions) {
			return fmt.Errorf("--regions must be %s, %s or %s, not %q", regions[1], regions[2], regions[3], o.Regions)
		}
		return atLeast("--shard-rows", o.ShardRows, 0)
	}
	return onTable(cmd, func(cmd *cobra.Command, t *lake.Table, _ []string) error {
		if *text != "" {
			o.Column, o.Kind = *text, lake.KindText
		}
		r, err := t.Index(cmd.Context(), o)
		if err != nil {
			return err
		}
		warn(cmd, r.Warnings)
		if r.Outcome == lake.NoVectors || r.Outcome == lake.Superseded {
			return show(cmd, r, describeBuild(r))
		}
		return show(cmd, r, describeBuild(r), describe(r.Contents))
	})
}

func describeBuild(r lake.IndexReport) string {
	switch r.Outcome {
	case lake.NoVectors:
		return "the column has no vectors, so there is nothing to index"
	case lake.Superseded:
		return fmt.Sprintf("another builder indexed snapshot %s first, and its index stands", r.Snapshot)
	case lake.UpToDate:
		return fmt.Sprintf("the index of snapshot %s is up to date", r.Snapshot)
	}
	return fmt.Sprintf("%s the index of snapshot %s: read %s, merged %s, wrote %s", r.Outcome, r.Snapshot,
		dataFiles(r.FilesRead), report.Count(r.ShardsMerged, "shard"), report.Count(r.ShardsWritten, "shard"))
}

func describe(c lake.Contents) string { return describeKind(c) + describeBad(c.BadVectors) }

func describeBad(n int64) string {
	if n == 0 {
		return ""
	}
	return "; skipped " + report.Count(n, "bad vector")
}

func describeKind(c lake.Contents) string {
	if c.Kind == lake.KindText {
		return fmt.Sprintf("%s of %s in %s (%s, %s); %s", report.Count(c.Rows, "text"), dataFiles(c.Files),
			report.Count(c.Shards, "shard"), report.Bytes(c.Bytes), report.Count(c.Tombstones, "tombstone"), c.Language)
	}
	if c.Kind == lake.KindFiles {
		return fmt.Sprintf("centroids of %s; dimension %d, %s", dataFiles(c.Files), c.Dim, c.Metric)
	}
	shard := "shard"
	if c.Kind == lake.KindGraph {
		shard = "graph shard"
	}
	return fmt.Sprintf("%s of %s in %s (%s, %s); dimension %d, %s, %s, %s",
		report.Count(c.Rows, "vector"), dataFiles(c.Files), report.Count(c.Shards, shard), report.Bytes(c.Bytes),
		report.Count(c.Tombstones, "tombstone"), c.Dim, c.Metric, c.Precision, c.Coarse)
}

func dataFiles(n int) string { return report.Count(n, "data file") }

// maintenanceCommand works on the indexes that its flags put in which.
func maintenanceCommand(name, short string, which *lake.Selection) *cobra.Command {
	cmd := &cobra.Command{Use: name + " TABLE", Short: short, Args: cobra.ExactArgs(1)}
	cmd.Flags().StringVar(&which.Column, "column", "", "only the indexes of the column with this `name`")
	cmd.Flags().Var(choice{&which.Metric}, "metric", "only the indexes for this metric")
	return cmd
}

func statusCommand() *cobra.Command {
	var which lake.Selection
	cmd := maintenanceCommand("status", "Show how well each index serves the current snapshot", &which)
	return onTable(cmd, func(cmd *cobra.Command, t *lake.Table, _ []string) error {
		statuses, err := t.Status(cmd.Context(), which)
		if err != nil {
			return err
		}
		var lines []string
		for _, s := range statuses {
			warn(cmd, s.Warnings)
			lines = append(lines, describeStatus(s)...)
		}
		if lines == nil {
			lines = []string{"no index"}
		}
		return show(cmd, statuses, lines...)
	})
}

func describeStatus(s lake.Status) []string {
	head := fmt.Sprintf("index %s, %s: ", s.Index, report.Count(s.Generations, "generation"))
	switch s.IndexSnapshot {
	case "":
		return []string{head + "none serves snapshot " + s.Snapshot}
	case s.Snapshot:
		head += "up to date at snapshot " + s.Snapshot
	default:
		head += fmt.Sprintf("built at snapshot %s, so a search of snapshot %s scans %s",
			s.IndexSnapshot, s.Snapshot, dataFiles(s.FilesUncovered))
	}
	return []string{head, fmt.Sprintf("  column %q: %s", s.Column, describe(s.Contents))}
}

func gcCommand() *cobra.Command {
	var o lake.GCOptions
	cmd := maintenanceCommand("gc", "Remove the index files that no retained snapshot needs", &o.Selection)
	cmd.Flags().DurationVar(&o.Grace, "grace", lake.DefaultGrace,
		"spare files younger than this, which may belong to a running build")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only count")
	cmd.PreRunE = func(*cobra.Command, []string) error { return atLeast("--grace", o.Grace, 0) }
	return onTable(cmd, func(cmd *cobra.Command, t *lake.Table, _ []string) error {
		if o.Grace == 0 {
			o.Grace = -1
		}
		r, err := t.GC(cmd.Context(), o)
		if err != nil {
			return err
		}
		verb := "removed"
		if o.DryRun {
			verb = "would remove"
		}
		return show(cmd, r, verb+" "+describeRemoved(r)+"; spared "+report.Count(r.Spared, "young file"))
	})
}

func dropCommand() *cobra.Command {
	var which lake.Selection
	cmd := maintenanceCommand("drop", "Remove a column's indexes, or all of a table's", &which)
	return onTable(cmd, func(cmd *cobra.Command, t *lake.Table, _ []string) error {
		r, err := t.Drop(cmd.Context(), which)
		if err != nil {
			return err
		}
		return show(cmd, r, "removed "+describeRemoved(r))
	})
}

func describeRemoved(r lake.Removed) string {
	return fmt.Sprintf("%s and %s (%s)",
		report.Count(r.Pointers, "pointer"), report.Count(r.Files, "file"), report.Bytes(r.Bytes))
}
