package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/segivf/segivf/bench"
)

func littleEndian(t *testing.T, values ...any) string {
	var out bytes.Buffer
	for _, value := range values {
		if err := binary.Write(&out, binary.LittleEndian, value); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func TestTextWorkloads(t *testing.T) {
	folder := t.TempDir()
	matrix := littleEndian(t, []int64{2, 9, 3, 0, 1, 3}, []uint32{4, 4, 8}, []float32{1, 2, 3})
	for name, contents := range map[string]string{
		"corpus.jsonl":  `{"_id": "a", "title": "Foxes", "text": "fox"} {"_id": "b", "text": "a red fox runs"}`,
		"queries.jsonl": `{"id": "q", "text": "fox"} {"id": "unjudged", "text": "red"}`,
		"qrels.tsv":     "query-id\tcorpus-id\tscore\nq\tb\t1\n",
		"base.fbin":     littleEndian(t, []uint32{2, 2}, []float32{1, 0, 0, 1}),
		"queries.fbin":  littleEndian(t, []uint32{2, 2}, []float32{0, 1, 1, 0}),
		"base.csr":      matrix,
		"queries.csr":   matrix,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(contents), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	measure := func(result any, args ...string) {
		var out bytes.Buffer
		root := rootCommand()
		root.SetArgs(append(args, folder, "--json"))
		root.SetOut(&out)
		root.SetErr(io.Discard)
		if err := root.ExecuteContext(t.Context()); err != nil {
			t.Fatal(args, err)
		}
		if err := json.Unmarshal(out.Bytes(), result); err != nil {
			t.Fatal(args, err)
		}
	}
	var relevance bench.Relevance
	measure(&relevance, "relevance")
	// The relevant document comes second by its text, and first by its vector.
	ndcg := relevance.NDCG
	if relevance.Queries != 1 || math.Abs(ndcg["text"]-1/math.Log2(3)) > 1e-9 || ndcg["dense"] != 1 {
		t.Errorf("got %+v", relevance)
	}
	for command, laps := range map[string]int{"text": 3, "hybrid": 3, "sparse": 1} {
		var race bench.Race
		measure(&race, command, "--timing", "0")
		if race.Documents != 2 || len(race.Laps) != laps || race.Laps[laps-1].Times[0].Agreement != 1 {
			t.Errorf("%s: got %+v", command, race)
		}
	}
}
