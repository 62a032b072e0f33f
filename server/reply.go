package server

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/segivf/segivf/server/internal/service"
)

type object = map[string]any

// since is written as the seconds that have passed by then.
type since struct{ start time.Time }

func (s since) MarshalJSONTo(e *jsontext.Encoder) error {
	return e.WriteToken(jsontext.Float(max(time.Since(s.start).Seconds(), 1e-6)))
}

type envelope struct {
	Result  any   `json:"result,omitzero"`
	Explain any   `json:"explain,omitzero"`
	Status  any   `json:"status"`
	Time    since `json:"time"`
}

// nanoseconds is how an explanation's times are written, as the library and the command write them.
var nanoseconds = jsonv1.FormatDurationAsNano(true)

// sender writes to a client, which must keep reading.
type sender struct {
	call    *call
	started bool
	gone    bool
}

func (s *sender) Write(p []byte) (int, error) {
	c, control := s.call, http.NewResponseController(s.call.writer)
	s.started = true
	for part := range slices.Chunk(p, exchangeBytes) {
		// A ResponseWriter without deadlines leaves timeouts to its owner.
		_ = control.SetWriteDeadline(time.Now().Add(c.server.options.ClientTimeout))
		err := c.claim.Exchange(func() error {
			_, err := c.writer.Write(part)
			return err
		}, func() { _ = control.SetWriteDeadline(time.Now()) })
		if err != nil {
			s.gone = true
			return 0, err
		}
	}
	return len(p), nil
}

var replyBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, exchangeBytes) }}

// succeed sends result. It returns an error only if none of the response has been sent.
func (c *call) succeed(result any) error {
	out := &sender{call: c}
	buffer := replyBuffers.Get().(*bufio.Writer)
	buffer.Reset(out)
	defer func() {
		buffer.Reset(nil)
		replyBuffers.Put(buffer)
	}()
	c.writer.Header().Set("Content-Type", "application/json")
	err := json.MarshalWrite(buffer, &envelope{result, c.explanation, "ok", since{c.start}}, nanoseconds)
	if err == nil {
		err = buffer.Flush()
	}
	if err == nil || !out.started {
		return err
	}
	c.abort(out, err)
	return nil
}

// abort ends a response whose status has been sent. Only a broken connection can show that the rest is missing.
func (c *call) abort(out *sender, err error) {
	if !out.gone && c.request.Context().Err() == nil {
		c.log(err)
	}
	panic(http.ErrAbortHandler)
}

func (c *call) log(err error) {
	r := c.request
	c.Failed(err)
	c.server.options.Logger.Error("request failed", "method", r.Method, "path", r.URL.EscapedPath(), "error", err)
}

// statusCanceled is the customary status for a client that stopped waiting.
const statusCanceled = 499

var statuses = map[service.Kind]int{
	service.Internal:    http.StatusInternalServerError,
	service.Invalid:     http.StatusBadRequest,
	service.OutOfBounds: http.StatusUnprocessableEntity,
	service.NotFound:    http.StatusNotFound,
	service.Conflict:    http.StatusConflict,
	service.ReadOnly:    http.StatusForbidden,
	service.Forbidden:   http.StatusForbidden,
	service.Overloaded:  http.StatusTooManyRequests,
	service.Unavailable: http.StatusServiceUnavailable,
	service.Canceled:    statusCanceled,
}

// refusal is an error that only HTTP has.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// retryAfter returns the seconds after which a refused request is worth sending again, or 0 if it isn't.
func retryAfter(err error, status int) int {
	if limited, ok := errors.AsType[*service.RateError](err); ok {
		return limited.Seconds
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		return 1
	}
	return 0
}

func (c *call) fail(err error) {
	refusal := c.describe(err)
	header := c.writer.Header()
	header.Set("Content-Type", "application/json")
	if seconds := retryAfter(err, refusal.status); seconds > 0 {
		header.Set("Retry-After", strconv.Itoa(seconds))
	}
	if refusal.status == http.StatusInternalServerError {
		c.log(err)
	}
	status := object{"error": strings.ToValidUTF8(refusal.text, "\uFFFD")}
	text, _ := json.Marshal(&envelope{Status: status, Time: since{c.start}}) // valid UTF-8 always encodes
	header.Set("Content-Length", strconv.Itoa(len(text)))
	if c.unread && c.request.ProtoMajor == 1 {
		header.Set("Connection", "close") // so that net/http sends the refusal without waiting for the body
		defer c.discardBody()
	}
	_ = http.NewResponseController(c.writer).SetWriteDeadline(time.Now().Add(c.server.options.ClientTimeout))
	c.writer.WriteHeader(refusal.status)
	_, _ = c.writer.Write(text) // nobody is left to tell
}

func (c *call) describe(err error) *refusal {
	if own, ok := errors.AsType[*refusal](err); ok {
		return own
	}
	e := c.Describe(err)
	return &refusal{statuses[e.Kind], e.Text}
}
