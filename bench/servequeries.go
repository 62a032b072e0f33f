package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	pb "github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// queryPasses is how often each query is timed in each way.
const queryPasses = 5

// encoded is a gRPC codec that sends messages as they are and drops responses, as the REST client does.
type encoded struct{}

func (encoded) Name() string                         { return "proto" }
func (encoded) Unmarshal(mem.BufferSlice, any) error { return nil }

func (encoded) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func queryMessages(d *Data) (messages [][]byte) {
	for _, vector := range d.queries {
		message, _ := proto.Marshal(&pb.QueryPoints{ // its one string is valid
			CollectionName: servedName, Query: pb.NewQueryDense(vector), Limit: new(uint64(10)),
			WithPayload: pb.NewWithPayload(true),
		})
		messages = append(messages, message)
	}
	return messages
}

// A way is one way to make each query.
type way struct {
	run  func(q int) error
	best []time.Duration
}

func (w *way) pass() error {
	for q, before := range w.best {
		start := time.Now()
		if err := w.run(q); err != nil {
			return err
		}
		took := time.Since(start)
		w.best[q] = min(took, cmp.Or(before, took))
	}
	return nil
}

// beyond returns how much longer it takes than the other, query by query.
func (w *way) beyond(other *way) Latency {
	added := make([]time.Duration, len(w.best))
	for q := range added {
		added[q] = w.best[q] - other.best[q]
	}
	return percentiles(added)
}

func (r Runner) timeQueries(ctx context.Context, h *host, ix *index, result *ServeResult) (err error) {
	if err := ix.awaitIdle(ctx); err != nil {
		return err
	}
	queries, bodies, messages := ix.data.queries, queryBodies(ix.data), queryMessages(ix.data)
	var ways []*way
	add := func(run func(q int) error) *way {
		ways = append(ways, &way{run, make([]time.Duration, len(queries))})
		return ways[len(ways)-1]
	}
	library := add(func(q int) error {
		_, err := ix.Search(ctx, segivf.Query{Vector: queries[q], K: 10, WithFields: true})
		return err
	})
	rest := add(func(q int) error { return h.query(ctx, bodies[q]) })
	emptyREST := add(func(int) error {
		_, err := h.send(ctx, http.MethodGet, "/healthz", nil)
		return err
	})
	rpc, emptyRPC := &way{}, &way{}
	if h.grpcAddress != "" { // the first release has none
		conn, failure := grpc.NewClient(h.grpcAddress, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(encoded{})))
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, conn.Close()) }()
		rpc = add(func(q int) error { return conn.Invoke(ctx, pb.Points_Query_FullMethodName, messages[q], nil) })
		emptyRPC = add(func(int) error { return conn.Invoke(ctx, pb.Qdrant_HealthCheck_FullMethodName, []byte{}, nil) })
	}
	for pass := range queryPasses * len(ways) {
		r.progress("Timing queries", pass, queryPasses*len(ways))
		if err := ways[pass%len(ways)].pass(); err != nil {
			return err
		}
	}
	result.Machine, result.Library = ix.machine(), percentiles(library.best)
	result.HTTP, result.Added, result.Empty = percentiles(rest.best), rest.beyond(library), percentiles(emptyREST.best)
	result.GRPC, result.GRPCAdded = percentiles(rpc.best), rpc.beyond(library)
	result.GRPCEmpty = percentiles(emptyRPC.best)
	return nil
}

func (s *ServeResult) queryTable() report.Table {
	t := newTable("Queries, in ms", "by", "p50", "p99", "added, p50", "added, p99", "empty round trip, p50")
	t.Add("library", figure(s.Library.P50), figure(s.Library.P99), "", "", "")
	add := func(name string, whole, added, empty Latency) {
		t.Add(name, figure(whole.P50), figure(whole.P99), figure(added.P50), figure(added.P99), figure(empty.P50))
	}
	add("REST", s.HTTP, s.Added, s.Empty)
	add("gRPC", s.GRPC, s.GRPCAdded, s.GRPCEmpty)
	return t
}

var queryMethod = fmt.Sprintf("Queries ask for 10 hits with payloads, through the library on the same files, and "+
	"with Go's HTTP and gRPC clients over one connection that is kept open; each keeps its best time of %d passes. "+
	"The clients' times leave out encoding a request and decoding its answer. An empty round trip is a health check.",
	queryPasses)
