package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

type fixture struct {
	*Server
	t   testing.TB
	dir string
}

func openAt(t testing.TB, dir string, o Options) fixture {
	t.Helper()
	s, err := Open(dir, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(t, s.Close()) })
	return fixture{s, t, dir}
}

// filled returns a server whose collection c has three points.
func filled(t testing.TB, o Options) fixture {
	f := openAt(t, filepath.Join(t.TempDir(), "data"), o)
	f.ok("PUT /collections/c", `{"vectors":{"size":2,"distance":"Dot"}}`)
	f.ok("PUT /collections/c/points", `{"points":[
		{"id":10,"vector":[1,0],"payload":{"n":1,"l":[{"a":1}],"s":"red fox"}},
		{"id":2,"vector":[10,10],"payload":{"n":1.0,"big":9007199254740993}},
		{"id":"00000000000000000000000000000001","vector":[0.5,0.25]}]}`)
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// request takes a route such as "POST C/points", in which C is /collections/c.
func request(route string, body io.Reader) *http.Request {
	method, path, _ := strings.Cut(strings.Replace(route, " C", " /collections/c", 1), " ")
	return httptest.NewRequest(method, "http://localhost:6333"+path, body)
}

func (f fixture) send(r *http.Request) (int, string) {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func (f fixture) do(route, body string) (int, string) {
	r := request(route, strings.NewReader(body))
	r.Header.Set("Api-Key", f.options.APIKey)
	return f.send(r)
}

// ok returns the result of a request that must succeed.
func (f fixture) ok(route, body string) string {
	f.t.Helper()
	status, reply := f.do(route, body)
	var parsed struct{ Result json.RawMessage }
	if err := json.Unmarshal([]byte(reply), &parsed); err != nil || status != http.StatusOK {
		f.t.Errorf("%s %.200s: %d %s", route, body, status, reply)
	}
	return string(parsed.Result)
}

func (f fixture) expect(route, body, want string) {
	f.t.Helper()
	if got := f.ok(route, body); got != want {
		f.t.Errorf("%s %s:\n got %s\nwant %s", route, body, got, want)
	}
}

func (f fixture) refuses(route, body string, status int, cause string) {
	f.t.Helper()
	if got, reply := f.do(route, body); got != status || !strings.Contains(reply, cause) {
		f.t.Errorf("%s %.200s: got %d %.300s, want %d and %s", route, body, got, reply, status, cause)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: ", what)
		}
	}
}

func TestAnswers(t *testing.T) {
	f := filled(t, Options{})
	const uuid = `"00000000-0000-0000-0000-000000000001"`
	for _, c := range [][3]string{
		{"GET /collections/", ``, `{"collections":[{"name":"c"}]}`},
		{"GET C/points/2", ``, `{"id":2,"payload":{"big":9007199254740993,"n":1.0},"vector":[10.0,10.0]}`},
		{"POST C/points", `{"ids":[7,` + uuid + `,` + uuid + `]}`, `[{"id":` + uuid + `,"payload":{}}]`},
		{"POST C/points/scroll", `{"limit":2,"with_payload":false}`,
			`{"points":[{"id":2},{"id":10}],"next_page_offset":` + uuid + `}`},
		{"POST C/points/scroll", `{"offset":11,"with_payload":false}`,
			`{"points":[{"id":` + uuid + `}],"next_page_offset":null}`},
		{"POST C/points/query", `{"query":[1,0],"score_threshold":1}`,
			`{"points":[{"id":2,"version":0,"score":10.0}]}`},
		{"POST C/points/query", `{"query":[1,0],"offset":9}`, `{"points":[]}`},
		{"POST C/points/query", `{"query":2,"limit":1,"with_payload":["l[].a"]}`,
			`{"points":[{"id":10,"version":0,"score":10.0,"payload":{"l":[{"a":1}]}}]}`},
		{
			"POST C/points/query",
			`{"query":{"nearest":[1,0],"mmr":{"diversity":1,"candidates_limit":3}},"limit":1,"offset":1}`,
			`{"points":[{"id":` + uuid + `,"version":0,"score":0.5}]}`,
		},
		{"POST C/points/query/groups", `{"query":[1,0],"group_by":"n"}`,
			`{"groups":[{"id":1,"hits":[{"id":10,"version":0,"score":1.0}]}]}`},
		{"POST C/points/search", `{"vector":{"name":"","vector":[1,0]},"limit":1,"offset":1}`,
			`[{"id":10,"version":0,"score":1.0}]`},
		{"POST C/points/search/batch", `{"searches":[{"vector":[1,0],"limit":1},{"vector":[-1,0],"limit":1}]}`,
			`[[{"id":2,"version":0,"score":10.0}],[{"id":` + uuid + `,"version":0,"score":-0.5}]]`},
		{"POST C/points/count", `{"filter":{"must":{"key":"n","match":{"value":1}}}}`, `{"count":1}`},
		{"POST C/points/count", `{"filter":{"must":{"key":"n","range":{}}}}`, `{"count":2}`},
		{
			"POST C/points/count",
			`{"filter":{"must":{"key":"big","range":{"gte":9007199254740992.0,"lte":9007199254740992.0}}}}`,
			`{"count":1}`,
		},
		{"POST C/points/count", `{"filter":{"must":{"key":"big","range":{"gt":9007199254740992.0}}}}`, `{"count":0}`},
		{"POST C/points/count", `{"filter":{"must":{"key":"l.a","match":{"value":1}}}}`, `{"count":0}`},
	} {
		f.expect(c[0], c[1], c[2])
	}
}

func TestCosine(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":{"size":2,"distance":"Cosine"}}}`)
	f.ok("PUT C/points", `{"batch":{"ids":[1,2],"vectors":{"size":[[3,4],[0,0]]}}}`)
	f.ok("PUT C/points", `{"points":[{"id":3,"vector":{}}]}`)
	f.expect("POST C/points/query", `{"query":[0,0],"using":"size","with_vector":true}`,
		`{"points":[{"id":1,"version":0,"score":0.0,"vector":{"size":[0.6,0.8]}},`+
			`{"id":2,"version":0,"score":0.0,"vector":{"size":[0.0,0.0]}}]}`)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	f := filled(t, Options{MaxBodyBytes: 1 << 20})
	const everything = `{"with_vector":true}`
	before := f.ok("POST C/points/scroll", everything)
	upsert := func(point string) string { return `{"points":[{"id":2,"vector":[7,7]},` + point + `]}` }
	where := func(condition string) string { return `{"filter":{"must":[` + condition + `]}}` }
	for _, c := range []struct {
		route, body string
		status      int
		cause       string
	}{
		{"PUT C/points", upsert(`{"id":3,"vector":[1,2,3]}`), 400, "expected dim: 2, got 3 (in point 1)"},
		{"PUT C/points", upsert(`{"id":3,"vector":[1,null]}`), 400,
			"position 1 of a vector is null, not a finite float32 (at /points/1/vector)"},
		{"PUT C/points", upsert(`{"id":3,"vector":[1e39,1]}`), 400, "position 0"},
		{"PUT C/points", upsert(`{"id":3,"vector":[1,"2"]}`), 400, "position 1"},
		{"PUT C/points", upsert(`{"id":3,"vector":[3e38,3e38]}`), 400, "point 3"},
		{"PUT C/points", upsert(`{"id":3,"vector":[[1,2]]}`), 400, "multivectors"},
		{"PUT C/points", upsert(`{"id":3,"vector":{"x":[1,2]}}`), 400, "vector name"},
		{"PUT C/points", upsert(`{"id":"12","vector":[1,2]}`), 400, "point id"},
		{"PUT C/points", upsert(`{"id":-1,"vector":[1,2]}`), 400, "point id"},
		{"PUT C/points", upsert(`{"id":18446744073709551616,"vector":[1,2]}`), 400, "point id"},
		{"PUT C/points", upsert(`{"vector":[1,2]}`), 400, "needs an id"},
		{"PUT C/points", upsert(`{"id":3,"vector":[1,2],"payload":[]}`), 400, "payload"},
		{"PUT C/points", upsert(`{"id":3,"vector":[1,2],"payload":{"a":` + strings.Repeat("[", 100_000)), 422,
			"nested"},
		{"PUT C/points", upsert(`{"id":3,"vector":[1,2]`), 400, "bad JSON"},
		{"PUT C/points", `{"points":[]}`, 400, "empty"},
		{"PUT C/points", `{"batch":{"ids":[1,2],"vectors":[[1,2]]}}`, 400, "2 ids but 1 vectors"},
		{"PUT C/points", strings.Repeat(" ", 1<<20) + upsert(`{"id":3,"vector":[1,2]}`), 400, "limit of 1048576"},
		{"PUT C/points/vectors", upsert(`{"id":3,"vector":[1,2]}`), 404, "3"},
		{"POST C/points/payload", `{"points":[2,3],"payload":{"a":1}}`, 404, "3"},
		{"POST C/points/delete", `{}`, 400, "points or filter"},
		{"POST C/points/delete", `{"filter":{"msut":[]}}`, 400, "msut"},
		{"POST C/points/delete", `{"filter":{"should":[]}}`, 400, "every point"},
		{"POST C/points/delete", where(`{"should":[]}`), 400, "every point"},
		{"POST C/points/delete", where(`null`), 400, "null"},
		{"POST C/points/delete", where(`{"key":"n"}`), 422, "At least one field condition"},
		{"POST C/points/delete", where(`{"has_id":null}`), 400, "has_id"},
		{"POST C/points/delete", where(`{"key":"n","match":{}}`), 400, "match needs"},
		{"POST C/points/delete", where(`{"key":"n","match":{"value":1.5}}`), 400, "range"},
		{"POST C/points/delete", where(`{"key":"n","range":{"ge":1}}`), 400, "unknown field"},
		{"POST C/points/delete", where(`{"key":"n","range":{"gt":"soon"}}`), 400, "datetime"},
		{"POST C/points/delete", where(`{"key":"a b","is_empty":true}`), 400, "valid key"},
		{"POST C/points/delete", where(strings.Repeat(`{"must":`, 20) + `{}` + strings.Repeat(`}`, 20)), 422, "deep"},
		{"POST C/points/delete", where(strings.Repeat(`{"must":`, 9000)), 422, "deep"},
		{"POST C/points/delete", where(list(`{}`, 5000)), 422, "conditions"},
		{"POST C/points/delete", `{"points":[` + list(`2`, 100_001) + `]}`, 422, "limit is 100000"},
		{"POST C/points/batch", `{"operations":[{"delete":{"points":[2]}},{}]}`, 400, "operation 1"},
		{"POST C/points/query", `{"limit":0}`, 422, "limit"},
		{"POST C/points/query", `{"offset":-1}`, 422, "offset"},
		{"POST C/points/query", `{"query":[1,0],"params":{"recall":95}}`, 422, "recall: value 95 invalid"},
		{"POST C/points/query", `{"query":[1,0],"params":{"hnsw_ef":-1}}`, 422, "hnsw_ef: value -1 invalid"},
		{"POST C/points/query", `{"query":[1,0],"params":{"recall":"high"}}`, 400, "/params/recall"},
		{"PATCH C", `{"recall":-0.5}`, 422, "recall: value -0.5"},
		{"PUT /collections/x", `{"vectors":{"size":1,"distance":"Dot"},"recall":2}`, 422, "recall: value 2"},
		{"POST C/points/query", `{"query":99}`, 404, "99"},
		{"POST C/points/query/batch", `{"searches":[` + list(`{}`, 1001) + `]}`, 422, "searches"},
		{"POST /collections/x/points/count", `{}`, 404, "doesn't exist"},
		{"PUT /collections/x", `{"vectors":{"size":0,"distance":"Dot"}}`, 422, "size"},
		{"GET /nothing", ``, 404, "no such route"},
	} {
		f.refuses(c.route, c.body, c.status, c.cause)
	}
	f.expect("POST C/points/scroll", everything, before)
}

func TestABatchKeepsWhatCameBeforeItsError(t *testing.T) {
	f := filled(t, Options{})
	f.refuses("POST C/points/batch",
		`{"operations":[{"delete":{"points":[2]}},{"clear_payload":{"points":[2]}},{"delete":{"points":[10]}}]}`, 404,
		"2")
	openAt(t, f.dir, Options{ReadOnly: true}).expect("POST C/points/count", `{}`, `{"count":2}`)
}

func TestOneOfManyConditionalWritesWins(t *testing.T) {
	f := filled(t, Options{})
	var writers sync.WaitGroup
	for i := range 16 {
		// Each writer replaces point 10 only if nobody has, and then marks its own point if it won.
		writers.Go(func() {
			f.ok("POST C/points/batch", fmt.Sprintf(`{"operations":[
				{"upsert":{"points":[{"id":10,"vector":[1,1],"payload":{"by":%d}}],
					"update_filter":{"must":{"is_empty":{"key":"by"}}}}},
				{"set_payload":{"payload":{"w%d":1},"filter":{"must":{"key":"by","match":{"value":%d}}}}}]}`, i, i, i))
			if got := f.ok("POST C/points/count",
				fmt.Sprintf(`{"filter":{"must":{"key":"by","match":{"value":%d}}}}`, i)); got == `{"count":1}` {
				f.ok("POST C/points/payload", fmt.Sprintf(`{"points":[2],"payload":{"won%d":1}}`, i))
			}
		})
	}
	writers.Wait()
	if got := f.ok("GET C/points/2", ""); strings.Count(got, "won") != 1 {
		t.Error(got)
	}
}

func TestNamesStayInsideTheDirectory(t *testing.T) {
	parent := t.TempDir()
	f := openAt(t, filepath.Join(parent, "data"), Options{})
	const config = `{"vectors":{"size":2,"distance":"Dot"}}`
	for _, name := range []string{
		"%2e%2e", "%2e", "..%2Fout", "%2Ftmp", "..%5Cout", "a%00", "%ff", "C:", strings.Repeat("a", 256),
	} {
		f.refuses("PUT /collections/"+name, config, 422, "can't name")
		f.expect("DELETE /collections/"+name, "", "false")
	}
	names := []string{"docs", "Docs", "nul", "...", "-a", ".segivf-scratch-1", "a%20b", strings.Repeat("%C3%A9", 255)}
	for _, name := range names {
		f.ok("PUT /collections/"+name, config)
	}
	listed := f.ok("GET /collections", "")
	must(t, f.Close())
	openAt(t, f.dir, Options{}).expect("GET /collections", "", listed)
	inside, _ := os.ReadDir(f.dir)
	if outside, _ := os.ReadDir(parent); len(outside) != 1 || len(inside) != len(names) ||
		strings.Count(listed, "name") != len(names) {
		t.Error(outside, inside, listed)
	}
}

func TestAURLIsNotAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, url := range []string{"s3://bucket/x", "gs://bucket", "file:///data"} {
		for _, readOnly := range []bool{false, true} {
			if _, err := Open(url, Options{ReadOnly: readOnly}); !errors.Is(err, segivf.ErrInvalid) {
				t.Errorf("%s: %v", url, err)
			}
		}
	}
	if made, err := os.ReadDir("."); err != nil || len(made) > 0 {
		t.Error(made, err)
	}
}

func TestOpenKeepsWhatIsNotItsOwn(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PUT C/index", `{"field_name":"s","field_schema":{"type":"text","lowercase":false}}`)
	if _, err := Open(f.dir, Options{}); !errors.Is(err, segivf.ErrLocked) {
		t.Errorf("a second writer: %v", err)
	}
	must(t, f.Close())
	f.refuses("GET C", "", 503, "shutting down")
	f.refuses("GET /readyz", "", 503, "shutting down")

	// What a crash leaves is removed. A folder that is renamed is a renamed collection.
	for _, folder := range []string{"notes", ".segivf-scratch-X"} {
		must(t, os.Mkdir(filepath.Join(f.dir, folder), 0o777))
	}
	must(t, os.Rename(filepath.Join(f.dir, "c"), filepath.Join(f.dir, "d")))
	// The system's folder is never read, since only root could.
	for _, folder := range []string{"foreign", "lost+found"} {
		index, err := segivf.Open(filepath.Join(f.dir, folder), segivf.Options{Dim: 2})
		must(t, err)
		must(t, index.Close())
	}

	f = openAt(t, f.dir, Options{})
	f.expect("GET /collections", "", `{"collections":[{"name":"d"},{"name":"foreign"}]}`)
	f.expect("GET /collections/lost+found/exists", "", `{"exists":false}`)
	f.expect("POST /collections/d/points/count", `{"filter":{"must":{"key":"s","match":{"text":"RED"}}}}`,
		`{"count":0}`)
	f.refuses("PUT /collections/notes", `{"vectors":{"size":2,"distance":"Dot"}}`, 409, "taken")
	f.expect("DELETE /collections/notes", "", "false")
	entries, err := os.ReadDir(f.dir)
	must(t, err)
	var folders []string
	for _, e := range entries {
		folders = append(folders, e.Name())
	}
	if !slices.Equal(folders, []string{"d", "foreign", "lost+found", "notes"}) {
		t.Error(folders)
	}
}

func TestFollower(t *testing.T) {
	writer := filled(t, Options{})
	replica := openAt(t, writer.dir, Options{ReadOnly: true, RefreshInterval: 5 * time.Millisecond})
	replica.refuses("DELETE C", "", 403, "read-only")
	sees := func(want string) {
		eventually(t, want, func() bool {
			_, reply := replica.do("POST C/points/count", "{}")
			return strings.Contains(reply, want)
		})
	}
	writer.ok("POST C/points/delete", `{"points":[2]}`)
	sees(`"count":2`)
	if os.PathSeparator == '\\' {
		return // Windows can't delete what another process has open
	}
	writer.ok("DELETE C", "")
	writer.ok("PUT C", `{"vectors":{"size":3,"distance":"Euclid"}}`)
	sees(`"count":0`)
	writer.ok("DELETE C", "")
	sees("doesn't exist")
}

func TestMetrics(t *testing.T) {
	f := filled(t, Options{})
	f.refuses("GET /collections/x", "", 404, "")
	for _, line := range []string{
		`segivf_collection_points{collection="c"} 3`,
		`segivf_requests_total{code="404",route="GET /collections/{name}"} 1`,
		"segivf_request_memory_bytes 0\n",
	} {
		f.refuses("GET /metrics", "", 200, line)
	}
}
