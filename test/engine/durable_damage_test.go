package engine_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
	"github.com/segivf/segivf/writer"
)

// everyKindOfFile leaves a large segment with a file of deletes, a file that two segments share,
// and a manifest with deletes of its own.
func everyKindOfFile(r *rig) {
	r.apply(func(e *edit) { e.pad(100, 16700); e.fill(50, 60, 0); e.SetCheckpoint([]byte("7")) })
	r.checkpoint = "7"
	r.commit()
	r.drop(100, 4200)
	r.fill(0, 10, 0)
	r.refresh()
	r.rest()
	r.fill(9, 20, 100)
	r.commit()
	r.rest()
}

// exercise reads an index in every way, and returns the errors.
func exercise(ix *Index) (all error) {
	ix.Stats()
	for name, c := range ix.Columns() {
		vector := slices.Repeat([]float32{1}, c.Dim)
		for _, q := range []Query{
			{}, {Exact: true}, {Probes: 1000}, {Filter: Gte("n", 5)}, {Filter: Not(Eq("n", 5))},
			{Filter: Eq("n", 1), Probes: 1}, {Filter: And(Eq("n", 2), Exists("n")), Probes: 1}, {Filter: Eq("n", 3)},
		} {
			q.Column, q.K, q.WithFields = name, 10, true
			switch c.Kind {
			case DenseColumn:
				q.Vector = vector
			case TextColumn:
				q.Text, q.Match, q.WithHighlights = "x1 x1 y", Match(q.Probes/500), true // any word, or a phrase
				q.Filter = And(q.Filter, Not(HasPhrase("t", "x2 x2")))
			case SparseColumn:
				q.Sparse, q.WithVectors = factOf(2).sparse(), true
			case MultivectorColumn:
				q.Multivector, q.Probes = [][]float32{vector, vector}, q.Probes/500
			}
			_, err := ix.Search(bg, q)
			all = errors.Join(all, err)
		}
	}
	rows := 0
	for _, err := range ix.Scroll(bg, Scroll{From: idOf(1), Filter: Exists("n"), WithFields: true, WithVectors: true}) {
		all, rows = errors.Join(all, err), rows+1
		if rows == 50 {
			break
		}
	}
	_, err := ix.Get(bg, idOf(55))
	return errors.Join(all, err)
}

func names(err error, file string) bool { return err != nil && strings.Contains(err.Error(), file) }

// mustNotice checks that Open or Check blames a file, and that nothing launders or removes the damage.
func mustNotice(t *testing.T, how string, files map[string][]byte, file string) {
	t.Helper()
	dir := faultdir.From(files)
	ix, err := openIn(dir, Options{})
	if err == nil {
		_ = exercise(ix)
		if err := ix.Compact(bg, 1); !names(err, file) {
			t.Fatalf("%s %s: Compact gave %v", how, file, err)
		}
		if err := backUp(ix, faultdir.New()); !names(err, file) {
			t.Fatalf("%s %s: Backup gave %v", how, file, err)
		}
		err = ix.Check(bg)
		ok(t, ix.Close())
	}
	if !names(err, file) || !errors.Is(err, ErrCorrupt) {
		t.Fatalf("%s %s: %v", how, file, err)
	}
	if !maps.EqualFunc(files, dir.Contents(), bytes.Equal) {
		t.Fatalf("%s %s: the files changed", how, file)
	}
	ok(t, dir.Leaks())
}

func TestDamageEachFile(t *testing.T) {
	unraced(t)
	var twins [2]map[string][]byte
	for i := range twins {
		r := newRig(t)
		everyKindOfFile(r)
		ok(t, r.Close())
		twins[i] = r.fault.Contents()
	}
	files := twins[0]
	manifest, err := segment.LatestManifest(faultdir.From(files), "")
	ok(t, err)
	if len(files) != 4 || len(manifest.Entries) != 3 {
		t.Fatalf("the index has %d files and %d segments", len(files), len(manifest.Entries))
	}
	with := func(name string, data []byte) map[string][]byte {
		changed := maps.Clone(files)
		changed[name] = data
		return changed
	}
	for name, data := range files {
		used := func(at int) bool { // the gaps between a file's segments mean nothing
			return filepath.Ext(name) != segment.SegmentFile ||
				slices.ContainsFunc(manifest.Entries, func(e segment.Entry) bool {
					return e.File == name && int64(at) >= e.Offset && int64(at) < e.Offset+e.Size
				})
		}
		for at := range data {
			edge := at < 40 || at >= len(data)-24
			if step := len(data)/24 | 1; used(at) && (at%step == 0 || edge && at%2 == 0) {
				flipped := bytes.Clone(data)
				flipped[at] ^= 1 << (at % 8)
				mustNotice(t, fmt.Sprint("flipping byte ", at, " of"), with(name, flipped), name)
			}
		}
		for _, size := range []int{0, 1, 64, 88, len(data) / 2, len(data) - 24, len(data) - 1} {
			mustNotice(t, fmt.Sprint("leaving ", size, " bytes of"), with(name, data[:size]), name)
		}
		mustNotice(t, "zeroing", with(name, make([]byte, len(data))), name)
		for _, twin := range twins {
			for other, replacement := range twin {
				if other != name {
					mustNotice(t, "putting "+other+" in place of", with(name, replacement), name)
				}
			}
		}
		rest := maps.Clone(files)
		if delete(rest, name); name == manifest.Name {
			name = segment.ManifestFile
		}
		mustNotice(t, "removing", rest, name)
	}

	both := maps.Clone(files)
	maps.Copy(both, twins[1])
	mustNotice(t, "copying another index over", both, "another index")
}

// Damage that no checksum has yet seen may give wrong answers, but never a crash.
func TestDamageToEveryKindOfColumn(t *testing.T) {
	unraced(t)
	r := newRig(t)
	r.addKinds()
	r.apply(func(e *edit) {
		for i := range 600 { // enough vectors for cells
			e.put(idOf(i), fact{a: 1 + i, n: 1 + i})
		}
	})
	r.refresh()
	r.drop(0, 5)
	ok(t, r.Close())
	files := r.fault.Contents()
	for name, data := range files {
		if filepath.Ext(name) != segment.SegmentFile {
			continue
		}
		_, text := unsealed(data)
		var meta struct {
			Columns []struct {
				Kind     string
				Sections map[string]struct{ At [2]int }
			}
		}
		ok(t, json.Unmarshal(text, &meta))
		for _, c := range meta.Columns[1:] { // the first is dense
			for kind, s := range c.Sections {
				for _, at := range []int{3, s.At[1] / 3, s.At[1] / 2, s.At[1] - 1} {
					changed := maps.Clone(files)
					changed[name] = bytes.Clone(data)
					changed[name][s.At[0]+at] ^= 0xc1
					how := fmt.Sprintf("changing byte %d of the %s column's %s in", at, c.Kind, kind)
					mustNotice(t, how, changed, name)
				}
			}
		}
		if len(meta.Columns) != 4 {
			t.Errorf("the segment has %d columns", len(meta.Columns))
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	r := newRig(t)
	r.fill(0, 3, 0)
	ok(t, r.Close())
	for name := range r.fault.Contents() {
		files := r.fault.Contents()
		binary.LittleEndian.PutUint32(files[name][8:], 77)
		mustNotice(t, "changing the version of", files, name)
		files[name] = resealed(unsealed(files[name]))
		_, err := openIn(faultdir.From(files), Options{})
		if !names(err, name) || !names(err, "version 77") || errors.Is(err, ErrCorrupt) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnUnknownWriterFeatureAllowsOnlyReading(t *testing.T) {
	r := newRig(t)
	r.fill(0, 60, 0)
	r.commit()
	r.rest()
	files := r.fault.Contents()
	for name, data := range files {
		if filepath.Ext(name) == segment.ManifestFile {
			body, meta := unsealed(data)
			files[name] = resealed(body, bytes.Replace(meta, []byte(`"write":null`), []byte(`"write":["future"]`), 1))
		}
	}
	files["0123456789abcdef.seg"] = []byte("a file that only the feature knows")
	dir, copied := faultdir.From(files), faultdir.New()
	ix, err := openIn(dir, Options{ReadOnly: true})
	ok(t, err)
	ok(t, errors.Join(exercise(ix), ix.Check(bg)))
	_, writing := openIn(dir, Options{})
	_, _, salvaging := writer.Salvage(bg, dir, copied)
	for i, err := range []error{writing, salvaging, backUp(ix, copied), backUp(r.Index, dir)} {
		if !names(err, `"future"`) || !names(err, "read-only") || errors.Is(err, ErrCorrupt) {
			t.Errorf("change %d gave %v", i, err)
		}
	}
	ok(t, errors.Join(ix.Close(), dir.Leaks()))
	if !maps.EqualFunc(files, dir.Contents(), bytes.Equal) || len(copied.Contents()) > 0 {
		t.Error("some files changed")
	}
}

func TestDamageWhileOpen(t *testing.T) {
	unraced(t)
	needUnix(t)
	r := newRig(t)
	everyKindOfFile(r)
	ok(t, r.Close())
	files := r.fault.Contents()
	for how, damage := range map[string]func(path string) error{
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, 100) },
		"removed": os.Remove,
		"replaced": func(path string) error {
			return errors.Join(os.Remove(path), os.WriteFile(path, []byte("other"), 0o666))
		},
		"overwritten": func(path string) error {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = f.WriteAt(bytes.Repeat([]byte{0x5a}, 64), 64)
			return errors.Join(err, f.Close())
		},
	} {
		for name := range files {
			for _, reads := range []ReadPath{ReadMapped, ReadRing} {
				path := t.TempDir()
				for name, data := range files {
					ok(t, os.WriteFile(filepath.Join(path, name), data, 0o666))
				}
				ix, err := Open(path, Options{Reads: reads})
				ok(t, err)
				ok(t, damage(filepath.Join(path, name)))
				blamed := name
				if how == "removed" && filepath.Ext(name) == segment.ManifestFile {
					blamed = segment.ManifestFile
				}
				if err := ix.Check(bg); !names(err, blamed) || !errors.Is(err, ErrCorrupt) {
					t.Errorf("%s was %s, and Check gave %v", name, how, err)
				}
				if how == "emptied" && filepath.Ext(name) != segment.ManifestFile {
					var b Batch
					b.DeleteWhere(Exists("n"))
					for i, err := range []error{
						exercise(ix), ix.Write(bg, &b), ix.Compact(bg, 1), ix.Backup(bg, t.TempDir()),
						errors.Join(ix.Delete(bg, idOf(1), idOf(55)), ix.Commit(bg)),
					} {
						if !names(err, name) || !errors.Is(err, ErrCorrupt) {
							t.Errorf("%s was emptied, and call %d gave %v", name, i, err)
						}
					}
				}
				_, _ = exercise(ix), ix.Close() // they may fail, but not crash
			}
		}
	}
}

func TestMergesGoOnBesideADamagedSegment(t *testing.T) {
	r := newRig(t)
	r.fill(0, 10, 0)
	ok(t, r.Close())
	files, name := r.fault.Contents(), ""
	for file, data := range files {
		if filepath.Ext(file) == segment.SegmentFile {
			name, data[len(data)/3] = file, data[len(data)/3]^1
		}
	}
	failures := make(chan error, 100)
	damaged := &rig{t: t}
	damaged.attach(faultdir.From(files), func(o *Options) { o.Events.Failed = func(e Event) { failures <- e.Err } })
	for i := range 30 {
		damaged.fill(100+i, 101+i, 0)
		damaged.commit()
		damaged.rest()
	}
	if n := len(damaged.Stats().Segments); n > 7 || len(failures) != 1 ||
		!names(<-failures, name) || !names(damaged.Check(bg), name) {
		t.Errorf("%d segments and %d further failures; Check gives %v", n, len(failures), damaged.Check(bg))
	}
}

func TestSalvage(t *testing.T) {
	unraced(t)
	from := t.TempDir()
	r := realRig(t, from)
	everyKindOfFile(r)
	largest := r.Stats().Segments[0]
	ok(t, r.Close())
	salvage := func(want model, lost int) {
		t.Helper()
		to := filepath.Join(t.TempDir(), "new")
		report, err := Salvage(bg, from, to)
		if err != nil || report.Rows != len(want.facts) || len(report.Lost) != lost {
			t.Fatalf("%+v, %v", report, err)
		}
		if lost > 0 && (report.Lost[0].Rows != largest.Rows || !names(report.Lost[0].Err, largest.File)) {
			t.Errorf("lost %+v", report.Lost)
		}
		if _, err := Salvage(bg, from, to); !errors.Is(err, ErrInvalid) {
			t.Errorf("salvaging over an index gave %v", err)
		}
		saved := realRig(t, to)
		saved.model = want.clone()
		saved.fill(30, 33, 0)
		saved.commit()
		saved.verify()
	}
	salvage(r.model, 0)
	ok(t, os.Truncate(filepath.Join(from, largest.File), 5000))
	rest := model{facts: map[string]fact{}}
	for i := range 20 {
		rest.facts[idOf(i)] = r.facts[idOf(i)]
	}
	salvage(rest, 1)
}

func TestBackupMendsItsOwnDamage(t *testing.T) {
	unraced(t)
	r, backup := newRig(t), faultdir.New()
	everyKindOfFile(r)
	ok(t, backUp(r, backup))
	for name := range backup.Contents() {
		if files := backup.Contents(); filepath.Ext(name) != segment.ManifestFile {
			files[name] = files[name][:100]
			dir := faultdir.From(files)
			ok(t, backUp(r, dir))
			r.mustHold(dir)
			ok(t, litter(dir))
		}
	}
}

func TestAFlippedIndexIDInABackupIsDamageAndNoOtherIndex(t *testing.T) {
	unraced(t)
	r, backup := newRig(t), faultdir.New()
	everyKindOfFile(r)
	ok(t, backUp(r, backup))
	for name := range backup.Contents() {
		files := backup.Contents()
		files[name][16] ^= 4
		dir := faultdir.From(files)
		err := backUp(r, dir)
		if filepath.Ext(name) != segment.ManifestFile {
			ok(t, err)
			r.mustHold(dir)
		} else if !errors.Is(err, ErrCorrupt) || !names(err, name) {
			t.Errorf("got %v", err)
		}
	}
}
