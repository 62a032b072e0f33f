package server

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestSettingsAreEchoed(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":2,"distance":"Dot","on_disk":false,"hnsw_config":{"m":8}},
		"shard_number":3,"on_disk_payload":false,"wal_config":{"wal_capacity_mb":1},
		"hnsw_config":{"m":4,"full_scan_threshold_kb":20},"quantization":{"scalar":{"type":"int8","quantile":0.5}},
		"optimizer_config":{"indexing_threshold":0,"max_optimization_threads":2}}`)
	f.expectMember("GET C", "config.quantization_config", `{"scalar":{"type":"int8","quantile":0.5}}`)
	f.ok("PATCH C", `{"params":{"replication_factor":2},"hnsw_config":{"ef_construct":200},
		"vectors":{"":{"hnsw_config":{"payload_m":2},"quantization_config":{"product":{"compression":"x8"}}}},
		"optimizers_config":{"max_optimization_threads":"auto"},"quantization_config":{"binary":{}}}`)
	f = f.reopened()
	f.expectMember("GET C", "config", `{
		"params":{"shard_number":3,"replication_factor":2,"write_consistency_factor":1,"on_disk_payload":false,
			"vectors":{"size":2,"distance":"Dot","on_disk":false,"hnsw_config":{"m":8,"payload_m":2},
				"quantization_config":{"product":{"compression":"x8"}}}},
		"hnsw_config":{"m":4,"ef_construct":200,"full_scan_threshold":20},"recall":0.975,
		"optimizer_config":{"deleted_threshold":0.2,"vacuum_min_vector_number":1000,"default_segment_number":0,
			"flush_interval_sec":5,"indexing_threshold":0},
		"wal_config":{"wal_capacity_mb":1,"wal_segments_ahead":0},"quantization_config":{"binary":{}}}`)
}

func TestACollectionMadeWithoutIndexingIsSearchedExactly(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":2,"distance":"Euclid"},"optimizers_config":{"indexing_threshold":0}}`)
	f.ok("PUT C/points", `{"batch":{"ids":[`+list("#", 5000)+`],"vectors":[`+list("[#,1]", 5000)+`]}}`)
	f.ok("PATCH C", `{"metadata":{"a":1}}`)
	f = f.reopened()
	f.expectMember("GET C", "indexed_vectors_count", "0")
	const search, route, everyPoint = `{"query":[7,1],"limit":1}`, "POST C/points/query?explain=true", `"records":5000,`
	f.refuses(route, search, 200, everyPoint)
	for _, threshold := range []string{"100", "0"} {
		f.ok("PATCH C", `{"optimizers_config":{"indexing_threshold":`+threshold+`}}`)
		f.expectMember("GET C", "indexed_vectors_count", "5000")
	}
	if _, reply := f.do(route, search); strings.Contains(reply, everyPoint) {
		t.Error(reply)
	}
}

func TestQuantizationThatCameLaterCanGo(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PATCH C", `{"quantization_config":{"scalar":{}},"hnsw_config":{"inline_storage":true}}`)
	f.expectMember("GET C", "warnings", "null")
	f.ok("PATCH C", `{"quantization_config":"Disabled"}`)
	f.expectMember("GET C", "config.quantization_config", "null")
	f.refuses("GET C", "", 200, "inline_storage is for quantized")
}

// The first release took all these, so they are not refused. Nor are they echoed, which would break clients.
func TestSenselessTuningIsDropped(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	const vectors = `"vectors":{"size":2,"distance":"Dot"`
	f.ok("PUT /collections/plain", `{`+vectors+`}}`)
	f.ok("PUT C", `{`+vectors+`,"on_disk":"yes","memory":"hot","hnsw_config":[1],"multivector_config":{}},
		"shard_number":0,"replication_factor":-1,"wal_config":7,"optimizers_config":{"new":1,"flush_interval_sec":0.5},
		"hnsw_config":{"m":"many","ef_construct":0},"sparse_vectors":{}}`)
	f.ok("PATCH C", `{"vectors":{"absent":{"on_disk":true}},"params":[],"quantization_config":{"product":{}}}`)
	f.ok("PUT C/points", `{"points":[{"id":1,"vector":[1,1]}]}`)
	f.ok("PUT C/points/vectors", `{"points":[{"id":1,"vector":{}}]}`)
	var plain struct{ Config json.RawMessage }
	must(t, json.Unmarshal([]byte(f.ok("GET /collections/plain", "")), &plain))
	f.expectMember("GET C", "config", string(plain.Config))
}

func TestBadCollectionsAreRefused(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	dense := func(more string) string { return `{"vectors":{"a":{"size":2,"distance":"Dot"` + more + `}}}` }
	for body, cause := range map[string]string{
		dense(`,"datatype":"int4"`):                                  "no datatype",
		dense(`,"multivector_config":{"comparator":"min"}`):          "no comparator",
		dense(`}},"sparse_vectors":{"a":{`):                          "names must be unique",
		`{"sparse_vectors":{"":{}}}`:                                 "cannot be empty",
		`{"sparse_vectors":{"s":{"modifer":"idf"}}}`:                 "unknown field",
		`{"sharding_method":"custom"}`:                               "not supported: custom sharding",
		`{"sparse_vectors":{"` + strings.Repeat("s", 256) + `":{}}}`: "255 bytes",
	} {
		f.refuses("PUT C", body, 400, cause)
	}
	f.refuses("PUT C", `{"sparse_vectors":{`+list(`"#":{}`, 65)+`}}`, 422, "limit is 64")
	f.refuses("GET /collections/"+strings.Repeat("a", 256), "", 422, "Validation error")
	f.expect("GET /collections", "", `{"collections":[]}`)
}

func TestIDsBesideAFilterChooseThePoints(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PUT C/points/payload", `{"points":[2],"filter":{},"payload":{"a":1},"key":"ignored"}`)
	f.expectMember("GET C/points/2", "payload", `{"a":1}`)
	f.ok("POST C/points/delete", `{"points":[2],"filter":{"should":[]}}`)
	f.expect("POST C/points/count", `{"filter":{"must":{"is_empty":{"key":"a"}}}}`, `{"count":2}`)
}
