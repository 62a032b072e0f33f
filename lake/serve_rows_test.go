package lake

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go"

	"github.com/segivf/segivf/lake/internal/points"
	"github.com/segivf/segivf/lake/internal/table"
)

const withVector = `{"filter":{"must":{"has_vector":""}}}`

func TestAFileWithoutVectorsIsServedWhateverTheIndex(t *testing.T) {
	for _, kind := range []Kind{KindShards, KindGraph, KindFiles} {
		f, tb := newFake(t, 40)
		f.commit(f.file(30), f.fileOf(fakeRow{ID: 1000}))
		f.index(tb, IndexOptions{Column: "v", Kind: kind})
		c := serve(t, tb, SearchOptions{}, points.Options{})
		c.expect("POST C/points/count", "{}", `{"count":31}`)
		c.expect("POST C/points/count", withVector, `{"count":30}`)
	}
}

// aliased is a fake in whose schema some names stand for others of its columns.
type aliased struct {
	*fake
	aliases map[string]string
}

func (a aliased) Schema(ctx context.Context, snapshot string) (table.Schema, error) {
	schema, err := a.fake.Schema(ctx, snapshot)
	aliases := maps.Clone(a.aliases)
	find := func(ctx context.Context, name string) (table.Column, error) {
		c, err := schema.Column(ctx, name)
		if stored, ok := aliases[name]; ok {
			if err != nil {
				c, err = schema.Column(ctx, stored)
			}
			c.Name, c.Paths = name, [][]string{{stored}}
		}
		return c, err
	}
	return table.Schema{Names: slices.Concat(schema.Names, slices.Sorted(maps.Keys(aliases))), Column: find}, err
}

func TestAStructsMembersAreServedInAnObject(t *testing.T) {
	f, tb := newFake(t, 41)
	tb.format = aliased{f, map[string]string{"m": "id", "m.n": "group", "m.words": "body"}}
	f.commit(f.file(10))
	c := serve(t, tb, SearchOptions{}, points.Options{Columns: []string{"m.n"}, Text: []string{"m.words"}})
	c.expect("POST C/points/scroll", `{"filter":{"must":{"key":"m.n","match":{"value":5}}}}`,
		`{"points":[{"id":5,"payload":{"m":{"n":5,"words":"`+*bodyOf(5)+`"}}}],"next_page_offset":null}`)
	const query = `{"query":{"text":"ERR_5","model":"qdrant/bm25"},"using":"m.words","limit":1}`
	hits := c.result("POST C/points/query", query).(map[string]any)["points"].([]any)
	if len(hits) != 1 || hits[0].(map[string]any)["id"] != 5.0 {
		t.Error(hits)
	}
}

func TestAnotherColumnMayTakeTheNameOfTheVectors(t *testing.T) {
	f, tb := newFake(t, 42)
	aliases := map[string]string{}
	tb.format = aliased{f, aliases}
	f.commit(f.file(10))
	c := serve(t, tb, SearchOptions{}, points.Options{})
	c.expect("POST C/points/count", withVector, `{"count":10}`)
	aliases["v"] = "one that no file has yet"
	c.expect("POST C/points/count?consistency=all", withVector, `{"count":0}`)
}

func TestADeletedBadVectorDoesNotHideItsNeighbours(t *testing.T) {
	type row struct {
		ID     int64      `parquet:"id"`
		Vector []*float32 `parquet:"v,list"`
	}
	f, tb := newFake(t, 43)
	one := new(float32(1))
	file := table.File{Path: filepath.Join(f.folder, "bad.parquet"), Deletes: deletes{roaring.BitmapOf(1)}}
	must(t, parquet.WriteFile(file.Path, []row{{1, []*float32{one, one}}, {2, []*float32{one, nil}}}))
	info, err := os.Stat(file.Path)
	must(t, err)
	file.Size = info.Size()
	f.commit(file)
	c := serve(t, tb, SearchOptions{Metric: Dot}, points.Options{Columns: []string{}})
	c.expect("POST C/points", `{"ids":[1,2],"with_vector":true}`, `[{"id":1,"payload":{},"vector":[1,1]}]`)
}

func TestAServerMakesAMissingShardAgain(t *testing.T) {
	f, tb := newFake(t, 44)
	tb.cache.Limit = -1
	f.commit(f.file(300))
	f.index(tb, IndexOptions{Column: "v"})
	shards, err := filepath.Glob(filepath.Join(tb.folder, "*", "shard-*"))
	must(t, err)
	must(t, os.Remove(shards[0]))
	outcomes := make(chan Outcome, 1)
	serve(t, tb, SearchOptions{}, points.Options{IndexEvery: time.Hour,
		Index: func(ctx context.Context, metric Metric) error {
			r, err := tb.Index(ctx, IndexOptions{Column: "v", Metric: metric})
			outcomes <- r.Outcome
			return err
		}})
	select {
	case outcome := <-outcomes:
		if outcome != Refreshed {
			t.Error(outcome)
		}
	case <-time.After(time.Minute):
		t.Error("the index was left as it was")
	}
}
