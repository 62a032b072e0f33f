package server

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	pb "github.com/qdrant/go-client/qdrant"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

func settingText(bytes int) *pb.SetPayloadPoints {
	return &pb.SetPayloadPoints{
		CollectionName: "c", PointsSelector: pb.NewPointsSelector(pb.NewIDNum(2)),
		Payload: pb.NewValueMap(map[string]any{"text": strings.Repeat("x", bytes)}),
	}
}

func TestGRPCMessagesAreLimited(t *testing.T) {
	g := withGRPC(filled(t, Options{MaxBodyBytes: 1 << 20}), nil)
	for _, compression := range []grpc.CallOption{grpc.EmptyCallOption{}, grpc.UseCompressor("gzip")} {
		var trailer metadata.MD
		g.fails("Points/SetPayload", settingText(1<<20), codes.ResourceExhausted, "larger than the limit",
			compression, grpc.Trailer(&trailer))
		if after := trailer.Get("retry-after"); after != nil {
			t.Errorf("it is to be sent again after %s seconds", after)
		}
		g.ok("PUT C/points/payload", `{"points":[2],"payload":{}}`)
		_, err := g.invoke("Points/SetPayload", settingText(1<<20-100), compression)
		must(t, err)
		got, err := g.invoke("Points/Get", `C ids{num:2}`, compression)
		must(t, err)
		if text := got.(*pb.GetResponse).GetResult()[0].GetPayload()["text"]; len(text.GetStringValue()) != 1<<20-100 {
			t.Errorf("read back %d bytes", len(text.GetStringValue()))
		}
	}
	eventually(t, "the release of all memory", g.shows("segivf_request_memory_bytes 0\n"))
}

func TestSmallMessagesCannotTakeMuchMemory(t *testing.T) {
	g := withGRPC(filled(t, Options{RequestMemory: 8 << 20}), nil)
	g.fails("Points/SetPayload", settingText(16<<20), codes.InvalidArgument, "too large", grpc.UseCompressor("gzip"))
	g.fails("Points/Query", `C query{nearest{dense{data:[1,2]}}} limit:100000 offset:0 `+
		strings.Repeat("prefetch{}", 30_000), codes.InvalidArgument, "too large")
	g.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":"`+strings.Repeat("x", 300_000)+`"}}`)
	query := `query_points{with_payload{enable:true}}`
	g.fails("Points/QueryBatch", `C `+strings.Repeat(query, 10), codes.InvalidArgument, "too large")
}

// TestTranslationIsCounted holds the costs of a message's parts to what they allocate.
func TestTranslationIsCounted(t *testing.T) {
	countsAllocations(t)
	const n = 5000
	for _, c := range [][2]string{
		{"Points/Get", strings.Repeat("ids{num:1}", n)},
		{"Points/QueryBatch", strings.Repeat("query_points{}", n)},
		{"Points/Count", `filter{` + strings.Repeat("must{field{}}", n) + `}`},
		{"Points/Count", `filter{must{field{match{integers{` + strings.Repeat("integers:1 ", n) + `}}}}}`},
		{"Points/DeletePayload", strings.Repeat(`keys:""`, n)},
		{"Points/DeletePayload", `keys:"` + strings.Repeat(`\0`, 20*n) + `"`},
		{"Points/Upsert", strings.Repeat(`points{payload{value{struct_value{fields{}}}}}`, n)},
		{"Points/Upsert", fmt.Sprintf(`points{vectors{vector{vectors_count:%d %s}}}`, n, strings.Repeat("data:1 ", n))},
	} {
		d := methodNamed(t, c[0])
		message, err := proto.Marshal(parsed(t, d.Input(), c[1]))
		must(t, err)
		for _, m := range everyMethod() {
			if m.FullName() != d.FullName() {
				continue
			}
			var before, after runtime.MemStats
			spent := bodyCost * len(message)
			runtime.ReadMemStats(&before)
			_, err := m.Translate(message, func(bytes int) error { spent += bytes; return nil })
			runtime.ReadMemStats(&after)
			if allocated := int(after.TotalAlloc - before.TotalAlloc); err != nil || allocated > spent {
				t.Errorf("%s %.60s: %v; allocated %d bytes, and spent %d", c[0], c[1], err, allocated, spent)
			}
		}
	}
}

func TestGRPCIsRefusedWhenFull(t *testing.T) {
	g := withGRPC(filled(t, Options{MaxRequests: 1}), nil)
	other, err := g.budget.Admit(t.Context(), 1)
	must(t, err)
	must(t, other.Start())
	var trailer metadata.MD
	g.fails("Points/Count", `C `, codes.ResourceExhausted, "try again", grpc.Trailer(&trailer))
	if len(trailer.Get("retry-after")) != 1 {
		t.Error(trailer)
	}
	g.answers("Qdrant/HealthCheck", ``, `title:"segivf" version:"1.21.0"`)
	other.Release()
	g.answers("Points/Count", `C `, `result{count:3}`)
}

// stalledCall starts a call whose message is said to have length bytes, sends start of them, and reads nothing.
func (g rpcFixture) stalledCall(method string, length int, start []byte) {
	conn, err := net.Dial("tcp", g.address)
	must(g.t, err)
	g.t.Cleanup(func() { must(g.t, conn.Close()) })
	var head bytes.Buffer
	fields := hpack.NewEncoder(&head)
	for _, f := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":authority", g.address}, {":path", "/qdrant." + method},
		{"content-type", "application/grpc"},
	} {
		must(g.t, fields.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}))
	}
	_, err = conn.Write([]byte(http2.ClientPreface))
	must(g.t, err)
	frames := http2.NewFramer(conn, nil)
	must(g.t, frames.WriteSettings())
	must(g.t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: head.Bytes(), EndHeaders: true}))
	must(g.t, frames.WriteData(1, false, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(length)), start...)))
}

func TestStalledGRPCClientsAreDropped(t *testing.T) {
	get, err := proto.Marshal(&pb.GetPoints{CollectionName: "c", Ids: []*pb.PointId{pb.NewIDNum(2)}})
	must(t, err)
	for name, stall := range map[string]func(rpcFixture){
		"sender": func(g rpcFixture) { g.stalledCall("Points/Get", 1000, get) },
		"reader": func(g rpcFixture) { g.stalledCall("Points/Get", len(get), get) },
	} {
		for _, timeout := range []time.Duration{200 * time.Millisecond, time.Hour} {
			t.Run(fmt.Sprint(name, timeout), func(t *testing.T) {
				t.Parallel()
				g := withGRPC(filled(t, Options{ClientTimeout: timeout}), nil)
				g.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":"`+strings.Repeat("x", 300_000)+`"}}`)
				stall(g)
				eventually(t, "the end of the call", func() bool {
					if timeout == time.Hour {
						g.budget.DropStalled() // as a request does that lacks room
					}
					return g.shows(`route="/qdrant.Points/Get"} 1`)()
				})
				if claims, _ := g.budget.InUse(); claims > 0 || g.shows(`{code="200",route="/qdrant.Points/Get"}`)() {
					t.Errorf("%d claims are left, or the call was answered", claims)
				}
			})
		}
	}
}

func TestAnIdleGRPCConnectionGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	first := withGRPC(filled(t, Options{MaxConnections: 1}), nil)
	first.answers("Points/Count", `C `, `result{count:3}`)
	ready := first.conn.GetState()
	first.dial().answers("Points/Count", `C `, `result{count:3}`)
	first.conn.WaitForStateChange(t.Context(), ready)
	if !first.shows("segivf_connections 1\n")() {
		t.Error("the connection is not counted")
	}
}
