package main

import (
	"encoding"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/vecfile"
)

const unlimited = -1

// arguments checks the number of arguments, and answers with the usage line. All
// must be local paths, except ids, and the indexes, whose addresses a locator checks.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most != unlimited && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		if strings.Contains(cmd.Use, "ID...") {
			args = args[:1]
		}
		names := strings.Fields(cmd.Use)[1:]
		for i, path := range args {
			if i < len(names) && slices.Contains([]string{"INDEX", "DIRECTORY", "DIR"}, names[i]) {
				continue
			}
			if err := iopath.CheckPath(path); err != nil {
				return err
			}
		}
		return nil
	}
}

// pathFlag adds a flag that names a local file or directory. The check comes after
// parsing, whose errors would repeat any password in a URL.
func pathFlag(cmd *cobra.Command, path *string, name, usage string) {
	cmd.Flags().StringVar(path, name, "", usage)
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if err := iopath.CheckPath(*path); err != nil {
			return fmt.Errorf("--%s: %s", name, message(err))
		}
		return nil
	})
}

// completeIndex offers directories for INDEX, and files after it.
func completeIndex(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	return nil, cobra.ShellCompDirectiveDefault
}

func completeWith(cmd *cobra.Command, flag string, choices []string) {
	complete := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

// A choice is a flag that sets one of the library's enumerations.
type choice struct {
	target  encoding.TextUnmarshaler
	choices []string
	text    string
}

func (c *choice) String() string { return c.text }
func (c *choice) Type() string   { return strings.Join(c.choices, "|") }

func (c *choice) Set(text string) error {
	c.text = strings.ToLower(text)
	if c.target.UnmarshalText([]byte(c.text)) != nil {
		return fmt.Errorf("choose from %s", strings.Join(c.choices, ", "))
	}
	return nil
}

func choiceFlag(cmd *cobra.Command, target encoding.TextUnmarshaler, name, usage string, choices ...string) {
	cmd.Flags().Var(&choice{target: target, choices: choices}, name, usage)
	completeWith(cmd, name, choices)
}

// A condition is the --where flag.
type condition struct{ filter *segivf.Filter }

func (condition) String() string { return "" }
func (condition) Type() string   { return "EXPR" }

func (c condition) Set(text string) error {
	f, err := segivf.ParseFilter(text)
	*c.filter = both(*c.filter, f)
	return err
}

// both narrows a filter, which may be the zero one.
func both(filter, further segivf.Filter) segivf.Filter {
	if filter.IsZero() {
		return further
	}
	return segivf.And(filter, further)
}

func whereFlag(cmd *cobra.Command, filter *segivf.Filter) {
	cmd.Flags().Var(condition{filter}, "where", `only rows that match, as in SQL: "lang = 'en' and year >= 2020"`)
}

func columnFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "column", "", "which of the index's vector columns, if it has several")
}

func formatFlag(cmd *cobra.Command, format *string, choices []string) {
	usage := "the format, if the file's name doesn't tell: " + strings.Join(choices, ", ")
	cmd.Flags().StringVar(format, "format", "", usage)
	completeWith(cmd, "format", choices)
}

func fileFlags(cmd *cobra.Command, o *vecfile.Options, limit int64) {
	formatFlag(cmd, &o.Format, vecfile.Formats())
	flags := cmd.Flags()
	flags.StringVar(&o.IDColumn, "id-column", "",
		`the file's column of ids, a path such as payload.name, or "none" (default id or _id)`)
	flags.StringVar(&o.VectorColumn, "vector-column", "",
		"the file's column of vectors, a path such as data[0].embedding, or FIRST:LAST for a run of CSV columns")
	flags.Int64Var(&o.Limit, "limit", limit, "read at most this many rows; 0 reads all")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error { return atLeast("--limit", o.Limit, 0) })
}

func atLeast[N int | int64](flag string, value, least N) error {
	if value < least {
		return fmt.Errorf("%s must be %d or more, not %d", flag, least, value)
	}
	return nil
}

func checkRecall(recall float64) error {
	if recall > 0 && recall <= 1 {
		return nil
	}
	return fmt.Errorf("--recall must be above 0 and at most 1, not %v", recall)
}
