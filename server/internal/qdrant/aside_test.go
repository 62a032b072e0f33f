package qdrant

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// FuzzLiftingChangesNothing decodes a search with its first list set aside, and in the usual way.
func FuzzLiftingChangesNothing(f *testing.F) {
	long := strings.Repeat("0.25,-1,", 40)
	for _, around := range [][2]string{
		{`{"query":[`, `]}`}, {`{"query":{"nearest": [`, `]},"limit":3}`}, {`{"query":[[`, `]]}`}, {`{"query":[`, ``},
		{`{"using":"[`, `]"}`}, {`{"params":{"a":[`, `]}}`}, {`{"params":{"a":[`, `]},"query":["0"]}`},
		{`{"params":{"a":[`, `]},"query":["00"]}`}, {`{"filter":{"must":{"key":"a","match":{"any":[`, `]}}}}`},
		{`{"query":{"formula":1,"defaults":{"a":[`, `]}}}`}, {`{"query":[`, `],"limit":"x"}`},
	} {
		for _, last := range strings.Split(`1|1e-7| 2 |01|1.|.5|-|+1|1,|1 2|NaN|0x1p2|1_0|null|1e99|"1"|1]`, "|") {
			f.Add(around[0] + long + last + around[1])
			f.Add(around[0] + last + "," + long + "1" + around[1])
		}
	}
	free := func(int) error { return nil }
	f.Fuzz(func(t *testing.T, body string) {
		var lifted, usual Query
		// An Aside that is not nil stops the lifting.
		got, want := Aside(nil).Decode([]byte(body), &lifted, free), Aside{}.Decode([]byte(body), &usual, free)
		if (got == nil) != (want == nil) || got == nil && !reflect.DeepEqual(lifted, usual) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v, %v", body, lifted, got, usual, want)
		}
	})
}

func TestAPlainSearchIsLifted(t *testing.T) {
	r := readers.New().(*reader)
	r.budget = func(int) error { return nil }
	body := fmt.Appendf(nil, `{"query": {"nearest": [%s1e-7]}}`, strings.Repeat("-0.25, ", 50))
	if !r.decodeLifted(body, new(Query)) {
		t.Error("it was not")
	}
}
