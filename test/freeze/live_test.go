package main

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestFrozenLogTenantsAndExpiry(t *testing.T) {
	checkLive(t, "live", directory, "*.log")
}

func TestFrozenIndexInABucket(t *testing.T) {
	checkLive(t, "live-bucket", bucket, "data/*")
}

// checkLive wants one file of a pattern, as proof that the copy has what the test is about.
func checkLive(t *testing.T, name string, at home, pattern string) {
	eachFrozen(t, name, func(t *testing.T, dir string, want liveAnswers) {
		files, _ := filepath.Glob(filepath.Join(dir, pattern))
		got, err := askLive(t.Context(), at(dir), want.Query)
		if err != nil || len(files) != 1 || got.Rows != want.Rows || got.Checkpoint != want.Checkpoint ||
			!slices.EqualFunc(got.Hits, want.Hits, sameHits) {
			t.Errorf("with the files %q, got %+v and %v, want %+v", files, got, err, want)
		}
	})
}
