// Command segivf indexes files of vectors, searches them, and looks after the
// index. docs/command-line.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/cmd/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := rootCommand()
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		note(root, "segivf: interrupted")
		os.Exit(130)
	default:
		note(root, "segivf: %s", message(err))
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "segivf",
		Short: "Index files of vectors, and find their nearest neighbours",
		Example: `  segivf add my-index embeddings.parquet
  segivf search my-index queries.npy`,
		Version:       report.Version("segivf"),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q; see segivf --help", args[0])
		},
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		addCommand(),
		searchCommand(),
		getCommand(),
		deleteCommand(),
		setCommand(),
		tuneCommand(),
		statsCommand(),
		inspectCommand(),
		compactCommand(),
		checkCommand(),
		backupCommand(),
		exportCommand(),
		serveCommand(),
		importCommand(),
		versionCommand(),
		pythonCommand(),
	)
	readEnvironment(root)
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and the kernel set that this CPU uses",
		Example: "  segivf version",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), report.Version("segivf"))
			return err
		},
	}
}

// message returns an error's text without the library's prefix.
func message(err error) string { return strings.TrimPrefix(err.Error(), "segivf: ") }

// note prints one line that isn't a result.
func note(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(report.Text(fmt.Sprintf(format, args...)))
}
