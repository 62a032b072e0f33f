// Command segivf-lake indexes and searches the vectors of Iceberg and Hudi
// tables. docs/lake.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/lake/internal/step"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "segivf-lake",
		Short:         "Index and search the vectors of Iceberg and Hudi tables",
		Version:       report.Version("segivf-lake"),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(indexCommand(), searchCommand(), statusCommand(), gcCommand(), dropCommand(),
		serveCommand(), versionCommand(), stepCommand())
	root.SetVersionTemplate("{{.Version}}\n")
	return root
}

// run returns 0, 1 for a failure, or 2 for a wrong command line.
func run(ctx context.Context, args []string, in io.Reader, out, notes io.Writer) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(notes)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if failed, ok := errors.AsType[failure](err); ok {
		note(cmd, "segivf-lake: %v", failed.error)
		return 1
	}
	note(cmd, "segivf-lake: %v; see %s --help", err, cmd.CommandPath())
	return 2
}

// failure is an error from a command's work, and not from its command line.
type failure struct{ error }

func work(do func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := do(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// note writes a line to standard error. Names from a table can't control the terminal.
func note(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(report.Text(fmt.Sprintf(format, args...)))
}

func warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		note(cmd, "warning: %s", warning)
	}
}

func wantsJSON(cmd *cobra.Command) bool { return cmd.Flag("json").Value.String() == "true" }

// show prints value under --json, and otherwise the lines.
func show(cmd *cobra.Command, value any, lines ...string) error {
	if wantsJSON(cmd) {
		return report.JSON(cmd.OutOrStdout(), value)
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), report.Text(line)); err != nil {
			return err
		}
	}
	return nil
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the kernel set that this CPU uses",
		Args:  cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), report.Version("segivf-lake"))
			return err
		}),
	}
}

func stepCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "step NAME",
		Short:  "Run one step of a Spark job, from JSON to JSON",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: work(func(cmd *cobra.Command, args []string) error {
			return step.Run(cmd.Context(), args[0], cmd.InOrStdin(), cmd.OutOrStdout())
		}),
	}
}
