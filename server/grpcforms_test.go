package server

import (
	"strings"
	"testing"

	pb "github.com/qdrant/go-client/qdrant"
	"google.golang.org/protobuf/proto"
)

func (g rpcFixture) info() *pb.CollectionInfo {
	got, err := g.invoke("Collections/Get", `C `)
	must(g.t, err)
	return got.(*pb.GetCollectionInfoResponse).GetResult()
}

func (g rpcFixture) same(got proto.Message, want string) {
	g.t.Helper()
	if !proto.Equal(got, parsed(g.t, got.ProtoReflect().Descriptor(), want)) {
		g.t.Errorf("got %v\nwant %s", got, want)
	}
}

func TestGRPCReadsSettingsAsTheyWereSet(t *testing.T) {
	const vectors = `vectors_config{params_map{
		map{key:"size" value{size:4 distance:Manhattan datatype:Float16 memory:Cold hnsw_config{m:8}
			quantization_config{binary{encoding:OneAndHalfBits query_encoding{setting:Scalar4Bits}}}}}
		map{key:"many" value{size:2 distance:Cosine multivector_config{}
			quantization_config{turboquant{bits:Bits1_5}}}}}}
		sparse_vectors_config{map{key:"s" value{modifier:Idf index{full_scan_threshold:5}}}}
		shard_number:1 replication_factor:2 write_consistency_factor:1 on_disk_payload:true `
	const optimizers = `_config{deleted_threshold:0.5 vacuum_min_vector_number:200 default_segment_number:1
		flush_interval_sec:1 max_optimization_threads{value:2}}`
	const others = `hnsw_config{m:4 ef_construct:200 full_scan_threshold:100}
		wal_config{wal_capacity_mb:1 wal_segments_ahead:0} metadata{key:"a" value{double_value:1}}
		strict_mode_config{enabled:false search_max_oversampling:1.5
			sparse_config{sparse_config{key:"s" value{max_length:3}}}} `
	g := withGRPC(openAt(t, t.TempDir(), Options{}), nil)
	g.answers("Collections/Create", `C `+vectors+others+`optimizers`+optimizers, `result:true`)
	g.same(g.info(), `status:Green optimizer_status{ok:true} points_count:0 indexed_vectors_count:0
		config{params{`+vectors+`}`+others+`optimizer`+optimizers+`}`)

	for _, c := range [][2]string{
		{"Keyword", `keyword_index_params{is_tenant:true prefix{}}`},
		{"Integer", `integer_index_params{lookup:true range:false}`},
		{"Geo", `geo_index_params{memory:Pinned}`},
		{"Text", `text_index_params{tokenizer:Multilingual lowercase:false max_token_len:9
			stopwords{languages:"french" custom:"The"} stemmer{snowball{language:"german"}}}`},
		{"Text", `text_index_params{tokenizer:Word stemmer{disabled{}}}`},
	} {
		g.answers("Points/CreateFieldIndex", `C wait:true field_name:"f" field_index_params{`+c[1]+`}`, completed)
		g.same(g.info().GetPayloadSchema()["f"], `points:0 data_type:`+c[0]+` params{`+c[1]+`}`)
	}
	g.answers("Points/CreateFieldIndex", `C wait:true field_name:"f" field_type:FieldTypeDatetime`, completed)
	g.same(g.info().GetPayloadSchema()["f"], `points:0 data_type:Datetime`)
	g.ok("PUT C/index", `{"field_name":"f","field_schema":{"type":"text","stopwords":"english"}}`)
	g.same(g.info().GetPayloadSchema()["f"].GetParams().GetTextIndexParams().GetStopwords(), `languages:"english"`)
	g.answers("Points/DeleteFieldIndex", `C wait:true field_name:"f"`, completed)
	g.answers("Points/CreateVectorName", `C wait:true vector_name:"n" dense_config{size:3 distance:Dot}`, completed)
	g.answers("Points/DeleteVectorName", `C wait:true vector_name:"size"`, completed)
	info := g.info()
	named := info.GetConfig().GetParams().GetVectorsConfig().GetParamsMap().GetMap()
	if len(info.GetPayloadSchema()) > 0 || named["n"].GetSize() != 3 || named["size"] != nil {
		t.Error(info)
	}
}

func TestGRPCVectorsOfEveryKind(t *testing.T) {
	g := withGRPC(openAt(t, t.TempDir(), Options{}), nil)
	g.ok("PUT C", `{"vectors":{"m":{"size":2,"distance":"Dot","multivector_config":{"comparator":"max_sim"}}},
		"sparse_vectors":{"s":{}}}`)
	const multi, sparse = `multi_dense{vectors{data:[1,2]} vectors{data:[3,4]}}`, `sparse{indices:[1,300] values:[5,6]}`
	named := strings.NewReplacer("(", `vectors{vectors{vectors{key:"m" value{`, "|", `}} vectors{key:"s" value{`,
		")", `}}}}`)
	want := named.Replace("(" + multi + "|" + sparse + ")")
	older := named.Replace(`(data:[1,2,3,4] vectors_count:2|data:[5,6] indices{data:[1,300]})`)
	for _, vectors := range []string{want, older} {
		g.answers("Points/Upsert", `C wait:true points{id{num:1} payload{key:"g" value{integer_value:1}}`+vectors+`}`,
			completed)
		g.answers("Points/Get", `C ids{num:1} with_payload{enable:false} with_vectors{enable:true}`,
			`result{id{num:1} `+want+`}`)
	}
	g.answers("Points/Search", `C vector:2 sparse_indices{data:300} vector_name:"s" limit:1`,
		`result{id{num:1} score:12}`)
	g.answers("Points/QueryGroups", `C query{nearest{`+multi+`}} using:"m" group_by:"g"
		with_lookup{collection:"c" with_payload{enable:false} with_vectors{enable:true}}`,
		`result{groups{id{unsigned_value:1} hits{id{num:1} score:36} lookup{id{num:1} `+want+`}}}`)
	g.answers("Points/Scroll", `C order_by{key:"g"} with_payload{enable:false}`, `result{id{num:1} order_value{int:1}}`)
	g.answers("Points/Facet", `C key:"g"`, `hits{value{integer_value:1} count:1}`)
}

func TestOlderSearchesAreQueries(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil)
	const dense, pair = `dense{data:[0,1]}`, `positive{id{num:10}} negative{`
	for _, c := range [][3]string{
		{"Recommend", `positive{num:10} negative_vectors{data:[0,1]} strategy:SumScores`,
			`recommend{positive{id{num:10}} negative{` + dense + `} strategy:SumScores}`},
		{"Recommend", `positive_vectors{` + dense + `}`, `recommend{positive{` + dense + `}}`},
		{"Discover", `target{single{id{num:2}}} context{` + pair + `vector{` + dense + `}}}`,
			`discover{target{id{num:2}} context{pairs{` + pair + dense + `}}}}`},
		{"Discover", `context{` + pair + `vector{` + dense + `}}}`, `context{pairs{` + pair + dense + `}}}`},
	} {
		got, err := g.invoke("Points/"+c[0], `C limit:5 `+c[1])
		must(t, err)
		want, err := g.invoke("Points/Query", `C query{`+c[2]+`}`)
		must(t, err)
		hits := &pb.BatchResult{Result: got.(interface{ GetResult() []*pb.ScoredPoint }).GetResult()}
		wanted := &pb.BatchResult{Result: want.(*pb.QueryResponse).GetResult()}
		if len(hits.GetResult()) == 0 || !proto.Equal(hits, wanted) {
			t.Errorf("%s:\n got %v\nwant %v", c[1], got, want)
		}
	}
}
