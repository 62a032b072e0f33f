package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	pb "github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // so that calls that name it are let in
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/segivf/segivf/server/internal/rpc"
)

const (
	// maxStreams limits the calls in flight on one connection. The client holds further ones back.
	maxStreams = 100
	// streamWindow is what a call may send before it is admitted, and the least that HTTP/2 allows. A window that
	// adapts would also cost a ping for each call.
	streamWindow = 64 << 10
	// connectionWindow only paces the sender, since what arrives is counted by its call.
	connectionWindow = 4 << 20
	// readBuffer holds a whole query, and keeps a connection within connectionCost.
	readBuffer = 16 << 10
	// maxProbe limits the message of a call that needs no key, and is not admitted.
	maxProbe = 4 << 10
	// These are the command's limits for HTTP.
	maxMetadata, handshakeTimeout, idleTimeout = 32 << 10, 10 * time.Second, 2 * time.Minute
)

// ServeGRPC answers Qdrant's gRPC API on the listener, under the keys and the limits of the REST API, and with TLS
// unless config is nil. Once ctx ends it takes no more calls, and returns nil when those in flight have been answered.
// Close drops them. The listener is closed when it returns.
func (s *Server) ServeGRPC(ctx context.Context, inner net.Listener, config *tls.Config) error {
	g := s.newGRPC(config)
	defer g.Stop()
	defer context.AfterFunc(ctx, g.GracefulStop)()
	defer context.AfterFunc(s.open, g.Stop)()
	if err := g.Serve(rpcListener{s.limited(inner)}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) newGRPC(config *tls.Config) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}),
		grpc.MaxRecvMsgSize(maxProbe), grpc.MaxHeaderListSize(maxMetadata), grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(readBuffer), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout}),
		// Qdrant's clients ping an idle connection, which by default would be closed for that.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		// A new goroutine would have to grow its stack for each call.
		grpc.NumStreamWorkers(uint32(runtime.GOMAXPROCS(0))),
	}
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	g := grpc.NewServer(options...)
	for name, methods := range rpc.Methods() {
		service := &grpc.ServiceDesc{ServiceName: string(name)}
		for _, m := range methods {
			// The handler of a unary method would be called only once its whole message was in memory.
			service.Streams = append(service.Streams, grpc.StreamDesc{
				StreamName: string(m.Name()), Handler: s.rpcHandler(m),
			})
		}
		g.RegisterService(service, nil)
	}
	pb.RegisterQdrantServer(g, qdrantService{})
	grpc_health_v1.RegisterHealthServer(g, healthService{server: s, services: g.GetServiceInfo})
	return g
}

// codec sends a response that is already encoded as it is.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.(mem.BufferSlice); ok {
		return encoded, nil
	}
	return c.CodecV2.Marshal(v)
}

type qdrantService struct{ pb.UnimplementedQdrantServer }

func (qdrantService) HealthCheck(ctx context.Context, _ *pb.HealthCheckRequest) (*pb.HealthCheckReply, error) {
	return &pb.HealthCheckReply{Title: "segivf", Version: apiVersion(metadataValue(ctx, "user-agent"))}, nil
}

func metadataValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// healthService has no Watch, which would hold up a drain. Clients then take the server to be healthy.
type healthService struct {
	grpc_health_v1.UnimplementedHealthServer
	server   *Server
	services func() map[string]grpc.ServiceInfo
}

func (h healthService) Check(
	_ context.Context, r *grpc_health_v1.HealthCheckRequest,
) (*grpc_health_v1.HealthCheckResponse, error) {
	if _, known := h.services()[r.GetService()]; !known && r.GetService() != "" {
		return nil, status.Errorf(codes.NotFound, "no service has the name %.100q", r.GetService())
	}
	state := grpc_health_v1.HealthCheckResponse_SERVING
	if h.server.service.Closed() {
		state = grpc_health_v1.HealthCheckResponse_NOT_SERVING
	}
	return &grpc_health_v1.HealthCheckResponse{Status: state}, nil
}

type rpcListener struct{ *listener }

func (l rpcListener) Accept() (net.Conn, error) {
	conn, err := l.listener.Accept()
	if err != nil {
		return nil, err
	}
	return &rpcConn{Conn: conn, all: l.server.connections, client: conn.RemoteAddr().String()}, nil
}

// rpcConn reports its state to the server's connections, as an http.Server does for its own.
type rpcConn struct {
	net.Conn
	all    *connections
	client string

	mu    sync.Mutex
	calls int
}

// rpcAddress lets a call find its connection, of which gRPC tells it only the addresses.
type rpcAddress struct {
	net.Addr
	conn *rpcConn
}

func (c *rpcConn) LocalAddr() net.Addr { return rpcAddress{c.Conn.LocalAddr(), c} }

func (c *rpcConn) Close() error {
	defer c.all.track(c.Conn, http.StateClosed)
	return c.Conn.Close()
}

// count adds to the calls in flight.
func (c *rpcConn) count(more int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls += more
	state := http.StateActive
	if c.calls == 0 {
		state = http.StateIdle
	}
	c.all.track(c.Conn, state)
}
