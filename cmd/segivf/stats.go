package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
)

// columnSummary is a column's settings and state.
type columnSummary struct {
	Dim       int              `json:"dim"`
	Metric    segivf.Metric    `json:"metric"`
	Precision segivf.Precision `json:"precision"`
	Coarse    segivf.Coarse    `json:"coarse"`
	Vectors   int              `json:"vectors"`
	Drift     float64          `json:"drift"`

	Kind     string `json:"kind"`
	Field    string `json:"field,omitzero"`
	Language string `json:"language,omitzero"`
	IDF      bool   `json:"idf,omitzero"`
}

// addRows shows the settings that the column's kind has.
func (c columnSummary) addRows(t *report.Table, kind segivf.Kind) {
	if kind != segivf.DenseColumn {
		t.Row("kind", kind)
	}
	if c.Dim > 0 {
		t.Row("dimensions", c.Dim)
		t.Row("metric", c.Metric)
		t.Row("precision", c.Precision)
	}
	switch kind {
	case segivf.DenseColumn:
		t.Row("coarse", c.Coarse)
		t.Row("drift", fmt.Sprintf("%.3f", c.Drift))
	case segivf.TextColumn:
		t.Row("field", c.Field)
		t.Row("language", c.Language)
	case segivf.SparseColumn:
		t.Row("idf", c.IDF)
	}
}

func statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stats INDEX",
		Short:   "Print an index's size and settings",
		Example: "  segivf stats my-index",
		Args:    arguments(1, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return onIndex(cmd, reading, func(ix *segivf.Index, _ []string) error {
		s, columns := ix.Stats(), map[string]columnSummary{}
		for name, c := range ix.Columns() {
			state := s.Columns[name]
			columns[name] = columnSummary{
				c.Dim, c.Metric, c.Precision, c.Coarse, state.Vectors, state.Drift,
				c.Kind.String(), c.Field, c.Language, c.IDF,
			}
		}
		if *asJSON {
			return report.JSON(cmd.OutOrStdout(), map[string]any{
				"rows": s.Rows, "deleted": s.Deleted, "segments": len(s.Segments), "bytes": s.Bytes,
				"generation": s.Generation, "kernels": s.Kernels, "columns": columns,
				"tenant": ix.Tenant(), "expiry": ix.Expiry(),
			})
		}
		t := report.NewTable(cmd.OutOrStdout())
		t.Row("rows", s.Rows)
		t.Row("deleted", s.Deleted)
		t.Row("segments", len(s.Segments))
		t.Row("size", report.Bytes(s.Bytes))
		t.Row("generation", s.Generation)
		t.Row("kernels", s.Kernels)
		if ix.Tenant() != "" {
			t.Row("tenant", ix.Tenant())
		}
		if ix.Expiry() != "" {
			t.Row("expiry", ix.Expiry())
		}
		if len(columns) == 0 {
			t.Row("columns", "none")
		}
		for _, name := range slices.Sorted(maps.Keys(columns)) {
			c, kind, values := columns[name], ix.Columns()[name].Kind, "vectors"
			if kind == segivf.TextColumn {
				values = "texts"
			}
			if len(columns) > 1 || name != "" || c.Vectors < s.Rows {
				t.Row()
				t.Row("column", fmt.Sprintf("%q", name))
				t.Row(values, c.Vectors)
			}
			c.addRows(t, kind)
		}
		return t.Flush()
	})
}

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect INDEX",
		Short: "List an index's segments, with their cell sizes and lineage",
		Long: `List an index's segments, with their cell sizes and lineage.

A row has one slot, and more if it is spilled into other cells. Segments of one
lineage were clustered from each other's centroids.`,
		Example: "  segivf inspect my-index",
		Args:    arguments(1, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print a line of JSON per segment")
	return onIndex(cmd, reading, func(ix *segivf.Index, _ []string) error {
		t := report.NewTable(cmd.OutOrStdout(), "SEGMENT", "ROWS", "DELETED", "SIZE",
			"COLUMN", "SLOTS", "CELLS", "SMALLEST", "MEDIAN", "LARGEST", "LINEAGE")
		names := slices.Sorted(maps.Keys(ix.Columns()))
		if len(names) == 0 {
			names = []string{""} // Each segment still gets its line.
		}
		for _, s := range ix.Stats().Segments {
			if *asJSON {
				if err := report.JSON(cmd.OutOrStdout(), s); err != nil {
					return err
				}
			}
			for _, name := range names {
				c := s.Columns[name]
				t.Row(s.Name, s.Rows, s.Deleted, report.Bytes(s.Bytes), cmp.Or(name, "-"),
					c.Slots, c.Cells, c.SmallestCell, c.MedianCell, c.LargestCell, cmp.Or(c.Lineage, "-"))
			}
		}
		if *asJSON {
			return nil
		}
		return t.Flush()
	})
}
