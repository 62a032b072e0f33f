package vecfile

import (
	"errors"
	"strings"
	"testing"
)

func TestRowsOfText(t *testing.T) {
	body, none := Options{Text: []string{"body"}}, [][]float32{nil, nil}
	two := []map[string]any{{"body": "one, two"}, {"body": "404"}}
	rows := `{"id":"a","body":"one, two"},{"id":"b","body":"404"}`
	long := strings.Repeat("0.5,", leastUnnamedDim-1) + "0.5"
	var parquet strings.Builder
	var schema Schema
	schema.Observe(&Row{Fields: two[0]})
	w, _ := NewWriter(&parquet, "parquet", 0, schema)
	err := errors.Join(w.Write(&Row{ID: "a", Fields: two[0]}), w.Write(&Row{ID: "b", Fields: two[1]}), w.Close())
	if err != nil {
		t.Fatal(err)
	}
	cases := []fileCase{
		{name: "lines.jsonl", data: strings.Replace(rows, "},", "}\n", 1)},
		{name: "array.json", data: "[" + rows + "]"},
		{name: "wrapped.json", data: `{"docs":[` + rows + "]}"},
		{name: "written.parquet", data: parquet.String()},
		{name: "title.csv", data: "My notes\nID;BODY\na;one, two\nb;404\n", warning: "skipped the title"},
		{name: "empty vectors.tsv", data: "id\tbody\tvector\na\tone, two\t\nb\t404\t\\N\n"},
		{name: "dump.sql", data: "COPY tags (id) FROM stdin;\n1\n\\.\nCOPY notes (id, body) FROM stdin;\n" +
			"a\tone, two\nb\t404\n\\.\n"},
		{name: "late vector.jsonl", data: `{"id":"a","body":"one, two"} {"id":"b","body":"404","emb":[1,2]}`,
			vectors: [][]float32{nil, {1, 2}}},
		{name: "coordinates.csv", data: "id,body,x0,x1,x2\na,\"one, two\",0.5,-2,1e-05\nb,404,3,0.1,255\n",
			vectors: clean},
		{name: "wrong size.jsonl", data: `{"body":"a","e":[` + long + `]} {"body":"b","e":[1]}`,
			err: "expected 16 values"},
		{name: "no such column.csv", data: "id,text\na,b\n", err: `no column is named "body"; there are [id, text]`},
	}
	for i := range cases {
		c := &cases[i]
		c.Options, c.ids, c.fields = body, "a|b", two
		if c.vectors == nil {
			c.vectors = none
		}
	}
	runCases(t, append(cases,
		fileCase{name: "tags.jsonl", data: `{"body":"[1, 2]","tags":[1]}`, Options: body, vectors: none[:1],
			fields:  []map[string]any{{"body": "[1, 2]", "tags": []any{int64(1)}}},
			warning: "took no vectors from [tags]"},
		fileCase{name: "counts.csv", data: "body,year,q1,q2\nsum,2020,1,2\ntotal,2021,3,4\n",
			Options: body, vectors: none,
			fields: []map[string]any{
				{"body": "sum", "year": int64(2020), "q1": int64(1), "q2": int64(2)},
				{"body": "total", "year": int64(2021), "q1": int64(3), "q2": int64(4)},
			}},
		fileCase{name: "no header.tsv", data: "7\tone two\n8\tthree\n", Options: Options{Text: []string{"2"}},
			ids: "7|8", vectors: none, fields: []map[string]any{{"2": "one two"}, {"2": "three"}}},
		fileCase{name: "declined.jsonl", data: `{"body":"a","vector":[1]}`, vectors: none[:1],
			Options: Options{Text: body.Text, VectorColumn: NoVectors},
			fields:  []map[string]any{{"body": "a", "vector": []any{int64(1)}}}},
	))
}
