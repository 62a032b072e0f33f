package lake

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/segivf/segivf/segment"
)

type hudiRow struct {
	ID     int64     `parquet:"id"`
	Lang   string    `parquet:"lang"`
	Vector []float32 `parquet:"v,list"`
}

// insertHudi commits rows as a new file group of a version 6 table. interop/hudi has tables that Hudi wrote.
func insertHudi(t *testing.T, root, partition, instant string, rows []hudiRow) {
	const properties = `hoodie.table.version=6
		hoodie.populate.meta.fields=false
		hoodie.table.recordkey.fields=id
		hoodie.table.partition.fields=lang
		hoodie.table.keygenerator.type=SIMPLE`
	const schema = `{"type": "record", "name": "row", "fields": [{"name": "id", "type": "long"},
		{"name": "lang", "type": "string"}, {"name": "v", "type": {"type": "array", "items": "float"}}]}`
	name := fmt.Sprintf("%s/group%s_0-1-2_%s.parquet", partition, instant, instant)
	commit, err := json.Marshal(map[string]any{
		"partitionToWriteStats": map[string]any{partition: []any{map[string]string{"path": name}}},
		"extraMetadata":         map[string]string{"schema": schema},
	})
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(root, ".hoodie"), 0o700))
	must(t, os.WriteFile(filepath.Join(root, ".hoodie", "hoodie.properties"), []byte(properties), 0o600))
	must(t, os.MkdirAll(filepath.Join(root, partition), 0o700))
	must(t, parquet.WriteFile(filepath.Join(root, name), rows))
	must(t, os.WriteFile(filepath.Join(root, ".hoodie", instant+".commit"), commit, 0o600))
}

// newestCells returns the cells of the shard that holds the last file of a column's index.
func newestCells(t *testing.T, tb *Table) (segment.Clustering, []segment.Cell) {
	target, err := tb.target(t.Context(), "v", "", 0)
	must(t, err)
	g, err := tb.nearest(t.Context(), target.state, target.index, target.Current)
	must(t, err)
	schema, err := g.Schema()
	must(t, err)
	shards, err := tb.store(target.index).Shards()
	must(t, err)
	defer shards.Done()
	m, err := shards.Open(t.Context(), schema, g.Shards[len(g.Shards)-1])
	must(t, err)
	defer m.Release()
	column := m.Dense(schema.Columns[0].ID)
	return column.Clustering, slices.Clone(column.Cells)
}

// The folders are named lang=en, and hoodie.properties doesn't say so.
func TestAColumnsValueDecidesWhereItsFolderIsAmbiguous(t *testing.T) {
	root := t.TempDir()
	insertHudi(t, root, "lang=en", "20260101000000001", []hudiRow{{1, "en", []float32{1, 0}}})
	insertHudi(t, root, "lang=fr", "20260101000000002", []hudiRow{{2, "lang=fr", []float32{1, 0}}})
	tb, err := Open(t.Context(), Config{Format: "hudi", Table: root, Store: t.TempDir()})
	must(t, err)
	defer tb.Close()
	for where, want := range map[string]string{
		"lang = 'en'": "1", "lang != 'en'": "2", "lang = 'lang=fr'": "2", "id() != 1": "2", "id() in (1, 3)": "1",
	} {
		s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", Where: where})
		must(t, err)
		defer s.Close()
		answer, err := s.Search(t.Context(), [][]float32{{1, 0}}, QueryOptions{})
		if err != nil || len(answer.Hits[0]) != 1 || answer.Hits[0][0].ID != want {
			t.Errorf("%s: %v, %v", where, answer.Hits, err)
		}
	}
}

func TestAHudiColumnPromotedToAStringIsOneInOldFiles(t *testing.T) {
	root := t.TempDir()
	insertHudi(t, root, "en", "20260101000000001", []hudiRow{{7, "en", []float32{1, 0}}, {10, "en", []float32{1, 0}}})
	const promotion = `{"partitionToWriteStats": {}, "extraMetadata": {"schema": %q}}`
	const schema = `{"type": "record", "name": "row", "fields": [{"name": "id", "type": "string"},
		{"name": "lang", "type": "string"}, {"name": "v", "type": {"type": "array", "items": "double"}}]}`
	commit := filepath.Join(root, ".hoodie", "20260101000000002.commit")
	must(t, os.WriteFile(commit, fmt.Appendf(nil, promotion, schema), 0o600))
	tb, err := Open(t.Context(), Config{Format: "hudi", Table: root, Store: t.TempDir()})
	must(t, err)
	defer tb.Close()
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", Where: "id = '10'"})
	must(t, err)
	defer s.Close()
	answer, err := s.Search(t.Context(), [][]float32{{1, 0}}, QueryOptions{})
	if err != nil || len(answer.Hits[0]) != 1 || answer.Hits[0][0].ID != "10" {
		t.Fatal(answer.Hits, err)
	}
}

func TestAHudiRefreshRebalancesTheCellsThatItStartsFrom(t *testing.T) {
	const rows, topics = 4000, 20
	random, root := rand.New(rand.NewPCG(1, 0)), t.TempDir()
	around := func(centre []float32, spread float64) []float32 {
		v := slices.Clone(centre)
		for i := range v {
			v[i] += float32(random.NormFloat64() * spread)
		}
		return v
	}
	centres := make([][]float32, topics)
	for i := range centres {
		centres[i] = around(make([]float32, fakeDim), 3)
	}
	var all []hudiRow
	insert := func(instant string, centres [][]float32) {
		for i := range rows {
			all = append(all, hudiRow{int64(len(all)), "en", around(centres[i%len(centres)], 1)})
		}
		insertHudi(t, root, "en", instant, all[len(all)-rows:])
	}

	insert("20260101000000001", centres)
	tb, err := Open(t.Context(), Config{Format: "hudi", Table: root, Store: t.TempDir(), CacheBytes: -1})
	must(t, err)
	defer tb.Close()
	_, err = tb.Index(t.Context(), IndexOptions{Column: "v", Metric: L2})
	must(t, err)
	first, _ := newestCells(t, tb)

	// All new rows have one topic. In the old cells, a twentieth would be crowded and the rest empty.
	insert("20260101000000002", centres[:1])
	r, err := tb.Index(t.Context(), IndexOptions{Column: "v"})
	if err != nil || r.Outcome != Refreshed || r.FilesRead != 1 || r.Shards != 2 || r.Coarse != RaBitQ {
		t.Fatalf("%+v, %v", r, err)
	}
	second, cells := newestCells(t, tb)
	if second.Lineage != first.Lineage || second.Table == first.Table {
		t.Errorf("the clustering %+v is no refit of %+v", second, first)
	}
	slices.SortFunc(cells, func(a, b segment.Cell) int { return cmp.Compare(a.Rows, b.Rows) })
	mean, median, largest := uint32(rows/len(cells)), cells[len(cells)/2].Rows, cells[len(cells)-1].Rows
	if len(cells) < 64 || median < mean/2 || largest > 4*mean {
		t.Errorf("%d cells have a median of %d rows, and the largest has %d", len(cells), median, largest)
	}

	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", RequireIndex: true})
	must(t, err)
	defer s.Close()
	const queries, k = 30, 10
	found := 0
	for range queries {
		query := around(centres[0], 1)
		answer, err := s.Search(t.Context(), [][]float32{query}, QueryOptions{K: k})
		must(t, err)
		similarities := make([]float64, len(all))
		for i, row := range all {
			similarities[i] = similarity(L2, query, row.Vector)
		}
		slices.Sort(similarities)
		for _, hit := range answer.Hits[0] {
			if -float64(hit.Score) >= similarities[len(similarities)-k]-1e-4 {
				found++
			}
		}
	}
	if found < queries*k*9/10 {
		t.Errorf("%d of %d neighbours were found among the new rows", found, queries*k)
	}
}
