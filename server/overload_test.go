package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// list joins n copies of format, each with its number in place of any #.
func list(format string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, ",")
}

// peakRecorder notes the memory that is set aside when the response starts, and keeps none of the response.
type peakRecorder struct {
	*httptest.ResponseRecorder
	f    fixture
	held int64
}

func (r *peakRecorder) Write(p []byte) (int, error) {
	_, held := r.f.budget.InUse()
	r.held = max(r.held, held)
	return len(p), nil
}

// countsAllocations leaves a test to the full run, since the short one is the race detector's.
func countsAllocations(t *testing.T) {
	if testing.Short() {
		t.Skip("under the race detector, pools drop their contents and slices grow by copies")
	}
}

// All that a request allocates, garbage too, must be within what it set aside.
func TestMemoryIsCounted(t *testing.T) {
	countsAllocations(t)
	const n = 20_000
	where := func(condition string) string { return `{"filter":{"must":[` + condition + `]}}` }
	searches := func(search string) string { return `{"searches":[` + list(search, 10) + `]}` }
	// These points exist nowhere, so nothing is written. A flush's memory is the collection's.
	update := func(points string) string { return `{"update_mode":"update_only",` + points + `}` }
	payload := func(members string) string {
		return update(`"points":[{"id":7,"vector":[1,1],"payload":{` + members + `}}]`)
	}
	vectors := func(members string, points int) string {
		return update(`"points":[` + list(`{"id":7#,"vector":{`+members+`}}`, points) + `]`)
	}
	document := func(text, options string) string {
		return `"s":{"model":"bm25","text":"` + text + `","options":{` + options + `}}`
	}
	f := forSamples(t)
	for name, c := range map[string][2]string{
		"sparse":        {"PUT C/points", vectors(`"s":{"indices":[`+list("#", n)+`],"values":[`+list("1", n)+`]}`, 1)},
		"multivectors":  {"PUT C/points", vectors(`"m":[`+list("[1,1]", 2000)+`]`, 10)},
		"small vectors": {"PUT C/points", vectors(`"m":[1,1],"s":{"indices":[1],"values":[1]}`, 2000)},
		"document":      {"PUT C/points", vectors(document(list("#", n), ""), 1)},
		"prefixes": {
			"PUT C/points", vectors(document(list("#"+strings.Repeat("x", 99), 500), `"tokenizer":"prefix"`), 1),
		},
		"integers": {"POST C/points/count", where(`{"key":"n","match":{"any":[` + list("#", n) + `]}}`)},
		"keywords": {"POST C/points/count", where(`{"key":"n","match":{"except":[` + list(`"#"`, n) + `]}}`)},
		"has_id":   {"POST C/points/query", where(`{"has_id":[` + list("#", n) + `]}`)},
		"corners": {"POST C/points/count", where(`{"key":"g","geo_polygon":{"exterior":{"points":[{"lat":1,"lon":1},` +
			list(`{"lat":0.#,"lon":2}`, 20_000) + `,{"lat":1,"lon":1}]}}}`)},
		"areas": {"POST C/points/count",
			where(list(`{"key":"g","geo_radius":{"center":{"lat":1,"lon":1},"radius":#}}`, 800))},
		"language":   {"POST C/points/count", where(`{"where":"n in (` + list("#", 4000) + `)"}`)},
		"conditions": {"POST C/points/count", where(list(`{"key":"n","range":{"gt":#}}`, 4000))},
		"words": {
			"POST C/points/query/batch", searches(where(`{"key":"s","match":{"text_any":"` + list("#", 500) + `"}}`)),
		},
		"keys": {
			"POST C/points/scroll", `{"with_payload":[` + list(`"#`+strings.Repeat(".a", 50)+`"`, 400) + `]}`,
		},
		"searches": {"POST C/points/query/batch", `{"searches":[` + list(`{"limit":1}`, 1000) + `]}`},
		"prefetches": {
			"POST C/points/query/batch",
			searches(`{"query":{"fusion":"rrf"},"prefetch":[` + list(`{"limit":1}`, 255) + `]}`),
		},
		"examples": {
			"POST C/points/query/batch",
			searches(`{"query":{"recommend":{"strategy":"best_score","positive":[` + list(`[#,1]`, 1000) + `]}}}`),
		},
		"points as examples": {
			"POST C/points/query/batch", searches(`{"query":{"recommend":{"positive":[` + list(`2`, 1000) + `]}}}`),
		},
		"formulas": {
			"POST C/points/query/batch",
			searches(`{"prefetch":[{}],"query":{"defaults":{"n":1},"formula":{"sum":[` +
				list(`{"abs":"n"}`, 500) + `]}}}`),
		},
		"ids":    {"POST C/points", `{"ids":[` + list("#", n) + `]}`},
		"points": {"PUT C/points", update(`"points":[` + list(`{"id":100#,"vector":[1,1]}`, n) + `]`)},
		"columns": {
			"PUT C/points", update(`"batch":{"ids":[` + list("100#", n) + `],"vectors":[` + list("[1,1]", n) + `]}`),
		},
		"objects":     {"PUT C/points", payload(`"a":[` + list(`{"":0}`, n) + `]`)},
		"numbers":     {"PUT C/points", payload(`"a":[` + list(`0.5`, n) + `]`)},
		"members":     {"PUT C/points", payload(list(`"#":[]`, n))},
		"long string": {"PUT C/points", payload(`"a":"` + strings.Repeat("x", 50*n) + `"`)},
	} {
		var before, after runtime.MemStats
		w, r := &peakRecorder{httptest.NewRecorder(), f, 0}, request(c[0], strings.NewReader(c[1]))
		runtime.ReadMemStats(&before)
		f.ServeHTTP(w, r)
		runtime.ReadMemStats(&after)
		used := int64(after.TotalAlloc - before.TotalAlloc)
		t.Logf("%s: %d bytes for a body of %d, and %d set aside", name, used, len(c[1]), w.held)
		if w.Code != http.StatusOK || used > w.held {
			t.Errorf("%s: status %d; %d bytes were allocated, and %d set aside", name, w.Code, used, w.held)
		}
	}
}

func TestTheMostPointsFitInTheDefaultMemory(t *testing.T) {
	points := list(`{"id":100#,"vector":[1,1],"payload":{"a":#,"b":"text","c":true}}`, 100_000)
	filled(t, Options{}).ok("PUT C/points", `{"update_mode":"update_only","points":[`+points+`]}`)
}

func TestABodyOfUnknownLength(t *testing.T) {
	f := filled(t, Options{MaxBodyBytes: 200_000})
	for padding, want := range map[int]int{0: 200, 199_998: 200, 199_999: 400} {
		body := io.MultiReader(strings.NewReader("{}" + strings.Repeat(" ", padding)))
		if status, reply := f.send(request("POST C/points/count", body)); status != want {
			t.Error(padding, status, reply)
		}
	}
}

// listen serves f on loopback, and returns a function that sends the start of a request over a new connection.
func listen(t testing.TB, f fixture) (dial func(route string, length int, body string) net.Conn) {
	web := httptest.NewServer(f)
	t.Cleanup(web.Close)
	return func(route string, length int, body string) net.Conn {
		conn, err := net.Dial("tcp", web.Listener.Addr().String())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		const head = "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
		_, err = fmt.Fprintf(conn, head, strings.Replace(route, " C", " /collections/c", 1), length, body)
		must(t, err)
		return conn
	}
}

func statusOf(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	_, err = io.Copy(io.Discard, response.Body)
	must(t, err)
	return response.StatusCode
}

// admitted asks as a client does, again after a 429. It fails long before a stalled client would time out.
func admitted(t *testing.T, f fixture, body string) {
	t.Helper()
	for range 5 {
		if status, _ := f.do("POST C/points/count", body); status == http.StatusOK {
			return
		}
	}
	t.Errorf("a request of %d bytes was kept out", len(body))
}

func TestStalledSendersHoldNoSlots(t *testing.T) {
	f := filled(t, Options{MaxRequests: 4})
	dial := listen(t, f)
	var stalled []net.Conn
	for range 20 {
		stalled = append(stalled, dial("POST C/points/count", 2, "{"))
	}
	eventually(t, "all are in flight", f.shows("segivf_requests_in_flight 20"))
	f.ok("POST C/points/count", "{}")
	for _, conn := range stalled {
		_, err := io.WriteString(conn, "}")
		if status := statusOf(t, conn); err != nil || status != http.StatusOK {
			t.Error(status, err)
		}
	}
}

func TestStalledSendersGiveUpTheirMemory(t *testing.T) {
	const length = 128 << 10
	f := filled(t, Options{RequestMemory: 4 << 20})
	dial := listen(t, f)
	first := dial("PUT C/points", length, strings.Repeat(" ", length/4*3))
	eventually(t, "it is in flight", f.shows("segivf_requests_in_flight 1"))
	for range 20 {
		dial("PUT C/points", length, " ")
	}
	f.ok("POST C/points/count", "{}")
	admitted(t, f, "{}"+strings.Repeat(" ", 2*length))
	if status := statusOf(t, first); status != http.StatusTooManyRequests {
		t.Error(status)
	}
}

func TestStalledReadersGiveUpTheirSlots(t *testing.T) {
	f := filled(t, Options{MaxRequests: 1})
	f.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":"`+strings.Repeat("x", 200_000)+`"}}`)
	body := `{"searches":[` + list(`{"with_payload":true}`, 1000) + `]}`
	_, err := listen(t, f)("POST C/points/query/batch", len(body), body).Read(make([]byte, 1))
	must(t, err)
	admitted(t, f, "{}")
}

func TestExcessIsRefusedBeforeItIsRead(t *testing.T) {
	const length = 8 << 20
	f := filled(t, Options{RequestMemory: 64 << 20})
	dial := listen(t, f)
	busy, err := f.budget.Admit(t.Context(), 40<<20)
	must(t, err)
	defer busy.Release()
	silent := dial("PUT C/points", length, "")
	// This one reads nothing until it has sent all.
	blocking := dial("PUT C/points", length, strings.Repeat(" ", length))
	if a, b := statusOf(t, silent), statusOf(t, blocking); a != http.StatusTooManyRequests || a != b {
		t.Error(a, b)
	}
	f.ok("POST C/points/count", "{}")
}

// BenchmarkOverload sends large requests in a loop, and reports the outcomes and the peak growth of the heap.
// Run it with -benchtime 1x.
func BenchmarkOverload(b *testing.B) {
	const duration = 15 * time.Second
	vector := "[" + list("0.12345678901234567", 1000) + "]"
	upsert := `{"points":[` + list(`{"id":#,"vector":`+vector+`}`, 1500) + `]}`
	anyOf := `{"filter":{"must":{"key":"n","match":{"any":[` + list("#", 200_000) + `]}}}}`
	for _, c := range []struct {
		name, route, body string
		connections       int
	}{
		{"upsert", "PUT C/points", upsert, 2}, {"upsert", "PUT C/points", upsert, 20},
		{"upsert", "PUT C/points", upsert, 200}, {"any", "POST C/points/count", anyOf, 100},
	} {
		b.Run(fmt.Sprint(c.name, "/", c.connections), func(b *testing.B) {
			f := openAt(b, b.TempDir(), Options{})
			f.ok("PUT C", `{"vectors":{"size":1000,"distance":"Dot"}}`)
			web := httptest.NewServer(f)
			defer web.Close()
			method, path, _ := strings.Cut(c.route, " C")
			var accepted, refused, refusing atomic.Int64
			var clients sync.WaitGroup
			var before, now runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			end := time.Now().Add(duration)
			for range c.connections {
				clients.Go(func() {
					for start := time.Now(); start.Before(end); start = time.Now() {
						r, _ := http.NewRequest(method, web.URL+"/collections/c"+path, strings.NewReader(c.body))
						response, err := web.Client().Do(r)
						if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
							accepted.Add(1)
						} else {
							refused.Add(1)
							refusing.Add(int64(time.Since(start)))
						}
					}
				})
			}
			peak := before.HeapInuse
			for ; time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
				runtime.ReadMemStats(&now)
				peak = max(peak, now.HeapInuse)
			}
			b.ReportMetric(float64(accepted.Load())/duration.Seconds(), "accepted/s")
			clients.Wait()
			b.ReportMetric(float64(refusing.Load())/1e9/float64(max(refused.Load(), 1)), "s/refusal")
			b.ReportMetric(float64(peak-before.HeapInuse)/1e6, "peak-MB")
		})
	}
}
