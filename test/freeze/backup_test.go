package main

import (
	"slices"
	"testing"
)

func TestFrozenBackups(t *testing.T) {
	for name, at := range map[string]home{"backup": directory, "backup-bucket": bucket} {
		eachFrozen(t, name, func(t *testing.T, dir string, want []keptGeneration) {
			got, err := askBackup(t.Context(), at(dir))
			same := func(a, b keptGeneration) bool {
				return a.Generation == b.Generation && a.Rows == b.Rows && a.Digest == b.Digest &&
					sameHits(a.Hits, b.Hits)
			}
			if err != nil || len(got) != generationsKept || !slices.EqualFunc(got, want, same) {
				t.Errorf("got %v and %v, want %v", got, err, want)
			}
		})
	}
}
