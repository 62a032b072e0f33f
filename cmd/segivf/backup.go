package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
)

// A backup is one run of the command.
type backup struct {
	cmd        *cobra.Command
	locator    *locator
	keep       int
	generation uint64
	list       bool
}

func backupCommand() *cobra.Command {
	b := new(backup)
	b.cmd = &cobra.Command{
		Use:   "backup INDEX DIRECTORY",
		Short: "Copy the last commit to a directory or a bucket, or bring a backup there up to date",
		Long: `Copy the last commit to a directory or a bucket, or bring a backup there up to date.

Only new files are copied. A backup is an index, so the same command restores it.
Either side may be s3://BUCKET/FOLDER. INDEX may be a server's whole directory.`,
		Example: `  segivf backup my-index my-backup --keep 7
  segivf backup my-backup --list
  segivf backup my-backup restored`,
		Args: func(cmd *cobra.Command, args []string) error {
			if b.list {
				return arguments(1, 1)(cmd, args)
			}
			return arguments(2, 2)(cmd, args)
		},
		ValidArgsFunction: completeIndex,
		RunE:              func(_ *cobra.Command, args []string) error { return b.run(args) },
	}
	flags := b.cmd.Flags()
	flags.IntVar(&b.keep, "keep", 0, "keep this many generations in DIRECTORY (default as many as it has, or 1)")
	flags.Uint64Var(&b.generation, "generation", 0, "copy this generation of a backup, and not its newest")
	flags.BoolVar(&b.list, "list", false, "list the generations of INDEX, and copy nothing")
	b.cmd.MarkFlagsMutuallyExclusive("list", "keep")
	b.cmd.MarkFlagsMutuallyExclusive("list", "generation")
	b.locator = locatorFlags(b.cmd, writing)
	return b.cmd
}

func (b *backup) run(args []string) error {
	if b.cmd.Flags().Changed("keep") && b.keep < 1 {
		return atLeast("--keep", b.keep, 1)
	}
	defer b.locator.close()
	from, err := b.locator.locate(b.cmd.Context(), args[0])
	if err != nil {
		return err
	}
	if b.list {
		return b.listGenerations(from)
	}
	to, err := b.locator.locate(b.cmd.Context(), args[1])
	if err != nil {
		return err
	}
	ix, err := b.open(from)
	if errors.Is(err, segivf.ErrNoIndex) && !b.cmd.Flags().Changed("generation") {
		return b.copyFolder(from, to, err)
	} else if err != nil {
		return err
	}
	return errors.Join(suggestTakeOver(b.copy(ix, to), args[1]), ix.Close())
}

func (b *backup) open(from segivf.Location) (*segivf.Index, error) {
	o := segivf.Options{ReadOnly: true, NoPin: true}
	if b.cmd.Flags().Changed("generation") {
		return from.OpenBackup(b.cmd.Context(), b.generation, o)
	}
	return from.Open(b.cmd.Context(), o)
}

func (b *backup) copy(ix *segivf.Index, to segivf.Location) error {
	generation, err := ix.BackupTo(b.cmd.Context(), to, b.keep)
	if err == nil {
		note(b.cmd, "copied %s to %s, as generation %d", summary(ix.Stats()), to, generation)
	}
	return err
}

func (b *backup) listGenerations(at segivf.Location) error {
	backups, err := at.Backups(b.cmd.Context())
	if len(backups) == 0 && err == nil {
		return b.listFolder(at)
	} else if len(backups) == 0 {
		return err
	}
	table := report.NewTable(b.cmd.OutOrStdout())
	table.Row(generationHeadings...)
	for _, one := range backups {
		table.Row(generationCells(one)...)
	}
	return table.Flush()
}

var generationHeadings = []any{"generation", "time", "rows", "size"}

func generationCells(one segivf.BackupInfo) []any {
	made := one.Time.UTC().Format(time.RFC3339)
	return []any{one.Generation, made, one.Rows, report.Bytes(one.Bytes)}
}
