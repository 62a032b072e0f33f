package search

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

func TestMemoryForgetsWhatIsLongestUnused(t *testing.T) {
	m, made := newMemory(2*entryBytes+25), ""
	for _, name := range "abacabZa" {
		_, _ = remember(m, "", string(name), func() (bool, int, error) {
			made += string(name)
			if name == 'Z' {
				return true, m.limit, nil
			}
			return true, 10, nil
		})
		if m.size > m.limit {
			t.Fatalf("it holds %d bytes", m.size)
		}
	}
	if made != "abcbZa" {
		t.Errorf("it worked out %s", made)
	}
}

func TestFiltersThatHaveNoRoomTogetherTakeTurns(t *testing.T) {
	type row struct {
		N int64     `parquet:"n"`
		V []float32 `parquet:"v,list"`
	}
	var (
		rows    []row
		queries []Query
	)
	for n := range int64(20) {
		rows = append(rows, row{n, []float32{1, float32(n)}})
		queries = append(queries, Query{Vector: []float32{1, 0}, Filter: filter.Eq("n", n/2)})
	}
	path := filepath.Join(t.TempDir(), "data.parquet")
	if err := parquet.WriteFile(path, rows); err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(path)
	column := func(name string) table.Column {
		return table.Column{Column: datafile.Column{Name: name, Paths: [][]string{{name}}}, Key: name}
	}
	spec := codec.Spec{Metric: codec.Dot, Precision: codec.Float32, Coarse: codec.Nitrox2}
	s := New(&Plan{Store: generation.Store{Files: storage.New(nil)}, Column: column("v").Column,
		Filterable: []table.Column{column("n")}, ID: new(column("n")),
		Index: &generation.Generation{Spec: spec},
		Scan:  []generation.Covered{{File: generation.File{Path: path, Size: info.Size()}}}})
	defer s.Close()
	s.kept.maskBytes, s.kept.memory.limit = 250, 0
	if err := s.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	if room, err := s.roomForMasks(t.Context(), 10); room != 3 {
		t.Fatalf("there is room for %d masks, %v", room, err)
	}
	probed, err := s.Probe(t.Context(), queries, Options{})
	if err != nil {
		t.Fatal(err)
	}
	hits, err := s.Finish(t.Context(), queries, []Probed{probed}, Options{})
	if err != nil || probed.Scanned != 1 {
		t.Fatal(probed.Scanned, err)
	}
	for q, list := range hits {
		if len(list) != 1 || list[0].ID != strconv.Itoa(q/2) {
			t.Errorf("query %d has %v", q, list)
		}
	}
}
