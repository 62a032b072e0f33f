package server

import "testing"

func TestItAnswersAsOneNode(t *testing.T) {
	f := filled(t, Options{})
	f.expect("GET /cluster", "", `{"status":"disabled"}`)
	f.expect("GET C/shards", "", `{"shard_keys":[]}`)
	f.refuses("GET C/cluster", "", 200, `"points_count":3`)
	f.refuses("GET /telemetry", "", 200, `"number_of_collections":1`)
	f.refuses("GET /collections/absent/cluster", "", 404, "absent")
	f.refuses("POST /cluster/recover", "", 405, "standalone")
	f.refuses("POST C/cluster", `{}`, 400, "not supported: shards")
}
