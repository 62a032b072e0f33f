// Package apicheck lets tests hold the API, the flags and the routes to what was released.
//
// A record is a file with a line for each name, flag or route. A line that no longer holds is a break, and
// fails the test. So does a new line, until a run with SEGIVF_RECORD=1 adds it. No run removes one.
package apicheck

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/segivf/segivf/cmd/environment"
)

// Keep compares what holds now with the record in file.
func Keep(t testing.TB, file string, now []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range without(recorded, now) {
		t.Errorf("%s records this, and it is gone or changed: %s", file, line)
	}
	added := without(now, recorded)
	if os.Getenv("SEGIVF_RECORD") == "" {
		for _, line := range added {
			t.Errorf("%s lacks this; to keep it for good, run with SEGIVF_RECORD=1: %s", file, line)
		}
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(recorded, added...))))
	if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// Flags lists the commands from cmd down, and each one's flags with their types, defaults and variables.
// It leaves out hidden ones.
func Flags(cmd *cobra.Command) []string {
	if cmd.Hidden {
		return nil
	}
	cmd.InitDefaultVersionFlag()
	path := cmd.CommandPath()
	lines := []string{path + strings.TrimPrefix(cmd.Use, cmd.Name())}
	describe := func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		lines = append(lines, fmt.Sprintf("%s --%s %s = %q", path, f.Name, f.Value.Type(), f.DefValue))
		for _, variable := range environment.Variables(f) {
			lines = append(lines, fmt.Sprintf("%s --%s is $%s", path, f.Name, variable))
		}
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s --%s is -%s", path, f.Name, f.Shorthand))
		}
	}
	cmd.LocalFlags().VisitAll(describe)
	cmd.InheritedFlags().VisitAll(describe)
	for _, sub := range cmd.Commands() {
		lines = append(lines, Flags(sub)...)
	}
	return lines
}
