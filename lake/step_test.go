package lake

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/segivf/segivf/lake/internal/step"
)

// sentStage is a stage as a scheduler gets it.
type sentStage struct {
	Step   string   `json:"step"`
	Shared []byte   `json:"shared"`
	Tasks  [][]byte `json:"tasks"`
}

func stagesOf(t *testing.T, reply any, err error) (stages []sentStage) {
	t.Helper()
	must(t, err)
	data, err := json.Marshal(reply.(message)["stages"])
	must(t, err)
	must(t, json.Unmarshal(data, &stages))
	return stages
}

func encoded(t *testing.T, records ...step.Record) *bytes.Buffer {
	var all bytes.Buffer
	for _, r := range records {
		must(t, step.Pipe{Out: &all}.Write(r))
	}
	return &all
}

func byOrder(a, b step.Record) int { return cmp.Compare(a.Order, b.Order) }

// schedule does what Spark does with stages.
func schedule(t *testing.T, stages []sentStage, records []step.Record) ([]step.Record, error) {
	for _, s := range stages {
		tasks, inputs := s.Tasks, make([][]step.Record, len(s.Tasks))
		if len(tasks) == 0 {
			tasks, inputs, records = [][]byte{[]byte("{}")}, [][]step.Record{records}, nil
		}
		for _, r := range slices.SortedStableFunc(slices.Values(records), byOrder) {
			inputs[r.Task] = append(inputs[r.Task], r)
		}
		var out bytes.Buffer
		for i, task := range tasks {
			in := encoded(t, append([]step.Record{{Data: s.Shared}, {Data: task}}, inputs[i]...)...)
			if err := runStep(t.Context(), s.Step, in, &out); err != nil {
				return nil, err
			}
		}
		records = nil
		must(t, step.Pipe{In: &out}.Each(func(r step.Record) error {
			records = append(records, r)
			return nil
		}))
	}
	return records, nil
}

func TestStagesBuildAndSearchRegions(t *testing.T) {
	f, tb := newFake(t, 41)
	f.commit(f.shuffled(4, 2000, f.near)...)
	r := request{Config: Config{Store: t.TempDir()}, Parallelism: 3, Index: IndexOptions{Column: "v", ShardRows: 1000}}
	reply, err := r.planBuild(t.Context(), tb)
	stages := stagesOf(t, reply, err)
	results, err := schedule(t, stages[:len(stages)-1], nil)
	must(t, err)
	slices.SortFunc(results, byOrder)
	commit := request{pipe: step.Pipe{In: encoded(t, results...)}}
	must(t, step.Decode(stages[len(stages)-1].Shared, &commit))
	report, err := commit.commit(t.Context(), tb)
	must(t, err)
	if built := report.(IndexReport); built.Rows != 8000 || built.Shards < 8 || len(stages) != 3 {
		t.Fatalf("%d stages built %+v", len(stages), built)
	}

	f.commit(append(f.current(), f.shuffled(1, 100, f.near)...)...)
	r.Search, r.SQL = SearchOptions{Column: "v", Where: `"group" != ?`}, &sqlFilter{[]any{3}}
	reply, err = r.planSearch(t.Context(), tb)
	stages = stagesOf(t, reply, err)
	queries, batches := make([][][]float32, 4), make([]step.Record, 4)
	for n := range batches {
		b := batch{Carried: []byte{'0' + byte(n)}}
		for range 10 {
			vector := f.near()
			data, _ := binary.Append(nil, binary.LittleEndian, vector)
			queries[n], b.Vectors = append(queries[n], vector), append(b.Vectors, data)
		}
		batches[n].Address = step.Address{Task: int32(n / 2), Order: int64(n % 2)}
		batches[n].Data, err = json.Marshal(b)
		must(t, err)
	}
	answers, err := schedule(t, stages, batches)
	must(t, err)

	exact, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", Where: `"group" != 3`, Exact: true})
	must(t, err)
	defer exact.Close()
	found := 0
	for _, record := range answers {
		var got struct {
			Answer
			Carried int `json:"carried"`
		}
		must(t, json.Unmarshal(record.Data, &got))
		want, err := exact.Search(t.Context(), queries[got.Carried], QueryOptions{})
		must(t, err)
		for q, hits := range got.Hits {
			for _, hit := range hits {
				if slices.ContainsFunc(want.Hits[q], func(h Hit) bool { return h.ID == hit.ID }) {
					found++
				}
			}
		}
		if got.Method != ByIndexAndScan {
			t.Errorf("batch %d came by %s", got.Carried, got.Method)
		}
	}
	if len(answers) != 4 || found < 370 {
		t.Errorf("%d answers have %d of the 400 true hits", len(answers), found)
	}

	// A task that Spark runs again may see other queries.
	routed, err := schedule(t, stages[:1], batches)
	must(t, err)
	if _, err := schedule(t, stages[1:], routed[1:]); !errors.Is(err, errQueriesChanged) {
		t.Errorf("a lost visit gave %v", err)
	}
}
