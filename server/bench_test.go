package server

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// BenchmarkRequests times the handler on a collection so small that the engine costs little.
func BenchmarkRequests(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 0))
	vector := func() []byte {
		v := make([]float64, 300)
		for i := range v {
			v[i] = float64(float32(random.NormFloat64())) // as Python sends a float32
		}
		text, err := json.Marshal(v)
		must(b, err)
		return text
	}
	points := make([]string, 64)
	for i := range points {
		points[i] = fmt.Sprintf(`{"id":%d,"vector":%s,"payload":{"row":%d,"text":"a few words"}}`, i, vector(), i)
	}
	f := openAt(b, b.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":300,"distance":"Cosine"}}`)
	upsert := `{"points":[` + strings.Join(points, ",") + `]}`
	f.ok("PUT C/points", upsert)
	for _, c := range [][3]string{
		{"query", "POST C/points/query", fmt.Sprintf(`{"query":{"nearest":%s},"with_payload":true}`, vector())},
		{"scroll", "POST C/points/scroll", `{"limit":64,"with_vector":true}`},
		{"upsert", "PUT C/points", upsert},
	} {
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if status, reply := f.do(c[1], c[2]); status != 200 {
					b.Fatal(reply)
				}
			}
		})
	}
}
