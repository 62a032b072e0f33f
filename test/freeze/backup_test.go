package main

import (
	"slices"
	"testing"
)

func TestFrozenBackups(t *testing.T) {
	for name, at := range map[string]home{"backup": directory, "backup-bucket": bucket} {
		eachFrozen(t, name, func(t *testing.T, dir string, want []keptGeneration) {
			got, err := askBackup(t.Context(), at(dir))
			if err != nil || len(got) != generationsKept || !slices.Equal(got, want) {
				t.Errorf("got %v and %v, want %v", got, err, want)
			}
		})
	}
}
