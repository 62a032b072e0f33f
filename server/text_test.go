package server

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

func TestDeleteByTextTakesOnlyItsWord(t *testing.T) {
	words := strings.Fields("दिन दान กิน กัน İstanbul istanbul stanbul ΟΔΟΣ οδοσ كَتَبَ كُتُب ſo so")
	for _, schema := range []string{
		``, `"text"`, `{"type":"text","tokenizer":"whitespace"}`, `{"type":"text","tokenizer":"prefix"}`,
		`{"type":"text","min_token_len":2,"max_token_len":20}`, `{"type":"text","lowercase":false}`,
	} {
		f := openAt(t, t.TempDir(), Options{})
		f.ok("PUT C", `{"vectors":{"size":1,"distance":"Dot"}}`)
		if schema != "" {
			f.ok("PUT C/index", `{"field_name":"s","field_schema":`+schema+`}`)
		}
		var points []string
		for i, word := range words {
			points = append(points, fmt.Sprintf(`{"id":%d,"vector":[1],"payload":{"s":"aa %s zz"}}`, i, word))
		}
		f.ok("PUT C/points", `{"points":[`+strings.Join(points, ",")+`]}`)
		for i, word := range words {
			for _, kind := range []string{"text", "text_any", "phrase"} {
				request := fmt.Sprintf(`{"with_payload":false,"filter":{"must":{"key":"s","match":{"%s":"%s"}}}}`,
					kind, word)
				f.expect("POST C/points/scroll", request,
					fmt.Sprintf(`{"points":[{"id":%d}],"next_page_offset":null}`, i))
			}
		}
		f.ok("POST C/points/delete", `{"filter":{"must":{"key":"s","match":{"text":"दिन"}}}}`)
		f.expect("POST C/points/count", `{}`, fmt.Sprintf(`{"count":%d}`, len(words)-1))
	}
}

func TestColumnsThatAProgramAddedAreLeftAlone(t *testing.T) {
	f := filled(t, Options{})
	must(t, f.Close())
	index, err := segivf.Open(filepath.Join(f.dir, "c"), segivf.Options{})
	must(t, err)
	must(t, index.AddColumn(t.Context(), "s", segivf.Column{Kind: segivf.TextColumn}))
	must(t, index.AddColumn(t.Context(), "terms", segivf.Column{Kind: segivf.SparseColumn}))
	must(t, index.AddColumn(t.Context(), "tokens", segivf.Column{Kind: segivf.MultivectorColumn, Dim: 2}))
	must(t, index.Close())

	f = openAt(t, f.dir, Options{})
	if info := f.ok("GET C", ""); strings.Contains(info, "tokens") || strings.Contains(info, `"size":0`) {
		t.Errorf("the collection is %s", info)
	}
	f.ok("PUT C/points", `{"points":[{"id":77,"vector":[50,0],"payload":{"s":"plum"}}]}`)
	f.refuses("POST C/points/query", `{"query":[1,0],"limit":1,"with_vector":true}`, 200, `"vector":[50`)
	f.refuses("POST C/points/query", `{"query":[1,0],"using":"tokens"}`, 400, "Not existing vector name")
}
