package main

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestFrozenLogTenantsAndExpiry(t *testing.T) {
	eachFrozen(t, "live", func(t *testing.T, dir string, want liveAnswers) {
		logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
		got, err := askLive(t.Context(), dir, want.Query)
		sameRows := func(a, b []hit) bool {
			return len(a) == hitsWanted && slices.EqualFunc(a, b, func(a, b hit) bool { return a.ID == b.ID })
		}
		if err != nil || len(logs) != 1 || got.Rows != want.Rows || got.Checkpoint != want.Checkpoint ||
			!slices.EqualFunc(got.Hits, want.Hits, sameRows) {
			t.Errorf("with the logs %q, got %+v and %v, want %+v", logs, got, err, want)
		}
	})
}
