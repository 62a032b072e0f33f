package iopath

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyTheStagingOfDeadWritersIsSwept(t *testing.T) {
	parent := t.TempDir()
	cache, err := OpenCache(CacheConfig{Dir: parent})
	check(t, err)
	defer cache.Close()
	live, err := cache.Staging()
	check(t, err)
	defer live.Close()
	dead, other := filepath.Join(parent, stagingPrefix+"dead"), filepath.Join(parent, "other")
	young, long := filepath.Join(parent, stagingPrefix+"young"), time.Now().Add(-2*stagingAge)
	stays := map[string]bool{live.Path(""): true, dead: false, other: true, young: true}
	for path := range stays {
		check(t, os.MkdirAll(path, 0o777))
		if path != young {
			check(t, os.Chtimes(path, long, long))
		}
	}
	sweepStaging(parent)
	for path, want := range stays {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
}
