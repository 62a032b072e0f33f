package server

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestGuard(t *testing.T) {
	open, locked := filled(t, Options{Hosts: []string{"vectors"}}), filled(t, Options{APIKey: "key"})
	for _, c := range []struct {
		on                  fixture
		path, header, value string
		status              int
	}{
		{open, "/collections", "Host", "127.0.0.1:6333", 200},
		{open, "/collections", "Host", "[::1]", 200},
		{open, "/collections", "Host", "Vectors:80", 200},
		{open, "/collections", "Origin", "http://localhost:6333", 200},
		{open, "/collections", "Host", "rebound.example:6333", 403},
		{open, "/collections", "Host", "localhost.example", 403},
		{open, "/metrics", "Host", "127.0.0.1.example", 403},
		{open, "/collections", "Origin", "http://localhost:8000", 403},
		{open, "/collections", "Origin", "null", 403},
		{open, "/collections", "Sec-Fetch-Site", "cross-site", 403},
		{locked, "/collections", "Api-Key", "key", 200},
		{locked, "/collections", "Authorization", "bearer key", 200},
		{locked, "/collections", "Authorization", "key", 401},
		{locked, "/collections", "Api-Key", "", 401},
		{locked, "/metrics", "Api-Key", "keys", 401},
		{locked, "/nothing", "Api-Key", "ke", 401},
		{locked, "/", "Host", "any.example", 200},
		{locked, "/readyz", "Api-Key", "", 200},
	} {
		r := request("GET "+c.path, nil)
		if r.Header.Set(c.header, c.value); c.header == "Host" {
			r.Host = c.value
		}
		if status, reply := c.on.send(r); status != c.status {
			t.Errorf("%s with %s: %s: got %d %s, want %d", c.path, c.header, c.value, status, reply, c.status)
		}
	}
}

func TestSmallRequestsCannotTakeMuchMemory(t *testing.T) {
	f := filled(t, Options{RequestMemory: 8 << 20})
	f.refuses("PUT C/points/payload", `{"points":[2],"payload":{"a":[`+strings.Repeat(`{"":0},`, 50_000)+`0]}}`, 400,
		"too large")
	f.refuses("POST C/points/query/batch", `{"searches":[`+list(`{"query":[1,2],"limit":100}`, 999)+`]}`, 400,
		"too large")
	f.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":[`+strings.Repeat(`0,`, 5000)+`0]}}`)
	f.refuses("POST C/points/payload", `{"points":[2],"key":"a[]","payload":{"b":"`+strings.Repeat("x", 100_000)+`"}}`,
		422, "copies")
}

func TestAnEditIsChargedForTheStoredPayload(t *testing.T) {
	f := filled(t, Options{RequestMemory: 8 << 20})
	f.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":"`+strings.Repeat("x", 500_000)+`"}}`)
	f.ok("POST C/points/payload", `{"points":[2],"payload":{"b":1}}`)
	f.refuses("POST C/points/payload", `{"points":[`+strings.Repeat("2,", 20)+`2],"payload":{"b":1}}`, 400, "too large")
	const point = `{"id":2,"vector":[1,1]}`
	f.refuses("PUT C/points/vectors", `{"points":[`+strings.Repeat(point+",", 20)+point+`]}`, 400, "too large")
}

func TestALargeEditByFilterGoesInSteps(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{RequestMemory: 64 << 20})
	f.ok("PUT C", `{"vectors":{"size":1,"distance":"Dot"}}`)
	var ids []string
	for i := range 50 {
		ids = append(ids, fmt.Sprint(i))
	}
	list := "[" + strings.Join(ids, ",") + "]"
	f.ok("PUT C/points", `{"batch":{"ids":`+list+`,"vectors":[`+strings.Repeat("[1],", 49)+`[1]]}}`)
	// Empty objects weigh much in memory, and little on disk.
	heavy := `"payload":{"done":true,"a":[` + strings.Repeat("{},", 5000) + `{}]}}`
	f.refuses("POST C/points/payload", `{"points":`+list+`,`+heavy, 400, "too large")
	// The last point refuses this edit, so the earlier steps must not be taken either.
	f.ok("PUT C/points/payload", `{"points":[49],"payload":{"l":[`+strings.Repeat("{},", 30)+`{}]}}`)
	f.refuses("POST C/points/payload", `{"filter":{},"key":"l[]",`+heavy, 422, "copies")
	f.expect("POST C/points", `{"ids":[0]}`, `[{"id":0,"payload":{}}]`)
	f.ok("POST C/points/payload", `{"filter":{"must":{"is_empty":{"key":"done"}}},`+heavy)
	f.expect("POST C/points/count", `{"filter":{"must":{"key":"done","match":{"value":true}}}}`, `{"count":50}`)
}

func (f fixture) shows(metric string) func() bool {
	return func() bool {
		_, reply := f.do("GET /metrics", "")
		return strings.Contains(reply, metric)
	}
}

func TestCollectionsTakeTurnsAtTheWriteMemory(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{WriteMemory: 1 << 20}) // less than one of these upserts takes
	var clients sync.WaitGroup
	for i := range 4 {
		clients.Go(func() {
			collection := fmt.Sprint("/collections/c", i)
			f.ok("PUT "+collection, `{"vectors":{"size":1,"distance":"Dot"}}`)
			f.ok("PUT "+collection+"/points", numberedPoints(0, 20_000))
			f.expect("POST "+collection+"/points/count", `{}`, `{"count":20000}`)
		})
	}
	clients.Wait()
}

func TestSlowSenderTimesOut(t *testing.T) {
	f := filled(t, Options{ClientTimeout: 300 * time.Millisecond})
	for path, status := range map[string]int{
		"/collections/c/points/count": 408, "/qdrant.Points/Upsert": 415, "//collections": 307,
	} {
		conn := listen(t, f)("POST "+path, 100, "{")
		must(t, conn.SetReadDeadline(time.Now().Add(30*time.Second)))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil || response.StatusCode != status {
			t.Errorf("%s: got %v, %v; want %d", path, response, err, status)
		}
	}
}

func TestSlowReaderIsDropped(t *testing.T) {
	f := filled(t, Options{ClientTimeout: 300 * time.Millisecond})
	f.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":"`+strings.Repeat("x", 200_000)+`"}}`)
	body := `{"searches":[` + strings.Repeat(`{"with_payload":true},`, 999) + `{}]}`
	response, err := http.ReadResponse(
		bufio.NewReader(listen(t, f)("POST /collections/c/points/query/batch", len(body), body)), nil)
	must(t, err)
	eventually(t, "the request ends", f.shows("segivf_requests_in_flight 0"))
	if _, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Error("a response that was cut short looks whole")
	}
}

func TestADroppedConnectionCancelsItsRequest(t *testing.T) {
	f := filled(t, Options{})
	for f.decoders.TryAcquire(1) {
	}
	query := `{"query":[1,0]}` + strings.Repeat(" ", largeBody)
	conn := listen(t, f)("POST C/points/query", len(query), query)
	eventually(t, "the request starts", f.shows("segivf_requests_in_flight 1"))
	must(t, conn.Close())
	eventually(t, "the request ends", f.shows(`code="499"`))
}
