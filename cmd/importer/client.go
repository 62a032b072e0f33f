package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// requestTimeout is how long one request may take. A write can wait for a merge.
	requestTimeout = 5 * time.Minute
	// A request that may yet succeed is tried so many times, with pauses that double from the first to the longest.
	// That outlasts a restart, and a limit on requests in a minute.
	attempts                 = 10
	firstPause, longestPause = 250 * time.Millisecond, time.Minute
	// maxReplyBytes limits the memory for one answer.
	maxReplyBytes = 512 << 20
)

// Server is one end of an import, which speaks Qdrant's REST API. It is for one goroutine at a time.
type Server struct {
	name    string // in messages
	base    string
	key     string
	client  *http.Client
	reached bool // it has answered, so a failure to connect is no mistake in its address
}

// Remote returns the server at a URL. key may be empty.
func Remote(address, key string) (*Server, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("a server's address is an http or https URL with no password, as http://localhost:6333")
	}
	base := u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/")
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // else the key would follow
	client := &http.Client{Timeout: requestTimeout, CheckRedirect: stay}
	return &Server{name: base, base: base, key: key, client: client}, nil
}

// Local returns a server that is a handler in this process.
func Local(name string, handler http.Handler) *Server {
	return &Server{name: name, base: "http://localhost", client: &http.Client{Transport: inProcess{handler}}}
}

type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := &recorder{response: http.Response{StatusCode: http.StatusOK, Header: http.Header{}}}
	t.handler.ServeHTTP(w, r)
	w.response.Body = io.NopCloser(&w.Buffer)
	return &w.response, r.Context().Err()
}

// recorder keeps a handler's response.
type recorder struct {
	bytes.Buffer
	response http.Response
}

func (r *recorder) Header() http.Header    { return r.response.Header }
func (r *recorder) WriteHeader(status int) { r.response.StatusCode = status }

// refusal is an answer other than success.
type refusal struct {
	from   *Server
	status int
	text   string
	after  time.Duration // that it asks the client to wait
}

func (r *refusal) Error() string { return fmt.Sprintf("status %d: %.500s", r.status, r.text) }

// Unauthorized reports whether err is this server's refusal of a key, or of the lack of one.
func (s *Server) Unauthorized(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && r.from == s && r.status == http.StatusUnauthorized
}

func hasStatus(err error, status int) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && r.status == status
}

// isInvalid reports whether a server has refused what a request says.
func isInvalid(err error) bool {
	return hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusUnprocessableEntity)
}

// call sends a request whose repetition is harmless, and reads its result. Either may be nil.
func (s *Server) call(ctx context.Context, method, path string, request, result any) (err error) {
	var body []byte
	if request != nil {
		body, err = json.Marshal(request)
		if err != nil {
			return err
		}
	}
	reply, err := s.persist(ctx, method, path, body)
	if err == nil && result != nil {
		envelope := struct {
			Result any `json:"result"`
		}{result}
		if json.Unmarshal(reply, &envelope) != nil || !bytes.Contains(reply, []byte(`"result"`)) {
			err = fmt.Errorf("the answer is not that of Qdrant's REST API: %.100q", reply)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %s %s: %w", s.name, method, path, err)
	}
	return nil
}

// persist repeats a request while the server is busy or has been lost.
func (s *Server) persist(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		reply, err := s.send(ctx, method, path, body)
		pause, passing := firstPause<<(attempt-1), err != nil && s.reached
		if r, refused := errors.AsType[*refusal](err); refused {
			pause = max(pause, r.after)
			passing = r.status == http.StatusTooManyRequests ||
				r.status >= http.StatusBadGateway && r.status <= http.StatusGatewayTimeout
		}
		if !passing || attempt == attempts {
			return reply, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(min(pause, longestPause)):
		}
	}
}

func (s *Server) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if s.key != "" {
		request.Header.Set("Api-Key", s.key)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the request
	}
	defer response.Body.Close() //nolint:errcheck // only read
	s.reached = true
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	switch {
	case len(reply) == maxReplyBytes:
		return nil, &refusal{from: s, status: response.StatusCode, text: "the answer is too large: lower --batch"}
	case err != nil || response.StatusCode == http.StatusOK:
		return reply, err
	}
	var failure struct {
		Status struct {
			Error string `json:"error"`
		} `json:"status"`
	}
	_ = json.Unmarshal(reply, &failure) // some refusals are plain text
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	text := cmp.Or(failure.Status.Error, string(bytes.TrimSpace(reply)), http.StatusText(response.StatusCode))
	return nil, &refusal{s, response.StatusCode, text, time.Duration(seconds) * time.Second}
}
