package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/segment"
)

const frozen = "../../testdata/frozen"

// rounding allows for processors that fuse a multiplication with an addition.
const rounding = 1e-5

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sameHits(got, want []hit) bool {
	return len(want) == hitsWanted && slices.EqualFunc(got, want, func(a, b hit) bool {
		return a.ID == b.ID && near(float64(a.Score), float64(b.Score), rounding)
	})
}

// eachFrozen runs a test on a copy of each directory that matches in any version, with its answers.
func eachFrozen[Answers any](t *testing.T, pattern string, test func(t *testing.T, dir string, want Answers)) {
	files, err := filepath.Glob(filepath.Join(frozen, "v*", pattern+".json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("nothing is frozen as %s: %v", pattern, err)
	}
	for _, file := range files {
		source := strings.TrimSuffix(file, ".json")
		t.Run(source[len(frozen)+1:], func(t *testing.T) {
			text, err := os.ReadFile(file)
			ok(t, err)
			var want Answers
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			ok(t, decoder.Decode(&want))
			dir := t.TempDir()
			ok(t, os.CopyFS(dir, os.DirFS(source)))
			test(t, dir, want)
		})
	}
}

// contents returns the files of a directory, by name.
func contents(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	ok(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		ok(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func TestTheCurrentFormatIsFrozen(t *testing.T) {
	for _, k := range kinds() {
		if _, err := os.Stat(filepath.Join(versionFolder(frozen), "indexes", k.name+".json")); err != nil {
			t.Error(err)
		}
	}
}

func TestAVersionIsFrozenOnlyOnce(t *testing.T) {
	root := t.TempDir()
	ok(t, os.Mkdir(versionFolder(root), 0o700))
	if err := freeze(root); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
	if written, err := os.ReadDir(versionFolder(root)); err != nil || len(written) > 0 {
		t.Errorf("wrote %v: %v", written, err)
	}
}

func TestFrozenIndexes(t *testing.T) {
	eachFrozen(t, "indexes/*", func(t *testing.T, dir string, want answers) {
		ctx := t.Context()
		open := func(o segivf.Options) *segivf.Index {
			ix, err := segivf.Open(dir, o)
			ok(t, err)
			t.Cleanup(func() { _ = ix.Close() })
			return ix
		}
		before := contents(t, dir)
		ix := open(segivf.Options{ReadOnly: true})
		if got := ix.Columns(); !reflect.DeepEqual(got, want.Columns) {
			t.Errorf("the columns are %v, want %v", got, want.Columns)
		}
		if s := ix.Stats(); s.Rows != want.Rows || s.Deleted == 0 || len(s.Segments) < 2 {
			t.Errorf("%d rows and %d deletes in %d segments, want %d rows and some of the others",
				s.Rows, s.Deleted, len(s.Segments), want.Rows)
		}
		if _, err := ix.Get(ctx, rowID(1)); !errors.Is(err, segivf.ErrNotFound) {
			t.Errorf("getting a deleted row: %v", err)
		}
		want.check(t, ix, segivf.Filter{}, rounding)
		want.checkNarrowSearches(t, ix)
		ok(t, ix.Close())
		if !maps.Equal(contents(t, dir), before) {
			t.Error("opening it read-only changed it")
		}

		// Enough rows give a centre to a column without one, which then rounds its vectors to Int8.
		added, tolerance := 30, rounding
		for _, c := range want.Columns {
			if c.Centre == nil {
				added, tolerance = 2100, 0.02
			}
		}
		ix = open(segivf.Options{})
		random, k := rand.New(rand.NewPCG(8, 8)), kind{columns: want.Columns}
		var b segivf.Batch
		for row := range added {
			d := k.doc(random, 100_000+row)
			d.Fields["new"] = true
			b.Upsert(d)
		}
		ok(t, ix.Write(ctx, &b))
		ok(t, ix.Commit(ctx))
		old := segivf.Not(segivf.Exists("new"))
		want.check(t, ix, old, tolerance)

		ok(t, ix.Compact(ctx, 1))
		ok(t, ix.Close())
		for name, data := range contents(t, dir) {
			if segment.Owned(name) && data[8] != segment.Version {
				t.Errorf("after the merge, %s has format version %d", name, data[8])
			}
		}
		ix = open(segivf.Options{})
		if s := ix.Stats(); s.Rows != want.Rows+added || s.Deleted != 0 || len(s.Segments) != 1 {
			t.Errorf("after the merge, %d rows and %d deletes in %d segments", s.Rows, s.Deleted, len(s.Segments))
		}
		want.check(t, ix, old, tolerance)
		ok(t, ix.Delete(ctx, want.Searches[0].Hits[0].ID))
		ok(t, ix.Commit(ctx))
		hits, err := ix.Search(ctx, want.Searches[0].query(old))
		if err != nil || hits[0].ID == want.Searches[0].Hits[0].ID {
			t.Errorf("after deleting the best hit: %v, %v", hits, err)
		}
	})
}

// check compares the answers with those of the documents that match only.
func (want answers) check(t *testing.T, ix *segivf.Index, only segivf.Filter, tolerance float64) {
	t.Helper()
	ctx := t.Context()
	same := func(a, b float32) bool { return near(float64(a), float64(b), tolerance) }
	ok(t, ix.Check(ctx))
	if got := ix.Checkpoint(); !bytes.Equal(got, want.Checkpoint) {
		t.Errorf("the checkpoint is %q, want %q", got, want.Checkpoint)
	}
	if got, err := digest(ctx, ix, only); err != nil || got != want.Digest {
		t.Errorf("the ids or the fields have changed: %v", err)
	}
	for text, count := range want.Counts {
		f, _ := segivf.ParseFilter(text)
		if got, err := ix.Count(ctx, segivf.And(only, f)); err != nil || got != count {
			t.Errorf("%s matches %d, want %d: %v", text, got, count, err)
		}
	}
	for _, d := range want.Docs {
		got, err := ix.Get(ctx, d.ID)
		ok(t, err)
		vectors := vectorsOf(got)
		equal := maps.EqualFunc(vectors, d.Vectors, func(a, b []float32) bool { return slices.EqualFunc(a, b, same) })
		if v := vectors[""]; tolerance > rounding { // rounding to Int8 may also scale it to unit length
			equal = near(score(segivf.Cosine, v, d.Vectors[""]), 1, 1e-3)
		}
		if !equal || describe(got.Fields) != d.Fields {
			t.Errorf("got %v, want %v", got, d)
		}
	}
	found, total := 0, 0
	for _, s := range want.Searches {
		q := s.query(only)
		hits, err := ix.Search(ctx, q)
		ok(t, err)
		found, total = found+s.found(hits), total+len(s.Hits)
		q.Exact = true
		hits, err = ix.Search(ctx, q)
		ok(t, err)
		if !slices.EqualFunc(hits, s.Hits, func(a segivf.Hit, b hit) bool {
			return same(a.Score, b.Score) && (a.ID == b.ID || tolerance > rounding)
		}) {
			t.Errorf("column %q where %q: got %v, want %v", s.Column, s.Where, hits, s.Hits)
		}
	}
	// Once rows have been added the cells are others, and a default search has only its target to meet.
	if found*100 < total*95 || found < total && only.IsZero() {
		t.Errorf("default searches found %d of %d", found, total)
	}
}

// A default search can make up for misread cells or codes with more work. A narrow one can't.
func (want answers) checkNarrowSearches(t *testing.T, ix *segivf.Index) {
	// An older release chose other cells near the limit, so there one search may lose a hit that another gains.
	current := strings.Contains(t.Name(), fmt.Sprintf("/v%d/", segment.Version))
	gained := map[string]int{}
	for i, s := range want.Searches {
		q := narrow(s.query(segivf.Filter{}))
		q.Explain = new(segivf.Explanation)
		hits, err := ix.Search(t.Context(), q)
		ok(t, err)
		gain := s.found(hits) - s.Narrow
		gained[s.Column] += gain
		if gain < -1 || gain < 0 && current {
			t.Errorf("narrow search %d found %d hits, and %d when it was frozen", i, s.found(hits), s.Narrow)
		}
		// A smaller index is scored exactly, and so shows only that its records are read.
		if large := want.Rows > 1000 || len(s.Vector) > 1000; large && s.Where == "" && q.Explain.Rows == 0 {
			t.Errorf("narrow search %d scanned no codes: %v", i, q.Explain)
		}
	}
	for column, gain := range gained {
		if gain < 0 {
			t.Errorf("narrow searches of column %q found %d hits fewer than when it was frozen", column, -gain)
		}
	}
}

func TestFrozenServers(t *testing.T) {
	homes := map[string]home{
		"server": directory, "any-index": directory, "service": directory, "service-bucket": bucket,
	}
	for name, at := range homes {
		eachFrozen(t, name, func(t *testing.T, dir string, want []exchange) {
			// Each request gets a server of its own, so that every write must survive a restart.
			for _, e := range want {
				got, err := converse(at(dir), []string{e.Request})
				ok(t, err)
				if !includes(got[0].Result, e.Result) {
					t.Errorf("%s:\n got %v\nwant %v", e.Request, got[0].Result, e.Result)
				}
			}
		})
	}
}

// includes compares JSON values. An object may have gained keys, unless it is the user's own.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, isObject := got.(map[string]any)
		for key, value := range want {
			own, present := got[key]
			switch {
			case !present, key == "payload" && !reflect.DeepEqual(own, value), key == "vector" && !includes(value, own):
				return false
			case key != "operation_id" && key != "segments_count" && !includes(own, value): // these depend on merges
				return false
			}
		}
		return isObject
	case []any:
		got, isArray := got.([]any)
		return isArray && slices.EqualFunc(got, want, includes)
	case json.Number:
		if got, isNumber := got.(json.Number); isNumber && strings.Contains(fmt.Sprint(want), ".") {
			a, errA := got.Float64()
			b, errB := want.Float64()
			return errA == nil && errB == nil && near(a, b, rounding)
		}
	}
	return got == want
}
