package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/test/faultdir"
)

// failNext fails the next call of each of the kinds.
func failNext(dir *faultdir.Dir, kinds ...faultdir.Op) {
	var done sync.Map
	dir.SetHook(func(c faultdir.Call) error {
		if _, failed := done.LoadOrStore(c.Op, true); failed || !slices.Contains(kinds, c.Op) {
			return nil
		}
		return faultdir.EIO
	})
}

func syncsOf(calls []faultdir.Call) int {
	return len(slices.DeleteFunc(calls, func(c faultdir.Call) bool {
		return c.Op != faultdir.Sync && c.Op != faultdir.SyncDir
	}))
}

func TestOrderOfSyncs(t *testing.T) {
	lasting := []faultdir.Op{faultdir.Create, faultdir.Append, faultdir.Sync, faultdir.Rename, faultdir.SyncDir}
	var (
		got     strings.Builder
		r       = newRig(t)
		backup  = faultdir.New()
		seen    = map[*faultdir.Dir]int{}
		aliases = map[string]string{}
		random  = regexp.MustCompile(`([0-9]{20}-)?[0-9a-f]{16}`)
	)
	record := func(title string, dir *faultdir.Dir) {
		r.rest()
		fmt.Fprintln(&got, "#", title)
		var removed []string // in no fixed order
		for _, c := range dir.Log()[seen[dir]:] {
			line := random.ReplaceAllStringFunc(c.String(), func(name string) string {
				if aliases[name] == "" {
					aliases[name] = fmt.Sprintf("%02d", len(aliases)+1)
				}
				return aliases[name]
			}) + "\n"
			if c.Op == faultdir.Remove {
				removed = append(removed, line)
			} else if slices.Contains(lasting, c.Op) {
				got.WriteString(strings.Join(removed, "") + line)
				removed = nil
			}
		}
		slices.Sort(removed)
		got.WriteString(strings.Join(removed, "") + "\n")
		seen[dir] = dir.Calls()
	}
	record("create", r.fault)
	r.fill(0, 10, 0)
	r.refresh()
	r.fill(10, 20, 0)
	r.refresh()
	record("two small refreshes", r.fault)
	r.commit()
	record("the first small commit", r.fault)
	r.commit()
	record("commit nothing", r.fault)
	r.drop(0, 1)
	r.commit()
	record("commit a delete", r.fault)
	r.reopen(budget(1))
	record("reopen", r.fault)
	r.fill(20, 30, 0)
	r.commit()
	record("commit a flush that has a file of its own", r.fault)
	ok(t, r.Compact(bg, 1))
	record("compact", r.fault)
	ok(t, backUp(r, backup))
	record("back up", backup)
	ok(t, backUp(r, backup))
	record("back up again", backup)

	want, err := os.ReadFile("../../testdata/syncs.golden")
	ok(t, err)
	if got := strings.TrimSpace(got.String()); got != strings.TrimSpace(strings.ReplaceAll(string(want), "\r", "")) {
		t.Errorf("../../testdata/syncs.golden differs from:\n%s", got)
	}
}

func TestSmallWritesCostLittleInALargeIndex(t *testing.T) {
	unraced(t)
	r := newRig(t)
	everyKindOfFile(r)
	before := r.fault.Calls()
	r.fill(5000, 5001, 0)
	r.refresh()
	if calls := r.fault.Log()[before:]; len(calls) > 0 {
		t.Errorf("a refresh made the calls %v", calls)
	}
	r.commit()
	before, counted := r.fault.Calls(), r.Stats().Syncs
	const commits, rowBytes = 200, 128
	for i := range commits {
		r.fill(5001+i, 5002+i, 0)
		r.commit()
	}
	r.rest()
	calls, written := r.fault.Log()[before:], int64(0)
	for _, c := range calls {
		if c.Op == faultdir.Write {
			written += c.Size
		}
	}
	counted = r.Stats().Syncs - counted
	if syncs := syncsOf(calls); syncs != commits || counted != commits || written > 2*commits*rowBytes {
		t.Errorf("%d commits wrote %d bytes and made %d syncs, and Stats counts %d", commits, written, syncs, counted)
	}
}

func TestCommitsShareTheirSyncs(t *testing.T) {
	r := newRig(t)
	smallCommits(1)(r)
	before := r.fault.Calls()
	reached, resume := r.fault.Pause(func(c faultdir.Call) bool { return c.Op == faultdir.Sync })
	var commits sync.WaitGroup
	for i := range 20 {
		r.fill(i, i+1, 0)
		commits.Go(func() {
			err := r.Commit(bg)
			if _, missing := r.Get(bg, idOf(i)); err != nil || missing != nil {
				t.Error(err, missing)
			}
		})
		<-reached
	}
	resume()
	commits.Wait()
	r.mustHold(r.fault.Crash())
	if syncs := syncsOf(r.fault.Log()[before:]); syncs != 2 {
		t.Errorf("20 commits made %d syncs", syncs)
	}
}

func TestFailedSyncThenAnotherCommit(t *testing.T) {
	for _, op := range []faultdir.Op{faultdir.Sync, faultdir.SyncDir} {
		for _, memory := range []int64{0, 1} {
			r := newRig(t, budget(memory))
			smallCommits(2)(r)
			if op == faultdir.SyncDir {
				r.reopen(budget(memory)) // which leaves no log
			}
			r.drop(0, 2)
			r.fill(8, 15, 100)
			r.rest()
			failNext(r.fault, op)
			if err := r.Commit(bg); !errors.Is(err, faultdir.EIO) {
				t.Fatalf("Commit gave %v", err)
			}
			r.commit()
			r.mustHold(r.fault.Crash())
		}
	}
}

// Its manifest stays in the directory when neither the last sync nor a removal works.
func TestRollbackOverrulesAFailedCommit(t *testing.T) {
	r := newRig(t)
	smallCommits(2)(r)
	r.reopen()
	committed := r.clone()
	r.drop(0, 2)
	var synced atomic.Bool
	r.fault.SetHook(func(c faultdir.Call) error {
		if c.Op == faultdir.Remove || c.Op == faultdir.SyncDir && !synced.Swap(true) {
			return faultdir.EIO
		}
		return nil
	})
	if err := r.Commit(bg); !errors.Is(err, faultdir.EIO) {
		t.Fatalf("Commit gave %v", err)
	}
	r.mustHold(r.fault.Kill())
	ok(t, r.Rollback(bg))
	r.model = committed
	r.mustHold(r.fault.Kill())
}

// A sparse column can reach its centre late, and its raw vectors then lie in large segments.
func TestIndexAnswersWhileACentreIsFrozen(t *testing.T) {
	r := newRig(t, budget(1))
	smallCommits(3)(r)
	follower, err := openIn(r.fault, Options{ReadOnly: true})
	ok(t, err)
	before, written := r.clone(), make(chan error)
	reached, resume := r.fault.Pause(func(c faultdir.Call) bool { return c.Op == faultdir.Sync })
	e := edit{model: r.model}
	e.fill(12, 2100, 100)
	go func() { written <- r.Write(bg, &e.Batch) }()
	<-reached
	if r.Stats().Columns[""].Frozen {
		t.Error("the centre came before its rows")
	}
	ok(t, errors.Join(before.differs(r), before.storedDiffers(r.fault.Crash())))
	resume()
	ok(t, <-written)
	ok(t, errors.Join(follower.Refresh(bg), before.differs(follower)))
	r.drop(0, 1)
	r.commit()
	ok(t, errors.Join(follower.Refresh(bg), r.differs(follower),
		r.searchDiffers(follower, "b", factOf(3), 0, false), follower.Close()))
}

func TestFollowerReadsTheManifestAgainIfAFileHasGone(t *testing.T) {
	for memory, pauses := range map[int64]func(faultdir.Call) bool{
		0: func(c faultdir.Call) bool { return c.Op == faultdir.Open && strings.HasSuffix(c.Name, ".log") },
		1: func(c faultdir.Call) bool { return c.Op == faultdir.Read },
		2: func(c faultdir.Call) bool { return c.Op == faultdir.Map },
	} {
		r := newRig(t, budget(memory))
		follower, err := openIn(r.fault, Options{ReadOnly: true})
		ok(t, err)
		smallCommits(3)(r)
		reached, resume := r.fault.Pause(pauses)
		refreshed := make(chan error)
		go func() { refreshed <- follower.Refresh(bg) }()
		<-reached
		r.drop(0, 1)
		r.commit()
		ok(t, r.Compact(bg, 1))
		resume()
		ok(t, errors.Join(<-refreshed, r.differs(follower), follower.Close()))
	}
}

func TestRefreshInterval(t *testing.T) {
	r := newRig(t, func(o *Options) { o.RefreshInterval = time.Millisecond })
	follower, err := openIn(r.fault, Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	ok(t, err)
	r.fill(0, 3, 0)
	eventually(t, "the writer refreshes", func() bool { return r.Stats().Rows == 3 })
	ok(t, model{}.storedDiffers(r.fault))
	r.commit()
	eventually(t, "the follower refreshes", func() bool { return follower.Stats().Rows == 3 })
	ok(t, follower.Close())
}

func TestMemoryBudgetForcesFlushes(t *testing.T) {
	r := newRig(t, budget(64<<10))
	for i := range 100 {
		r.fill(10*i, 10*i+10, 0)
		if s := r.Stats(); s.Buffered > 200 || s.Rows+s.Buffered != 10*(i+1) {
			t.Fatalf("%d rows are buffered and %d visible", s.Buffered, s.Rows)
		}
	}
	ok(t, model{}.storedDiffers(r.fault))
}

func TestEventsAndLog(t *testing.T) {
	var (
		log    bytes.Buffer
		events []string
	)
	note := func(what string) func(Event) {
		return func(e Event) {
			events = append(events, fmt.Sprint(what, " ", e.Segments, " ", e.Rows, " ", e.Bytes > 0))
		}
	}
	r := newRig(t, func(o *Options) {
		o.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		o.Events = Events{
			Flushed: note("flushed"), MergeStarted: note("merging"), Merged: note("merged"),
			Committed: note("committed"), Failed: note("failed"),
		}
	})
	smallCommits(2)(r)
	ok(t, r.Compact(bg, 1))
	s := r.Stats()
	ok(t, r.Close())
	want := []string{
		"committed 0 0 false", "flushed 0 5 true", "committed 1 5 false", "flushed 0 5 true", "committed 2 10 false",
		"merging 2 10 false", "merged 2 10 true", "committed 1 10 false",
	}
	if !slices.Equal(events, want) || strings.Count(log.String(), "level=DEBUG") != len(want) {
		t.Errorf("events %q, log:\n%s", events, &log)
	}
	if s.Flushes != 2 || s.Merges != 1 || s.Commits != 4 || s.Generation != 4 || s.BytesMerged != s.Bytes {
		t.Errorf("%+v", s)
	}
}
