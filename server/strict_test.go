package server

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
)

func (f fixture) strictly(limits string) {
	f.t.Helper()
	f.ok("PATCH C", `{"strict_mode_config":{`+limits+`}}`)
}

// withEveryKind returns a server whose collection c has two points, with a dense, a sparse and a multivector each.
func withEveryKind(t *testing.T) fixture {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"":{"size":2,"distance":"Dot"},
		"m":{"size":1,"distance":"Dot","multivector_config":{"comparator":"max_sim"}}},"sparse_vectors":{"s":{}}}`)
	f.ok("PUT C/points", twoPoints)
	return f
}

const twoPoints = `{"points":[
	{"id":1,"vector":{"":[1,0],"m":[[1],[2],[3]],"s":{"indices":[1,2],"values":[1,1]}},"payload":{"n":1,"k":"a"}},
	{"id":2,"vector":{"":[0,1],"m":[[1]],"s":{"indices":[1],"values":[1]}},"payload":{"n":2,"k":"b"}}]}`

func TestEachStrictLimitHoldsJustPastItsValue(t *testing.T) {
	const (
		query = "POST C/points/query"
		two   = `{"filter":{"must":[{"has_id":[1,2,3]},
			{"should":{"nested":{"key":"l","filter":{"must":` + nIsOne + `}}}}]}}`
		setOnN   = `{"payload":{"n":1},"filter":{"must":` + nIsOne + `}}`
		formula  = `{"prefetch":{"limit":2},"query":{"formula":{"neg":"n"}}}`
		prefetch = `{"prefetch":{"query":[1,0],"limit":5,"params":{"hnsw_ef":7,"exact":true}},"query":[1,0],"limit":1}`
	)
	for _, c := range [][6]string{ // the limit; a value that refuses, and one that allows; the request; the cause
		{"max_query_limit", "4", "5", query, prefetch, `\"limit\"`},
		{"max_query_limit", "4", "5", "POST C/points/scroll", `{"limit":5}`, "5 > 4"},
		{"max_query_limit", "4", "5", "POST C/points/scroll", `{"limit":5,"order_by":"n"}`, "5 > 4"},
		{"max_query_limit", "4", "5", "POST C/facet", `{"key":"k","limit":5}`, "5 > 4"},
		{"max_query_limit", "5", "6", query + "/groups", `{"group_by":"k","limit":2,"group_size":3}`, "6 > 5"},
		{"max_query_limit", "5", "6", "POST C/points/search/matrix/pairs", `{"sample":3,"limit":2}`, "6 > 5"},
		{"max_timeout", "2", "3", query + "?timeout=3", `{}`, "timeout"},
		{"max_timeout", "2", "3", "PUT C/points?timeout=3", twoPoints, "timeout"},
		{"search_max_batchsize", "1", "2", query + "/batch", `{"searches":[{},{}]}`, "batch size"},
		{"search_max_hnsw_ef", "6", "7", query, prefetch, "hnsw_ef"},
		{"search_max_oversampling", "1.5", "2", query, `{"params":{"quantization":{"oversampling":2}}}`, "1.5"},
		{"search_allow_exact", "false", "true", query, prefetch, "exact"},
		{"search_allow_exact", "false", "true", "POST C/points/count", `{}`, "exact"},
		{"filter_max_conditions", "1", "2", "POST C/points/count", two, "2 conditions"},
		{"condition_max_size", "2", "3", "POST C/points/scroll", two, "3 values"},
		{"unindexed_filtering_retrieve", "false", "true", query, two, "l[].n"},
		{"unindexed_filtering_retrieve", "false", "true", query, `{"filter":{"where":"n = 1"}}`, "where"},
		{"unindexed_filtering_retrieve", "false", "true", query + "/groups", `{"group_by":"k"}`, "Index required"},
		{"unindexed_filtering_retrieve", "false", "true", query, formula, "formula"},
		{"unindexed_filtering_update", "false", "true", "POST C/points/payload", setOnN, "Index required"},
		{"unindexed_filtering_update", "false", "true", "POST C/points/delete", two, "Index required"},
		{"upsert_max_batchsize", "1", "2", "PUT C/points", twoPoints, "upsert limit"},
		{"multivector_config", `{"m":{"max_vectors":2}}`, `{"m":{"max_vectors":3}}`, "PUT C/points", twoPoints, "3 w"},
		{"sparse_config", `{"s":{"max_length":1}}`, `{}`, "PUT C/points", twoPoints, "2 were"},
		{"max_points_count", "2", "3", "PUT C/points", twoPoints, "points count"},
		{"max_collection_vector_size_bytes", "32", "33", "PUT C/points", twoPoints, "vector storage"},
		{"max_collection_payload_size_bytes", "8", "100", "POST C/points/payload", setOnN, "payload storage"},
		{"max_payload_index_count", "0", "1", "PUT C/index", `{"field_name":"n","field_schema":"float"}`, "maximum"},
	} {
		f := withEveryKind(t)
		f.strictly(fmt.Sprintf(`"enabled":true,%q:%s`, c[0], c[1]))
		f.refuses(c[3], c[4], 400, c[5])
		f.strictly(fmt.Sprintf(`%q:%s`, c[0], c[2]))
		f.ok(c[3], c[4])
		f.strictly(fmt.Sprintf(`"enabled":false,%q:%s`, c[0], c[1]))
		f.ok(c[3], c[4])
		must(t, f.Close())
	}
}

const nIsOne = `{"key":"n","match":{"value":1}}`

func TestStrictModeIsKeptAndChecked(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	const create = `{"vectors":{"size":2,"distance":"Dot"},"strict_mode_config":{"enabled":true,"max_points_count":%d}}`
	f.refuses("PUT C", fmt.Sprintf(create, 0), 422, "max_points_count")
	f.ok("PUT C", fmt.Sprintf(create, 1))
	f.strictly(`"max_query_limit":3,"max_points_count":null,"max_resident_memory_percent":100`)
	f.refuses("PATCH C", `{"strict_mode_config":{"max_timeout":5,"read_rate_limit":0}}`, 422, "read_rate_limit")
	f.refuses("PATCH C", `{"strict_mode_config":{"enabled":true,"max_querry_limit":1}}`, 400, "unknown field")
	must(t, f.Close())
	f = openAt(t, f.dir, Options{})
	f.refuses("GET C", "", 200,
		`{"enabled":true,"max_query_limit":3,"max_points_count":1,"max_resident_memory_percent":100}`)
	const point = `{"points":[{"id":1,"vector":[1,0]}]}`
	f.ok("PUT C/points", point)
	f.refuses("PUT C/points", point, 400, "points count")
	f.ok("POST C/points/delete", `{"points":[1]}`)
	f.service.MachineMemory = mib
	f.refuses("PUT C/points", point, 400, "of the memory")
}

func TestAConditionNeedsItsKindOfIndex(t *testing.T) {
	f := withEveryKind(t)
	f.strictly(`"enabled":true,"unindexed_filtering_retrieve":false`)
	for _, c := range [][3]string{ // a test, an index that doesn't serve it, and one that does
		{`"match":{"value":"a"}`, `"uuid"`, `"keyword"`},
		{`"match":{"any":["550e8400-e29b-41d4-a716-446655440000"]}`, `"text"`, `"uuid"`},
		{`"match":{"except":[1]}`, `{"type":"integer","lookup":false}`, `"integer"`},
		{`"match":{"value":true}`, `"integer"`, `"bool"`},
		{`"match":{"prefix":"a"}`, `"keyword"`, `{"type":"keyword","prefix":true}`},
		{`"match":{"text":"a"}`, `"keyword"`, `"text"`},
		{`"match":{"phrase":"a"}`, `"text"`, `{"type":"text","phrase_matching":true}`},
		{`"range":{"lt":1}`, `{"type":"integer","range":false}`, `"float"`},
		{`"range":{"lt":"2024-01-01"}`, `"float"`, `"datetime"`},
		{`"geo_radius":{"center":{"lat":0,"lon":0},"radius":1}`, `"float"`, `"geo"`},
	} {
		count := `{"filter":{"must_not":{"key":"x",` + c[0] + `}}}`
		f.ok("PUT C/index", `{"field_name":"x","field_schema":`+c[1]+`}`)
		f.refuses("POST C/points/count", count, 400, "Index required")
		f.ok("PUT C/index", `{"field_name":"x","field_schema":`+c[2]+`}`)
		f.ok("POST C/points/count", count)
	}
	f.ok("POST C/points/count", `{"filter":{"should":[{"is_empty":{"key":"x"}},{"key":"y","match":{"any":[]}}]}}`)
	f.refuses("POST C/points/count", `{"filter":{"must":{"is_null":{"key":"y"}}}}`, 400, "Index required")
}

func TestWithoutAGraphOnlyTenantsSearch(t *testing.T) {
	f := withEveryKind(t)
	f.ok("PATCH C", `{"hnsw_config":{"m":0},"strict_mode_config":{"enabled":true,"search_allow_exact":false}}`)
	f.ok("PUT C/index", `{"field_name":"k","field_schema":{"type":"keyword","is_tenant":true}}`)
	const ofTenant = `{"query":[1,0],"filter":{"must":{"key":"k","match":{"value":"a"}}}}`
	f.refuses("POST C/points/query", ofTenant, 400, "payload_m")
	f.ok("PATCH C", `{"hnsw_config":{"payload_m":16}}`)
	f.ok("POST C/points/query", ofTenant)
	f.refuses("POST C/points/query", `{"query":[1,0]}`, 400, "tenant")
	f.ok("POST C/points/query", `{"prefetch":{"query":1,"using":"s"},"query":[1,0]}`)
}

func TestStrictModeHoldsOverGRPC(t *testing.T) {
	g := withGRPC(withEveryKind(t), nil)
	g.answers("Collections/Update", `C strict_mode_config{enabled:true max_timeout:1 read_rate_limit:1}`, `result:true`)
	g.fails("Points/Query", `C timeout:2`, codes.InvalidArgument, "timeout")
	g.fails("Points/Get", `C ids{num:1} ids{num:2}`, codes.ResourceExhausted, "rate limit")
}

func TestRateLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whose clock moves only in a Sleep
		f := withEveryKind(t)
		f.strictly(`"enabled":true,"read_rate_limit":6,"write_rate_limit":3`)
		waits := func(route, body, seconds string) {
			t.Helper()
			w := httptest.NewRecorder()
			f.ServeHTTP(w, request(route, strings.NewReader(body)))
			if w.Code != 429 || w.Header().Get("Retry-After") != seconds {
				t.Errorf("%s %s: %d %v %s", route, body, w.Code, w.Header(), w.Body)
			}
		}
		f.ok("POST C/points/query", `{"query":1,"using":"m"}`) // the point, and its three vectors
		f.ok("POST C/points/count", `{"filter":{"must":`+nIsOne+`}}`)
		waits("POST C/points", `{"ids":[1,2,3]}`, "30")
		waits("GET C/points/1", "", "10")
		waits("POST C/points", `{"ids":[1,2,3,4,5,6,7]}`, "")

		f.ok("POST C/points/payload", `{"payload":{"a":1},"filter":{}}`)
		waits("PUT C/points", twoPoints, "20")
		time.Sleep(30 * time.Second)
		f.ok("PUT C/points", twoPoints)
		f.ok("POST C/points", `{"ids":[1,2,3]}`)
	})
}
