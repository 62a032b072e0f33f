package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/segivf/segivf/server"
)

// peer is a server at one end of an import. Its key is "all", and its read-only key is "read".
type peer struct {
	*server.Server
	t   *testing.T
	url string
	// intercept, if set, sees each request over HTTP first, and may answer it.
	intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request, body string) (answered bool)]
}

func newPeer(t *testing.T, dir string) *peer {
	s, err := server.Open(dir, server.Options{APIKey: "all", ReadOnlyAPIKey: "read"})
	if err != nil {
		t.Fatal(err)
	}
	p := &peer{Server: s, t: t}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if intercept := p.intercept.Load(); intercept == nil || !(*intercept)(w, r, string(body)) {
			s.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		web.Close()
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	p.url = web.URL
	return p
}

func (p *peer) ask(route, body string) map[string]any {
	p.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Api-Key", "all")
	p.ServeHTTP(w, r)
	var reply struct{ Result any }
	decoder := json.NewDecoder(strings.NewReader(w.Body.String()))
	decoder.UseNumber()
	if err := decoder.Decode(&reply); err != nil || w.Code != http.StatusOK {
		p.t.Fatal(route, w.Code, w.Body)
	}
	result, _ := reply.Result.(map[string]any)
	return result
}

const mixed = "/collections/My%20docs"

// sourcePeer has two collections, with every kind of vector and id between them.
func sourcePeer(t *testing.T) *peer {
	p := newPeer(t, t.TempDir())
	p.ask("PUT /collections/plain", `{"vectors":{"size":2,"distance":"Cosine"},"recall":0.99}`)
	p.ask("PUT /collections/plain/points", `{"points":[{"id":18446744073709551615,"vector":[3,4]}]}`)
	p.ask("PUT "+mixed, `{"vectors":{"dense":{"size":2,"distance":"Euclid"},
		"bytes":{"size":1,"distance":"Manhattan","datatype":"uint8"},
		"many":{"size":2,"distance":"Dot","multivector_config":{"comparator":"max_sim"}}},
		"sparse_vectors":{"terms":{"modifier":"idf"}},"hnsw_config":{"ef_construct":200},"metadata":{"team":"a"}}`)
	p.ask("PUT "+mixed+"/index", `{"field_name":"s","field_schema":{"type":"text","tokenizer":"prefix"}}`)
	p.ask("PUT "+mixed+"/index", `{"field_name":"n","field_schema":"integer"}`)
	points := `{"id":"550e8400-e29b-41d4-a716-446655440000","vector":{}}`
	for i := range 99 {
		points += fmt.Sprintf(`,{"id":%d,"payload":{"n":%[1]d,"s":"fox","big":9007199254740993,"one":1.0,"no":null},
			"vector":{"dense":[0.1,%[1]d],"bytes":[%[1]d],"many":[[1,2],[3,%[1]d]],
			"terms":{"indices":[%[1]d],"values":[0.5]}}}`, i)
	}
	p.ask("PUT "+mixed+"/points", `{"points":[`+points+`]}`)
	p.ask("PATCH "+mixed, `{"strict_mode_config":{"enabled":true,"max_query_limit":9,"upsert_max_batchsize":1}}`)
	p.ask("POST /collections/aliases",
		`{"actions":[{"create_alias":{"alias_name":"live","collection_name":"My docs"}}]}`)
	return p
}

// state is all that an import must keep.
func (p *peer) state() []any {
	state := []any{p.ask("GET /aliases", ""), p.ask("GET /collections", "")}
	for _, path := range []string{mixed, "/collections/plain"} {
		info := p.ask("GET "+path, "")
		config := info["config"].(map[string]any)
		metadata, _ := config["metadata"].(map[string]any)
		delete(config, "metadata")
		state = append(state, config, metadata["team"], info["payload_schema"], info["points_count"])
		for from := any(0); from != nil; {
			offset, _ := json.Marshal(from)
			page := p.ask("POST "+path+"/points/scroll", `{"with_vector":true,"limit":7,"offset":`+string(offset)+`}`)
			state, from = append(state, page["points"]), page["next_page_offset"]
		}
	}
	return state
}

func (p *peer) equals(source *peer) {
	p.t.Helper()
	got, want := p.state(), source.state()
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			p.t.Fatalf("got %v\nwant %v", got[i], want[i])
		}
	}
}

func importing(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "segivf", append([]string{"import"}, args...)...)
	cmd.Env = append(os.Environ(), "SEGIVF_FROM_API_KEY=read", "SEGIVF_API_KEY=all")
	return cmd
}

func says(t *testing.T, cmd *exec.Cmd, succeeds bool, want string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(out), want) {
		t.Fatalf("%v: %v, want %q in: %s", cmd.Args, err, want, out)
	}
}

func TestAKilledImportResumes(t *testing.T) {
	source, dir := sourcePeer(t), t.TempDir()
	var pages, restarts atomic.Int32
	halfway := make(chan struct{})
	intercept := func(w http.ResponseWriter, r *http.Request, body string) bool {
		if !strings.HasSuffix(r.URL.Path, "docs/points/scroll") {
			return false
		}
		if !strings.Contains(body, "offset") {
			restarts.Add(1)
		}
		switch pages.Add(1) {
		case 5:
			close(halfway)
			<-r.Context().Done()
		case 8:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			return false
		}
		return true
	}
	source.intercept.Store(&intercept)

	first, ended := importing(t, source.url, dir, "--batch=7"), make(chan error, 1)
	var log strings.Builder
	first.Stderr = &log
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { ended <- first.Wait() }()
	select {
	case err := <-ended:
		t.Fatal(err, log.String())
	case <-halfway:
	}
	if err := first.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-ended
	says(t, importing(t, source.url, dir, "--batch=7"), true, "My docs: resuming after")
	says(t, importing(t, source.url, dir), true, "My docs: already imported")
	if restarts.Load() != 1 {
		t.Error("times that it began at the first point:", restarts.Load())
	}
	newPeer(t, dir).equals(source)
}

func TestImportIntoARunningServer(t *testing.T) {
	dir := t.TempDir()
	source, target := sourcePeer(t), newPeer(t, dir)
	says(t, importing(t, source.url, dir), false, "give its URL")
	says(t, importing(t, source.url, target.url, "--from-api-key=wrong"), false, "give --from-api-key")
	says(t, importing(t, source.url, target.url, "--api-key=wrong"), false, "give --api-key")
	says(t, importing(t, source.url, target.url, "plain", "typo"), false, "`typo` doesn't exist")
	says(t, importing(t, "localhost:6333", target.url), false, "http or https URL")
	target.ask("PUT /collections/plain", `{"vectors":{"size":1,"distance":"Dot"}}`)
	says(t, importing(t, source.url, target.url), false, `already has a collection named "plain"`)
	target.ask("DELETE /collections/plain", "")
	if left := target.ask("GET /collections", "")["collections"].([]any); len(left) > 0 {
		t.Fatal("an import that was refused has made", left)
	}
	says(t, importing(t, source.url, target.url), true, "My docs: imported 100 points")
	target.equals(source)

	const quantized = `{"vectors":{"size":1,"distance":"Dot"},"quantization_config":{"scalar":{"type":"int8"}}}`
	for name, keep := range map[string]bool{"exact": false, "small": true} {
		source.ask("PUT /collections/"+name, quantized)
		says(t, importing(t, source.url, target.url, name, fmt.Sprint("--keep-quantization=", keep)), true, "imported")
		if config := fmt.Sprint(target.ask("GET /collections/"+name, "")); strings.Contains(config, "int8") != keep {
			t.Error(name, config)
		}
	}
}

func TestAnIndexThatIsRefusedDoesNotStopAnImport(t *testing.T) {
	source, target := sourcePeer(t), newPeer(t, t.TempDir())
	greek := func(w http.ResponseWriter, r *http.Request, _ string) bool {
		if r.URL.EscapedPath() != mixed {
			return false
		}
		described := httptest.NewRecorder()
		source.ServeHTTP(described, r)
		const stemmer = `"stemmer":{"type":"snowball","language":"greek"}`
		_, _ = io.WriteString(w, strings.Replace(described.Body.String(), `"tokenizer":"prefix"`, stemmer, 1))
		return true
	}
	source.intercept.Store(&greek)
	says(t, importing(t, source.url, target.url), true, `My docs: left out the index of "s"`)
	copied := target.ask("GET "+mixed, "")
	if indexes := copied["payload_schema"].(map[string]any); len(indexes) != 1 || indexes["n"] == nil {
		t.Error(indexes)
	}
	if count := copied["points_count"]; fmt.Sprint(count) != "100" {
		t.Error("points:", count)
	}
}
