package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/segivf/segivf/cmd/environment"
)

// sharedFlags describe the machine or its credentials, and so have one variable for every command that takes them.
// A flag that says what to do, such as --where or --force, has none outside serve: a forgotten one would do harm.
var sharedFlags = []string{"api-key", "from-api-key", "cache-dir", "cache-size"}

// readEnvironment has the commands take the flags that they are not given from variables.
func readEnvironment(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			switch {
			case flag.Hidden:
			case cmd.Name() == "serve", slices.Contains(sharedFlags, flag.Name):
				environment.Offer(flag, flag.Name)
			case flag.Name == "memory": // it is only a part of what it is for serve
				environment.Offer(flag, cmd.Name()+"-"+flag.Name)
			}
		})
	}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return environment.Read(cmd.Flags()) }
}
