package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/segivf/segivf"
)

// Sparse times the queries in a folder's queries.csr against its base.csr. A file named idf there turns IDF on.
func (r Runner) Sparse(ctx context.Context, folder string, most int, peers [][]string) (*Race, error) {
	base, err := readCSR(filepath.Join(folder, "base.csr"))
	if err != nil {
		return nil, err
	}
	queries, err := readCSR(filepath.Join(folder, "queries.csr"))
	if err != nil {
		return nil, err
	}
	queries = queries[:min(most, len(queries))]
	docs, lap := make([]segivf.Doc, len(base)), Lap{Name: "dot product"}
	for row, v := range base {
		docs[row] = segivf.Doc{ID: paddedID(row), Sparse: map[string]segivf.SparseVector{"sparse": v}}
	}
	for _, v := range queries {
		lap.queries = append(lap.queries, segivf.Query{Sparse: v, K: raceK})
	}
	_, err = os.Stat(filepath.Join(folder, "idf"))
	columns := map[string]segivf.Column{"sparse": {Kind: segivf.SparseColumn, IDF: err == nil}}
	note := fmt.Sprintf("A document has %s terms on average, and a query %s.", meanTerms(base), meanTerms(queries))
	race := &Race{Title: "Sparse vector search", Data: folder, Laps: []Lap{lap}, notes: []string{note}}
	return race, race.run(ctx, r, docs, segivf.Options{Columns: columns}, peers)
}

func meanTerms(vectors []segivf.SparseVector) string {
	terms := 0
	for _, v := range vectors {
		terms += len(v.Indices)
	}
	return figure(float64(terms) / float64(len(vectors)))
}

// readCSR reads the sparse format of big-ann-benchmarks: the counts of rows, columns and entries, where each row
// starts and the last ends, all in 64 bits, and then the entries' indices and their values in 32.
func readCSR(path string) ([]segivf.SparseVector, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	malformed := fmt.Errorf("%s is not a sparse matrix with at least one row", path)
	size := uint64(len(data))
	if size < 40 {
		return nil, malformed
	}
	number := func(i uint64) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	rows, entries := number(0), number(2)
	if rows == 0 || rows > size || entries > size || 8*(4+rows+entries) != size {
		return nil, malformed
	}
	indices, values, body := make([]uint32, entries), make([]float32, entries), data[8*(4+rows):]
	for i := range entries {
		indices[i] = binary.LittleEndian.Uint32(body[4*i:])
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(body[4*(entries+i):]))
	}
	vectors := make([]segivf.SparseVector, rows)
	for row := range rows {
		start, end := number(3+row), number(4+row)
		if start > end || end > entries {
			return nil, malformed
		}
		vectors[row] = segivf.SparseVector{Indices: indices[start:end], Values: values[start:end]}
	}
	return vectors, nil
}
