package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/segivf/segivf/server/internal/rpc"
	"github.com/segivf/segivf/server/internal/service"
)

// rpcCall is a gRPC call, on its way through the handler of a REST route. Its request is made up for that handler.
type rpcCall struct {
	call
	*rpcMethod
	stream grpc.ServerStream
	conn   *rpcConn
}

type rpcMethod struct {
	method    *rpc.Method
	route     route
	path      string   // of the method
	wildcards []string // of the route
}

var wildcard = regexp.MustCompile(`{(\w+)}`)

func (s *Server) rpcHandler(m *rpc.Method) grpc.StreamHandler {
	method := &rpcMethod{method: m, route: s.byPattern[m.Route]}
	method.path = fmt.Sprintf("/%s/%s", m.Parent().FullName(), m.Name())
	for _, match := range wildcard.FindAllStringSubmatch(m.Route, -1) {
		method.wildcards = append(method.wildcards, match[1])
	}
	return func(_ any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		from, _ := peer.FromContext(ctx) // every call has one
		c := &rpcCall{rpcMethod: method, stream: stream, conn: from.LocalAddr.(rpcAddress).conn}
		c.conn.count(1)
		defer c.conn.count(-1)

		r := http.Request{Method: "gRPC", URL: &url.URL{Path: method.path}, RemoteAddr: c.conn.client}
		if s.hasKeys() {
			r.Header = http.Header{
				"Api-Key": {metadataValue(ctx, "api-key")}, "Authorization": {metadataValue(ctx, "authorization")},
			}
		}
		c.call = call{server: s, request: r.WithContext(ctx), start: time.Now(), writes: method.route.writes}
		c.Call = s.service.Begin(ctx, "", c.spend)
		code, err := http.StatusOK, c.run()
		if err != nil {
			code, err = c.statusOf(err)
		}
		s.observe(method.path, c.request, code, c.start)
		return err
	}
}

func (c *rpcCall) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.server.options.Logger.Error("panic", "path", c.path, "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("the server failed; its log says why")
		}
	}()
	if err := c.permit(); err != nil {
		return err
	}
	in, err := c.admitMessage()
	if err != nil {
		return err
	}
	defer c.claim.Release()
	message, err := in.read()
	if err != nil {
		return err
	}
	if err := c.claim.Start(); err != nil {
		return err
	}
	if err := c.translate(message); err != nil {
		return err
	}
	response, err := c.answer()
	if err != nil {
		return err
	}
	return c.send(response)
}

func (c *rpcCall) answer() ([]byte, error) {
	defer c.End()
	result, err := c.route.handler.answer(&c.call)
	if err != nil {
		return nil, err
	}
	minor, known := clientVersion(metadataValue(c.stream.Context(), "user-agent"))
	const firstWithKindsOfVectors = 16
	response := rpc.Response{Result: result, Start: c.start, FlatVectors: known && minor < firstWithKindsOfVectors}
	return c.method.Encode(response, c.spend)
}

// permit applies the rules of the route. No web page can forge a gRPC call, so a server without a key takes any.
func (c *rpcCall) permit() error {
	switch s := c.server; {
	case s.hasKeys() && !s.hasKey(c.request.Header):
		return refuse(http.StatusUnauthorized, "%s", wrongKey)
	case s.service.Closed():
		return service.ErrShutDown
	case c.writes:
		return s.mayWrite(c.request.Header)
	}
	return nil
}

// translate gives the call the URL and the body that its route takes.
func (c *rpcCall) translate(message []byte) error {
	return c.inTurn(len(message), func() error {
		r, err := c.method.Translate(message, c.spend)
		if err != nil {
			return err
		}
		for i, name := range c.wildcards {
			if r.Path[i] == "" {
				what := strings.Replace(name, "name", "collection", 1)
				return service.Invalid.Errorf("the name of the %s is empty", what)
			}
			c.request.SetPathValue(name, r.Path[i])
		}
		c.request.URL.RawQuery, c.body, c.vectors = r.Query, r.Body, r.Vectors
		c.Call = c.server.service.Begin(c.request.Context(), c.request.PathValue("name"), c.spend)
		return nil
	})
}

// rpcCodes has the code that Qdrant gives by gRPC for each status of REST. Any other is INTERNAL.
var rpcCodes = map[int]codes.Code{
	http.StatusBadRequest:          codes.InvalidArgument,
	http.StatusUnprocessableEntity: codes.InvalidArgument,
	http.StatusUnauthorized:        codes.Unauthenticated,
	http.StatusForbidden:           codes.PermissionDenied,
	http.StatusNotFound:            codes.NotFound,
	http.StatusRequestTimeout:      codes.DeadlineExceeded,
	http.StatusConflict:            codes.AlreadyExists,
	http.StatusTooManyRequests:     codes.ResourceExhausted,
	statusCanceled:                 codes.Canceled,
	http.StatusNotImplemented:      codes.Unimplemented,
	http.StatusServiceUnavailable:  codes.Unavailable,
}

// A protocolError is a refusal for which gRPC's own specification gives the code.
type protocolError struct {
	error
	code codes.Code
}

func (e protocolError) Unwrap() error { return e.error }

// maxStatusText keeps an error, whose bytes may each be sent as three, within the 8 KiB of trailers that clients take.
const maxStatusText = 2000

// statusOf returns a failure's HTTP status, by which it is counted, and what its client is told.
func (c *rpcCall) statusOf(err error) (int, error) {
	refusal := c.describe(err)
	if seconds := retryAfter(err, refusal.status); seconds > 0 {
		c.stream.SetTrailer(metadata.Pairs("retry-after", strconv.Itoa(seconds)))
	}
	if refusal.status == http.StatusInternalServerError {
		c.log(err)
	}
	code := cmp.Or(rpcCodes[refusal.status], codes.Internal)
	if own, ok := errors.AsType[protocolError](err); ok {
		code = own.code
	}
	if errors.Is(err, c.request.Context().Err()) {
		code = status.FromContextError(err).Code()
	}
	text := strings.ToValidUTF8(refusal.text, "\uFFFD")
	if len(text) > maxStatusText {
		text = strings.ToValidUTF8(text[:maxStatusText], "") + "..."
	}
	return refusal.status, status.Error(code, text)
}
