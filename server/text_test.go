package server

import (
	"fmt"
	"strings"
	"testing"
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
