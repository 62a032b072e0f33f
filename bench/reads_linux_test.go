package bench

import (
	"strings"
	"testing"

	"github.com/segivf/segivf/internal/hidden"
)

func TestAContestReadsAColdIndexIn(t *testing.T) {
	d := small(t)
	ix := must(Runner{}.build(t.Context(), d, nil))(t)
	defer ix.release(new(error))
	evict := func() {
		if must(hidden.Of(ix.Index).EvictFine())(t) > 1 {
			t.Skip("the temporary folder is not on a disk")
		}
		if err := ix.awaitIdle(t.Context()); err != nil {
			t.Fatal(err)
		}
		if reads := ix.Stats().Reads; reads.Path == "mmap" {
			t.Fatalf("evicted: %+v", reads)
		}
	}
	// A shortage of memory on this machine may keep the reads batched, but a cold cache may not.
	isCold := func(reason string) bool { return strings.Contains(reason, "cold") }

	evict()
	contest := must(Runner{}.contest(t.Context(), 1, ix.byDefault("", must(Runner{}.truth(t.Context(), d))(t))))(t)
	for _, p := range contest.Entries[0].Points {
		if reason := contest.Reads[p.Reads]; reason == "" || isCold(reason) {
			t.Errorf("%+v was timed with %v", p, contest.Reads)
		}
	}
	if !ix.mapped || ix.Stats().Reads.Path != "mmap" {
		t.Skip("memory is short: ", ix.Stats().Reads.Reason)
	}

	reads := ix.watchReads()
	evict()
	if err := ix.keepIn(t.Context()); err != nil || isCold(ix.Stats().Reads.Reason) {
		t.Errorf("got %v and %+v", err, ix.Stats().Reads)
	}
	if path, _ := reads(); path != "mixed" {
		t.Errorf("a change of path is reported as %q", path)
	}
}
