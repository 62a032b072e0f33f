package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
)

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get INDEX ID...",
		Short:   "Print stored rows, each as a line of JSON",
		Example: "  segivf get my-index 7 8",
		Args:    arguments(2, unlimited),
	}
	return onIndex(cmd, reading, func(ix *segivf.Index, ids []string) error {
		for _, id := range ids {
			doc, err := getDoc(cmd, ix, id)
			if err != nil {
				return err
			}
			if err := report.JSON(cmd.OutOrStdout(), struct {
				ID           string                         `json:"id"`
				Vector       []float32                      `json:"vector,omitempty"`
				Vectors      map[string][]float32           `json:"vectors,omitempty"`
				Sparse       map[string]segivf.SparseVector `json:"sparse,omitempty"`
				Multivectors map[string][][]float32         `json:"multivectors,omitempty"`
				Fields       map[string]any                 `json:"fields,omitempty"`
			}{doc.ID, doc.Vector, doc.Vectors, doc.Sparse, doc.Multivectors, doc.Fields}); err != nil {
				return err
			}
		}
		return nil
	})
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete INDEX [ID...]",
		Short: "Delete rows by id, or those that match a condition",
		Example: `  segivf delete my-index 7 8
  segivf delete my-index --where "year < 2020"`,
		Args: arguments(1, unlimited),
	}
	var filter segivf.Filter
	whereFlag(cmd, &filter)
	dryRun := cmd.Flags().Bool("dry-run", false, "only count the rows")
	return onIndex(cmd, writing, func(ix *segivf.Index, ids []string) error {
		if filter.IsZero() == (len(ids) == 0) {
			return errors.New("give either ids or --where; see segivf delete --help")
		}
		var change segivf.Batch
		if len(ids) > 0 {
			filter = segivf.IDs(ids...)
			change.Delete(ids...)
		} else {
			change.DeleteWhere(filter)
		}
		n, err := ix.Count(cmd.Context(), filter)
		if err != nil {
			return err
		}
		if *dryRun {
			note(cmd, "would delete %s", report.Count(n, "row"))
			return nil
		}
		if err := ix.Write(cmd.Context(), &change); err != nil {
			return err
		}
		if err := ix.Commit(cmd.Context()); err != nil {
			return err
		}
		note(cmd, "deleted %s", report.Count(n, "row"))
		return nil
	})
}
