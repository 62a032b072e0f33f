package server

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// limited serves f on loopback within its limit, and returns the most connections that were open at once.
func limited(t *testing.T, f fixture, start func(*httptest.Server)) (*httptest.Server, *atomic.Int64) {
	var open, most atomic.Int64
	web := httptest.NewUnstartedServer(f)
	web.Listener = f.Limit(web.Config, web.Listener)
	track := web.Config.ConnState
	web.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			most.Store(max(most.Load(), open.Add(1)))
		case http.StateClosed:
			open.Add(-1)
		}
		track(conn, state)
	}
	start(web)
	t.Cleanup(web.Close)
	return web, &most
}

func countThrough(t *testing.T, web *httptest.Server) {
	response, err := web.Client().Post(web.URL+"/collections/c/points/count", "", strings.NewReader("{}"))
	if err != nil {
		t.Error(err)
		return
	}
	reply, err := io.ReadAll(response.Body)
	if response.Body.Close() != nil || err != nil || !strings.Contains(string(reply), `"count":3`) {
		t.Error(response.Status, string(reply), err)
	}
}

func TestBusyClientsTakeTurnsAtTheConnections(t *testing.T) {
	f := filled(t, Options{MaxConnections: 3})
	for _, start := range []func(*httptest.Server){(*httptest.Server).Start, (*httptest.Server).StartTLS} {
		web, most := limited(t, f, start)
		var clients sync.WaitGroup
		for range 12 {
			clients.Go(func() {
				for range 5 {
					countThrough(t, web)
				}
			})
		}
		clients.Wait()
		web.Close()
		if most.Load() > 3 {
			t.Errorf("%d connections were open", most.Load())
		}
		eventually(t, "all places are free", f.shows("segivf_connections 0\n"))
	}
}

func TestIdleAndStalledConnectionsGiveUpTheirPlaces(t *testing.T) {
	t.Parallel() // it mostly waits
	const head = "POST /collections/c/points/count HTTP/1.1\r\nHost: localhost\r\n"
	var cases sync.WaitGroup
	const begun = head + "Content-Length: 2\r\n\r\n{"
	for _, sent := range []string{
		"", head, begun, begun + "}", strings.Replace(begun, "count", "nothing", 1),
		strings.Replace(begun, "localhost", "elsewhere", 1),
	} {
		f := filled(t, Options{MaxConnections: 1, ClientTimeout: time.Hour})
		web, _ := limited(t, f, (*httptest.Server).Start)
		conn, err := net.Dial("tcp", web.Listener.Addr().String())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, sent)
		must(t, err)
		eventually(t, "it has the place", f.shows("segivf_connections 1\n"))
		web.Client().Timeout = time.Minute
		cases.Go(func() { countThrough(t, web) })
	}
	cases.Wait()
}
