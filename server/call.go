package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/segivf/segivf/server/internal/qdrant"
)

// call is one admitted request, and all that it holds until its response is written.
type call struct {
	server  *Server
	ctx     context.Context
	request *http.Request
	writer  http.ResponseWriter
	start   time.Time

	reserved int64 // bytes of Options.RequestMemory
	reading  *reading
}

var errOverloaded = qdrant.Errorf(http.StatusTooManyRequests, "too many requests in flight: try again")

// admitted runs h if there is room for another request, and writes its response.
func (s *Server) admitted(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{server: s, ctx: r.Context(), request: r, writer: w, start: time.Now()}
		if err := c.run(h); err != nil {
			// A client that is still sending would see a reset connection, not the refusal.
			if r.Header.Get("Expect") == "" {
				_, _ = io.CopyN(io.Discard, r.Body, 8*s.options.MaxBodyBytes)
			}
			c.fail(err)
		}
	})
}

// run returns an error only if none of the response has been sent.
func (c *call) run(h handler) error {
	s := c.server
	if s.collections.closed.Load() {
		return errShutDown
	}
	if !s.requests.TryAcquire(1) {
		return errOverloaded
	}
	s.metrics.inFlight.Inc()
	defer c.release()
	result, err := h(c)
	if err != nil {
		return err
	}
	return c.succeed(result)
}

func (c *call) release() {
	s := c.server
	if c.reading != nil {
		if err := c.reading.snapshot.Close(); err != nil {
			s.options.Logger.Warn("cannot release a snapshot", "error", err)
		}
	}
	s.metrics.reserved.Sub(float64(c.reserved))
	s.memory.Release(c.reserved)
	s.metrics.inFlight.Dec()
	s.requests.Release(1)
}

// reserve accounts for n more bytes until the call ends. It never waits, since two calls
// that each held a part of the memory could wait for each other.
func (c *call) reserve(n int) error {
	s := c.server
	if need := c.reserved + int64(n); need > s.options.RequestMemory {
		return qdrant.Invalid("the request is too large: it needs about %d bytes of memory, and the limit is %d", need, s.options.RequestMemory)
	}
	if !s.memory.TryAcquire(int64(n)) {
		return errOverloaded
	}
	c.reserved += int64(n)
	s.metrics.reserved.Add(float64(n))
	return nil
}

// decode reads the body into request.
func (c *call) decode(request any) error {
	body, err := c.readBody()
	if err != nil {
		return err
	}
	// Decoded JSON costs by its shape: `{"":0}` takes a map of about 350 bytes, and `0,` 16.
	objects, values := bytes.Count(body, []byte("{")), bytes.Count(body, []byte(","))+2*bytes.Count(body, []byte("["))
	if err := c.reserve(len(body) + 400*objects + 24*values); err != nil {
		return err
	}
	return qdrant.Decode(body, request)
}

// readBody reserves memory as the bytes arrive, so that a Content-Length alone holds little.
func (c *call) readBody() ([]byte, error) {
	limit, length := c.server.options.MaxBodyBytes, c.request.ContentLength
	tooLarge := func() error { return qdrant.Invalid("the body is larger than the limit of %d bytes", limit) }
	if length > limit {
		return nil, tooLarge()
	}
	if encoding := c.request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, qdrant.Errorf(http.StatusUnsupportedMediaType, "not supported: the Content-Encoding %.40q", encoding)
	}
	if length <= 0 {
		length = limit
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			more := int(min(max(3*int64(len(body)), 64<<10), max(length-int64(len(body)), 0)+1))
			if err := c.reserve(more); err != nil {
				return nil, err
			}
			body = slices.Grow(body, more)
		}
		n, err := c.request.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > limit:
			return nil, tooLarge()
		case err == io.EOF:
			// Left in place, the deadline would cancel a long search.
			_ = http.NewResponseController(c.writer).SetReadDeadline(time.Time{})
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, qdrant.Errorf(http.StatusRequestTimeout, "the body took more than %v to arrive", c.server.options.ClientTimeout)
		case err != nil:
			return nil, qdrant.Invalid("cannot read the body: %v", err)
		}
	}
}

// inTurn runs work, which keeps the engine busy, once few enough other requests are doing so.
func (c *call) inTurn(work func() error) error {
	if err := c.server.searches.Acquire(c.ctx, 1); err != nil {
		return err
	}
	defer c.server.searches.Release(1)
	return work()
}
