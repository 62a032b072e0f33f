package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// sharedFlags describe the machine or its credentials, and so have one variable for every command that takes them.
// A flag that says what to do, such as --where or --force, has none outside serve: a forgotten one would do harm.
var sharedFlags = []string{"api-key", "from-api-key", "cache-dir", "cache-size"}

// variableOf returns the name of the environment variable that stands for a flag, or "".
func variableOf(cmd *cobra.Command, flag *pflag.Flag) string {
	name := flag.Name
	switch {
	case flag.Hidden:
		return ""
	case cmd.Name() == "serve", slices.Contains(sharedFlags, name):
	case name == "memory": // it is only a part of what it is for serve
		name = cmd.Name() + "-" + name
	default:
		return ""
	}
	return "SEGIVF_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// readEnvironment has the commands take the flags that they are not given from variables, and name those in their
// help. An empty variable counts as unset.
func readEnvironment(root *cobra.Command) {
	variables := map[*pflag.Flag]string{}
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if variable := variableOf(cmd, flag); variable != "" {
				variables[flag] = variable
				flag.Usage += " [$" + variable + "]"
			}
		})
	}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			value := os.Getenv(variables[flag])
			if err != nil || flag.Changed || value == "" {
				return
			}
			if failure := cmd.Flags().Set(flag.Name, value); failure != nil {
				err = fmt.Errorf("$%s: %w", variables[flag], failure)
			}
		})
		return err
	}
}
