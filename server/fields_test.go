package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// withPayloads returns a server whose collection c has a point for each payload, with ids from 0.
func withPayloads(t *testing.T, payloads ...string) fixture {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":1,"distance":"Dot"}}`)
	for i, payload := range payloads {
		payloads[i] = fmt.Sprintf(`{"id":%d,"vector":[1],"payload":%s}`, i, payload)
	}
	f.ok("PUT C/points", `{"points":[`+strings.Join(payloads, ",")+`]}`)
	return f
}

// selects checks the ids of the points that meet a condition.
func (f fixture) selects(condition, want string) {
	f.t.Helper()
	var page struct{ Points []struct{ ID any } }
	must(f.t, json.Unmarshal([]byte(f.ok("POST C/points/scroll", `{"filter":{"must":`+condition+`}}`)), &page))
	if got := strings.NewReplacer("{", "", "}", "").Replace(fmt.Sprint(page.Points)); got != "["+want+"]" {
		f.t.Errorf("%s: got %s, want [%s]", condition, got, want)
	}
}

func (f fixture) index(field, schema string) {
	f.t.Helper()
	f.ok("PUT C/index", `{"field_name":"`+field+`","field_schema":`+schema+`}`)
}

func TestGeoConditions(t *testing.T) {
	f := withPayloads(t, `{"g":{"lat":0,"lon":0}}`, `{"g":[{"lat":3,"lon":1},{"lat":0,"lon":-179}]}`,
		`{"l":[{"g":{"lat":0,"lon":0}}]}`)
	ring := func(size int) string {
		return fmt.Sprintf(`{"points":[{"lat":-1,"lon":%d},{"lat":-1,"lon":-%[1]d},{"lat":%[1]d,"lon":0},`+
			`{"lat":-1,"lon":%[1]d}]}`, size)
	}
	const near = `{"key":"g","geo_radius":{"center":{"lat":0,"lon":0.001},"radius":112}}`
	f.selects(near, "0")
	f.selects(strings.Replace(near, "112", "111", 1), "")
	f.selects(`{"nested":{"key":"l","filter":{"must":`+near+`}}}`, "2")
	f.selects(`{"key":"g","geo_bounding_box":{"top_left":{"lat":1,"lon":170},
		"bottom_right":{"lat":-1,"lon":-170}}}`, "1")
	f.selects(`{"key":"g","geo_polygon":{"exterior":`+ring(9)+`}}`, "0 1")
	f.selects(`{"key":"g","geo_polygon":{"exterior":`+ring(9)+`,"interiors":[`+ring(2)+`]}}`, "1")
	for cause, test := range map[string]string{
		"lat and lon":  `"geo_radius":{"center":{"lat":0},"radius":1}`,
		"radius is":    `"geo_radius":{"center":{"lat":0,"lon":0}}`,
		"lat 91":       `"geo_radius":{"center":{"lat":91,"lon":0},"radius":1}`,
		"4 points":     `"geo_polygon":{}`,
		"end at its f": `"geo_polygon":{"exterior":` + strings.Replace(ring(9), "-1", "-2", 1) + `}`,
	} {
		f.refuses("POST C/points/delete", `{"filter":{"must":{"key":"g",`+test+`}}}`, 400, cause)
	}
}

func TestSeveralTestsSlicesAndTheFilterLanguage(t *testing.T) {
	f := withPayloads(t, `{"n":1}`, `{"n":5}`, `{"n":[7,8]}`, `{}`)
	f.selects(`{"key":"n","match":{"value":1},"range":{"gt":6}}`, "0 2")
	f.selects(`{"key":"n","match":{"value":1},"values_count":{"gt":1}}`, "2")
	f.selects(`{"where":"n > 1 and not n = 8","must_not":{"has_id":[0]}}`, "1")
	f.refuses("POST C/points/delete", `{"filter":{"where":"n >"}}`, 400, "at position 4")
	f.refuses("POST C/points/delete", `{"filter":{"where":"`+strings.Repeat("(", 30_000)+`"}}`, 422, "conditions")

	// These come from another implementation of SipHash-2-4.
	for index, want := range []string{"", "3", "0 1 2"} {
		f.selects(fmt.Sprintf(`{"slice":{"total":3,"index":%d}}`, index), want)
	}
	f.refuses("POST C/points/count", `{"filter":{"must":{"slice":{"total":3,"index":3}}}}`, 422, "slice.index")
	f.refuses("POST C/points/count", `{"filter":{"must":{"slice":{"total":0,"index":0}}}}`, 400, "total")
}

func TestOrderBy(t *testing.T) {
	f := withPayloads(t, `{"v":[3,1.5]}`, `{"v":2}`, `{"v":"1970-01-01T00:00:01Z"}`, `{"v":"1970-01-02"}`, `{}`)
	expect := func(order string, want ...string) {
		t.Helper()
		for i, point := range want {
			want[i] = `{"id":` + strings.Replace(point, " ", `,"order_value":`, 1) + `}`
		}
		f.expect("POST C/points/scroll", `{"with_payload":false,"limit":4,"order_by":`+order+`}`,
			`{"points":[`+strings.Join(want, ",")+`],"next_page_offset":null}`)
	}
	expect(`"v"`, "0 1.5", "1 2", "0 3", "2 1000000")
	expect(`{"key":"v","start_from":"1970-01-01 01:00"}`, "3 86400000000")
	f.index("v", `"float"`)
	expect(`{"key":"v","direction":"desc"}`, "0 3.0", "1 2.0", "0 1.5")
	f.index("v", `"datetime"`)
	expect(`"v"`, "2 1000000", "3 86400000000")
	expect(`{"key":"v","direction":"desc","start_from":1000000}`, "2 1000000")
	f.refuses("POST C/points/scroll", `{"order_by":"v","offset":1}`, 400, "offset")
	f.refuses("POST C/points/scroll", `{"order_by":{"key":"v","direction":"up"}}`, 400, "asc or desc")
	f.refuses("POST C/points/scroll", `{"order_by":{"direction":"asc"}}`, 400, "needs a key")
}

func TestFacet(t *testing.T) {
	f := withPayloads(t, `{"v":["b","a","b",1.5]}`, `{"v":["b",7,1.5]}`, `{"v":[true,7,1.5]}`)
	const b, seven = `{"value":"b","count":2}`, `{"value":7,"count":2}`
	f.expect("POST C/facet", `{"key":"v","limit":3}`, `{"hits":[`+seven+`,`+b+`,{"value":true,"count":1}]}`)
	f.expect("POST C/facet", `{"key":"v","limit":1,"filter":{"must":{"has_id":[0,1]}}}`, `{"hits":[`+b+`]}`)
	f.expect("POST C/facet", `{"key":"absent"}`, `{"hits":[]}`)
	f.index("v", `"integer"`)
	f.expect("POST C/facet", `{"key":"v","limit":999999999}`, `{"hits":[`+seven+`]}`)
	f.refuses("POST C/facet", `{"key":"v","limit":0}`, 422, "limit")
	f.refuses("POST C/facet", `{}`, 400, "key is missing")
}

func TestIndexesAreDescribed(t *testing.T) {
	f := withPayloads(t, `{"v":"x"}`, `{"v":"2024-05-01"}`, `{"v":[1,true]}`, `{"v":{"lat":1,"lon":2}}`,
		`{"v":"550e8400-e29b-41d4-a716-446655440000"}`)
	const text = `{"type":"text","phrase_matching":true,"tokenizer":"multilingual","ascii_folding":false,` +
		`"min_token_len":0,"stopwords":"english","stemmer":{"type":"none"}}`
	for _, c := range [][2]string{
		{`"keyword"`, `"keyword","points":3`},
		{`"geo"`, `"geo","points":1`},
		{`"datetime"`, `"datetime","points":1`},
		{`"uuid"`, `"uuid","points":1`},
		{text, `"text","params":` + text + `,"points":3`},
		{
			`{"type":"bool","on_disk":false,"is_tenant":true,"x":1}`,
			`"bool","params":{"type":"bool","on_disk":false},"points":1`,
		},
	} {
		f.index("v", c[0])
		var info struct {
			Schema struct {
				V struct {
					Type   string          `json:"data_type"`
					Params json.RawMessage `json:"params,omitempty"`
					Points int             `json:"points"`
				}
			} `json:"payload_schema"`
		}
		must(t, json.Unmarshal([]byte(f.ok("GET C", "")), &info))
		if got, _ := json.Marshal(info.Schema.V); string(got) != `{"data_type":`+c[1]+`}` {
			t.Errorf("%s: got %s", c[0], got)
		}
	}
	for cause, schema := range map[string]string{
		"no index of type": `"colour"`,
		"no tokenizer":     `{"type":"text","tokenizer":"x"}`,
		"under custom":     `{"type":"text","stopwords":"klingon"}`,
		"a stemmer for":    `{"type":"text","stemmer":{"type":"snowball","language":"neutral"}}`,
	} {
		f.refuses("PUT C/index", `{"field_name":"v","field_schema":`+schema+`}`, 400, cause)
	}
}

func TestTextIndexOptions(t *testing.T) {
	f := withPayloads(t, `{"s":"The Cafés of Łódź are running"}`, `{"s":"我喜欢机器学习和Go语言"}`, `{"s":"theory runs"}`,
		`{"s":"学机"}`)
	const stemmed = `"stemmer":{"type":"snowball","language":"english"}`
	for _, c := range [][4]string{
		{`"stemmer":{},"stopwords":[]`, "text_any", "lodz run", ""},
		{`"ascii_folding":true`, "text", "lodz CAFES", "0"},
		{`"ascii_folding":true,"lowercase":false`, "text", "Lodz", "0"},
		{`"ascii_folding":true,"lowercase":false`, "text", "lodz", ""},
		{stemmed, "text", "run", "0 2"},
		{`"stopwords":"english"`, "text", "the runs", "2"},
		{`"stopwords":"english"`, "phrase", "cafés in łódź", "0"},
		{`"stopwords":{"custom":["RUNS"]}`, "text_any", "runs", ""},
		{`"stopwords":{"custom":["RUNS"]},"lowercase":false`, "text_any", "runs", "2"},
		{`"stopwords":"english","tokenizer":"prefix"`, "text", "the", "2"},
		{`"tokenizer":"word"`, "text", "机器", ""},
		{`"tokenizer":"multilingual","min_token_len":2`, "text", "学习 机器 go", "1"},
		{`"tokenizer":"multilingual"`, "text", "学", "1 3"},
		{`"tokenizer":"multilingual"`, "text_any", "学机器 cafes", "0 1 3"},
		{`"tokenizer":"multilingual"`, "phrase", "学习机器", ""},
	} {
		f.index("s", `{"type":"text",`+c[0]+`}`)
		f.selects(fmt.Sprintf(`{"key":"s","match":{%q:%q}}`, c[1], c[2]), c[3])
	}
}
