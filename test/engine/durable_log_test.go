package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
	"github.com/segivf/segivf/writer"
)

// logOf returns the name of the last manifest's log, or "".
func (r *rig) logOf() string {
	r.t.Helper()
	m, err := segment.LatestManifest(r.dir, "")
	ok(r.t, err)
	return m.Log
}

// threeRecords returns an open index with a segment and a log, and the log's size and the model after each record.
func threeRecords(t testing.TB) (r *rig, ends []int, models []model) {
	r = newRig(t)
	r.fill(0, 10, 0)
	r.reopen()
	for i := range 3 {
		r.checkpoint = fmt.Sprint(i)
		r.apply(func(e *edit) { e.drop(i, i+1); e.fill(9+i, 11+i, 100*i); e.SetCheckpoint([]byte(r.checkpoint)) })
		r.commit()
		ends, models = append(ends, len(r.fault.Contents()[r.logOf()])), append(models, r.clone())
	}
	return r, ends, models
}

func replacing(files map[string][]byte, name string, data []byte) map[string][]byte {
	files = maps.Clone(files)
	files[name] = data
	return files
}

func TestOnlyTheLastRecordOfALogMayBeTorn(t *testing.T) {
	unraced(t)
	r, ends, models := threeRecords(t)
	files, name := r.fault.Contents(), r.logOf()
	log := files[name]
	for at := 0; at < len(log); at += 7 {
		flipped := bytes.Clone(log)
		flipped[at] ^= 1 << (at % 8)
		how := fmt.Sprint("flipping byte ", at, " of")
		if at < ends[1] {
			mustNotice(t, how, replacing(files, name, flipped), name)
		} else {
			ok(t, recovers(faultdir.From(replacing(files, name, flipped)), models[1:2]))
		}
		if whole, _ := slices.BinarySearch(ends, at+1); whole == 0 {
			mustNotice(t, "cutting the first record of", replacing(files, name, log[:at]), name)
		} else {
			ok(t, recovers(faultdir.From(replacing(files, name, log[:at])), models[whole-1:whole]))
		}
	}
	twin, _, _ := threeRecords(t)
	for how, data := range map[string][]byte{
		"zeroing":                    make([]byte, len(log)),
		"putting another index's in": twin.fault.Contents()[twin.logOf()],
		"zeroing a record of":        slices.Concat(log[:ends[0]], make([]byte, ends[1]-ends[0]), log[ends[1]:]),
	} {
		mustNotice(t, how, replacing(files, name, data), name)
	}
	delete(files, name)
	mustNotice(t, "removing", files, name)
}

func TestSalvageKeepsALogUpToItsDamage(t *testing.T) {
	r, ends, models := threeRecords(t)
	files, name := r.fault.Contents(), r.logOf()
	salvage := func(want model, losses int) {
		t.Helper()
		to := faultdir.New()
		rows, lost, err := writer.Salvage(bg, faultdir.From(files), to)
		if err != nil || rows != len(want.facts) || len(lost) != losses || losses > 0 && lost[0].File != name {
			t.Fatalf("kept %d rows and lost %v: %v", rows, lost, err)
		}
		ok(t, want.storedDiffers(to))
	}
	salvage(r.model, 0)
	files[name][ends[1]-20] ^= 1
	salvage(model{facts: models[0].facts}, 1)
}

func TestALogThatIsCutWhileOpenIsNoticedAndReplaced(t *testing.T) {
	r := realRig(t, t.TempDir())
	smallCommits(3)(r)
	name := r.logOf()
	info, err := os.Stat(r.dir.Path(name))
	ok(t, err)
	ok(t, os.Truncate(r.dir.Path(name), info.Size()-1))
	if err := r.Check(bg); !names(err, name) || !errors.Is(err, ErrCorrupt) {
		t.Errorf("Check gave %v", err)
	}
	r.drop(0, 1)
	if err := r.Commit(bg); !names(err, name) {
		t.Errorf("Commit gave %v", err)
	}
	r.commit()
	r.mustHold(r.dir)
}

func TestAManifestWithALogSaysThatReadersMustKnowOfIt(t *testing.T) {
	r, _, _ := threeRecords(t)
	needsLog := func() bool {
		for name, data := range r.fault.Contents() {
			if filepath.Ext(name) == segment.ManifestFile && bytes.Contains(data, []byte(`"read":["log"`)) {
				return true
			}
		}
		return false
	}
	open := needsLog()
	ok(t, r.Close())
	if !open || needsLog() || r.logOf() != "" {
		t.Errorf("the feature is needed: %v while open, and %v after Close", open, needsLog())
	}
}

func TestFollowersAndBackupsSeeEachRecord(t *testing.T) {
	r, backup := newRig(t), faultdir.New()
	r.fill(0, 2100, 0)
	r.commit()
	follower, err := openIn(r.fault, Options{ReadOnly: true})
	ok(t, err)
	for i := range 40 {
		r.apply(func(e *edit) { e.drop(3*i, 3*i+2); e.fill(2099+i, 2101+i, i) })
		r.commit()
		ok(t, follower.Refresh(bg))
		q := Query{Column: "b", Vector: factOf(2100 + 2*i).vector("b"), K: 20, Exact: true}
		want, err := r.Search(bg, q)
		ok(t, err)
		got, err := follower.Search(bg, q)
		if s := follower.Stats(); err != nil || !reflect.DeepEqual(got, want) ||
			s.Generation != r.Stats().Generation || len(s.Segments) > 6 {
			t.Fatalf("the follower has %+v, and finds %v, not %v (%v)", s, got, want, err)
		}
	}
	if r.logOf() == "" {
		t.Error("nothing was logged")
	}
	ok(t, errors.Join(r.differs(follower), follower.Check(bg), backUp(follower, backup), follower.Close()))
	r.mustHold(backup)
}

// A record is made from the buffer or from a segment, and either way gives back the very same values.
func TestEveryKindOfValueSurvivesAReplay(t *testing.T) {
	unraced(t)
	wide := func(i int) []float32 { return slices.Repeat(factOf(i).vector("b"), 50) } // so that it has a prefix
	for _, precision := range []Precision{Int8, Int6, Float16} {
		dir, backup := faultdir.New(), faultdir.New()
		ix, err := openIn(dir, Options{Columns: map[string]Column{
			"":  {Dim: len(wide(0)), Precision: precision, NoCentre: true},
			"s": {Kind: SparseColumn}, "m": {Kind: MultivectorColumn, Dim: 8}, "t": {Kind: TextColumn},
		}})
		ok(t, err)
		follower, err := openIn(dir, Options{ReadOnly: true})
		ok(t, err)
		for i := range 8 {
			d := factOf(i).withKinds(Doc{ID: idOf(i % 6), Vector: wide(i), Fields: map[string]any{}})
			if ok(t, ix.Upsert(bg, d)); i%2 == 1 {
				ok(t, ix.Refresh(bg))
			}
			ok(t, errors.Join(ix.Commit(bg), follower.Refresh(bg)))
		}
		crashed := dir.Crash()
		if m, err := segment.LatestManifest(crashed, ""); err != nil || len(m.Entries) > 0 {
			t.Fatalf("not all was logged: %+v, %v", m, err)
		}
		ok(t, backUp(follower, backup))
		restored, restoring := openIn(backup, Options{})
		recovered, recovering := openIn(crashed, Options{})
		ok(t, errors.Join(restoring, recovering))
		queries := []Query{
			{Vector: wide(3), K: 10, Probes: 1 << 20}, {Text: "y x1", K: 10},
			{Sparse: factOf(3).sparse(), K: 10}, {Multivector: factOf(3).multivector(), K: 10},
		}
		answers := func(ix *Index) (all []any) {
			for _, q := range queries {
				hits, err := ix.Search(bg, q)
				if all = append(all, hits); err != nil || len(hits) == 0 {
					t.Fatal(hits, err)
				}
			}
			for d, err := range ix.Scroll(bg, Scroll{WithFields: true, WithVectors: true}) {
				ok(t, err)
				all = append(all, d)
			}
			return all
		}
		want := answers(ix)
		for name, other := range map[string]*Index{"follower": follower, "backup": restored, "recovery": recovered} {
			if !reflect.DeepEqual(answers(other), want) {
				t.Errorf("with %v, the %s answers otherwise", precision, name)
			}
			ok(t, errors.Join(other.Check(bg), other.Close()))
		}
		ok(t, ix.Close())
	}
}

func TestALogKeepsToItsLimits(t *testing.T) {
	unraced(t)
	r, logs := newRig(t), map[string]bool{}
	const batch = commitlog.MaxIDs / 4
	for i := range 6 {
		r.apply(func(e *edit) { e.pad(i*batch, (i+1)*batch) })
		r.commit()
		logs[r.logOf()] = true
	}
	for i := range 6 {
		r.checkpoint = string(bytes.Repeat([]byte{byte(i)}, commitlog.MaxBytes/5))
		r.apply(func(e *edit) { e.SetCheckpoint([]byte(r.checkpoint)) })
		r.commit()
		logs[r.logOf()] = true
	}
	if delete(logs, ""); len(logs) != 3 {
		t.Errorf("there were %d logs", len(logs))
	}
}

func TestAnIdleLogGivesWayInASharedBudget(t *testing.T) {
	shared := &Resources{MemoryBudget: 4 << 20}
	tune := func(o *Options) { o.Resources = shared }
	idle := newRig(t, tune)
	idle.fill(0, 400, 0)
	idle.commit()
	before := idle.logOf()
	for range 4 {
		busy := newRig(t, tune)
		busy.fill(0, 200, 0)
		busy.commit()
	}
	idle.rest()
	if before == "" || idle.logOf() != "" {
		t.Errorf("its log was %q, and is %q", before, idle.logOf())
	}
}

func TestADirThatCannotAppendGetsNoLog(t *testing.T) {
	logged, _, _ := threeRecords(t)
	r := &rig{t: t, model: logged.clone(), fault: logged.fault.Kill()}
	r.attach(struct{ iopath.Dir }{r.fault})
	r.mustHold(r.fault.Crash())
	r.drop(5, 6)
	r.commit()
	if r.mustHold(r.fault.Crash()); r.logOf() != "" {
		t.Error("it has a log")
	}
}

// The record is written while its rows are built, so the build can fail when it is already on the disk.
func TestACommitThatIsCancelledAfterItsRecordIsInDoubt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the record comes first
	r, _, _ := threeRecords(t)
	committed := r.clone()
	for tries, err := 0, error(nil); err == nil; tries++ {
		committed = r.clone()
		if tries == 100 {
			t.Fatal("no build was cancelled")
		}
		ctx, cancel := context.WithCancel(bg)
		r.fault.SetHook(func(faultdir.Call) error { cancel(); return nil })
		r.fill(0, 3, tries)
		err = r.Commit(ctx)
		cancel()
	}
	ok(t, r.Rollback(bg))
	r.model = committed
	r.mustHold(r.fault.Crash())
}
