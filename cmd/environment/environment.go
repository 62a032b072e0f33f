// Package environment lets variables stand for a command's flags.
package environment

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// variableKey is that of a flag's annotation.
const variableKey = "variable"

// Offer lets the variable SEGIVF_NAME stand for a flag, and names it in the flag's help.
func Offer(flag *pflag.Flag, name string) {
	variable := "SEGIVF_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[variableKey] = []string{variable}
	flag.Usage += " [$" + variable + "]"
}

// Variables returns those that have been offered for a flag.
func Variables(flag *pflag.Flag) []string { return flag.Annotations[variableKey] }

// Read sets the flags that were not given from their variables. An empty variable counts as unset.
func Read(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range Variables(flag) {
			value := os.Getenv(variable)
			if err != nil || flag.Changed || value == "" {
				return
			}
			if failure := flags.Set(flag.Name, value); failure != nil {
				err = fmt.Errorf("$%s: %w", variable, failure)
			}
		}
	})
	return err
}
