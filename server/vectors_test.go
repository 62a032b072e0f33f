package server

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

// ofEveryKind returns a server whose collection c has a dense, a sparse and a multivector name, and no points.
func ofEveryKind(t *testing.T) fixture {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"sparse_vectors":{"s":{}},"vectors":{"d":{"size":2,"distance":"Manhattan"},
		"m":{"size":2,"distance":"Cosine","multivector_config":{"comparator":"max_sim"}}}}`)
	return f
}

func (f fixture) reopened() fixture {
	must(f.t, f.Close())
	return openAt(f.t, f.dir, Options{})
}

// expectMember compares one part of a result, whatever the order of its members.
func (f fixture) expectMember(route, path, want string) {
	f.t.Helper()
	var got, wanted any
	must(f.t, json.Unmarshal([]byte(f.ok(route, "")), &got))
	must(f.t, json.Unmarshal([]byte(want), &wanted))
	for name := range strings.SplitSeq(path, ".") {
		members, _ := got.(map[string]any)
		got = members[name]
	}
	if fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", wanted) {
		f.t.Errorf("%s has at %s:\n %v, want\n %v", route, path, got, wanted)
	}
}

func TestVectorsOfEveryKindReadBack(t *testing.T) {
	f := ofEveryKind(t)
	f.ok("PUT C/points", `{"points":[
		{"id":1,"vector":{"d":[1,2],"m":[ [3,4], [0,2] ],"s":{"indices":[4294967295,0],"values":[1,-2]}}},
		{"id":2,"vectors":{"m":[4,3],"s":{"indices":[],"values":[]}}}]}`)
	f.ok("PUT C/points", `{"batch":{"ids":[3],"vectors":{"m":[[[1,0]]],"s":[{"indices":[0],"values":[3]}]}}}`)
	f.ok("POST C/points/payload", `{"filter":{},"payload":{"a":1}}`)
	f.ok("PUT C/points/vectors", `{"points":[{"id":3,"vector":{"d":[-1,0]}}]}`)
	f = f.reopened()
	f.expectMember("GET C/points/1", "vector",
		`{"d":[1,2],"m":[[0.6,0.8],[0,1]],"s":{"indices":[0,4294967295],"values":[-2,1]}}`)
	f.expectMember("GET C/points/2", "vector", `{"m":[[0.8,0.6]],"s":{"indices":[],"values":[]}}`)
	f.expect("POST C/points/query", `{"query":[2,4],"using":"d","score_threshold":8}`,
		`{"points":[{"id":1,"version":0,"score":3.0},{"id":3,"version":0,"score":7.0}]}`)

	f.ok("POST C/points/vectors/delete",
		`{"vector":["s","m"],"points":[1],"filter":{"must":{"has_id":[3]}}}`)
	f.expectMember("GET C/points/1", "vector", `{"d":[1,2]}`)
	f.expectMember("GET C/points/3", "vector", `{"d":[-1,0]}`)
	f.expect("POST C/points/count", `{"filter":{"must":{"has_vector":"s"}}}`, `{"count":1}`)
}

func TestBadVectorsAreRefused(t *testing.T) {
	f := ofEveryKind(t)
	for vectors, want := range map[string]struct {
		status int
		cause  string
	}{
		`"d":[]`:                               {422, "points[1].vector.?: dense vector must not be empty"},
		`"d":[[1,2]]`:                          {400, "takes no multivectors"},
		`"d":{"indices":[1],"values":[1]}`:     {400, "is a dense vector"},
		`"d":{"text":"a","model":"bm25"}`:      {400, "is a dense vector"},
		`"m":[[1,2],[]]`:                       {422, "all vectors must be non-empty"},
		`"m":[[1,2],[3]]`:                      {422, "found vector with dimension 1"},
		`"m":[[1,2],3]`:                        {400, "(at /points/1/vector/m/1)"},
		`"m":[[1,2,3]]`:                        {400, "expected dim: 2, got 3 (in point 1)"},
		`"m":[` + list("[1,2]", 8193) + `]`:    {400, "the limit is 8192"},
		`"s":[1,2]`:                            {400, "is a sparse vector"},
		`"s":{"indices":[1]}`:                  {400, "needs indices and values"},
		`"s":{"indices":[1],"values":[]}`:      {422, "same length as indices"},
		`"s":{"indices":[1,1],"values":[1,2]}`: {422, "must be unique"},
		`"s":{"indices":[-1],"values":[1]}`:    {400, "position 0 of the indices is -1"},
		`"s":{"indices":[1],"values":[null]}`:  {400, "not a finite float32"},
		`"s":{"text":"a","model":"e5"}`:        {400, "not supported: the model"},
		`"s":{"image":"a","model":"clip"}`:     {400, "not supported: image"},
		`"x":[1,2]`:                            {400, "Wrong input: Not existing vector name error: x"},

		`"s":{"text":"a","model":"bm25","options":{"b":2}}`:           {400, "a b from 0 to 1"},
		`"s":{"text":"a","model":"bm25","options":{"k":"1"}}`:         {400, "Invalid BM25 config"},
		`"s":{"text":"a","model":"bm25","options":{"language":"zh"}}`: {400, "stop words"},

		`"s":{"text":"` + strings.Repeat("a", 257) + `","model":"bm25","options":{"tokenizer":"prefix"}}`: {
			422, "set max_token_len",
		},
	} {
		body := `{"points":[{"id":1,"vector":{}},{"id":2,"vector":{` + vectors + `}}]}`
		f.refuses("PUT C/points", body, want.status, want.cause)
	}
	f.expect("POST C/points/count", `{}`, `{"count":0}`)
}

// The vectors are those that FastEmbed 0.9 gives.
func TestDocumentsGetFastEmbedsVectors(t *testing.T) {
	f := ofEveryKind(t)
	for document, want := range map[string]string{
		`"text":"Foxes would run, and now the fox isn't running!"`: `{"indices":[243905464,551536775,1621867415],
			"values":[1.8985336,1.6697302,1.8985336]}`,
		`"text":"Die Häuser, dass ein Haus","options":{"language":"de","k":2,"b":0.5,"avg_len":4,"stemmer":null}`: `{
			"indices":[18554856],"values":[1.7142857]}`,
		`"text":"The"`: `{"indices":[],"values":[]}`,
	} {
		f.ok("PUT C/points", `{"points":[{"id":1,"vector":{"s":{"model":"Qdrant/bm25",`+document+`}}}]}`)
		f.expectMember("GET C/points/1", "vector.s", want)
	}
}

func TestTheOptionsOfDocuments(t *testing.T) {
	f := ofEveryKind(t)
	const plain = `"language":"none","k":0` // each word that is shared then scores 1
	for _, c := range []struct{ options, query, score string }{
		{plain, "the cafés running", "3.0"},
		{plain, "run", ""},
		{`"k":0`, "the run run", "1.0"},
		{`"k":0,"stemmer":{"type":"none"},"stopwords":{"custom":["running"]}`, "the running run", "1.0"},
		{plain + `,"ascii_folding":true`, "cafes", "1.0"},
		{plain + `,"lowercase":false`, "the The", "1.0"},
		{plain + `,"tokenizer":"whitespace"`, "cafés cafés,", "1.0"},
		{plain + `,"min_token_len":4,"max_token_len":5`, "the cafés running", "1.0"},
		{plain + `,"tokenizer":"prefix","min_token_len":2,"max_token_len":4`, "r ru café runner", "3.0"},
	} {
		const document = `{"model":"qdrant/bm25","text":%q,"options":{%s}}`
		stored := fmt.Sprintf(document, "The cafés, running", c.options)
		f.ok("PUT C/points", `{"points":[{"id":1,"vector":{"s":`+stored+`}}]}`)
		want := `{"points":[]}`
		if c.score != "" {
			want = `{"points":[{"id":1,"version":0,"score":` + c.score + `}]}`
		}
		f.expect("POST C/points/query", `{"using":"s","query":`+fmt.Sprintf(document, c.query, c.options)+`}`, want)
	}
}

func TestTheModifierChanges(t *testing.T) {
	f := ofEveryKind(t)
	f.ok("PUT C/points", `{"points":[{"id":1,"vector":{"s":{"indices":[7],"values":[1]}}}]}`)
	replica := openAt(t, f.dir, Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	for _, c := range [][2]string{{"idf", "0.28768"}, {"none", "1.0"}} { // ln(1 + 0.5/1.5)
		f.ok("PATCH C", `{"sparse_vectors":{"s":{"modifier":"`+c[0]+`"}}}`)
		f.ok("PATCH C", `{"sparse_vectors":{"s":{"index":{"on_disk":true}}}}`)
		eventually(t, "the replica's score of "+c[1], func() bool {
			const query = `{"using":"s","query":{"indices":[7],"values":[1]}}`
			return strings.Contains(replica.ok("POST C/points/query", query), `"score":`+c[1])
		})
		f = f.reopened()
		f.expectMember("GET C", "config.params.sparse_vectors.s", `{"modifier":"`+c[0]+`","index":{"on_disk":true}}`)
	}
	f.refuses("PATCH C", `{"sparse_vectors":{"x":{}},"metadata":{"a":1}}`, 400, "Not existing vector name")
	f.refuses("PATCH C", `{"sparse_vectors":{"d":{"modifier":"idf"}}}`, 400, "is a dense vector")
	f.refuses("PATCH C", `{"sparse_vectors":{"s":{"modifier":"tf"}}}`, 400, "idf or none")
	f.expectMember("GET C", "config.metadata", "null")
}

func TestDatatypes(t *testing.T) {
	zeros := strings.Repeat(",0", 14)
	for datatype, want := range map[string]string{
		"float32": "[-1,0.1,300.7", "float16": "[-1,0.099975586,300.75", "uint8": "[0,0,255",
	} {
		f := openAt(t, t.TempDir(), Options{})
		params := `{"size":17,"distance":"Euclid","datatype":"` + datatype + `"}`
		f.ok("PUT C", `{"vectors":`+params+`}`)
		f.ok("PUT C/points", `{"points":[{"id":1,"vector":[-1,0.1,300.7`+zeros+`]}]}`)
		f = f.reopened()
		f.expectMember("GET C", "config.params.vectors", params)
		f.expectMember("GET C/points/1", "vector", want+zeros+"]")
	}
}

func TestNamedVectorsComeAndGo(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{}`)
	f.ok("PUT C/points", `{"points":[{"id":1,"vector":{},"payload":{"a":1}}]}`)
	f.expectMember("GET C", "config.params.vectors", `{}`)
	replica := openAt(t, f.dir, Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	replica.ok("GET C", "")
	replica.refuses("DELETE C/vectors/v", "", 403, "read-only")

	const dense = `{"size":2,"distance":"Dot"}`
	for range 2 {
		f.ok("PUT C/vectors/v", `{"dense":`+dense+`}`)
		f.ok("PUT C/vectors/s", `{"sparse":{"modifier":"idf","datatype":"float16"}}`)
	}
	f.refuses("PUT C/vectors/v", `{"sparse":{}}`, 400, "already exists")
	f.refuses("PUT C/vectors/w", `{}`, 400, "dense or sparse")
	f.refuses("PUT C/vectors/w", `{"dense":{"size":0,"distance":"Dot"}}`, 422, "size: value 0 invalid")
	f.ok("PUT C/points/vectors", `{"points":[{"id":1,"vector":{"v":[1,2],"s":{"indices":[1],"values":[1]}}}]}`)
	eventually(t, "the replica's search", func() bool {
		_, reply := replica.do("POST C/points/query", `{"query":[1,1],"using":"v"}`)
		return strings.Contains(reply, `"score":3.0`)
	})
	f.ok("PATCH C", `{"vectors":{"v":{"on_disk":true}}}`)
	for range 2 {
		f.ok("DELETE C/vectors/v", "")
	}
	f.refuses("POST C/points/query", `{"query":[1,1],"using":"v"}`, 400, "Not existing vector name")
	f.ok("PUT C/vectors/v", `{"dense":`+dense+`}`)

	f = f.reopened()
	f.expect("GET C/points/1", "", `{"id":1,"payload":{"a":1},"vector":{"s":{"indices":[1],"values":[1.0]}}}`)
	f.expectMember("GET C", "config.params.vectors.v", dense)
	f.expectMember("GET C", "config.params.sparse_vectors.s", `{"modifier":"idf","index":{"datatype":"float16"}}`)
}

func TestRequestsGoOnWhileAVectorIsReplaced(t *testing.T) {
	f := filled(t, Options{})
	var clients sync.WaitGroup
	clients.Go(func() {
		for i := range 10 {
			f.ok("PUT C/vectors/v", fmt.Sprintf(`{"dense":{"size":%d,"distance":"Cosine"}}`, 1+i%2))
			f.ok("DELETE C/vectors/v", "")
		}
	})
	for range 2 {
		clients.Go(func() {
			for range 10 {
				f.ok("PUT C/points", `{"points":[{"id":5,"vector":[1,1]}]}`)
				f.ok("POST C/points/query", `{"query":[1,1],"with_vector":true}`)
				if status, reply := f.do("PUT C/points", `{"points":[{"id":6,"vector":{"v":[2]}}]}`); status >= 500 {
					t.Error(status, reply)
				}
			}
		})
	}
	clients.Wait()
	f.expectMember("GET C/points/5", "vector", "[1,1]")
}

func TestColumnsThatAProgramAdded(t *testing.T) {
	f := filled(t, Options{})
	must(t, f.Close())
	index, err := segivf.Open(filepath.Join(f.dir, "c"), segivf.Options{})
	must(t, err)
	must(t, index.AddColumn(t.Context(), "s", segivf.Column{Kind: segivf.TextColumn}))
	must(t, index.AddColumn(t.Context(), "m", segivf.Column{Kind: segivf.MultivectorColumn, Dim: 2}))
	must(t, index.Close())

	f = openAt(t, f.dir, Options{})
	f.expectMember("GET C", "config.params.sparse_vectors", `{"s":{"modifier":"idf"}}`)
	f.expectMember("GET C", "config.params.vectors.m", `{"size":2,"distance":"Cosine",
		"multivector_config":{"comparator":"max_sim"},"quantization_config":{"scalar":{"type":"int8"}}}`)
	f.ok("PUT C/points", `{"points":[{"id":77,"vector":[50,0],"payload":{"s":"plums"}}]}`)
	const document = `{"text":"plum","model":"qdrant/bm25"}`
	f.refuses("POST C/points/query", `{"query":`+document+`,"using":"s"}`, 200, `{"points":[{"id":77,`)
	f.refuses("PUT C/points", `{"points":[{"id":77,"vector":{"s":`+document+`}}]}`, 400, "words of a payload field")
	f.refuses("POST C/points/vectors/delete", `{"points":[77],"vector":["s"]}`, 400, "text")
	for _, query := range []string{
		`77`, `{"nearest":` + document + `,"mmr":{}}`, `{"recommend":{"positive":[` + document + `]}}`,
	} {
		f.refuses("POST C/points/query", `{"using":"s","query":`+query+`}`, 400, "takes only a nearest query")
	}
	f.refuses("POST C/points/search/matrix/pairs", `{"using":"s"}`, 400, "takes only a nearest query")
}
