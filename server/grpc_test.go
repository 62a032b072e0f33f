package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	pb "github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// rpcFixture is a server that also answers gRPC, and a connection to it.
type rpcFixture struct {
	fixture
	address string
	conn    *grpc.ClientConn
	ctx     context.Context // of its calls
	drain   func()          // returns once ServeGRPC has
}

func withGRPC(f fixture, config *tls.Config, options ...grpc.DialOption) rpcFixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- f.ServeGRPC(ctx, listener, config) }()
	g := rpcFixture{fixture: f, address: listener.Addr().String(), ctx: context.Background()}
	g.drain = sync.OnceFunc(func() {
		stop()
		if err := <-ended; err != nil {
			f.t.Error(err)
		}
	})
	f.t.Cleanup(g.drain)
	return g.dial(options...)
}

// dial returns the fixture with a new connection.
func (g rpcFixture) dial(options ...grpc.DialOption) rpcFixture {
	usual := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}
	conn, err := grpc.NewClient(g.address, append(usual, options...)...)
	must(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close() }) // unless the test has
	g.conn = conn
	return g
}

func (g rpcFixture) with(pairs ...string) rpcFixture {
	g.ctx = metadata.AppendToOutgoingContext(g.ctx, pairs...)
	return g
}

// methodNamed takes a name such as Points/Query.
func methodNamed(t testing.TB, name string) protoreflect.MethodDescriptor {
	full := protoreflect.FullName("qdrant." + strings.Replace(name, "/", ".", 1))
	d, err := protoregistry.GlobalFiles.FindDescriptorByName(full)
	must(t, err)
	return d.(protoreflect.MethodDescriptor)
}

// parsed reads a message in the text format, in which C stands for the name of the collection c.
func parsed(t testing.TB, d protoreflect.MessageDescriptor, text string) proto.Message {
	t.Helper()
	kind, err := protoregistry.GlobalTypes.FindMessageByName(d.FullName())
	must(t, err)
	m := kind.New().Interface()
	if rest, ok := strings.CutPrefix(text, "C "); ok {
		text = `collection_name:"c" ` + rest
	}
	must(t, prototext.Unmarshal([]byte(text), m))
	return m
}

func (g rpcFixture) invoke(method string, request any, options ...grpc.CallOption) (proto.Message, error) {
	g.t.Helper()
	d := methodNamed(g.t, method)
	if text, ok := request.(string); ok {
		request = parsed(g.t, d.Input(), text)
	}
	response := parsed(g.t, d.Output(), "")
	return response, g.conn.Invoke(g.ctx, "/qdrant."+method, request, response, options...)
}

// answers compares all of a response but its time, and the number of its operation.
func (g rpcFixture) answers(method, request, want string) {
	g.t.Helper()
	got, err := g.invoke(method, request)
	if err != nil {
		g.t.Errorf("%s %.300s: %v", method, request, err)
		return
	}
	m := got.ProtoReflect()
	if took := m.Descriptor().Fields().ByName("time"); took != nil {
		if m.Get(took).Float() <= 0 {
			g.t.Errorf("%s has no time", method)
		}
		m.Clear(took)
	}
	if update, ok := got.(*pb.PointsOperationResponse); ok {
		update.Result.OperationId = nil
	}
	if !proto.Equal(got, parsed(g.t, m.Descriptor(), want)) {
		g.t.Errorf("%s %s:\n got %v\nwant %s", method, request, got, want)
	}
}

func (g rpcFixture) fails(method string, request any, code codes.Code, cause string, options ...grpc.CallOption) {
	g.t.Helper()
	_, err := g.invoke(method, request, options...)
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), cause) {
		g.t.Errorf("%s %.200v: got %.300v, want %v and %s", method, request, err, code, cause)
	}
}

const completed = `result{status:Completed}`

func TestGRPCReadsWhatRESTWrote(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil)
	const uuid = `uuid:"00000000-0000-0000-0000-000000000001"`
	for _, c := range [][3]string{
		{"Collections/List", ``, `collections{name:"c"}`},
		{"Collections/CollectionExists", `C `, `result{exists:true}`},
		{"Collections/CollectionExists", `collection_name:"other"`, `result{}`},
		{"Collections/CollectionClusterInfo", `C `, `shard_count:1 local_shards{points_count:3}`},
		{"Points/Get", `C ids{num:2} ids{num:7} with_vectors{enable:true}`, `result{id{num:2}
			payload{key:"n" value{double_value:1}} payload{key:"big" value{integer_value:9007199254740993}}
			vectors{vector{dense{data:[10,10]}}}}`},
		{"Points/Scroll", `C limit:2 with_payload{enable:false}`,
			`result{id{num:2}} result{id{num:10}} next_page_offset{` + uuid + `}`},
		{"Points/Scroll", `C offset{num:11}`, `result{id{` + uuid + `}}`},
		{"Points/Query", `C query{nearest{dense{data:[1,0]}}} score_threshold:1`, `result{id{num:2} score:10}`},
		{"Points/Query", `C query{nearest{id{num:2}}} limit:1 with_payload{include{fields:"l[].a"}}`,
			`result{id{num:10} score:10 payload{key:"l" value{list_value{values{struct_value{
				fields{key:"a" value{integer_value:1}}}}}}}}`},
		{"Points/QueryGroups", `C query{nearest{dense{data:[1,0]}}} group_by:"n"`,
			`result{groups{id{unsigned_value:1} hits{id{num:10} score:1}}}`},
		{"Points/Search", `C vector:[1,0] limit:1 offset:1`, `result{id{num:10} score:1}`},
		{"Points/SearchBatch", `C search_points{vector:[1,0] limit:1} search_points{vector:[-1,0] limit:1}`,
			`result{result{id{num:2} score:10}} result{result{id{` + uuid + `} score:-0.5}}`},
		{"Points/SearchGroups", `C vector:[1,0] limit:1 group_size:1 group_by:"s"`,
			`result{groups{id{string_value:"red fox"} hits{id{num:10} score:1}}}`},
		{"Points/Count", `C filter{must{field{key:"n" match{integer:1}}}}`, `result{count:1}`},
		{"Points/Count", `C filter{must{has_id{}}}`, `result{}`},
		{"Points/Count", `C filter{must{field{key:"n" match{integers{}}}}}`, `result{}`},
		{"Points/Count", `C filter{must_not{is_empty{key:"s"}}}`, `result{count:1}`},
	} {
		g.answers(c[0], c[1], c[2])
	}
	old := g.dial(grpc.WithUserAgent("java-client/1.13.0"))
	old.answers("Qdrant/HealthCheck", ``, `title:"segivf" version:"1.13.0"`)
	old.answers("Points/Get", `C ids{num:10} with_payload{enable:false} with_vectors{enable:true}`,
		`result{id{num:10} vectors{vector{data:[1,0] dense{data:[1,0]}}}}`)
}

func TestRESTReadsWhatGRPCWrote(t *testing.T) {
	g := withGRPC(openAt(t, t.TempDir(), Options{}), nil)
	g.answers("Collections/Create", `C vectors_config{params{size:2 distance:Dot}}`, `result:true`)
	const first = `points_selector{points{ids{num:1}}}`
	for _, c := range [][3]string{
		{"Upsert", `points{id{num:1} vectors{vector{data:[1,2]}} payload{key:"f" value{double_value:2}}
			payload{key:"s\"" value{string_value:"\n"}} payload{key:"z" value{}}}`,
			`{"f":2.0,"s\"":"\n","z":null},"vector":[1.0,2.0]`},
		{"UpdateVectors", `points{id{num:1} vectors{vectors{vectors{key:"" value{dense{data:[3,0.1]}}}}}}`,
			`{"f":2.0,"s\"":"\n","z":null},"vector":[3.0,0.1]`},
		{"OverwritePayload", first + `payload{key:"a" value{struct_value{}}}`, `{"a":{}},"vector":[3.0,0.1]`},
		{"SetPayload", first + `key:"a" payload{key:"b" value{bool_value:false}}`,
			`{"a":{"b":false}},"vector":[3.0,0.1]`},
		{"DeletePayload", `points_selector{filter{}} keys:"a.b"`, `{"a":{}},"vector":[3.0,0.1]`},
		{"Delete", `points{points{}}`, `{"a":{}},"vector":[3.0,0.1]`},
		{"ClearPayload", `points{filter{}}`, `{},"vector":[3.0,0.1]`},
		{"DeleteVectors", first + `vectors{names:""}`, `{},"vector":{}`},
	} {
		g.answers("Points/"+c[0], `C wait:true `+c[1], completed)
		g.expect("GET C/points/1", "", `{"id":1,"payload":`+c[2]+`}`)
	}
	g.answers("Points/Delete", `C points{points{ids{num:1}}}`, `result{status:Acknowledged}`)
	g.expect("POST C/points/count", `{}`, `{"count":0}`)

	g.answers("Collections/UpdateAliases", `actions{create_alias{collection_name:"c" alias_name:"a"}}`, `result:true`)
	g.answers("Collections/ListAliases", ``, `aliases{alias_name:"a" collection_name:"c"}`)
	made, err := g.invoke("Snapshots/Create", `C `)
	must(t, err)
	snapshot := made.(*pb.CreateSnapshotResponse).GetSnapshotDescription()
	listed := g.ok("GET C/snapshots", "")
	for _, part := range []any{
		snapshot.GetName(), snapshot.GetSize(), snapshot.GetChecksum(),
		snapshot.GetCreationTime().AsTime().Format("2006-01-02T15:04:05"),
	} {
		if !strings.Contains(strings.ReplaceAll(listed, `"`, ""), fmt.Sprint(":", part)) {
			t.Errorf("%v is not in %s", part, listed)
		}
	}
	g.answers("Snapshots/List", `C `, `snapshot_descriptions{`+prototext.Format(snapshot)+`}`)
	g.answers("Snapshots/Delete", fmt.Sprintf(`C snapshot_name:%q`, snapshot.GetName()), ``)
	g.expect("GET C/snapshots", "", `[]`)
}

func TestGRPCRefusals(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil)
	const invalid = codes.InvalidArgument
	g.fails("Points/Count", `collection_name:"other"`, codes.NotFound, "`other` doesn't exist")
	g.fails("Collections/Create", `C vectors_config{params{size:2 distance:Dot}}`,
		codes.AlreadyExists, "exists")
	for _, c := range [][3]string{
		{"Snapshots/Create", ``, "the name of the collection is empty"},
		{"Collections/Create", `collection_name:"../c" vectors_config{params{size:2 distance:Dot}}`, "name"},
		{"Points/Query", `C limit:0`, "limit"},
		{"Points/Query", `C query{}`, "a Query is empty"},
		{"Points/Query", `C query{nearest{dense{data:[1,nan]}}}`, "position 1 of a vector is NaN"},
		{"Points/Query", `C query{nearest{dense{}}}`, "no dimensions"},
		{"Points/Query", `C query{fusion:9}`, "the value 9 of fusion"},
		{"Points/Query", `C score_threshold:inf`, "score_threshold is +Inf"},
		{"Points/Query", `C shard_key_selector{shard_keys{number:1}}`, "not supported: shard_key_selector"},
		{"Points/Count", `C filter{must{}}`, "a Condition is empty"},
		{"Points/Count", `C filter{must{field{key:"a"}}}`, "condition"},
		{"Points/Get", `C ids{uuid:"12"}`, "not a valid point id"},
		{"Points/Delete", `C `, "points"},
		{"Points/Delete", `C points{}`, "a PointsSelector is empty"},
		{"Points/Upsert", `C points{id{num:1} vectors{vector{data:[1,2,3] vectors_count:2}}}`, "vectors_count is 2"},
		{"Points/SetPayload", `C points_selector{filter{}} payload{key:"a" value{double_value:nan}}`, "is NaN"},
		{"Collections/CreateShardKey", `C request{shard_key{number:1}}`, "not supported: shards"},
	} {
		g.fails(c[0], c[1], invalid, c[2])
	}
	newer := &pb.CountPoints{CollectionName: "c", Filter: &pb.Filter{}}
	newer.Filter.ProtoReflect().SetUnknown([]byte{15 << 3, 1})
	g.fails("Points/Count", newer, invalid, "field 15 of Filter")

	waiting := &pb.CreateSnapshotRequest{CollectionName: "c"}
	waiting.ProtoReflect().SetUnknown([]byte{2 << 3, 1})
	_, err := g.invoke("Snapshots/Create", waiting)
	must(t, err)

	for depth, cause := range map[int]string{20: "nested more than 16 deep", 2000: "more than 256 messages deep"} {
		deep := &pb.Filter{}
		for range depth {
			deep = &pb.Filter{Must: []*pb.Condition{pb.NewFilterAsCondition(deep)}}
		}
		g.fails("Points/Count", &pb.CountPoints{CollectionName: "c", Filter: deep}, invalid, cause)
	}
	g.expect("POST C/points/count", `{}`, `{"count":3}`)
	// A reference means nothing in a body that a client wrote.
	g.refuses("POST C/points/query", `{"query":["0"]}`, 400, "not a finite float32")
}

func TestConsistencyReachesAReplicaByGRPC(t *testing.T) {
	writer := filled(t, Options{})
	writer.ok("PUT /collections/d", `{"vectors":{"size":2,"distance":"Dot"}}`)
	replica := withGRPC(openAt(t, writer.dir, Options{ReadOnly: true, RefreshInterval: rarely}), nil)
	replica.answers("Points/Count", "C ", "result{count:3}")
	replica.answers("Points/Count", `collection_name:"d"`, "result{}")

	writer.ok("POST C/points/delete", `{"points":[2]}`)
	replica.answers("Points/Count", "C ", "result{count:3}")
	replica.answers("Points/Count", "C read_consistency{type:All}", "result{count:2}")

	writer.ok("PUT /collections/d/points", `{"points":[{"id":1,"vector":[1,0]}]}`)
	const byExample = `C query{nearest{id{num:1}}} lookup_from{collection_name:"d"} limit:1 read_consistency{factor:1}`
	replica.answers("Points/Query", byExample, "result{id{num:10} score:1}")
}

func TestGRPCKeys(t *testing.T) {
	g := withGRPC(filled(t, Options{APIKey: "secret", ReadOnlyAPIKey: "reader"}), nil)
	const write = `C wait:true points{points{ids{num:99}}}`
	for _, stranger := range []rpcFixture{g, g.with("api-key", "wrong"), g.with("authorization", "secret")} {
		stranger.fails("Points/Count", `C `, codes.Unauthenticated, "API key")
		stranger.fails("Points/Delete", write, codes.Unauthenticated, "API key")
	}
	g.with("api-key", "secret").answers("Points/Delete", write, completed)
	g.with("authorization", "Bearer secret").answers("Points/Delete", write, completed)
	reader := g.with("api-key", "reader")
	reader.answers("Points/Count", `C `, `result{count:3}`)
	reader.fails("Points/Delete", write, codes.PermissionDenied, "read-only")
	reader.fails("Snapshots/CreateFull", ``, codes.PermissionDenied, "read-only")

	g.answers("Qdrant/HealthCheck", ``, `title:"segivf" version:"1.21.0"`)
	health, err := grpc_health_v1.NewHealthClient(g.conn).Check(g.ctx, &grpc_health_v1.HealthCheckRequest{})
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Error(health, err)
	}
	replica := withGRPC(openAt(t, g.dir, Options{ReadOnly: true}), nil)
	replica.fails("Points/Delete", write, codes.PermissionDenied, "read-only")
}

func TestGRPCHealthIsByService(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil)
	for name, want := range map[string]codes.Code{"": codes.OK, "qdrant.Points": codes.OK, "Points": codes.NotFound} {
		asked := &grpc_health_v1.HealthCheckRequest{Service: name}
		health, err := grpc_health_v1.NewHealthClient(g.conn).Check(g.ctx, asked)
		if status.Code(err) != want || err == nil && health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("%q: %v, %v", name, health, err)
		}
	}
}

func TestALongErrorFitsInTheTrailersThatClientsTake(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil, grpc.WithMaxHeaderListSize(8<<10))
	long := &pb.QueryPoints{
		CollectionName: "c", Using: new(strings.Repeat("é", 5000)), Query: pb.NewQuery(1, 0),
	}
	g.fails("Points/Query", long, codes.InvalidArgument, "éé")
}

func TestGRPCSaysWhichCompressionItTakes(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil)
	var header metadata.MD
	_, err := g.invoke("Points/Count", "C ", grpc.UseCompressor("gzip"), grpc.Header(&header))
	if got := header.Get("grpc-accept-encoding"); err != nil || len(got) != 1 || got[0] != "gzip" {
		t.Errorf("%q, %v", got, err)
	}
}

func TestGRPCOverTLS(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	defer web.Close()
	g := withGRPC(filled(t, Options{}), &tls.Config{Certificates: web.TLS.Certificates})
	g.fails("Points/Count", `C `, codes.Unavailable, "")
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	secure := g.dial(grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})))
	secure.answers("Points/Count", `C `, `result{count:3}`)
}

func TestGRPCIsCountedAndSurvivesAPanic(t *testing.T) {
	var log bytes.Buffer
	f := filled(t, Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	f.byPattern["GET /collections"] = route{handler: func(*call) (any, error) { panic("a bug") }}
	g := withGRPC(f, nil)
	g.fails("Collections/List", ``, codes.Internal, "its log says why")
	g.answers("Points/Count", `C `, `result{count:3}`)
	g.fails("Points/Query", &pb.QueryPoints{CollectionName: "c", ScoreThreshold: new(float32(math.NaN()))},
		codes.InvalidArgument, "NaN")
	g.drain()
	_, metrics := f.do("GET /metrics", "")
	for text, wanted := range map[string][]string{
		log.String(): {`cause="a bug"`, "method=gRPC path=/qdrant.Points/Count status=200"},
		metrics: {
			`{code="500",route="/qdrant.Collections/List"} 1`, `{code="200",route="/qdrant.Points/Count"} 1`,
			`{code="400",route="/qdrant.Points/Query"} 1`, "segivf_request_memory_bytes 0\n", "segivf_connections 0\n",
		},
	} {
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %s", want)
			}
		}
	}
}

func TestGRPCDrains(t *testing.T) {
	f := filled(t, Options{})
	begun, finish := make(chan struct{}), make(chan struct{})
	f.byPattern["GET /collections"] = route{handler: func(c *call) (any, error) {
		close(begun)
		<-finish
		return listCollections(c)
	}}
	g := withGRPC(f, nil)
	var work sync.WaitGroup
	work.Go(func() { g.answers("Collections/List", ``, `collections{name:"c"}`) })
	<-begun
	work.Go(g.drain)
	eventually(t, "a refusal", func() bool {
		_, err := g.invoke("Points/Count", `C `)
		return status.Code(err) == codes.Unavailable
	})
	close(finish)
	work.Wait()
}
