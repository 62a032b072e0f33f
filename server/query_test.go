package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// shop returns a server whose collection c has five points on a line, and whose collection other has two.
func shop(t *testing.T, o Options) fixture {
	f := openAt(t, t.TempDir(), o)
	f.ok("PUT C", `{"vectors":{"":{"size":2,"distance":"Dot"},"e":{"size":1,"distance":"Euclid"},
		"c":{"size":2,"distance":"Cosine"},
		"m":{"size":1,"distance":"Dot","multivector_config":{"comparator":"max_sim"}}},
		"sparse_vectors":{"s":{"modifier":"idf"},"plain":{}}}`)
	var points []string
	for n := 1; n <= 5; n++ {
		points = append(points, fmt.Sprintf(`{"id":%d,"vector":{"":[%[1]d,%[2]d],"e":[%[1]d],"c":[%[1]d,%[2]d],
			"m":[[%[1]d],[-1]],"s":{"indices":[%[3]d],"values":[%[1]d]},"plain":{"indices":[%[3]d],"values":[%[1]d]}},
			"payload":{"price":%[2]d,"kind":%[3]d,"at":"2024-01-0%[1]dT00:00:00Z","place":{"lat":%[1]d,"lon":0}}}`,
			n, 6-n, n%2))
	}
	f.ok("PUT C/points", `{"points":[`+strings.Join(points, ",")+`]}`)
	f.ok("POST C/points/payload", `{"points":[1],"payload":{"bonus":[7],"tags":[1,2]}}`)
	f.ok("PUT C/index", `{"field_name":"price","field_schema":"integer"}`)
	f.ok("PUT /collections/other", `{"vectors":{"v":{"size":2,"distance":"Dot"}}}`)
	f.ok("PUT /collections/other/points", `{"points":[{"id":1,"vector":{"v":[0,1]},"payload":{"name":"odd"}},
		{"id":9,"vector":{"v":[1,0]}}]}`)
	return f
}

type scoredPoint struct {
	ID    int
	Score float64
}

func brief(hits []scoredPoint) string {
	var words []string
	for _, h := range hits {
		words = append(words, fmt.Sprintf("%d:%s", h.ID, strconv.FormatFloat(h.Score, 'g', 4, 64)))
	}
	return strings.Join(words, " ")
}

// ranks checks the ids and the scores, to four digits, that points/query gives.
func (f fixture) ranks(body, want string) {
	f.t.Helper()
	var result struct{ Points []scoredPoint }
	if reply := f.ok("POST C/points/query", body); reply != "" {
		must(f.t, json.Unmarshal([]byte(reply), &result))
	}
	if got := brief(result.Points); got != want {
		f.t.Errorf("%s:\n got %s\nwant %s", body, got, want)
	}
}

func TestEveryKindOfQuery(t *testing.T) {
	f := shop(t, Options{})
	const two = `"prefetch":[{"query":[1,0],"limit":3},{"query":[0,1],"limit":3}],`
	const odd = `{"must":{"key":"kind","match":{"value":1}}}`
	for _, c := range [][2]string{
		{`{"query":{"indices":[0],"values":[2]},"using":"plain"}`, "4:8 2:4"},
		{`{"query":{"indices":[],"values":[]},"using":"plain"}`, ""},
		{`{"query":3,"using":"plain"}`, "5:15 1:3"},
		{`{"query":[[2],[-3]],"using":"m","limit":2}`, "5:13 4:11"},
		{`{"query":[0,0],"using":"c","limit":2,"offset":1}`, "2:0 3:0"},
		{`{"query":{"mmr":{},"nearest":[0,0]},"using":"c","limit":1}`, "1:0"},
		{`{"query":{"nearest":[1,0],"mmr":{"candidates_limit":0}}}`, ""},
		{`{"query":[1,0],"limit":18446744073709551615,"offset":3}`, "2:2 1:1"},
		{`{"query":[1,0],"offset":18446744073709551615}`, ""},
		{`{"query":[1,0],"limit":1,"prefetch":{},"lookup_from":{}}`, "5:5"},
		{`{"query":{"order_by":"price"},"limit":2,"offset":1}`, "4:1 3:1"},
		{`{"query":{"sample":"random"},"prefetch":{"limit":1}}`, "1:1"},
		{`{"query":{"order_by":"price"},"prefetch":{"limit":2}}`, "2:1 1:1"},
		{`{"query":[2.2],"using":"e","prefetch":{"query":1,"limit":2}}`, "2:0.2 3:0.8"},

		{`{"query":{"indices":[1],"values":[1]},"using":"s","limit":1,"params":{"idf":"global"}}`, "5:2.695"},
		{
			`{"query":{"indices":[1],"values":[1]},"using":"s","limit":1,"params":{"idf":{"corpus":` + odd + `}}}`,
			"5:0.6677",
		},

		{`{` + two + `"query":{"fusion":"rrf"}}`, "1:0.5 3:0.5 5:0.5 2:0.3333 4:0.3333"},
		{`{` + two + `"query":{"fusion":"rrf"},"score_threshold":0.5}`, "1:0.5 3:0.5 5:0.5"},
		{`{` + two + `"query":{"fusion":"rrf"},"offset":2,"limit":2}`, "5:0.5 2:0.3333"},
		{`{` + two + `"query":{"rrf":{"k":1,"weights":[3,0]}},"limit":3}`, "5:3 4:1.5 3:1"},
		{`{` + two + `"query":{"fusion":"dbsf"},"offset":3}`, "2:0.5 4:0.5"},
		{`{` + two + `"query":{"fusion":"rrf"},"filter":` + odd + `}`, "1:0.75 5:0.75 3:0.6667"},
		{`{"prefetch":{` + two + `"query":{"fusion":"rrf"},"limit":3},"query":[0,1],"score_threshold":1}`, "1:5 3:3"},

		{`{"query":{"recommend":{"positive":[4,5],"negative":[[9,0]]}}}`, "1:15 2:12 3:9"},
		{`{"query":{"recommend":{"positive":[[30,0],[0,40]]}},"using":"c","limit":1}`, "3:0.9899"},
		{
			`{"query":{"recommend":{"positive":[1],"negative":[4],"strategy":"best_score"}},"using":"e"}`,
			"2:0.25 3:-0.25 5:-0.25",
		},
		{`{"query":{"recommend":{"positive":[1,2],"strategy":"sum_scores"}},"using":"e","limit":2}`, "3:-5 4:-13"},
		{
			`{"query":{"discover":{"target":[5],"context":{"positive":1,"negative":4}}},"using":"e"}`,
			"2:1.05 5:-0.5 3:-0.9",
		},
		{`{"query":{"context":[{"positive":1,"negative":4}]},"using":"e"}`, "2:0 3:-0.75 5:-0.9375"},
		{`{"query":{"context":null},"limit":1}`, "1:0"},
		{
			`{"query":{"relevance_feedback":{"target":[1,0],"strategy":{"naive":{"a":2,"b":2,"c":0.5}},
			"feedback":[{"example":[0,1],"score":3},{"example":[1,0],"score":1}]}},"limit":2}`,
			"1:10 2:8",
		},

		{`{"query":1,"lookup_from":{"collection":"other","vector":"v"},"limit":2}`, "1:5 2:4"},
		{`{"query":1,"lookup_from":{"collection":"c","vector":"c"},"limit":1}`, "2:4.315"},
	} {
		f.ranks(c[0], c[1])
	}
	f.expect("POST C/points/query",
		`{"query":{"order_by":{"key":"price","direction":"desc","start_from":4}},"limit":1}`,
		`{"points":[{"id":2,"version":0,"score":1.0,"order_value":4}]}`)
}

func TestExamplesUnderEuclidCountSquares(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":1,"distance":"Euclid","multivector_config":{"comparator":"max_sim"}}}`)
	f.ok("PUT C/points", `{"points":[{"id":1,"vector":[[0]]},{"id":2,"vector":[[3],[20]]}]}`)
	f.ranks(`{"query":{"recommend":{"positive":[[[0],[1]],[[9]]],"strategy":"sum_scores"}}}`, "2:-49 1:-82")
}

func TestDocumentsAsQueriesAndExamples(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":1,"distance":"Dot"},"sparse_vectors":{"s":{"modifier":"idf"}}}`)
	document := func(text string) string { return `{"text":"` + text + `","model":"qdrant/bm25"}` }
	for id, text := range []string{"red foxes", "a red hen", "blue whales"} {
		point := fmt.Sprintf(`{"id":%d,"vector":{"":[%[1]d],"s":%s}}`, id, document(text))
		f.ok("PUT C/points", `{"points":[`+point+`]}`)
	}
	ranked := func(query string) string {
		return `{"query":{"rrf":{"k":1}},"prefetch":{"using":"s","query":` + query + `}}`
	}
	f.ranks(ranked(document("the red fox")), "0:1 1:0.5")
	f.ranks(ranked(document("the")), "")
	f.ranks(ranked(`{"recommend":{"positive":[`+document("red")+`],"negative":[`+document("fox")+`]}}`), "1:1 0:0.5")
}

func TestEveryExpressionOfAFormula(t *testing.T) {
	f := shop(t, Options{})
	query := func(expression string) string {
		return `{"prefetch":[{"query":[0,2],"limit":1},{"query":[1,0],"limit":1}],"filter":{"must":{"has_id":[1,2]}},
			"query":{"formula":` + expression + `,"defaults":{"$score[1]":-1,"bonus":0.5}}}`
	}
	for _, c := range [][2]string{
		{`"$score"`, "1:10 2:0"},
		{`{"sum":["$score[1]","bonus"]}`, "1:6 2:2.5"},
		{`{"mult":["price",-2]}`, "2:-8 1:-10"},
		{`{"neg":{"abs":-3}}`, "1:-3 2:-3"},
		{`{"sqrt":"price"}`, "1:2.236 2:2"},
		{`{"ln":{"exp":{"log10":100}}}`, "1:2 2:2"},
		{`{"has_id":[2]}`, "2:1 1:0"},
		{`{"must_not":{"has_vector":""}}`, "1:0 2:0"},

		{`{"pow":{"base":"price","exponent":2}}`, "1:25 2:16"},
		{`{"div":{"left":"price","right":"kind","by_zero_default":9}}`, "2:9 1:5"},
		{`{"mult":[{"key":"tags","values_count":{"gt":0}},"tags[1]"]}`, "1:2 2:0"},
		{`{"geo_distance":{"origin":{"lat":1,"lon":0},"to":"place"}}`, "2:1.112e+05 1:0"},
		{`{"lin_decay":{"x":"price","target":1,"scale":2,"midpoint":0.4}}`, "2:0.1 1:0"},
		{`{"gauss_decay":{"x":"price","scale":2}}`, "2:0.0625 1:0.01314"},
		{`{"exp_decay":{"x":{"datetime_key":"at"},"target":{"datetime":"2024-01-03"},"scale":86400}}`, "2:0.5 1:0.25"},
	} {
		f.ranks(query(c[0]), c[1])
	}
	for expression, cause := range map[string]string{
		`"absent"`:                           "absent needs one number",
		`{"mult":["kind","tags"]}`:           "has 2 values",
		`"at"`:                               "at is not a number",
		`"$scores"`:                          "is not a variable",
		`{"div":{"left":1,"right":"kind"}}`:  "for point 2: div gives the non-finite",
		`{"sqrt":-1}`:                        "non-finite",
		`{"exp":100}`:                        "non-finite as a float32",
		`{"pow":{"base":2}}`:                 "pow lacks an operand",
		`{"abs":1,"neg":1}`:                  "further member",
		`{"datetime":"soon"}`:                "not a datetime",
		`{"exp_decay":{"x":1,"midpoint":1}}`: "midpoint",
		`{"lin_decay":{"x":1,"scale":0}}`:    "scale",
		`{"summ":[1]}`:                       "unknown field",
	} {
		f.refuses("POST C/points/query", query(expression), http.StatusBadRequest, cause)
	}
}

func TestGroupsOfEveryKind(t *testing.T) {
	f := shop(t, Options{})
	for body, want := range map[string]string{
		// A prefetch that one group would fill still finds the others.
		`"prefetch":{"query":[1,0],"limit":1},"query":[1,0],"group_size":1`:           "1=5:5 0=4:4",
		`"query":{"order_by":{"key":"price","start_from":2}},"group_size":2`:          "0=4:1 2:1 1=3:1 1:1",
		`"query":{"nearest":[5],"mmr":{"diversity":0.9}},"using":"e","group_size":2`:  "1=5:0 1:4 0=4:1 2:3",
		`"query":{"recommend":{"positive":[5]}},"limit":999999999,"group_size":99999`: "0=4:22 2:14 1=3:18 1:10",
	} {
		var result struct {
			Groups []struct {
				ID   int
				Hits []scoredPoint
			}
		}
		must(t, json.Unmarshal([]byte(f.ok("POST C/points/query/groups", `{"group_by":"kind",`+body+`}`)), &result))
		var got []string
		for _, g := range result.Groups {
			got = append(got, fmt.Sprintf("%d=%s", g.ID, brief(g.Hits)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s:\n got %s\nwant %s", body, got, want)
		}
	}
}

// With room for one open collection, a call that held its own while it opened another would wait for ever.
func TestLookupsNeedOnlyOneOpenCollection(t *testing.T) {
	f := shop(t, Options{MaxOpen: 1})
	f.expect("POST C/points/query/groups", `{"query":9,"lookup_from":{"collection":"other","vector":"v"},
		"group_by":"kind","group_size":1,"with_lookup":"other"}`,
		`{"groups":[{"id":1,"hits":[{"id":5,"version":0,"score":5.0}],"lookup":{"id":1,"payload":{"name":"odd"}}},`+
			`{"id":0,"hits":[{"id":4,"version":0,"score":4.0}]}]}`)
}

func TestLookupsFollowAliasesAndAreFew(t *testing.T) {
	f := shop(t, Options{})
	alias := `{"create_alias":{"collection_name":"c","alias_name":"a#"}}`
	f.ok("POST /collections/aliases", `{"actions":[`+list(alias, 17)+`]}`)
	f.ranks(`{"query":5,"lookup_from":{"collection":"a0"},"limit":1}`, "4:22")
	searches := list(`{"query":5,"lookup_from":{"collection":"a#"}}`, 17)
	f.refuses("POST C/points/query/batch", `{"searches":[`+searches+`]}`, 422, "more than 16 collections")
}

func TestTheOldRoutesAnswerAsQueryDoes(t *testing.T) {
	f := shop(t, Options{})
	const examples = `"positive":[1,[1,1]],"negative":[4],"strategy":"best_score"`
	const pairs, sparse = `"context":[{"positive":1,"negative":4}]`, `{"indices":[1],"values":[1]}`
	const groups = `,"group_by":"kind","with_lookup":{"collection":"other"}`
	for route, c := range map[string][2]string{
		"search":    {`"vector":{"name":"plain","vector":` + sparse + `}`, `"using":"plain","query":` + sparse},
		"recommend": {examples, `"query":{"recommend":{` + examples + `}}`},
		"discover":  {`"target":2,` + pairs, `"query":{"discover":{"target":2,` + pairs + `}}`},
	} {
		old, query := `"top":2,"with_vectors":["e"],`+c[0], `"limit":2,"with_vector":["e"],`+c[1]
		want := strings.TrimSuffix(strings.TrimPrefix(f.ok("POST C/points/query", `{`+query+`}`), `{"points":`), "}")
		if strings.Count(want, `"score"`) != 2 {
			t.Errorf("%s finds %s", query, want)
		}
		f.expect("POST C/points/"+route, `{`+old+`}`, want)
		f.expect("POST C/points/"+route+"/batch", `{"searches":[{`+old+`},{`+old+`}]}`, `[`+want+`,`+want+`]`)
		if route != "discover" {
			want = f.ok("POST C/points/query/groups", `{`+query+groups+`}`)
			f.expect("POST C/points/"+route+"/groups", `{`+old+groups+`}`, want)
		}
	}
}

func TestTheDistanceMatrix(t *testing.T) {
	f := shop(t, Options{})
	const some = `{"using":"e","limit":1,"sample":999999999,"filter":{"must":{"has_id":[5,1,2]}}}`
	var offsets struct {
		IDs     []int
		Rows    []int `json:"offsets_row"`
		Columns []int `json:"offsets_col"`
		Scores  []float64
	}
	must(t, json.Unmarshal([]byte(f.ok("POST C/points/search/matrix/offsets", some)), &offsets))
	if got := fmt.Sprint(offsets); got != "{[1 2 5] [0 1 2] [1 0 1] [1 1 3]}" {
		t.Error(got)
	}
	f.expect("POST C/points/search/matrix/pairs", some,
		`{"pairs":[{"a":1,"b":2,"score":1.0},{"a":2,"b":1,"score":1.0},{"a":5,"b":2,"score":3.0}]}`)
	f.expect("POST C/points/search/matrix/pairs", `{"filter":{"must":{"has_id":[5]}}}`, `{"pairs":[]}`)
	pairs := f.ok("POST C/points/search/matrix/pairs", `{"sample":3,"using":"m"}`)
	if strings.Count(pairs, "score") != 6 {
		t.Error(pairs)
	}
	f.refuses("POST C/points/search/matrix/pairs", `{"sample":1}`, http.StatusUnprocessableEntity, "sample")
	f.refuses("POST C/points/search/matrix/pairs", `{"using":"x"}`, http.StatusBadRequest, "vector name")
}

func TestQueriesThatAreRefused(t *testing.T) {
	f := shop(t, Options{})
	nested := func(depth int, open, inner, end string) string {
		return strings.Repeat(open, depth) + inner + strings.Repeat(end, depth)
	}
	prefetches := func(depth int) string { return nested(depth, `{"query":[1,0],"prefetch":`, `{"limit":1}`, `}`) }
	formula := func(expression string) string { return `{"prefetch":[{}],"query":{"formula":` + expression + `}}` }
	lookup := func(from string) string { return `{"query":1,"lookup_from":{"collection":` + from + `}}` }
	f.ranks(prefetches(16), "1:1")
	f.ok("POST C/points/query", formula(nested(32, `{"sum":[`, `{"must":{"has_id":[1]}}`, `]}`)))
	for _, c := range []struct {
		body   string
		status int
		cause  string
	}{
		{`{"prefetch":[{}]}`, 400, "A query is needed to merge"},
		{`{"score_threshold":1}`, 400, "A query is needed to use"},
		{`{"score_threshold":1,"query":{"order_by":"price"}}`, 400, "with an order_by"},
		{`{"query":{"fusion":"rrf"}}`, 400, "needs a prefetch"},
		{`{"query":{"fusion":"rrf"},"using":"e","prefetch":[{}]}`, 400, "'using'"},
		{`{"query":{"rrf":{"weights":[1,2]}},"prefetch":[{}]}`, 400, "2 weights for 1"},
		{`{"query":{"fusion":"rrf","sample":"random"}}`, 400, "several kinds"},
		{`{"query":{"recommend":{"negative":[1]}}}`, 400, "needs a positive"},
		{`{"query":{"recommend":{"positive":[1],"strategy":"x"}}}`, 400, "strategy"},
		{`{"query":{"recommend":{"positive":[[1]]}}}`, 400, "dimension"},
		{`{"query":{"context":[{"positive":1}]}}`, 400, "a pair"},
		{`{"query":[1,0],"params":{"idf":"global"}}`, 400, "params.idf"},
		{`{"vector":[1,0]}`, 400, `write \"query\"`},
		{lookup(`"other"`), 400, "vector name"},
		{lookup(`"none"`), 404, "Collection none not found"},
		{`{"query":{"recommend":{"positive":[6]}}}`, 404, "No point with id 6"},
		{`{"query":{"recommend":{}}}`, 422, "needs a positive or a negative"},
		{`{"query":[1,0],"prefetch":[{},{"limit":0}]}`, 422, "prefetch[1].limit: value 0"},
		{`{"query":{"rrf":{"k":0}},"prefetch":[{}]}`, 422, "rrf.k"},
		{`{"query":{"recommend":{"positive":[` + list("1", 1025) + `]}}}`, 422, "limit is 1024"},
		{`{"query":[1,0],"prefetch":[` + list("{}", 256) + `]}`, 422, "more than 255 prefetches"},
		{prefetches(17), 422, "16 deep"},
		{prefetches(4000), 422, "16 deep"},
		{formula(nested(33, `{"abs":`, "1", "}")), 422, "32 deep"},
		{formula(nested(4000, `{"abs":`, "1", "}")), 422, "32 deep"},
		{formula(`{"sum":[` + list("1", 1024) + `]}`), 422, "1024 expressions"},
	} {
		f.refuses("POST C/points/query", c.body, c.status, c.cause)
	}
}

func TestALimitThatMeansAllIsBoundByMemory(t *testing.T) {
	const points = 12_000
	f := openAt(t, t.TempDir(), Options{RequestMemory: 4 * mib})
	f.ok("PUT C", lineConfig)
	for from := 0; from < points; from += 1000 {
		f.ok("PUT C/points", numberedPoints(from, 1000))
	}
	for _, query := range []string{`null`, `[1]`, `{"sample":"random"}`} {
		all := `{"limit":999999999,"with_payload":true,"query":` + query
		f.refuses("POST C/points/query", all+`}`, http.StatusBadRequest, "more memory")
		some := f.ok("POST C/points/query", all+`,"filter":{"must":{"has_id":[`+list("#", 700)+`]}}}`)
		if n := strings.Count(some, `"score"`); n != 700 {
			t.Errorf("%s gives %d points", query, n)
		}
	}
}

func TestWhatIsHeldInTurnIsSpentForOnce(t *testing.T) {
	const points, dim = 2000, 256
	f := openAt(t, t.TempDir(), Options{RequestMemory: 4 * mib})
	f.ok("PUT C", fmt.Sprintf(`{"vectors":{"size":%d,"distance":"Dot"}}`, dim))
	for from := 1; from <= points/100; from++ {
		point := fmt.Sprintf(`{"id":%d0#,"vector":[#,%s],"payload":{"n":[#]}}`, 100+from, list("1", dim-1))
		f.ok("PUT C/points", `{"points":[`+list(point, 100)+`]}`)
	}
	pairs := f.ok("POST C/points/search/matrix/pairs", `{"sample":2000,"limit":1}`)
	if n := strings.Count(pairs, "score"); n != points {
		t.Errorf("the matrix has %d pairs", n)
	}
	must(t, f.Close())
	f = openAt(t, f.dir, Options{RequestMemory: 4 * mib}) // which counts the points
	f.ok("POST C/points/query/batch", `{"searches":[`+list(`{"query":{"order_by":"n[0]"},"limit":1}`, 30)+`]}`)
}
