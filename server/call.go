package server

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/segivf/segivf/server/internal/budget"
	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

// call is one request, and all that it holds until its response is written.
type call struct {
	*service.Call
	server  *Server
	request *http.Request
	writer  http.ResponseWriter
	start   time.Time

	writes  bool
	streams bool // its handler reads the body
	claim   *budget.Claim
	body    []byte
	vectors qdrant.Aside // that the body refers to
	unread  bool         // some of the body has not been read
	stalled bool         // and its sender has been dropped

	explanation any // is sent beside the result, unless it is nil
}

// answered sends the refusal, if run returns one. It must then have sent nothing.
func (s *Server) answered(run func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{server: s, request: r, writer: w, start: time.Now(), unread: r.ContentLength != 0}
		c.Call = s.service.Begin(r.Context(), r.PathValue("name"), c.spend)
		if err := run(c); err != nil {
			c.body = nil // its memory has been released, and the refusal may take long
			c.fail(err)
		}
	})
}

func (c *call) spend(bytes int) error { return c.claim.Spend(bytes) }

// run reads the body if there is room for the request, calls h, and sends its result.
func (h handler) run(c *call) error {
	if c.server.service.Closed() {
		return service.ErrShutDown
	}
	if err := c.admit(); err != nil {
		return err
	}
	defer c.claim.Release()
	defer c.End()
	if err := c.readBody(); err != nil {
		return err
	}
	if err := c.claim.Start(); err != nil {
		return err
	}
	result, err := h.answer(c)
	if err != nil {
		return err
	}
	if own, ok := result.(reply); ok {
		return own.send(c)
	}
	return c.succeed(result)
}

// answer calls h for a request that has been read, by either protocol.
func (h handler) answer(c *call) (any, error) {
	if url := c.request.URL; strings.Contains(url.RawQuery, "consistency") && url.Query().Has("consistency") {
		c.SeeAllWrites()
	}
	defer c.Leave()
	return h(c)
}

// runWrite is run for a request that changes something.
func (h handler) runWrite(c *call) error {
	if err := c.server.mayWrite(c.request.Header); err != nil {
		return err
	}
	c.writes = true
	return h.run(c)
}

// asks reports whether the URL sets a parameter to true.
func (c *call) asks(parameter string) bool {
	return c.request.URL.RawQuery != "" && c.request.URL.Query().Get(parameter) == "true"
}

// largeBody is the size from which a body waits its turn to be decoded. A smaller one takes a few milliseconds.
const largeBody = 256 << 10

// decode fills request from the body.
func (c *call) decode(request any) error {
	if u := c.request.URL; strings.Contains(u.RawQuery, "timeout") {
		c.Asked.Timeout, _ = strconv.Atoi(u.Query().Get("timeout")) // it has no effect, so a bad one is let pass
	}
	body, vectors := c.body, c.vectors
	c.body, c.vectors = nil, nil
	return c.inTurn(len(body), func() error { return vectors.Decode(body, request, c.claim.Spend) })
}

// inTurn decodes a body of that length. A claim grows most while that goes on, so large bodies take turns: else many
// could each get a part of what they need, and none finish.
func (c *call) inTurn(length int, decode func() error) error {
	if length >= largeBody {
		if err := c.server.decoders.Acquire(c.request.Context(), 1); err != nil {
			return err
		}
		defer c.server.decoders.Release(1)
	}
	return decode()
}
