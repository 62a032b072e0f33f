package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
)

func summary(s segivf.Stats) string {
	return fmt.Sprintf("%s in %s, %s",
		report.Count(s.Rows, "row"), report.Count(len(s.Segments), "segment"), report.Bytes(s.Bytes))
}

func compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "compact INDEX",
		Short:   "Merge segments, and free the space of deleted rows",
		Example: "  segivf compact my-index",
		Args:    arguments(1, 1),
	}
	segments := cmd.Flags().Int("segments", 1, "leave at most this many segments")
	recentre := cmd.Flags().Bool("recentre", false, "also move the centre to the mean of the live vectors")
	return onIndex(cmd, writing, func(ix *segivf.Index, _ []string) error {
		if err := atLeast("--segments", *segments, 1); err != nil {
			return err
		}
		before := ix.Stats()
		options := segivf.CompactOptions{Segments: *segments, Recentre: *recentre}
		if err := ix.CompactWith(cmd.Context(), options); err != nil {
			return err
		}
		note(cmd, "was %s; now %s", summary(before), summary(ix.Stats()))
		return nil
	})
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check INDEX",
		Short: "Verify every byte of an index or a server's directory, or rescue what is undamaged",
		Example: `  segivf check my-index
  segivf check my-index --salvage rescued`,
		Args: arguments(1, 1),
	}
	to := cmd.Flags().String("salvage", "",
		"copy the undamaged segments to a new index in this `DIRECTORY`, and list what is lost")
	p := locatorFlags(cmd, reading)
	check := p.onIndex(cmd, reading, func(ix *segivf.Index, _ []string) error {
		if err := ix.Check(cmd.Context()); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "ok:", summary(ix.Stats()))
		return err
	}).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *to != "" {
			return salvage(cmd, p, args[0], *to)
		}
		err := check(cmd, args)
		if errors.Is(err, segivf.ErrNoIndex) {
			return checkFolder(cmd, p, args[0], err)
		}
		if errors.Is(err, segivf.ErrCorrupt) {
			return fmt.Errorf("%w; --salvage DIRECTORY copies what is undamaged", err)
		}
		return err
	}
	return cmd
}

func salvage(cmd *cobra.Command, p *locator, from, to string) error {
	defer p.close()
	source, err := p.locate(cmd.Context(), from)
	if err != nil {
		return err
	}
	target, err := p.locate(cmd.Context(), to)
	if err != nil {
		return fmt.Errorf("--salvage: %w", err)
	}
	result, err := source.Salvage(cmd.Context(), target)
	if err != nil {
		return err
	}
	lines, lost := report.NewTable(cmd.OutOrStdout()), 0
	for _, segment := range result.Lost {
		lost += segment.Rows
		lines.Row(fmt.Sprintf("lost %s in %s: %v", report.Count(segment.Rows, "row"), segment.File, segment.Err))
	}
	lines.Row(fmt.Sprintf("saved %s to %s, and lost %d", report.Count(result.Rows, "row"), to, lost))
	return lines.Flush()
}
