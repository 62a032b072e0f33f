package report

import (
	"strings"
	"testing"
)

func TestHitPrinter(t *testing.T) {
	hits := []Hit{{ID: "7", Score: 0.93, Fields: map[string]any{"a": "<b>\u009b"}}, {ID: "é\x1b[2J\t", Score: -1}}
	for want, p := range map[string]HitPrinter{
		`{"query":0,"hits":[{"id":"7","score":0.93},{"id":"é\u001b[2J\t","score":-1}]}
{"query":1,"hits":[]}
`: {JSON: true},
		`{"query":0,"hits":[{"id":"7","score":0.93,"fields":{"a":"<b>\u009b"}},` +
			`{"id":"é\u001b[2J\t","score":-1,"fields":{}}]}
{"query":1,"hits":[]}
`: {JSON: true, Fields: true},
		`QUERY  RANK  ID          SCORE  FIELDS
cat    1     7           0.93   {"a":"<b>\u009b"}
cat    2     é\x1b[2J\t  -1     {}
1      -     (no hits)   -
`: {Fields: true},
	} {
		var got strings.Builder
		p.Out = &got
		if p.Print(0, "cat", hits) != nil || p.Print(1, "", nil) != nil || p.Flush() != nil || got.String() != want {
			t.Errorf("got\n%swant\n%s", got.String(), want)
		}
	}
}

func TestWords(t *testing.T) {
	for _, c := range [][2]string{
		{Text("a\n\xff\u202e日本\\"), `a\n\xff\u202e日本\`},
		{Bytes(1023), "1023 B"},
		{Bytes(3 << 29), "1.5 GiB"},
		{Count(1, "row"), "1 row"},
		{Count(0, "query"), "0 queries"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
