package server

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const everyCondition = `{"must":[{"key":"n","range":{"gte":1,"lt":1e19}},{"has_id":[2,10]},{"has_vector":""}],
	"should":[{"key":"s","match":{"text":"fox red"}},{"key":"n","match":{"any":[1,"a"]}},
		{"key":"t","range":{"gt":"2024-01-01"}},{"slice":{"total":2,"index":1}},{"where":"n > 1"},
		{"nested":{"key":"l","filter":{"must_not":{"key":"a","match":{"except":[1]}}}}}],
	"min_should":{"min_count":1,"conditions":[{"is_null":{"key":"l[0].a"}},
		{"key":"l","values_count":{"gt":0}},{"key":"x","is_empty":true}]}}`

const everyArea = `{"should":[{"key":"g","geo_radius":{"center":{"lat":1,"lon":2},"radius":3}},
	{"key":"g","geo_bounding_box":{"top_left":{"lat":2,"lon":1},"bottom_right":{"lat":1,"lon":2}}},
	{"key":"g","geo_polygon":{"interiors":[],"exterior":{"points":[
		{"lat":0,"lon":0},{"lat":1,"lon":0},{"lat":0,"lon":1},{"lat":0,"lon":0}]}}}]}`

const multivectorSample = `{"dense":{"size":2,"distance":"Manhattan","multivector_config":{"comparator":"max_sim"}}}`

// forSamples returns a server with all that the samples name.
func forSamples(t testing.TB) fixture {
	f := filled(t, Options{})
	f.ok("PUT C/vectors/m", multivectorSample)
	f.ok("PUT C/vectors/s", `{"sparse":{"modifier":"idf"}}`)
	return f
}

// samples are valid requests that between them use every decoder.
var samples = map[string]string{
	"PUT /collections/new": `{"strict_mode_config":{"enabled":true,"max_timeout":9,"search_max_oversampling":2,
		"sparse_config":{"s":{"max_length":9}}},
		"vectors":{"a":{"size":2,"distance":"Cosine","datatype":"uint8"}},
		"quantization_config":{"scalar":{}},"metadata":{"a":[1]},"sparse_vectors":{"s":{"modifier":"idf"}}}`,
	"PATCH C":         `{"metadata":{"a":null},"strict_mode_config":{"enabled":true}}`,
	"PATCH C/":        `{"vectors":{"":{"hnsw_config":{"m":1}}},"sparse_vectors":{"s":{"modifier":"idf"}}}`,
	"PUT C/vectors/m": multivectorSample,
	"PUT C/points/": `{"points":[{"id":3,"vector":{"m":[[1,2],[3,4]],"s":{"indices":[1,2],"values":[3,4]}}},
		{"id":4,"vector":{"s":{"text":"a fox","model":"bm25","options":{"k":1,"b":1,"avg_len":2,"language":"en",
		"tokenizer":"prefix","min_token_len":1,"max_token_len":2}}}}]}`,
	"PUT C/index": `{"field_name":"s",
		"field_schema":{"type":"text","tokenizer":"prefix","min_token_len":1,"max_token_len":3,
		"stopwords":{"languages":["english"],"custom":["a"]},"stemmer":{"type":"snowball","language":"english"}}}`,
	"POST C/facet":          `{"key":"n","limit":2,"exact":true,"filter":` + everyArea + `}`,
	"POST C/points/scroll/": `{"order_by":{"key":"n","direction":"desc","start_from":1},"limit":1}`,
	"PUT C/points": `{"points":[{"id":2,"vector":{"":[1,2]},"payload":{"n":[1,2.5,{"a":null}]}}],
		"update_mode":"upsert"}`,
	"PUT C/points/vectors": `{"points":[{"id":10,"vector":[1,2]}],"update_filter":` + everyCondition + `}`,
	"POST C/points": `{"ids":[2,"00000000-0000-0000-0000-000000000001"],
		"with_payload":{"exclude":["l[].a"]},"with_vector":[""]}`,
	"POST C/points/scroll": `{"offset":2,"limit":1,"with_payload":["n"],"filter":` + everyCondition + `}`,
	"POST C/points/count":  `{"exact":true,"filter":` + everyCondition + `}`,
	"POST C/points/query": `{"query":{"nearest":[1,2],"mmr":{"diversity":0.5,"candidates_limit":3}},"using":"",
		"limit":2,"offset":1,"score_threshold":0,"params":{"exact":true}}`,
	"POST C/points/query/": `{"query":{"indices":[1],"values":[1]},"using":"s","params":{"idf":{"corpus":{}}}}`,
	"POST C/points/query?explain=true": `{"query":{"rrf":{"k":2,"weights":[1,2,1]}},"score_threshold":0,"prefetch":[
		{"query":{"discover":{"target":2,"context":{"positive":[1,0],"negative":[0,1]}}},"limit":2,
			"lookup_from":{"collection":"c","vector":""}},
		{"query":{"sample":"random"},"prefetch":{"query":{"order_by":{"key":"n","direction":"desc","start_from":3}}}},
		{"query":{"relevance_feedback":{"target":[1,2],"strategy":{"naive":{"a":1,"b":1,"c":1}},
			"feedback":[{"example":[1,0],"score":1},{"example":[0,1],"score":0}]}}}]}`,
	"POST C/points/query/batch?explain=true": `{"searches":[{"prefetch":{"query":{"context":[]}},"query":{
		"defaults":{"n":1,"$score[1]":2,"t":"2024-01-01","g":{"lat":1,"lon":2}},"formula":{"sum":["$score",{"neg":"n"},
		{"mult":[2,{"has_id":[2]}]},{"div":{"left":1,"right":0,"by_zero_default":1}},{"pow":{"base":2,"exponent":2}},
		{"gauss_decay":{"x":{"datetime_key":"t"},"target":{"datetime":"2024-01-02"},"scale":9,"midpoint":0.5}},
		{"geo_distance":{"origin":{"lat":0,"lon":0},"to":"g"}}]}}},{"prefetch":[{}],"query":{"fusion":"dbsf"}}]}`,
	"POST C/points/recommend/groups": `{"positive":[2,[1,0]],"negative":[[0,1]],"strategy":"best_score","top":2,
		"group_by":"n","group_size":2,"with_lookup":{"collection":"c","with_vectors":true}}`,
	"POST C/points/discover":              `{"target":[1,1],"context":[{"positive":2,"negative":10}],"offset":1}`,
	"POST C/points/search/matrix/offsets": `{"sample":3,"limit":2,"using":"","filter":{}}`,

	"POST C/points/query/batch":  `{"searches":[{"query":10,"with_vector":true},{"query":[1,2]},{"limit":1}]}`,
	"POST C/points/query/groups": `{"query":[1,2],"group_by":"l[].a","group_size":2,"limit":2}`,
	"POST /collections/aliases": `{"actions":[{"create_alias":{"alias_name":"a","collection_name":"c"}},
		{"rename_alias":{"old_alias_name":"a","new_alias_name":"b"}},{"delete_alias":{"alias_name":"b"}}]}`,
	"POST C/points/search":         `{"vector":{"name":"","vector":[1,2]},"limit":1}`,
	"POST C/points/payload":        `{"points":[10],"key":"l[].b","payload":{"a":1}}`,
	"POST C/points/payload/delete": `{"keys":["l[0].b","x"],"filter":{}}`,
	"POST C/points/batch": `{"operations":[{"upsert":{"batch":{"ids":[7],"vectors":[[1,2]],"payloads":[{}]}}},
		{"overwrite_payload":{"points":[7],"payload":{}}},
		{"clear_payload":{"points":[7]}},
		{"delete_vectors":{"vector":[""],"filter":{"must":{"has_id":[7]}}}},{"delete":{"points":[7]}}]}`,
}

var sampleRoutes = slices.Sorted(maps.Keys(samples))

func (f fixture) survives(route, body string) {
	status, reply := f.do(route, body)
	if status >= 500 || !json.Valid([]byte(reply)) {
		f.t.Fatalf("%s %s: %d %s", route, body, status, reply)
	}
	f.ok("DELETE /collections/new", "")
}

func FuzzRequest(f *testing.F) {
	for i, route := range sampleRoutes {
		f.Add(uint8(i), samples[route])
	}
	server := forSamples(f)
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		fixture{server.Server, t, server.dir}.survives(sampleRoutes[int(route)%len(sampleRoutes)], body)
	})
}

// TestAwkwardValues keeps the JSON valid, which a fuzzer's changes to bytes seldom do.
func TestAwkwardValues(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	awkward := strings.Fields(
		`null true 0 -1 1.5 65536 1e38 1e-45 1e999 9223372036854775807 18446744073709551615
		"" "a[" "\u0000" [] {} [null] [[]] {"":{}} [0,0]`)
	starts := regexp.MustCompile(`[:\[,]\s*`)
	f := forSamples(t)
	for _, route := range sampleRoutes {
		f.ok(route, samples[route])
	}
	for _, route := range sampleRoutes {
		sample := samples[route]
		for _, before := range starts.FindAllStringIndex(sample, -1) {
			var value json.RawMessage
			rest := sample[before[1]:]
			if json.NewDecoder(strings.NewReader(rest)).Decode(&value) != nil ||
				strings.HasPrefix(rest[len(value):], ":") {
				continue
			}
			for i, other := range awkward {
				if i == 0 || random.IntN(2) == 0 {
					f.survives(route, sample[:before[1]]+other+rest[len(value):])
				}
			}
		}
	}
}
