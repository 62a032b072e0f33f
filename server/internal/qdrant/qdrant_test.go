package qdrant

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

func free(int) error { return nil }

func dense(v ...float32) service.Vector { return service.Vector{Dense: v} }

func decoded[T any](t *testing.T, body string) *T {
	t.Helper()
	v := new(T)
	if err := Aside(nil).Decode([]byte(body), v, free); err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return v
}

func TestDecodeNamesTheCauseAndThePlace(t *testing.T) {
	for body, want := range map[string]string{
		`{"query":[1,null]}`:              `position 1 of a vector is null, not a finite float32 (at /query)`,
		`{"query":{"fusion":"x"}}`:        `not rrf or dbsf (at /query)`,
		`{"query":"12"}`:                  `"12" is not a valid point id`,
		`{"query":1.0}`:                   `1.0 is not a valid point id`,
		`{"prefetch":[{"offset":1}]}`:     `unknown field "offset" (at /prefetch/0/offset)`,
		`{"limt":1}`:                      `unknown field "limt" (at /limt)`,
		`{"limit":"1"}`:                   `wrong type of value (at /limit)`,
		`{"limit":1,}`:                    `bad JSON at byte 10`,
		`{"with_payload":["a",null]}`:     `null is not a valid key`,
		`{"with_payload":{}}`:             `either include or exclude`,
		`{"filter":{"must":{"key":"["}}}`: `"[" is not a valid key`,
	} {
		e, ok := errors.AsType[*service.Error](Aside(nil).Decode([]byte(body), new(Query), free))
		if !ok || e.Kind != service.Invalid || !strings.Contains(e.Text, want) {
			t.Errorf("%s: got %v, want %s", body, e, want)
		}
	}
}

func TestDecodeStopsWhenMemoryIsRefused(t *testing.T) {
	full, calls := errors.New("full"), 0
	err := Aside(nil).Decode([]byte(`{"ids":[`+strings.Repeat("1,", 1000)+`1]}`), new(Retrieve), func(int) error {
		calls++
		if calls == 10 {
			return full
		}
		return nil
	})
	if !errors.Is(err, full) || calls != 10 {
		t.Error(err, calls)
	}
}

func TestEverySpellingOfASearchMeansTheSame(t *testing.T) {
	nearest := service.Nearest{To: service.Example{Vector: service.Vector{Dense: []float32{1, -0.5}}}}
	want := service.Search{Stage: service.Stage{Query: nearest, Limit: 10, Filter: (*Filter)(nil)}}
	for _, request := range []Searcher{
		decoded[Query](t, `{"query":[1,-5e-1]}`),
		decoded[Query](t, `{"query":{"nearest":[ 1.0 , -0.5 ]},"using":"","offset":null,"prefetch":[],"filter":null}`),
		decoded[OldQuery](t, `{"vector":[1,-0.5],"with_payload":false,"params":{"indexed_only":true}}`),
		decoded[OldQuery](t, `{"vector":{"name":"","vector":[1,-0.5]},"limit":10,"with_vectors":false}`),
	} {
		if got, err := request.Search(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%T: got %+v, %v", request, got, err)
		}
	}
}

func TestBothFormsOfAnUpsertMeanTheSame(t *testing.T) {
	const id = "550e8400-e29b-41d4-a716-446655440000"
	want := []service.Point{
		{ID: "00000000000000000007", Vectors: service.Vectors{"": dense(1)}, Payload: service.Payload{"a": int64(1)}},
		{ID: "uuid:" + id, Vectors: service.Vectors{"": dense(2)}},
	}
	for _, body := range []string{
		`{"points":[{"id":7,"vector":[1],"payload":{"a":1}},{"id":"` + id + `","vector":{"":[2]}}]}`,
		`{"batch":{"ids":[7,"550E8400E29B41D4A716446655440000"],"vectors":[[1],[2]],"payloads":[{"a":1},null]}}`,
	} {
		op, err := decoded[Upsert](t, body).Operation()
		if err != nil || !reflect.DeepEqual(op.(service.Upsert).Points, want) {
			t.Errorf("%s: got %+v, %v", body, op, err)
		}
	}
}

func TestFiltersCompile(t *testing.T) {
	one := segivf.Eq("$.a", segivf.Integer(1))
	for body, want := range map[string]segivf.Filter{
		`{}`:                      segivf.And(),
		`{"should":[],"must":[]}`: segivf.And(),
		`{"must":{"key":"a","match":{"value":1}}}`:                  one,
		`{"must_not":[{"must":[{"key":"a","match":{"value":1}}]}]}`: segivf.Not(one),
		`{"must":{"key":"a","match":{"except":["x"]}}}`:             segivf.Except("$.a", "x"),
		`{"must":{"key":"a","is_empty":false}}`:                     segivf.Exists("$.a"),
		`{"must":{"has_vector":"absent"}}`:                          segivf.Or(),
		`{"must":{"key":"a","range":{"lte":9007199254740992}}}`: segivf.Range(
			"$.a", segivf.Bounds{Lte: 9007199254740993}),
		`{"must":{"nested":{"key":"l","filter":{"must":{"key":"a","match":{"value":1}}}}}}`: segivf.Nested("$.l[]",
			one),
	} {
		if got, err := decoded[Filter](t, body).Compile(nil, nil, free); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s compiles to another filter: %v", body, err)
		}
	}
}

func TestDatetimes(t *testing.T) {
	for _, text := range []string{
		"2024-03-01", "2024-03-01T00:00", "2024-03-01 00:00:00.000", "2024-03-01t00:00:00z",
		"2024-03-01T01:00:00+0100", "2024-03-01 01:00:00 +01:00", "2024-03-01 00:00:00 UTC",
	} {
		got := decoded[bound](t, `"`+text+`"`).value.(interface{ Unix() int64 })
		if got.Unix() != 1709251200 {
			t.Errorf("%s is %v", text, got)
		}
	}
}

func TestADeleteByOnlyAnEmptyShouldIsRefused(t *testing.T) {
	for filter, refused := range map[string]bool{
		`{"should":[]}`: true, `{"must_not":[{"must":{"should":[]}}]}`: true,
		`{}`: false, `{"should":[],"must":{"has_id":[1]}}`: false, `{"must":[{"should":[]},{"has_id":[]}]}`: false,
	} {
		if _, err := decoded[Delete](t, `{"filter":`+filter+`}`).Operation(); (err != nil) != refused {
			t.Errorf("%s: %v", filter, err)
		}
	}
}

func TestRecords(t *testing.T) {
	points := func(emit func(service.Point) error) error {
		return errors.Join(
			emit(service.Point{ID: "00000000000000000007", Score: 1, Vectors: service.Vectors{"": dense(1, 0.1)}}),
			emit(service.Point{
				ID: "other", Payload: service.Payload{}, Vectors: service.Vectors{"b": dense(2), "": dense(3)},
			}),
		)
	}
	const format = `[{"id":7,%s"vector":[1.0,0.1]},{"id":"other",%s"payload":{},"vector":{"":[3.0],"b":[2.0]}}]`
	for scored, want := range map[bool]string{
		false: fmt.Sprintf(format, "", ""),
		true:  fmt.Sprintf(format, `"version":0,"score":1.0,`, `"version":0,"score":0.0,`),
	} {
		if got, err := json.Marshal(Records{points, scored}); err != nil || string(got) != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}
