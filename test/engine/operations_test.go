package engine_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/merge"
	"github.com/segivf/segivf/test/faultdir"
)

func TestCloseDuringSearchesAndAMerge(t *testing.T) {
	path, goroutines := t.TempDir(), runtime.NumGoroutine()
	tune, started, release := holdMerges()
	r := realRig(t, path, tune, budget(1<<20))
	defer release()
	for i := range 6 {
		r.fill(300*i, 300*i+300, 0)
		r.refresh()
	}
	<-started
	snapshot, err := r.Snapshot()
	ok(t, err)
	var callers, running sync.WaitGroup
	search := func() error { _, err := r.Search(bg, Query{Vector: factOf(1).vector(""), K: 10}); return err }
	for _, call := range []func() error{search, search, func() error { return r.Delete(bg, "absent") }} {
		running.Add(1)
		callers.Go(func() {
			err := call()
			for running.Done(); err == nil; runtime.Gosched() {
				err = call()
			}
			if !errors.Is(err, ErrClosed) {
				t.Error(err)
			}
		})
	}
	running.Wait()
	closed := make(chan error)
	go func() { closed <- r.Close() }()
	eventually(t, "Close begins", func() bool { return r.Delete(bg) != nil })
	release()
	ok(t, <-closed)
	callers.Wait()
	if merges := r.Stats().Merges; merges != 0 {
		t.Error("Close waited for the merge")
	}
	for _, err := range []error{
		r.Close(), r.Refresh(bg), r.Commit(bg), r.Rollback(bg), r.Compact(bg, 1),
		r.Check(bg), r.Backup(bg, t.TempDir()),
	} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("a closed index gave %v", err)
		}
	}
	ok(t, errors.Join(r.differs(snapshot), snapshot.Close(), litter(iopath.OS(path))))
	r.mustHold(iopath.OS(path))
	eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
}

func TestCloseInterruptsAMergeThatIsWriting(t *testing.T) {
	r := newRig(t, budget(1))
	smallCommits(3)(r)
	reached, resume := r.fault.Pause(func(c faultdir.Call) bool { return c.Op == faultdir.Write })
	compacted, closed := make(chan error), make(chan error)
	go func() { compacted <- r.Compact(bg, 1) }()
	<-reached
	go func() { closed <- r.Close() }()
	eventually(t, "Close begins", func() bool { return r.Delete(bg) != nil })
	resume()
	if err := <-compacted; err != nil && !errors.Is(err, ErrClosed) {
		t.Errorf("Compact gave %v", err)
	}
	ok(t, errors.Join(<-closed, litter(r.fault)))
}

func TestFilesStayFewAndSmall(t *testing.T) {
	r, rows := newRig(t), sized(5000, 300)
	few := func() {
		if names, _ := r.fault.List(); len(names) > 2*merge.Backlog { // those of the last commit, and those since
			t.Fatalf("there are %d files", len(names))
		}
	}
	write := func(r *rig, from, to, round int) {
		r.apply(func(e *edit) {
			for i := from; i < to; i++ {
				e.put(idOf(i), fact{b: factOf(i + round).b})
			}
		})
		r.commit()
		few()
	}
	for i := range rows {
		write(r, i, i+1, 0)
	}
	for round := range 10 {
		for from := 0; from < rows; from += rows / 5 {
			write(r, from, from+rows/5, round)
		}
	}
	r.rest()
	fresh := newRig(t)
	write(fresh, 0, rows, 0)
	if used, least := r.fault.Used(), fresh.fault.Used(); used >= 2*least {
		t.Errorf("the index takes %d bytes, and a fresh one %d", used, least)
	}
}

func TestASmallSegmentDoesNotKeepALargeSharedFile(t *testing.T) {
	r := newRig(t)
	r.fill(0, 1, 0)
	r.refresh()
	r.fill(1, 1000, 0)
	r.reopen()
	r.drop(1, 1000)
	r.commit()
	if used := r.fault.Used(); used > 10_000 {
		t.Errorf("one row takes %d bytes", used)
	}
}

func TestSnapshotKeepsItsSpaceUntilClosed(t *testing.T) {
	for _, windows := range []bool{false, true} {
		r := newRig(t)
		r.fault.SetWindows(windows)
		for i := range 4 {
			r.fill(5*i, 5*i+5, 0)
			r.reopen()
		}
		snapshot, err := r.Snapshot()
		ok(t, err)
		held, used := r.clone(), r.fault.Used()
		r.drop(0, 19)
		r.commit()
		ok(t, r.Compact(bg, 1))
		backup := faultdir.New()
		ok(t, errors.Join(held.differs(snapshot), snapshot.Check(bg),
			backUp(snapshot, backup), held.storedDiffers(backup), snapshot.Close()))
		eventually(t, "the space returns", func() bool { return r.fault.Used() < used/3 })
		if _, err := snapshot.Count(bg, Filter{}); !errors.Is(err, ErrClosed) {
			t.Errorf("a closed snapshot gave %v", err)
		}
	}
}

func TestBackupIsIncrementalAndAnIndex(t *testing.T) {
	unraced(t)
	source, target := t.TempDir(), filepath.Join(t.TempDir(), "a", "b")
	r := realRig(t, source)
	everyKindOfFile(r)
	ok(t, r.Backup(bg, target))
	replica, err := Open(target, Options{ReadOnly: true})
	ok(t, err)
	before, err := iopath.OS(target).List()
	ok(t, err)
	r.fill(5, 6, 100)
	r.refresh()
	ok(t, errors.Join(r.Backup(bg, target), replica.Refresh(bg), r.differs(replica), replica.Close()))
	after, err := iopath.OS(target).List()
	ok(t, err)
	added := slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) })
	if len(added) != 2 {
		t.Errorf("one more row added the files %q", added)
	}

	other := realRig(t, t.TempDir())
	if err := other.Backup(bg, target); !errors.Is(err, ErrInvalid) {
		t.Errorf("a backup over another index gave %v", err)
	}
	if err := r.Backup(bg, source); !errors.Is(err, ErrLocked) {
		t.Errorf("a backup over an open index gave %v", err)
	}
	restored := realRig(t, target)
	restored.model = r.clone()
	restored.fill(0, 30, 7)
	ok(t, restored.Compact(bg, 1))
	restored.verify()
}

func TestOneWriterAtATime(t *testing.T) {
	path := t.TempDir()
	r := realRig(t, path)
	if _, err := Open(path, Options{}); !errors.Is(err, ErrLocked) {
		t.Errorf("a second writer got %v", err)
	}
	ok(t, r.Close())
	if _, err := Open(path, Options{Dim: 9}); !errors.Is(err, ErrInvalid) {
		t.Errorf("another dimension gave %v", err)
	}
	realRig(t, path) // the failed Open has let the lock go
}

func TestFailedOpenLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		path string
		o    Options
		want error
	}{
		{"new", Options{}, ErrNoIndex}, {".", Options{}, ErrNoIndex},
		{"new", Options{Dim: 3, ReadOnly: true}, ErrNoIndex},
		{"new", Options{Dim: -1}, ErrInvalid}, {"new", Options{Dim: 3, MemoryBudget: -1}, ErrInvalid},
		{"", Options{Dim: 3}, ErrInvalid},
	} {
		_, err := Open(c.path, c.o)
		if left, _ := os.ReadDir("."); !errors.Is(err, c.want) || len(left) > 0 {
			t.Errorf("%+v gave %v, and left %v", c, err, left)
		}
	}
}

func TestReadOnlyDirectory(t *testing.T) {
	path := t.TempDir()
	onDisk, inMemory := realRig(t, path), newRig(t)
	for _, r := range []*rig{onDisk, inMemory} {
		smallCommits(2)(r)
		ok(t, r.Close())
	}
	// Root ignores permissions, so a faultdir refuses every change as well.
	ok(t, errors.Join(os.Remove(filepath.Join(path, "LOCK")), os.Chmod(path, 0o555)))
	t.Cleanup(func() { ok(t, os.Chmod(path, 0o755)) })
	inMemory.fault.SetHook(func(c faultdir.Call) error {
		reading := []faultdir.Op{faultdir.List, faultdir.Stamp, faultdir.Open, faultdir.Read, faultdir.Map}
		if slices.Contains(reading, c.Op) {
			return nil
		}
		t.Errorf("a reader tried %v", c)
		return fs.ErrPermission
	})
	for _, r := range []*rig{onDisk, inMemory} {
		r.attach(r.dir, func(o *Options) { o.ReadOnly = true })
		r.refresh()
		r.verify()
		ok(t, r.Backup(bg, t.TempDir()))
		for _, err := range []error{r.Delete(bg, "a"), r.Commit(bg), r.Rollback(bg), r.Compact(bg, 1)} {
			if !errors.Is(err, ErrReadOnly) {
				t.Errorf("a change gave %v", err)
			}
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	path := t.TempDir()
	others := []string{
		".DS_Store", "notes.txt", "scratch-notes.tmp", "my.seg", "old.manifest",
		"._0123456789abcdef.seg", "lost+found/0123456789abcdef.seg",
	}
	ok(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o777))
	for _, name := range others {
		ok(t, os.WriteFile(filepath.Join(path, name), []byte(name), 0o666))
	}
	r := realRig(t, path)
	smallCommits(3)(r)
	r.reopen()
	ok(t, r.Compact(bg, 1))
	snapshot, err := r.Snapshot()
	ok(t, errors.Join(err, r.Close(), snapshot.Backup(bg, path), snapshot.Close()))
	r.mustHold(r.dir)
	for _, name := range others {
		if data, err := os.ReadFile(filepath.Join(path, name)); string(data) != name {
			t.Errorf("%s holds %q (%v)", name, data, err)
		}
	}
}

func TestStoredChoicesHold(t *testing.T) {
	unraced(t)
	stored := Column{Dim: 24, Metric: Dot, Precision: Float32, Coarse: RaBitQ}
	zero := func(o *Options) { *o = Options{} }
	r := newRig(t, func(o *Options) { o.Columns["b"], o.Layout = stored, Layout{CellFactor: 2, Spill: -1} })
	r.fill(0, 1500, 0)
	r.reopen(zero, func(o *Options) { o.Layout.CellFactor = 0.5 })
	r.reopen(zero)
	r.fill(1500, 2500, 0)
	ok(t, r.Compact(bg, 1))
	r.reopen(zero)
	r.verify()
	c, cells := r.Columns()["b"], r.Stats().Segments[0].Columns["b"]
	if c.Dim != stored.Dim || c.Metric != stored.Metric ||
		c.Precision != stored.Precision || c.Coarse != stored.Coarse {
		t.Errorf("the column is %+v", c)
	}
	if cells.Slots != cells.Vectors || cells.Cells > 35 {
		t.Errorf("its cells are %+v", cells)
	}
	if d, err := r.Get(bg, idOf(2000)); err != nil || !slices.Equal(d.Vectors["b"], factOf(2000).vector("b")) {
		t.Errorf("got %v, %v", d, err)
	}
}
