package s3test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Latency is the delay at which the documented figures are measured.
const Latency = 30 * time.Millisecond

// A Fault is what the proxy does to a request.
type Fault int

// The faults.
const (
	None          Fault = iota
	Fail                // answer 503, and pass nothing on
	Conflict            // answer 409, and pass nothing on
	Stall               // pass nothing on, and wait for the client to hang up
	LoseReply           // pass it on, and hang up
	StallReply          // pass it on, and wait for the client to hang up
	Repeat              // pass it on twice, and give the second answer
	CutBody             // send half of the answer's body, and hang up
	Unconditional       // pass it on without If-None-Match
)

// A Request is one that has reached the proxy.
type Request struct {
	Number int    // counts from 0
	Kind   string // GET, HEAD, PUT, POST, DELETE or LIST
	Path   string // BUCKET/KEY, or for a listing BUCKET/PREFIX
	Query  string
	Start  time.Time
}

// A Proxy stands before an S3 server.
type Proxy struct {
	URL string

	server    *url.URL
	transport http.Transport
	delay     atomic.Int64
	sent      atomic.Int64

	mu       sync.Mutex
	requests []Request
	choose   func(Request) Fault
}

// NewProxy starts a proxy for the length of a test. It adds a delay to each request.
func NewProxy(t testing.TB, endpoint string, delay time.Duration) *Proxy {
	t.Helper()
	server, err := url.Parse(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{server: server, transport: http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}
	p.SetDelay(delay)
	front := httptest.NewServer(p)
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
		p.transport.CloseIdleConnections()
	})
	p.URL = front.URL
	return p
}

// SetDelay changes the delay.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

// SetFaults has choose decide on each request from now on; nil ends the faults. It may be called on several
// goroutines at once, and may block in order to hold a request back.
func (p *Proxy) SetFaults(choose func(Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose = choose
}

// Requests returns all that have come so far.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// BytesSent counts the bodies of the answers so far.
func (p *Proxy) BytesSent() int64 { return p.sent.Load() }

func (p *Proxy) note(r *http.Request) Fault {
	request := Request{Kind: r.Method, Path: strings.TrimPrefix(r.URL.Path, "/"), Start: time.Now()}
	request.Query = r.URL.RawQuery
	if query := r.URL.Query(); r.Method == http.MethodGet && (query.Has("list-type") || query.Has("uploads")) {
		request.Kind, request.Path = "LIST", strings.TrimSuffix(request.Path, "/")+"/"+query.Get("prefix")
	}
	p.mu.Lock()
	request.Number = len(p.requests)
	p.requests = append(p.requests, request)
	choose := p.choose
	p.mu.Unlock()
	if choose == nil {
		return None
	}
	return choose(request)
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	fault := p.note(r)
	time.Sleep(time.Duration(p.delay.Load()))
	switch fault {
	case Fail:
		http.Error(w, "<Error><Code>ServiceUnavailable</Code></Error>", http.StatusServiceUnavailable)
		return
	case Conflict:
		http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
		return
	case Stall:
		<-r.Context().Done()
		return
	case Unconditional:
		r.Header.Del("If-None-Match")
		r.Header.Del("Authorization")
		_ = sign(r, body) // the server refuses a request that has no signature
	case Repeat:
		if first, err := p.forward(r, body); err == nil {
			_ = first.Body.Close()
		}
	}
	reply, err := p.forward(r, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer reply.Body.Close()
	p.answer(w, r, reply, fault)
}

// forward passes a request on, even if its client has gone. It keeps the Host, which is signed.
func (p *Proxy) forward(r *http.Request, body []byte) (*http.Response, error) {
	out := r.Clone(context.WithoutCancel(r.Context()))
	out.URL.Scheme, out.URL.Host, out.RequestURI, out.Body = p.server.Scheme, p.server.Host, "", http.NoBody
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	return p.transport.RoundTrip(out)
}

func (p *Proxy) answer(w http.ResponseWriter, r *http.Request, reply *http.Response, fault Fault) {
	if fault == StallReply {
		<-r.Context().Done()
	}
	if fault == StallReply || fault == LoseReply {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	if fault == CutBody {
		n, _ := io.CopyN(w, reply.Body, reply.ContentLength/2)
		p.sent.Add(n)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	n, _ := io.Copy(w, reply.Body)
	p.sent.Add(n)
}
